"""Rows times a matrix. Unlike BLAS, this rounds a row alike wherever it lies."""

import numpy as np

from bigclust.kernels.distances.tile import padded
from bigclust.kernels.jit import kernel
from bigclust.kernels.vectors.simd import (
    element,
    lanes,
    load,
    multiply_add,
    splat,
    store,
)


def project(values: np.ndarray, origin: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """`(values - origin) @ axes`, in float64."""
    lines = padded(axes, np.float64)
    out, offsets = np.empty((len(values) + 3, lines.shape[1])), np.zeros((4, len(origin)))
    _project(np.ascontiguousarray(values), np.array(origin, float), lines, offsets, out)
    return np.ascontiguousarray(out[: len(values), : axes.shape[1]])


@kernel
def _project(
    values: np.ndarray, origin: np.ndarray, axes: np.ndarray, offsets: np.ndarray, out: np.ndarray
) -> None:
    width, stride = axes.shape
    for first in range(0, len(values), 4):  # Four sums, so that none waits for another.
        for row in range(min(4, len(values) - first)):
            for column in range(width):
                offsets[row, column] = element(values, (first + row) * width + column) - origin[column]
        for axis in range(0, stride, lanes(out)):
            a = b = c = d = splat(out, 0)
            for column in range(width):
                line = load(axes, column * stride + axis)
                a = multiply_add(splat(out, element(offsets, column)), line, a)
                b = multiply_add(splat(out, element(offsets, width + column)), line, b)
                c = multiply_add(splat(out, element(offsets, 2 * width + column)), line, c)
                d = multiply_add(splat(out, element(offsets, 3 * width + column)), line, d)
            store(out, first * stride + axis, a)
            store(out, (first + 1) * stride + axis, b)
            store(out, (first + 2) * stride + axis, c)
            store(out, (first + 3) * stride + axis, d)
