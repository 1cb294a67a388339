"""The set of lots, such as coils, that have far more of a kind than lots ordinarily differ by."""

from collections.abc import Sequence

import numpy as np
from scipy import special

from bigclust.causes.context import Categories, spread_within
from bigclust.causes.effects import Groups

_LEAST_RATIO = 2.0  # of a lot's odds to the usual ones
_FALSE_MEMBERS = 0.01  # the false discovery rate within a set
_MEMBER_Z = 2.5  # how far a member lies above the ordinary scatter of lots
_BULK = 0.75  # The scatter is taken at this quantile, so a set may hold up to a quarter of the lots.
_SCATTERS = np.linspace(0, 3, 16)  # standard deviations of the log odds
_PURE = 0.9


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
    """The set's lots, those with the most rows first. None, unless one of them passes `log_alpha`."""
    members, known = np.zeros(len(own), bool), strata >= 0
    for _ in range(3):  # The usual odds are those of the lots outside the set.
        usual = known & ~members
        sums = [np.bincount(strata[usual], side[usual], strata.max() + 1) + 0.5 for side in (own, others)]
        odds = np.where(known, (sums[0] / sums[1])[strata], (sums[0] / sums[1]).max())
        high = np.flatnonzero((own > _LEAST_RATIO * odds * others) & (own >= 2))
        chances = np.ones(len(own))
        # The binomial tail, for counts that need not be whole.
        chances[high] = special.betainc(own[high], others[high] + 1, odds[high] / (1 + odds[high]))
        ordered = np.sort(chances[high])
        passed = ordered[ordered <= _FALSE_MEMBERS * np.arange(1, len(high) + 1) / len(own)]
        if not len(passed):
            return np.zeros(0, int)
        members = chances <= passed[-1]  # Benjamini and Hochberg's rule
    due = odds * (others + 0.5)
    excess, noise = np.log((own + 0.5) / (due + 0.5)), 1 / (own + 0.5) + 1 / (others + 0.5)
    # Half a row less, or lots with a single row of a rare kind would pass for scatter.
    corrected = np.log(np.maximum(own, 0.5) / (due + 0.5))
    for scatter in _SCATTERS:
        if np.mean(corrected <= special.ndtri(_BULK) * np.sqrt(scatter**2 + noise)) >= _BULK:
            break
    z = excess / np.sqrt(scatter**2 + noise)
    each = log_alpha - np.log(len(own))
    if not ((chances < np.exp(each)) & (special.log_ndtr(-z) < each)).any():
        return np.zeros(0, int)
    found = np.flatnonzero(members & (z > _MEMBER_Z))
    return found[np.argsort(-own[found], kind="stable")]
