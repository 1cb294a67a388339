"""Keeping each query's nearest rows. Tiles only filter: `precisely` and the row number decide."""

from typing import NamedTuple

import numpy as np

from bigclust.kernels.jit import inlined, kernel
from bigclust.kernels.simd import (
    at_most,
    element,
    first_lane,
    lanes,
    load,
    put,
)
from bigclust.kernels.tile import precisely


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
