"""Several labellings of the same rows at once, as a sweep over k needs them.

The clusters of all the labellings are numbered end to end, and `starts` has each labelling's first number
and the end of the last. `labels` is labellings by rows. All labellings visit a few rows before the next
rows are read, so each row comes from memory once.
"""

from typing import Any, NamedTuple

import numpy as np

from bigclust.kernels.distances.tile import (
    NO,
    TILE_ROWS,
    aligned_zeros,
    lane_count,
    padded,
    sweep_panels,
    to_point,
    tolerance,
)
from bigclust.kernels.jit import inlined, kernel
from bigclust.kernels.kmeans.sums import Sums, add_listed
from bigclust.kernels.vectors.simd import (
    at_most,
    element,
    first_lane,
    higher,
    lanes,
    load,
    load_some,
    load_wide,
    lower,
    minus,
    multiply_add,
    plus,
    prefetch,
    put,
    splat,
    store,
    times,
    total,
    where_less,
)

_BATCH = 64  # rows, which stay in the first-level cache unless they are very wide
_PANELS = 2  # of rows: as many as the distance kernel takes at once


class _Scratch(NamedTuple):
    """Scratch space for the rows of those panels."""

    numbers: np.ndarray  # 0, 1, 2 ...
    panels: np.ndarray
    squares: np.ndarray  # centres by rows
    best: np.ndarray
    winners: np.ndarray  # numbers of centres, in the rows' type
    clusters: np.ndarray


@inlined
def _nearest_in_set(
    values: np.ndarray, at: int, centres: np.ndarray, first: int, last: int, loose: float, scratch: _Scratch
) -> None:
    """For a vector of rows. As in `assign`, `to_point` settles a near tie, and then the lower number."""
    best = second = splat(values, np.inf)
    winner = number = splat(values, first)
    for centre in range(first, last):
        squares = load(scratch.squares, centre * scratch.squares.shape[1] + at)
        winner, number = where_less(squares, best, number, winner), plus(number, splat(values, 1))
        best, second = lower(squares, best), lower(higher(squares, best), second)
    store(scratch.best, at, best)
    store(scratch.winners, at, winner)
    close = at_most(second, times(best, splat(values, loose))) & ((1 << len(values) - at) - 1)
    while close:
        row, nearest = at + first_lane(close), np.inf
        close &= close - 1
        limit = element(scratch.best, row) * loose
        for centre in range(first, last):
            if element(scratch.squares, centre * scratch.squares.shape[1] + row) <= limit:
                square = to_point(values, row, centres, centre)
                if square < nearest:
                    nearest = square
                    put(scratch.winners, row, centre)


@inlined
def _assign_few(
    values: np.ndarray,
    centres: tuple[np.ndarray, np.ndarray],
    starts: np.ndarray,
    loose: float,
    labels: np.ndarray,
    at: int,
    weights: np.ndarray,
    sums: Sums,
    scratch: _Scratch,
) -> None:
    (count, width), step = values.shape, lanes(values)
    for row in range(count):
        lane = row // step * width * step + row % step
        for column in range(width):
            put(scratch.panels, lane + column * step, element(values, row * width + column))
        for column in range(0, width, step):
            prefetch(values, (row + count) * width + column)
    sweep_panels(
        centres[0], scratch.numbers, len(centres[0]), scratch.panels, 0, _PANELS, scratch.squares, NO
    )
    for number in range(len(labels)):
        first = element(starts, number)
        for row in range(0, count, step):
            _nearest_in_set(values, row, centres[1], first, element(starts, number + 1), loose, scratch)
        for row in range(count):
            cluster = np.int32(element(scratch.winners, row))
            put(scratch.clusters, row, cluster)
            put(labels, number * labels.shape[1] + at + row, cluster - first)
        if len(sums.weights):
            add_listed(
                values, scratch.numbers[:count], scratch.clusters, weights, scratch.best, 1.0, sums, _BATCH
            )


@kernel
def _assign_to_sets(
    values: np.ndarray,
    centres: tuple[np.ndarray, np.ndarray],
    starts: np.ndarray,
    loose: float,
    labels: np.ndarray,
    weights: np.ndarray,
    sums: Sums,
    scratch: _Scratch,
) -> None:
    for at in range(0, len(values), len(scratch.best)):
        some = slice(at, at + len(scratch.best))
        _assign_few(values[some], centres, starts, loose, labels, at, weights[some], sums, scratch)


def assign_to_sets(
    values: np.ndarray, centres: np.ndarray, starts: np.ndarray, weights: np.ndarray, sums: Sums
) -> np.ndarray:
    """Each row's nearest centre in each set. The rows are added to `sums`, unless that is empty.

    Here the rows go in the lanes. Small sets then leave none idle, and a minimum needs no shuffle.
    """
    dtype, width = values.dtype, _PANELS * lane_count(values.dtype)
    scratch = _Scratch(
        np.arange(max(len(centres), width)),
        aligned_zeros((_PANELS, values.shape[1], lane_count(dtype)), dtype),
        aligned_zeros((len(centres) + TILE_ROWS, width), dtype),
        aligned_zeros((width,), dtype),
        aligned_zeros((width,), dtype),
        np.empty(width, np.int32),
    )
    labels, both = np.empty((len(starts) - 1, len(values)), np.int32), (centres, padded(centres, dtype))
    _assign_to_sets(values, both, starts, 1 + 2 * float(tolerance(values)), labels, weights, sums, scratch)
    return labels


@inlined
def _wide(values: np.ndarray, row: int, column: int, like: np.ndarray) -> Any:
    """Up to eight of a row's values in float64, and then zeros."""
    width = values.shape[1]
    if column + 8 <= width:
        return load_wide(values, row * width + column)
    return load_some(values, row * width + column, width - column, like)


@inlined
def _for_each_cluster(
    step: Any, values: np.ndarray, labels: np.ndarray, starts: np.ndarray, state: Any
) -> None:
    """`step(values, row, cluster, state)` for each row and each of its clusters."""
    for first in range(0, len(values), _BATCH):
        for number in range(len(labels)):
            start = element(starts, number)
            for row in range(first, min(first + _BATCH, len(values))):
                step(values, row, start + element(labels, number * len(values) + row), state)


@inlined
def _add_offset(values: np.ndarray, row: int, cluster: int, state: Any) -> None:
    sizes, origins, offsets = state
    size, at = element(sizes, cluster), cluster * offsets.shape[1]
    put(sizes, cluster, size + 1)
    if size == 0:
        for column in range(0, values.shape[1], 8):
            store(origins, at + column, _wide(values, row, column, offsets))
    for column in range(0, values.shape[1], 8):
        offset = minus(_wide(values, row, column, offsets), load(origins, at + column))
        store(offsets, at + column, plus(offset, load(offsets, at + column)))


@kernel
def add_offsets(
    values: np.ndarray,
    labels: np.ndarray,
    starts: np.ndarray,
    sizes: np.ndarray,
    origins: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """Count each cluster's rows, and sum their offsets from its first row. Both tables are padded."""
    _for_each_cluster(_add_offset, values, labels, starts, (sizes, origins, offsets))


@inlined
def _square_from_mean(
    values: np.ndarray, row: int, origins: np.ndarray, shifts: np.ndarray, cluster: int
) -> float:
    """A mean is origin + shift, both padded. Kept apart, they lose nothing to a large offset."""
    sums, at = splat(origins, 0), cluster * origins.shape[1]
    for column in range(0, values.shape[1], 8):
        part = _wide(values, row, column, origins)
        gap = minus(minus(part, load(origins, at + column)), load(shifts, at + column))
        sums = multiply_add(gap, gap, sums)
    return total(sums)


@kernel
def squares_from_means(
    values: np.ndarray, labels: np.ndarray, origins: np.ndarray, shifts: np.ndarray, out: np.ndarray
) -> None:
    """For a single labelling."""
    for row in range(len(values)):
        put(out, row, _square_from_mean(values, row, origins, shifts, element(labels, row)))


@inlined
def _add_spread(values: np.ndarray, row: int, cluster: int, state: Any) -> None:
    origins, shifts, spreads = state
    square = _square_from_mean(values, row, origins, shifts, cluster)
    distance, at = np.sqrt(square), 3 * cluster
    put(spreads, at, element(spreads, at) + distance)
    put(spreads, at + 1, element(spreads, at + 1) + square)
    put(spreads, at + 2, max(element(spreads, at + 2), distance))


@kernel
def add_spreads(
    values: np.ndarray,
    labels: np.ndarray,
    starts: np.ndarray,
    origins: np.ndarray,
    shifts: np.ndarray,
    spreads: np.ndarray,
) -> None:
    """For each cluster, of its rows' distances from the mean: the sum, that of the squares, the largest."""
    _for_each_cluster(_add_spread, values, labels, starts, (origins, shifts, spreads))
