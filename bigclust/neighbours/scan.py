"""Query rows against all rows. Accumulators share each tile of distances, and none is stored.

The queries are either a few given rows (`Scan`) or all the rows in turn (`ScanAll`).
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bigclust.data.block import Block, Labelling
from bigclust.engine.pairs import PairStatistic
from bigclust.engine.statistic import Partial, Reduction, Statistic
from bigclust.kernels.distances.tile import pack, tiles

TILE_QUERIES = 256  # Their panels stay in the cache while the rows pass.


@dataclass
class Points:
    """Rows in ascending order of their numbers, with a column of `labels` for each labelling."""

    values: np.ndarray
    rows: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, block: Block, labellings: Sequence[Labelling]) -> "Points":
        """The block's rows, less those that belong to no cluster."""

        def label() -> Points:
            labels = np.empty((len(labellings), len(block)), np.int32).T
            for column, labelling in enumerate(labellings):
                labels[:, column] = labelling.labels(block)
            points = cls(block.values, block.rows, labels)
            return (
                points if labels.min(initial=0) >= 0 else points.take(np.flatnonzero(labels.min(axis=1) >= 0))
            )

        return block.once(tuple(labellings), label)

    def __len__(self) -> int:
        return len(self.values)

    def take(self, positions: np.ndarray) -> "Points":
        return Points(self.values.take(positions, axis=0), self.rows[positions], self.labels[positions])

    @cached_property
    def kinds(self) -> np.ndarray:
        """Equal for rows that agree in every labelling."""
        kinds, count = np.zeros(len(self), np.int64), 1
        for labels in self.labels.T:
            size = int(labels.max(initial=0)) + 1
            if count * size >= 1 << 62:
                kinds, count = np.unique(kinds, return_inverse=True)[1], len(self)
            kinds, count = kinds * size + labels, count * size
        return kinds

    @cached_property
    def by_kind(self) -> np.ndarray:
        return np.argsort(self.kinds, kind="stable")


TileReader = Callable[[np.ndarray, np.ndarray, int], None]
"""Takes a tile (rows by queries), its rows' positions, and the position of its first query."""


class Accumulator(Reduction[Partial], ABC):
    """Something to learn about each query from its distances to all rows."""

    squared = False
    """Whether it reads squared Euclidean distances, of any precision, rather than the metric's own."""
    triangular = False
    """Whether, among all pairs, it needs only the rows that come after the query."""
    by_kind = False
    """Whether it is quicker when rows with equal labels come together."""
    most_queries = 2048

    @abstractmethod
    def open(self, queries: Points, points: Points, before: Any) -> tuple[TileReader, Callable[[], Any]]:
        """A reader for one block's tiles, and a function that then gives the findings in that block."""

    def shortcut(self, queries: Points, points: Points, before: Any) -> Any:
        """The findings in one block, if there is a quicker way to them where no tile is shared."""
        return None

    @abstractmethod
    def combine(self, findings: Sequence[Any]) -> Any:
        """The findings in consecutive blocks as one."""

    @abstractmethod
    def finalise(self, queries: Points, findings: Any) -> Partial: ...


def scan_block(
    accumulators: Sequence[Accumulator[Any]],
    queries: Points,
    points: Points,
    metric: str,
    before: Sequence[Any],
) -> list[Any]:
    if len(accumulators) == 1 and (found := accumulators[0].shortcut(queries, points, before[0])):
        return [found]
    opened = [
        accumulator.open(queries, points, found)
        for accumulator, found in zip(accumulators, before, strict=True)
    ]
    of_squares = [
        read for accumulator, (read, _) in zip(accumulators, opened, strict=True) if accumulator.squared
    ]
    of_distances = [
        read for accumulator, (read, _) in zip(accumulators, opened, strict=True) if not accumulator.squared
    ]
    rooted = metric == "euclidean" and not of_squares
    order = (
        points.by_kind if any(accumulator.by_kind for accumulator in accumulators) else np.arange(len(points))
    )
    for first in range(0, len(queries), TILE_QUERIES):
        if all(accumulator.triangular for accumulator in accumulators):
            order = order[points.rows[order] > queries.rows[first]]
        panels = pack(queries.values[first : first + TILE_QUERIES])
        for positions, tile in tiles(points.values, panels, order, rooted):
            for read in of_squares:
                read(tile, positions, first)
            if of_distances and not rooted:
                np.multiply(tile, 0.5, out=tile) if metric == "cosine" else np.sqrt(tile, out=tile)
            for read in of_distances:
                read(tile, positions, first)
    return [findings() for _, findings in opened]


class Scan(Statistic[Any]):
    """One accumulator for given queries, in one read. The result is the accumulator's `finalise`."""

    def __init__(
        self, accumulator: Accumulator[Any], queries: Points, labellings: Sequence[Labelling], metric: str
    ) -> None:
        self.accumulator, self.queries, self.labellings, self.metric = (
            accumulator,
            queries,
            labellings,
            metric,
        )

    def measure(self, block: Block) -> Any:
        return scan_block(
            [self.accumulator], self.queries, Points.of(block, self.labellings), self.metric, [None]
        )[0]

    def merge(self, parts: Sequence[Any]) -> Any:
        return self.accumulator.combine(parts)

    def finish(self, whole: Any) -> Any:
        return self.accumulator.finalise(self.queries, whole)


class ScanAll(PairStatistic[list[Any]]):
    """Several accumulators with every row as a query."""

    def __init__(
        self, accumulators: Sequence[Accumulator[Any]], labellings: Sequence[Labelling], metric: str
    ) -> None:
        self.accumulators, self.labellings, self.metric = accumulators, labellings, metric
        self.piece_rows = min(accumulator.most_queries for accumulator in accumulators)

    def prepare_block(self, block: Block) -> Points:
        points = Points.of(block, self.labellings)
        if all(accumulator.squared for accumulator in self.accumulators):
            return points
        return replace(points, values=points.values.astype(np.float64, copy=False))

    def prepare_queries(self, piece: Block) -> Points:
        return self.prepare_block(piece)

    def update(self, piece: Points, block: Points, state: list[Any] | None) -> list[Any]:
        found = scan_block(
            self.accumulators, piece, block, self.metric, state or [None] * len(self.accumulators)
        )
        if state is None:
            return found
        return [
            accumulator.combine(both)
            for accumulator, *both in zip(self.accumulators, state, found, strict=True)
        ]

    def finalise(self, piece: Points, state: list[Any]) -> list[Any]:
        return [
            accumulator.finalise(piece, found)
            for accumulator, found in zip(self.accumulators, state, strict=True)
        ]

    def merge(self, parts: Sequence[list[Any]]) -> list[Any]:
        return [accumulator.merge(own) for accumulator, *own in zip(self.accumulators, *parts, strict=True)]

    def finish(self, whole: list[Any]) -> list[Any]:
        return [accumulator.finish(own) for accumulator, own in zip(self.accumulators, whole, strict=True)]
