"""Each cluster's size and mean, from one read, and its spread about that mean, from another."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bigclust.data.block import Block, Labelling
from bigclust.engine.statistic import Statistic, added
from bigclust.kernels.distances.tile import padded
from bigclust.kernels.kmeans.labellings import add_offsets, add_spreads, squares_from_means
from bigclust.kernels.kmeans.sums import pooled
from bigclust.neighbours.scan import Points


@dataclass
class Moments:
    """Sums are of offsets from one of the cluster's own rows, so a large offset costs no precision."""

    sizes: np.ndarray
    origins: np.ndarray  # padded, like the next
    offsets: np.ndarray
    n_columns: int

    @classmethod
    def of_parts(cls, clusters: np.ndarray, sizes: np.ndarray, means: np.ndarray) -> "Moments":
        """From the sizes and means of parts, and the cluster that each belongs to."""
        origins = padded(pooled(clusters, sizes.clip(1e-100), means)[1], np.float64)
        counts = np.bincount(clusters, sizes).astype(np.int64)
        return cls(counts, origins, np.zeros_like(origins), means.shape[1])

    @cached_property
    def used(self) -> np.ndarray:
        """The clusters that have rows."""
        return np.flatnonzero(self.sizes)

    @property
    def n_rows(self) -> int:
        return int(self.sizes.sum())

    @cached_property
    def shifts(self) -> np.ndarray:
        return self.offsets / np.maximum(self.sizes, 1)[:, None]

    @property
    def means(self) -> np.ndarray:
        return (self.origins + self.shifts)[:, : self.n_columns].copy()

    @cached_property
    def relative_means(self) -> np.ndarray:
        """The used clusters' means, all moved alike to keep their differences precise."""
        moved = self.origins - self.origins[self.sizes.argmax()] + self.shifts
        return np.ascontiguousarray(moved[self.used, : self.n_columns])

    @property
    def between(self) -> float:
        """The sum of squares between the clusters."""
        means, sizes = self.relative_means, self.sizes[self.used]
        return float((sizes * np.square(means - np.average(means, axis=0, weights=sizes)).sum(axis=1)).sum())

    def squares(self, values: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Each row's squared distance from its cluster's mean, in float64."""
        out = np.empty(len(values))
        squares_from_means(values, np.ascontiguousarray(labels), self.origins, self.shifts, out)
        return out

    def squares_of_centres(self, centres: np.ndarray) -> np.ndarray:
        """The same for a point of each cluster."""
        gaps = centres - self.origins[:, : self.n_columns] - self.shifts[:, : self.n_columns]
        return np.square(gaps).sum(axis=1)


def first_clusters(moments: Sequence[Moments]) -> np.ndarray:
    """With all labellings' clusters numbered end to end: each one's first, and the end of the last."""
    return np.cumsum([0, *(len(each.sizes) for each in moments)])


def by_labelling(points: Points) -> np.ndarray:
    """The labels as kernels take them: labellings by rows."""
    return np.ascontiguousarray(points.labels.T)


class MeasureMoments(Statistic[Moments]):
    """A list, with the moments of each labelling. Until the end their clusters lie end to end."""

    def __init__(self, labellings: Sequence[Labelling]) -> None:
        self.labellings = labellings
        self.starts = np.cumsum([0, *(labelling.n_clusters for labelling in labellings)])

    def measure(self, block: Block) -> Moments:
        points, zeros = Points.of(block, self.labellings), np.zeros((self.starts[-1], block.values.shape[1]))
        sums = np.zeros(len(zeros), np.int64), padded(zeros, np.float64), padded(zeros, np.float64)
        add_offsets(points.values, by_labelling(points), self.starts, *sums)
        return Moments(*sums, zeros.shape[1])

    def merge(self, parts: Sequence[Moments]) -> Moments:
        origins = parts[0].origins.copy()
        for part in parts:
            origins[part.sizes > 0] = part.origins[part.sizes > 0]
        offsets = added([part.offsets + part.sizes[:, None] * (part.origins - origins) for part in parts])
        return Moments(added([part.sizes for part in parts]), origins, offsets, parts[0].n_columns)

    def finish(self, whole: Moments) -> list[Moments]:
        return [
            Moments(whole.sizes[own], whole.origins[own], whole.offsets[own], whole.n_columns)
            for own in map(slice, self.starts, self.starts[1:])
        ]


@dataclass
class Spread:
    """For each cluster, its rows' distances from the mean: their sum, that of their squares, the largest."""

    distances: np.ndarray
    squares: np.ndarray
    radii: np.ndarray


class MeasureSpreads(Statistic[np.ndarray]):
    """A list, with the `Spread` of each labelling."""

    def __init__(self, labellings: Sequence[Labelling], moments: Sequence[Moments]) -> None:
        self.labellings, self.starts = labellings, first_clusters(moments)
        self.origins = padded(np.concatenate([each.origins for each in moments]), np.float64)
        self.shifts = padded(np.concatenate([each.shifts for each in moments]), np.float64)

    def measure(self, block: Block) -> np.ndarray:
        points, spreads = Points.of(block, self.labellings), np.zeros((self.starts[-1], 3))
        add_spreads(points.values, by_labelling(points), self.starts, self.origins, self.shifts, spreads)
        return spreads

    def merge(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        return np.c_[added([part[:, :2] for part in parts]), np.max([part[:, 2] for part in parts], axis=0)]

    def finish(self, whole: np.ndarray) -> list[Spread]:
        return [Spread(*own.T.copy()) for own in np.split(whole, self.starts[1:-1])]
