"""Keeping each query's nearest rows. Tiles only filter: `precisely` and the row number decide."""

from typing import NamedTuple

import numpy as np

from bigclust.kernels.jit import inlined, kernel
from bigclust.kernels.quantised import LANES, CodePanels, Codes, pack_codes, sweep_codes
from bigclust.kernels.simd import (
    at_most,
    element,
    first_lane,
    higher,
    lanes,
    load,
    put,
    splat,
)
from bigclust.kernels.tile import aligned_zeros, precisely, tolerance

TILE_SHAPE = 48, 128  # rows by lanes. With the rows' codes, such a tile stays in the L1 cache.
MASK_LANES = 64  # that are tested together, so that few branches are mispredicted
_TILES_IN_CACHE = 8  # whose rows stay in the L2 cache while all queries pass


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


@inlined
def loosen(codes: Codes, row: int, margin: float) -> None:
    """Take the row's error off its norm. An estimate is then at most 1 + `margin` times the true square.

    With errors e and f, (r + e + f)² <= (1 + margin) r² + 2 (1 + 1 / margin) (e² + f²).
    """
    put(codes.norms, row, element(codes.norms, row) - 2 * (1 + 1 / margin) * element(codes.errors, row) ** 2)


@inlined
def lanes_within(tile: np.ndarray, at: int, limits: np.ndarray, first: int, own: float) -> int:
    """A bit for each of `MASK_LANES` values of the tile that is at most its lane's limit, or `own`."""
    near = 0
    for shift in range(0, MASK_LANES, LANES):
        near |= (
            at_most(load(tile, at + shift), higher(load(limits, first + shift), splat(limits, own))) << shift
        )
    return near


@kernel
def _loosen_all(codes: Codes, margin: float) -> None:
    for row in range(len(codes.norms)):
        loosen(codes, row, margin)


@kernel
def _search_codes(
    values: np.ndarray,
    rows: np.ndarray,
    codes: Codes,
    order: np.ndarray,
    queries: np.ndarray,
    query_rows: np.ndarray,
    panels: CodePanels,
    lists: Shortlists,
    limits: np.ndarray,
    loose: float,
    tile: np.ndarray,
) -> None:
    height, width = TILE_SHAPE
    for start in range(0, len(values), _TILES_IN_CACHE * height):
        for left in range(0, len(queries), width):
            right = min(left + width, len(queries))
            for top in range(start, min(start + _TILES_IN_CACHE * height, len(values)), height):
                bottom = min(top + height, len(values))
                sweep_codes(codes, order[top:], bottom - top, panels, left // LANES, -(-right // LANES), tile)
                for i in range(top, bottom):
                    for first in range(left, right, MASK_LANES):
                        near = lanes_within(tile, (i - top) * width + first - left, limits, first, -np.inf)
                        while near:
                            query, row = first + first_lane(near), element(rows, i)
                            near &= near - 1
                            if query < right and row != element(query_rows, query):
                                _offer(lists, query, precisely(queries, query, values, i), row, 1.0)
                                put(limits, query, element(lists.limits, query) * loose)


def search_codes(
    values: np.ndarray,
    rows: np.ndarray,
    codes: Codes,
    queries: np.ndarray,
    query_rows: np.ndarray,
    query_codes: Codes,
    lists: Shortlists,
    margin: float,
) -> None:
    """Offer all rows to all queries, with their codes as the filter. The codes are used up."""
    _loosen_all(codes, margin)
    _loosen_all(query_codes, margin)
    loose, tile = (1 + margin) * (1 + tolerance(values)), aligned_zeros(TILE_SHAPE, np.float32)
    with np.errstate(over="ignore"):
        limits = (lists.limits * loose).astype(np.float32)
    order, panels = np.arange(len(values)), pack_codes(query_codes)
    _search_codes(values, rows, codes, order, queries, query_rows, panels, lists, limits, float(loose), tile)
