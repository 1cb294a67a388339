"""Labelled rows drawn as queries, and their nearest neighbours among all rows in some of the columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bigclust.data.block import Block, Labelling
from bigclust.engine.sampling import RowSample, bottom_k, bottom_k_by_group
from bigclust.engine.statistic import Statistic, added, joined
from bigclust.neighbours.exact import Found, Nearest
from bigclust.neighbours.scan import Points, scan_block


@dataclass
class LabelledSample(RowSample):
    """Labelled rows in ascending order. Those of any one class are a simple random sample of it."""

    labels: np.ndarray
    keys: np.ndarray  # random

    def stratified(self, size: int, n_classes: int) -> np.ndarray:
        """The positions of a bottom-k sample of `size` rows, and of a few from each class."""
        few = int(np.clip(size // (4 * n_classes), 2, 50))  # They add up to a quarter to the sample.
        return np.union1d(bottom_k(self.keys, size), bottom_k_by_group(self.keys, self.labels, few))


@dataclass
class DrawQueries(Statistic[tuple[LabelledSample, np.ndarray]]):
    """A stratified sample of the labelled rows, and the size of each class."""

    classes: Labelling
    size: int
    seed: int

    def measure(self, block: Block) -> tuple[LabelledSample, np.ndarray]:
        labels = self.classes.labels(block)
        sample = LabelledSample(
            block.rows, block.values, labels, block.uniform(self.seed, "retrieval queries")
        )
        sizes = np.bincount(labels + 1, minlength=self.classes.n_clusters + 1)[1:]
        return self.merge([(sample[labels >= 0], sizes)])

    def merge(self, parts: Sequence[tuple[LabelledSample, np.ndarray]]) -> tuple[LabelledSample, np.ndarray]:
        samples, sizes = zip(*parts, strict=True)
        sample = joined(samples)
        return sample[sample.stratified(self.size, self.classes.n_clusters)], added(sizes)


@dataclass(frozen=True)
class ColumnSpace:
    columns: tuple[int, ...]
    metric: str

    def of(self, values: np.ndarray) -> np.ndarray:
        values = values.take(self.columns, axis=1)
        if self.metric != "cosine":
            return values
        # A row that is zero in these columns gets a direction of its own, at right angles to the others.
        lengths = np.linalg.norm(values, axis=1, keepdims=True)
        return np.hstack([values / np.where(lengths > 0, lengths, 1), lengths == 0])


@dataclass
class NeighbourClasses(Statistic[Found]):
    """The classes of each query's nearest labelled rows. The query is left out by its row number."""

    queries: LabelledSample
    classes: Labelling
    subspace: ColumnSpace
    count: int

    def measure(self, block: Block) -> Found:
        queries, labelled = self.queries, Points.of(block, [self.classes])
        asking = Points(self.subspace.of(queries.values), queries.rows, queries.labels[:, None])
        points = Points(self.subspace.of(labelled.values), labelled.rows, labelled.labels)
        return scan_block([Nearest(self.count)], asking, points, self.subspace.metric, [None])[0]

    def merge(self, parts: Sequence[Found]) -> Found:
        return Nearest(self.count).combine(parts)

    def finish(self, whole: Found) -> np.ndarray:
        return whole.labels[:, :, 0]
