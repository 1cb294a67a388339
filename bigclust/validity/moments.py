"""Each cluster's size and mean, from one read, and its spread about that mean, from another."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bigclust.data.block import Block, Labelling
from bigclust.engine.statistic import Statistic, added
from bigclust.kernels.pairs import squares_from_means
from bigclust.kernels.sums import NO_WEIGHTS, add_rows, empty_sums
from bigclust.kernels.tile import padded
from bigclust.neighbours.scan import Points


@dataclass
class Moments:
    """Sums are of offsets from one of the cluster's own rows, so a large offset costs no precision."""

    sizes: np.ndarray
    origins: np.ndarray  # padded, like the next
    offsets: np.ndarray
    n_columns: int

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


class MeasureMoments(Statistic[Moments]):
    def __init__(self, labelling: Labelling) -> None:
        self.labelling = labelling

    def measure(self, block: Block) -> Moments:
        labels, k = self.labelling.labels(block), self.labelling.n_clusters
        member = np.zeros(k + 1, np.intp)  # The last entry takes the rows labelled -1.
        member[labels] = np.arange(len(labels))
        origins = block.values[member[:k]] if len(block) else np.zeros((k, block.values.shape[1]))
        sums = empty_sums(padded(origins, np.float64))
        add_rows(block.values, labels, NO_WEIGHTS, sums)
        return Moments(sums.weights.astype(np.int64), sums.origins, sums.offsets, block.values.shape[1])

    def merge(self, parts: Sequence[Moments]) -> Moments:
        origins = parts[0].origins.copy()
        for part in parts:
            origins[part.sizes > 0] = part.origins[part.sizes > 0]
        offsets = added([part.offsets + part.sizes[:, None] * (part.origins - origins) for part in parts])
        return Moments(added([part.sizes for part in parts]), origins, offsets, parts[0].n_columns)


@dataclass
class Spread:
    """For each cluster, its rows' distances from the mean: their sum, that of their squares, the largest."""

    distances: np.ndarray
    squares: np.ndarray
    radii: np.ndarray


class MeasureSpread(Statistic[Spread]):
    def __init__(self, labelling: Labelling, moments: Moments) -> None:
        self.labelling, self.moments = labelling, moments

    def measure(self, block: Block) -> Spread:
        points, k = Points.of(block, [self.labelling]), self.labelling.n_clusters
        squares = self.moments.squares(points.values, points.labels[:, 0])
        labels, distances, radii = points.labels[:, 0].astype(np.intp), np.sqrt(squares), np.zeros(k)
        np.maximum.at(radii, labels, distances)
        return Spread(
            np.bincount(labels, distances, k).astype(float),
            np.bincount(labels, squares, k).astype(float),
            radii,
        )

    def merge(self, parts: Sequence[Spread]) -> Spread:
        whole = added(parts)
        whole.radii = np.max([part.radii for part in parts], axis=0)
        return whole
