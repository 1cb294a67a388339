"""Each query's summed distance to each cluster: the heart of the silhouette, and the C index's S."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bigclust.engine.statistic import added
from bigclust.kernels.distances.tile import aligned_zeros
from bigclust.kernels.indices.pairs import add_by_cluster
from bigclust.neighbours.scan import TILE_QUERIES, Accumulator, Points, TileReader

_MOST_SUMS = 1 << 21  # clusters times queries: 16 MB for each task


def nearest_other(sums: np.ndarray, labels: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, ...]:
    """From rows by clusters of summed distances: the mean within, the least mean outside, and its cluster."""
    own, means = (np.arange(len(labels)), labels), sums / np.maximum(sizes, 1)
    means[own] = means[:, sizes == 0] = np.inf
    return sums[own] / np.maximum(sizes[labels] - 1, 1), means.min(axis=1), means.argmin(axis=1)


def silhouettes(inside: np.ndarray, outside: np.ndarray, own_sizes: np.ndarray) -> np.ndarray:
    larger = np.maximum(inside, outside)
    defined = (own_sizes > 1) & (larger > 0) & np.isfinite(larger)
    return np.divide(outside - inside, larger, out=np.zeros(len(inside)), where=defined)


@dataclass
class DistanceTotals:
    silhouettes: np.ndarray  # by cluster, the clusters of all labellings end to end
    within: np.ndarray  # by labelling, each pair counted from both ends


class DistanceSums(Accumulator[Any]):
    by_kind = True

    def __init__(self, sizes: Sequence[np.ndarray]) -> None:
        self.sizes = sizes
        self.starts = np.cumsum([0, *map(len, sizes)])
        self.most_queries = int(np.clip(_MOST_SUMS // self.starts[-1], 32, Accumulator.most_queries))
        self.most_given_queries = max(32, 2 * _MOST_SUMS // int(self.starts[-1]))

    def open(
        self, queries: Points, points: Points, before: Any
    ) -> tuple[TileReader, Callable[[], np.ndarray]]:
        sums = aligned_zeros((self.starts[-1], len(queries) + -len(queries) % 16), float)  # whole panels
        lines = np.ascontiguousarray(points.labels + self.starts[:-1].astype(np.int32))
        run = aligned_zeros((TILE_QUERIES,), points.values.dtype)

        def read(tile: np.ndarray, positions: np.ndarray, first: int) -> None:
            add_by_cluster(tile, positions, lines, points.kinds, sums, first, run)

        return read, lambda: sums[:, : len(queries)]

    def combine(self, findings: Sequence[np.ndarray]) -> np.ndarray:
        return added(findings)

    def _of_each_query(self, queries: Points, sums: np.ndarray) -> np.ndarray:
        """Silhouettes, queries by labellings."""
        result = np.empty(queries.labels.shape)
        for number, (sizes, labels) in enumerate(zip(self.sizes, queries.labels.T, strict=True)):
            inside, outside, _ = nearest_other(
                sums[self.starts[number] : self.starts[number + 1]].T, labels, sizes
            )
            result[:, number] = silhouettes(inside, outside, sizes[labels])
        return result

    def finalise(self, queries: Points, findings: np.ndarray) -> Any:
        lines = queries.labels + self.starts[:-1]
        by_cluster = np.bincount(
            lines.ravel(), self._of_each_query(queries, findings).ravel(), self.starts[-1]
        )
        return DistanceTotals(
            by_cluster.astype(float), findings[lines.T, np.arange(len(queries))].sum(axis=1)
        )
