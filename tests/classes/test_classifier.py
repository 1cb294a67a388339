"""The classifier, its sample and the search for new groups, against naive versions and planted truth."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.kernel_ridge import KernelRidge

import bigclust
from bigclust.classes.classifier import Training, _ridge
from bigclust.classes.cross_validation import assign_folds, audit, rows_spoken_for
from bigclust.classes.embedding import Embedding
from bigclust.classes.new_groups import find_new_groups
from bigclust.classes.similarity import city_block_distances, of_rows
from bigclust.classes.subclusters import Regions, Subclusters
from bigclust.runs.finished_run import FinishedRun


def test_left_out_scores_are_those_of_fitting_without_the_row():
    points = np.random.default_rng(0).normal(size=(30, 5)).astype("f4")
    np.testing.assert_allclose(
        city_block_distances(points, points), cdist(points, points, "cityblock"), atol=1e-5
    )
    gram, targets = (
        np.exp(-city_block_distances(points, points) / 4),
        np.eye(3, dtype="f4")[np.arange(30) % 3],
    )
    left_out = _ridge(gram, targets, np.full(30, 0.1))[1]
    for row in range(30):
        rest = np.arange(30) != row
        peer = KernelRidge(alpha=0.1, kernel="precomputed").fit(gram[rest][:, rest], targets[rest])
        np.testing.assert_allclose(left_out[row], peer.predict(gram[[row]][:, rest])[0], atol=1e-4)


def test_wide_rows_keep_their_distances_and_what_is_odd_about_them():
    random = np.random.default_rng(0)
    values = random.normal(size=(300, 10)) @ random.normal(size=(10, 200)) + random.normal(
        0, 0.01, (300, 200)
    )
    embedding = Embedding.fit(values)
    coordinates = embedding.apply(values).astype(float) * embedding.unit
    np.testing.assert_allclose(cdist(coordinates, coordinates), cdist(values, values), atol=0.3)
    odd = embedding.apply(values[:1] + random.normal(size=200))
    assert odd[0, -1] * embedding.unit > 10 > 1 > coordinates[:, -1].max()


@settings(max_examples=20)
@given(st.integers(0, 10_000))
def test_rows_that_agree_in_any_key_share_a_fold(seed):
    random = np.random.default_rng(seed)
    keys = [random.integers(0, 150, 60), random.integers(0, 150, 60)]
    folds = assign_folds(keys, random.integers(0, 3, 60), seed)
    assert all((pd.Series(folds).groupby(key).nunique() == 1).all() for key in keys)
    assert set(folds) == set(range(5))


def test_many_labels_in_one_place_do_not_speak_for_more_rows():
    centres = np.array([[0], [1], [9], [50]], "f4")
    subclusters = Subclusters(Regions(centres, np.ones((4, 1))), np.array([0, 0, 0, 1]))
    places = np.array([0, 0, 0, 0, 2])
    training = Training(centres[places], places, *np.zeros((3, 5), int))
    weights = rows_spoken_for(training, subclusters, np.array([40, 10, 500, 7]))
    assert (weights[:4].sum(), weights[4]) == (50, 500)


def test_an_audit_s_interval_covers_the_truth_even_if_hard_rows_are_skipped():
    random, covered = np.random.default_rng(0), []
    for _ in range(400):
        right = random.random(60) < 0.8
        if found := audit(right | (random.random(60) < 0.7), right):
            covered.append(found.interval[0] <= 0.8 <= found.interval[1])
    assert len(covered) > 350
    assert np.mean(covered) >= 0.93


@pytest.mark.parametrize(("n_old", "n_new"), [(300, 4000), (4000, 300)])
def test_a_new_kind_is_a_group_and_heavy_tails_are_not(n_old, n_new):
    random = np.random.default_rng(0)
    old, new = (random.standard_t(3, (count, 6)).astype("f4") for count in (n_old, n_new))
    tails, planted = new[np.linalg.norm(new, axis=1) > 9], random.normal(12, 0.5, (300, 6)).astype("f4")

    def groups(rows):
        return find_new_groups(rows, np.full(len(rows), 1 / n_new), old, np.full(n_old, 1 / n_old))

    assert len(groups(tails)) == 0
    (centre,) = groups(np.concatenate([tails, planted])).centres
    assert np.abs(centre - 12).max() < 0.3


@pytest.mark.slow
@pytest.mark.parametrize("is_counted", [True, False])
def test_a_rare_kind_with_three_labels_is_found_row_by_row(tmp_path, monkeypatch, is_counted):
    """It has no cluster of its own, and a uniform sample would hold about one of its rows."""
    monkeypatch.setattr("bigclust.classes.sampling._SAMPLE_ROWS", 2000)
    if not is_counted:
        monkeypatch.setattr("bigclust.runs.classification.rows._MOST_ROWS", 0)
    random = np.random.default_rng(0)
    kinds = np.append(random.integers(0, 4, 60_000), np.full(30, 4))
    values = random.normal(size=(len(kinds), 8)) + 8 * np.eye(8)[kinds]
    truth = np.where(random.random(len(kinds)) < 0.005, kinds, np.nan)
    truth[-30:] = [4] * 3 + [np.nan] * 27
    summary = bigclust.run(values, tmp_path, 4, truth=truth, serious="4", indices="davies_bouldin")
    rows = FinishedRun.open(tmp_path).columns.read(0, len(kinds)).to_pandas()
    found = rows.predicted_class == "4"
    assert min(found[kinds == 4].mean(), (kinds[found] == 4).mean()) >= 0.9
    assert summary.classification.exact == is_counted
    assert summary.classification.serious_rows == pytest.approx(found.sum(), abs=0 if is_counted else 6)
    assert FinishedRun.open(tmp_path).reference.shares.sum() == pytest.approx(1)


@pytest.mark.parametrize("most_rows", [350_000, 3000])
def test_a_rare_serious_kind_is_listed_beside_a_common_one_and_beyond_the_sample(
    tmp_path, monkeypatch, most_rows
):
    monkeypatch.setattr("bigclust.report.page.render", lambda *_: "")
    monkeypatch.setattr("bigclust.classes.sampling._SAMPLE_ROWS", 300)
    monkeypatch.setattr("bigclust.runs.classification.rows._MOST_ROWS", most_rows)
    random = np.random.default_rng(0)
    kinds = np.append(np.arange(20_000) % 3, np.full(30, 3))
    values = random.normal(size=(len(kinds), 4)) + 8 * np.eye(4)[kinds]
    values[kinds == 3] = random.normal(0, 0.2, (30, 4)) + np.array([8, 0, 0, 3.5])
    truth = np.where((np.arange(len(kinds)) < 30) | (np.arange(len(kinds)) >= 20_027), kinds, np.nan)
    summary = bigclust.run(values, tmp_path, 3, truth=truth, serious="1,3", indices="davies_bouldin")
    listed = pd.read_csv(tmp_path / "serious.csv").row
    assert summary.classification.exact == (most_rows > len(kinds))
    assert ((kinds[listed] == 3).sum(), set(kinds[listed[:2]])) == (27, {1, 3})


def test_the_kernel_of_rows_is_a_gaussian_plus_a_laplacian_at_any_distance():
    random = np.random.default_rng(0)
    rows, points = (
        (random.normal(size=(n, 5)) * np.geomspace(0.01, 9, n)[:, None]).astype("f4") for n in (70, 37)
    )
    similar, least = of_rows(rows, points, np.eye(5, dtype="f4"), 0.7, 0.9)
    squares = cdist(rows, points, "sqeuclidean")
    expected = 0.6 * np.exp(-squares) + 0.3 * np.exp(-0.7 * cdist(rows, points, "cityblock"))
    np.testing.assert_allclose(similar, expected, atol=2e-6)
    np.testing.assert_allclose(least, squares.min(axis=1), rtol=1e-4, atol=1e-6)
