import dask.array as da
import numpy as np
import pandas as pd
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from oracles import blobs, same_partition
from zarr.codecs import BloscCodec, BytesCodec, Crc32cCodec, TransposeCodec, ZstdCodec

import bigclust
from bigclust.data.block import Block
from bigclust.data.inputs import open_features
from bigclust.data.plain_chunks import PlainChunks
from bigclust.data.preparation import Preparation
from bigclust.engine.output import WriteRows
from bigclust.engine.rows import Rows
from bigclust.engine.statistic import PerRow

VALUES = np.random.default_rng(0).integers(1, 100, (100, 40))


def read_back(data):
    return Rows(open_features(data), Preparation(np.dtype(float))).reduce(
        "read", [PerRow(lambda b: b.values)]
    )[0]


@pytest.mark.parametrize(
    ("dtype", "chunks", "settings"),
    [
        ("f4", (13, 39), {}),
        ("f2", (100, 1), {}),
        (">f8", (7, 40), {"zarr_format": 2, "order": "F"}),
        ("u1", (10, 8), {"shards": (30, 16)}),
        ("i8", (1000, 1000), {"compressors": BloscCodec()}),
    ],
)
def test_any_zarr_layout_reads_whole(stored, small_blocks, dtype, chunks, settings):
    assert np.array_equal(read_back(stored(VALUES.astype(dtype), chunks, **settings)), VALUES)


def test_other_containers_read_whole(tmp_path, small_blocks):
    np.save(tmp_path / "x.npy", np.asfortranarray(VALUES))
    zarr.create_group(tmp_path / "g.zarr").create_array("x", data=VALUES)
    lazy = da.from_array(VALUES, ((3, 0, 60, 37), (7, 33)))
    for data in (tmp_path / "x.npy", tmp_path / "g.zarr", lazy, pd.DataFrame(VALUES), VALUES.tolist()):
        assert np.array_equal(read_back(data), VALUES)
    assert np.array_equal(read_back(lazy[lazy[:, 0] > 50]), VALUES[VALUES[:, 0] > 50])


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[20] ^= 1
    path.write_bytes(content)


DAMAGE = {
    "deleted": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "cut short": lambda path: path.write_bytes(path.read_bytes()[:-40]),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({}, "c/2/0"),
        ({"zarr_format": 2, "compressors": {"id": "blosc", "clevel": 0}, "fill_value": None}, "2.0"),
        ({"compressors": BloscCodec(clevel=0), "fill_value": np.nan}, "c/2/0"),
        ({"shards": (20, 40)}, "c/2/0"),
    ],
)
def test_a_damaged_chunk_is_named(stored, damage, settings, name):
    path = stored(VALUES.astype("f4"), (10, 40), **settings)
    DAMAGE[damage](path / name)
    with pytest.raises(bigclust.ChunkError, match=name):
        bigclust.KMeans(2).fit(path)


def test_a_failed_checksum_is_named(stored):
    path = stored(VALUES, (10, 40), compressors=Crc32cCodec())
    flip_a_bit(path / "c/7/0")
    with pytest.raises(bigclust.ChunkError, match="c/7/0"):
        read_back(path)


@pytest.mark.parametrize("settings", [{}, {"shards": (50, 40)}, {"zarr_format": 2}])
def test_chunks_of_zeros_count_only_if_written_or_admitted(stored, settings):
    values = VALUES * (np.arange(100) // 10 != 3)[:, None]
    assert np.array_equal(read_back(stored(values, (10, 40), **settings)), values)
    sparse = stored(values, (10, 40), config={"write_empty_chunks": False}, **settings)
    with pytest.raises(bigclust.ChunkError, match=r"rows 30 to 39\) is absent"):
        read_back(sparse)
    assert np.array_equal(read_back(bigclust.open_features(sparse, allow_absent_chunks=True)), values)


def test_labels_may_have_absent_chunks_and_chunks_of_their_own(stored, small_blocks):
    labels = np.arange(100) // 40
    sparse = stored(labels, (17,), config={"write_empty_chunks": False})
    assert not (sparse / "c/0").exists()
    whole, chunked = bigclust.evaluate(VALUES, labels), bigclust.evaluate(stored(VALUES, (13, 39)), sparse)
    assert {n: s.value for n, s in chunked.items()} == pytest.approx(
        {n: s.value for n, s in whole.items()}, rel=1e-12
    )


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e30])
def test_a_bad_value_is_located(stored, bad):
    values = VALUES.astype("f4")
    values[98, 5] = bad
    with pytest.raises(ValueError, match="Row 98, column 5"):
        bigclust.KMeans(2).fit(stored(values, (10, 40)))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.zeros((3, 70_000), "u1"), "65,536"),
        (np.eye(3, dtype="f4") / 10**12 / 10**12, "larger units"),
        (da.zeros((3, 3, 3)), "rows by columns"),
        (da.zeros((3, 3), dtype=complex), "real numbers"),
        (pd.DataFrame({"a": [1, 2], "day": pd.to_datetime(["2026-01-01"] * 2)}), "day"),
    ],
)
def test_unfit_input_is_refused(data, message):
    with pytest.raises(bigclust.InputError, match=message):
        bigclust.KMeans(1).fit(data)


def test_a_mistyped_path_is_not_created(tmp_path):
    with pytest.raises(bigclust.InputError, match="Check the path"):
        bigclust.KMeans(1).fit(tmp_path / "typo.zarr")
    assert not list(tmp_path.iterdir())


def test_the_input_is_never_changed():
    values, classes = blobs()
    values.flags.writeable = False
    assert same_partition(bigclust.KMeans(4).fit(values).labels_, classes)


def test_row_numbers_pass_two_to_the_31():
    source = open_features(zarr.create_array({}, shape=(5_000_000_000, 1), chunks=(1 << 22, 1), dtype="f4"))
    start, stop = source.block_edges()[-2:].tolist()
    whole, part = (
        Block(start, start + 9, np.zeros((9, 1)), {}),
        Block(start + 4, start + 9, np.zeros((5, 1)), {}),
    )
    assert (stop, whole.rows[-1]) == (5_000_000_000, start + 8)
    assert np.array_equal(whole.uniform(0, "test")[4:], part.uniform(0, "test"))


@pytest.mark.parametrize("height", [1, 7, 64, 1000])
def test_output_chunks_need_not_match_blocks(tmp_path, small_blocks, monkeypatch, height):
    monkeypatch.setattr("bigclust.engine.output._CHUNK_VALUES", height)
    group, rows = zarr.create_group(tmp_path), Rows(open_features(VALUES), None)
    rows.reduce("write", [WriteRows(group, 100, {"tens": "i4"}, lambda block: {"tens": block.rows // 10})])
    assert group["tens"][:].tolist() == [row // 10 for row in range(100)]
    assert group["tens"].nchunks_initialized == group["tens"].nchunks


def test_a_large_block_is_measured_in_slices(tmp_path, monkeypatch):
    values = blobs()[0]
    values[[3, 1999]] = np.nan
    whole = bigclust.run(values, tmp_path / "whole", 4)
    monkeypatch.setattr("bigclust.data.block.SLICE_BYTES", 5000)
    sliced = bigclust.run(values, tmp_path / "sliced", 4)
    assert (sliced["rows_skipped"], sliced["notes"]) == (2, whole["notes"])
    assert sliced["inertia"] == pytest.approx(whole["inertia"], rel=1e-12)


@given(
    shape=st.tuples(st.integers(1, 40), st.integers(1, 9)),
    chunks=st.tuples(st.integers(1, 50), st.integers(1, 12)),
    dtype=st.sampled_from(["u1", "<i2", "<f4", "<f8"]),
    compressors=st.sampled_from([[], [ZstdCodec()], [Crc32cCodec()], [ZstdCodec(), Crc32cCodec()]]),
    start=st.integers(0, 39),
)
def test_the_shortcut_reads_what_zarr_wrote(stored, shape, chunks, dtype, compressors, start):
    values = np.random.default_rng(start).choice([0, 0xA5, 0x5A, 7], shape).astype(dtype)
    source, start = bigclust.open_features(stored(values, chunks, compressors=compressors)), start % shape[0]
    out = np.empty_like(values[start:])
    PlainChunks.of(source.array).fill(out, start, source._chunks((slice(start, None),)))
    assert np.array_equal(out, values[start:])


def test_the_shortcut_leaves_the_unusual_to_zarr(stored):
    values = np.arange(40.0).reshape(20, 2)
    for settings in ({"serializer": BytesCodec(endian="big")}, {"filters": [TransposeCodec(order=(1, 0))]}):
        assert np.array_equal(bigclust.open_features(stored(values, (5, 2), **settings)).read(0, 20), values)
    path = stored(values, (10, 2))
    (path / "c/1/0").write_bytes((stored(values, (5, 2)) / "c/1/0").read_bytes())
    with pytest.raises(bigclust.ChunkError, match="c/1/0"):
        bigclust.open_features(path).read(0, 20)
