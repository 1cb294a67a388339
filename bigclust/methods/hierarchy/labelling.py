"""A cut as a labelling: a row goes where its nearest micro-cluster or training row went."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bigclust.data.block import Block, Labelling
from bigclust.data.model import Model
from bigclust.kernels.distances.tile import pair_distances
from bigclust.kmeans.centres import FinalCentres
from bigclust.neighbours.exact import NOT_A_ROW, Nearest
from bigclust.neighbours.scan import Points, scan_block


def nearest_points(values: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's squared distance from the nearest point, and its position. Nothing is prepared."""
    queries = Points(values, np.full(len(values), NOT_A_ROW), np.empty((len(values), 0), np.int32))
    among = Points(points, np.arange(len(points)), np.empty((len(points), 0), np.int32))
    (found,) = scan_block([Nearest(1)], queries, among, "euclidean", [None])
    return found.squares[:, 0], found.rows[:, 0]


@dataclass(frozen=True, eq=False)
class _TrainingRows:
    """Labels a row with the nearest training row. One that is still in its old place needs no search."""

    values: np.ndarray
    rows: np.ndarray

    @property
    def n_clusters(self) -> int:
        return len(self.rows)

    def labels(self, block: Block) -> np.ndarray:
        def find() -> np.ndarray:
            nearest = np.searchsorted(self.rows, block.rows).clip(max=len(self.rows) - 1)
            new = np.flatnonzero((self.values[nearest] != block.values).any(axis=1))
            if len(new):
                nearest[new] = nearest_points(block.values.take(new, axis=0), self.values)[1]
            return nearest.astype(np.int32)

        return block.once(self, find)


@dataclass(frozen=True, eq=False)
class Cut:
    leaves: Labelling
    clusters: np.ndarray  # the cluster of each leaf
    points: np.ndarray  # the clusters' centres

    @property
    def n_clusters(self) -> int:
        return len(self.points)

    def labels(self, block: Block) -> np.ndarray:
        return block.once(self, lambda: self.clusters.take(self.leaves.labels(block)))

    def nearest(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Each row's cluster, and its squared distance from that cluster's centre."""

        def measure() -> tuple[np.ndarray, np.ndarray]:
            labels = self.labels(block)
            squares = pair_distances(block.values, np.arange(len(block)), self.points, labels)
            return labels, squares.astype(block.values.dtype)

        return block.once((self, "nearest"), measure)


def cuts_of(models: Sequence[Model], dtype: np.dtype) -> list[Cut]:
    """The labellings of models from one tree. They share the search for each row's leaf."""
    arrays = models[0].arrays
    points = np.require(arrays["points"], dtype, ["C", "W"])
    leaves: Labelling = _TrainingRows(points, arrays["rows"]) if "rows" in arrays else FinalCentres.at(points)
    return [Cut(leaves, model.arrays["clusters"], model.centres.astype(dtype)) for model in models]
