"""Rows, columns and missing values are what each format's own reader gives."""

import io
import json
import pickle
from contextlib import nullcontext

import dask.array as da
import dask.dataframe as dd
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.io
import scipy.sparse
import xarray as xr
import zarr
from reading import CLEAN, HOLED, HOLES, KIND, X, assert_features, stored

import bigclust
from bigclust.data import plain_chunks, zarr_source
from bigclust.engine.rows import Rows
from bigclust.engine.statistic import PerRow
from bigclust.errors import InputError
from bigclust.ingest.readers import parquet, table
from bigclust.ingest.readers.arrays import containers
from bigclust.ingest.readers.formats import is_matrix

FILLED = np.where(HOLES, -9999.0, X)
NETCDF_FILL = 9.969209968386869e36
SPARSE = np.where(HOLES, 0, np.c_[X[:, :2], np.zeros(len(X))])


@pytest.fixture(autouse=True)
def batches_of_64_rows(monkeypatch):
    monkeypatch.setattr(table, "BATCH_BYTES", 1)


def by_xarray(version, **encoding):
    def write(path):
        data = xr.Dataset({"features": (("row", "feature"), HOLED)})
        data.to_zarr(
            path / "x.zarr", zarr_format=version, consolidated=False, encoding={"features": encoding}
        )
        return path / "x.zarr"

    return write


def by_zarr(values, **settings):
    return lambda path: zarr.create_array(path / "x.zarr", data=values, **settings)


def by_h5py(values, fill=None, **attributes):
    def write(path):
        with h5py.File(path / "x.h5", "w") as file:
            file.create_dataset("features", data=values, fillvalue=fill).attrs.update(attributes)
        return path / "x.h5"

    return write


def classic_netcdf(path):
    with scipy.io.netcdf_file(path / "x.nc", "w") as file:
        file.createDimension("row", None)
        file.createDimension("feature", 3)
        file.createVariable("features", "d", ("row", "feature"))[:] = np.where(HOLES, NETCDF_FILL, X)
    return path / "x.nc"


IN_PLACE = {
    "xarray's Zarr 2": by_xarray(2, _FillValue=-9999.0),
    "xarray's Zarr 3": by_xarray(3, _FillValue=-9999.0),
    "packed": by_xarray(3, _FillValue=-1, dtype="i4", scale_factor=0.001, add_offset=-5),
    "Zarr's fill": by_zarr(FILLED, fill_value=-9999),
    "Zarr's attribute": by_zarr(FILLED, attributes={"missing_value": -9999}),
    "Dask from Zarr": lambda path: da.from_zarr(by_xarray(2, _FillValue=-9999.0)(path), "features"),
    "Dask, cut and rechunked": lambda path: da.from_zarr(IN_PLACE["packed"](path), "features")[:120].rechunk(
        7
    ),
    "Dask from HDF5": lambda path: da.from_array(IN_PLACE["h5py"](path), 50),
    "masked": lambda _: np.ma.array(FILLED, mask=HOLES),
    "masked Dask": lambda _: da.ma.masked_equal(da.from_array(FILLED, 50), -9999),
    "Dask of masked chunks": lambda _: da.from_array(FILLED, 50).map_blocks(np.ma.masked_less, 0, meta=X[:0]),
    "undecoded xarray": lambda _: xr.DataArray(FILLED, attrs={"_FillValue": -9999}),
    "lazy xarray": lambda _: xr.DataArray(da.from_array(FILLED, 50), attrs={"missing_value": -9999}),
    "h5py": lambda path: h5py.File(by_h5py(FILLED, missing_value=-9999)(path))["features"],
    "nullable Dask": lambda _: dd.from_pandas(pd.DataFrame(HOLED).astype("Float64"), 2),
}
INGESTED = {
    "missing_value": by_h5py(FILLED, missing_value=-9999.0),
    "_FillValue": by_h5py(FILLED, _FillValue=[-9999.0]),
    "valid_range": by_h5py(FILLED, valid_range=[0, 1000]),
    "a range in real units": by_h5py(
        np.rint(FILLED * 1000).astype("i4"), scale_factor=0.001, valid_range=[0.0, 500.0]
    ),
    "single precision": by_h5py(np.where(HOLES, np.float32(-99.9), X), missing_value=-99.9),
    "NetCDF-4's default": by_h5py(np.where(HOLES, NETCDF_FILL, X), NETCDF_FILL),
    "classic NetCDF's default": classic_netcdf,
}


@pytest.mark.parametrize("write", (IN_PLACE | INGESTED).values(), ids=IN_PLACE | INGESTED)
@pytest.mark.slow
def test_fill_values_and_masks_are_missing_in_a_store(tmp_path, write):
    np.testing.assert_allclose(stored(write(tmp_path), tmp_path).features[:], HOLED, rtol=1e-12)


@pytest.mark.parametrize("write", IN_PLACE.values(), ids=IN_PLACE)
def test_fill_values_and_masks_are_missing_where_they_lie(tmp_path, write):
    data = write(tmp_path)
    read = Rows(bigclust.open_features(data), None).reduce("read", [PerRow(lambda block: block.values)])[0]
    np.testing.assert_allclose(read, HOLED, rtol=1e-12)
    row = HOLES.any(axis=1).argmax()
    with pytest.raises(ValueError, match=f"Row {row}, column"):
        bigclust.KMeans(3).fit(data)


def test_zeros_and_bytes_are_not_taken_for_fill_values(tmp_path):
    assert_features(by_h5py(SPARSE)(tmp_path), tmp_path, SPARSE)
    pixels = np.minimum(X * 3, 255).astype("u1")
    assert_features(by_h5py(pixels, 255)(tmp_path), tmp_path, pixels)


@pytest.mark.parametrize(
    ("fill", "is_missing"), [(-1, True), (65535, True), (2, False), (-80, False), (255, False)]
)
def test_only_a_usual_code_as_the_fill_is_missing(tmp_path, fill, is_missing):
    values = np.where(HOLES, fill, X)
    assert_features(by_h5py(values, fill)(tmp_path), tmp_path, HOLED if is_missing else values)


def test_numbers_that_dask_has_changed_are_not_unpacked_again(tmp_path):
    lazy = da.from_zarr(by_zarr(X * 2, attributes={"scale_factor": 0.5})(tmp_path))
    assert_features(lazy / 2, tmp_path, X)


def test_a_range_of_unsigned_numbers_is_unsigned(tmp_path):
    values = np.array([[1], [40_000], [65_535]], "u2").view("i2")
    path = by_h5py(values, _Unsigned="true", valid_range=np.int16([0, -6]))(tmp_path)
    assert_features(path, tmp_path, [[1], [40_000], [np.nan]])


def test_a_log_and_small_matrices_beside_the_rows_are_left_out(tmp_path):
    with h5py.File(tmp_path / "m.h5", "w") as file:
        file.update({"features": X, "log": ["started"] * 500, "pose": np.eye(4)})
    assert_features(tmp_path / "m.h5", tmp_path, X)


def test_an_array_with_a_type_of_its_own_can_be_run(tmp_path):
    class Tensor:
        shape, dtype, __getitem__ = X.shape, "torch.float64", X.__getitem__

    assert is_matrix(Tensor())
    assert_features(Tensor(), tmp_path, X)


ZARR_LAYOUTS = [{}, {"compressors": None}, {"zarr_format": 2}, {"compressors": zarr.codecs.GzipCodec()}]


@pytest.mark.parametrize("settings", ZARR_LAYOUTS)
def test_large_chunks_give_the_same_rows(tmp_path, monkeypatch, settings):
    for module in (plain_chunks, zarr_source):
        monkeypatch.setattr(module, "LARGE_CHUNK_BYTES", 0)
    monkeypatch.setattr(plain_chunks, "_PIECE_BYTES", 100)
    opened = bigclust.open_features(by_zarr(X, chunks=(70, 2), **settings)(tmp_path))
    for start, stop in [(0, 120), (13, 14), (50, 101), (70, 200)]:
        np.testing.assert_array_equal(opened.read(start, stop), X[start:stop])


@pytest.mark.parametrize("compression", [None, "lz4"])
@pytest.mark.parametrize("new", [pa.ipc.new_file, pa.ipc.new_stream])
def test_only_a_compressed_arrow_batch_has_a_limit(tmp_path, monkeypatch, new, compression):
    rows = pa.Table.from_pandas(CLEAN.assign(line=pd.Categorical(KIND.astype(str))))
    with new(tmp_path / "t", rows.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(rows, 100)
    monkeypatch.setattr("bigclust.data.source.MAX_CHUNK_BYTES", 2600)  # The first batch has 2,500 bytes.
    assert_features(tmp_path / "t", tmp_path, X)
    monkeypatch.setattr("bigclust.data.source.MAX_CHUNK_BYTES", 2400)
    with pytest.raises(InputError, match="smaller batches") if compression else nullcontext():
        assert_features(tmp_path / "t", tmp_path, X)


def test_a_virtual_dataset_is_missing_where_its_source_is(tmp_path):
    layout = h5py.VirtualLayout(X.shape, "f8")
    for name, rows in {"a.h5": slice(0, 70), "b.h5": slice(70, 120)}.items():
        with h5py.File(tmp_path / name, "w") as file:
            file["x"] = SPARSE[rows]
        layout[rows] = h5py.VirtualSource(name, "x", SPARSE[rows].shape)
    with h5py.File(tmp_path / "all.h5", "w") as file:
        file.create_virtual_dataset("features", layout)
    assert_features(tmp_path / "all.h5", tmp_path, SPARSE)
    (tmp_path / "b.h5").unlink()
    store = assert_features(tmp_path / "all.h5", tmp_path, np.r_[SPARSE[:70], np.full((50, 3), np.nan)])
    assert any("'b.h5' cannot be found" in note for note in store.notes)


def test_links_in_hdf5_are_followed_and_counted_once(tmp_path):
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["x"] = X[:, 1]
    with h5py.File(tmp_path / "main.h5", "w") as file:
        file["a"], file["b"], file["c"] = X[:, 0], h5py.ExternalLink("other.h5", "x"), h5py.SoftLink("/a")
        file["loop"] = h5py.SoftLink("/")
    assert_features(tmp_path / "main.h5", tmp_path, X[:, :2])
    (tmp_path / "other.h5").rename(tmp_path / "moved.h5")
    with pytest.raises(InputError, match="'b' links to something that is gone"):
        stored(tmp_path / "main.h5", tmp_path)


def netcdf4(path):
    """As the NetCDF library lays a file out, with the rows along the second axis."""
    with h5py.File(path, "w") as file:
        file.create_dataset("row", (len(X),), "f4").make_scale(
            "This is a netCDF dimension but not a netCDF variable."
        )
        file.create_dataset("band", data=[400.0, 500, 600]).make_scale("band")
        file["features"], file["along"], file["seen"] = X.T, X[:, 0] * 7, np.arange(len(X)) ** 2.0
        file["features"].attrs["coordinates"] = "along seen"
        file["seen"].attrs["units"] = "hours since 2024-01-01"
        for name, axis, scale in [
            ("features", 0, "band"),
            ("features", 1, "row"),
            ("along", 0, "row"),
            ("seen", 0, "row"),
        ]:
            file[name].dims[axis].attach_scale(file[scale])


DATASET = xr.Dataset(
    {"features": (("band", "row"), X.T)},
    {
        "row": X[:, 1],
        "band": [4.0, 5, 6],
        "along": ("row", X[:, 0]),
        "seen": ("row", pd.date_range("2024", periods=120)),
    },
)


@pytest.mark.parametrize("name", ["4.nc", "3.nc", "x.zarr", None])
@pytest.mark.slow
def test_dimensions_and_coordinates_are_no_features(tmp_path, name):
    writers = {
        "4.nc": netcdf4,
        "3.nc": DATASET.to_netcdf,
        "x.zarr": lambda at: DATASET.to_zarr(at, consolidated=False),
    }
    if name:
        writers[name](tmp_path / name)
    store = assert_features(tmp_path / name if name else DATASET, tmp_path, X)
    assert {"along", "seen"} <= set(store.layout.kept)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "anndata", "memory"])
def test_a_sparse_matrix_is_read_as_its_rows(tmp_path, layout):
    matrix, source = scipy.sparse.csr_array(SPARSE), tmp_path / "m.npz"
    if layout == "anndata":
        with h5py.File(source := tmp_path / "m.h5ad", "w") as file:
            file.create_group("X").attrs.update({"encoding-type": "csr_matrix", "shape": SPARSE.shape})
            file["X"].update({"data": matrix.data, "indices": matrix.indices, "indptr": matrix.indptr})
    elif layout != "memory":
        scipy.sparse.save_npz(source, matrix.asformat(layout))
    assert_features(matrix if layout == "memory" else source, tmp_path, SPARSE)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"data": [1.0, 2], "indices": [0, 1], "indptr": [0, 1, 2]}, "sparse matrix .* not declared as CSR"),
        ({"data": [1.0], "indices": [9], "indptr": [0, 1], "shape": [1, 2], "format": "csr"}, "Cannot read"),
        ({"features": X, "area": X[1:, 0]}, r"differ in length: 'area \(119,\)'"),
        ({"features": X, "names": np.array([{}] * 120)}, "'names' .* Python objects"),
    ],
)
def test_arrays_that_cannot_be_used_are_refused_by_name(tmp_path, arrays, message):
    np.savez(tmp_path / "m.npz", **arrays)
    with pytest.raises(InputError, match=message):
        stored(tmp_path / "m.npz", tmp_path)


def test_many_axes_are_one_vector_and_key_chooses_several_arrays(tmp_path, monkeypatch):
    monkeypatch.setattr(containers, "_MOST_NPZ_BYTES_HELD", 0)
    patches = np.asfortranarray(np.c_[X, X].reshape(-1, 2, 3))
    np.savez_compressed(tmp_path / "m.npz", area=X[:, 0], patch=patches, test=X[:50])
    assert_features(tmp_path / "m.npz", tmp_path, np.c_[X[:, 0], X, X], key="area,patch")


def test_pictures_too_wide_to_be_features_must_be_dropped(tmp_path):
    with h5py.File(tmp_path / "m.h5", "w") as file:
        file["features"] = X
        file.create_dataset("pictures", (len(X), 300, 300), "u1")
    with pytest.raises(InputError, match="pictures"):
        stored(tmp_path / "m.h5", tmp_path)
    assert_features(tmp_path / "m.h5", tmp_path, X, drop="pictures")


def spark(row, values):
    if row % 2:
        return {"type": 1, "values": values.tolist()}
    return {
        "type": 0,
        "size": 3,
        "indices": np.flatnonzero(values).tolist(),
        "values": values[values != 0].tolist(),
    }


VECTOR = pa.struct(
    {"type": pa.int8(), "size": pa.int32(), "indices": pa.list_(pa.int32()), "values": pa.list_(pa.float64())}
)
WRAPPED = {
    "spark": pa.array([spark(*each) for each in enumerate(SPARSE)], VECTOR),
    "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(SPARSE.reshape(-1, 3, 1)),
    "nested": pa.array([[row[:1], row[1:]] for row in SPARSE.tolist()]),
    "words": pa.array(SPARSE.astype(str).tolist()),
    "record": pa.array([{"a": a, "inner": {"b": b, "c": c}} for a, b, c in SPARSE.tolist()]),
}


@pytest.mark.parametrize("column", WRAPPED.values(), ids=WRAPPED)
def test_wrapped_numbers_are_features(tmp_path, column):
    pq.write_table(pa.table({"score": X[:, 0], "features": column}), tmp_path / "t.parquet")
    assert_features(tmp_path / "t.parquet", tmp_path, np.c_[X[:, 0], SPARSE])


def test_a_dictionary_of_floats_is_a_feature_unless_pandas_calls_it_categories(tmp_path):
    assert_features(
        pa.table({name: pa.array(CLEAN[name]).dictionary_encode() for name in CLEAN}), tmp_path, X
    )
    assert_features(CLEAN.astype({"grey": "category"}), tmp_path, X[:, :2])


def test_masked_records_are_missing(tmp_path):
    assert_features(np.ma.array(CLEAN.to_records(index=False), mask=list(map(tuple, HOLES))), tmp_path, HOLED)


def test_numbers_that_cannot_be_features_are_refused_by_name(tmp_path):
    boxes = pa.table({"score": X[:, 0], "boxes": [[{"x": 1.0}]] * len(X)})
    with pytest.raises(InputError, match="boxes"):
        stored(boxes, tmp_path)
    assert_features(boxes, tmp_path, X[:, :1], drop="boxes")


def test_a_duration_is_seconds(tmp_path):
    frame = pd.DataFrame({"dwell": pd.to_timedelta([1500, None, 250], "ms")})
    frame.to_parquet(tmp_path / "t.parquet")
    np.savez(tmp_path / "t.npz", dwell=frame["dwell"].to_numpy())
    for source in (frame, tmp_path / "t.parquet", tmp_path / "t.npz"):
        assert_features(source, tmp_path, [[1.5], [np.nan], [0.25]])


@pytest.mark.parametrize("writer", ["dask", "pandas", "feather", "memory"])
def test_a_saved_index_is_no_feature(tmp_path, writer):
    frame, source = CLEAN.set_index(pd.Index(X[:, 0] * 3, name="depth")), tmp_path / "t"
    if writer == "dask":
        lazy = dd.from_pandas(CLEAN.set_axis(np.arange(len(X)) ** 2 // 3), 3)
        lazy.to_parquet(source)
    elif writer != "memory":
        getattr(frame, "to_parquet" if writer == "pandas" else "to_feather")(source)
    assert_features(frame if writer == "memory" else source, tmp_path, X)


def test_a_parquet_folder_gives_every_part(tmp_path):
    for part, name in enumerate(
        ["d/day=1/0.parquet", "d/day=1/1.parquet.gzip", "d/day=1/2.data", "far/000_0"]
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        CLEAN[30 * part : 30 * part + 30].to_parquet(tmp_path / name)
    (tmp_path / "d/day=2").symlink_to(tmp_path / "far")
    (tmp_path / "d/day=1/up").symlink_to(tmp_path / "d")
    (tmp_path / "d/README.md").write_text("notes")
    (tmp_path / "d/_temporary").mkdir()
    CLEAN.to_parquet(tmp_path / "d/_temporary/9.parquet")
    assert_features(tmp_path / "d", tmp_path, X)
    (tmp_path / "far").rename(tmp_path / "gone")
    with pytest.raises(InputError, match="day=2 is a link to something that is gone"):
        stored(tmp_path / "d", tmp_path)


def test_wide_row_groups_are_read_in_bands(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "_BAND_COLUMNS", 2)
    monkeypatch.setattr(parquet, "_BAND_BYTES", 0)
    frame = CLEAN.assign(side=pd.Categorical(KIND.astype(str))).set_index(X[:, 0] * 3)
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=100)
    assert "side" in assert_features(tmp_path / "t.parquet", tmp_path, X).layout.kept


def matlab():
    scipy.io.savemat(content := io.BytesIO(), {"X": X})
    return content.getvalue()


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (matlab(), "a MATLAB file"),
        (pickle.dumps(X), "a Python pickle"),
        (CLEAN.to_json(orient="records").encode(), "JSON"),
        (b"[[1.5, 2], [2.5, 3]]", "JSON"),
        (b"%%MatrixMarket matrix coordinate real\n2 2 1\n1 1 2.5\n", "a Matrix Market file"),
        (b"1 1:0.5 3:2 7:1e-3\n0 2:1 3:1 4:1\n", "a LIBSVM file"),
        (b"<?xml version='1.0'?><defects/>", "XML"),
        (b"version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_format_that_is_not_read_is_named(tmp_path, content, name):
    (tmp_path / "data").write_bytes(content)
    with pytest.raises(InputError, match=f"data is {name}"):
        stored(tmp_path / "data", tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("inner", ["", "x"])
@pytest.mark.parametrize(("fault", "message"), [("rectilinear", "chunks of one size"), ("cut", r"x\.zarr")])
def test_zarr_metadata_that_cannot_be_read_is_named(tmp_path, inner, fault, message):
    if inner:
        zarr.create_group(tmp_path / "x.zarr")
    zarr.create_array(tmp_path / "x.zarr" / inner, data=X)
    path = tmp_path / "x.zarr" / inner / "zarr.json"
    grid = {"name": "rectilinear", "configuration": {"kind": "inline", "chunk_shapes": [[50, 70], [3]]}}
    text = json.dumps(json.loads(path.read_text()) | {"chunk_grid": grid})
    path.write_text(text if fault == "rectilinear" else text[:40])
    for read in (bigclust.open_features, lambda source: bigclust.run(source, tmp_path / "out", 3)):
        with pytest.raises(InputError, match=message):
            read(tmp_path / "x.zarr")


@pytest.mark.slow
def test_a_file_of_records_can_be_run(tmp_path):
    np.save(tmp_path / "r.npy", CLEAN.to_records(index=False))
    assert bigclust.run(tmp_path / "r.npy", tmp_path / "out", 3)["rows"] == len(KIND)


@pytest.mark.parametrize("names", [("train/x", "test/x"), ("X_train", "X_val"), ("train", "test")])
def test_equally_long_splits_are_not_joined_as_columns(tmp_path, names):
    with h5py.File(path := tmp_path / "x.h5", "w") as file:
        file[names[0]], file[names[1]] = X[:60], X[60:]
    with pytest.raises(InputError, match=r"sets of different rows.*--key.*--append"):
        stored(path, tmp_path)
    for name in names:
        bigclust.ingest_data(path, tmp_path / "both.zarr", key=name, append=True)
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "both.zarr/features")[:], X)


@pytest.mark.parametrize(
    "names", ["test_voltage strain interval", "val valid validation", "area is_train is_test"]
)
def test_other_arrays_with_such_words_are_columns(tmp_path, names):
    np.savez(tmp_path / "x.npz", **dict(zip(names.split(), X.T, strict=True)))
    assert_features(tmp_path / "x.npz", tmp_path, X)
