"""What the validity indices do with distances."""

import numpy as np

from bigclust.kernels.distances.tile import NO, precisely, sweep_panels
from bigclust.kernels.jit import kernel
from bigclust.kernels.vectors.simd import (
    at_most,
    element,
    first_lane,
    lanes,
    load,
    load_some,
    load_wide,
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

BIN_SHIFT = 41
"""Dropping this many bits of a float64 leaves 2,048 bins to each doubling."""
SEARCH_BATCH = 96  # rows: whole tiles, whose distances stay in the cache
SEARCH_PANELS = 2  # as many as the distance kernel takes at once
_AHEAD = 16  # rows that memory is asked for before they are needed


@kernel
def add_by_cluster(
    tile: np.ndarray,
    positions: np.ndarray,
    lines: np.ndarray,
    kinds: np.ndarray,
    sums: np.ndarray,
    first: int,
    run: np.ndarray,
) -> None:
    """Add each row of the tile to its `lines` of `sums`. Neighbours of one kind share all their lines."""
    width = tile.shape[1]
    for i in range(len(positions)):
        for column in range(0, width, lanes(tile)):
            store(run, column, plus(load(run, column), load(tile, i * width + column)))
        position = positions[i]
        if i + 1 == len(positions) or kinds[positions[i + 1]] != kinds[position]:
            for labelling in range(lines.shape[1]):
                at = lines[position, labelling] * sums.shape[1] + first
                for column in range(0, width, 8):
                    store(sums, at + column, plus(load(sums, at + column), load_wide(run, column)))
            for column in range(0, width, lanes(tile)):
                store(run, column, splat(run, 0))


@kernel
def add_to_bins(
    tile: np.ndarray, bits: np.ndarray, widths: np.ndarray, lowest: int, bins: np.ndarray
) -> None:
    """Count and sum the first `widths[i]` values of each row. `bits` is the tile, seen as integers."""
    for i in range(len(widths)):
        for at in range(i * tile.shape[1], i * tile.shape[1] + widths[i]):
            slot = 2 * max((element(bits, at) >> BIN_SHIFT) - lowest, 0)
            put(bins, slot, element(bins, slot) + 1)
            put(bins, slot + 1, element(bins, slot + 1) + element(tile, at))


@kernel
def take_from_bins(
    bits: np.ndarray, widths: np.ndarray, lowest: int, wanted: np.ndarray, out: np.ndarray
) -> int:
    """Copy out the values that `add_to_bins` would put in the wanted bins, and return how many."""
    count = 0
    for i in range(len(widths)):
        for at in range(i * bits.shape[1], i * bits.shape[1] + widths[i]):
            if element(wanted, max((element(bits, at) >> BIN_SHIFT) - lowest, 0)):
                put(out, count, element(bits, at))
                count += 1
    return count


@kernel
def extreme_pair(
    values: np.ndarray,
    left: np.ndarray,
    left_keys: np.ndarray,
    right: np.ndarray,
    right_keys: np.ndarray,
    best: float,
    sign: float,
    slack: float,
    budget: float,
    rows: np.ndarray,
    panels: np.ndarray,
    room: np.ndarray,
) -> tuple[float, int, int]:
    """The least (sign 1) or greatest (sign -1) squared distance, if it beats `best`.

    `left` lists rows of `values`. Keys ascend. A pair is at least |left key - right key| apart or, for the
    greatest, at most minus the sum of its keys. Also returns the pairs tried, and the left rows done within
    the budget. The last three arrays are scratch space.
    """
    step, width, tried, low = lanes(values), room.shape[1], 0, 0
    for first in range(0, len(left), width):
        last = min(first + width, len(left)) - 1
        if tried > budget:
            return best, tried, first
        for lane in range(last + 1 - first):
            for column in range(values.shape[1]):
                panels[lane // step, column, lane % step] = values[left[first + lane], column]
        while sign > 0 and low < len(right) and right_keys[low] < left_keys[first] - np.sqrt(best):
            low += 1
        start = low
        while True:
            end = left_keys[last] + np.sqrt(best) if sign > 0 else -left_keys[first] - np.sqrt(best)
            count = 0
            while (
                count < SEARCH_BATCH
                and start + count < len(right)
                and element(right_keys, start + count) < end
            ):
                put(rows, count, start + count)
                count += 1
            if count == 0 or (best == 0 and sign > 0):
                break
            sweep_panels(right, rows, count, panels, 0, SEARCH_PANELS, room, NO)
            limit, signs = splat(room, sign * best * (1 + sign * slack)), splat(room, sign)
            for i in range(count):
                better = 0
                for lane in range(0, SEARCH_PANELS * step, step):
                    better |= at_most(times(load(room, i * width + lane), signs), limit) << lane
                better &= (2 << (last - first)) - 1
                while better:
                    square = precisely(values, left[first + first_lane(better)], right, start + i)
                    better &= better - 1
                    best = sign * min(sign * best, sign * square)
                    limit = splat(room, sign * best * (1 + sign * slack))
            start += count
            tried += count * width
    return best, tried, len(left)


@kernel
def project(values: np.ndarray, rows: np.ndarray, line: np.ndarray, out: np.ndarray) -> None:
    """The rows' positions along a line, given as a padded start and direction in float64."""
    width = values.shape[1]
    for i in range(len(rows)):
        sums, later = splat(out, 0), element(rows, min(i + _AHEAD, len(rows) - 1)) * width
        for column in range(0, width, 8):
            prefetch(values, later + column)
            part = minus(load_some(values, rows[i] * width + column, width - column, out), load(line, column))
            sums = multiply_add(part, load(line, line.shape[1] + column), sums)
        out[i] = total(sums)
