"""Inverted lists (Jegou, Douze and Schmid 2011): the rows of each Voronoi cell of some centres.

An exact search for given queries rules out most lists, because two points of different cells are at least
as far apart as they are along the axis between the cells' centres.
"""

from collections.abc import Sequence

import numpy as np

from bigclust.data.block import Block, Labelling
from bigclust.engine.statistic import Statistic
from bigclust.kernels.nearest import LIST_BATCH, InvertedLists, Shortlists, note_homes, probe_lists
from bigclust.kernels.tile import lane_count, pack, squared_distances, tiles, tolerance
from bigclust.neighbours.exact import Found, Nearest, empty_shortlists, labelled
from bigclust.neighbours.scan import Points


def inverted_lists(values: np.ndarray, rows: np.ndarray, homes: np.ndarray, n_cells: int) -> InvertedLists:
    width, sizes = lane_count(values.dtype), np.bincount(homes, minlength=n_cells)
    order = np.argsort(homes.astype(np.min_scalar_type(n_cells)), kind="stable")  # A radix sort, if narrow.
    edges = np.concatenate([[0], np.cumsum(-(-sizes // width))])
    members = np.full(edges[-1] * width, -1, np.int32)
    members[np.arange(len(values)) + np.repeat(edges[:-1] * width - np.cumsum(sizes) + sizes, sizes)] = order
    return InvertedLists(pack(values, members), rows[members], edges)


def search_lists(
    cells: InvertedLists, visits: np.ndarray, values: np.ndarray, rows: np.ndarray, lists: Shortlists
) -> None:
    room = np.empty((LIST_BATCH, cells.panels.shape[2]), values.dtype)
    probe_lists(cells, visits, values, rows, lists, np.empty(LIST_BATCH, np.intp), room)


def bisector_scales(centres: np.ndarray) -> np.ndarray:
    """What turns a difference of squared distances into a distance from the bisector; 0 if there is none."""
    spans = 2 * np.sqrt(squared_distances(centres, centres))
    return np.divide(1, spans, out=np.zeros_like(spans), where=spans > 0)


class NearestInLists(Statistic[Found]):
    """The queries' nearest among all rows. Rows as near as rounding can tell count as a tie."""

    def __init__(
        self, centres: np.ndarray, count: int, labellings: Sequence[Labelling], queries: Points
    ) -> None:
        """Any `centres` give the same answer. Those of a k-means give it soonest."""
        self.centres, self.count, self.labellings, self.queries = centres, count, labellings, queries
        self.slack, squares = 2 * float(tolerance(centres)), squared_distances(queries.values, centres).T
        self.homes = squares.argmin(axis=0)
        # InvertedLists by queries, like the next: how far the query is on its own side of the bisector.
        self.excesses = squares * (1 - self.slack) - squares.min(axis=0) * (1 + self.slack)

    def measure(self, block: Block) -> Found:
        points, queries, n_cells = Points.of(block, self.labellings), self.queries, len(self.centres)
        panels, homes = pack(self.centres), np.empty(len(points), np.int32)
        least = np.full((n_cells, len(panels) * panels.shape[2]), np.inf, panels.dtype)
        for some, tile in tiles(points.values, panels):
            note_homes(tile, self.slack, homes[some[0] :], least)
        cells, lists = (
            inverted_lists(points.values, points.rows, homes, n_cells),
            empty_shortlists(queries.values, self.count),
        )
        at_home = np.arange(n_cells)[:, None] == self.homes
        search_lists(cells, _bits(at_home), queries.values, queries.rows, lists)
        with np.errstate(invalid="ignore"):  # An empty cell is infinitely far.
            bounds = (least[:, self.homes] + self.excesses) * bisector_scales(self.centres)[:, self.homes]
        near = bounds <= np.sqrt(lists.limits[: len(queries)]) * (1 + self.slack)
        search_lists(cells, _bits(near & ~at_home), queries.values, queries.rows, lists)
        return labelled(lists, points)

    def merge(self, parts: Sequence[Found]) -> Found:
        return Nearest(self.count).combine(parts)


def _bits(visits: np.ndarray) -> np.ndarray:
    padded = np.pad(visits, ((0, 0), (0, -visits.shape[1] % 64)))
    return np.ascontiguousarray(np.packbits(padded, axis=1, bitorder="little")).view(np.int64)
