"""The sums of each cluster's rows."""

from typing import Any, NamedTuple

import numpy as np

from bigclust.kernels.distances.tile import aligned_zeros, padded
from bigclust.kernels.jit import inlined, kernel
from bigclust.kernels.vectors.simd import (
    element,
    lanes,
    load,
    load_some,
    load_wide,
    minus,
    multiply_add,
    prefetch,
    put,
    splat,
    store,
)


class Sums(NamedTuple):
    """Weighted sums of the rows' offsets from their cluster's origin, or from zero if there are none."""

    origins: np.ndarray
    offsets: np.ndarray
    weights: np.ndarray
    squares: np.ndarray


@inlined
def _add_part(part: Any, weight: Any, origins: np.ndarray, offsets: np.ndarray, at: int) -> None:
    offset = minus(part, load(origins, at)) if len(origins) else part
    store(offsets, at, multiply_add(offset, weight, load(offsets, at)))


@inlined
def add_listed(
    values: np.ndarray,
    rows: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    squares: np.ndarray,
    sign: float,
    sums: Sums,
    ahead: int,
) -> None:
    """These rows are in the cache, so meanwhile memory can deliver those that lie `ahead`."""
    width, offsets, origins = values.shape[1], sums.offsets, sums.origins
    for i in range(len(rows)):
        row = element(rows, i)
        label, weight = element(labels, row), sign * element(weights, row) if len(weights) else sign
        put(sums.weights, label, element(sums.weights, label) + weight)
        if len(squares):
            put(sums.squares, label, element(sums.squares, label) + weight * element(squares, row))
        factor, here, there, column = splat(offsets, weight), row * width, label * offsets.shape[1], 0
        while column + lanes(values) <= width:
            prefetch(values, here + ahead * width + column)
            for at in range(lanes(values) // 8):
                part = load_wide(values, here + column + 8 * at)
                _add_part(part, factor, origins, offsets, there + column + 8 * at)
            column += lanes(values)
        while column < width:
            part = load_some(values, here + column, width - column, offsets)
            _add_part(part, factor, origins, offsets, there + column)
            column += 8


@kernel
def _add_all(
    values: np.ndarray, rows: np.ndarray, labels: np.ndarray, weights: np.ndarray, sums: Sums
) -> None:
    add_listed(values, rows, labels, weights, weights[:0], 1.0, sums, 16)


def add_rows(values: np.ndarray, labels: np.ndarray, weights: np.ndarray, sums: Sums) -> None:
    """Add the rows to their clusters' sums. No weights means 1 each; a negative label, no cluster."""
    _add_all(values, np.flatnonzero(labels >= 0), labels, weights, sums)


def empty_sums(origins: np.ndarray, from_zero: bool = False) -> Sums:
    offsets = aligned_zeros(origins.shape, np.float64)
    return Sums(origins[:0] if from_zero else origins, offsets, *np.zeros((2, len(origins))))


def pooled(groups: np.ndarray, weights: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each group's weight and mean. Sums are of offsets from a member, which keeps the precision."""
    member = np.zeros(groups.max() + 1, np.intp)
    member[groups] = np.arange(len(groups))
    sums = empty_sums(padded(means[member], np.float64))
    add_rows(means, groups.astype(np.int32), weights, sums)
    return sums.weights, (sums.origins + sums.offsets / sums.weights[:, None])[:, : means.shape[1]].copy()


NO_WEIGHTS = np.zeros(0)
NO_SUMS = empty_sums(np.zeros((0, 8)))
