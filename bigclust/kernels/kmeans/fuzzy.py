"""Fuzzy memberships and the sums that they weigh, a batch of rows at a time.

A batch's numbers lie centres by rows, so that LLVM turns the plain loops over rows into vector code.
"""

import math
from typing import NamedTuple

import numpy as np

from bigclust.kernels.distances.tile import aligned_zeros, sweep_panel
from bigclust.kernels.jit import inlined, kernel
from bigclust.kernels.vectors.simd import (
    element,
    lanes,
    load,
    load_some,
    minus,
    multiply_add,
    plus,
    put,
    splat,
    store,
    times,
    total,
)

_BATCH = 96  # rows: a multiple of a tile's rows, and of the three vectors that a polynomial takes at once
_TOGETHER = 4  # centres whose sums stay in registers
_LOG_SERIES = np.array([2 / math.log(2) / (2 * i + 1) for i in reversed(range(9))])
_EXP_SERIES = np.array([math.log(2) ** i / math.factorial(i) for i in reversed(range(12))])
_ROUNDER = 1.5 * 2.0**52  # Adding it leaves the nearest whole number in the low bits.
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_ROOT_HALF_BITS = int(np.float64(0.5**0.5).view(np.int64))


class FuzzySums(NamedTuple):
    """By centre, sums over the rows of weight times membership to the power m: the row's pull."""

    offsets: np.ndarray  # times the row's offset from a common origin
    pulls: np.ndarray
    squares: np.ndarray  # times the squared distance
    purities: np.ndarray  # of weight times squared membership instead


class _BatchRoom(NamedTuple):
    rows: np.ndarray
    tile: np.ndarray
    squares: np.ndarray
    ratios: np.ndarray
    shares: np.ndarray
    least: np.ndarray
    scale: np.ndarray
    factor: np.ndarray
    weights: np.ndarray
    spare: np.ndarray
    offsets: np.ndarray


@inlined
def _polynomial(terms: np.ndarray, x: np.ndarray, at: int, squared: bool) -> None:
    """Replace three vectors of x by a polynomial in x, or by x times one in its square."""
    width = lanes(x)
    x0, x1, x2 = load(x, at), load(x, at + width), load(x, at + 2 * width)
    y0, y1, y2 = (times(x0, x0), times(x1, x1), times(x2, x2)) if squared else (x0, x1, x2)
    s0 = s1 = s2 = splat(x, element(terms, 0))
    for i in range(1, len(terms)):
        term = splat(x, element(terms, i))
        s0, s1, s2 = multiply_add(s0, y0, term), multiply_add(s1, y1, term), multiply_add(s2, y2, term)
    if squared:
        s0, s1, s2 = times(s0, x0), times(s1, x1), times(s2, x2)
    store(x, at, s0)
    store(x, at + width, s1)
    store(x, at + 2 * width, s2)


@inlined
def _raise(bases: np.ndarray, first: int, exponent: float, out: np.ndarray, twos: np.ndarray) -> None:
    """Powers of a batch of numbers from 0 to 1, to about 1e-14. The C library takes one at a time."""
    if exponent == 1:
        for i in range(first, first + _BATCH):
            put(out, i, element(bases, i))
        return
    for i in range(_BATCH):
        bits = np.float64(element(bases, first + i)).view(np.int64)
        whole = (bits - _ROOT_HALF_BITS) >> 52
        mantissa = np.int64(bits - (whole << 52)).view(np.float64)
        put(out, first + i, (mantissa - 1) / (mantissa + 1))
        put(twos, i, np.int64(whole + _ROUNDER_BITS).view(np.float64) - _ROUNDER if bits else -1e6)
    for at in range(first, first + _BATCH, 3 * lanes(out)):
        _polynomial(_LOG_SERIES, out, at, True)
    for i in range(_BATCH):
        logarithm = max(exponent * (element(twos, i) + element(out, first + i)), -400.0)
        rounded = logarithm + _ROUNDER
        put(out, first + i, logarithm - (rounded - _ROUNDER))
        scale = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
        put(twos, i, scale if logarithm > -400 else 0.0)
    for at in range(first, first + _BATCH, 3 * lanes(out)):
        _polynomial(_EXP_SERIES, out, at, False)
    for i in range(_BATCH):
        put(out, first + i, element(out, first + i) * element(twos, i))


@inlined
def _share_out(
    values: np.ndarray, start: int, size: int, panels: np.ndarray, k: int, m: float, room: _BatchRoom
) -> None:
    """Fill the room for a batch. A row's memberships are its `shares` times its `scale`."""
    width, squares, least, scale = lanes(values), room.squares, room.least, room.scale
    for i in range(_BATCH):
        put(room.rows, i, start + min(i, size - 1))
        put(least, i, np.inf)
        put(scale, i, 0.0)
    for centre in range(k):
        if centre % width == 0:
            sweep_panel(values, room.rows, _BATCH, panels, centre // width, room.tile, 0)
        for i in range(_BATCH):
            put(squares, centre * _BATCH + i, element(room.tile, i * width + centre % width))
        for i in range(_BATCH):
            put(least, i, min(element(least, i), element(squares, centre * _BATCH + i)))
    for centre in range(k):
        for i in range(_BATCH):
            # Relative to the nearest centre nothing overflows, and a row on a centre belongs to it alone.
            square, nearest = element(squares, centre * _BATCH + i), element(least, i)
            put(room.ratios, centre * _BATCH + i, nearest / square if square > nearest else 1.0)
        _raise(room.ratios, centre * _BATCH, 1 / (m - 1), room.shares, room.spare)
        for i in range(_BATCH):
            put(scale, i, element(scale, i) + element(room.shares, centre * _BATCH + i))
    for i in range(_BATCH):
        put(scale, i, 1 / element(scale, i))


@inlined
def _add_pulls(k: int, room: _BatchRoom, sums: FuzzySums) -> None:
    """Turn `ratios` into pulls. As u ** (m - 1) is the ratio times `factor`, that needs no second power."""
    pulls = room.ratios
    for centre in range(k):
        pull_sum = square_sum = purity_sum = splat(pulls, 0)
        for i in range(0, _BATCH, lanes(pulls)):
            at = centre * _BATCH + i
            share = times(load(room.shares, at), load(room.scale, i))
            weighted = times(share, load(room.weights, i))
            pull = times(weighted, times(load(pulls, at), load(room.factor, i)))
            store(pulls, at, pull)
            pull_sum = plus(pull_sum, pull)
            square_sum = multiply_add(pull, load(room.squares, at), square_sum)
            purity_sum = multiply_add(weighted, share, purity_sum)
        put(sums.pulls, centre, element(sums.pulls, centre) + total(pull_sum))
        put(sums.squares, centre, element(sums.squares, centre) + total(square_sum))
        put(sums.purities, centre, element(sums.purities, centre) + total(purity_sum))


@inlined
def _add_offsets(pulls: np.ndarray, offsets: np.ndarray, size: int, out: np.ndarray) -> None:
    width = out.shape[1]
    for centre in range(0, len(out), _TOGETHER):
        for column in range(0, width, lanes(out)):
            at, line = centre * width + column, centre * _BATCH
            s0, s1 = load(out, at), load(out, at + width)
            s2, s3 = load(out, at + 2 * width), load(out, at + 3 * width)
            for i in range(size):
                offset = load(offsets, i * width + column)
                s0 = multiply_add(splat(out, element(pulls, line + i)), offset, s0)
                s1 = multiply_add(splat(out, element(pulls, line + _BATCH + i)), offset, s1)
                s2 = multiply_add(splat(out, element(pulls, line + 2 * _BATCH + i)), offset, s2)
                s3 = multiply_add(splat(out, element(pulls, line + 3 * _BATCH + i)), offset, s3)
            store(out, at, s0)
            store(out, at + width, s1)
            store(out, at + 2 * width, s2)
            store(out, at + 3 * width, s3)


@kernel
def _visit(
    values: np.ndarray,
    weights: np.ndarray,
    panels: np.ndarray,
    origin: np.ndarray,
    m: float,
    room: _BatchRoom,
    sums: FuzzySums,
    memberships: np.ndarray,
) -> None:
    """Fill `memberships` if it has rows, and otherwise add to `sums`."""
    k, width, offsets = memberships.shape[1], values.shape[1], room.offsets
    for start in range(0, len(values), _BATCH):
        size = min(_BATCH, len(values) - start)
        _share_out(values, start, size, panels, k, m, room)
        if len(memberships):
            for i in range(size):
                for centre in range(k):
                    share = element(room.shares, centre * _BATCH + i) * element(room.scale, i)
                    put(memberships, (start + i) * k + centre, share)
            continue
        _raise(room.scale, 0, m - 1, room.factor, room.spare)
        for i in range(_BATCH):
            put(room.weights, i, 0.0 if i >= size else element(weights, start + i) if len(weights) else 1.0)
        for i in range(size):
            for column in range(0, width, lanes(offsets)):
                part = load_some(values, (start + i) * width + column, width - column, offsets)
                store(offsets, i * offsets.shape[1] + column, minus(part, load(origin, column)))
        _add_pulls(k, room, sums)
        _add_offsets(room.ratios, offsets, size, sums.offsets)


def _prepared(panels: np.ndarray, k: int, width: int) -> tuple[_BatchRoom, FuzzySums]:
    lines = k + -k % _TOGETHER
    rows, tile = np.empty(_BATCH, np.intp), aligned_zeros((_BATCH, panels.shape[2]), panels.dtype)
    by_centre, by_row = aligned_zeros((3, lines, _BATCH), np.float64), aligned_zeros((5, _BATCH), np.float64)
    room = _BatchRoom._make([rows, tile, *by_centre, *by_row, aligned_zeros((_BATCH, width), np.float64)])
    return room, FuzzySums(aligned_zeros((lines, width), np.float64), *np.zeros((3, k)))


def fuzzy_sums(
    values: np.ndarray, weights: np.ndarray, panels: np.ndarray, k: int, m: float, origin: np.ndarray
) -> FuzzySums:
    """`origin` is one `padded` point in float64. No weights means 1 each."""
    room, sums = _prepared(panels, k, origin.shape[1])
    _visit(values, weights, panels, origin, m, room, sums, np.empty((0, k), values.dtype))
    return sums._replace(offsets=sums.offsets[:k, : values.shape[1]])


def memberships(values: np.ndarray, panels: np.ndarray, k: int, m: float) -> np.ndarray:
    out = np.empty((len(values), k), values.dtype)
    _visit(values, np.zeros(0), panels, np.zeros((0, 0)), m, *_prepared(panels, k, 0), out)
    return out
