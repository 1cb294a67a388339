"""Labelling rows by a mixture. Unlike BLAS, these loops round a row alike wherever it lies."""

from typing import Any, NamedTuple

import numpy as np

from bigclust.kernels.distances.point_groups import place_of_least
from bigclust.kernels.distances.tile import TILE_ROWS, aligned_zeros, lane_count, pack, padded
from bigclust.kernels.jit import inlined, kernel
from bigclust.kernels.vectors.simd import (
    at_most,
    element,
    first_lane,
    load,
    multiply_add,
    plus,
    put,
    splat,
    store,
    times,
    total,
)

_LANES = lane_count(np.dtype(np.float32))
_LEADING = 12  # axes, which cost a quarter of 24 and rule out nearly every wrong component
_BATCH = 8 * TILE_ROWS  # rows that go through each step together, so that the processor can overlap them


class QuadraticForms(NamedTuple):
    """Each gives a point the score `factor * (constant + |whitener @ (point - mean)| ** 2)`.

    The whiteners are lower triangular, so the leading axes alone give a lower bound cheaply.
    """

    leading: np.ndarray  # panels by axes by columns and then the shift, with a form in each lane
    columns: np.ndarray  # forms by columns and then the shift, with the axes in the lanes
    factors: np.ndarray
    constant: np.float32

    @classmethod
    def of(
        cls, means: np.ndarray, whiteners: np.ndarray, factors: np.ndarray, constant: float
    ) -> "QuadraticForms":
        count, width = means.shape
        slots, axes, shifts = count + -count % _LANES, width + -width % _LANES, whiteners @ means[:, :, None]
        whole = np.zeros((slots, axes, axes + 1), np.float32)
        whole[:count, :width, :width], whole[:count, :width, -1:] = whiteners, -shifts
        corner = whole[:, :_LEADING, [*range(_LEADING), -1]].reshape(slots, -1)
        columns = padded(whole[:, :, [*range(width), -1]].swapaxes(1, 2).reshape(-1, axes), np.float32)
        factors = np.append(factors, np.full(slots - count, np.inf)).astype(np.float32)
        return cls(pack(np.ascontiguousarray(corner)), columns, factors, np.float32(constant))

    def lowest(self, points: np.ndarray) -> np.ndarray:
        """The form with the lowest score, for each of the `narrowed` points."""
        bounds = aligned_zeros((_BATCH, len(self.factors)), np.float32)
        heads, scores = np.zeros((_BATCH, _LEADING), np.float32), np.zeros(_BATCH, np.float32)
        out = np.empty(len(points), np.int32)
        _lowest(points, self, heads, bounds, scores, out)
        return out


@inlined
def _bounds_of_two(heads: np.ndarray, row: int, leading: np.ndarray, panel: int) -> Any:
    """The leading axes' squares, for two rows, which share the loads."""
    firsts = seconds = splat(heads, 0)
    for axis in range(_LEADING):
        at = (panel * _LEADING + axis) * (_LEADING + 1) * _LANES
        first = second = load(leading, at + _LEADING * _LANES)
        for column in range(_LEADING):
            if column <= axis:
                line = load(leading, at + column * _LANES)
                first = multiply_add(splat(heads, element(heads, row * _LEADING + column)), line, first)
                second = multiply_add(
                    splat(heads, element(heads, (row + 1) * _LEADING + column)), line, second
                )
        firsts, seconds = multiply_add(first, first, firsts), multiply_add(second, second, seconds)
    return firsts, seconds


@inlined
def _score(points: np.ndarray, row: int, forms: QuadraticForms, form: int) -> Any:
    width, columns, stride = points.shape[1], forms.columns, forms.columns.shape[1]
    squares = splat(points, 0)
    for axis in range(0, stride, _LANES):
        at = form * (width + 1) * stride + axis
        along = load(columns, at + width * stride)
        for column in range(min(width, axis + _LANES)):
            value = splat(points, element(points, row * width + column))
            along = multiply_add(value, load(columns, at + column * stride), along)
        squares = multiply_add(along, along, squares)
    return (total(squares) + forms.constant) * element(forms.factors, form)


@kernel
def _lowest(
    points: np.ndarray,
    forms: QuadraticForms,
    heads: np.ndarray,
    bounds: np.ndarray,
    scores: np.ndarray,
    out: np.ndarray,
) -> None:
    slots, constant = len(forms.factors), splat(bounds, forms.constant)
    for first in range(0, len(points), _BATCH):
        count = min(_BATCH, len(points) - first)
        for row in range(count):
            for column in range(min(_LEADING, points.shape[1])):
                heads[row, column] = element(points, (first + row) * points.shape[1] + column)
        for panel in range(slots // _LANES):
            factors = load(forms.factors, panel * _LANES)
            for row in range(0, count, 2):
                one, other = _bounds_of_two(heads, row, forms.leading, panel)
                store(bounds, row * slots + panel * _LANES, times(plus(one, constant), factors))
                store(bounds, (row + 1) * slots + panel * _LANES, times(plus(other, constant), factors))
        for row in range(count):
            out[first + row] = place_of_least(bounds, row * slots, slots)
        for row in range(count):
            scores[row] = _score(points, first + row, forms, out[first + row])
            put(bounds, row * slots + out[first + row], np.nan)
        for row in range(count):
            for at in range(0, slots, _LANES):
                rivals = at_most(load(bounds, row * slots + at), splat(bounds, scores[row]))
                while rivals:
                    form = at + first_lane(rivals)
                    score = _score(points, first + row, forms, form)
                    rivals &= rivals - 1
                    if score < scores[row]:
                        scores[row], out[first + row] = score, form
