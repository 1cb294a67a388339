"""The set of lots, such as coils, that have far more of a kind than lots ordinarily differ by."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from bigclust.causes.context import Categories, spread_within
from bigclust.causes.effects import Groups

_LEAST_RATIO = 2.0  # of a lot's odds to the usual ones
_FALSE_MEMBERS = 0.01  # the false discovery rate within a set
_TURNS, _PLAIN_TURNS = 14, 4  # The first allow for no scatter, so that a large set is gathered whole.
_CAUTION = 1.3  # Lots outside the set lack the scatter's own upper tail, so its estimate is low.
_PRIOR_ROWS = 10  # without scatter. A few strays outside a set must not pass for a wide one.
_PURE = 0.9  # A class that is whole clusters to this share has their counts.


def counts_by_lot(
    lots: Categories, groups: Groups, group: int, clusters: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The group's rows and the others' in each lot: exact for whole clusters, else from the sample."""
    (codes, cell_clusters), counts = lots.table.codes, lots.table.counts
    own, count, n_clusters = groups.codes == group, len(lots.names), cell_clusters.max() + 1
    sizes, shared = (np.bincount(clusters, groups.weights * rows, n_clusters) for rows in (1, own))
    whole = shared > sizes / 2
    totals = np.bincount(codes, counts, count)
    if groups.weights.max() > 1 and shared[whole].sum() >= _PURE * max(sizes[whole].sum(), shared.sum()):
        inside = np.bincount(codes, counts * whole[cell_clusters], count)
        return inside, totals - inside
    inside = np.bincount(lots.codes, groups.weights * own, count)
    weight = groups.design_weights[0, group]
    return inside / weight, np.maximum(totals - inside, 0) / weight


def strata_of_lots(lots: Categories, patterns: Sequence[np.ndarray]) -> np.ndarray:
    """Lots that are alike in those patterns that take whole lots, as a line does. -1 if none was sampled."""
    count = len(lots.names)
    strata, sampled = np.zeros(count, int), np.bincount(lots.codes, minlength=count)
    for pattern in patterns:
        if spread_within(pattern, lots.codes) < 0.5:
            strata = 2 * strata + (np.bincount(lots.codes, pattern, count) > sampled / 4)
    return np.where(sampled > 0, strata, -1) if strata.any() else strata


def outlying_lots(own: np.ndarray, others: np.ndarray, strata: np.ndarray, log_alpha: float) -> np.ndarray:
    """The set's lots, those with the most rows first. None, unless one of them passes `log_alpha`.

    The usual odds and their scatter are those of the lots outside the set, so the two are fitted in turn.
    Lots that only make the long tail of the scatter drop out of the set as its estimate grows.
    """
    members, known, scatter = np.zeros(len(own), bool), strata >= 0, 0.0
    for turn in range(_TURNS):
        usual = known & ~members
        sums = [np.bincount(strata[usual], side[usual], strata.max() + 1) + 0.5 for side in (own, others)]
        odds = np.where(known, (sums[0] / sums[1])[strata], (sums[0] / sums[1]).max())
        due = odds * (others + 0.5)
        if turn >= _PLAIN_TURNS:  # The variance of a log-normal rate, by the method of moments.
            surplus = np.square(own - due) - due * (1 + odds)
            weights = usual / (due + 1)
            scatter = _CAUTION * np.log1p(max(0, weights @ surplus) / (weights @ due**2 + _PRIOR_ROWS))
        high = np.flatnonzero((own > _LEAST_RATIO * due) & (own >= 2))
        a, b, chances = own[high], others[high], np.ones(len(own))
        z = np.log((a + 0.5) / (due[high] + 0.5)) / np.sqrt(scatter + 1 / (a + 0.5) + 1 / (b + 0.5))
        # The binomial tail, for counts that need not be whole, or else that of the scatter.
        tail = special.betainc(a, b + 1, odds[high] / (1 + odds[high]))
        chances[high] = np.maximum(tail, special.ndtr(-z)) if scatter else tail
        ordered = np.sort(chances[high])
        passed = ordered[ordered <= _FALSE_MEMBERS * np.arange(1, len(high) + 1) / len(own)]
        if not len(passed):
            return np.zeros(0, int)
        members = chances <= passed[-1]  # Benjamini and Hochberg's rule
    found = np.flatnonzero(members & (chances.min() < np.exp(log_alpha) / len(own)))
    return found[np.argsort(-own[found], kind="stable")]
