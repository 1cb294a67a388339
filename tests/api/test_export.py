import shutil
import sqlite3
from contextlib import closing
from functools import partial

import duckdb
import numpy as np
import pandas as pd
import pytest
from faults import contents
from oracles import blobs

import bigclust
from bigclust.runs.export_columns import RunColumns

VALUES, KINDS = blobs(15)
FRAME = pd.DataFrame(VALUES, columns=["x", "y"]).assign(
    defect=["-A0", "007", "=B1", *(f"D{row}" for row in range(3, len(KINDS)))],
    coil=[f"C{row // 25}" for row in range(len(KINDS))],
    seen=pd.date_range("2024-03-30 20:00", periods=len(KINDS), freq="h", tz="Europe/Berlin"),
)
NAMES = np.array(["crack", "dent", "pit", "stain"])[KINDS]
LABELLED = np.arange(len(KINDS)) % 3 == 0


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("export") / "run"
    bigclust.run(FRAME, out, 4, id="defect", by="coil", serious="crack", indices="davies_bouldin")
    bigclust.label(out, pd.DataFrame({"defect": FRAME.defect, "label": NAMES})[LABELLED])
    return out


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("bigclust.writers.batches._MOST_ROWS", 32)
    monkeypatch.setattr("bigclust.writers.parquet_folder._BATCHES_IN_A_PART", 1)


def test_the_rows_carry_their_context_and_the_person_s_label(run):
    rows = bigclust.export(run)
    assert rows.defect.tolist() == FRAME.defect.tolist()
    assert rows.coil.tolist() == FRAME.coil.tolist()
    assert [each.isoformat() for each in rows.seen] == [each.isoformat() for each in FRAME.seen]
    assert rows.label.fillna("").tolist() == np.where(LABELLED, NAMES, "").tolist()
    assert rows.predicted_class.tolist() == NAMES.tolist()


@pytest.mark.parametrize("where", ["coil = 'C1' and seriousness < 0.5", "cluster = 99"])
def test_every_format_holds_the_chosen_rows(run, command, tmp_path, where):
    def from_sqlite(path):
        with closing(sqlite3.connect(path)) as connection:
            return pd.read_sql("SELECT * FROM results", connection)

    is_wanted = (FRAME.coil == "C1") & (NAMES != "crack") & ("coil" in where)
    readers = {
        "a.csv": pd.read_csv,
        "a.parquet": pd.read_parquet,
        "a/": pd.read_parquet,
        "a.xlsx": partial(pd.read_excel, engine="openpyxl"),
    }
    for name, read in (readers | {"a.sqlite": from_sqlite}).items():
        table = ["--table", "results"] if name == "a.sqlite" else []
        result = command("export", run, "-o", f"{tmp_path}/{name}", "--where", where, *table)
        assert f"Wrote {is_wanted.sum()} " in result.stdout
        rows = read(tmp_path / name)
        assert rows.columns.tolist() == bigclust.export(run, where=where).columns.tolist()
        assert rows.defect.tolist() == FRAME.defect[is_wanted].tolist()


@pytest.fixture(scope="module")
def night(run):
    """Twenty of the run's defects again, and five later ones whose ids were used before."""
    later = FRAME[20:25].assign(seen=FRAME.seen[20:25] + pd.Timedelta(days=9))
    bigclust.predict(run, pd.concat([FRAME[:20], later]), run.with_name("night"))
    return run.with_name("night")


@pytest.mark.parametrize(("suffix", "driver"), [(".sqlite", sqlite3), (".duckdb", duckdb)])
def test_an_append_never_doubles_a_defect_and_replaces_none_unasked(run, night, tmp_path, suffix, driver):
    def lines(table="results"):
        with closing(driver.connect(str(path))) as connection:
            return connection.execute(f"SELECT * FROM {table}").fetchall()

    path = tmp_path / f"mill{suffix}"
    append = partial(bigclust.export, out=path, table="results", append=True)
    bigclust.export(night, path, table="results")
    before = lines()
    with pytest.raises(bigclust.InputError, match="already has 20 lines"):
        append(run)
    with pytest.raises(bigclust.InputError, match="lacks the columns 'count "):
        append(run, count_by="coil")
    assert lines() == before
    for _ in range(2):
        append(run, overwrite=True)
        assert len(lines()) == len(FRAME) + 5

    append = partial(append, run, table="counts", count_by="coil")
    written = append(where="coil = 'C1'") + append(where="coil <> 'C1'")
    with pytest.raises(bigclust.InputError, match="already has"):
        append(where="coil = 'C1'")
    append(where="coil = 'C1'", overwrite=True)
    assert len(lines("counts")) == written == len(bigclust.export(run, count_by="coil"))


def test_counts_by_class_for_each_coil_and_day(run):
    counts = bigclust.export(run, count_by="coil,day", where="defect <> 'D9'")
    frame = FRAME.assign(day=FRAME.seen.dt.tz_localize(None).dt.floor("D"), kind=NAMES).drop(9)
    expected = frame.groupby(["coil", "day", "kind"]).size().reset_index()
    assert counts.columns.tolist() == ["coil", "day", "predicted_class", "count"]
    assert counts.to_numpy().tolist() == expected.to_numpy().tolist()


@pytest.mark.parametrize(
    "name",
    ["rows.csv", *(pytest.param(name, marks=pytest.mark.slow) for name in ("a.parquet", "a.xlsx", "a/"))],
)
def test_our_own_files_read_back(run, tmp_path, name):
    bigclust.export(run, f"{tmp_path}/{name}")
    options = {"id": "defect", "indices": "davies_bouldin"}
    scored, own = (bigclust.score(FRAME, labels, **options) for labels in (tmp_path / name, run))
    assert scored["indices"] == own["indices"]
    assert bigclust.label(shutil.copytree(run, tmp_path / "run"), tmp_path / name)["labelling"]["added"] == 0


@pytest.mark.parametrize(
    ("out", "options", "message"),
    [
        ("rows.txt", {}, "End its name in .csv"),
        ("rows.csv", {"table": "t"}, "--table does not apply to a file"),
        ("rows.csv", {"append": True}, "--append does not apply to a file"),
        ("rows.sqlite", {}, "Name the table"),
        ("rows.csv", {"where": "colour = 1"}, "no column 'colour'"),
        ("rows.csv", {"where": "cluster"}, "not true or false"),
        ("rows.csv", {"count_by": "colour"}, "no column 'colour'"),
        ("link/review.csv", {"overwrite": True}, "the run's own files"),
        ("link/rows.zarr/", {"overwrite": True}, "the run's own files"),
        ("link/", {"overwrite": True}, "did not write"),
    ],
)
def test_bad_input_is_explained_and_changes_nothing(run, tmp_path, out, options, message):
    (tmp_path / "link").symlink_to(run)
    before = contents(run)
    with pytest.raises(bigclust.InputError, match=message):
        bigclust.export(run, f"{tmp_path}/{out}", **options)
    assert contents(run) == before
    assert list(tmp_path.iterdir()) == [tmp_path / "link"]


@pytest.mark.slow
def test_a_run_that_is_replaced_meanwhile_is_not_mixed_with_the_old_one(run, tmp_path, monkeypatch):
    def read(self, start, stop, names=None):
        if start:
            monkeypatch.undo()
            bigclust.run(FRAME, copy, 2, id="defect", by="coil", indices="davies_bouldin", overwrite=True)
        return original(self, start, stop, names)

    copy, original = shutil.copytree(run, tmp_path / "run"), RunColumns.read
    monkeypatch.setattr("bigclust.writers.batches._AHEAD", 1)
    monkeypatch.setattr(RunColumns, "read", read)
    with pytest.raises(bigclust.InputError, match="was replaced while"):
        bigclust.export(copy, tmp_path / "rows.csv")
    assert list(tmp_path.iterdir()) == [copy]


@pytest.mark.slow
def test_workers_write_the_parts_of_a_folder(run, tmp_path):
    import distributed

    local = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with distributed.LocalCluster(n_workers=1, **local) as cluster, distributed.Client(cluster) as client:
        bigclust.export(run, f"{tmp_path}/rows/", where="coil <> 'C1'")
        tasks = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.task_prefixes))
    assert "exporting_task" in tasks
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "rows"), bigclust.export(run, where="coil <> 'C1'")
    )
