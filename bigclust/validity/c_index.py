"""The C index, exactly.

A histogram of all distances, with their sum in each bin, gives S_min and S_max but for the two
bins in which they end. Further reads list the distinct values inside those bins. A list that
outgrows memory becomes a finer histogram, and the search goes on inside that.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bigclust.engine.statistic import added
from bigclust.kernels.indices.pairs import BIN_SHIFT, add_to_bins, take_from_bins
from bigclust.neighbours.scan import TILE_QUERIES, Accumulator, Points, TileReader
from bigclust.validity.c_index_estimate import ALL_PAIRS_EQUAL, NO_PAIRS, count_pairs, estimate_c_index
from bigclust.validity.score import exactly
from bigclust.validity.validation import ONE_CLUSTER, Computation, IndexResult, Validation

_BINS = 1 << 16  # 32 doublings of the distance, in 1 MB
_MOST_ENTRIES = 1 << 21  # 48 MB of keys, counts and sums
_BUFFER = 1 << 19  # values: several tiles


@dataclass
class _Histogram:
    """Distances by the leading bits of their float64 form, which sort as the distances do."""

    shift: int
    keys: np.ndarray
    counts: np.ndarray
    sums: np.ndarray


def _merged(parts: Sequence[_Histogram]) -> _Histogram:
    shift = max(part.shift for part in parts)
    keys = np.concatenate([part.keys >> shift - part.shift for part in parts])
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    while len(starts := np.flatnonzero(np.diff(keys, prepend=-1))) > _MOST_ENTRIES:
        shift, keys = shift + 4, keys >> 4
    counts = np.add.reduceat(np.concatenate([part.counts for part in parts])[order], starts)
    return _Histogram(
        shift,
        keys[starts],
        counts,
        np.add.reduceat(np.concatenate([part.sums for part in parts])[order], starts),
    )


class _OverPairs(Accumulator[Any]):
    triangular = True

    def __init__(self, lowest: int) -> None:
        self.lowest = lowest

    def combine(self, findings: Sequence[Any]) -> Any:
        return self.merge(findings)

    def finalise(self, queries: Points, findings: Any) -> Any:
        return findings


def _earlier_queries(queries: Points, points: Points) -> Callable[[np.ndarray, int], np.ndarray]:
    """For a tile's rows, how many of its queries come before each: every pair counts once."""
    earlier = np.searchsorted(queries.rows, points.rows)
    return lambda positions, first: np.minimum(earlier[positions] - first, TILE_QUERIES)


class _Bins(_OverPairs):
    def open(
        self, queries: Points, points: Points, before: Any
    ) -> tuple[TileReader, Callable[[], np.ndarray]]:
        bins, widths = np.zeros((_BINS, 2)), _earlier_queries(queries, points)

        def read(tile: np.ndarray, positions: np.ndarray, first: int) -> None:
            add_to_bins(tile, tile.view(np.int64), widths(positions, first), self.lowest, bins)

        return read, lambda: bins

    def merge(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        return added(parts)

    def finish(self, whole: np.ndarray) -> _Histogram:
        return _Histogram(
            BIN_SHIFT, np.arange(_BINS) + self.lowest, whole[:, 0].astype(np.int64), whole[:, 1]
        )


class _Inside(_OverPairs):
    """The distances in some bins of a histogram."""

    def __init__(self, lowest: int, shift: int, keys: np.ndarray, first_look: bool) -> None:
        super().__init__(lowest)
        self.shift, self.keys, self.first_look = shift, keys, first_look
        self.wanted = np.zeros(_BINS, np.uint8)
        self.wanted[np.maximum((keys << shift >> BIN_SHIFT) - lowest, 0)] = 1

    def open(
        self, queries: Points, points: Points, before: Any
    ) -> tuple[TileReader, Callable[[], _Histogram]]:
        taken, widths = np.empty(_BUFFER, np.int64), _earlier_queries(queries, points)
        found, filled = list[_Histogram](), 0

        def findings() -> _Histogram:
            bits = taken[:filled]
            keys, counts = np.unique(
                bits if self.first_look else bits[np.isin(bits >> self.shift, self.keys)], return_counts=True
            )
            return _merged([*found, _Histogram(0, keys, counts, keys.view(np.float64) * counts)])

        def read(tile: np.ndarray, positions: np.ndarray, first: int) -> None:
            nonlocal found, filled
            if filled + tile.size > len(taken):
                found, filled = [findings()], 0
            filled += take_from_bins(
                tile.view(np.int64), widths(positions, first), self.lowest, self.wanted, taken[filled:]
            )

        return read, findings

    def merge(self, parts: Sequence[_Histogram]) -> _Histogram:
        return _merged(parts)


@dataclass
class _Tail:
    """The sum of the `left` smallest or largest distances, as it is narrowed down."""

    left: int
    largest: bool
    total: float = 0.0
    low: int = 0  # The rest lies among the distances whose bits are from `low` to `high`.
    high: int = 2**63 - 1

    def narrow(self, histogram: _Histogram, open_below: bool) -> None:
        shift = histogram.shift
        inside = (histogram.keys >= self.low >> shift) & (histogram.keys <= self.high >> shift)
        order = np.flatnonzero(inside)[:: -1 if self.largest else 1]
        whole = int(np.searchsorted(np.cumsum(histogram.counts[order]), self.left, side="right"))
        self.total += histogram.sums[order[:whole]].sum()
        self.left -= int(histogram.counts[order[:whole]].sum())
        if self.left:
            key = int(histogram.keys[order[whole]])
            self.low, self.high = (
                0 if open_below and order[whole] == 0 else key << shift,
                (key + 1 << shift) - 1,
            )
            if shift == 0:
                self.total, self.left = self.total + self.left * np.int64(key).view(np.float64), 0


def _sum_tails(
    tails: list[_Tail], histogram: _Histogram, lowest: int
) -> Generator[Sequence[Any], list[Any], None]:
    first_look = True
    while True:
        for tail in tails:
            tail.narrow(histogram, open_below=first_look)
        if not (tails := [tail for tail in tails if tail.left]):
            return
        keys = np.unique([tail.high >> histogram.shift for tail in tails])
        (histogram,) = yield [_Inside(lowest, histogram.shift, keys, first_look)]
        first_look = False


def c_index(validation: Validation) -> Computation:
    if not validation.is_exact:
        return (yield from estimate_c_index(validation))
    ((spread, *_),) = yield [validation.measure_spreads]
    square = 4 * (
        validation.moments[0].between + spread.squares.sum()
    )  # Twice what any squared distance can be.
    lowest = (
        int(
            np.float64(square if validation.rows.metric == "cosine" else square**0.5).view(np.int64)
            >> BIN_SHIFT
        )
        - _BINS
        + 1
    )
    sums, histogram = yield [validation.distance_sums, _Bins(lowest := max(lowest, 0))]
    tails = [
        [_Tail(count_pairs(moments.sizes), largest) for largest in (False, True)]
        for moments in validation.moments
    ]
    yield from _sum_tails([tail for pair in tails for tail in pair if tail.left], histogram, lowest)
    findings = []
    for moments, within, (least, most) in zip(validation.moments, sums.within / 2, tails, strict=True):
        noise = 1e-14 * most.total  # The three sums were added up in different orders.
        if len(moments.used) < 2:
            findings.append(IndexResult(ONE_CLUSTER))
        elif most.total - least.total <= noise:
            findings.append(IndexResult(ALL_PAIRS_EQUAL if count_pairs(moments.sizes) else NO_PAIRS))
        else:
            excess = within - least.total if within - least.total > 1e-14 * within else 0
            findings.append(IndexResult(exactly(min(1, excess / (most.total - least.total)))))
    return findings
