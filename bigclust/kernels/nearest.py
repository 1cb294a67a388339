"""Keeping each query's nearest rows. Tiles only filter: `precisely` and the row number decide."""

from typing import Any, NamedTuple

import numpy as np

from bigclust.kernels.jit import inlined, kernel
from bigclust.kernels.simd import at_most, element, first_lane, lanes, load, put, splat
from bigclust.kernels.tile import precisely, sweep_panel

CELL_BATCH = 96


class Shortlists(NamedTuple):
    squares: np.ndarray  # queries by places, nearest first
    rows: np.ndarray
    limits: np.ndarray  # a tile's value above this cannot win a place


@inlined
def _beats(square: float, row: int, lists: Shortlists, place: int) -> bool:
    held = element(lists.squares, place)
    return square < held or (square == held and row < element(lists.rows, place))


@inlined
def _offer(lists: Shortlists, query: int, square: float, row: int, loose: float) -> None:
    squares, rows = lists.squares, lists.rows
    first = query * squares.shape[1]
    last = place = first + squares.shape[1] - 1
    if not _beats(square, row, lists, last):
        return
    while place > first and _beats(square, row, lists, place - 1):
        put(squares, place, element(squares, place - 1))
        put(rows, place, element(rows, place - 1))
        place -= 1
    put(squares, place, square)
    put(rows, place, row)
    put(lists.limits, query, min(element(lists.limits, query), element(squares, last) * loose))


@kernel
def shortlist_tile(
    tile: np.ndarray,
    positions: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    queries: np.ndarray,
    query_rows: np.ndarray,
    first: int,
    lists: Shortlists,
    loose: float,
) -> None:
    """`tile` holds the squared distances from `values[positions]` to the queries from `first` on."""
    for i in range(len(positions)):
        for column in range(0, tile.shape[1], lanes(tile)):
            close = at_most(load(tile, i * tile.shape[1] + column), load(lists.limits, first + column))
            while close:
                query = first + column + first_lane(close)
                position = element(positions, i)
                close &= close - 1
                row = element(rows, position)
                if row != element(query_rows, query):
                    _offer(lists, query, precisely(queries, query, values, position), row, loose)


class Cells(NamedTuple):
    """Rows in the order of their cells, and as panels in which every cell starts a new one."""

    values: np.ndarray
    rows: np.ndarray
    panels: np.ndarray
    members: np.ndarray  # the position of each lane's row, or -1
    edges: np.ndarray  # each cell's first panel, and the end of the last


@inlined
def _search_cell(
    cells: Cells,
    cell: int,
    queries: np.ndarray,
    query_rows: np.ndarray,
    asking: np.ndarray,
    count: int,
    lists: Shortlists,
    loose: float,
    room: np.ndarray,
) -> None:
    width = lanes(room)
    for panel in range(cells.edges[cell], cells.edges[cell + 1]):
        sweep_panel(queries, asking, count, cells.panels, panel, room, 0)
        for i in range(count):
            query = element(asking, i)
            close = at_most(load(room, i * width), splat(room, element(lists.limits, query)))
            while close:
                position = element(cells.members, panel * width + first_lane(close))
                close &= close - 1
                row = element(cells.rows, position)
                if row != element(query_rows, query):
                    _offer(lists, query, precisely(queries, query, cells.values, position), row, loose)


@kernel
def shortlist_cells(
    cells: Cells,
    visits: np.ndarray,
    queries: np.ndarray,
    query_rows: np.ndarray,
    lists: Shortlists,
    loose: float,
    asking: np.ndarray,
    room: Any,
) -> None:
    """`visits` has a line for each cell, with a bit for each query that looks into it."""
    for cell in range(len(visits)):
        word, bits, more = -1, 0, True
        while more:
            count = 0
            while count < CELL_BATCH and more:
                if bits:
                    asking[count] = word * 64 + first_lane(bits)
                    bits &= bits - 1
                    count += 1
                else:
                    word += 1
                    more = word < visits.shape[1]
                    bits = visits[cell, word] if more else 0
            _search_cell(cells, cell, queries, query_rows, asking, count, lists, loose, room)
