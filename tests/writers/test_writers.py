import errno
import gc
import io
import sqlite3
from contextlib import closing
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from functools import partial

import duckdb
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from awkward_rows import ROWS, failing, in_batches
from faults import contents, crashes, failures
from hypothesis import given
from hypothesis import strategies as st

from bigclust import InputError
from bigclust.data import files
from bigclust.data.database import Database
from bigclust.data.spreadsheets import spreadsheet_safe, unescaped
from bigclust.writers import workbook
from bigclust.writers.append import Append
from bigclust.writers.batches import Batches
from bigclust.writers.counts import count_rows, keys_named
from bigclust.writers.parquet_folder import write_parquet_folder
from bigclust.writers.single_file import write_file
from bigclust.writers.sql import write_table


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("bigclust.writers.batches._MOST_ROWS", 2)
    monkeypatch.setattr("bigclust.writers.parquet_folder._BATCHES_IN_A_PART", 2)
    monkeypatch.setattr("os.fsync", lambda descriptor: None)


def test_a_workbook_asks_for_small_batches_so_that_progress_follows_it(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "_CELLS_OF_A_BATCH", ROWS.num_columns)
    starts = []

    def read(start, stop):
        starts.append(start)
        return ROWS[start:stop]

    assert write_file(Batches(ROWS.schema, 5, read), str(tmp_path / "rows.xlsx"), False) == 5
    assert sorted(starts) == [0, 1, 2, 3, 4]


def test_parquet_keeps_every_type_in_a_file_or_a_folder(tmp_path):
    assert write_file(in_batches(), str(tmp_path / "rows.parquet"), False) == 5
    assert write_parquet_folder(in_batches(), str(tmp_path / "rows[1]"), False) == 5
    assert pq.read_table(tmp_path / "rows.parquet") == pq.read_table(tmp_path / "rows[1]") == ROWS
    assert len(list((tmp_path / "rows[1]").glob("*.parquet"))) == 2


def test_csv_keeps_digits_and_zones_and_has_no_formula(tmp_path):
    write_file(in_batches(), str(tmp_path / "rows.csv"), False)
    rows = pd.read_csv(tmp_path / "rows.csv", dtype=str)
    assert rows.iloc[:, 0].tolist() == ["007", "'=1+1", "'-A0", "<r><t>x</t></r>", "x'); DROP TABLE t; --"]
    assert rows["number"][0] == str(2**62 + 1)
    assert pd.Timestamp(rows["seen"][1]).isoformat() == "2024-03-31T00:30:00+01:00"


@given(st.lists(st.text("'=+-@ \t1a.", max_size=4), min_size=1))
def test_escaped_text_is_no_formula_and_matches_its_original(texts):
    safe = spreadsheet_safe(pa.table({"id": texts}))["id"]
    assert unescaped(safe).to_pylist() == unescaped(pa.array(texts)).to_pylist()
    assert not any(text.lstrip().startswith(("=", "@", "-a", "+a")) for text in safe.to_pylist())


def test_a_workbook_keeps_text_digits_and_zones(tmp_path):
    write_file(in_batches(), str(tmp_path / "rows.xlsx"), False)
    head, *lines = openpyxl.load_workbook(tmp_path / "rows.xlsx").active.iter_rows()
    assert [cell.value for cell in head] == ROWS.column_names
    assert [(line[0].value, line[0].data_type) for line in lines] == [(id, "s") for id in ROWS[0].to_pylist()]
    first = [cell.value for cell in lines[0]]
    assert first[1:] == [
        str(2**62 + 1),
        0,
        0.1,
        True,
        "2024-03-30T12:30:00+01:00",
        datetime(2024, 3, 30, 11, 30),
    ]
    assert [line[3].value for line in lines] == [0.1, None, "inf", 2, 3]


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_workbook_goes_to_the_disk_in_pieces_and_fails_quietly_if_that_is_full():
    class SmallDisk(io.BytesIO):
        def write(self, content):
            if self.tell() + len(content) > 1000:
                raise OSError(errno.ENOSPC, "full")
            return super().write(content)

    with SmallDisk() as file:
        with pytest.raises(OSError, match="full"):
            workbook.write_workbook(in_batches(), file)
        assert file.getvalue()
    gc.collect()


def test_what_a_sheet_cannot_hold_is_refused(tmp_path, monkeypatch):
    path = str(tmp_path / "rows.xlsx")
    with pytest.raises(InputError, match="'note' has a text of 40,000 characters"):
        write_file(Batches.of(pa.table({"note": ["x" * 40_000]})), path, False)
    monkeypatch.setattr(workbook, "MOST_ROWS", 4)
    for batches in (failing(0), replace(in_batches(), is_filtered=True)):
        with pytest.raises(InputError, match="more rows than the 4"):
            write_file(batches, path, False)
    assert not list(tmp_path.iterdir())
    assert (
        write_file(Batches(ROWS.schema, 5, lambda start, _: ROWS[start : start + 1], True), path, False) == 3
    )


@pytest.mark.parametrize("faults", [crashes, failures])
@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_file_is_old_or_new_and_a_retry_clears_up(tmp_path, faults, suffix):
    write = partial(write_file, in_batches(), str(path := tmp_path / f"rows{suffix}"), True)
    write()
    new = path.read_bytes()
    path.write_bytes(b"old")
    (tmp_path / f"rows{suffix}.partial").write_bytes(b"mine")
    for state in faults(tmp_path, write):
        assert path.read_bytes() in (b"old", new), state.step
        write()
        assert contents(tmp_path) == {path.name: new, f"{path.name}.partial": b"mine"}, state.step


@pytest.mark.parametrize("overwrite", [False, True])
def test_two_exports_to_one_path_never_mix(tmp_path, overwrite):
    def other_export():
        write_file(Batches.of(ROWS[:1]), str(path), overwrite)

    path, slower = tmp_path / "rows.parquet", replace(in_batches(), confirm=other_export)
    if overwrite:
        assert write_file(slower, str(path), True) == len(pq.read_table(path)) == 5
    else:
        with pytest.raises(InputError, match="exists"):
            write_file(slower, str(path), False)
        assert len(pq.read_table(path)) == 1
    assert list(tmp_path.iterdir()) == [path]


def test_a_private_file_stays_private_and_a_url_takes_files(tmp_path):
    (path := tmp_path / "rows.csv").touch(0o600)
    write_file(in_batches(), str(path), True)
    assert path.stat().st_mode & 0o777 == 0o600
    write_file(in_batches(), url := f"memory://{tmp_path.name}/rows[1].csv", False)
    assert files.read(url) == path.read_bytes()


def test_a_folder_is_replaced_whole_and_only_if_it_is_ours(tmp_path):
    folder = str(tmp_path)
    write_parquet_folder(in_batches(), folder, False)
    with pytest.raises(InputError, match="pass --overwrite"):
        write_parquet_folder(in_batches(), folder, False)
    with pytest.raises(InputError, match="lost"):
        write_parquet_folder(failing(4), folder, True)
    replace_it = partial(write_parquet_folder, Batches.of(ROWS[:1]), folder, True)
    for state in crashes(tmp_path, replace_it):
        if (tmp_path / "_SUCCESS").exists():
            assert pq.read_table(tmp_path) in (ROWS, ROWS[:1]), state.step
        replace_it()
        assert sorted(contents(folder)) == ["_SUCCESS", "rows-000000.parquet"], state.step
    (tmp_path / "mine.parquet").touch()
    with pytest.raises(InputError, match=r"'mine\.parquet', which `export` did not write"):
        replace_it()


@pytest.mark.parametrize(("suffix", "driver"), [(".sqlite", sqlite3), (".duckdb", duckdb)])
def test_a_table_is_written_in_one_transaction(tmp_path, suffix, driver):
    def fetched(query):
        with closing(driver.connect(database.address)) as connection:
            return connection.execute(query).fetchall()

    database, name = Database.at(tmp_path / f"mill{suffix}"), 'a "b"; --'
    with pytest.raises(InputError, match="lost"):
        write_table(failing(4), database, name, False)
    assert not list(tmp_path.iterdir())
    assert write_table(in_batches(), database, name, False) == 5
    fetched('CREATE VIEW mine AS SELECT "the ""id""", number FROM "a ""b""; --"')
    with pytest.raises(InputError, match="pass --overwrite"):
        write_table(in_batches(), database, name.upper(), False)
    for batches in (failing(4), failing(4, ROWS.select([0]))):
        with pytest.raises(InputError, match="lost"):
            write_table(batches, database, name, True)
        assert fetched("SELECT * FROM mine") == list(
            zip(ROWS[0].to_pylist(), ROWS[1].to_pylist(), strict=True)
        )
    assert write_table(in_batches(ROWS[1:2]), database, name, True) == 1
    ((seen,),) = fetched('SELECT CAST(seen AS TEXT) FROM "a ""b""; --"')
    assert pd.Timestamp(seen) == ROWS["seen"][1].as_py()
    write_table(in_batches(), database, name, False, Append("a"))
    with pytest.raises(InputError, match="lost"):
        write_table(failing(2), database, name, True, Append("a"))
    assert fetched("SELECT count(*) FROM mine") == [(6,)]


@pytest.mark.parametrize(("suffix", "driver"), [(".sqlite", sqlite3), (".duckdb", duckdb)])
def test_no_name_of_a_table_or_column_is_taken_for_another(tmp_path, suffix, driver):
    database, rows = Database.at(tmp_path / f"mill{suffix}"), pa.table({"label": ["dent"], "Label": ["A4"]})
    for name in ("batch", "results"):
        write_table(Batches.of(rows), database, name, False)
        with closing(driver.connect(database.address)) as connection:
            assert connection.execute(f"SELECT label, Label_input FROM {name}").fetchall() == [("dent", "A4")]


@pytest.mark.parametrize("suffix", [".sqlite", ".duckdb"])
def test_a_failed_export_leaves_a_link_to_the_new_file(tmp_path, suffix):
    (link := tmp_path / f"link{suffix}").symlink_to(tmp_path / f"mill{suffix}")
    with pytest.raises(InputError, match="lost"):
        write_table(failing(0), Database.at(link), "results", False)
    assert list(tmp_path.iterdir()) == [link]


def test_the_log_of_a_deleted_duckdb_file_is_no_obstacle(tmp_path):
    path, log = tmp_path / "mill.duckdb", tmp_path / "mill.duckdb.wal"
    with closing(duckdb.connect(path)) as connection:
        connection.execute("CREATE TABLE results AS SELECT 1")
        left_by_a_kill = log.read_bytes()
    path.unlink()
    log.write_bytes(left_by_a_kill)
    assert write_table(in_batches(), Database.at(path), "results", False) == 5


@pytest.mark.parametrize(("suffix", "driver"), [(".sqlite", sqlite3), (".duckdb", duckdb)])
def test_appended_numbers_take_the_table_s_types_if_no_digit_is_lost(tmp_path, suffix, driver):
    def append(batch, **columns):
        write_table(Batches.of(pa.table(columns)), database, "results", False, Append(batch))

    database = Database.at(tmp_path / f"mill{suffix}")
    append("a", coil=[7], speed=[0.5], line=["A"])
    append("b", coil=[8.0, None], speed=[1, 2], line=[3.0, None])
    with pytest.raises(InputError, match="'coil' cannot hold"):
        append("c", coil=[8.5], speed=[1], line=["A"])
    with closing(driver.connect(database.address)) as connection:
        lines = connection.execute("SELECT coil, speed, line FROM results ORDER BY speed").fetchall()
    assert lines == [(7, 0.5, "A"), (8, 1, "3"), (None, 2, None)]
    append("d", coil=[9], speed=[3], line=[202401011234.0])
    with closing(driver.connect(database.address)) as connection:
        assert connection.execute("SELECT line FROM results WHERE coil = 9").fetchall() == [("202401011234",)]


@pytest.mark.parametrize("has_committed", [False, True])
def test_a_failed_export_spares_another_s_table_in_a_new_file(tmp_path, monkeypatch, has_committed):
    def lose_the_race(*_):
        others.append(other := sqlite3.connect(database.address, isolation_level=None))
        other.executescript("BEGIN; CREATE TABLE theirs (a);" + ("COMMIT" if has_committed else ""))
        raise InputError("locked")

    database, others = Database.at(tmp_path / "mill.sqlite"), []
    monkeypatch.setattr("bigclust.writers.sql._write", lose_the_race)
    with pytest.raises(InputError, match="locked"):
        write_table(in_batches(), database, "mine", False)
    others[0].close()
    assert (tmp_path / "mill.sqlite").exists()


@given(
    st.lists(st.tuples(st.sampled_from(["a", "b", ""]), st.integers(-1, 2), st.integers(0, 99)), min_size=1)
)
def test_counts_are_those_of_pandas(lines):
    frame = pd.DataFrame(lines, columns=["count", "cluster", "hours"])
    frame["seen"] = pd.Timestamp("2024-03-29", tz="Europe/Berlin") + pd.to_timedelta(frame.hours, "h")
    keys = keys_named(["Count", "day"], frame.columns.tolist(), "seen")
    counts = count_rows(Batches.of(pa.Table.from_pandas(frame)), keys)
    expected = frame.groupby(["count", frame.seen.dt.date, "cluster"]).size()
    assert counts.column_names == ["count", "day", "cluster", "row_count"]
    assert [tuple(line.values()) for line in counts.to_pylist()] == [(*key, n) for key, n in expected.items()]


def test_weeks_begin_on_monday_and_rows_without_a_time_are_counted():
    times = [datetime(2024, 3, 31, 23, tzinfo=UTC) + timedelta(hours=hours) for hours in (0, 1, 2)]
    table = pa.table({"seen": [*times, None], "predicted_class": ["dent"] * 4})
    counts = count_rows(Batches.of(table), keys_named(["week"], table.column_names, "seen")).to_pydict()
    assert (counts["week"], counts["count"]) == ([date(2024, 3, 25), date(2024, 4, 1), None], [1, 2, 1])
    with pytest.raises(InputError, match="--time COLUMN"):
        keys_named(["day"], ["cluster"], None)
