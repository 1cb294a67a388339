"""Rows to their nearest centres, skipping the panels that cannot hold it, and the sums per cluster.

Centres lie in groups of neighbouring panels. Each row keeps a lower bound on its distance to each
group. Tiles and bounds only filter: `to_point` has the last word, and a tie goes to the lower
number. The answer is thus the same, bit for bit, whatever was skipped.
"""

from typing import Any, NamedTuple

import numpy as np

from bigclust.kernels.jit import inlined, kernel
from bigclust.kernels.simd import (
    at_most,
    element,
    first_lane,
    lanes,
    load,
    load_some,
    load_wide,
    minus,
    multiply_add,
    plus,
    prefetch,
    put,
    smallest,
    splat,
    store,
)
from bigclust.kernels.tile import TILE_ROWS, aligned_zeros, sweep_panel, to_point

BATCH = 384


class Layout(NamedTuple):
    """Centres as the kernel wants them. Arrays by centre have an entry k, for rows with no centre yet."""

    points: np.ndarray  # padded centres
    panels: np.ndarray  # the scouts, one centre from each group, and then the groups
    members: np.ndarray  # the centre in each lane of each panel
    slots: np.ndarray  # the lane of each centre, counted through all panels
    groups: np.ndarray  # the group of each centre
    edges: np.ndarray  # the first panel of each group, and the end of the last
    gaps: np.ndarray  # groups by centres: at most the distance to the group's nearest other centre
    hide: np.ndarray  # row i is infinite in lane i, and the last row in none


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
def _add_rows(
    values: np.ndarray,
    start: int,
    stop: int,
    labels: np.ndarray,
    weights: np.ndarray,
    squares: np.ndarray,
    sums: Sums,
    ahead: int,
) -> None:
    """These rows are in the cache, so meanwhile memory can deliver those that lie `ahead`."""
    width, offsets, origins = values.shape[1], sums.offsets, sums.origins
    for row in range(start, stop):
        label = element(labels, row)
        if label < 0:
            continue
        weight = element(weights, row) if len(weights) else 1.0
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
def add_rows(values: np.ndarray, labels: np.ndarray, weights: np.ndarray, sums: Sums) -> None:
    """Add the rows to their clusters' sums. No weights means 1 each; a negative label, no cluster."""
    _add_rows(values, 0, len(values), labels, weights, weights[:0], sums, 16)


def empty_sums(origins: np.ndarray, from_zero: bool = False) -> Sums:
    offsets = aligned_zeros(origins.shape, np.float64)
    return Sums(origins[:0] if from_zero else origins, offsets, *np.zeros((2, len(origins))))


@inlined
def _rivals(distances: Any, layout: Layout, panel: int, label: int) -> Any:
    """The distances to a panel, without the row's own centre."""
    width = lanes(layout.hide)
    lane = min(np.uintp(element(layout.slots, label) - panel * width), np.uintp(width))
    return plus(distances, load(layout.hide, np.intp(lane) * width))


class _Batch(NamedTuple):
    """Some consecutive rows, and room to work on them. Positions count from the batch's start."""

    values: np.ndarray
    labels: np.ndarray
    best: np.ndarray
    bounds: np.ndarray  # groups by rows
    reach: np.ndarray  # a little more than each row's distance from its centre
    rows: np.ndarray
    room: np.ndarray


@inlined
def _list_doubtful(batch: _Batch, layout: Layout, group: int, drift: np.ndarray, loose: Any) -> int:
    """Put into `batch.rows` those that the group might win, and bring the others' bounds up to date."""
    bounds, size, width, count = batch.bounds, len(batch.values), lanes(batch.values), 0
    line, gaps = group * bounds.shape[1], group * len(layout.slots)
    if len(drift):
        shrink, moved = splat(bounds, 1 / loose), splat(bounds, -element(drift, group))
        for first in range(0, size, width):
            bound = multiply_add(load(bounds, line + first), shrink, moved)
            store(bounds, line + first, bound)
            doubtful = at_most(bound, load(batch.reach, first)) & ((1 << min(size - first, width)) - 1)
            while doubtful:
                put(batch.rows, count, first + first_lane(doubtful))
                doubtful &= doubtful - 1
                count += 1
    listed, count = count if len(drift) else size, 0
    for i in range(listed):
        row = element(batch.rows, i) if len(drift) else i
        reach = element(batch.reach, row)
        clear = element(layout.gaps, gaps + element(batch.labels, row)) - reach
        put(bounds, line + row, clear)
        put(batch.rows, count, row)
        count += not clear > reach
    return count


@inlined
def _meet_panel(batch: _Batch, count: int, layout: Layout, panel: int, group: int, loose: Any) -> None:
    """Move the listed rows to the panel's centres where those are nearer, and set the rows' bounds."""
    values, bounds, width = batch.values, batch.bounds, lanes(batch.values)
    line, is_first = max(group, 0) * bounds.shape[1], panel == layout.edges[max(group, 0)]
    sweep_panel(values, batch.rows, count, layout.panels, panel, batch.room, 0)
    for i in range(count):
        row, distances = element(batch.rows, i), load(batch.room, i * width)
        label, own = element(batch.labels, row), element(batch.best, row)
        rivals = _rivals(distances, layout, panel, label)
        nearest = smallest(rivals)
        if nearest <= own * loose:
            close = at_most(rivals, splat(values, nearest * loose))
            former, former_distance = label, own
            while close:
                centre = element(layout.members, panel * width + first_lane(close))
                close &= close - 1
                distance = to_point(values, row, layout.points, centre)
                if distance < own or (distance == own and centre < label):
                    label, own = centre, distance
            if label != former:
                put(batch.labels, row, label)
                put(batch.best, row, own)
                put(batch.reach, row, np.sqrt(own) * loose * loose)
                at = element(layout.groups, former) * bounds.shape[1] + row
                put(bounds, at, min(element(bounds, at), np.sqrt(former_distance)))
                nearest = smallest(_rivals(distances, layout, panel, label))
        bound = np.sqrt(nearest)
        put(bounds, line + row, bound if is_first else min(element(bounds, line + row), bound))


@kernel
def _assign(
    values: np.ndarray,
    layout: Layout,
    labels: np.ndarray,
    best: np.ndarray,
    bounds: np.ndarray,
    drift: np.ndarray,
    loose: Any,
    weights: np.ndarray,
    sums: Sums,
    rows: np.ndarray,
    reach: np.ndarray,
    room: np.ndarray,
) -> None:
    height, cold = bounds.shape[2], len(drift) == 0
    for start in range(0, len(values), height):
        stop = min(start + height, len(values))
        own_bounds = bounds[start // height % len(bounds)]  # One batch's room is simply reused.
        batch = _Batch(
            values[start:stop], labels[start:stop], best[start:stop], own_bounds, reach, rows, room
        )
        for i in range(stop - start):
            own = np.inf if cold else to_point(batch.values, i, layout.points, element(batch.labels, i))
            put(batch.best, i, own)
            put(rows, i, i)
        for i in range(stop - start):
            put(reach, i, np.sqrt(element(batch.best, i)) * loose * loose)
        for group in range(-1 if cold else 0, len(layout.gaps)):  # The scouts are group -1.
            count = _list_doubtful(batch, layout, group, drift, loose) if group >= 0 else stop - start
            for panel in range(layout.edges[group] if group >= 0 else 0, layout.edges[group + 1]):
                _meet_panel(batch, count, layout, panel, group, loose)
        if len(sums.weights):
            _add_rows(values, start, stop, labels, weights, best, sums, height)


NO_WEIGHTS = np.zeros(0)
NO_SUMS = empty_sums(np.zeros((0, 8)))


def bounds_shape(values: np.ndarray, layout: Layout) -> tuple[int, int, int]:
    """Batches by groups by rows. A batch should stay in the cache, yet fill each group's tiles."""
    n_groups = len(layout.gaps)
    height = 48 * min(BATCH // 48, max(n_groups, (1 << 16) // (48 * values.shape[1] * values.itemsize), 1))
    return max(1, -(-len(values) // height)), n_groups, height


def assign(
    values: np.ndarray,
    layout: Layout,
    labels: np.ndarray,
    bounds: np.ndarray,
    drift: np.ndarray,
    tolerance: np.floating,
    weights: np.ndarray,
    sums: Sums,
) -> np.ndarray:
    """Update `labels` and `bounds`, add to `sums`, and return the squared distances.

    `drift` is how far each group has moved since `labels` and `bounds` were set. If it is empty,
    `labels` must all be k, and `bounds` is not read and may have room for a single batch.
    """
    dtype = values.dtype
    best = np.empty(len(values), dtype)
    rows, reach, room = np.empty(BATCH + 1, np.intp), np.zeros(BATCH, dtype), _room(layout)
    _assign(values, layout, labels, best, bounds, drift, 1 + tolerance, weights, sums, rows, reach, room)
    return best


@kernel
def _fill_rivals(
    values: np.ndarray,
    labels: np.ndarray,
    layout: Layout,
    out: np.ndarray,
    rows: np.ndarray,
    room: np.ndarray,
) -> None:
    for start in range(0, len(values), BATCH):
        size = min(BATCH, len(values) - start)
        for i in range(size):
            rows[i] = start + i
        for group in range(len(layout.gaps)):
            line = group % len(out) * out.shape[1] + start
            for panel in range(layout.edges[group], layout.edges[group + 1]):
                sweep_panel(values, rows, size, layout.panels, panel, room, 0)
                for i in range(size):
                    rivals = _rivals(load(room, i * lanes(room)), layout, panel, element(labels, start + i))
                    put(out, line + i, min(smallest(rivals), element(out, line + i)))


def fill_rivals(values: np.ndarray, labels: np.ndarray, layout: Layout, out: np.ndarray) -> None:
    """Lower `out` to each row's squared distance from the nearest centre other than its own.

    `out` has a line for each group of centres, or one line for them all.
    """
    _fill_rivals(values, labels, layout, out, np.empty(BATCH, np.intp), _room(layout))


def _room(layout: Layout) -> np.ndarray:
    return np.empty((BATCH + TILE_ROWS, layout.panels.shape[2]), layout.panels.dtype)
