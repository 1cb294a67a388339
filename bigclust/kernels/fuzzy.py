"""Fuzzy memberships and the sums that they weigh, a batch of rows at a time.

A batch's numbers lie centres by rows, so that LLVM turns the plain loops over rows into vector code.
"""

import math
from typing import NamedTuple

import numpy as np

from bigclust.kernels.jit import inlined, kernel
from bigclust.kernels.simd import (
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
from bigclust.kernels.tile import aligned_zeros, sweep_panel

_BATCH = 96
_TOGETHER = 4  # centres whose sums stay in registers
_LOG_SERIES = tuple(2 / math.log(2) / (2 * i + 1) for i in reversed(range(10)))
_EXP_SERIES = tuple(math.log(2) ** i / math.factorial(i) for i in reversed(range(13)))
_ROUNDER = 1.5 * 2.0**52  # Adding it leaves the nearest whole number in the low bits.
_ROUNDER_BITS = int(np.float64(_ROUNDER).view(np.int64))
_ROOT_HALF_BITS = int(np.float64(0.5**0.5).view(np.int64))


class FuzzySums(NamedTuple):
    """By centre, sums over the rows of weight times membership to the power m: the row's pull."""

    offsets: np.ndarray  # times the row's offset from a common origin
    pulls: np.ndarray
    squares: np.ndarray  # times the squared distance
    purities: np.ndarray  # of weight times squared membership instead


class _Room(NamedTuple):
    rows: np.ndarray
    tile: np.ndarray
    squares: np.ndarray
    ratios: np.ndarray
    shares: np.ndarray
    least: np.ndarray
    scale: np.ndarray
    factor: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray


@inlined
def _power(base: float, exponent: float) -> float:
    """For a base from 0 to 1, to about 1e-14. The C library's `pow` takes one number at a time."""
    bits = np.float64(base).view(np.int64)
    twos = (bits - _ROOT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (twos << 52)).view(np.float64)
    z, series = (mantissa - 1) / (mantissa + 1), 0.0
    for term in _LOG_SERIES:
        series = series * (z * z) + term
    logarithm = exponent * (np.int64(twos + _ROUNDER_BITS).view(np.float64) - _ROUNDER + z * series)
    rounded = logarithm + _ROUNDER
    rest, series = logarithm - (rounded - _ROUNDER), 0.0
    for term in _EXP_SERIES:
        series = series * rest + term
    scale = np.int64((np.float64(rounded).view(np.int64) + 1023) << 52).view(np.float64)
    return series * scale if (base > 0) & (logarithm > -400) else 0.0


@inlined
def _raise(bases: np.ndarray, count: int, exponent: float, out: np.ndarray) -> None:
    if exponent == 1:
        for i in range(count):
            put(out, i, element(bases, i))
    else:
        for i in range(count):
            put(out, i, _power(element(bases, i), exponent))


@inlined
def _share_out(
    values: np.ndarray, start: int, size: int, panels: np.ndarray, k: int, m: float, room: _Room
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
    _raise(room.ratios, k * _BATCH, 1 / (m - 1), room.shares)
    for centre in range(k):
        for i in range(_BATCH):
            put(scale, i, element(scale, i) + element(room.shares, centre * _BATCH + i))
    for i in range(_BATCH):
        put(scale, i, 1 / element(scale, i))


@inlined
def _add_pulls(k: int, room: _Room, sums: FuzzySums) -> None:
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
    room: _Room,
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
        _raise(room.scale, _BATCH, m - 1, room.factor)
        for i in range(_BATCH):
            put(room.weights, i, 0.0 if i >= size else element(weights, start + i) if len(weights) else 1.0)
        for i in range(size):
            for column in range(0, width, lanes(offsets)):
                part = load_some(values, (start + i) * width + column, width - column, offsets)
                store(offsets, i * offsets.shape[1] + column, minus(part, load(origin, column)))
        _add_pulls(k, room, sums)
        _add_offsets(room.ratios, offsets, size, sums.offsets)


def _prepared(panels: np.ndarray, k: int, width: int) -> tuple[_Room, FuzzySums]:
    lines = k + -k % _TOGETHER
    rows, tile = np.empty(_BATCH, np.intp), aligned_zeros((_BATCH, panels.shape[2]), panels.dtype)
    shapes = [*[(lines, _BATCH)] * 3, *[(_BATCH,)] * 4, (_BATCH, width)]
    room = _Room(rows, tile, *(aligned_zeros(shape, np.float64) for shape in shapes))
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
