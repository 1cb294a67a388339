"""The pieces of sketch against naive versions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import blobs
from scipy.stats import ks_2samp
from sklearn.metrics import average_precision_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

import bigclust
from bigclust.causes.drift import column_shifts, share_shifts
from bigclust.classes.cross_validation import baselines, precision_recall, wilson
from bigclust.classes.subclusters import divide
from bigclust.classes.vote import vote


@given(st.integers(0, 10_000))
def test_a_vote_goes_to_the_commonest_class(seed):
    counts = np.random.default_rng(seed).poisson(0.5, (8, 3))
    votes = vote(counts)
    for own, winner, share in zip(counts, votes.winners, votes.shares, strict=True):
        assert (own[winner], share) == (own.max(), own.max() / own.sum()) if own.any() else winner == -1


def test_figures_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    values, folds = random.normal(size=(300, 4)), np.arange(300) % 5
    classes = (values[:, 0] + random.normal(size=300)).round().clip(-1, 1).astype(int) + 1
    found = baselines(values, np.zeros(300, int), classes, folds)
    for name, peer in {"svm": SVC(), "nearest_neighbour": KNeighborsClassifier(1)}.items():
        predicted = cross_val_predict(peer, values, classes, cv=PredefinedSplit(folds))
        assert (found[name] == classes).mean() == pytest.approx((predicted == classes).mean(), abs=0.007)
    scores, serious = values[:, 0].round(1), classes == 2
    curve = precision_recall(scores, serious)
    assert curve.average_precision == pytest.approx(average_precision_score(serious, scores))
    assert wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)


def test_subclusters_nest_inside_their_clusters():
    values, clusters = blobs(100)
    centres = np.array([*(values[clusters == c].mean(axis=0) for c in range(4)), [99, 99]])
    values = values.astype("f4")
    parts = divide(values, np.ones(400), clusters, centres, 0)
    found = parts.locate(values, clusters)
    squares = np.square(values[:, None] - parts.centres).sum(axis=2)
    assert np.array_equal(
        found.subclusters, np.where(parts.clusters == clusters[:, None], squares, np.inf).argmin(axis=1)
    )
    assert (found.novelty > 1).mean() <= 0.01
    halves = parts.parts(1, 2)
    assert (len(halves), sorted(np.concatenate(halves))) == (2, np.flatnonzero(parts.clusters == 1).tolist())


@pytest.mark.parametrize("rows", [5, 2000])
def test_a_changed_unit_is_noticed_and_nothing_else(rows):
    def sample(seed, size):
        random = np.random.default_rng(seed)
        sparse = random.exponential(size=size) * (random.random(size) < 0.05)
        return np.c_[random.normal(50, 5, (size, 2)), np.full(size, 0.1), sparse]

    old, new = sample(0, 3000), sample(1, rows).astype("f4") * [25.4, 1, 1, 0.001]
    lines = {line.column: line for line in column_shifts(old, new, "abcd")}
    assert {name for name in lines if lines[name].shifted} == ({"a", "d"} if rows > 5 else {"a"})
    assert lines["b"].gap == pytest.approx(ks_2samp(old[:, 1], new[:, 1]).statistic, abs=1e-3)


def test_shares_shift_only_beyond_chance():
    lines = share_shifts(np.array([5000, 4000, 997, 3]), np.array([450, 350, 200, 0]))
    assert [shifted for _, _, shifted in lines] == [False, False, True, False]


def test_the_classifier_passes_the_estimator_checks():
    check_estimator(bigclust.MajorityVoteClassifier(), on_skip=None)


@pytest.mark.parametrize("out_of_core", [False, True])
def test_the_classifier_needs_few_labels(stored, out_of_core):
    values, classes = blobs(100)
    truth = np.full(400, None)
    for each in range(3):
        truth[np.flatnonzero(classes == each)[0]] = "abc"[each]
    X = stored(values, (64, 2)) if out_of_core else values
    model = bigclust.MajorityVoteClassifier(n_clusters=4, random_state=0).fit(X, truth)
    assert np.asarray(model.predict(X)).tolist() == np.array([*"abc", "unknown"])[classes].tolist()
    assert np.array_equal(np.asarray(model.confidence(X)), np.where(classes == 3, np.nan, 1), equal_nan=True)
    assert np.asarray(model.predict_proba(X)).sum(axis=1) == pytest.approx(1)
    assert model.score(X, truth) == 1
