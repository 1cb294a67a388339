"""Samples of rows in which even the smallest cluster is present, and means estimated from them."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bigclust.data.block import Block
from bigclust.engine.statistic import Collection, Statistic, joined
from bigclust.neighbours.scan import Points
from bigclust.validity.study import Study

Z95 = 1.96
FEWEST_QUERIES = 1000


@dataclass
class Drawn(Points):
    """Within any cluster, the rows with `luck` below a limit are a simple random sample.

    `counted` says, for each labelling, which rows form its sample; the rest serve other labellings.
    """

    luck: np.ndarray
    counted: np.ndarray

    def thinned(self, rate: float) -> "Drawn":
        """The rows with luck up to `rate`, and the luckiest few of each cluster."""
        counted = np.empty_like(self.counted)
        for number, labels in enumerate(self.labels.T):
            order = np.lexsort((self.luck, labels))
            places = np.empty(len(self), np.intp)
            places[order] = np.arange(len(self)) - np.searchsorted(labels[order], labels[order])
            few = np.clip(4096 // (labels.max() + 1), 2, 16)
            counted[:, number] = self.counted[:, number] & ((self.luck <= rate) | (places < few))
        kept = counted.any(axis=1)
        return Drawn(self.values[kept], self.rows[kept], self.labels[kept], self.luck[kept], counted[kept])


class Draw(Collection[Drawn]):
    """About `size` rows, the same for every labelling, and more where a cluster would get under `floor`."""

    def __init__(self, study: Study, purpose: str, size: float, floor: int = 32) -> None:
        self.labellings, self.seed, self.purpose = study.labellings, study.seed, purpose
        self.sizes = [moments.sizes for moments in study.moments]
        self.rate = size / study.n_rows
        self.rates = [np.maximum(self.rate, floor / np.maximum(sizes, 1)) for sizes in self.sizes]

    def pick(self, block: Block) -> Drawn:
        points, luck = Points.of(block, self.labellings), block.uniform(self.seed, self.purpose)
        if len(points) < len(block):
            luck = luck[np.searchsorted(block.rows, points.rows)]
        maybe = np.flatnonzero(luck <= max(rates.max() for rates in self.rates))
        counted = np.stack(
            [luck[maybe] <= rates[points.labels[maybe, n]] for n, rates in enumerate(self.rates)], 1
        )
        chosen, counted = maybe[counted.any(axis=1)], counted[counted.any(axis=1)]
        return Drawn(
            points.values.take(chosen, axis=0),
            points.rows[chosen],
            points.labels[chosen],
            luck[chosen],
            counted,
        )


@dataclass
class Tally:
    """For each cluster, how many values were seen, their sum, and the sum of their squares."""

    counts: np.ndarray
    sums: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, labels: np.ndarray, k: int) -> "Tally":
        counts, sums, squares = (np.bincount(labels, values**power, k).astype(float) for power in range(3))
        return cls(counts, sums, squares)

    @classmethod
    def of_sample(cls, values: np.ndarray, drawn: Drawn, number: int, k: int) -> "Tally":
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
        # A sample can miss a rare kind of row altogether. This term leaves room for 3 in its size.
        rare = (1.53 * (shares * unseen / counts).max()) ** 2
        return float((shares * self.means).sum()), float(
            (shares**2 * unseen * variances / counts).sum() + rare
        )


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


def growth(variances: Sequence[float], precision: float) -> float:
    """By what factor a sample must grow for every interval to be within the precision; up to 1 if none."""
    return Z95**2 * max(variances) / precision**2
