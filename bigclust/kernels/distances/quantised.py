"""A filter for distances: rows rounded to a byte a column, whose dot products cost a fraction.

A row stands for `origin + scale * codes`, and its error is at least how far it lies from there. So the root
of an estimate is off by no more than the two rows' errors together, and only the pairs that this leaves in
doubt need their true distance. Both rows must have the same origin.
"""

from typing import Any, NamedTuple

import numpy as np

from bigclust.kernels.distances.tile import NO, TILE_ROWS, YES, aligned_zeros, padded, six_rows
from bigclust.kernels.jit import inlined, kernel
from bigclust.kernels.vectors.simd import (
    element,
    has_many_registers,
    lanes,
    load,
    load_some,
    lower,
    minus,
    multiply_add,
    plus,
    put,
    rounded,
    smallest,
    splat,
    store,
    times,
    total,
)
from bigclust.kernels.vectors.simd_bytes import (
    add_products,
    as_floats,
    load_words,
    repeat_word,
    store_bytes,
)

LANES = 16  # points in a panel, whatever the rows' type
WIDE = 128  # columns, from which this tile repays the rounding of the rows
_CLEARANCE = 8  # errors: between nearer neighbours, the tile would leave most pairs in doubt
_ROUNDING = 6e-4  # of a row's length: over the root of four roundings of float32, which an estimate suffers
_LEAST, _MOST = 1e-17, 1e15  # Beyond these, the square of a row's largest value may not fit in float32.
_MOST_COLUMNS = 1 << 17  # A dot product must fit in 32 bits.


class Codes(NamedTuple):
    codes: np.ndarray  # int8, with zero columns up to a multiple of four
    scales: np.ndarray
    norms: np.ndarray  # the squared length of scale * codes
    sums: np.ndarray  # of the codes
    errors: np.ndarray  # infinite for a row that float32 cannot hold

    def take(self, rows: np.ndarray) -> "Codes":
        return Codes(*(array.take(rows, axis=0) for array in self))


class CodePanels(NamedTuple):
    """Points in the lanes, four columns at a time. The other arrays have an entry for each lane."""

    codes: np.ndarray  # with 128 added, because the CPU multiplies unsigned bytes by signed ones
    scales: np.ndarray
    norms: np.ndarray
    errors: np.ndarray


@inlined
def _centred(values: np.ndarray, row: int, column: int, origin: np.ndarray) -> Any:
    width = values.shape[1]
    if column + lanes(values) <= width:
        return minus(load(values, row * width + column), load(origin, column))
    return minus(load_some(values, row * width + column, width - column, values), load(origin, column))


@inlined
def quantise_row(values: np.ndarray, row: int, origin: np.ndarray, out: Codes, place: int) -> None:
    """`origin` is padded, and `out` comes from `empty_codes`. Places must be written in rising order."""
    width, first = values.shape[1], place * out.codes.shape[1]
    zero = least = residuals = splat(values, 0)
    for column in range(0, width, lanes(values)):
        part = _centred(values, row, column, origin)
        least = lower(lower(part, minus(zero, part)), least)
    peak = -np.float64(smallest(least))
    fits = peak < _MOST and width < _MOST_COLUMNS
    scale = np.float32(max(peak, _LEAST) / 127 if fits else 1)
    step, inverse = splat(values, -scale), splat(values, 1 / scale if fits else 0)
    for column in range(0, width, lanes(values)):
        part = _centred(values, row, column, origin)
        codes = rounded(times(part, inverse))
        store_bytes(out.codes, first + column, codes)
        residual = multiply_add(codes, step, part)
        residuals = multiply_add(residual, residual, residuals)
    added = squares = np.int32(0)
    for at in range(first, first + width):
        code = np.int32(element(out.codes, at))
        added, squares = np.int32(added + code), np.int32(squares + code * code)
    norm = np.float64(scale) * scale * squares
    put(out.scales, place, scale)
    put(out.norms, place, norm)
    put(out.sums, place, added)
    error = 1.001 * np.sqrt(total(residuals)) + _ROUNDING * np.sqrt(norm) + _LEAST
    put(out.errors, place, error if fits else np.inf)


@kernel
def _quantise(values: np.ndarray, origin: np.ndarray, out: Codes) -> None:
    for row in range(len(values)):
        quantise_row(values, row, origin, out, row)


def empty_codes(count: int, n_columns: int) -> Codes:
    # A row is written in whole vectors, which may run on into the next rows.
    codes = aligned_zeros((count + LANES // 4, n_columns + -n_columns % 4), np.int8)[:count]
    scales, norms, errors = np.empty((3, count), np.float32)
    return Codes(codes, scales, norms, np.empty(count, np.int32), errors)


def origin_for(points: np.ndarray) -> np.ndarray:
    """The median of a few, which lies amid the points even if some are far off."""
    return np.median(points[:: -(-len(points) // 63)], axis=0)


def tells_apart(distances: np.ndarray, errors: np.ndarray) -> bool:
    """Whether points at these distances from their neighbours are, as a rule, well clear of their errors."""
    return bool(np.median(distances) > _CLEARANCE * np.median(errors))


def quantise(values: np.ndarray, origin: np.ndarray) -> Codes:
    """The nearer the origin is to the rows, the smaller their errors: about 0.7% of that distance."""
    _quantise(values, padded(origin[None], values.dtype), codes := empty_codes(*values.shape))
    return codes


def pack_codes(points: Codes, members: np.ndarray | None = None) -> CodePanels:
    """Panels of the points numbered in `members`. A -1 there, or a spare lane, is infinitely far."""
    members = np.arange(len(points.codes)) if members is None else members
    members = np.concatenate([members, np.full(-len(members) % LANES, -1)])
    chosen, n_words = points.take(members), points.codes.shape[1] // 4
    words = aligned_zeros((len(members) // LANES, n_words, LANES), np.uint32)
    np.bitwise_xor(
        chosen.codes.view(np.uint32).reshape(len(words), LANES, n_words), 0x80808080, out=words.swapaxes(1, 2)
    )
    chosen.norms[members < 0], chosen.errors[members < 0] = np.inf, 0
    return CodePanels(words.view(np.uint8), chosen.scales, chosen.norms, chosen.errors)


@inlined
def _begin(codes: Codes, row: int) -> Any:
    """Sums for two panels, which take back in advance what the panels' 128 will add."""
    sums = splat(codes.sums, -128 * element(codes.sums, row))
    return sums, sums


@inlined
def _add_word(sums: Any, points: Any, codes: np.ndarray, row: int, column: int) -> Any:
    word = repeat_word(codes, row * codes.shape[1] + column)
    return add_products(sums[0], points[0], word), add_products(sums[1], points[1], word)


@inlined
def _estimates(dots: Any, codes: Codes, row: int, panels: CodePanels, panel: int) -> Any:
    scales = times(splat(codes.scales, 2 * element(codes.scales, row)), load(panels.scales, panel * LANES))
    norms = plus(splat(codes.norms, element(codes.norms, row)), load(panels.norms, panel * LANES))
    return minus(norms, times(scales, as_floats(dots)))


@inlined
def _sweep(
    codes: Codes,
    rows: np.ndarray,
    count: int,
    panels: CodePanels,
    panel: int,
    both: bool,
    out: np.ndarray,
    offset: int,
) -> None:
    """One panel or, if `both`, the next one too. Otherwise LLVM drops the second sums as unused."""
    values, width = codes.codes, codes.codes.shape[1]
    beside = width * LANES if both else 0
    for first in range(0, count, TILE_ROWS):
        r0, r1, r2, r3, r4, r5 = six_rows(rows, first, count)
        s0, s1, s2 = _begin(codes, r0), _begin(codes, r1), _begin(codes, r2)
        s3, s4, s5 = _begin(codes, r3), _begin(codes, r4), _begin(codes, r5)
        for column in range(0, width, 4):
            at = (panel * width + column) * LANES
            points = load_words(panels.codes, at), load_words(panels.codes, at + beside)
            s0, s1 = _add_word(s0, points, values, r0, column), _add_word(s1, points, values, r1, column)
            s2, s3 = _add_word(s2, points, values, r2, column), _add_word(s3, points, values, r3, column)
            s4, s5 = _add_word(s4, points, values, r4, column), _add_word(s5, points, values, r5, column)
        at = first * out.shape[1] + offset
        _write(s0, codes, r0, panels, panel, both, out, at)
        _write(s1, codes, r1, panels, panel, both, out, at + out.shape[1])
        _write(s2, codes, r2, panels, panel, both, out, at + 2 * out.shape[1])
        _write(s3, codes, r3, panels, panel, both, out, at + 3 * out.shape[1])
        _write(s4, codes, r4, panels, panel, both, out, at + 4 * out.shape[1])
        _write(s5, codes, r5, panels, panel, both, out, at + 5 * out.shape[1])


@inlined
def _write(
    sums: Any, codes: Codes, row: int, panels: CodePanels, panel: int, both: bool, out: np.ndarray, at: int
) -> None:
    store(out, at, _estimates(sums[0], codes, row, panels, panel))
    if both:
        store(out, at + LANES, _estimates(sums[1], codes, row, panels, panel + 1))


@inlined
def sweep_codes(
    codes: Codes, rows: np.ndarray, count: int, panels: CodePanels, first: int, last: int, out: np.ndarray
) -> None:
    """Estimated squared distances from `rows[:count]` to the panels from `first` up to `last`.

    `out` is float32, and needs rows up to the next multiple of six. An estimate may be slightly negative.
    """
    panel = first
    while has_many_registers() and panel + 1 < last:
        _sweep(codes, rows, count, panels, panel, YES, out, (panel - first) * LANES)
        panel += 2
    while panel < last:
        _sweep(codes, rows, count, panels, panel, NO, out, (panel - first) * LANES)
        panel += 1


@kernel
def fill_codes(codes: Codes, rows: np.ndarray, panels: CodePanels, out: np.ndarray) -> None:
    """`sweep_codes` for all the listed rows and all panels."""
    height = 16 * TILE_ROWS  # rows that stay in the cache while the panels pass
    for first in range(0, len(rows), height):
        some = rows[first : first + height]
        sweep_codes(codes, some, len(some), panels, 0, len(panels.codes), out[first:])
