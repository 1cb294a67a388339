"""How well the votes classify labelled rows that they have not seen, beside three yardsticks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bigclust.classes.vote import chances, supported_vote
from bigclust.kernels.tile import squared_distances

YARDSTICK_ROWS = 2500
_CURVE_POINTS = 200


def cross_validate(
    folds: np.ndarray, levels: np.ndarray, classes: Sequence[str], serious: np.ndarray
) -> dict[str, Any] | None:
    """Each fold of counts is held out in turn, also from the choice of the level. None without two folds."""
    used = np.flatnonzero(folds.any(axis=(1, 2)))
    if len(used) < 2:
        return None
    confusion = np.zeros((len(classes) + 1, len(classes)), np.int64)  # by prediction; the last is unknown
    scores = []
    for fold in used:
        training, held = np.delete(folds, fold, axis=0), folds[fold]
        votes = supported_vote(training, levels)
        np.add.at(confusion, votes.winners, held)
        scores.append(chances(training.sum(axis=0), levels[: votes.level + 1], serious))
    right, total = confusion.diagonal(), confusion.sum()
    with np.errstate(invalid="ignore"):
        lines = zip(classes, right / confusion.sum(axis=0), right / confusion.sum(axis=1)[:-1], strict=True)
    held = np.concatenate(folds[used])
    return {
        "folds": len(used),
        "accuracy": right.sum() / total,
        "interval": wilson(right.sum(), total),
        "classes": [{"class": name, "recall": r, "precision": p} for name, r, p in lines],
        "confusion": confusion.T,
        "yardsticks": {"largest_class": confusion.sum(axis=0).max() / total},
        "serious": precision_recall(np.concatenate(scores), held[:, serious].sum(axis=1), held.sum(axis=1)),
    }


def wilson(hits: int, total: int) -> tuple[float, float]:
    """The 95% interval of a share, for independent rows."""
    middle, half = hits + 1.96**2 / 2, 1.96 * (hits * (1 - hits / total) + 1.96**2 / 4) ** 0.5
    return (middle - half) / (total + 1.96**2), (middle + half) / (total + 1.96**2)


def precision_recall(scores: np.ndarray, hits: np.ndarray, totals: np.ndarray) -> dict[str, Any] | None:
    """For groups of `totals` rows with one score, `hits` of which are serious. The curve is thinned."""
    if not hits.any():
        return None
    thresholds, where = np.unique(-scores[totals > 0], return_inverse=True)
    found, flagged = (np.bincount(where, counts[totals > 0]).cumsum() for counts in (hits, totals))
    precision, recall = found / flagged, found / found[-1]
    shown = np.unique(np.linspace(0, len(found) - 1, _CURVE_POINTS).round().astype(int))
    return {
        "share": found[-1] / flagged[-1],
        "average_precision": (np.diff(recall, prepend=0) * precision).sum(),
        "threshold": -thresholds[shown],
        "precision": precision[shown],
        "recall": recall[shown],
    }


def yardsticks(values: np.ndarray, classes: np.ndarray, folds: np.ndarray) -> dict[str, Any]:
    """The held-out accuracy of the nearest neighbour and of scikit-learn's SVC with its defaults."""
    if len(np.unique(folds)) < 2:
        return {}
    from sklearn.svm import SVC

    squares = squared_distances(values, values).astype(float, copy=False)
    # The default kernel, computed once for all folds.
    kernel = np.exp(squares / -(values.shape[1] * values.var(dtype=float) or 1))
    nearest, svm = np.full((2, len(classes)), -1)
    for fold in np.unique(folds):
        held, seen = folds == fold, np.flatnonzero(folds != fold)
        nearest[held] = classes[seen][squares[held].take(seen, axis=1).argmin(axis=1)]
        if 1 < len(np.unique(classes[seen])) <= len(seen) / 2:
            machine = SVC(kernel="precomputed").fit(kernel[seen].take(seen, axis=1), classes[seen])
            svm[held] = machine.predict(kernel[held].take(seen, axis=1))
    found = {"nearest_neighbour": (nearest == classes).mean(), "rows": len(values)}
    return found | ({"svm": (svm == classes).mean()} if svm.min() >= 0 else {})
