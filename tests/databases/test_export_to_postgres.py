import runpy
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow as pa
import pytest
from awkward_rows import ROWS, failing, in_batches
from oracles import blobs, same_partition

import bigclust
from bigclust import InputError
from bigclust.data.database import Database, quote_identifier
from bigclust.writers.append import Append
from bigclust.writers.sql import write_table

pytestmark = pytest.mark.slow
NAME = 'Results "x"; --'


@pytest.fixture
def database(postgres, monkeypatch):
    monkeypatch.setattr("bigclust.writers.batches._MOST_ROWS", 2)
    return Database.at(postgres)


def execute(database, statement):
    with database.transaction(write=True) as cursor:
        cursor.execute(statement)


def fetched(database, *table):
    with database.transaction() as cursor:
        cursor.execute(f"SELECT * FROM {quote_identifier(*table)}")
        return cursor.fetch_arrow_table()


def test_values_come_back_as_they_were_and_views_outlast_an_overwrite(database):
    execute(database, "CREATE SCHEMA quality")
    assert write_table(in_batches(), database, f"quality.{NAME}", False) == 5
    assert fetched(database, "quality", NAME).cast(ROWS.schema) == ROWS
    execute(database, f"CREATE VIEW mine AS SELECT * FROM {quote_identifier('quality', NAME)}")
    with pytest.raises(InputError, match="pass --overwrite"):
        write_table(in_batches(), database, f"quality.{NAME}", False)
    write_table(in_batches(ROWS[:1]), database, f"quality.{NAME}", True)
    with pytest.raises(InputError, match="depend on it"):
        write_table(in_batches(ROWS.select([0])), database, f"quality.{NAME}", True)
    assert fetched(database, "mine").cast(ROWS.schema) == ROWS[:1]


def test_an_appended_batch_replaces_its_own_rows_alone_and_goes_by_the_columns_names(database):
    write_table(in_batches(ROWS[:1]), database, NAME, False)
    backwards = ROWS.select(ROWS.column_names[::-1])
    for key, rows in [("a" * 16, ROWS), ("b" * 16, backwards[1:3]), ("a" * 16, ROWS[3:])]:
        write_table(in_batches(rows), database, NAME, True, Append(key))
    found = fetched(database, NAME).drop_columns("bigclust_batch").cast(ROWS.schema)
    assert found.sort_by("seen") == ROWS


def test_of_two_appends_of_a_defect_at_once_the_second_is_refused(database):
    def append(batch, confirm=lambda: None):
        batches = replace(in_batches(rows), confirm=confirm)
        return write_table(batches, database, NAME, False, Append(batch, ("id", "seen")))

    def start_another():
        second.append(pool.submit(append, "b"))
        time.sleep(1)

    rows, second = pa.table({"id": ["1", "2"], "seen": pa.array([0, None], pa.timestamp("us"))}), []
    write_table(in_batches(rows.set_column(0, "id", [["8", "9"]])), database, NAME, False, Append("0"))
    with ThreadPoolExecutor(1) as pool:
        append("a", start_another)
        with pytest.raises(InputError, match="already has 2 lines"):
            second[0].result()
    assert sorted(fetched(database, NAME)["id"].to_pylist()) == ["1", "2", "8", "9"]


def test_rows_without_ids_stand_once_after_a_file_has_grown(database, postgres, tmp_path):
    values, _ = blobs(50)
    append = partial(bigclust.export, out=postgres, table=NAME, append=True)
    for count in (150, 200):
        bigclust.run(values[:count], tmp_path / str(count), 4, indices="davies_bouldin")
    append(tmp_path / "150")
    with pytest.raises(InputError, match="already has 150 lines for these rows"):
        append(tmp_path / "200")
    append(tmp_path / "200", overwrite=True)
    assert sorted(fetched(database, NAME)["row"].to_pylist()) == list(range(200))


def test_a_fault_halfway_leaves_the_old_table(database):
    def cut_off():
        others = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
        execute(database, f"SELECT pg_terminate_backend(pid, 5000) FROM {others}")

    write_table(in_batches(), database, NAME, False)
    for batches, message in [
        (failing(4), "lost"),
        (replace(in_batches(ROWS[:3]), confirm=cut_off), "Cannot write to postgresql://127.0.0.1"),
        (in_batches(pa.table({"text": ["a", "b", "a nul \0"]})), "Cannot write"),
        (in_batches(pa.table({"n" * 64: [1]})), "63 bytes"),
    ]:
        with pytest.raises(InputError, match=message):
            write_table(batches, database, NAME, True)
        assert fetched(database, NAME).cast(ROWS.schema) == ROWS


KILLED_WRITER = """
import os, signal, sys
import pyarrow as pa
from bigclust.data.database import Database
from bigclust.writers.append import Append
from bigclust.writers.batches import Batches
from bigclust.writers.sql import write_table

def kill_at(row):
    if row >= int(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)

def read(start, stop):
    kill_at(start)
    return pa.table({"id": range(start, stop)})

schema, rows = pa.schema({"id": pa.int64()}), 200_000
batches = Batches(schema, rows, read, confirm=lambda: kill_at(rows), most_cells=20_000)
write_table(batches, Database.at(sys.argv[1]), "t", True, Append("b", ("id",)) if sys.argv[3:] else None)
"""


@pytest.mark.parametrize("appends", [[], ["append"]])
def test_a_kill_at_any_row_leaves_the_old_table_unlocked(database, postgres, appends):
    old = pa.table({"id": [5, -1]})
    write_table(in_batches(old), database, "t", False, Append("a", ("id",)))

    def write(killed_at):
        return subprocess.run([sys.executable, "-c", KILLED_WRITER, postgres, str(killed_at), *appends])

    for row in (0, 100_000, 200_000):
        assert write(row).returncode == -signal.SIGKILL
        assert fetched(database, "t").select(["id"]) == old
    assert write(200_001).returncode == 0
    assert len(fetched(database, "t")) == 200_000 + len(appends)


def test_a_wrong_password_is_named_and_not_shown(postgres):
    with pytest.raises(InputError, match="password authentication failed") as caught:
        write_table(in_batches(), Database.at(postgres.replace("s3cr", "wrong")), NAME, False)
    assert "wrong" not in str(caught.value)


def test_the_workflow_goes_from_the_database_to_results_in_it(database, postgres, tmp_path, monkeypatch):
    values, kinds = blobs(50)
    defects = pa.table({"defect": [f"{row:04}" for row in range(200)], "x": values[:, 0], "y": values[:, 1]})
    write_table(in_batches(defects), database, "defects", False)
    bigclust.run(postgres, tmp_path / "run", 4, id="defect", indices="davies_bouldin")
    for first in (0, 150):
        query = f"SELECT * FROM defects WHERE defect >= '{first:04}' ORDER BY defect"
        monkeypatch.setattr("sys.argv", ["", str(tmp_path / "run"), postgres, query, str(tmp_path / "night")])
        runpy.run_path(str(Path(__file__).parents[2] / "workflows/database.py"))
        tonight = fetched(database, "tonight").sort_by("defect")
        assert tonight["defect"] == defects["defect"][first:]
        assert same_partition(tonight["cluster"].to_numpy(), kinds[first:])
        assert sum(fetched(database, "tonight_counts")["count"].to_pylist()) == 200 - first
