"""Appending rows that have no ids, and counts: no defect stands twice, and none is lost."""

import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest
from oracles import blobs

import bigclust
from bigclust import InputError

FRAME = pd.DataFrame(blobs(15)[0], columns=["x", "y"]).sample(frac=1, random_state=0, ignore_index=True)
TIMED = FRAME.assign(seen=pd.date_range("2024-03-01", periods=len(FRAME), freq="h"))
slow = pytest.mark.slow


@pytest.fixture(params=[".sqlite", pytest.param(".duckdb", marks=slow)])
def table(request, tmp_path):
    return Table(tmp_path, request.param)


class Table:
    def __init__(self, folder, suffix):
        self.folder, self.path, self.runs = folder, folder / f"mill{suffix}", 0

    def run(self, rows, like=None, **options):
        """Without `like`, each is scaled and clustered by itself."""
        self.runs += 1
        out = self.folder / str(self.runs)
        if like:
            bigclust.predict(like, rows, out, **options)
        else:
            bigclust.run(rows, out, 2, indices="davies_bouldin", **options)
        return out

    def append(self, run, **options):
        bigclust.export(run, self.path, table="results", append=True, **options)
        return self.lines()

    def lines(self):
        driver = sqlite3 if self.path.suffix == ".sqlite" else duckdb
        with closing(driver.connect(str(self.path))) as connection:
            return connection.execute("SELECT count(*) FROM results").fetchone()[0]


def test_a_file_that_grew_replaces_its_earlier_self_and_a_partial_overlap_is_refused(table):
    first, grown, overlapping = (table.run(rows) for rows in (FRAME[:30], FRAME[:45][["y", "x"]], FRAME[44:]))
    assert table.append(first) == 30
    for run in (first, grown):
        with pytest.raises(InputError, match=r"already has 30 lines for these rows.*--overwrite"):
            table.append(run)
    assert table.append(grown, overwrite=True) == 45
    for overwrite in (False, True):
        with pytest.raises(InputError, match=r"1 line with the values.*no ids.*--id"):
            table.append(overlapping, overwrite=overwrite)
    assert table.append(overlapping, where="row > 0") == 60


@slow
def test_with_times_windows_may_overlap_and_equal_features_are_other_defects(table):
    run = table.run(TIMED)
    assert table.append(table.run(TIMED[:40], run)) == 40
    with pytest.raises(InputError, match="already has 10 lines for these rows"):
        table.append(later := table.run(TIMED[30:][::-1], run))
    assert table.append(later, overwrite=True) == table.append(run, overwrite=True) == 60
    next_week = TIMED.assign(seen=TIMED.seen + pd.Timedelta(days=7))
    assert table.append(table.run(next_week, run), overwrite=True) == 120


@slow
def test_values_that_repeat_never_replace_other_defects(table):
    coarse = pd.DataFrame(np.random.default_rng(0).integers(3, size=(90, 2)) + 0.5, columns=["x", "y"])
    assert table.append(table.run(coarse[:20])) == 20
    with pytest.raises(InputError, match="others with equal values"):
        table.append(table.run(coarse[20:]), overwrite=True)
    assert table.lines() == 20


@slow
@pytest.mark.parametrize("context", [{}, {"seen": pd.Timestamp("2024-03-01")}], ids=["no time", "a date"])
def test_a_few_equal_rows_amid_other_ones_are_other_defects(table, context):
    values = np.random.default_rng(0).normal(size=(4000, 2))
    values[[1500, 2500]] = values[500]
    values[np.r_[100:108, 1100:1108, 2100:2108]] = 0  # failed measurements
    rows = pd.DataFrame(values, columns=["x", "y"]).assign(**context)
    first = table.run(rows[:1000], **({"time": "seen"} if context else {}))
    assert table.append(first) == 1000
    assert table.append(table.run(rows[1000:2000], first)) == 2000
    assert table.append(table.run(rows[2000:3000], first), overwrite=True) == 3000
    assert table.append(table.run(rows[2000:3500], first), overwrite=True) == 3500
    for overlap in (rows[3497:], rows[3480:].sample(frac=1, random_state=0)):
        with pytest.raises(InputError, match="already has"):
            table.append(table.run(overlap, first))


@slow
def test_a_night_of_one_row_is_not_replaced_by_a_defect_that_happens_to_equal_it(table):
    run = table.run(FRAME)
    table.append(table.run(FRAME[20:21], run))
    with pytest.raises(InputError, match="others with equal values"):
        table.append(table.run(FRAME[:40], run), overwrite=True)


@slow
def test_rows_with_neither_features_nor_a_time_replace_none(table):
    rows = TIMED.copy()
    rows.loc[[5, 35]] = None
    for night in (rows[:30], rows[30:]):
        run = table.run(night, time="seen", missing="skip", max_skipped=0.5)
        table.append(run, overwrite=True)
    assert table.lines() == 60


@slow
def test_neither_row_numbers_nor_blank_rows_name_a_defect(table):
    values = FRAME.to_numpy(copy=True)
    values[[5, 35]] = np.nan
    for night in (values[:30], values[30:]):
        table.append(table.run(night, missing="skip", max_skipped=0.5), overwrite=True)
    assert table.lines() == 60
    table.path.unlink()
    for night in (FRAME[:30], FRAME[30:]):
        table.append(table.run(night, where="x < 1000"), overwrite=True)
    assert table.lines() == 60


@slow
def test_a_long_coil_number_is_the_same_when_a_blank_makes_it_a_float(table):
    rows = TIMED.assign(coil=202401011234)
    table.append(run := table.run(rows[:30], by="coil"))
    grown = rows.assign(coil=rows.coil.where(rows.index != 50))
    assert table.append(table.run(grown, run), overwrite=True) == 60


@slow
@pytest.mark.parametrize("overwrite", [False, True])
def test_a_blank_id_names_no_defect(table, overwrite):
    rows = FRAME.assign(defect=[f"d{at}" if at % 10 else "" for at in range(60)], coil="C7")
    table.append(run := table.run(rows[:30], id="defect", by="coil"))
    assert table.append(night := table.run(rows[30:], run), overwrite=overwrite) == 60
    assert table.append(night, overwrite=True) == 60


@slow
def test_a_nightly_job_outlasts_the_first_prediction_and_the_first_labels(table):
    table.append(run := table.run(FRAME[:30]))
    bigclust.label(run, pd.DataFrame({"cluster": [0, 1], "label": ["crack", "stain"]}), serious="crack")
    assert table.append(table.run(FRAME[30:], run)) == 60


@slow
def test_lines_that_cannot_be_compared_are_named(table):
    bigclust.export(run := table.run(FRAME), table.path, table="results")
    with pytest.raises(InputError, match="60 lines written without --append"):
        table.append(run, overwrite=True)
    table.path.unlink()
    table.append(run)
    with pytest.raises(InputError, match="or from other columns"):
        table.append(table.run(FRAME.assign(z=FRAME.x * FRAME.y)))


@slow
def test_no_defect_is_counted_twice(table):
    first, overlapping, next_day = (table.run(TIMED[rows]) for rows in np.s_[:24, 20:48, 24:48])
    lines = table.append(first, count_by="day")
    with pytest.raises(InputError, match="may count the same defects"):
        table.append(overlapping, count_by="day", overwrite=True)
    assert table.append(next_day, count_by="day") > lines


@slow
def test_the_stored_hashes_are_those_that_users_tables_already_hold(tmp_path):
    table = Table(tmp_path, ".sqlite")
    rows = TIMED.assign(x=np.arange(60) / 4, y=np.arange(60) % 7 + 0.5, coil="C7")
    table.append(table.run(rows, time="seen", by="coil"))
    with closing(sqlite3.connect(table.path)) as connection:
        query = "SELECT bigclust_fingerprint, substr(bigclust_batch, 1, 16) FROM results ORDER BY seen"
        assert connection.execute(query).fetchone() == (6306054455836923571, "a5334bee19ab8231")
