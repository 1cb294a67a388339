"""The set of batches, such as coils, that have far more of a kind than batches ordinarily differ by."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from bigclust.causes.context import Categories, spread_within
from bigclust.causes.effects import Groups

_LEAST_RATIO = 2.0  # of a batch's odds to the usual ones
_FALSE_MEMBERS = 0.01  # the false discovery rate within a set
_TURNS, _PLAIN_TURNS = 14, 4  # The first allow for no scatter, so that a large set is gathered whole.
_CAUTION = 1.3  # Batches outside the set lack the scatter's own upper tail, so its estimate is low.
_PRIOR_ROWS = 10  # without scatter. A few strays outside a set must not pass for a wide one.
_PURE = 0.9  # A class that is whole clusters to this share has their counts.
_APART = 0.1  # A cluster with less than this share in a kind tells how batches differ without that kind.
_MOST_FREEDOM = 20  # that other kinds lend, since kinds differ in how much they scatter


@dataclass(frozen=True)
class Scatter:
    """The variance of a kind's log odds between batches, beyond that of counting."""

    variance: float
    freedom: float  # degrees of it


def counts_by_batch(
    batches: Categories, groups: Groups, group: int, clusters: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The group's rows and the others' in each batch: exact for whole clusters, else from the sample."""
    (codes, cell_clusters), counts = batches.table.codes, batches.table.counts
    own, count, n_clusters = groups.codes == group, len(batches.names), cell_clusters.max() + 1
    sizes, shared = (np.bincount(clusters, groups.weights * rows, n_clusters) for rows in (1, own))
    whole = shared > sizes / 2
    totals = np.bincount(codes, counts, count)
    if groups.weights.max() > 1 and shared[whole].sum() >= _PURE * max(sizes[whole].sum(), shared.sum()):
        inside = np.bincount(codes, counts * whole[cell_clusters], count)
        return inside, totals - inside
    inside = np.bincount(batches.codes, groups.weights * own, count)
    weight = groups.design_weights[0, group]
    return inside / weight, np.maximum(totals - inside, 0) / weight


def scatter_of_others(batches: Categories, groups: Groups, group: int, clusters: np.ndarray) -> Scatter:
    """That of the median cluster among those apart from the group, from Pearson's chi-square."""
    (codes, cell_clusters), counts = batches.table.codes, batches.table.counts.astype(float)
    shared, sampled = (
        np.bincount(clusters, rows, cell_clusters.max() + 1) for rows in (groups.codes == group, None)
    )
    counts = np.where((shared < _APART * sampled)[cell_clusters], counts, 0)
    totals, sizes = np.bincount(codes, counts), np.bincount(cell_clusters, counts)
    n_batches, kept = np.count_nonzero(totals), np.flatnonzero(sizes)
    if n_batches < 2 or len(kept) < 2:
        return Scatter(0, 0)
    squares = np.bincount(cell_clusters, counts**2 / np.maximum(totals, 1)[codes])[kept]
    sizes, rest = sizes[kept], 1 - sizes[kept] / totals.sum()
    surplus = squares * totals.sum() / sizes - sizes - (n_batches - 1) * rest
    variances = surplus / (sizes * rest**2 * (1 - np.square(totals / totals.sum()).sum()))
    freedom = min(_MOST_FREEDOM, int(n_batches - 1) * (len(kept) - 1))
    return Scatter(_CAUTION * np.log1p(max(0, np.median(variances))), freedom)


def strata_of_batches(batches: Categories, patterns: Sequence[np.ndarray]) -> np.ndarray:
    """Batches that are alike in the patterns that take whole ones, as a line does. -1 if not sampled."""
    count = len(batches.names)
    strata, sampled = np.zeros(count, int), np.bincount(batches.codes, minlength=count)
    for pattern in patterns:
        if spread_within(pattern, batches.codes) < 0.5:
            strata = 2 * strata + (np.bincount(batches.codes, pattern, count) > sampled / 4)
    return np.where(sampled > 0, strata, -1) if strata.any() else strata


def outlying_batches(
    own: np.ndarray, others: np.ndarray, strata: np.ndarray, prior: Scatter, log_alpha: float
) -> np.ndarray:
    """The set's batches, those with the most rows first. None, unless the set and one batch pass `log_alpha`.

    The usual odds and their scatter are those of the batches outside the set, so the two are fitted in turn.
    Batches that only make the long tail of the scatter drop out of the set as its estimate grows.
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
    found, usual = np.flatnonzero(members), known & ~members
    if chances.min() >= np.exp(log_alpha) / len(own):
        return np.zeros(0, int)
    rest = Scatter(scatter, max(0, usual.sum() - len(np.unique(strata[usual]))))
    # Under the null hypothesis, so that a batch which holds nothing but the kind is not the least certain.
    expected_others = (own + others)[found] * others.sum() / (own + others).sum()
    if _log_p_of_set(own[found], expected_others, due[found], len(own), rest, prior) > log_alpha:
        return np.zeros(0, int)
    return found[np.argsort(-own[found], kind="stable")]


def _log_p_of_set(
    own: np.ndarray, others: np.ndarray, due: np.ndarray, n_batches: int, rest: Scatter, prior: Scatter
) -> float:
    """A t test of the set against the rest, with Bonferroni's allowance for all sets that there are.

    Among few batches, the lowest often agree by chance, and then all others seem to stand out. The better of
    two tests counts: by the rest's own scatter, and by that pooled with the other kinds'.
    """
    size, gap = len(own), np.log((own + 0.5) / (due + 0.5)).mean()
    counting = np.mean(1 / (own + 0.5) + 1 / (others + 0.5)) / size
    chance = 1.0
    for parts in ([rest], [rest, prior]):
        if freedom := sum(part.freedom for part in parts):
            variance = sum(part.variance * part.freedom for part in parts) / freedom
            error = np.sqrt(counting + variance * (1 / size + 1 / max(1, n_batches - size)))
            chance = min(chance, special.stdtr(freedom, -gap / error))
    # Each size has a share of 1 / (size * (size + 1)), and these add up to 1.
    sets = np.log(size * (size + 1) / (n_batches + 1)) - special.betaln(size + 1, n_batches - size + 1)
    return float(np.log(2 * chance) + sets) if chance else -np.inf
