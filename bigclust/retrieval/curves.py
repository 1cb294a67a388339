"""Precision against recall, and recall over rounds of feedback, within a pool of rows that fits in memory."""

from dataclasses import dataclass

import numpy as np

from bigclust.kernels.distances.tile import squared_distances
from bigclust.retrieval.kernels import simulate_feedback, trace_precision
from bigclust.retrieval.queries import ColumnSpace, LabelledSample

ROUNDS = 50  # a thousand results: more than anyone would look at
RESULTS = 20  # a page of a search
LEVELS = 20  # recall in steps of 5%
_RANKED_AT_ONCE = 32  # queries, whose rankings stay in the cache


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
    weights = sizes / np.maximum(counts, 1)
    shown = np.minimum(RESULTS * np.arange(1, ROUNDS + 1), len(pool) - 1)
    curves = Curves(np.zeros(len(pool)), np.zeros((len(pool), LEVELS)), *np.zeros((2, len(trials), ROUNDS)))
    for first in range(0, len(pool), _RANKED_AT_ONCE):
        orders = _rankings(squares[first : first + _RANKED_AT_ONCE])
        trace_precision(
            orders, first, labels, counts, sizes, weights, curves.average_precision, curves.precision
        )
        for line in np.flatnonzero((first <= trials) & (trials < first + len(orders))):
            query = trials[line]
            if others := counts[labels[query]] - 1:
                order = orders[query - first]
                found = np.cumsum(labels[order[order != query]] == labels[query])
                curves.recall_without_feedback[line] = found[shown - 1] / others
                curves.recall[line] = _found_with_feedback(squares, labels, query, others) / others
    return curves


def _rankings(squares: np.ndarray) -> np.ndarray:
    """A stable argsort of each row, several times as quick as NumPy's.

    The position takes the place of a float64's last bits. So float32 is ranked exactly, and float64 to
    about 12 digits.
    """
    last_bits = (1 << squares.shape[1].bit_length()) - 1
    keys = squares.astype(np.float64).view(np.int64)
    keys &= ~last_bits
    keys |= np.arange(squares.shape[1])
    keys.sort()
    return keys & last_bits


def _found_with_feedback(squares: np.ndarray, labels: np.ndarray, query: int, others: int) -> np.ndarray:
    liked, unliked = np.full((2, len(labels)), np.inf, squares.dtype)
    found = np.empty(ROUNDS)
    simulate_feedback(
        squares, labels, query, others, liked, unliked, np.empty(RESULTS, np.intp), np.empty(RESULTS), found
    )
    return found
