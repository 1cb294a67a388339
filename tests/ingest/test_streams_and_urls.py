import functools
import gzip
import http.server
import threading
import uuid

import dask.dataframe as dd
import fsspec
import numpy as np
import pyarrow as pa
import pytest
from reading import CLEAN, KIND, X, assert_features, stored

import bigclust
from bigclust.errors import InputError

TABLE = pa.table(CLEAN)


class Once:
    def __init__(self):
        self.reader = TABLE.to_reader(7)

    def __arrow_c_stream__(self, requested_schema=None):
        return self.reader.__arrow_c_stream__(requested_schema)


def library(name):
    return pytest.importorskip(name)


STREAMS = [
    pytest.param(lambda: TABLE, id="table"),
    pytest.param(lambda: TABLE.to_reader(7), id="reader"),
    pytest.param(Once, id="once"),
    pytest.param(lambda: dd.from_pandas(CLEAN, 3).repartition(npartitions=5), id="dask"),
    pytest.param(lambda: library("polars").from_arrow(TABLE), id="polars", marks=pytest.mark.slow),
    pytest.param(lambda: library("duckdb").from_arrow(TABLE), id="duckdb", marks=pytest.mark.slow),
]


@pytest.mark.parametrize("make", STREAMS)
def test_a_stream_gives_every_row_even_if_read_twice(tmp_path, make):
    assert_features(make(), tmp_path, X, sample=len(X))


@pytest.mark.slow
@pytest.mark.parametrize("make", STREAMS)
def test_every_command_takes_a_stream(tmp_path, make):
    assert bigclust.run(make(), tmp_path / "out", 3, truth=KIND)["rows"] == len(X)
    assert bigclust.predict(tmp_path / "out", make(), tmp_path / "new")["rows"] == len(X)
    assert bigclust.score(make(), labels=KIND)["rows"] == len(X)


def test_views_of_text_are_text(tmp_path):
    words = pa.array(np.array(["pit", "dent", "hole"])[KIND], pa.string_view())
    coded = pa.DictionaryArray.from_arrays(KIND.astype("u4"), pa.array(["A", "B", "C"], pa.string_view()))
    table = TABLE.append_column("kind", words).append_column("line", coded)
    store = assert_features(table, tmp_path, X, truth="kind")
    assert store.truth[:].tolist() == words.to_pylist()
    assert store.kept["line"][:].tolist() == coded.to_pylist()


def test_a_reader_given_again_has_not_lost_its_rows(tmp_path):
    reader = TABLE.to_reader(7)
    with pytest.raises(InputError, match="no column"):
        stored(reader, tmp_path, id="typo")
    assert_features(reader, tmp_path, X)


def test_a_stream_that_fails_leaves_nothing(tmp_path):
    def batches():
        yield from TABLE.to_batches()
        raise OSError("the line went dead")

    with pytest.raises(InputError, match="the line went dead"):
        stored(pa.RecordBatchReader.from_batches(TABLE.schema, batches()), tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("vectors", ["false", "true"])
def test_a_delta_table_gives_its_current_rows(tmp_path, vectors):
    deltalake = library("deltalake")
    frame, path = CLEAN.assign(tag=[f"d{at}" for at in range(len(X))], shift=KIND), tmp_path / "delta"
    settings = {"delta.enableDeletionVectors": vectors}
    for start in range(0, len(X), 40):
        deltalake.write_deltalake(
            path, frame[start : start + 40], mode="append", partition_by="shift", configuration=settings
        )
    deltalake.DeltaTable(path).delete("grey > 140")
    orders = []
    for _ in range(3):
        store = stored(path, tmp_path, id="tag")
        orders.append([int(tag[1:]) for tag in store.ids[:]])
        np.testing.assert_array_equal(store.features[:], X[orders[-1]])
    assert orders[0] == orders[1] == orders[2]
    assert sorted(orders[0]) == np.flatnonzero(X[:, 2] <= 140).tolist()
    for part in (tmp_path, path / "shift=1", f"{path}/*/*.parquet"):
        with pytest.raises(InputError, match="is a Delta table, whose files include deleted rows"):
            bigclust.ingest_data(part, tmp_path.with_suffix(".zarr"))


def test_files_folders_and_globs_on_an_object_store(tmp_path):
    root, files = f"memory://{uuid.uuid4()}", fsspec.filesystem("memory")
    for number, part in [(10, CLEAN[50:]), (2, CLEAN[:50])]:
        files.pipe_file(f"{root}/run[1]/line=A/part-{number}.parquet", part.to_parquet())
        files.pipe_file(f"{root}/day-{number}.csv.gz", gzip.compress(part.to_csv(index=False).encode()))
    files.pipe_file(f"{root}/run1/other.parquet", CLEAN.to_parquet())
    assert assert_features(f"{root}/run[1]", tmp_path, X).layout.kept == ("line",)
    assert_features(f"{root}/day-*.csv.gz", tmp_path, X)
    assert_features(f"{root}/day-2.csv.gz", tmp_path, X[:50])
    with pytest.raises(InputError, match="There is no file"):
        stored(f"{root}/typo.csv", tmp_path)


@pytest.fixture
def served(tmp_path):
    """A web server that, like Python's own, cannot serve a part of a file."""
    library("aiohttp")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.xlsx"])
def test_a_file_at_a_signed_url(tmp_path, served, name):
    getattr(CLEAN, {"t.csv": "to_csv", "t.parquet": "to_parquet", "t.xlsx": "to_excel"}[name])(
        tmp_path / name, index=False
    )
    assert_features(f"{served}/{name}", tmp_path, X)
    assert_features(f"{served}/{name}?sig=hunter2", tmp_path, X)
    bigclust.run(f"{served}/{name}?sig=hunter2", tmp_path / "out", 3)
    assert not any(b"hunter2" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    with pytest.raises(InputError, match=r"typo\.csv") as error:
        stored(f"{served}/typo.csv?sig=hunter2", tmp_path)
    assert "hunter2" not in str(error.value)


def test_a_file_url(tmp_path):
    CLEAN.to_csv(tmp_path / "t.csv", index=False)
    assert_features(f"file://{tmp_path}/t.csv", tmp_path, X)
