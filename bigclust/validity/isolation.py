"""Isolation: the share of a row's nearest neighbours that are in its own cluster.

An estimate samples the queries but searches all rows: among fewer rows, neighbours lie farther
off and cross borders more often, which would bias it.
"""

from functools import partial
from typing import Any

import numpy as np

from bigclust.data.randomness import generator
from bigclust.engine.sampling import bottom_k
from bigclust.kmeans.lloyd import rough_centres
from bigclust.neighbours.exact import Found, Nearest
from bigclust.neighbours.inverted_lists import NearestInLists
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
from bigclust.validity.score import estimated, exactly, undefined
from bigclust.validity.study import Finding, Plan, Study

_PILOT_ROWS = 1 << 14  # a search among so many costs little beside a read
_PILOT_QUERIES = 512  # enough for a rough variance
_LISTS = 96  # whole panels. More would rule out more rows, but each row meets every centre.


def own_shares(labels: np.ndarray, found: Found) -> np.ndarray:
    """Queries by labellings."""
    return (found.labels == labels[:, None, :]).mean(axis=1)


class _Shares(NearestInLists):
    def finish(self, whole: Found) -> np.ndarray:
        return own_shares(self.queries.labels, whole)


class _SharesByCluster(Nearest):
    def __init__(self, count: int, starts: np.ndarray) -> None:
        super().__init__(count)
        self.starts = starts

    def finalise(self, queries: Points, findings: Found) -> np.ndarray:
        matches = (findings.labels == queries.labels[:, None, :]).sum(axis=1)
        return np.bincount(
            (queries.labels + self.starts[:-1]).ravel(), matches.ravel(), self.starts[-1]
        ).astype(float)


class _DrawAfterPilot(DrawByCluster):
    """As many queries as the precision needs, going by a pilot search, and centres for inverted lists."""

    def __init__(self, study: Study, precision: float, at_least: float) -> None:
        self.most = max(
            FEWEST_QUERIES, 0.25 * (Z95 / precision) ** 2, at_least
        )  # A share's variance is at most 1/4.
        self.size = max(self.most, _PILOT_ROWS)
        super().__init__(study, "isolation", self.size)
        self.count, self.precision, self.at_least = study.options.n_neighbors, precision, at_least

    def finish(self, whole: list[StratifiedSample]) -> Any:
        sample: StratifiedSample = super().finish(whole)
        pilot = sample.take(np.sort(bottom_k(sample.keys, _PILOT_QUERIES)))
        shares = own_shares(
            pilot.labels, *scan_block([Nearest(self.count)], pilot, sample, "euclidean", [None])
        )
        needed = 1.25 * sample_growth(shares.var(axis=0), self.precision)
        size = min(self.most, max(needed, FEWEST_QUERIES, self.at_least))
        return sample.thinned(self.rate / self.size * size), rough_centres(
            sample.values, _LISTS, generator(0, "cells")
        )


def isolation(study: Study) -> Plan:
    count, all_sizes = study.options.n_neighbors, [moments.sizes for moments in study.moments]
    if study.n_rows <= count:
        return [
            Finding(undefined(f"{count} neighbours need more than {study.n_rows} rows")) for _ in all_sizes
        ]
    if study.is_exact:
        starts = study.distance_sums.starts
        (matches,) = yield [_SharesByCluster(count, starts)]
        return [
            Finding(exactly(own.sum() / (count * study.n_rows)), own / (count * np.maximum(sizes, 1)))
            for own, sizes in zip(np.split(matches, starts[1:-1]), all_sizes, strict=True)
        ]
    precision, at_least = study.precision("isolation"), 0.0
    while True:
        ((queries, centres),) = yield [_DrawAfterPilot(study, precision, at_least)]
        most = max(1, (1 << 22) // (count * (4 + len(all_sizes))))
        shares, _ = yield from scanned(partial(_Shares, centres, count, study.labellings), queries, most)
        strata = [
            StratumSums.of_sample(shares[:, n], queries, n, len(sizes)) for n, sizes in enumerate(all_sizes)
        ]
        estimates = [stratum.estimate(sizes) for stratum, sizes in zip(strata, all_sizes, strict=True)]
        if (factor := sample_growth([variance for _, variance in estimates], precision)) <= 1:
            break
        at_least = 1.3 * factor * max(len(queries), at_least)
    note = f"from {len(queries):,} sampled rows, each searched among all"
    return [
        Finding(estimated(value, Z95 * variance**0.5, 0, note), stratum.means)
        for (value, variance), stratum in zip(estimates, strata, strict=True)
    ]
