"""Context columns keep their types, and have their roles."""

import io
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from bigclust.data.feature_store import FeatureStore
from bigclust.errors import InputError
from bigclust.images.files import ImageFile
from bigclust.ingest.dataset import Dataset, open_dataset
from bigclust.ingest.options import Reading
from bigclust.ingest.pipeline import ingest, preview
from bigclust.ingest.readers import table

ROWS = 100
SIZES = {"length": np.sin(np.arange(ROWS)), "width": np.cos(np.arange(ROWS))}


@pytest.fixture
def out(tmp_path, monkeypatch):
    """Batches of 64 rows, and types that are judged by the first 30."""
    monkeypatch.setattr(table, "BATCH_BYTES", 1)
    monkeypatch.setattr("bigclust.ingest.store.writer.TEXT_CHUNK_ROWS", 16)
    return tmp_path / "s.zarr"


def csv(path, **columns):
    rows = len(next(iter(columns.values())))
    pd.DataFrame({name: np.resize(values, rows) for name, values in SIZES.items()} | columns).to_csv(
        path, index=False
    )
    return path


def read(dataset, name):
    return dataset.context[name].read(0, dataset.source.n_rows)


def opened(data, path, like=None, **options):
    return open_dataset(data, Reading(**options), 0, lambda: str(path), like=like)


def test_text_files_give_numbers_times_and_text_with_its_zeros(tmp_path, out):
    columns = {
        "coil": ["4100002", "4100003"],
        "lot": ["0041", "1234"],
        "grade": ["1.4310", "1.4301"],
        "md": ["0.130", "NA"],
        "seen": ["2026-03-29T01:30:00+01:00", "2026-03-29T03:30:00+02:00"],
    }
    dataset = opened(csv(tmp_path / "a.csv", **columns), out, by="grade", position="md")
    assert dataset.source.names == ("length", "width")
    assert read(dataset, "coil").tolist() == [4100002, 4100003]
    assert [read(dataset, name).tolist() for name in ("lot", "grade")] == [columns["lot"], columns["grade"]]
    np.testing.assert_array_equal(read(dataset, "md"), [0.13, np.nan])
    in_utc = np.array(["2026-03-29T00:30", "2026-03-29T01:30"], "datetime64[us]")
    np.testing.assert_array_equal(read(dataset, "seen"), in_utc)
    assert (dataset.roles.time, dataset.roles.position, dataset.zones) == (
        "seen",
        ("md",),
        {"seen": "+01:00"},
    )
    assert dataset.as_text("coil").read(0, 2).tolist() == columns["coil"]
    np.testing.assert_array_equal(xr.open_zarr(out, consolidated=False).seen.values, in_utc)


def test_typed_sources_keep_zones_nanoseconds_and_long_integers(out, tmp_path):
    seen = pd.to_datetime(["2026-07-01 12:00:00.000000001", None]).tz_localize("Europe/Berlin")
    frame = pd.DataFrame({"a": [0.5, 1.5], "seen": seen, "serial": [2**62 + 1, 2**62 + 2]})
    for source, path in [(frame, out), (out, tmp_path / "copy.zarr")]:
        dataset = Dataset.of(ingest(source, path))
        assert dataset.zones == {"seen": "Europe/Berlin"}
        assert read(dataset, "serial").tolist() == frame.serial.tolist()
        np.testing.assert_array_equal(read(dataset, "seen"), seen.tz_convert(None).to_numpy())


@pytest.mark.parametrize(
    ("cells", "last"),
    [
        (["02.11.2026 14:30", "03.11.2026 08:00"], "2026-11-03T08:00"),
        (["02/11/2026"] * 1500 + ["13/11/2026"], "2026-11-13"),
        (["11/02/2026 1:00:00 PM", "11/13/2026 2:05:00 PM"], "2026-11-13T14:05"),
        (["1700000000", "1700000060"], "2023-11-14T22:14:20"),
    ],
)
def test_times_as_people_write_them(tmp_path, cells, last):
    dataset = opened(csv(tmp_path / "a.csv", when=cells), tmp_path / "s.zarr", time="when")
    assert read(dataset, "when")[-1] == np.datetime64(last)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["02/11/2026", "03/11/2026"], "days cannot be told from months"),
        (["2026-11-02"] * 1500 + ["soon"], "line 1,?502: 'soon'"),
    ],
)
def test_a_time_is_never_guessed_wrong(tmp_path, cells, message):
    path = csv(tmp_path / "a.csv", when=cells)
    with pytest.raises(InputError, match=message):
        ingest(path, tmp_path / "a.zarr", time="when")
    dataset = Dataset.of(ingest(path, tmp_path / "b.zarr"))
    assert (dataset.roles.time, read(dataset, "when")[-1]) == (None, cells[-1])


@pytest.mark.slow
@settings(max_examples=25)
@given(
    st.lists(st.sampled_from(["7", "-12", "", "2.5", "007", "A1", str(2**62 + 1)]), min_size=2, max_size=3)
)
def test_a_column_widens_and_loses_nothing(tmp_path_factory, cells):
    folder = tmp_path_factory.mktemp("widen")
    for day, cell in enumerate(cells):
        frame = pd.DataFrame({"size": [day + 0.5], "code": [cell]})
        store = ingest(frame, folder / "s.zarr", by="code", append=True)
    assert Dataset.of(store).as_text("code").read(0, len(cells)).tolist() == cells
    assert len(list(store.group.array_keys())) == 3


def test_a_column_widens_within_a_file(tmp_path, out):
    coils = [*map(str, range(5000, 8000, 2)), "R5"]
    assert ingest(csv(tmp_path / "a.csv", coil=coils), out).group["coil"][:].tolist() == coils


def test_moved_features_stay_context_for_new_rows(tmp_path, out):
    frame = pd.DataFrame({**SIZES, "camera": np.arange(ROWS) % 4, "cd": SIZES["length"] * 9})
    first = opened(frame, out).with_context(["camera", "cd"])
    assert first.notes[0] == "Features (2): 'length', 'width'."
    for data in frame, out:
        dataset = opened(data, tmp_path / "new.zarr", like=first.layout)
        assert dataset.source.names == ("length", "width")
        assert dataset.features_are_named
        for each in first, dataset:
            assert read(each, "camera").dtype == np.int64
            assert [read(each, name).tolist() for name in ("camera", "cd")] == frame.T.values[2:].tolist()


def png(grey):
    Image.fromarray(np.full((16, 16), grey, np.uint8)).save(file := io.BytesIO(), "png")
    return file.getvalue()


def test_image_paths_are_relative_to_the_table(tmp_path, out):
    (tmp_path / "crops").mkdir()
    (tmp_path / "crops/a.png").write_bytes(png(9))
    dataset = opened(csv(tmp_path / "a.csv", crop=["crops/a.png", ""]), out)
    assert (dataset.roles.image, read(dataset, "crop").tolist()) == ("crop", [f"{tmp_path}/crops/a.png", ""])


def test_image_bytes_move_with_the_store(tmp_path, out):
    pq.write_table(pa.table({"a": [0.5, 1.5], "crop": [png(9), None]}), tmp_path / "a.parquet")
    ingest(tmp_path / "a.parquet", out)
    first, second = read(Dataset.of(FeatureStore.open(shutil.move(out, tmp_path / "moved"))), "crop")
    assert (ImageFile.at(first).open().read(), second) == (png(9), "")


@pytest.mark.slow
def test_an_encoder_adds_the_pictures_features_for_new_rows_too(tmp_path, out):
    frame = pd.DataFrame({"a": [0.5, 1.5], "crop": [png(9), png(200)]})
    store = ingest(frame, out, encoder="descriptors")
    assert store.columns[0] == "a" and len(store.groups) == 5
    assert (store.features[0] != store.features[1]).sum() > 1
    for source, name in [(frame[::-1], "new"), (frame[::-1].drop(columns="a").assign(A=[1.5, 0.5]), "other")]:
        np.testing.assert_array_equal(
            ingest(source, tmp_path / name, like=store.layout).features[:], store.features[:][::-1]
        )
    copy = ingest(out, tmp_path / "copy", where="a > 1")
    assert (copy.layout.encoder, copy.columns) == (store.layout.encoder, store.columns)


def test_ids_times_the_class_and_its_flags_are_no_features():
    kind, serial = np.arange(ROWS) * 7 % 3, np.arange(ROWS) ** 2
    flags = {name: (kind == at).astype(int) for at, name in enumerate(["Pit", "Scratch", "Hole"])}
    others = {"DefectID": serial, "coil_id": 77000 + kind, "CreatedAt": 1_700_000_000 + serial[::-1]}
    frame = pd.DataFrame({**SIZES, **others, "DefectClass": kind + 1, **flags})
    for some in frame, frame.drop(columns="DefectClass"), frame.drop(columns="Hole"):
        assert preview(some).layout.columns == ("length", "width")
        assert preview(some.astype(str)).layout.columns == ("length", "width")


def test_measurements_with_such_names_stay_features():
    whole = np.arange(ROWS) * 7 % 11
    columns = {
        "edge_index": whole,
        "hole_count": whole,
        "exposure_time": whole,
        "solid": whole,
        "coil_width": whole,
    }
    frame = pd.DataFrame({**SIZES, **columns, "is_dark": whole % 2, "is_bright": 1 - whole % 2})
    assert preview(frame).layout.columns == tuple(frame)


def test_numbers_that_cannot_be_used_are_refused_and_not_dropped(out):
    records = pa.table({**SIZES, "blobs": [[{"area": 1.5}]] * ROWS})
    pq.write_table(records, path := out.with_name("a.parquet"))
    with pytest.raises(InputError, match=r"'blobs'.*--drop"):
        ingest(path, out)
    with pytest.raises(InputError, match=r"'0.5 mm' in column 'depth'"):
        ingest(pd.DataFrame({**SIZES, "depth": [f"{row}.5 mm" for row in range(ROWS)]}), out)
    assert ingest(path, out, drop="blobs").columns == ("length", "width")


def test_integers_that_floats_would_make_equal(tmp_path):
    near = 2**62 + np.arange(ROWS * 2).reshape(-1, 2) ** 2 % 97
    frame = pd.DataFrame(near, columns=["a", "b"])
    for data, options in [(near, {}), (frame, {"features": "a,b"}), (frame, {})]:
        with pytest.raises(InputError, match="floating point"):
            opened(data, tmp_path / "s.zarr", **options)


def test_minus_one_is_suggested_and_then_means_no_label(tmp_path):
    labels = np.where(np.arange(ROWS) % 5, -1, np.arange(ROWS) % 2)
    frame, matrix = (
        pd.DataFrame({**SIZES, "tilt": -1.0, "label": labels}),
        np.c_[SIZES["length"], SIZES["width"]],
    )
    for at, (data, truth) in enumerate([(frame, "label"), (frame, labels), (matrix, labels)]):
        assert "--unlabelled -1" in opened(data, tmp_path / f"a{at}", truth=truth).notes[-1]
        dataset = opened(data, tmp_path / f"b{at}", truth=truth, unlabelled=-1)
        assert dataset.columns["truth"].read(0, ROWS).tolist() == [
            "" if each < 0 else str(each) for each in labels
        ]
        assert not any("-1" in note for note in dataset.notes)
    assert (FeatureStore.open(tmp_path / "b0").features[:, 2] == -1).all()


def test_labels_are_joined_to_a_store_piece_by_piece(tmp_path, out, monkeypatch):
    monkeypatch.setattr("bigclust.ingest.store.labels._ROWS_A_TASK", 32)
    ingest(pd.DataFrame({**SIZES, "key": [f"-A{row}" for row in range(ROWS)]}), out, id="key")
    (path := tmp_path / "labels.csv").write_text("key,label\n'-A70,pit\n-A3,dent\nB1,pit\n")
    dataset = opened(out, None, truth=path)
    truth = dataset.columns["truth"]
    assert {row: name for row, name in enumerate(truth.read(0, ROWS)) if name} == {3: "dent", 70: "pit"}
    assert truth.read(64, 96)[6] == "pit" and len(truth.rows) == 2
    assert dataset.notes[-1] == "1 labelled id(s) are not in the data: 'B1'."


def test_labels_may_come_in_a_folder_of_files(tmp_path, out):
    (tmp_path / "labels").mkdir()
    for row in 3, 70:
        pd.DataFrame({"key": [f"A{row}"], "label": ["pit"]}).to_parquet(tmp_path / f"labels/{row}.parquet")
    frame = pd.DataFrame({**SIZES, "key": [f"A{row}" for row in range(ROWS)]})
    assert np.flatnonzero(ingest(frame, out, id="key", truth=tmp_path / "labels").truth[:]).tolist() == [
        3,
        70,
    ]


def test_spellings_in_the_context_are_named_and_kept(out):
    store = ingest(pd.DataFrame({"a": [0.5, 1.5], "plant": ["Linz", "LINZ"], "seen": [45352, 45379]}), out)
    assert (store.columns, store.kept["plant"][:].tolist()) == (("a",), ["Linz", "LINZ"])
    assert "'Linz' and 'LINZ'" in store.notes[-1]


def test_a_spreadsheets_days_are_the_time(tmp_path, out):
    dataset = opened(csv(tmp_path / "a.csv", seen=["46336.25", "46337.317361"]), out)
    expected = np.array(["2026-11-10T06:00", "2026-11-11T07:37"], "datetime64[us]")
    assert dataset.roles.time == "seen"
    np.testing.assert_array_equal(read(dataset, "seen"), expected)
    later = ingest(csv(tmp_path / "b.csv", seen=["2026-11-12 08:00"]), out, append=True)
    assert read(Dataset.of(later), "seen")[-1] == np.datetime64("2026-11-12T08:00")


def test_a_copy_of_a_store_has_its_own_pictures(tmp_path, out):
    ingest(pa.table({"a": [0.5, 1.5, 2.5], "crop": [png(9), None, png(7)]}), out)
    copy = ingest(out, tmp_path / "copy.zarr", where="a > 1")
    shutil.rmtree(out)
    first, second = read(Dataset.of(copy), "crop")
    assert (first, ImageFile.at(second).open().read()) == ("", png(7))
