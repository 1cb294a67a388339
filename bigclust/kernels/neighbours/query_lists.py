"""A few queries against all rows, exactly. The queries are in inverted lists, and a row visits only some."""

from typing import NamedTuple

import numpy as np

from bigclust.kernels.distances.tile import NO, TILE_ROWS, aligned_zeros, sweep_panels
from bigclust.kernels.distances.top_k import farthest
from bigclust.kernels.jit import inlined, kernel
from bigclust.kernels.neighbours.nearest import NeighbourSearch, offer_tile
from bigclust.kernels.vectors.simd import (
    at_most,
    element,
    first_lane,
    lanes,
    load,
    lower,
    multiply_add,
    put,
    smallest,
    splat,
)

_TILE = 16 * TILE_ROWS  # rows, whose distances stay in the first-level cache
_BATCH = 32 * _TILE  # rows: enough to fill the tiles of a list that few of them visit


class QueryLists(NamedTuple):
    """The queries by their nearest centre. Every list starts a new panel.

    A row visits a list if its squared distance from that centre exceeds the one from its own nearest centre
    by at most the entry of `excesses`, which is centres by lanes.
    """

    values: np.ndarray  # a query for each lane
    rows: np.ndarray
    panels: np.ndarray
    edges: np.ndarray  # each list's first panel, and the end of the last
    centres: np.ndarray  # as panels
    excesses: np.ndarray


class _Room(NamedTuple):
    numbers: np.ndarray
    to_centres: np.ndarray
    visitors: np.ndarray  # lists by places
    counts: np.ndarray
    one_panel: np.ndarray
    two_panels: np.ndarray


@inlined
def _sign_up(
    values: np.ndarray, first: int, count: int, queries: QueryLists, slack: float, room: _Room
) -> None:
    """Add `count` rows to the visitors of their lists."""
    tile, step = room.to_centres, lanes(values)
    width, shrink = tile.shape[1], splat(tile, 1 - slack)
    for i in range(count):
        put(room.numbers, i, first + i)
    sweep_panels(values, room.numbers, count, queries.centres, 0, len(queries.centres), tile, NO)
    for i in range(count):
        nearest = splat(tile, np.inf)
        for column in range(0, width, step):
            nearest = lower(load(tile, i * width + column), nearest)
        own, home = smallest(nearest), 0
        for column in range(0, width, step):
            ties = at_most(load(tile, i * width + column), splat(tile, own))
            home = column + first_lane(ties) if ties else home
        back = splat(tile, -own * (1 + slack))
        for word in range(0, width, 64):  # One loop over many lanes is mispredicted less than several.
            visits = 0
            for column in range(word, min(word + 64, width), step):
                excess = multiply_add(load(tile, i * width + column), shrink, back)
                visits |= at_most(excess, load(queries.excesses, home * width + column)) << column - word
            while visits:
                visited = word + first_lane(visits)
                visits &= visits - 1
                place = element(room.counts, visited)
                put(room.visitors, visited * room.visitors.shape[1] + place, first + i)
                put(room.counts, visited, place + 1)


@inlined
def _is_searching(search: NeighbourSearch, first: int, last: int) -> bool:
    """A query whose places are all taken by its duplicates is done, since later rows lose a tie."""
    searching = False
    for query in range(first, last):
        if farthest(search.best, query) == 0:
            put(search.limits, query, -1)
        searching |= element(search.limits, query) >= 0
    return searching


@kernel
def _search(values: np.ndarray, queries: QueryLists, search: NeighbourSearch, room: _Room) -> None:
    step, slack = lanes(values), search.loose - 1
    for start in range(0, len(values), _BATCH):
        for first in range(start, min(start + _BATCH, len(values)), _TILE):
            _sign_up(values, first, min(_TILE, len(values) - first), queries, slack, room)
        for visited in range(len(room.counts)):
            visitors, end = room.visitors[visited, : room.counts[visited]], queries.edges[visited + 1]
            room.counts[visited] = 0
            for panel in range(queries.edges[visited], end if len(visitors) else 0, 2):
                last, tile = (panel + 2, room.two_panels) if panel + 1 < end else (end, room.one_panel)
                if not _is_searching(search, panel * step, last * step):
                    continue
                for first in range(0, len(visitors), _TILE):
                    some = visitors[first : first + _TILE]
                    sweep_panels(values, some, len(some), queries.panels, panel, last, tile, NO)
                    offer_tile(tile, some, values, panel * step, search)


def search_query_lists(values: np.ndarray, queries: QueryLists, search: NeighbourSearch) -> None:
    """Offer the rows to a search that has a query for each lane."""
    n_lists, step = len(queries.edges) - 1, queries.panels.shape[2]
    room = _Room(
        np.empty(_TILE, np.intp),
        aligned_zeros((_TILE, queries.excesses.shape[1]), values.dtype),
        np.empty((n_lists, _BATCH + 8), np.intp),  # Lines of a round size would share their cache sets.
        np.zeros(n_lists, np.intp),
        aligned_zeros((_TILE, step), values.dtype),
        aligned_zeros((_TILE, 2 * step), values.dtype),
    )
    _search(values, queries, search, room)
