"""The silhouette.

An estimate has two parts. A cheap control variate, from the clusters' means and variances, is
averaged over many rows. The silhouette of a few rows, each measured against millions, then corrects
it. The sum needs far fewer of the dear rows than they would alone. Under cosine the control is exact.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from bigclust.data.block import Block
from bigclust.engine.statistic import Statistic, added
from bigclust.kernels.distances.tile import pack, tiles
from bigclust.neighbours.scan import Points, scan_block
from bigclust.validity.distance_sums import DistanceSums, nearest_other, silhouettes
from bigclust.validity.moments import Moments, Spread
from bigclust.validity.sampling import (
    FEWEST_QUERIES,
    Z95,
    DrawByCluster,
    StratifiedSample,
    StratumSums,
    sample_growth,
    scanned,
)
from bigclust.validity.score import estimated, exactly, undefined
from bigclust.validity.validation import ALL_EQUAL, ONE_CLUSTER, Computation, IndexResult, Validation

_FIRST_PRECISION = 0.005  # The fewest queries usually reach this, so only a finer one starts with more.
_CONTROLS_PER_QUERY = 128  # rows: they are cheap, so their error should be the small part
# Rows to measure against, in all and from each cluster. Their error is then far below the queries'.
_REFERENCES_PER_QUERY, _FLOOR_PER_QUERY = 2000, 16
_ENTRIES_AT_ONCE = 1 << 18  # rows times clusters, which stay in the cache


class _ControlVariate:
    """The silhouette if a mean distance were the root of the mean squared distance."""

    def __init__(self, moments: Moments, spread: Spread, metric: str, dtype: np.dtype) -> None:
        self.sizes, self.metric = moments.sizes, metric
        self.variances = np.where(self.sizes > 0, spread.squares / np.maximum(self.sizes, 1), np.inf)
        self.panels = pack(moments.means.astype(dtype))

    def mean_squares(self, values: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Rows by clusters, over the other rows. An empty cluster is infinitely far."""
        means = np.empty((len(values), len(self.sizes)), values.dtype)
        for some, squares in tiles(values, self.panels):
            np.add(
                squares[:, : len(self.sizes)],
                self.variances.astype(values.dtype),
                out=means[some[0] : some[-1] + 1],
            )
        means[np.arange(len(labels)), labels] *= self.sizes[labels] / np.maximum(self.sizes[labels] - 1, 1)
        return means

    def __call__(self, values: np.ndarray, labels: np.ndarray) -> np.ndarray:
        both, step = np.empty((len(values), 2)), max(1, _ENTRIES_AT_ONCE // len(self.sizes))
        for some in (slice(first, first + step) for first in range(0, len(values), step)):
            means = self.mean_squares(values[some], labels[some])
            own = np.arange(len(means)), labels[some]
            both[some, 0], means[own] = means[own], np.inf
            both[some, 1] = means.min(axis=1)
        inside, outside = (both if self.metric == "cosine" else np.sqrt(both)).T
        return silhouettes(inside, outside, self.sizes[labels])


@dataclass
class _Distances:
    sums: np.ndarray  # clusters by queries
    counts: np.ndarray  # by cluster, of the rows that were met


@dataclass
class _Measured:
    """Queries by labellings."""

    silhouettes: np.ndarray
    rivals: np.ndarray
    own_errors: np.ndarray  # the standard error that the rows drawn from its own cluster give the silhouette
    rival_errors: np.ndarray


class _Measure(Statistic[_Distances]):
    """The queries against drawn rows. A row that a labelling does not count goes to a spare cluster."""

    def __init__(self, draw: DrawByCluster, controls: Sequence[_ControlVariate], queries: Points) -> None:
        self.draw, self.controls, self.queries = draw, controls, queries
        self.accumulator = DistanceSums([np.append(sizes, 0) for sizes in draw.sizes])

    def measure(self, block: Block) -> _Distances:
        drawn, starts = self.draw.pick(block), self.accumulator.starts
        labels = np.where(drawn.counted, drawn.labels, np.diff(starts) - 1).astype(np.int32)
        points = Points(drawn.values, drawn.rows, labels)
        (sums,) = scan_block([self.accumulator], self.queries, points, "euclidean", [None])
        return _Distances(sums, np.bincount((labels + starts[:-1]).ravel(), minlength=starts[-1]))

    def finish(self, whole: _Distances) -> _Measured:
        columns = [self._of_labelling(n, whole) for n in range(len(self.controls))]
        return _Measured(*(np.stack(column, axis=1) for column in zip(*columns, strict=True)))

    def _of_labelling(self, n: int, whole: _Distances) -> tuple[np.ndarray, ...]:
        control, labels, everyone = self.controls[n], self.queries.labels[:, n], np.arange(len(self.queries))
        sizes, own = control.sizes, slice(self.accumulator.starts[n], self.accumulator.starts[n + 1] - 1)
        counts = np.maximum(whole.counts[own], 1)
        inside, outside, rivals = nearest_other(whole.sums[own].T * (sizes / counts), labels, sizes)
        squares = control.mean_squares(self.queries.values, labels)
        unseen = 1 / counts - 1 / np.maximum(sizes, 1)
        with np.errstate(invalid="ignore"):  # There may be no other cluster, or no distance above zero.
            errors = [
                np.sqrt((squares[everyone, at] - means**2).clip(0) * unseen[at]) / np.maximum(inside, outside)
                for at, means in ((labels, inside), (rivals, outside))
            ]
        return silhouettes(inside, outside, sizes[labels]), rivals, *np.nan_to_num(errors)


class _SumControls(Statistic[list[StratumSums]]):
    def __init__(self, draw: DrawByCluster, controls: Sequence[_ControlVariate]) -> None:
        self.draw, self.controls = draw, controls

    def measure(self, block: Block) -> list[StratumSums]:
        drawn = self.draw.pick(block)
        return [
            StratumSums.of_sample(control(drawn.values, drawn.labels[:, n]), drawn, n, len(control.sizes))
            for n, control in enumerate(self.controls)
        ]

    def merge(self, parts: Sequence[list[StratumSums]]) -> list[StratumSums]:
        return [added(own) for own in zip(*parts, strict=True)]


class _DrawThinned(DrawByCluster):
    def finish(self, whole: list[StratifiedSample]) -> StratifiedSample:
        return super().finish(whole).thinned(self.rate)


def silhouette(validation: Validation) -> Computation:
    results = yield from _exact(validation) if validation.is_exact else _estimate(validation)
    (spreads,) = yield [validation.measure_spreads]
    for number, (moments, spread) in enumerate(zip(validation.moments, spreads, strict=True)):
        if len(moments.used) < 2:
            results[number] = IndexResult(ONE_CLUSTER)
        elif not moments.between and not spread.squares.any():
            results[number] = IndexResult(undefined(ALL_EQUAL))
    return results


def _exact(validation: Validation) -> Computation:
    (sums,) = yield [validation.distance_sums]
    return [
        IndexResult(exactly(own.sum() / validation.n_rows), own / np.maximum(moments.sizes, 1))
        for own, moments in zip(
            np.split(sums.silhouettes, validation.distance_sums.starts[1:-1]), validation.moments, strict=True
        )
    ]


def _estimate(validation: Validation) -> Computation:
    precision, is_cosine = validation.precision("silhouette"), validation.rows.metric == "cosine"
    size = FEWEST_QUERIES * max(1, (_FIRST_PRECISION / precision) ** 2 / 2)
    while True:
        queries, spreads = yield [
            _DrawThinned(validation, "silhouette", 1.25 * size),
            validation.measure_spreads,
        ]
        controls = [
            _ControlVariate(*pair, validation.rows.metric, validation.rows.dtype)
            for pair in zip(validation.moments, spreads, strict=True)
        ]
        # The purpose seeds the sample, so renaming it would change results.
        many = _SumControls(DrawByCluster(validation, "stand-ins", _CONTROLS_PER_QUERY * size), controls)
        if is_cosine:
            (strata,) = yield [many]
        else:
            draw = DrawByCluster(
                validation, "references", _REFERENCES_PER_QUERY * size, int(_FLOOR_PER_QUERY * size)
            )
            search, most = partial(_Measure, draw, controls), validation.distance_sums.most_given_queries
            measured, (strata,) = yield from scanned(search, queries, most, [many])
        results, variances = [], []
        for n, (control, rough) in enumerate(zip(controls, strata, strict=True)):
            (value, variance), means = rough.estimate(control.sizes), rough.means
            note = f"from {rough.counts.sum():,.0f} sampled rows"
            if not is_cosine:
                errors = measured.silhouettes[:, n] - control(queries.values, queries.labels[:, n])
                fine = StratumSums.of_sample(errors, queries, n, len(control.sizes))
                value, variance = np.add((value, variance), fine.estimate(control.sizes))
                variance += _variance_from_references(measured, queries, n, control.sizes)
                met = "all" if draw.rate >= 1 else f"{draw.rate * validation.n_rows:,.0f} or more"
                means = means + fine.means
                note = f"from {len(queries):,} sampled rows, each measured against {met}"
            results.append(IndexResult(estimated(value, Z95 * variance**0.5, -1, note), means.clip(-1, 1)))
            variances.append(variance)
        if (factor := sample_growth(variances, precision)) <= 1:
            return results
        size *= 1.3 * factor


def _variance_from_references(
    measured: _Measured, queries: StratifiedSample, n: int, sizes: np.ndarray
) -> float:
    """At most: as if a cluster's sample misled all the queries in the same direction."""
    counted, k = queries.counted[:, n], len(sizes)
    labels = queries.labels[counted, n]
    weights = (sizes / sizes.sum() / np.maximum(np.bincount(labels, minlength=k), 1))[labels]
    as_own = np.bincount(labels, weights * measured.own_errors[counted, n], k)
    as_rival = np.bincount(measured.rivals[counted, n], weights * measured.rival_errors[counted, n], k)
    return float(np.square(as_own + as_rival).sum())
