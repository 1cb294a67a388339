"""Loops over all of a block's values, for which NumPy is several times slower."""

import numpy as np

from bigclust.kernels.jit import kernel

_FEW_VALUES = 1 << 20  # NumPy converts fewer in less time than it takes to load a kernel.
_ABREAST = 512  # values. Short rows are taken many at a time, to fill the vectors.


@kernel
def add_powers(values: np.ndarray, origin: np.ndarray, powers: np.ndarray) -> None:
    """Sum the powers 0 to 4 of each column's finite values, less its first, which goes to `origin`."""
    for column in range(values.shape[1]):
        for row in range(len(values)):
            if np.isfinite(values[row, column]):
                origin[column] = values[row, column]
                break
    counts, firsts, seconds, thirds, fourths = powers[0], powers[1], powers[2], powers[3], powers[4]
    for row in range(len(values)):
        for column in range(values.shape[1]):
            offset = values[row, column] - origin[column]
            present = abs(offset) < np.inf
            offset = offset if present else 0.0
            square = offset * offset
            counts[column] += 1.0 if present else 0.0
            firsts[column] += offset
            seconds[column] += square
            thirds[column] += square * offset
            fourths[column] += square * square


def rescaled(values: np.ndarray, offset: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """`(values - offset) * factor`, in the type of the values."""
    count = -(-_ABREAST // len(offset))
    offsets, factors = (np.tile(each.astype(values.dtype), count) for each in (offset, factor))
    out = np.empty(values.shape, values.dtype)
    _rescale(np.require(values, requirements=["C", "W"]).ravel(), offsets, factors, out.ravel())
    return out


@kernel
def _rescale(values: np.ndarray, offsets: np.ndarray, factors: np.ndarray, out: np.ndarray) -> None:
    for start in range(0, len(values), len(offsets)):
        some, results = values[start : start + len(offsets)], out[start:]
        for at in range(len(some)):
            results[at] = (some[at] - offsets[at]) * factors[at]


def converted(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """In this type, in order and writable, since Numba compiles a kernel anew for any other array.

    Between float16 and float32 the bits are moved by hand: Numba has no float16, and NumPy is slow at it.
    """
    if {values.dtype, dtype} != {np.dtype(np.float16), np.dtype(np.float32)} or values.size < _FEW_VALUES:
        return np.require(values, dtype, ["C", "A", "W", "E"])
    given, out = converted(values, values.dtype).ravel(), np.empty(values.shape, dtype)
    if dtype == np.float32:
        _widen(given.view(np.uint16), out.ravel().view(np.uint32))
    else:
        _narrow(given.view(np.uint32), out.ravel().view(np.uint16))
    return out


@kernel
def _widen(halves: np.ndarray, singles: np.ndarray) -> None:
    for at in range(len(halves)):
        size = np.uint32(halves[at] & 0x7FFF)
        subnormal = np.float32(np.float32(size) * np.float32(2.0**-24)).view(np.uint32)
        bias = 0x70000000 if size >= 0x7C00 else 0x38000000  # The exponent of NaN and infinity is all ones.
        bits = subnormal if size < 0x400 else np.uint32((size << 13) + bias)
        singles[at] = bits | np.uint32((halves[at] & 0x8000) << 16)


@kernel
def _narrow(singles: np.ndarray, halves: np.ndarray) -> None:
    for at in range(len(singles)):
        size = np.uint32(singles[at] & 0x7FFFFFFF)
        # Ties go to even. Adding a half leaves a subnormal's bits at the end, rounded by the processor.
        normal = np.uint32(size - 0x38000000 + 0xFFF + (size >> 13 & 1)) >> np.uint32(13)
        subnormal = np.float32(size.view(np.float32) + np.float32(0.5)).view(np.uint32)
        bits = (
            np.uint16(subnormal)
            if size < 0x38800000
            else np.uint16(min(np.uint32(normal), np.uint32(0x7C00)))
        )
        halves[at] = (np.uint16(0x7E00) if size > 0x7F800000 else bits) | np.uint16(
            singles[at] >> 16 & 0x8000
        )
