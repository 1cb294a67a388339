"""Rows to the nearest of a few centres, with one bound for each row (Hamerly 2010).

A square of the tile's distances is transposed, so that a whole vector of rows choose their centres at once.
"""

import numpy as np

from bigclust.kernels.distances.tile import NO, TILE_ROWS, sweep_panels, to_point
from bigclust.kernels.jit import inlined
from bigclust.kernels.kmeans.bounds import Batch, CentreLayout, fetch_listed, lead
from bigclust.kernels.vectors.simd import (
    at_most,
    element,
    first_lane,
    higher,
    lanes,
    load,
    lower,
    plus,
    put,
    root,
    splat,
    store,
    times,
    transpose,
    where_less,
)


@inlined
def _doubtful(batch: Batch, layout: CentreLayout) -> int:
    shrink, travel, count = np.reciprocal(batch.loose), element(layout.group_travel, 0), 0
    for row in range(len(batch.values)):
        reach, gap = element(batch.reach, row), element(layout.gaps, element(batch.labels, row))
        put(batch.rows, count, row)
        count += max(element(batch.bounds, row) * shrink - travel, gap - reach) <= reach
    return count


@inlined
def _settle_tie(batch: Batch, row: int, layout: CentreLayout) -> None:
    for centre in range(len(layout.points)):
        square = to_point(batch.values, row, layout.points, centre)
        if centre == 0 or square < element(batch.best, row):
            put(batch.labels, row, centre)
            put(batch.best, row, square)


@inlined
def _choose(batch: Batch, first: int, count: int, layout: CentreLayout, squares: np.ndarray) -> None:
    """Labels and bounds for a vector of the listed rows, from their tile."""
    found, step, stride = batch.homes, lanes(squares), squares.shape[1]
    nearest = second = splat(squares, np.inf)
    labels = number = splat(squares, 0)
    for column in range(0, stride, step):
        transpose(squares, first * stride + column, stride)
        for line in range(first, first + min(step, len(layout.points) - column)):
            these = load(squares, line * stride + column)
            labels, number = where_less(these, nearest, number, labels), plus(number, splat(squares, 1))
            nearest, second = lower(these, nearest), lower(higher(these, nearest), second)
    loose = splat(squares, batch.loose)
    limit = times(nearest, loose)
    rival = root(where_less(limit, second, second, nearest))  # In a near tie, either may be the rival.
    store(found, 0, labels)
    store(found, step, times(root(limit), times(loose, loose)))
    store(found, 2 * step, plus(rival, splat(squares, element(layout.group_travel, 0))))
    size = min(step, count - first)
    for lane in range(size):
        row = element(batch.rows, first + lane)
        put(batch.labels, row, element(found, lane))
        put(batch.reach, row, element(found, step + lane))
        put(batch.bounds, row, element(found, 2 * step + lane))
    ties = at_most(second, limit) & ((1 << size) - 1)
    while ties:
        _settle_tie(batch, element(batch.rows, first + first_lane(ties)), layout)
        ties &= ties - 1


@inlined
def relabel_among_few(batch: Batch, layout: CentreLayout, squares: np.ndarray) -> None:
    count = _doubtful(batch, layout)
    ahead, panels = lead(batch), layout.panels
    fetch_listed(batch, 0, ahead, count)
    for first in range(0, count, TILE_ROWS):
        fetch_listed(batch, first + ahead, first + ahead + TILE_ROWS, count)
        size = min(TILE_ROWS, count - first)
        sweep_panels(batch.values, batch.rows[first:], size, panels, 0, len(panels), squares[first:], NO)
    for first in range(0, count, lanes(squares)):
        _choose(batch, first, count, layout, squares)
