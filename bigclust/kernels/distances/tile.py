"""The distance kernel: six rows against a panel of points or two, with all the sums in registers.

A panel holds one vector's worth of points (16 in float32, 8 in float64), column by column. Rows
are read where they lie, so any six can share a tile, and pruning costs no copy.

Distances come from differences, not dot products. Their error is therefore relative, whatever
the data's offset, and `tolerance` bounds it.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from bigclust.kernels.jit import inlined, kernel
from bigclust.kernels.vectors.simd import (
    VECTOR_BYTES,
    element,
    has_many_registers,
    lanes,
    load,
    load_some,
    load_wide,
    minus,
    multiply_add,
    plus,
    root,
    splat,
    store,
    total,
)

YES, NO = np.True_, np.False_  # For each plain True or False, Numba would compile a step anew.
TILE_ROWS = 6  # Their running sums fit in the vector registers.
_BUFFER_BYTES = 1 << 18  # A tile of distances is read while it is still in the L2 cache.


def tolerance(values: np.ndarray) -> np.floating:
    """A bound on the relative disagreement of two ways to compute one squared distance."""
    return values.dtype.type((values.shape[1] + 8) * np.finfo(values.dtype).eps)


def lane_count(dtype: np.dtype) -> int:
    return VECTOR_BYTES // dtype.itemsize


def aligned_zeros(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array whose vectors do not straddle cache lines."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + VECTOR_BYTES, np.uint8)
    skip = -raw.__array_interface__["data"][0] % VECTOR_BYTES
    return raw[skip : skip + size].view(dtype).reshape(shape)


def padded(points: np.ndarray, dtype: Any) -> np.ndarray:
    """The points with zero columns added up to a whole number of vectors."""
    count, width = points.shape
    result = aligned_zeros((count, width + -width % lane_count(np.dtype(dtype))), dtype)
    result[:, :width] = points
    return result


def pack(points: np.ndarray, members: np.ndarray | None = None) -> np.ndarray:
    """Panels of the points numbered in `members`. A -1 there, or a spare lane, is infinitely far."""
    members = np.arange(len(points), dtype=np.int32) if members is None else members
    width = lane_count(points.dtype)
    panels = aligned_zeros((-(-len(members) // width), points.shape[1], width), points.dtype)
    _pack(points, members, panels)
    return panels


@kernel
def _pack(points: np.ndarray, members: np.ndarray, panels: np.ndarray) -> None:
    width = lanes(panels)
    for slot in range(len(panels) * width):
        point = members[slot] if slot < len(members) else -1
        for column in range(points.shape[1]):
            panels[slot // width, column, slot % width] = points[point, column] if point >= 0 else np.inf


@inlined
def six_rows(rows: np.ndarray, first: int, count: int) -> Any:
    """`rows[first:first + 6]`, where the last of the `count` fills any gap."""
    last = count - 1
    r0, r1 = element(rows, first), element(rows, min(first + 1, last))
    r2, r3 = element(rows, min(first + 2, last)), element(rows, min(first + 3, last))
    return r0, r1, r2, r3, element(rows, min(first + 4, last)), element(rows, min(first + 5, last))


@inlined
def _add_squares(sums: Any, points: Any, values: np.ndarray, row: int, column: int) -> Any:
    value = splat(values, element(values, row * values.shape[1] + column))
    near, far = minus(value, points[0]), minus(value, points[1])
    return multiply_add(near, near, sums[0]), multiply_add(far, far, sums[1])


@inlined
def _write(sums: Any, both: bool, rooted: bool, out: np.ndarray, at: int) -> None:
    # Here the roots overlap with the next tile's sums, and so cost next to nothing.
    store(out, at, root(sums[0]) if rooted else sums[0])
    if both:
        store(out, at + lanes(out), root(sums[1]) if rooted else sums[1])


@inlined
def sweep_panel(
    values: np.ndarray,
    rows: np.ndarray,
    count: int,
    panels: np.ndarray,
    panel: int,
    out: np.ndarray,
    offset: int,
    rooted: bool = False,
    both: bool = False,
) -> None:
    """Squared distances from `rows[:count]` to a panel, into `out[:count]` from column `offset`.

    `out` needs rows up to the next multiple of six. With `both`, the next panel is done too; without, LLVM
    drops its sums as unused.
    """
    width, stride = values.shape[1], out.shape[1]
    beside = width * lanes(panels) if both else 0
    for first in range(0, count, TILE_ROWS):
        r0, r1, r2, r3, r4, r5 = six_rows(rows, first, count)
        s0 = s1 = s2 = s3 = s4 = s5 = splat(values, 0), splat(values, 0)
        for column in range(width):
            at = (panel * width + column) * lanes(panels)
            points = load(panels, at), load(panels, at + beside)
            s0 = _add_squares(s0, points, values, r0, column)
            s1 = _add_squares(s1, points, values, r1, column)
            s2 = _add_squares(s2, points, values, r2, column)
            s3 = _add_squares(s3, points, values, r3, column)
            s4 = _add_squares(s4, points, values, r4, column)
            s5 = _add_squares(s5, points, values, r5, column)
        at = first * stride + offset
        _write(s0, both, rooted, out, at)
        _write(s1, both, rooted, out, at + stride)
        _write(s2, both, rooted, out, at + 2 * stride)
        _write(s3, both, rooted, out, at + 3 * stride)
        _write(s4, both, rooted, out, at + 4 * stride)
        _write(s5, both, rooted, out, at + 5 * stride)


@inlined
def sweep_panels(
    values: np.ndarray,
    rows: np.ndarray,
    count: int,
    panels: np.ndarray,
    first: int,
    last: int,
    out: np.ndarray,
    rooted: bool,
) -> None:
    """`sweep_panel` from `first` up to `last`: two at a time if there are registers for twelve sums."""
    panel = first
    while has_many_registers() and panel + 1 < last:
        sweep_panel(values, rows, count, panels, panel, out, (panel - first) * lanes(out), rooted, YES)
        panel += 2
    while panel < last:
        sweep_panel(values, rows, count, panels, panel, out, (panel - first) * lanes(out), rooted, NO)
        panel += 1


@inlined
def to_point(values: np.ndarray, row: int, points: np.ndarray, point: int) -> Any:
    """The squared distance from a row to one of the `padded` points, which have the rows' type."""
    width, step = values.shape[1], lanes(values)
    here, there = row * width, point * points.shape[1]
    sums, others, column = splat(values, 0), splat(values, 0), 0
    while column + 2 * step <= width:  # Two sums, so that neither waits for the other.
        difference = minus(load(values, here + column), load(points, there + column))
        further = minus(load(values, here + column + step), load(points, there + column + step))
        sums, others = multiply_add(difference, difference, sums), multiply_add(further, further, others)
        column += 2 * step
    sums = plus(sums, others)
    if column + step <= width:
        difference = minus(load(values, here + column), load(points, there + column))
        sums = multiply_add(difference, difference, sums)
        column += step
    if column < width:
        tail = load_some(values, here + column, width - column, values)
        difference = minus(tail, load(points, there + column))
        sums = multiply_add(difference, difference, sums)
    return total(sums)


@inlined
def precisely(left: np.ndarray, i: int, right: np.ndarray, j: int) -> float:
    """The squared distance between two rows in float64: the reference that settles near ties."""
    width = left.shape[1]
    result, column = 0.0, 0
    if width >= 8:
        difference = minus(load_wide(left, i * width), load_wide(right, j * width))
        sums, column = multiply_add(difference, difference, minus(difference, difference)), 8
        while column + 8 <= width:
            difference = minus(load_wide(left, i * width + column), load_wide(right, j * width + column))
            sums = multiply_add(difference, difference, sums)
            column += 8
        result = total(sums)
    while column < width:
        gap = np.float64(element(left, i * width + column)) - np.float64(element(right, j * width + column))
        result += gap * gap
        column += 1
    return result


@kernel
def fill(values: np.ndarray, rows: np.ndarray, panels: np.ndarray, out: np.ndarray, rooted: bool) -> None:
    # While the panels fit in the cache, it pays more to write `out` line by line.
    height = TILE_ROWS if panels.size * panels.itemsize <= _BUFFER_BYTES // 2 else 16 * TILE_ROWS
    for first in range(0, len(rows), height):
        some = rows[first : first + height]
        sweep_panels(values, some, len(some), panels, 0, len(panels), out[first:], rooted)


def tiles(
    values: np.ndarray, panels: np.ndarray, rows: np.ndarray | None = None, rooted: bool = False
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """(row numbers, their distances to every lane, squared unless `rooted`), in one reused buffer."""
    rows = np.arange(len(values)) if rows is None else rows
    width = len(panels) * panels.shape[2]
    height = min(max(_BUFFER_BYTES // (width * values.itemsize), 48), len(rows) + TILE_ROWS)
    height -= height % TILE_ROWS
    buffer = aligned_zeros((height, width), values.dtype)
    for first in range(0, len(rows), height):
        some = rows[first : first + height]
        fill(values, some, panels, buffer, rooted)
        yield some, buffer[: len(some)]


def squared_distances(values: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The whole matrix of rows by points."""
    result = np.empty((len(values), len(points)), values.dtype)
    for rows, distances in tiles(values, pack(points)):
        result[rows[0] : rows[-1] + 1] = distances[:, : len(points)]
    return result


@kernel
def paired(left: np.ndarray, i: np.ndarray, right: np.ndarray, j: np.ndarray, out: np.ndarray) -> None:
    for pair in range(len(out)):
        out[pair] = precisely(left, i[pair], right, j[pair])


def pair_distances(left: np.ndarray, i: np.ndarray, right: np.ndarray, j: np.ndarray) -> np.ndarray:
    """Squared distances between `left[i]` and `right[j]`, pair by pair, in float64."""
    out = np.empty(len(i))
    paired(left, i.astype(np.intp, copy=False), right, j.astype(np.intp, copy=False), out)
    return out
