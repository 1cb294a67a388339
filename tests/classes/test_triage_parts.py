"""The pieces of triage against naive versions."""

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
from bigclust.classes.holdout import cross_validate, precision_recall, wilson, yardsticks
from bigclust.classes.picks import lowest_in_groups
from bigclust.classes.subclusters import divide
from bigclust.classes.vote import supported_vote, vote

LEVELS = np.array([[0, 0, 0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 1, 1, 2, 2], np.arange(8)])


@given(st.integers(0, 10_000))
def test_a_vote_is_that_of_the_smallest_part_with_labels(seed):
    counts = np.random.default_rng(seed).poisson(0.3, (8, 3))
    votes = vote(counts, LEVELS)
    for place in range(8):
        around = [counts[parts == parts[place]].sum(axis=0) for parts in LEVELS[::-1]]
        own = next((each for each in around if each.any()), None)
        if own is None:
            assert votes.winners[place] == -1
        else:
            assert own[votes.winners[place]] == own.max()
            assert votes.shares[place] == own.max() / own.sum()


def test_votes_are_as_fine_as_held_out_labels_support():
    random, levels = np.random.default_rng(0), np.array([np.zeros(300, int), np.arange(300)])
    noisy = random.multinomial(1, [0.7, 0.3], (5, 300))
    assert supported_vote(noisy, levels).level == 0
    pure = np.tile(np.eye(2, dtype=int)[np.arange(300) % 2], (5, 1, 1))
    assert supported_vote(pure, levels).level == 1


def test_held_out_labels_never_vote():
    folds = np.zeros((5, 8, 5), int)
    folds[range(5), range(5), range(5)] = 10
    held_out = cross_validate(folds, LEVELS, list("abcde"), np.zeros(5, bool))
    assert (held_out["accuracy"], held_out["confusion"].sum()) == (0, 50)


def test_figures_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    values, folds = random.normal(size=(300, 4)), np.arange(300) % 5
    classes = (values[:, 0] + random.normal(size=300)).round().clip(-1, 1).astype(int) + 1
    found = yardsticks(values, classes, folds)
    for name, peer in {"svm": SVC(), "nearest_neighbour": KNeighborsClassifier(1)}.items():
        predicted = cross_val_predict(peer, values, classes, cv=PredefinedSplit(folds))
        assert found[name] == pytest.approx((predicted == classes).mean(), abs=0.007)
    scores, serious = values[:, 0].round(1), classes == 2
    curve = precision_recall(scores, serious.astype(int), np.ones(300, int))
    assert curve["average_precision"] == pytest.approx(average_precision_score(serious, scores))
    assert wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)


@given(st.integers(0, 900), st.integers(1, 5))
def test_the_lowest_keys_of_each_group(size, count):
    random = np.random.default_rng(size)
    keys, groups = random.choice([*range(30), np.inf], size), random.geometric(0.6, size)
    naive = [
        at
        for group in np.unique(groups)
        for at in sorted(np.flatnonzero((groups == group) & (keys < np.inf)), key=keys.__getitem__)[:count]
    ]
    assert lowest_in_groups(keys, groups, count).tolist() == naive


def test_subclusters_nest_inside_their_clusters():
    values, clusters = blobs(100)
    centres = np.array([*(values[clusters == c].mean(axis=0) for c in range(4)), [99, 99]])
    parts = divide(values, clusters, centres, 0)
    found, far = parts.locate(values, clusters)
    assert np.array_equal(parts.levels[0][found], clusters)
    assert np.array_equal(parts.levels[-1], np.arange(len(parts.centres)))
    assert not (np.diff(np.diff(parts.levels, axis=1), axis=0) < 0).any()
    squares = np.square(values[:, None] - parts.centres).sum(axis=2)
    assert np.array_equal(
        found, np.where(parts.levels[0] == clusters[:, None], squares, np.inf).argmin(axis=1)
    )
    assert far.mean() <= 0.01


@pytest.mark.parametrize("rows", [5, 2000])
def test_a_changed_unit_is_noticed_and_nothing_else(rows):
    def sample(seed, size):
        random = np.random.default_rng(seed)
        sparse = random.exponential(size=size) * (random.random(size) < 0.05)
        return np.c_[random.normal(50, 5, (size, 2)), np.full(size, 0.1), sparse]

    old, new = sample(0, 3000), sample(1, rows).astype("f4") * [25.4, 1, 1, 0.001]
    lines = {line["column"]: line for line in column_shifts(old, new, "abcd")}
    assert {name for name in lines if lines[name]["shifted"]} == ({"a", "d"} if rows > 5 else {"a"})
    assert lines["b"]["gap"] == pytest.approx(ks_2samp(old[:, 1], new[:, 1]).statistic, abs=1e-3)


def test_shares_shift_only_beyond_chance():
    lines = share_shifts(np.array([5000, 4000, 997, 3]), np.array([450, 350, 200, 0]))
    assert [line["shifted"] for line in lines] == [False, False, True, False]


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
