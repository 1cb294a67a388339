"""Exact nearest neighbours. A query is left out by its row number, and a tie goes to the lower row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bigclust.kernels.code_search import nearest_by_codes
from bigclust.kernels.nearest import Shortlists, shortlist_tile
from bigclust.kernels.quantised import LANES
from bigclust.kernels.tile import tolerance
from bigclust.kernels.top_k import TopK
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


def empty_shortlists(queries: np.ndarray, count: int) -> Shortlists:
    # Spare lanes are infinitely far, so a finite limit keeps them out. Spare queries want nothing.
    limits = np.full(len(queries) + TILE_QUERIES, -1, queries.dtype)
    limits[: len(queries)] = np.finfo(queries.dtype).max
    shape = (len(queries), count)
    return Shortlists(np.full(shape, np.inf), np.full(shape, NOT_A_ROW), limits)


def labelled(lists: Shortlists, points: Points) -> Found:
    labels = np.full((*lists.rows.shape, points.labels.shape[1]), -1, np.int32)
    filled = lists.rows != NOT_A_ROW
    labels[filled] = points.labels[np.searchsorted(points.rows, lists.rows[filled])]
    return Found(lists.squares, lists.rows, labels)


def found_among(best: TopK, rows: np.ndarray, labels: np.ndarray) -> Found:
    """From positions among these rows, of which -1 is an empty place."""
    rows, labels = (
        np.pad(rows, (0, 1), constant_values=NOT_A_ROW),
        np.pad(labels, ((0, 1), (0, 0)), constant_values=-1),
    )
    return Found(best.squares, rows.take(best.numbers), labels.take(best.numbers, axis=0))


def looseness(values: np.ndarray) -> float:
    return 1 + float(tolerance(values))


class Nearest(Accumulator[Any]):
    squared = True

    def __init__(self, count: int) -> None:
        self.count = count

    def open(
        self, queries: Points, points: Points, before: Found | None
    ) -> tuple[TileReader, Callable[[], Found]]:
        lists, loose = empty_shortlists(queries.values, self.count), looseness(points.values)
        if before:
            limits = lists.limits[: len(queries)]
            limits[:] = np.minimum(limits, before.squares[:, -1] * loose)

        def read(tile: np.ndarray, positions: np.ndarray, first: int) -> None:
            shortlist_tile(
                tile, positions, points.values, points.rows, queries.values, queries.rows, first, lists, loose
            )

        return read, lambda: labelled(lists, points)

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
        own = np.searchsorted(points.rows, queries.rows).clip(max=n_points - 1)
        own[points.rows[own] != queries.rows] = -1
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
