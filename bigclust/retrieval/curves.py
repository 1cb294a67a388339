"""Precision against recall, and recall over rounds of feedback, within a pool of rows that fits in memory."""

from dataclasses import dataclass

import numpy as np

from bigclust.kernels.distances.tile import squared_distances
from bigclust.retrieval.kernels import precision_at_each_hit, simulate_feedback
from bigclust.retrieval.queries import ColumnSpace, LabelledSample

ROUNDS = 50  # a thousand results: more than anyone would look at
RESULTS = 20  # a page of a search
LEVELS = 20  # recall in steps of 5%


@dataclass
class Curves:
    """A line for each query. It is all zeros if the query is alone in its class."""

    average_precision: np.ndarray  # for all the pool
    precision: np.ndarray  # for all the pool, at recalls of 1, 2, ... LEVELS parts in LEVELS
    recall: np.ndarray  # for the trials, after each round
    recall_without_feedback: np.ndarray


def trace_curves(
    pool: LabelledSample, trials: np.ndarray, sizes: np.ndarray, subspace: ColumnSpace
) -> Curves:
    """`sizes` are the classes' in the whole data. Feedback is simulated from the positions in `trials`."""
    values, labels = subspace.of(pool.values), pool.labels
    squares = squared_distances(values, values)
    counts = np.bincount(labels, minlength=len(sizes))
    weights, levels = sizes / np.maximum(counts, 1), np.arange(1, LEVELS + 1)
    shown = np.minimum(RESULTS * np.arange(1, ROUNDS + 1), len(pool) - 1)
    at_levels = -(-levels * (counts[:, None] - 1) // LEVELS) - 1  # by class: the hit that reaches each level
    lines = {query: line for line, query in enumerate(trials.tolist())}
    curves = Curves(np.zeros(len(pool)), np.zeros((len(pool), LEVELS)), *np.zeros((2, len(trials), ROUNDS)))
    for query, label in enumerate(labels.tolist()):
        if not (others := counts[label] - 1):
            continue
        order, precision = _ranking(squares[query]), np.empty(others)
        precision_at_each_hit(order, labels, query, weights, (sizes[label] - 1) / others, precision)
        curves.average_precision[query] = precision.sum() / others
        curves.precision[query] = precision[at_levels[label]]
        if query in lines:
            found = np.cumsum(labels[order[order != query]] == label)
            curves.recall_without_feedback[lines[query]] = found[shown - 1] / others
            curves.recall[lines[query]] = _found_with_feedback(squares, labels, query, others) / others
    return curves


def _ranking(squares: np.ndarray) -> np.ndarray:
    """A stable argsort. NumPy's unstable one is several times quicker, and the same if nothing ties."""
    order = np.argsort(squares)
    ranked = squares[order]
    if (tied := ranked[1:] == ranked[:-1]).any():
        order = np.sort(np.append(0, np.cumsum(~tied)) << 32 | order) & 0xFFFFFFFF
    return order


def _found_with_feedback(squares: np.ndarray, labels: np.ndarray, query: int, others: int) -> np.ndarray:
    liked, unliked = np.full((2, len(labels)), np.inf, squares.dtype)
    found = np.empty(ROUNDS)
    simulate_feedback(
        squares, labels, query, others, liked, unliked, np.empty(RESULTS, np.intp), np.empty(RESULTS), found
    )
    return found
