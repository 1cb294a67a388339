"""The C index from sampled pairs.

With a and b the distances at which S_min and S_max end, S - S_min sums how far pairs within
clusters lie above a and pairs between clusters below it; S_max - S does the like about b. Both are
plain means over pairs, and to first order an error in a or b does not move them.

Pairs that share a row are not independent. So the sampled rows are split into disjoint groups,
each group draws its own pairs, and the interval comes from the spread of the groups.
"""

import bisect
from dataclasses import dataclass
from typing import Any

import numpy as np

from bigclust.data.preparation import distance_from_squared
from bigclust.data.randomness import generator
from bigclust.engine.executor import Executor, threads_here
from bigclust.kernels.distances.tile import pair_distances
from bigclust.validity.sampling import DrawByCluster, StratifiedSample
from bigclust.validity.score import estimated, undefined
from bigclust.validity.validation import ONE_CLUSTER, Computation, IndexResult, Validation

NO_PAIRS = undefined("no cluster has two rows")
ALL_PAIRS_EQUAL = undefined("all distances are equal")
_GROUPS, _T95 = 24, 2.069  # Student's t for 23 degrees of freedom
_FIRST_PAIRS, _MOST_PAIRS = 1 << 12, 1 << 16  # of each kind, in each group. By the last, rows set the error.
_SAMPLE_ROWS = 1 << 18  # ten thousand to a group, so that few pairs share a row
_SAMPLE_BYTES = 48 << 20  # The sample is joined on one worker.
_MOST_SAMPLES = 64  # Each is a read. After these, the note says that the precision was not reached.


def count_pairs(sizes: np.ndarray) -> int:
    return sum(size * (size - 1) // 2 for size in sizes.tolist())


@dataclass
class _Excesses:
    """S - S_min and S_max - S for each group, per pair of rows."""

    above_least: np.ndarray
    below_most: np.ndarray
    pairs: int

    def estimate(self) -> tuple[float, float]:
        whole = self.above_least + self.below_most
        if not whole.any():
            return np.nan, 0
        value = self.above_least.sum() / whole.sum()
        error = (self.above_least - value * whole).std(ddof=1) / whole.mean() / len(whole) ** 0.5
        # Pairs that are out of order can be too rare for any to have been drawn.
        return value, np.hypot(_T95 * error, 3 / self.pairs)

    def __add__(self, other: "_Excesses") -> "_Excesses":
        both = [
            np.concatenate(pair)
            for pair in zip(*((side.above_least, side.below_most) for side in (self, other)), strict=True)
        ]
        return _Excesses(both[0], both[1], self.pairs + other.pairs)


class _Groups:
    """One labelling's sample in groups. A cluster that was sampled whole is no matter of chance, so
    every group shares it."""

    def __init__(self, sample: StratifiedSample, number: int, sizes: np.ndarray, metric: str) -> None:
        counted = sample.by_key[sample.counted[sample.by_key, number]]
        labels = sample.labels[counted, number]
        self.order = counted[np.argsort(labels.astype(np.uint16), kind="stable")]
        self.counts = np.bincount(labels, minlength=len(sizes))
        self.values, self.metric = sample.values, metric
        self.shared = (self.counts == sizes) | (self.counts < 2 * _GROUPS)
        self.sizes = np.where(self.counts > 0, sizes, 0).astype(float)

    def distances(self, group: int, pairs: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Of pairs drawn evenly from those within clusters, and from those between."""
        counts = np.where(self.shared, self.counts, self.counts // _GROUPS)
        starts = np.cumsum(self.counts) - self.counts + np.where(self.shared, 0, group * counts)
        sizes, ends = self.sizes, np.cumsum(self.sizes)

        def clusters(amounts: np.ndarray) -> np.ndarray:
            marks = (np.arange(pairs) + random.random()) / pairs * amounts.sum()
            present = np.flatnonzero(amounts)
            borders = np.searchsorted(marks, np.cumsum(amounts[present])[:-1])
            return np.repeat(present, np.diff(borders, prepend=0, append=pairs))

        def place(among: np.ndarray) -> np.ndarray:
            return (random.random(pairs) * among).astype(np.intp)

        def measured(left: np.ndarray, right: np.ndarray) -> np.ndarray:
            squares = pair_distances(self.values, self.order[left], self.values, self.order[right])
            return distance_from_squared(squares, self.metric)

        home = clusters(sizes * (sizes - 1) * (counts > 1))
        first = place(counts[home])
        second = (first + 1 + place(counts[home] - 1)) % counts[home]
        within = measured(starts[home] + first, starts[home] + second)
        home = clusters(sizes * (ends[-1] - sizes))
        partner = place(ends[-1] - sizes[home])  # a row number among the other clusters' rows
        away = np.searchsorted(
            ends, partner + np.where(partner >= (ends - sizes)[home], sizes[home], 0), side="right"
        )
        return within, measured(starts[home] + place(counts[home]), starts[away] + place(counts[away]))


def _crossing(within: np.ndarray, between: np.ndarray, share: float) -> float:
    """Where the weight of `within` pairs above equals that of `between` pairs below. Both are sorted."""

    def is_past(distance: float) -> bool:
        above = len(within) - np.searchsorted(within, distance, side="right")
        return bool((1 - share) * np.searchsorted(between, distance, side="right") >= share * above)

    firsts = [(side, bisect.bisect_left(side, True, key=is_past)) for side in (within, between)]
    return min(side[at] for side, at in firsts if at < len(side))


def _excesses(
    sample: StratifiedSample,
    number: int,
    sizes: np.ndarray,
    metric: str,
    precision: float,
    seed: int,
    attempt: int,
) -> Any:
    if np.count_nonzero(sizes) < 2 or not count_pairs(sizes):
        return None
    share = count_pairs(sizes) / count_pairs(sizes.sum(keepdims=True))
    groups, random = _Groups(sample, number, sizes, metric), generator(seed, "pairs", attempt)
    pairs, before = _FIRST_PAIRS, np.inf
    while True:
        within, between = np.stack(
            [groups.distances(group, pairs, random) for group in range(_GROUPS)], axis=1
        )
        inside, across = np.sort(within, axis=None), np.sort(between, axis=None)
        low, high = _crossing(inside, across, share), -_crossing(-inside[::-1], -across[::-1], share)
        result = _Excesses(
            share * np.maximum(within - low, 0).mean(axis=1)
            + (1 - share) * np.maximum(low - between, 0).mean(axis=1),
            share * np.maximum(high - within, 0).mean(axis=1)
            + (1 - share) * np.maximum(between - high, 0).mean(axis=1),
            within.size,
        )
        # Stopping well inside the precision keeps a chance narrow interval from ending the search.
        # And once the rows rather than the pairs set the error, more pairs are of no use.
        half_width = result.estimate()[1]
        if (
            half_width <= 0.7 * precision
            or half_width > max(0.75 * before, precision)
            or pairs >= _MOST_PAIRS
        ):
            return result
        pairs, before = 4 * pairs, half_width


class _SamplePairs(DrawByCluster):
    def __init__(self, validation: Validation, precision: float, attempt: int) -> None:
        size = min(_SAMPLE_ROWS, _SAMPLE_BYTES // validation.rows.row_bytes)
        # A small cluster is in most of the pairs between clusters, so it needs more than its share of rows.
        floor = max(4 * _GROUPS, size // (2 * max(len(moments.used) for moments in validation.moments)))
        super().__init__(validation, f"C index {attempt}", size, floor)
        self.settings = validation.rows.metric, precision, validation.options.seed, attempt

    def finish(self, whole: list[StratifiedSample]) -> list[_Excesses | None]:
        sample = super().finish(whole)
        calls = [(sample, number, sizes, *self.settings) for number, sizes in enumerate(self.sizes)]
        return (threads_here() if len(calls) > 1 else Executor()).map("C index", _excesses, calls)


def estimate_c_index(validation: Validation) -> Computation:
    precision = validation.precision("c_index")
    (results,) = yield [_SamplePairs(validation, precision, 0)]
    for attempt in range(1, _MOST_SAMPLES):
        if all(result is None or result.estimate()[1] <= precision for result in results):
            break
        (more,) = yield [_SamplePairs(validation, precision, attempt)]
        results = [old and old + new for old, new in zip(results, more, strict=True)]
    findings = []
    for moments, result in zip(validation.moments, results, strict=True):
        if result is None:
            findings.append(IndexResult(ONE_CLUSTER if len(moments.used) < 2 else NO_PAIRS))
            continue
        value, half_width = result.estimate()
        note = f"from {2 * result.pairs:,} sampled pairs"
        if half_width > precision:
            note += ", short of the precision asked for"
        findings.append(
            IndexResult(ALL_PAIRS_EQUAL if np.isnan(value) else estimated(value, half_width, 0, note))
        )
    return findings
