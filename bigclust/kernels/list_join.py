"""The loops of the neighbour graph: rows into inverted lists, all pairs within a list, and merging."""

from typing import Any, NamedTuple

import numpy as np

from bigclust.kernels.jit import inlined, kernel
from bigclust.kernels.nearest import MASK_LANES, TILE_SHAPE, lanes_within, loosen
from bigclust.kernels.quantised import LANES, CodePanels, Codes, empty_codes, quantise_row, sweep_codes
from bigclust.kernels.simd import (
    at_most,
    element,
    first_lane,
    lanes,
    load,
    load_some,
    minus,
    multiply_add,
    plus,
    prefetch,
    put,
    splat,
    total,
)
from bigclust.kernels.simd_sorted import holds, insert_sorted
from bigclust.kernels.tile import aligned_zeros, padded, sweep_panels

_ROWS_AHEAD = 6  # Rows are fetched this early, as they lie anywhere in memory.
MARGIN = 0.015  # About twice the usual error of codes over a distance, which makes the bounds tightest.


class TopK(NamedTuple):
    """For each row, its nearest so far, nearest first. An empty place is infinitely far."""

    squares: np.ndarray
    numbers: np.ndarray  # int32


def empty_top_k(n_rows: int, count: int, dtype: np.dtype) -> TopK:
    shape = n_rows + -(-LANES // count), count  # A vector may run on past the last row.
    return TopK(np.full(shape, np.inf, dtype)[:n_rows], np.full(shape, -1, np.int32)[:n_rows])


@inlined
def _insert(best: TopK, row: int, square: Any, number: int) -> None:
    squares, numbers, count = best.squares, best.numbers, best.squares.shape[1]
    at, end = row * count, (row + 1) * count
    while at + lanes(squares) < end:  # What drops out of one vector goes into the next.
        last = at + lanes(squares) - 1
        held, its_number = element(squares, last), element(numbers, last)
        if square < held or (square == held and number < its_number):
            insert_sorted(squares, numbers, at, lanes(squares), square, number)
            square, number = held, its_number
        at = last + 1
    insert_sorted(squares, numbers, at, end - at, square, number)


@inlined
def _has(best: TopK, row: int, number: int) -> bool:
    count, found = best.numbers.shape[1], False
    for place in range(0, count, LANES):
        found |= holds(best.numbers, row * count + place, count - place, number)
    return found


@inlined
def _farthest(best: TopK, row: int) -> Any:
    return element(best.squares, (row + 1) * best.squares.shape[1] - 1)


@kernel
def _counting_sort(
    keys: np.ndarray, low: int, latest: np.ndarray, ends: np.ndarray, members: np.ndarray
) -> None:
    """Without room for the members, it only counts them."""
    for row in range(len(keys)):
        for at in range(row * keys.shape[1], (row + 1) * keys.shape[1]):
            key = element(keys, at) - low
            if 0 <= key < len(ends) and element(latest, key) != row:
                if len(members):
                    put(members, element(ends, key), row)
                put(ends, key, element(ends, key) + 1)
                put(latest, key, row)


def inverted(keys: np.ndarray, low: int, high: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `keys` that hold each key from `low` up to `high`, end to end, and the edges between."""
    latest = np.full(high - low, -1, np.int32)
    _counting_sort(keys, low, latest.copy(), sizes := np.zeros(high - low, np.intp), np.empty(0, np.int32))
    edges, members = np.concatenate([[0], np.cumsum(sizes) - sizes]), np.empty(sizes.sum(), np.int32)
    _counting_sort(keys, low, latest, edges[1:], members)
    return members, edges


@kernel
def nearest_centres(
    values: np.ndarray,
    queries: np.ndarray,
    query_edges: np.ndarray,
    panels: np.ndarray,
    panel_edges: np.ndarray,
    centres: np.ndarray,
    best: TopK,
    tile: np.ndarray,
) -> None:
    """Compare each group of queries with its own group of panels, whose lanes hold these `centres`."""
    height, width, step = tile.shape[0], tile.shape[1], lanes(tile)
    for group in range(len(panel_edges) - 1):
        for start in range(query_edges[group], query_edges[group + 1], height):
            some = queries[start : min(start + height, query_edges[group + 1])]
            for first in range(panel_edges[group], panel_edges[group + 1], width // step):
                last = min(first + width // step, panel_edges[group + 1])
                sweep_panels(values, some, len(some), panels, first, last, tile, False)
                for column in range(0, (last - first) * step, step):
                    for i in range(len(some)):
                        row, at = element(some, i), i * width + column
                        near = at_most(load(tile, at), splat(tile, _farthest(best, row)))
                        while near:
                            lane = first_lane(near)
                            near &= near - 1
                            centre = element(centres, first * step + column + lane)
                            _insert(best, row, element(tile, at + lane), centre)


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
    tile: np.ndarray


@inlined
def _encode(values: np.ndarray, members: np.ndarray, origin: np.ndarray, best: TopK, room: _Buffers) -> None:
    codes, width, n_words = room.codes, values.shape[1], room.code_words.shape[1]
    for i in range(len(members)):
        ahead = element(members, min(i + _ROWS_AHEAD, len(members) - 1))
        for column in range(0, width + lanes(values) - 1, lanes(values)):
            prefetch(values, ahead * width + column)
        for place in (ahead * best.squares.shape[1], (ahead + 1) * best.squares.shape[1] - 1):
            prefetch(best.squares, place)
            prefetch(best.numbers, place)
        quantise_row(values, element(members, i), origin, codes, i)
        loosen(codes, i, MARGIN)
        put(room.limits, i, _farthest(best, element(members, i)) * (1 + MARGIN))
    for i in range(len(members)):
        lane = (i - i % LANES) * n_words + i % LANES
        for word in range(n_words):
            put(
                room.panel_words,
                lane + word * LANES,
                element(room.code_words, i * n_words + word) ^ 0x80808080,
            )


@inlined
def _compare(
    values: np.ndarray, members: np.ndarray, i: int, j: int, estimate: Any, best: TopK, limits: np.ndarray
) -> None:
    a, b = element(members, i), element(members, j)
    for_a = (estimate <= element(limits, i)) & (not _has(best, a, b))
    for_b = (estimate <= element(limits, j)) & (not _has(best, b, a))
    if for_a | for_b:
        square = _square(values, a, b)
        if for_a:
            _insert(best, a, square, b)
            put(limits, i, _farthest(best, a) * (1 + MARGIN))
        if for_b:
            _insert(best, b, square, a)
            put(limits, j, _farthest(best, b) * (1 + MARGIN))


@kernel
def _join(
    values: np.ndarray,
    all_members: np.ndarray,
    edges: np.ndarray,
    origins: np.ndarray,
    best: TopK,
    room: _Buffers,
) -> None:
    """Offer each pair of a list's members to both. Codes about the list's own origin only filter."""
    tile, limits, (height, width) = room.tile, room.limits, TILE_SHAPE
    for number in range(len(origins)):
        members = all_members[edges[number] : edges[number + 1]]
        _encode(values, members, origins[number], best, room)
        for top in range(0, len(members), height):
            bottom = min(top + height, len(members))
            for left in range(0, bottom, width):
                last_panel = -(-min(left + width, bottom) // LANES)
                sweep_codes(
                    room.codes, room.order[top:], bottom - top, room.panels, left // LANES, last_panel, tile
                )
                for i in range(top, bottom):
                    line = (i - top) * width - left
                    for first in range(left, min(left + width, i), MASK_LANES):
                        near = lanes_within(tile, line + first, limits, first, element(limits, i))
                        if i - first < MASK_LANES:
                            near &= (1 << (i - first)) - 1
                        while near:
                            j = first + first_lane(near)
                            near &= near - 1
                            _compare(values, members, i, j, element(tile, line + j), best, limits)


def nearest_in_lists(
    values: np.ndarray, members: np.ndarray, edges: np.ndarray, centres: np.ndarray, count: int
) -> TopK:
    """Each row's nearest among those that share a list with it."""
    best, longest = empty_top_k(len(values), count, values.dtype), int(np.diff(edges).max())
    longest += -longest % TILE_SHAPE[1]
    codes = empty_codes(longest, values.shape[1])
    words = aligned_zeros((longest // LANES, codes.codes.shape[1] // 4, LANES), np.uint32)
    panels = CodePanels(words.view(np.uint8), codes.scales, codes.norms, codes.errors)
    limits, tile = aligned_zeros((longest,), np.float32), aligned_zeros(TILE_SHAPE, np.float32)
    room = _Buffers(codes, panels, codes.codes.view(np.uint32), words, limits, np.arange(longest), tile)
    _join(values, members, edges, padded(centres, values.dtype), best, room)
    return best


@kernel
def merge_lines(
    owners: np.ndarray, squares: np.ndarray, rows: np.ndarray, chosen: np.ndarray, before: np.ndarray
) -> None:
    """For each owner, the flat positions of the nearest distinct rows in its sorted lines. They start at 0,
    in a first line that is empty."""
    count = squares.shape[1]
    for line in range(1, len(owners)):
        at, old, new = element(owners, line) * count, 0, line * count
        if element(chosen, at) == 0:
            for place in range(count):
                put(chosen, at + place, new + place)
            continue
        for place in range(count):
            put(before, place, element(chosen, at + place))
        for place in range(count):
            held = element(before, old)
            square, row = element(squares, new), element(rows, new)
            tie = square == element(squares, held)
            wins = (square < element(squares, held)) | (tie & (row < element(rows, held)))
            put(chosen, at + place, new if wins else held)
            old, new = old + (not wins), new + (wins | (row == element(rows, held)))
