"""Query rows against all rows. Probes share each tile of distances, and none is stored.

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
from bigclust.kernels.tile import pack, tiles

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


class Probe(Reduction[Partial], ABC):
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

    @abstractmethod
    def combine(self, findings: Sequence[Any]) -> Any:
        """The findings in consecutive blocks as one."""

    @abstractmethod
    def close(self, queries: Points, findings: Any) -> Partial: ...


def probe_block(
    probes: Sequence[Probe[Any]], queries: Points, points: Points, metric: str, before: Sequence[Any]
) -> list[Any]:
    opened = [probe.open(queries, points, found) for probe, found in zip(probes, before, strict=True)]
    of_squares = [read for probe, (read, _) in zip(probes, opened, strict=True) if probe.squared]
    of_distances = [read for probe, (read, _) in zip(probes, opened, strict=True) if not probe.squared]
    rooted = metric == "euclidean" and not of_squares
    order = points.by_kind if any(probe.by_kind for probe in probes) else np.arange(len(points))
    for first in range(0, len(queries), TILE_QUERIES):
        if all(probe.triangular for probe in probes):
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
    """One probe for given queries, in one read. The result is the probe's `close`."""

    def __init__(
        self, probe: Probe[Any], queries: Points, labellings: Sequence[Labelling], metric: str
    ) -> None:
        self.probe, self.queries, self.labellings, self.metric = probe, queries, labellings, metric

    def measure(self, block: Block) -> Any:
        return probe_block(
            [self.probe], self.queries, Points.of(block, self.labellings), self.metric, [None]
        )[0]

    def merge(self, parts: Sequence[Any]) -> Any:
        return self.probe.combine(parts)

    def finish(self, whole: Any) -> Any:
        return self.probe.close(self.queries, whole)


class ScanAll(PairStatistic[list[Any]]):
    """Several probes with every row as a query."""

    def __init__(self, probes: Sequence[Probe[Any]], labellings: Sequence[Labelling], metric: str) -> None:
        self.probes, self.labellings, self.metric = probes, labellings, metric
        self.piece_rows = min(probe.most_queries for probe in probes)

    def offer(self, block: Block) -> Points:
        points = Points.of(block, self.labellings)
        if all(probe.squared for probe in self.probes):
            return points
        return replace(points, values=points.values.astype(np.float64, copy=False))

    def ask(self, piece: Block) -> Points:
        return self.offer(piece)

    def meet(self, piece: Points, block: Points, state: list[Any] | None) -> list[Any]:
        found = probe_block(self.probes, piece, block, self.metric, state or [None] * len(self.probes))
        if state is None:
            return found
        return [probe.combine(both) for probe, *both in zip(self.probes, state, found, strict=True)]

    def close(self, piece: Points, state: list[Any]) -> list[Any]:
        return [probe.close(piece, found) for probe, found in zip(self.probes, state, strict=True)]

    def merge(self, parts: Sequence[list[Any]]) -> list[Any]:
        return [probe.merge(own) for probe, *own in zip(self.probes, *parts, strict=True)]

    def finish(self, whole: list[Any]) -> list[Any]:
        return [probe.finish(own) for probe, own in zip(self.probes, whole, strict=True)]
