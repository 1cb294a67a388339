"""Exact nearest neighbours. A query is left out by its row number, and a tie goes to the lower row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bigclust.kernels.distances.quantised import LANES
from bigclust.kernels.distances.tile import tolerance
from bigclust.kernels.distances.top_k import TopK, empty_top_k
from bigclust.kernels.neighbours.code_search import nearest_by_codes
from bigclust.kernels.neighbours.nearest import NeighbourSearch, offer_tile
from bigclust.neighbours.scan import TILE_QUERIES, Accumulator, Points, TileReader, scan_block

NOT_A_ROW = -1
_FEWEST_CODED, _NARROWEST_CODED = 256, 12  # rows and columns, below which making codes does not pay
_FEWEST_CODED_PAIRS = 1 << 22  # Fewer take milliseconds, which is not worth compiling another kernel.


@dataclass
class Found:
    """Queries by neighbours, nearest first. A place that is still empty is infinitely far."""

    squares: np.ndarray
    rows: np.ndarray
    labels: np.ndarray  # with a third axis, for the labellings


def begin_search(
    queries: np.ndarray, own: np.ndarray, count: int, limits: Any, loose: float
) -> NeighbourSearch:
    # Spare lanes are infinitely far, so a finite limit keeps them out. Spare queries want nothing.
    padded = np.full(len(queries) + TILE_QUERIES, -1, queries.dtype)
    padded[: len(queries)] = np.minimum(limits, np.finfo(queries.dtype).max)
    return NeighbourSearch(queries, own, empty_top_k(len(queries), count, np.dtype(float)), padded, loose)


def positions_among(rows: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """In rising row numbers, or -1."""
    if not len(rows):
        return np.full(len(wanted), -1)
    positions = np.searchsorted(rows, wanted)
    return np.where(rows.take(positions, mode="clip") == wanted, positions, -1)


def found_among(best: TopK, rows: np.ndarray, labels: np.ndarray) -> Found:
    """From positions among these rows, of which -1 is an empty place."""
    if not len(rows):
        rows, labels = np.array([NOT_A_ROW]), np.full((1, labels.shape[1]), -1, labels.dtype)
    labels = np.moveaxis(labels.T.take(best.numbers, axis=1), 0, 2)  # Each labelling is contiguous.
    found, is_empty = Found(best.squares, rows.take(best.numbers), labels), best.numbers < 0
    found.rows[is_empty], found.labels[is_empty] = NOT_A_ROW, -1
    return found


class Nearest(Accumulator[Any]):
    squared = True

    def __init__(self, count: int) -> None:
        self.count = count

    def open(
        self, queries: Points, points: Points, before: Found | None
    ) -> tuple[TileReader, Callable[[], Found]]:
        own, loose = positions_among(points.rows, queries.rows), 1 + float(tolerance(points.values))
        limits = before.squares[:, -1] * loose if before else np.inf
        search = begin_search(queries.values, own, self.count, limits, loose)

        def read(tile: np.ndarray, positions: np.ndarray, first: int) -> None:
            offer_tile(tile, positions, points.values, first, search)

        return read, lambda: found_among(search.best, points.rows, points.labels)

    def shortcut(self, queries: Points, points: Points, before: Found | None) -> Found | None:
        """With a byte a column as the filter, unless its errors are large beside the distances."""
        n_points, n_columns = points.values.shape
        is_small = min(len(queries), n_points - self.count) < _FEWEST_CODED or n_columns < _NARROWEST_CODED
        if is_small or len(queries) * n_points < _FEWEST_CODED_PAIRS:
            return None
        pilot = before
        if pilot is None:
            few = queries.take(np.linspace(0, len(queries) - 1, LANES).astype(int))
            (pilot,) = scan_block([self], few, points, "euclidean", [None])
        bounds = before.squares[:, -1] if before else np.full(len(queries), np.inf)
        own = positions_among(points.rows, queries.rows)
        typical = float(np.median(pilot.squares[:, -1]))
        best = nearest_by_codes(points.values, queries.values, own, bounds, self.count, typical)
        return best and found_among(best, points.rows, points.labels)

    def combine(self, findings: Sequence[Found]) -> Found:
        squares = np.hstack([found.squares for found in findings])
        best = np.arange(len(squares))[:, None], np.argsort(squares, axis=1, kind="stable")[:, : self.count]
        rows, labels = (
            np.hstack([found.rows for found in findings]),
            np.hstack([found.labels for found in findings]),
        )
        return Found(squares[best], rows[best], labels[best])

    def finalise(self, queries: Points, findings: Found) -> Any:
        return findings
