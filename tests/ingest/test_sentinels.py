import dask.array as da
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import bigclust
from bigclust.data.source import Stored, in_memory
from bigclust.ingest import sentinels
from bigclust.ingest.dataset import open_dataset
from bigclust.ingest.options import Reading

RANDOM = np.random.default_rng(0)
KIND = RANDOM.choice(3, 3000, p=[0.5, 0.3, 0.2])
CLEAN = np.array([[2, 2, 90], [40, 1, 140], [9, 8, 30]])[KIND] * RANDOM.lognormal(0, 0.15, (3000, 3))
HOLES = RANDOM.random(CLEAN.shape) < 0.007


def find_sentinels(matrix):
    return sentinels.find_sentinels(in_memory(matrix))[0]


def values_of(data, path, like=None, **options):
    source = open_dataset(data, Reading(**options), 0, lambda: str(path), like=like).source
    return source.read(0, source.n_rows) if isinstance(source, Stored) else np.asarray(source.array)


@pytest.mark.parametrize(
    "value", [-9999, -999, -99, -999.25, 9999, 999, 1e30, -1e38, 9.96921e36, -32768, 65535, -12345]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_usual_values_are_found(value, dtype):
    found = find_sentinels(np.where(HOLES, value, CLEAN).astype(dtype))
    assert found == [(float(dtype(value)), column) for column in range(3)]


def test_one_behind_another():
    holed = np.where(HOLES, np.where(KIND[:, None], -9999, -8888), CLEAN)
    assert {value for value, _ in find_sentinels(holed)} == {-9999, -8888}


def test_far_kinds_codes_and_heavy_tails_are_no_sentinels():
    random = np.random.default_rng(1)
    far = np.r_[CLEAN, np.round([9999, 1e6, 999] * random.lognormal(0, 0.01, (12, 3)))]
    saturated = np.r_[CLEAN, np.c_[random.normal(300, 9, 12), np.ones(12), np.full(12, 65535)]]
    duplicated = np.r_[CLEAN, np.full((12, 3), 5000.0)]
    counts = np.c_[
        CLEAN, random.integers(0, 1000, 3000), random.choice([0, 999], 3000), random.choice([-1, 1], 3000)
    ]
    tails = np.c_[CLEAN, np.round(random.pareto(0.7, 3000)), np.round(random.normal(-70, 9, 3000)).clip(-99)]
    logs = np.c_[CLEAN, np.log10(random.poisson(3, 3000) + 1e-12)]
    for each in CLEAN, far, saturated, duplicated, counts, tails, logs:
        assert find_sentinels(each) == []


def test_a_long_tail_that_was_cut_off_keeps_its_cap():
    tail = 2000 / np.arange(1.0, 3001)  # Pareto's, of which 500 is the fourth highest
    tail[:3] = 999
    assert find_sentinels(np.c_[CLEAN, tail]) == []
    tail[:30] = 999  # So many would leave no such gap.
    assert find_sentinels(np.c_[CLEAN, tail]) == [(999, 3)]


def test_by_every_route(tmp_path, stored):
    holed = np.where(HOLES, -9999, CLEAN.round())
    np.save(tmp_path / "a.npy", holed.astype(np.int16))
    pd.DataFrame(holed, columns=list("abc")).to_csv(tmp_path / "a.csv", index=False)
    routes = [
        holed,
        tmp_path / "a.npy",
        stored(holed, (512, 3)),
        da.from_array(holed, (700, 2)),
        tmp_path / "a.csv",
    ]
    for data in [*routes, tmp_path / "s.zarr"]:
        np.testing.assert_array_equal(values_of(data, tmp_path / "s.zarr"), np.where(HOLES, np.nan, holed))
        np.testing.assert_array_equal(values_of(data, tmp_path / "kept.zarr", keep_sentinels=True), holed)


def test_a_table_has_none_that_the_sample_misses_and_new_rows_know_the_old_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(sentinels, "_SAMPLE_ROWS", 200)
    frame = pd.DataFrame(CLEAN.copy(), columns=list("abc"))
    frame.loc[200, "b"] = 1e30
    dataset = open_dataset(frame, Reading(), 0, lambda: str(tmp_path / "s.zarr"))
    assert np.argwhere(np.isnan(dataset.source.read(0, 3000))).tolist() == [[200, 1]]
    assert np.isnan(values_of(frame[200:201], tmp_path / "new.zarr", dataset.layout)).tolist() == [[0, 1, 0]]


@pytest.mark.slow
@pytest.mark.parametrize("value", [-9999, 1e30, 9.97e36])
def test_a_run_finds_the_groups_and_names_the_value(tmp_path, value):
    pd.DataFrame(np.where(HOLES, value, CLEAN), columns=list("abc")).to_csv(tmp_path / "a.csv", index=False)
    summary = bigclust.run(tmp_path / "a.csv", tmp_path / "out")
    bigclust.export(tmp_path / "out", tmp_path / "rows.csv")
    clusters, whole = pd.read_csv(tmp_path / "rows.csv").cluster, ~HOLES.any(axis=1)
    assert (clusters[~whole] == -1).all() and adjusted_rand_score(KIND[whole], clusters[whole]) > 0.99
    assert any(f"{value:g} lies far outside 'a', 'b', 'c'" in note for note in summary["notes"])


@pytest.mark.parametrize("values", [[1e30], [-9999], [9999], [1e30, 9999], [np.inf, 1e30], [-12345] * 3])
def test_a_rare_one_is_found_anywhere_in_a_matrix(stored, monkeypatch, values):
    monkeypatch.setattr(sentinels, "_SAMPLE_ROWS", 200)
    matrix, rows = CLEAN.copy(), 1234 + 500 * np.arange(len(values))
    matrix[rows, 1] = values
    found = values_of(stored(matrix, (100, 3)), None)
    assert np.argwhere(~np.isfinite(found)).tolist() == [[row, 1] for row in rows]


def test_what_the_sample_lacks_is_not_blanked(tmp_path, monkeypatch):
    """A rare kind that saturates a sensor, and a round number amid a long tail."""
    monkeypatch.setattr(sentinels, "_SAMPLE_ROWS", 100)
    monkeypatch.setattr("bigclust.ingest.readers.table.BATCH_BYTES", 1)
    matrix = CLEAN.copy()
    matrix[700:704] = [300, 1, 65535]
    matrix[[100, 300, 500, 2900], 1] = [999, 999, 999, 1400]
    frame = pd.DataFrame(matrix, columns=list("abc"))
    np.testing.assert_array_equal(values_of(frame, tmp_path / "s.zarr"), matrix)


def test_the_read_is_counted_and_a_dry_run_or_a_clean_table_takes_none(stored, counted, tmp_path):
    array = counted(stored(CLEAN, (100, 3)))
    assert (open_dataset(array, Reading(), 0, None, dry_run=True).reads, array.store.chunks_read) == (1, 0)
    assert open_dataset(array, Reading(), 0, None).reads == array.store.chunks_read / 30 == 1
    frame = pd.DataFrame(CLEAN, columns=list("abc"))
    assert open_dataset(frame, Reading(), 0, lambda: str(tmp_path / "s.zarr")).reads == 0


def test_an_append_does_not_forget_them(tmp_path):
    frame = pd.DataFrame(CLEAN.copy(), columns=list("abc"))
    frame.loc[7, "a"] = -9999
    for part in frame[:1000], frame[1000:]:
        bigclust.ingest_data(part, tmp_path / "s.zarr", append=True)
    assert np.argwhere(np.isnan(values_of(tmp_path / "s.zarr", None))).tolist() == [[7, 0]]
