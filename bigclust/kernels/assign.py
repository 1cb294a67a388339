"""Rows to their nearest centres.

Tiles and bounds only filter: `to_point` has the last word, and a tie goes to the lower number. The answer
is thus the same, bit for bit, whatever was skipped.
"""

from typing import Any, NamedTuple

import numpy as np

from bigclust.kernels.bounds import (
    STALE,
    Batch,
    CentreLayout,
    doubtful_by_centre,
    doubtful_by_group,
    is_clear,
    measure_own,
    note_panel,
    rivals,
    try_centres,
)
from bigclust.kernels.jit import inlined, kernel
from bigclust.kernels.simd import at_most, element, first_lane, lanes, load, put, smallest, splat, store
from bigclust.kernels.sums import Sums, add_listed
from bigclust.kernels.tile import TILE_ROWS, sweep_panel, to_point, tolerance

BATCH = 384  # rows: whole tiles, and few enough to stay in the cache while the panels pass


class Known(NamedTuple):
    """What the rows knew of the centres when they last met. `Batch` describes the fields."""

    labels: np.ndarray
    reach: np.ndarray
    bounds: np.ndarray  # for each batch


@inlined
def _skim_panel(batch: Batch, count: int, layout: CentreLayout, panel: int, group: int) -> None:
    """Give the listed rows the panel's nearest centre if the tile prefers it, without any branch."""
    width = lanes(batch.room)
    sweep_panel(batch.values, batch.rows, count, layout.panels, panel, batch.room, 0)
    for i in range(count):
        row, squares = element(batch.rows, i), load(batch.room, i * width)
        nearest, best = smallest(squares), element(batch.best, row)
        lane = first_lane(at_most(squares, splat(batch.room, nearest)))
        centre = element(layout.members, panel * width + lane)
        label, wins = element(batch.labels, row), np.intp(nearest <= best)
        put(batch.labels, row, label + wins * (centre - label))
        store(batch.homes, wins * (row + 1) * width, squares)
        put(batch.best, row, min(nearest, best))
        put(batch.reach, row, min(element(batch.reach, row), np.sqrt(nearest) * batch.loose * batch.loose))
        note_panel(batch, row, layout, panel, group, squares)


@inlined
def _skim(batch: Batch, layout: CentreLayout) -> None:
    """Labels and bounds for rows that know nothing, right but for near ties."""
    size, n_groups = len(batch.values), len(layout.gaps)
    for row in range(size):
        put(batch.rows, row, row)
        put(batch.best, row, np.inf)
        put(batch.reach, row, np.inf)
    for group in range(-1, n_groups):  # The scouts are group -1.
        count = 0 if group >= 0 else size
        for row in range(size - count):
            put(batch.rows, count, row)
            is_own = element(layout.groups, element(batch.labels, row)) == group
            count += is_own | (not is_clear(batch, row, layout, group))
        for panel in range(layout.edges[group] if group >= 0 else 0, layout.edges[group + 1]):
            _skim_panel(batch, count, layout, panel, max(group, 0))
    # The bound for a row's own group still counts its own centre. In groups of several panels, it stays so.
    for row in range(size if layout.edges[-1] - layout.edges[0] == n_groups else 0):
        label = element(batch.labels, row)
        group, squares = element(layout.groups, label), load(batch.homes, (row + 1) * lanes(batch.homes))
        panel = element(layout.edges, group)
        note_panel(batch, row, layout, panel, group, rivals(squares, layout, panel, label))


@inlined
def _meet_panel(batch: Batch, count: int, layout: CentreLayout, panel: int, group: int) -> None:
    """Move the listed rows to the panel's centres where those are nearer, and set the rows' bounds."""
    sweep_panel(batch.values, batch.rows, count, layout.panels, panel, batch.room, 0)
    for i in range(count):
        row, squares = element(batch.rows, i), load(batch.room, i * lanes(batch.room))
        others = rivals(squares, layout, panel, element(batch.labels, row))
        nearest = smallest(others)
        if nearest <= element(batch.best, row) * batch.loose:
            try_centres(batch, row, layout, panel, at_most(others, splat(batch.room, nearest * batch.loose)))
            others = rivals(squares, layout, panel, element(batch.labels, row))
        note_panel(batch, row, layout, panel, group, others)


@inlined
def _add(batch: Batch, weights: np.ndarray, sums: Sums, changes_only: bool, ahead: int) -> None:
    count = 0
    for row in range(len(batch.values)):
        put(batch.rows, count, row)
        count += (not changes_only) | (element(batch.labels, row) != element(batch.first_labels, row))
    for leaving in range(1 + changes_only):
        labels, squares = (batch.first_labels, batch.first_best) if leaving else (batch.labels, batch.best)
        add_listed(batch.values, batch.rows[:count], labels, weights, squares, 1.0 - 2 * leaving, sums, ahead)


@kernel
def _assign(
    values: np.ndarray,
    layout: CentreLayout,
    known: Known,
    drift: np.ndarray,
    weights: np.ndarray,
    sums: Sums,
    changes_only: bool,
    best: np.ndarray,
    rest: Any,
) -> None:
    height, by_centre = known.bounds.shape[2], known.bounds.shape[3] > 1
    for start in range(0, len(values), height):
        stop = min(start + height, len(values))
        bounds = known.bounds[start // height % len(known.bounds)]  # One batch's room is simply reused.
        labels, reach = known.labels[start:stop], known.reach[start:stop]
        batch = Batch(values[start:stop], labels, best[start:stop], reach, bounds, *rest)
        if len(drift) == 0:
            _skim(batch, layout)
        for row in range(stop - start):
            label = element(labels, row)
            put(batch.first_labels, row, label)
            if changes_only and by_centre:
                put(batch.best, row, STALE)
                put(reach, row, (element(reach, row) + element(drift, label)) * batch.loose)
            else:
                measure_own(batch, row, layout)
        for group in range(len(layout.gaps)):
            if by_centre:
                count = doubtful_by_centre(batch, layout, group)
            else:
                count = doubtful_by_group(batch, layout, group)
            for panel in range(layout.edges[group], layout.edges[group + 1]):
                _meet_panel(batch, count, layout, panel, group)
        if len(sums.weights):
            _add(batch, weights[start:stop], sums, changes_only, 0 if changes_only else height)


def bounds_shape(values: np.ndarray, layout: CentreLayout) -> tuple[int, int, int]:
    """Batches by groups by rows. A batch should stay in the cache, yet fill each group's tiles."""
    n_groups = len(layout.gaps)
    height = 48 * min(BATCH // 48, max(n_groups, (1 << 16) // (48 * values.shape[1] * values.itemsize), 1))
    return max(1, -(-len(values) // height)), n_groups, height


def assign(
    values: np.ndarray,
    layout: CentreLayout,
    known: Known,
    drift: np.ndarray,
    weights: np.ndarray,
    sums: Sums,
    changes_only: bool,
) -> np.ndarray:
    """Update what is `known`, add the rows to `sums`, and return their squared distances.

    `drift` is at least how far each centre has moved since then. If it is empty, the labels must all be k,
    and the bounds may have room for a single batch. With `changes_only`, a row that changes its cluster is
    taken from one sum and added to another, and the others may not even be read, so their distances
    mean nothing.
    """
    best = np.empty(len(values), values.dtype)
    firsts = np.empty(BATCH, np.int32), np.empty(BATCH, values.dtype)
    rest = (1 + tolerance(values), *firsts, np.empty(BATCH + 1, np.intp), _room(layout), _room(layout))
    _assign(values, layout, known, drift, weights, sums, changes_only, best, rest)
    return best


@kernel
def _own_squares(values: np.ndarray, labels: np.ndarray, points: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(values)):
        put(out, row, to_point(values, row, points, element(labels, row)))


def own_squares(values: np.ndarray, labels: np.ndarray, layout: CentreLayout) -> np.ndarray:
    """What `assign` returns, for rows whose labels are known."""
    _own_squares(values, labels, layout.points, out := np.empty(len(values), values.dtype))
    return out


@kernel
def _fill_rivals(
    values: np.ndarray,
    labels: np.ndarray,
    layout: CentreLayout,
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
                    others = rivals(load(room, i * lanes(room)), layout, panel, element(labels, start + i))
                    put(out, line + i, min(smallest(others), element(out, line + i)))


def fill_rivals(values: np.ndarray, labels: np.ndarray, layout: CentreLayout, out: np.ndarray) -> None:
    """Lower `out` to each row's squared distance from the nearest centre other than its own.

    `out` has a line for each group of centres, or one line for them all.
    """
    _fill_rivals(values, labels, layout, out, np.empty(BATCH, np.intp), _room(layout))


def _room(layout: CentreLayout) -> np.ndarray:
    return np.empty((BATCH + TILE_ROWS, layout.panels.shape[2]), layout.panels.dtype)
