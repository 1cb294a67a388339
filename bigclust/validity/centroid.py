"""The indices that need only the clusters' means and spreads. They are exact at any size."""

from collections.abc import Callable, Iterator

import numpy as np

from bigclust.kernels.distances.tile import pack, tiles
from bigclust.validity.moments import Moments, Spread
from bigclust.validity.score import Score, exactly, quotient, undefined
from bigclust.validity.validation import ALL_EQUAL, ONE_CLUSTER, Computation, IndexResult, Validation


def gaps_between_means(moments: Moments) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """(some used clusters, their means' distances to all of them); infinite from a mean to itself."""
    means = moments.relative_means
    for some, squares in tiles(means, pack(means)):
        squares[np.arange(len(some)), some] = np.inf
        yield some, np.sqrt(squares[:, : len(means)])


def mean_spreads(moments: Moments, spread: Spread) -> np.ndarray:
    return spread.distances[moments.used] / moments.sizes[moments.used]


def _davies_bouldin(moments: Moments, spread: Spread) -> Score:
    spreads = mean_spreads(moments, spread)
    with np.errstate(divide="ignore", invalid="ignore"):
        worst = [
            ((spreads[some, None] + spreads) / gaps).max(axis=1) for some, gaps in gaps_between_means(moments)
        ]
    value = np.concatenate(worst).mean()
    return undefined("two clusters are one and the same point") if np.isnan(value) else exactly(value)


def _calinski_harabasz(moments: Moments, spread: Spread) -> Score:
    k, n = len(moments.used), moments.n_rows
    if k == n:
        return undefined("each row is its own cluster")
    return quotient(moments.between / (k - 1), spread.squares.sum() / (n - k), ALL_EQUAL)


def _generalized_dunn(moments: Moments, spread: Spread) -> Score:
    """Bezdek and Pal's index 43: the least distance between means, over twice the largest mean spread."""
    if len(moments.used) == moments.n_rows:
        return undefined("each row is its own cluster")
    least = min(gaps.min() for _, gaps in gaps_between_means(moments))
    return quotient(least, 2 * mean_spreads(moments, spread).max(), "two clusters are one and the same point")


def _index(formula: Callable[[Moments, Spread], Score]) -> Callable[[Validation], Computation]:
    def compute(validation: Validation) -> Computation:
        (spreads,) = yield [validation.measure_spreads]
        pairs = zip(validation.moments, spreads, strict=True)
        return [IndexResult(formula(*pair) if len(pair[0].used) > 1 else ONE_CLUSTER) for pair in pairs]

    return compute


davies_bouldin = _index(_davies_bouldin)
calinski_harabasz = _index(_calinski_harabasz)
generalized_dunn = _index(_generalized_dunn)
