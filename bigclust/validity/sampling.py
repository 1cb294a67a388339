"""Stratified samples, in which even the smallest cluster is present, and means estimated from them."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bigclust.data.block import Block
from bigclust.engine.sampling import bottom_k_by_group
from bigclust.engine.statistic import Collection, Statistic, joined
from bigclust.kernels.indices.candidates import mark_drawn
from bigclust.neighbours.scan import Points
from bigclust.validity.moments import first_clusters
from bigclust.validity.validation import Validation

Z95 = 1.96  # standard errors in half a 95% interval
FEWEST_QUERIES = 1000  # enough for a skewed share's mean to be near normal
# The most that the clusters' own few may add to a sample, unless there are thousands of clusters.
_FLOOR_ROWS = 4096


@dataclass
class StratifiedSample(Points):
    """Within any cluster, the rows with random `keys` below a limit are a simple random sample.

    `counted` says, for each labelling, which rows form its sample; the rest serve other labellings.
    """

    keys: np.ndarray
    counted: np.ndarray

    @cached_property
    def by_key(self) -> np.ndarray:
        """The positions, lowest key first."""
        return np.argsort(self.keys)

    def thinned(self, rate: float) -> "StratifiedSample":
        """The rows with keys up to `rate`, and a bottom-k sample of a few from each cluster."""
        counted = np.empty_like(self.counted)
        for number, labels in enumerate(self.labels.T):
            wanted = self.keys <= rate
            few = int(np.clip(_FLOOR_ROWS // (labels.max() + 1), 2, 16))
            wanted[bottom_k_by_group(self.keys, labels, few)] = True
            counted[:, number] = self.counted[:, number] & wanted
        kept = counted.any(axis=1)
        return StratifiedSample(
            self.values[kept], self.rows[kept], self.labels[kept], self.keys[kept], counted[kept]
        )


class DrawByCluster(Collection[StratifiedSample]):
    """About `size` rows, the same for every labelling, and more where a cluster would get under `floor`."""

    def __init__(self, validation: Validation, purpose: str, size: float, floor: int = 32) -> None:
        self.labellings, self.seed, self.purpose = validation.labellings, validation.options.seed, purpose
        self.sizes = [moments.sizes for moments in validation.moments]
        self.starts = first_clusters(validation.moments)
        self.rate = size / validation.n_rows
        self.rates = [np.maximum(self.rate, floor / np.maximum(sizes, 1)) for sizes in self.sizes]

    def pick(self, block: Block) -> StratifiedSample:
        points, keys = Points.of(block, self.labellings), block.uniform(self.seed, self.purpose)
        if len(points) < len(block):
            keys = keys[np.searchsorted(block.rows, points.rows)]
        drawn = keys <= self.rate
        for labels, rates in zip(points.labels.T, self.rates, strict=True):
            if rates.max() > self.rate:
                mark_drawn(keys, np.ascontiguousarray(labels), rates, drawn)
        chosen = np.flatnonzero(drawn)
        labels = points.labels[chosen]
        counted = keys[chosen, None] <= np.concatenate(self.rates)[labels + self.starts[:-1]]
        values = points.values.take(chosen, axis=0)
        return StratifiedSample(values, points.rows[chosen], labels, keys[chosen], counted)


@dataclass
class StratumSums:
    """For each cluster, how many values were seen, their sum, and the sum of their squares."""

    counts: np.ndarray
    sums: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, labels: np.ndarray, k: int) -> "StratumSums":
        counts, sums, squares = (np.bincount(labels, values**power, k).astype(float) for power in range(3))
        return cls(counts, sums, squares)

    @classmethod
    def of_sample(cls, values: np.ndarray, drawn: StratifiedSample, number: int, k: int) -> "StratumSums":
        counted = drawn.counted[:, number]
        return cls.of(values[counted], drawn.labels[counted, number], k)

    @property
    def means(self) -> np.ndarray:
        return self.sums / np.maximum(self.counts, 1)

    def estimate(self, sizes: np.ndarray) -> tuple[float, float]:
        """The mean over all rows, and the variance of that estimate."""
        shares, counts = sizes / sizes.sum(), np.maximum(self.counts, 1)
        unseen = 1 - self.counts / np.maximum(sizes, 1)
        variances = np.maximum(self.squares - self.sums * self.means, 0) / np.maximum(counts - 1, 1)
        # A sample can miss a rare kind of row altogether. This is the rule of three, over 1.96.
        rare = (1.53 * (shares * unseen / counts).max()) ** 2
        variance = (shares**2 * unseen * variances / counts).sum() + rare
        return float((shares * self.means).sum()), float(variance)


def scanned(
    search: Callable[[Points], Statistic[Any]], queries: Points, most: int, alongside: Sequence[Any] = ()
) -> Generator[Sequence[Any], list[Any], tuple[Any, list[Any]]]:
    """The search's result for all the queries, `most` of them to a read, and the results of `alongside`."""
    parts, others = [], []
    for first in range(0, len(queries), most):
        part, *others = yield [
            search(queries.take(np.arange(len(queries))[first : first + most])),
            *alongside,
        ]
        parts.append(part)
    return joined(parts), others


def sample_growth(variances: Sequence[float], precision: float) -> float:
    """By what factor a sample must grow for every interval to be within the precision; up to 1 if none."""
    return Z95**2 * max(variances) / precision**2
