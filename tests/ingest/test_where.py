import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image

import bigclust
from bigclust.errors import InputError
from bigclust.ingest.dataset import open_dataset
from bigclust.ingest.options import Reading
from bigclust.ingest.pipeline import ingest
from bigclust.ingest.readers import table
from bigclust.ingest.store.where import Condition

ROWS = np.arange(200)
FRAME = pd.DataFrame(
    {
        "area, mm": np.where(ROWS % 17, ROWS * 7 % 23 + 0.5, np.nan),
        "grey": np.sin(ROWS).round(3),
        "line": np.array(["L1", "L2", None])[ROWS % 3],
        "coil": 900 + ROWS // 2 * 3,
        "lot": [f"{row % 5:04}" for row in ROWS],
        "seen": pd.date_range("2026-11-02", periods=200, freq="h", tz="Etc/GMT-2"),
    }
)
CONDITIONS = {
    "\"area, mm\" > 9 AND Line = 'L2'": (FRAME["area, mm"] > 9) & (FRAME.line == "L2"),
    "line is null or coil between 990 and 1020": FRAME.line.isna() | FRAME.coil.between(990, 1020),
    "lot in ('0001', '0003') and abs(grey) < 0.5": FRAME.lot.isin(["0001", "0003"])
    & (FRAME.grey.abs() < 0.5),
    "seen >= '2026-11-05' and hour(seen) < 6": (FRAME.seen >= "2026-11-05") & (FRAME.seen.dt.hour < 6),
    "seen < '2026-11-03 00:00:00+00:00'": FRAME.seen < "2026-11-03 00:00:00+00:00",
}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("where")
    FRAME.to_csv(folder / "a.csv", index=False)
    return [FRAME, folder / "a.csv", ingest(FRAME, folder / "s.zarr").path]


@pytest.mark.parametrize("where", CONDITIONS)
def test_the_rows_are_those_that_pandas_keeps(sources, tmp_path, monkeypatch, where):
    monkeypatch.setattr(table, "BATCH_BYTES", 1)
    wanted = FRAME[CONDITIONS[where]]
    for at, source in enumerate(sources):
        dataset = open_dataset(source, Reading(where=where), 0, lambda at=at: str(tmp_path / str(at)))
        assert dataset.ids[1].read(0, dataset.source.n_rows).astype(int).tolist() == wanted.index.tolist()
        np.testing.assert_array_equal(dataset.source.read(0, len(wanted))[:, 1], wanted.grey)


def test_a_sample_and_labels_by_position_follow_the_rows(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "BATCH_BYTES", 1)
    store = ingest([FRAME[:90], FRAME[90:]], tmp_path / "s", where="line = 'L2'", sample=20, truth=ROWS % 7)
    rows = store.kept["source_row"][:].astype(int)
    assert len(rows) == 20 and (rows % 3 == 1).all() and rows.max() > 150
    assert store.truth[:].astype(int).tolist() == (rows % 7).tolist()


def test_no_row_is_an_error_and_a_fault_keeps_its_line(tmp_path):
    with pytest.raises(InputError, match="none of the 200 rows"):
        ingest(FRAME, tmp_path / "s", where="line = 'L9'")
    broken = FRAME.assign(grey=FRAME.grey.astype(object).mask(FRAME.index.isin([99, 100]), "oops"))
    with pytest.raises(InputError, match="row 101: 'oops'"):
        ingest(broken, tmp_path / "s", where="line = 'L2'")


@pytest.mark.parametrize(
    "text",
    [
        "a > 1; select 1",
        "a in (select 1)",
        "a > 1 from somewhere",
        "a > 1, a < 2",
        "a > avg(a) over ()",
        "max(a) > 1",
        "random() < a",
        "to_timestamp(a) > ago(interval 7 day)",
        "a + 1",
        "1 = 1",
        "a >",
        "b = 1",
    ],
)
def test_it_can_only_filter(text):
    with pytest.raises(InputError, match="--where"):
        Condition(text, ["a"]).holds(pa.table({"a": [1]}))


def test_it_can_be_sent_to_a_worker():
    condition = pickle.loads(pickle.dumps(Condition("A > 1", ["a", "b"])))
    assert (condition.columns, condition.holds(pa.table({"a": [1, 2, None]})).tolist()) == (["a"], [0, 1, 0])


@pytest.mark.slow
def test_images_are_filtered_by_their_folders(tmp_path):
    for number in range(6):
        (folder := tmp_path / "images" / ("pit", "dent")[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.full((16, 16), 40 * number, np.uint8)).save(folder / f"{number}.png")
    reading = Reading(truth="folder", where="folder = 'pit'")
    dataset = open_dataset(tmp_path / "images", reading, 0, lambda: str(tmp_path / "s.zarr"))
    assert dataset.ids[1].read(0, 3).tolist() == ["pit/0.png", "pit/2.png", "pit/4.png"]
    assert dataset.context[dataset.roles.image].read(2, 3).tolist() == [f"{tmp_path}/images/pit/4.png"]
    assert dataset.source.n_rows == 3


def test_dates_are_never_compared_as_text(tmp_path):
    def saved(name, *days):
        pd.DataFrame({"a": np.sin(np.arange(len(days))), "day": days}).to_csv(tmp_path / name, index=False)
        return tmp_path / name

    plain, ambiguous = saved("a.csv", "30/10/2026", "31/10/2026"), saved("b.csv", "01/11/2026", "02/11/2026")
    store = ingest([plain, ambiguous], tmp_path / "s", where="day >= '2026-10-31'")
    assert store.kept["source_row"][:].tolist() == ["1", "2", "3"]
    with pytest.raises(InputError, match="days cannot be told from months"):
        ingest(ambiguous, tmp_path / "t", where="day < '2026-11-02'")
    with pytest.raises(InputError, match="'soon'"):
        ingest(saved("c.csv", *["30.10.2026"] * 1100, "soon"), tmp_path / "t", where="day < '2026-11-02'")


@pytest.mark.parametrize(
    ("where", "count"),
    [("coil = 'R7'", 10), ("coil not in ('77', 'R7')", 1), ("edge", 600), ("a <= 0", 1), ("a is null", 1)],
)
def test_codes_that_begin_as_numbers_flags_and_na_values(tmp_path, monkeypatch, where, count):
    monkeypatch.setattr(table, "BATCH_BYTES", 1)
    frame = pd.DataFrame({"a": [-999.0, *np.linspace(0, 1, 1199)], "edge": [True, False] * 600})
    frame.assign(coil=["78", *["77"] * 1189, *["R7"] * 10]).to_csv(tmp_path / "a.csv", index=False)
    assert ingest(tmp_path / "a.csv", tmp_path / "s", where=where, na_values="-999").rows == count


@pytest.mark.slow
@pytest.mark.parametrize("as_data", [pd.DataFrame.copy, pd.DataFrame.to_numpy])
def test_a_part_of_a_run_has_its_labels(tmp_path, as_data):
    truth = np.where(ROWS < 60, np.array(["pit", "dent"])[ROWS % 2], "")
    data, quick = as_data(FRAME[["grey"]].assign(b=np.cos(ROWS))), {"k": 2, "indices": "davies_bouldin"}
    bigclust.run(data, tmp_path / "all", truth=truth, **quick)
    pd.DataFrame({"row": range(50, 90), "label": "scale"}).to_csv(tmp_path / "labels.csv", index=False)
    bigclust.label(tmp_path / "all", tmp_path / "labels.csv", correct=True)
    bigclust.run(tmp_path / "all", tmp_path / "part", where="cluster = 1", **quick)
    wanted, part = bigclust.export(tmp_path / "all").query("cluster == 1"), bigclust.export(tmp_path / "part")
    assert part.label.fillna("").tolist() == wanted.label.fillna("").tolist()
    assert {"pit", "dent", "scale"} <= set(part.label)
