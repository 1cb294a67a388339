"""One contract for the three databases, and then what is particular to each."""

import datetime
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bigclust.data.database import Database, quote_identifier
from bigclust.errors import InputError
from bigclust.ingest.pipeline import ingest
from bigclust.ingest.readers.formats import open_table
from bigclust.ingest.readers.table import ReadOptions

ROWS = [("007", 1.5, 20, 3, "pit"), ("x'; --", None, 35, 1, "dent"), ("é", 4.25, 11, 3, None)]
FEATURES = [[1.5, 20], [np.nan, 35], [4.25, 11]]
slow = pytest.mark.slow


def execute(url, *statements):
    with Database.at(url).transaction(write=True) as cursor:
        for statement in statements:
            cursor.execute(statement)


def literal(value):
    return "NULL" if value is None else "'" + str(value).replace("'", "''") + "'"


def fill(url):
    values = ", ".join(f"({', '.join(map(literal, row))})" for row in ROWS)
    execute(
        url,
        "CREATE TABLE mills (number integer PRIMARY KEY)",
        "INSERT INTO mills VALUES (1), (3)",
        'CREATE TABLE "De""fects" (tag text PRIMARY KEY, length float8, grey integer, '
        "stand integer REFERENCES mills (number), kind text)",
        f'INSERT INTO "De""fects" VALUES {values}',
    )
    return url


@pytest.fixture(params=["sqlite", pytest.param("duckdb", marks=slow), pytest.param("postgres", marks=slow)])
def url(request, tmp_path):
    is_server = request.param == "postgres"
    return fill(
        request.getfixturevalue("postgres") if is_server else str(tmp_path / f"a #1?.{request.param}")
    )


def test_a_table_has_its_key_for_id_and_no_key_for_a_feature(url, tmp_path):
    store = ingest(url, tmp_path / "s.zarr", table='de"fects', truth="kind")
    assert (store.columns, store.roles.id) == (("length", "grey"), "tag")
    np.testing.assert_array_equal(store.features[:], FEATURES)
    assert store.ids[:].tolist() == [row[0] for row in ROWS]
    assert store.truth[:].tolist() == ["pit", "dent", ""]


def test_a_query(url, tmp_path):
    query = """SELECT length * 2 AS twice FROM "De""fects" WHERE kind LIKE 'p%' -- only pits"""
    for ending in ("", "\n;"):
        assert ingest(url, tmp_path / "s.zarr", query=query + ending, overwrite=True).features[
            :
        ].tolist() == [[3]]


def test_the_only_table_needs_no_name(url, tmp_path):
    execute(url, 'DROP TABLE "De""fects"', "DROP TABLE mills", "CREATE TABLE t AS SELECT 1.5 AS a")
    execute(url, "CREATE VIEW v AS SELECT a + 1 AS b FROM t")
    assert ingest(url, tmp_path / "s.zarr").features[:].tolist() == [[1.5]]
    assert ingest(url, tmp_path / "v.zarr", table="v").features[:].tolist() == [[2.5]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "holds 'De\"fects', 'mills'. Choose one with --table"),
        ({"table": "mills; DROP TABLE mills"}, "has no table 'mills; DROP"),
        ({"table": "mills", "query": "SELECT 1"}, "not both"),
        ({"query": "SELECT nothing_such FROM mills"}, "nothing_such"),
        ({"query": "SELECT * FROM mills WHERE number > 9"}, "no rows"),
        ({"query": 'DELETE FROM "De""fects" RETURNING *'}, "Cannot read"),
        (
            {"query": 'SELECT 1) AS a; COMMIT; DELETE FROM "De""fects"; SELECT * FROM (SELECT 1'},
            "Cannot read",
        ),
    ],
)
def test_bad_input_changes_and_leaves_nothing(url, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        ingest(url, tmp_path / "s.zarr", **options)
    assert not list(tmp_path.glob("*.zarr*"))
    assert len(open_table(url, ReadOptions(table='De"fects')).head) == len(ROWS)


def test_a_change_of_columns_between_reads_is_refused(url):
    table = open_table(url, ReadOptions(table='De"fects'))
    execute(url, 'ALTER TABLE "De""fects" ADD COLUMN more integer')
    with pytest.raises(InputError, match=r"columns of table .* changed"):
        list(table.batches(()))


def test_append_takes_a_row_that_was_committed_late(url, tmp_path):
    ingest(url, tmp_path / "s.zarr", table='De"fects')
    execute(url, """INSERT INTO "De""fects" VALUES ('000', 9.5, 1, 1, 'pit')""")
    store = ingest(url, tmp_path / "s.zarr", table='De"fects', append=True)
    assert store.ids[: store.rows].tolist() == [*(row[0] for row in ROWS), "000"]


@pytest.mark.parametrize(("kind", "key"), [("integer", int), ("text", "D'{:03}".format)])
def test_append_reads_from_the_first_key_that_is_not_stored(url, tmp_path, monkeypatch, kind, key):
    def append(numbers):
        values = ", ".join(f"({literal(key(number))}, {number + 0.5})" for number in numbers)
        execute(url, f"INSERT INTO t VALUES {values}")
        read.clear()
        store = ingest(url, tmp_path / "s.zarr", table="t", append=True)
        notes[:] = store.notes
        return (store.features[: store.rows, 0] - 0.5).tolist()

    read, notes = [], []
    monkeypatch.setattr("bigclust.ingest.readers.sql._REREAD_ROWS", 5)
    monkeypatch.setattr("bigclust.engine.progress.Watcher.counted", lambda _, __, rows: read.append(rows))
    execute(url, f"CREATE TABLE t (tag {kind} PRIMARY KEY, size float8)")
    append(first := [number for number in range(200) if number != 190])
    assert append([200, 201]) == [*first, 200, 201] and read[-1] == 5 + 5 + 2
    assert "189 row(s) have stored keys, and were not read again" in notes[0]
    assert append([190]) == [*first, 200, 201, 190] and read[-1] == 5 + 5 + 12
    assert append([-1]) == [*first, 200, 201, 190, -1]

    # The old rows are purged, and later their keys are used again: the lowest, and then the highest.
    for reused in (0, 201):
        execute(url, f"DELETE FROM t WHERE size < 100 OR tag = {literal(key(reused))}")
        execute(url, f"INSERT INTO t VALUES ({literal(key(reused))}, 0.25)")
        with pytest.raises(InputError, match="already holds the ids"):
            append([300 + reused])


def test_sqlite_cells_of_any_type(tmp_path):
    cells = ["1"] * 1500 + ["2.5", "NULL", "'NA'", "'3.5'"]
    path = tmp_path / "any name"
    execute(f"sqlite:///{path}", "CREATE TABLE t (a)", f"INSERT INTO t VALUES ({'), ('.join(cells)})")
    np.testing.assert_array_equal(
        ingest(path, tmp_path / "s.zarr").features[-5:, 0], [1, 2.5, np.nan, np.nan, 3.5]
    )
    execute(path, "INSERT INTO t VALUES ('big')")
    with pytest.raises(InputError, match="row 1,505: 'big'"):
        ingest(path, tmp_path / "t.zarr")


def test_reading_makes_no_file(tmp_path):
    with pytest.raises(InputError, match="no file"):
        ingest(f"sqlite:///{tmp_path}/typo.db", tmp_path / "s.zarr")
    assert not list(tmp_path.iterdir())


def test_a_missing_driver_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "adbc_driver_postgresql.dbapi", None)
    for url, message in [
        ("postgresql", "pip install adbc-driver-postgresql"),
        ("mysql+pymysql", "no driver for mysql"),
    ]:
        with pytest.raises(InputError, match=message) as error:
            ingest(f"{url}://me:hunter2@127.0.0.1/mill", tmp_path / "s.zarr")
        assert "hunter2" not in str(error.value)


@given(st.text("ab1@/:?# %", max_size=8), st.sampled_from(["", "?sslmode=require"]))
def test_no_password_is_in_a_name(password, query):
    database = Database.at(f"postgresql://me:{password}x@db.test:5432/mill{query}")
    assert database.name == "postgresql://db.test:5432/mill"
    assert repr(database) == "Database(kind='postgresql', name='postgresql://db.test:5432/mill')"


@pytest.mark.parametrize(
    "address",
    [
        "host=127.0.0.1 password=hunter2",
        "Server=127.0.0.1;Pwd=hunter2",
        "postgresql:/me:hunter2@127.0.0.1/mill",
    ],
)
def test_an_address_that_is_no_url_is_not_repeated(tmp_path, command, address):
    for name in ("run", "ingest"):
        result = command(name, address, "-o", tmp_path / "out")
        assert (result.exit_code, "hunter2" in result.output, "as a URL" in result.output) == (2, False, True)


def test_a_password_among_the_parameters_is_no_login():
    assert Database.at("postgresql://db.test:5432?password=p@ss").name == "postgresql://db.test:5432"


def test_a_name_stays_a_name():
    assert quote_identifier("a", 'b".c') == '"a"."b"".c"'


@slow
def test_a_partitioned_table_is_the_only_table(postgres, tmp_path):
    execute(
        postgres,
        "CREATE TABLE t (line text, a float8) PARTITION BY LIST (line)",
        "CREATE TABLE t_a PARTITION OF t FOR VALUES IN ('a')",
        "CREATE TABLE t_b PARTITION OF t DEFAULT",
        "INSERT INTO t VALUES ('a', 1.5), ('b', 2.5)",
    )
    assert ingest(postgres, tmp_path / "s.zarr").features[:].tolist() == [[1.5], [2.5]]


@slow
def test_the_types_of_postgresql(postgres, tmp_path):
    execute(
        postgres,
        "CREATE SCHEMA line",
        "CREATE TYPE side AS ENUM ('top')",
        """CREATE TABLE line.t AS SELECT 123456789012345678901234567890::numeric AS serial,
        1.25::numeric(6, 2) AS cost, interval '1 day 2.5 s' AS dwell, array[1.5, 2]::numeric[] AS exact,
        array[3, 4]::float4[] AS embedding, true AS edge, 'top'::side AS side, gen_random_uuid() AS uid,
        '2024-03-01 12:00+02'::timestamptz AS seen, '{"a": "b"}'::jsonb AS extra, '::1'::inet AS camera""",
    )
    store = ingest(postgres, tmp_path / "s.zarr", table="line.t", id="serial")
    assert store.features[:].tolist() == [[1.25, 86402.5, 1.5, 2, 3, 4, 1]]
    assert store.ids[:].tolist() == ["123456789012345678901234567890"]
    (row,) = open_table(postgres, ReadOptions()).head.to_pylist()
    assert (row["seen"], row["side"]) == (datetime.datetime(2024, 3, 1, 10, tzinfo=datetime.UTC), "top")


MANY = (
    "CREATE TABLE many AS SELECT i, random() AS a, repeat('x', 200) AS pad FROM generate_series(1, 300000) i"
)


@slow
def test_rows_come_from_one_snapshot(postgres):
    execute(postgres, MANY)
    batches = open_table(postgres, ReadOptions()).batches(())
    first = next(batches)
    execute(postgres, "DELETE FROM many WHERE i > 250000", "INSERT INTO many VALUES (-1)")
    assert len(first) < 100_000
    assert pa.Table.from_batches([first, *batches])["i"].to_pylist() == list(range(1, 300001))


@slow
def test_a_query_cannot_write_through_a_function(postgres, tmp_path):
    execute(postgres, "CREATE SEQUENCE counter")
    with pytest.raises(InputError, match="read-only"):
        ingest(postgres, tmp_path / "s.zarr", query="SELECT nextval('counter')")


@slow
def test_a_connection_lost_halfway_leaves_nothing(postgres, tmp_path):
    execute(postgres, MANY)
    query = (
        "SELECT a, pad, CASE WHEN i = 200000 THEN pg_terminate_backend(pg_backend_pid()) END AS z FROM many"
    )
    with pytest.raises(InputError, match=r"Cannot read postgresql://127.* try again"):
        ingest(postgres, tmp_path / "s.zarr", query=query)
    assert not list(tmp_path.iterdir())


@slow
def test_no_password_is_shown_or_stored(postgres, tmp_path, command):
    execute(postgres, "CREATE TABLE t AS SELECT i, random() + i % 2 * 9 AS a FROM generate_series(1, 200) i")
    shown = ""
    for arguments, code in [
        (("run", postgres, "-k", 2, "-o", tmp_path / "out"), 0),
        (("run", postgres, "-k", 2, "--dry-run"), 0),
        (("predict", tmp_path / "out", postgres, "-o", tmp_path / "new"), 0),
        (("ingest", postgres, "-o", tmp_path / "s.zarr"), 0),
        (("ingest", postgres, postgres, "-o", tmp_path / "t.zarr"), 2),
        (("ingest", postgres, "--key", "t", "-o", tmp_path / "t.zarr"), 2),
        (("run", postgres, "--query", "SELECT a FROM t WHERE a < 0", "-o", tmp_path / "none"), 2),
        (("run", postgres.replace("w rd", "wrong"), "-o", tmp_path / "wrong"), 2),
    ]:
        result = command(*arguments)
        assert result.exit_code == code, result.output
        shown += result.output
    assert "password authentication failed" in shown
    for content in [shown.encode(), *map(Path.read_bytes, filter(Path.is_file, tmp_path.rglob("*")))]:
        assert not any(piece in content for piece in (b"s3cr", b"pa:ss", b"w rd"))
