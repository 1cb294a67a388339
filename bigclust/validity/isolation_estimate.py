"""Isolation from sampled queries.

They are searched among all rows: among fewer, neighbours lie farther off and cross borders more often,
which would bias it. A sample bounds how far each query's neighbours lie. Two points are at least as far
apart as they are along the axis between two centres, which rules out most pairs and misses no neighbour.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from bigclust.data.block import Block, Labelling
from bigclust.data.randomness import generator
from bigclust.engine.sampling import bottom_k
from bigclust.engine.statistic import Statistic
from bigclust.kernels.distances.tile import lane_count, pack, squared_distances, tolerance
from bigclust.kernels.distances.top_k import TopK
from bigclust.kernels.neighbours.query_lists import QueryLists, search_query_lists
from bigclust.kmeans.lloyd import rough_centres
from bigclust.neighbours.exact import Found, Nearest, begin_search, found_among, positions_among
from bigclust.neighbours.scan import Points, scan_block
from bigclust.validity.sampling import (
    FEWEST_QUERIES,
    Z95,
    DrawByCluster,
    StratifiedSample,
    StratumSums,
    sample_growth,
    scanned,
)
from bigclust.validity.score import estimated
from bigclust.validity.validation import Computation, IndexResult, Validation

_PILOT_ROWS = 1 << 14  # a search among so many costs little beside a read
_PILOT_QUERIES = 512  # enough for a rough variance
_LISTS = 96  # whole panels. More would rule out more rows, but each row meets every centre.
_MOST_MEANS = 256  # A labelling's own means may serve as centres if they are no more.
_TRIAL_ROWS = 2048  # enough to tell which centres rule out more
_BOUNDING_SHARE = 1 / 16  # of the rows at most, since their own search rules nothing out
_BOUNDING_BYTES = 12 << 20  # about a block, so that the bounds are as tight as any block could make them
_MOST_PLACES = 1 << 22  # in the shortlists of one read, in words of 4 bytes


def own_shares(labels: np.ndarray, found: Found) -> np.ndarray:
    """Queries by labellings."""
    return (found.labels == labels[:, None, :]).mean(axis=1)


@dataclass
class _Pilot:
    queries: StratifiedSample
    limits: np.ndarray  # for each query, a squared distance within which it has enough neighbours
    centres: np.ndarray


class _DrawQueries(DrawByCluster):
    """As many queries as the precision needs, going by a pilot search."""

    def __init__(self, validation: Validation, precision: float, at_least: float) -> None:
        # A share's variance is at most 1/4.
        self.most = max(FEWEST_QUERIES, 0.25 * (Z95 / precision) ** 2, at_least)
        self.n_rows, self.precision, self.at_least = validation.n_rows, precision, at_least
        self.count, first = validation.options.n_neighbors, validation.moments[0]
        self.means = first.means[first.used] if len(first.used) <= _MOST_MEANS else None
        self.bounding = min(_BOUNDING_SHARE * self.n_rows, _BOUNDING_BYTES / validation.rows.row_bytes)
        super().__init__(validation, "isolation", max(self.most, _PILOT_ROWS, self.bounding))

    def finish(self, whole: list[StratifiedSample]) -> _Pilot:
        drawn: StratifiedSample = super().finish(whole)
        sample = drawn.thinned(max(self.most, _PILOT_ROWS) / self.n_rows)
        first = sample.take(np.sort(bottom_k(sample.keys, _PILOT_QUERIES)))
        shares = own_shares(first.labels, self._nearest(first, sample))
        needed = 1.25 * sample_growth(shares.var(axis=0), self.precision)
        queries = sample.thinned(min(self.most, max(needed, FEWEST_QUERIES, self.at_least)) / self.n_rows)
        bounding = drawn.take(np.flatnonzero(drawn.keys <= self.bounding / self.n_rows))
        limits = self._nearest(queries, bounding).squares[:, -1]
        choices = [rough_centres(sample.values, _LISTS, generator(0, "cells"))]
        if self.means is not None:  # Where clusters are the data's real groups, their means do far better.
            choices.append(self.means.astype(sample.values.dtype))
        trial = sample.values[bottom_k(sample.keys, _TRIAL_ROWS)]
        work = [NearestToQueries(queries, limits, centres, self.count, []).work(trial) for centres in choices]
        return _Pilot(queries, limits, choices[np.argmin(work)])

    def _nearest(self, queries: Points, among: Points) -> Found:
        return scan_block([Nearest(self.count)], queries, among, "euclidean", [None])[0]


class NearestToQueries(Statistic[Found]):
    """The queries' nearest among all rows, which lie within the squared distances `limits`.

    Any `centres` give the same answer. Those of a k-means give it soonest.
    """

    def __init__(
        self,
        queries: Points,
        limits: np.ndarray,
        centres: np.ndarray,
        count: int,
        labellings: Sequence[Labelling],
    ) -> None:
        self.centres, self.count, self.labellings = centres, count, labellings
        slack, width = 2 * float(tolerance(centres)), lane_count(centres.dtype)
        self.limits = np.minimum(limits * (1 + slack), np.finfo(centres.dtype).max)
        squares = squared_distances(queries.values, centres).astype(float)
        homes = squares.argmin(axis=1)
        sizes, order = np.bincount(homes, minlength=len(centres)), np.argsort(homes, kind="stable")
        edges = np.r_[0, np.cumsum(-(-sizes // width))]
        self.lanes = np.empty(len(queries), np.intp)
        self.lanes[order] = np.arange(len(order)) + np.repeat(
            edges[:-1] * width - sizes.cumsum() + sizes, sizes
        )
        members = np.full(edges[-1] * width, -1, np.int32)
        members[self.lanes] = np.arange(len(queries))
        # The difference of the squared distances to two centres has a slope of twice their distance.
        slopes = 2 * np.sqrt(squared_distances(centres, centres), dtype=float) * (1 + slack)
        excesses = np.full((len(centres), len(centres) + -len(centres) % width), np.nan, centres.dtype)
        for home in np.flatnonzero(sizes):
            own = homes == home
            at_queries = squares[own, home, None] * (1 + slack) - squares[own] * (1 - slack)
            with np.errstate(over="ignore"):  # A query may have no limit.
                excesses[:, home] = (at_queries + np.sqrt(self.limits[own, None]) * slopes[home]).max(axis=0)
        panels = pack(queries.values, members)
        self.lists = QueryLists(
            queries.values[members], queries.rows[members], panels, edges, pack(centres), excesses
        )

    def work(self, values: np.ndarray) -> float:
        """How many panels such a row meets on average, the centres' included."""
        squares = squared_distances(values, self.centres)
        excesses = self.lists.excesses[squares.argmin(axis=1), : len(self.centres)]
        visits = squares - squares.min(axis=1, keepdims=True) <= excesses
        return float((visits @ np.diff(self.lists.edges)).mean()) + len(self.lists.centres)

    def measure(self, block: Block) -> Found:
        points, limits = Points.of(block, self.labellings), np.full(len(self.lists.values), -1.0)
        limits[self.lanes] = self.limits
        own, loose = positions_among(points.rows, self.lists.rows), 1 + 2 * float(tolerance(self.centres))
        search = begin_search(self.lists.values, own, self.count, limits, loose)
        search_query_lists(points.values, self.lists, search)
        best = TopK(*(array[self.lanes] for array in search.best))
        return found_among(best, points.rows, points.labels)

    def merge(self, parts: Sequence[Found]) -> Found:
        return Nearest(self.count).combine(parts)


class _Shares(NearestToQueries):
    def __init__(self, validation: Validation, pilot: _Pilot, queries: Points) -> None:
        limits = pilot.limits[np.searchsorted(pilot.queries.rows, queries.rows)]
        super().__init__(
            queries, limits, pilot.centres, validation.options.n_neighbors, validation.labellings
        )
        self.labels = queries.labels

    def finish(self, whole: Found) -> np.ndarray:
        return own_shares(self.labels, whole)


def estimate_isolation(validation: Validation) -> Computation:
    precision, at_least = validation.precision("isolation"), 0.0
    all_sizes = [moments.sizes for moments in validation.moments]
    most = max(1, _MOST_PLACES // (validation.options.n_neighbors * (4 + len(all_sizes))))
    while True:
        (pilot,) = yield [_DrawQueries(validation, precision, at_least)]
        queries = pilot.queries
        shares, _ = yield from scanned(partial(_Shares, validation, pilot), queries, most)
        strata = [
            StratumSums.of_sample(shares[:, n], queries, n, len(sizes)) for n, sizes in enumerate(all_sizes)
        ]
        estimates = [stratum.estimate(sizes) for stratum, sizes in zip(strata, all_sizes, strict=True)]
        if (factor := sample_growth([variance for _, variance in estimates], precision)) <= 1:
            break
        at_least = 1.3 * factor * max(len(queries), at_least)
    note = f"from {len(queries):,} sampled rows, each searched among all"
    return [
        IndexResult(estimated(value, Z95 * variance**0.5, 0, note), stratum.means)
        for (value, variance), stratum in zip(estimates, strata, strict=True)
    ]
