import datetime
import decimal

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr
import zarr

from bigclust.errors import InputError
from bigclust.ingest.pipeline import ingest
from bigclust.ingest.readers import table
from bigclust.ingest.readers.feature_store import context_of

ROWS = 150
RANDOM = np.random.default_rng(0)
EMBEDDING = RANDOM.normal(size=(ROWS, 3)).astype("float32")
AREA = RANDOM.normal(size=ROWS).astype("float32")
IDS = [f"é{row:04}" for row in range(ROWS)]
FRAME = pd.DataFrame({"id": IDS, "area": AREA, "emb": list(EMBEDDING)})


@pytest.fixture(autouse=True)
def batches_of_64_rows(monkeypatch):
    monkeypatch.setattr(table, "BATCH_BYTES", 1)


def parquet_folder(path):
    path.mkdir()
    (path / "_SUCCESS").touch()
    FRAME[:0].to_parquet(path / "part-1.parquet")
    FRAME[:100].to_parquet(path / "part-2.parquet")
    FRAME[100:][["emb", "id", "area"]].rename(columns=str.upper).to_parquet(path / "part-10.parquet")


def hdf5(path):
    with h5py.File(path, "w") as file:
        file["id"], file["area"], file["pixel_size"] = IDS, AREA.astype(">f4"), 0.1
        file.create_dataset("emb", data=EMBEDDING, chunks=(40, 2))


def records(path):
    array = np.zeros(ROWS, [("id", "U5"), ("area", "f4"), ("emb", "f4", 3)])
    array["id"], array["area"], array["emb"] = IDS, AREA, EMBEDDING
    np.save(path, array)


def xarray_group(path):
    variables = {"area": ("id", AREA), "emb": (("id", "axis"), EMBEDDING)}
    xr.Dataset(variables, {"id": np.array(IDS, object), "axis": [7, 8, 9]}).to_zarr(path, consolidated=False)


WRITERS = {
    "t.parquet": FRAME.to_parquet,
    "folder": parquet_folder,
    "t.h5": hdf5,
    "t.npz": lambda path: np.savez(path, id=IDS, area=AREA, emb=EMBEDDING, class_names=["a", "b"]),
    "t.npy": records,
    "t.zarr": xarray_group,
    "store.zarr": lambda path: ingest(FRAME.set_index("id"), path, id="id"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_container_gives_the_same_store(tmp_path, name):
    WRITERS[name](tmp_path / name)
    store = ingest(tmp_path / name, tmp_path / "s.zarr", id="id")
    assert store.columns == ("area", "emb[0]", "emb[1]", "emb[2]")
    groups = [(group.name, group.has_own_units, group.columns) for group in store.groups]
    assert groups == [("scalars", True, (0,)), ("emb", False, (1, 2, 3))]
    np.testing.assert_array_equal(store.features[:], np.column_stack([AREA, EMBEDDING]), strict=True)
    assert store.ids[:].tolist() == IDS


@pytest.mark.parametrize(
    ("dtype", "stored"), [("u1", "f4"), ("f2", "f4"), ("?", "f4"), (">f8", "f8"), ("i4", "f8")]
)
def test_a_bare_matrix_is_stored_exactly(tmp_path, dtype, stored):
    matrix = np.asfortranarray(np.abs(EMBEDDING * 20).astype(dtype))
    np.save(tmp_path / "m.npy", matrix)
    store = ingest(tmp_path / "m.npy", tmp_path / "s.zarr")
    np.testing.assert_array_equal(store.features[:], matrix.astype(stored), strict=True)
    assert [group.kind for group in store.groups] == ["matrix"]


def test_a_matrix_takes_positions(tmp_path):
    zarr.create_array(tmp_path / "m.zarr", data=np.array([[1e15, 0.5, 1, 0], [8, 1.5, 0, 0]]))
    store = ingest(tmp_path / "m.zarr", tmp_path / "s.zarr", id="1", truth="3:4")
    assert store.features[:].tolist() == [[0.5], [1.5]]
    assert (store.ids[:].tolist(), store.truth[:].tolist()) == (["1000000000000000", "8"], ["3", ""])


def test_zarr_is_decoded_as_xarray_would(tmp_path):
    times = pd.date_range("2024-01-01", periods=3)
    data = xr.Dataset({"depth": ("row", [10.5, np.nan, 11.0]), "seen": ("row", times)}, {"row": [5, 3, 9]})
    packed = {"dtype": "int16", "scale_factor": 0.5, "add_offset": 10, "_FillValue": -99}
    data.to_zarr(
        tmp_path / "x.zarr", group="day", encoding={"depth": packed}, consolidated=False, zarr_format=2
    )
    store = ingest(tmp_path / "x.zarr", tmp_path / "s.zarr", key="day")
    np.testing.assert_array_equal(store.features[:], [[10.5], [np.nan], [11]])
    assert context_of(store)["seen"].read(1, 2) == np.datetime64("2024-01-02")


def test_parquet_types_partitions_and_missing_embeddings(tmp_path):
    columns = {
        "id": pa.array([2**62 + 1, None, 3]),
        "cost": [decimal.Decimal("1.25"), None, decimal.Decimal(2)],
        "emb": [[1.0, 2.0], None, [None, 4.0]],
        "seen": [datetime.date(2024, 1, 31)] * 3,
        "thumbnail": [b"\xff"] * 3,
        "year": [2024] * 3,
    }
    pq.write_to_dataset(pa.table(columns), tmp_path / "d", partition_cols=["year"])
    store = ingest(str(tmp_path / "d/*/*.parquet"), tmp_path / "s.zarr", id="id")
    np.testing.assert_array_equal(store.features[:], [[1.25, 1, 2], [np.nan] * 3, [2, np.nan, 4]])
    assert store.ids[:].tolist() == [str(2**62 + 1), "", "3"]
    context = {name: column.read(0, 1)[0] for name, column in context_of(store).items()}
    assert context == {"seen": np.datetime64("2024-01-31"), "year": "2024"}
    assert any(note.startswith("Left out") and "thumbnail" in note for note in store.notes)


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    day = datetime.date(2024, 1, 31)
    for row in [["Defects"], [], ["id", " area ", "seen"], ["007", 0.1, day], [], [1234567890123, 7, day]]:
        book.active.append(row)
    book.save(path := tmp_path / "b.xlsx")
    store = ingest(path, tmp_path / "s.zarr", id="id")
    assert (store.features[:].tolist(), store.ids[:].tolist()) == ([[0.1], [7]], ["007", "1234567890123"])
    book.create_sheet("Notes").append(["hello"])
    book.save(path)
    store = ingest(path, tmp_path / "n.zarr", id="id")
    assert store.rows == 2
    assert any("not 'Notes'" in note for note in store.notes)
    book.active.append(["x", "big", day])
    for row in [["limit", 5], ["speed", 2.5]]:
        book["Notes"].append(row)
    book.save(path)
    with pytest.raises(InputError, match=r"'Sheet', 'Notes'.*--key"):
        ingest(path, tmp_path / "t.zarr")
    with pytest.raises(InputError, match="row 7: 'big'"):
        ingest(path, tmp_path / "t.zarr", id="id", key="Sheet")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (pd.DataFrame({"e": [[1.0, 2.0]] * 99 + [[1.0]]}), "row 100: 'e' has 1 values"),
        (pd.DataFrame({"a": [1.5, None, "big", 2]}), "row 3: 'big'"),
        (np.zeros((2, 2, 2)), "2-D array"),
        (np.zeros((2, 2), complex), "not real numbers"),
        (np.zeros((2, 70_000), "f4"), "limit is 65,536"),
        ("no-such-file.csv", "no file"),
    ],
)
def test_unusable_sources_are_refused(tmp_path, source, message):
    with pytest.raises(InputError, match=message):
        ingest(source, tmp_path / "s.zarr")


@pytest.mark.parametrize("name", ["t.parquet", "t.h5", "t.npz", "t.npy"])
def test_a_file_cut_short_is_named(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(InputError, match=f"Cannot read .*{name}"):
        ingest(path, tmp_path / "s.zarr")
