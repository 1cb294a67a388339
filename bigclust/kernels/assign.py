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
    """Weighted sums of the rows' offsets from their cluster's origin. Offsets keep the precision."""

    origins: np.ndarray
    offsets: np.ndarray
    weights: np.ndarray
    squares: np.ndarray


@inlined
def _add_rows(
    values: np.ndarray,
    start: int,
    stop: int,
    labels: np.ndarray,
    weights: np.ndarray,
    squares: np.ndarray,
    sums: Sums,
) -> None:
    width, offsets, origins = values.shape[1], sums.offsets, sums.origins
    for row in range(start, stop):
        label = element(labels, row)
        if label < 0:
            continue
        weight = element(weights, row) if len(weights) else 1.0
        put(sums.weights, label, element(sums.weights, label) + weight)
        if len(squares):
            put(sums.squares, label, element(sums.squares, label) + weight * element(squares, row))
        factor, at, column = splat(offsets, weight), label * offsets.shape[1], 0
        while column < width:
            if column + 8 <= width:
                part = load_wide(values, row * width + column)
            else:
                part = load_some(values, row * width + column, width - column, offsets)
            offset = minus(part, load(origins, at + column))
            store(offsets, at + column, multiply_add(offset, factor, load(offsets, at + column)))
            column += 8


@kernel
def add_rows(values: np.ndarray, labels: np.ndarray, weights: np.ndarray, sums: Sums) -> None:
    """Add the rows to their clusters' sums. No weights means 1 each; a negative label, no cluster."""
    _add_rows(values, 0, len(values), labels, weights, weights[:0], sums)


def empty_sums(origins: np.ndarray) -> Sums:
    return Sums(origins, aligned_zeros(origins.shape, np.float64), *np.zeros((2, len(origins))))


@inlined
def _rivals(distances: Any, layout: Layout, panel: int, label: int) -> Any:
    """The distances to a panel, without the row's own centre."""
    width = lanes(layout.hide)
    lane = min(np.uintp(element(layout.slots, label) - panel * width), np.uintp(width))
    return plus(distances, load(layout.hide, np.intp(lane) * width))


@inlined
def _meet_panel(
    values: np.ndarray,
    rows: np.ndarray,
    count: int,
    layout: Layout,
    panel: int,
    labels: np.ndarray,
    best: np.ndarray,
    bounds: np.ndarray,
    base: int,
    group: int,
    loose: Any,
    scratch: np.ndarray,
) -> None:
    """Move rows to the panel's centres where those are nearer, and lower the rows' bounds."""
    width = lanes(values)
    sweep_panel(values, rows, count, layout.panels, panel, scratch, 0)
    for i in range(count):
        row = element(rows, i)
        label, own, distances = element(labels, row), element(best, row), load(scratch, i * width)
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
                put(labels, row, label)
                put(best, row, own)
                at = base + element(layout.groups, former) * BATCH + row
                put(bounds, at, min(element(bounds, at), np.sqrt(former_distance)))
                nearest = smallest(_rivals(distances, layout, panel, label))
        if group >= 0:
            at = base + group * BATCH + row
            put(bounds, at, min(element(bounds, at), np.sqrt(nearest)))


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
    scratch: np.ndarray,
) -> None:
    n_groups, width, cold = len(layout.gaps), lanes(values), len(drift) == 0
    shrink, wide = splat(values, 1 / loose), loose * loose
    for start in range(0, len(values), BATCH):
        size = min(BATCH, len(values) - start)
        # Positions in `bounds` are base + group * BATCH + row. One batch's room is simply reused.
        base = (start // BATCH) % len(bounds) * n_groups * BATCH - start
        for i in range(size):
            own = np.inf if cold else to_point(values, start + i, layout.points, element(labels, start + i))
            put(best, start + i, own)
            put(reach, i, np.sqrt(element(best, start + i)) * wide)
        for group in range(-1 if cold else 0, n_groups):
            count = 0
            if group < 0:
                count = size
                for i in range(size):
                    put(rows, i, start + i)
            else:
                for first in range(0, size, width):
                    at = base + group * BATCH + start + first
                    bound = splat(values, 0)
                    if not cold:
                        bound = multiply_add(load(bounds, at), shrink, splat(values, -element(drift, group)))
                    store(bounds, at, bound)
                    doubtful = at_most(bound, load(reach, first)) & ((1 << min(size - first, width)) - 1)
                    while doubtful:
                        lane = first_lane(doubtful)
                        doubtful &= doubtful - 1
                        row = start + first + lane
                        radius = np.sqrt(element(best, row)) * wide
                        clear = (
                            element(layout.gaps, group * len(layout.slots) + element(labels, row)) - radius
                        )
                        needed = not clear > radius
                        put(bounds, at + lane, np.inf if needed else clear)
                        put(rows, count, row)
                        count += needed
            for panel in range(layout.edges[group] if group >= 0 else 0, layout.edges[group + 1]):
                _meet_panel(
                    values, rows, count, layout, panel, labels, best, bounds, base, group, loose, scratch
                )
        if len(sums.weights):
            _add_rows(values, start, start + size, labels, weights, best, sums)


NO_WEIGHTS = np.zeros(0)
NO_SUMS = empty_sums(np.zeros((0, 8)))


def bounds_shape(n_rows: int, layout: Layout) -> tuple[int, int, int]:
    return max(1, -(-n_rows // BATCH)), len(layout.gaps), BATCH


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
