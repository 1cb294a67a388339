"""All pairs within each inverted list. Codes about the list's centre filter, and true distances decide."""

from typing import Any, NamedTuple

import numpy as np

from bigclust.kernels.distances.quantised import (
    LANES,
    CodePanels,
    Codes,
    empty_codes,
    quantise_row,
    sweep_codes,
)
from bigclust.kernels.distances.tile import aligned_zeros, padded
from bigclust.kernels.distances.top_k import TopK, empty_top_k, farthest, has, insert
from bigclust.kernels.jit import inlined, kernel
from bigclust.kernels.neighbours.code_search import loosen
from bigclust.kernels.neighbours.lane_masks import (
    MASK_LANES,
    TILE_SHAPE,
    append_mask,
    empty_masks,
    lanes_within,
    take_lane,
)
from bigclust.kernels.vectors.simd import (
    element,
    lanes,
    load,
    load_some,
    lower,
    minus,
    multiply_add,
    plus,
    prefetch,
    put,
    splat,
    store,
    times,
    total,
)
from bigclust.kernels.vectors.simd_sorted import nth_smallest

_ROWS_AHEAD = 6  # Rows are fetched this early, as they lie anywhere in memory.
_MINIMA = 2 * LANES
MARGIN = 0.015  # About twice the usual error of codes over a distance, which makes the bounds tightest.


@inlined
def _square(values: np.ndarray, a: int, b: int) -> Any:
    width, step = values.shape[1], lanes(values)
    here, there, end = a * width, b * width, (a + 1) * width
    sums = others = splat(values, 0)
    while here + 2 * step <= end:  # Two sums, so that neither waits for the other.
        gap = minus(load(values, here), load(values, there))
        further = minus(load(values, here + step), load(values, there + step))
        sums, others = multiply_add(gap, gap, sums), multiply_add(further, further, others)
        here, there = here + 2 * step, there + 2 * step
    while here < end:
        gap = minus(load_some(values, here, end - here, values), load_some(values, there, end - here, values))
        sums = multiply_add(gap, gap, sums)
        here, there = here + step, there + step
    return total(plus(sums, others))


class _Buffers(NamedTuple):
    """Room for the longest list."""

    codes: Codes
    panels: CodePanels  # which share the scales and norms of `codes`
    code_words: np.ndarray  # the bytes of both, in fours
    panel_words: np.ndarray
    limits: np.ndarray  # A member has no use for a pair whose estimate is above this.
    order: np.ndarray  # 0, 1, 2 ...
    positions: np.ndarray  # of the members' values
    unfilled: np.ndarray  # the members that have no limit yet
    minima: np.ndarray  # for a tile's rows, the least value in every `_MINIMA`th lane
    tile: np.ndarray
    masks: np.ndarray
    offers: np.ndarray  # pairs of members, of which the first may gain the second


@inlined
def _encode(values: np.ndarray, members: np.ndarray, origin: np.ndarray, best: TopK, room: _Buffers) -> int:
    """Also lists the members that have empty places, and returns how many."""
    codes, width, n_words, n_unfilled = room.codes, values.shape[1], room.code_words.shape[1], 0
    for i in range(len(members)):
        later = min(i + _ROWS_AHEAD, len(members) - 1)
        ahead = element(members, later)
        for column in range(0, width + lanes(values) - 1, lanes(values)):
            prefetch(values, element(room.positions, later) * width + column)
        for place in (ahead * best.squares.shape[1], (ahead + 1) * best.squares.shape[1] - 1):
            prefetch(best.squares, place)
            prefetch(best.numbers, place)
        quantise_row(values, element(room.positions, i), origin, codes, i)
    for i in range(len(members)):
        loosen(codes, i, MARGIN)
        put(room.limits, i, farthest(best, element(members, i)) * np.float32(1 + MARGIN))
        put(room.unfilled, n_unfilled, i)
        n_unfilled += element(room.limits, i) == np.inf
        lane = (i - i % LANES) * n_words + i % LANES
        for word in range(n_words):
            put(
                room.panel_words,
                lane + word * LANES,
                element(room.code_words, i * n_words + word) ^ 0x80808080,
            )
    return n_unfilled


@inlined
def _bound_limits(some: np.ndarray, n_members: int, count: int, room: _Buffers) -> None:
    """First limits for a tile's worth of members, without which most of their offers would be in vain.

    Of any `count` + 1 members, one may be the member itself, and the farthest bounds its neighbours.
    """
    tile, minima, errors, width = room.tile, room.minima, room.codes.errors, TILE_SHAPE[1]
    weight, n_panels = 4 * (1 + 1 / MARGIN), n_members // LANES  # It turns `loosen` into its opposite.
    for at in range(0, minima.size, LANES):
        store(minima, at, splat(minima, np.inf))
    for first in range(0, n_panels, width // LANES):
        last = min(first + width // LANES, n_panels)
        sweep_codes(room.codes, some, len(some), room.panels, first, last, tile)
        for column in range(0, (last - first) * LANES, LANES):
            error = load(errors, first * LANES + column)
            slack = times(times(error, error), splat(tile, weight))
            for i in range(len(some)):
                at = i * _MINIMA + column % _MINIMA
                store(minima, at, lower(plus(load(tile, i * width + column), slack), load(minima, at)))
    for i in range(len(some)):
        bound = nth_smallest(minima, i * _MINIMA, count) + weight * element(errors, some[i]) ** 2
        if bound < np.inf:
            put(room.limits, some[i], bound * (1 + MARGIN) ** 2)


@inlined
def _offers(members: np.ndarray, top: int, bottom: int, left: int, best: TopK, room: _Buffers) -> int:
    """List the tile's pairs that may win a place. Writing always and counting sometimes spares branches."""
    tile, limits, masks, width = room.tile, room.limits, room.masks, TILE_SHAPE[1]
    end = n_offers = 0
    for first in range(left, min(left + width, bottom), MASK_LANES):
        for i in range(max(top, first + 1), bottom):
            at = (i - top) * width + first - left
            near = lanes_within(tile, at, limits, first, element(limits, i))
            near &= (2 << (min(i - first, MASK_LANES) - 1)) - 1  # Each pair comes once.
            end = append_mask(masks, end, near, at)
    cursor = 0
    while cursor < end:
        at, cursor = take_lane(masks, cursor)
        i, j = top + at // width, left + at % width
        for taker, given in ((i, j), (j, i)):
            put(room.offers, n_offers, taker)
            put(room.offers, n_offers + 1, given)
            is_new = not has(best, element(members, taker), element(members, given))
            n_offers += 2 * (is_new & (element(tile, at) <= element(limits, taker)))
    return n_offers


@kernel
def _join(
    values: np.ndarray,
    positions: np.ndarray,
    all_members: np.ndarray,
    edges: np.ndarray,
    origins: np.ndarray,
    best: TopK,
    room: _Buffers,
) -> None:
    """Offer each pair of a list's members to both."""
    limits, count, (height, width) = room.limits, best.squares.shape[1], TILE_SHAPE
    for number in range(len(origins)):
        members = all_members[edges[number] : edges[number + 1]]
        for i in range(len(members)):
            put(room.positions, i, element(positions, element(members, i)))
        n_unfilled = _encode(values, members, origins[number], best, room)
        for first in range(0, n_unfilled if count < _MINIMA else 0, height):
            _bound_limits(room.unfilled[first : min(first + height, n_unfilled)], len(members), count, room)
        for top in range(0, len(members), height):
            bottom = min(top + height, len(members))
            for left in range(0, bottom, width):
                last = -(-min(left + width, bottom) // LANES)
                sweep_codes(
                    room.codes, room.order[top:], bottom - top, room.panels, left // LANES, last, room.tile
                )
                for offer in range(0, _offers(members, top, bottom, left, best, room), 2):
                    taker, given = element(room.offers, offer), element(room.offers, offer + 1)
                    square = _square(values, element(room.positions, taker), element(room.positions, given))
                    row = element(members, taker)
                    insert(best, row, square, element(members, given))
                    put(
                        limits,
                        taker,
                        min(element(limits, taker), farthest(best, row) * np.float32(1 + MARGIN)),
                    )


def nearest_in_lists(
    values: np.ndarray,
    positions: np.ndarray,
    members: np.ndarray,
    edges: np.ndarray,
    centres: np.ndarray,
    count: int,
) -> TopK:
    """For each row of `values[positions]`, the nearest among those that share a list with it."""
    best, longest = empty_top_k(len(positions), count, values.dtype), int(np.diff(edges).max())
    longest += -longest % TILE_SHAPE[1]
    codes = empty_codes(longest, values.shape[1])
    words = aligned_zeros((longest // LANES, codes.codes.shape[1] // 4, LANES), np.uint32)
    panels = CodePanels(words.view(np.uint8), codes.scales, codes.norms, codes.errors)
    limits, tile = aligned_zeros((longest,), np.float32), aligned_zeros(TILE_SHAPE, np.float32)
    room = _Buffers(
        codes,
        panels,
        codes.codes.view(np.uint32),
        words,
        limits,
        np.arange(longest),
        np.empty(longest, np.intp),
        np.empty(longest + 1, np.intp),
        aligned_zeros((len(tile), _MINIMA), np.float32),
        tile,
        empty_masks(),
        np.empty(4 * tile.size + 2, np.int32),
    )
    _join(values, positions, members, edges, padded(centres, values.dtype), best, room)
    return best
