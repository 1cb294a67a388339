"""Each 95% interval holds the exact value about as often as it says."""

import numpy as np
import pytest
from scipy.stats import binom

import bigclust

pytestmark = pytest.mark.slow


def assert_covers(intervals, truth):
    """A true coverage of 95% fails this once in a hundred sets of seeds."""
    covered = sum(low <= truth <= high for low, high in intervals)
    assert covered >= binom.ppf(0.01, len(intervals), 0.95)
    assert len(set(intervals)) > len(intervals) / 4  # The seeds did draw different samples.


def groups(rows, shares, columns=3):
    random = np.random.default_rng(0)
    labels = np.sort(random.choice(len(shares), rows, p=shares))
    return 2 * random.normal(size=(len(shares), columns))[labels] + random.normal(
        size=(rows, columns)
    ), labels


@pytest.mark.parametrize("shares", [[0.25] * 4, [0.96, 0.038, 0.002]])
@pytest.mark.parametrize(
    ("index", "precision"), [("isolation", 0.02), ("silhouette", 0.01), ("c_index", 0.01)]
)
def test_an_estimated_index(monkeypatch, index, precision, shares):
    monkeypatch.setattr("bigclust.validity.c_index_estimate._SAMPLE_ROWS", 3000)
    values, labels = groups(6000, shares)
    scores = [
        bigclust.evaluate(values, labels, index, exact=False, precision=precision, random_state=seed)[index]
        for seed in range(100)
    ]
    assert {score.kind for score in scores} == {"estimate"}
    truth = bigclust.evaluate(values, labels, index, exact=True)[index].value
    assert_covers([(score.low, score.high) for score in scores], truth)


def test_the_recall_of_the_neighbour_graph():
    values = groups(8000, [0.25] * 4, 12)[0].astype("f4")
    truth, misses = bigclust.neighbors(values, exact=True).rows, []
    for seed in range(60):
        found = bigclust.neighbors(values, exact=False, recall=0.9, random_state=seed)
        recall = (found.rows[:, :, None] == truth[:, None, :]).any(axis=2).mean()
        misses.append((found.recall.low - recall, found.recall.high - recall))
    assert_covers(misses, 0)


def test_the_figures_of_a_comparison():
    values, labels = groups(600, [0.6, 0.35, 0.05], 1)
    truth = bigclust.compare(values, labels, trials=600).groups["all"]
    sampled = [
        bigclust.compare(values, labels, queries=150, trials=100, seed=seed).groups["all"]
        for seed in range(60)
    ]
    for name in "accuracy", "precision", "recall", "recall_without_feedback":

        def figure(figures, name=name):
            value = getattr(figures, name)
            return value[5] if isinstance(value, list) else value

        intervals = [(figure(own) - figure(own.errors), figure(own) + figure(own.errors)) for own in sampled]
        assert_covers(intervals, figure(truth))
