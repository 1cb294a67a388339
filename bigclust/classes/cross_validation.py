"""How well the classifier does on labelled rows that it has not seen, beside simpler methods."""

from collections.abc import Callable, Sequence

import numpy as np

from bigclust.classes.arrays import nearest
from bigclust.classes.classifier import Training
from bigclust.classes.decisions import Decisions
from bigclust.classes.subclusters import Located, Subclusters
from bigclust.classes.summary import Audit, Baselines, ClassScore, HeldOut, PrecisionRecall
from bigclust.classes.vote import vote
from bigclust.data.members import members
from bigclust.data.randomness import generator
from bigclust.kernels.distances.tile import squared_distances

FOLDS = 5  # the usual number; each costs a fit
_CURVE_POINTS = 200  # draw a smooth curve, and keep the summary short
_LEAST_AUDIT = 10  # rows; fewer give an interval that says nothing
_MOST_SKIPPED = 0.1  # of an audit's rows
_MOST_SVM_CLASSES = 100  # It trains a machine for every pair of classes.


def assign_folds(keys: Sequence[np.ndarray], classes: np.ndarray, seed: int) -> np.ndarray:
    """The fold of each row. Rows that agree in any of the `keys` share one, and each class is spread out."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = len(classes)
    firsts = [first[where] for _, first, where in (np.unique(key, True, True) for key in keys)]
    ends = np.tile(np.arange(count), len(keys)), np.concatenate(firsts)
    n_groups, groups = connected_components(coo_array((np.ones(len(ends[0])), ends), shape=(count, count)))
    sizes, some_class = np.bincount(groups), np.zeros(n_groups, int)
    some_class[groups] = classes
    folds, loads = np.zeros(n_groups, int), np.zeros(FOLDS)
    for group in np.lexsort((generator(seed, "folds").random(n_groups), some_class, -sizes)):
        folds[group] = loads.argmin()
        loads[folds[group]] += sizes[group]
    return folds[groups]


def cross_predict(
    training: Training, folds: np.ndarray, guess: Callable[[Training, Located], Decisions]
) -> Decisions:
    """Each point as `guess` classifies it from the other folds. Those of fold -1 are never held out."""
    decisions = Decisions.unknown(len(training))
    for fold in np.unique(folds[folds >= 0]):
        held = folds == fold
        decisions[held] = guess(training[~held], training[held])
    return decisions


def rows_spoken_for(training: Training, subclusters: Subclusters, sizes: np.ndarray) -> np.ndarray:
    """How many rows each labelled row stands for, however it came to be chosen.

    A subcluster's rows are shared among its labelled rows or else go to the nearest one of its cluster.
    """
    places, families = training.subclusters, subclusters.families
    counts = np.bincount(places, minlength=len(sizes))
    weights, n_families = sizes[places] / counts[places], families[-1] + 1
    for labelled, own in zip(
        members(families[places], n_families), members(families, n_families), strict=True
    ):
        if len(labelled) and len(bare := own[counts[own] == 0]):
            closest = nearest(subclusters.centres[bare], training.coordinates[labelled], 1)[0][:, 0]
            np.add.at(weights, labelled[closest], sizes[bare])
    return weights


def held_out(
    training: Training,
    folds: np.ndarray,
    guesses: Decisions,
    classes: Sequence[str],
    serious: np.ndarray,
    subclusters: Subclusters,
    sizes: np.ndarray,
    with_baselines: bool = True,
) -> HeldOut:
    """From labelled rows alone, with their `cross_predict`."""
    truth, weights = training.classes, rows_spoken_for(training, subclusters, sizes)
    coverage = float(weights.sum() / max(1, sizes.sum()))
    weights = weights if weights.any() else np.ones(len(weights))

    def accuracy(predicted: np.ndarray) -> float:
        return float(np.average(predicted == truth, weights=weights))

    confusion = np.zeros((len(classes), len(classes) + 1), np.int64)
    np.add.at(confusion, (truth, guesses.classes), 1)
    right = confusion.diagonal()
    with np.errstate(invalid="ignore"):
        recall, precision = right / confusion.sum(axis=1), right / confusion.sum(axis=0)[:-1]
    effective = weights.sum() ** 2 / np.square(weights).sum()  # Kish's effective sample size
    low, high = wilson(accuracy(guesses.classes) * effective, effective)
    clusters = subclusters.families[training.subclusters]
    simpler = baselines(training.coordinates, clusters, truth, folds) if with_baselines else {}
    return HeldOut(
        folds=len(np.unique(folds)),
        rows=len(truth),
        accuracy=accuracy(guesses.classes),
        interval=(low * coverage, 1 - (1 - high) * coverage) if coverage else (low, high),
        coverage=coverage,
        classes=[
            ClassScore(class_=name, recall=r, precision=p)
            for name, r, p in zip(classes, recall.tolist(), precision.tolist(), strict=True)
        ],
        confusion=confusion.tolist(),
        baselines=Baselines(
            largest_class=float(np.bincount(truth, weights).max() / weights.sum()),
            **{name: accuracy(predicted) for name, predicted in simpler.items()},
        ),
        serious=precision_recall(guesses.seriousness, serious[truth]),
    )


def audit(labelled: np.ndarray, right: np.ndarray) -> Audit | None:
    """From rows in a random order: as many of the first as are nearly all labelled.

    Those that were skipped widen the interval, as they may be the hard ones.
    """
    counts, lengths = np.cumsum(labelled), np.arange(1, len(labelled) + 1)
    ends = np.flatnonzero(labelled & (counts >= _LEAST_AUDIT) & (counts >= (1 - _MOST_SKIPPED) * lengths))
    if not len(ends):
        return None
    length, count = int(ends[-1]) + 1, int(counts[ends[-1]])
    hits = int((right & labelled)[:length].sum())
    interval = wilson(hits, length)[0], wilson(hits + length - count, length)[1]
    return Audit(rows=count, accuracy=hits / count, interval=interval)


def wilson(hits: float, total: float) -> tuple[float, float]:
    """The 95% interval of a share, for independent rows."""
    middle, half = hits + 1.96**2 / 2, 1.96 * (max(0, hits * (1 - hits / total)) + 1.96**2 / 4) ** 0.5
    return max(0.0, (middle - half) / (total + 1.96**2)), min(1.0, (middle + half) / (total + 1.96**2))


def precision_recall(scores: np.ndarray, serious: np.ndarray) -> PrecisionRecall | None:
    """The curve is thinned."""
    if not serious.any():
        return None
    thresholds, where = np.unique(-scores, return_inverse=True)
    found, flagged = np.bincount(where, serious).cumsum(), np.bincount(where).cumsum()
    precision, recall = found / flagged, found / found[-1]
    shown = np.unique(np.linspace(0, len(found) - 1, _CURVE_POINTS).round().astype(int))
    return PrecisionRecall(
        share=float(serious.mean()),
        average_precision=float((np.diff(recall, prepend=0) * precision).sum()),
        threshold=(-thresholds[shown]).tolist(),
        precision=precision[shown].tolist(),
        recall=recall[shown].tolist(),
    )


def baselines(
    values: np.ndarray, clusters: np.ndarray, classes: np.ndarray, folds: np.ndarray
) -> dict[str, np.ndarray]:
    """Held-out classes by each cluster's majority, the nearest neighbour, and scikit-learn's SVC."""
    from sklearn.svm import SVC

    squares = squared_distances(values, values).astype(float, copy=False)
    # The default kernel, computed once for all folds.
    kernel = np.exp(squares / -(values.shape[1] * values.var(dtype=float) or 1))
    clusters = np.unique(clusters, return_inverse=True)[1]
    majority, closest, svm = np.full((3, len(classes)), -1)
    for fold in np.unique(folds):
        held, seen = folds == fold, np.flatnonzero(folds != fold)
        counts = np.zeros((clusters.max() + 1, classes.max() + 1), np.int64)
        np.add.at(counts, (clusters[seen], classes[seen]), 1)
        majority[held] = vote(counts).winners[clusters[held]]
        closest[held] = classes[seen][squares[held].take(seen, axis=1).argmin(axis=1)]
        if 1 < len(np.unique(classes[seen])) <= min(len(seen) / 2, _MOST_SVM_CLASSES):
            machine = SVC(kernel="precomputed").fit(kernel[seen].take(seen, axis=1), classes[seen])
            svm[held] = machine.predict(kernel[held].take(seen, axis=1))
    found = {"majority_vote": majority, "nearest_neighbour": closest}
    return found | ({"svm": svm} if svm.min() >= 0 else {})
