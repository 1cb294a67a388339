"""Rows to their nearest centres.

Tiles and bounds only filter: `to_point` has the last word, and a tie goes to the lower number. The answer
is thus the same, bit for bit, whatever was skipped.
"""

from typing import Any, NamedTuple

import numpy as np

from bigclust.kernels.distances.tile import TILE_ROWS, aligned_zeros, sweep_panel, to_point, tolerance
from bigclust.kernels.jit import inlined, kernel
from bigclust.kernels.kmeans.assign_few import relabel_among_few
from bigclust.kernels.kmeans.assign_wide import CodedBatch, CodedCentres, coded_batch, relabel_by_codes
from bigclust.kernels.kmeans.bounds import (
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
from bigclust.kernels.kmeans.sums import Sums, add_listed
from bigclust.kernels.vectors.simd import (
    at_most,
    element,
    first_lane,
    lanes,
    load,
    prefetch,
    put,
    smallest,
    splat,
    store,
)

_WORTH_COMPILING = 1 << 17  # values. A first run on a small table is spared a second kernel.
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
def _relabel_by_panels(batch: Batch, layout: CentreLayout, is_first: bool, changes_only: bool) -> None:
    by_centre = batch.bounds.shape[2] > 1
    if is_first:
        _skim(batch, layout)
    if not (changes_only and by_centre):
        for row in range(len(batch.values)):
            measure_own(batch, row, layout)
    for group in range(len(layout.gaps)):
        if by_centre:
            count = doubtful_by_centre(batch, layout, group)
        else:
            count = doubtful_by_group(batch, layout, group)
        for panel in range(layout.edges[group], layout.edges[group + 1]):
            _meet_panel(batch, count, layout, panel, group)


@inlined
def _begin(batch: Batch, drift: np.ndarray) -> None:
    """Bring what the rows know up to date, without reading them."""
    size, labels, reach = len(batch.values), batch.labels, batch.reach
    for row in range(size):
        put(batch.first_labels, row, element(labels, row))
        put(batch.best, row, STALE if len(drift) else np.inf)
    if len(drift):
        for row in range(size):
            put(reach, row, (element(reach, row) + element(drift, element(labels, row))) * batch.loose)
        for coming in range(size, 2 * size, lanes(reach)):
            prefetch(labels, coming)
            prefetch(reach, coming)
            prefetch(batch.bounds, batch.bounds.size - size + coming)
    else:
        for row in range(size):
            put(reach, row, np.inf)
        for at in range(batch.bounds.size):
            put(batch.bounds, at, 0)


@inlined
def _finish(batch: Batch, layout: CentreLayout, weights: np.ndarray, sums: Sums, changes_only: bool) -> None:
    """Measure the rows that count, and add them to the sums."""
    values, count = batch.values, 0
    for row in range(len(values)):
        put(batch.rows, count, row)
        count += (not changes_only) | (element(batch.labels, row) != element(batch.first_labels, row))
    for leaving in range(1 + changes_only):
        labels, squares = (batch.first_labels, batch.first_best) if leaving else (batch.labels, batch.best)
        for i in range(count):
            row = element(batch.rows, i)
            if leaving or not 0 <= element(squares, row) < np.inf:
                put(squares, row, to_point(values, row, layout.points, element(labels, row)))
        if len(sums.weights):
            ahead = 0 if changes_only else len(values)
            add_listed(values, batch.rows[:count], labels, weights, squares, 1.0 - 2 * leaving, sums, ahead)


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
    few: np.ndarray | None,
    coded: CodedBatch | None,
    plain: bool | None,
) -> None:
    """One of the last three is given. Numba compiles nothing for those that are None."""
    height = known.bounds.shape[2]
    for start in range(0, len(values), height):
        stop = min(start + height, len(values))
        bounds = known.bounds[start // height % len(known.bounds)]  # One batch's room is simply reused.
        labels, reach = known.labels[start:stop], known.reach[start:stop]
        batch = Batch(values[start:stop], labels, best[start:stop], reach, bounds, *rest)
        _begin(batch, drift)
        if few is not None:
            relabel_among_few(batch, layout, few)
        if coded is not None:
            relabel_by_codes(batch, layout, coded, len(drift) == 0)
        if plain is not None:
            _relabel_by_panels(batch, layout, len(drift) == 0, changes_only)
        _finish(batch, layout, weights[start:stop], sums, changes_only)


def bounds_shape(values: np.ndarray, layout: CentreLayout) -> tuple[int, int, int]:
    """Batches by groups by rows. A batch should stay in the cache, yet fill each group's tiles."""
    n_groups = len(layout.gaps)
    height = 48 * min(BATCH // 48, max(n_groups, (1 << 16) // (48 * values.shape[1] * values.itemsize), 1))
    return max(1, -(-len(values) // height)), n_groups, height


def knowing_nothing(values: np.ndarray, layout: CentreLayout, depth: int) -> Known:
    """With `depth` bounds for each row and group or, if that is 0, with room for a single batch's."""
    batches, groups, height = bounds_shape(values, layout)
    bounds = aligned_zeros((batches if depth else 1, groups, height, depth or 1), values.dtype)
    labels = np.full(len(values), len(layout.points), np.int32)
    return Known(labels, np.empty(batches * height, values.dtype), bounds)


def assign(
    values: np.ndarray,
    layout: CentreLayout,
    known: Known,
    drift: np.ndarray,
    weights: np.ndarray,
    sums: Sums,
    changes_only: bool,
    coded: CodedCentres | None = None,
) -> np.ndarray:
    """Update what is `known`, add the rows to `sums`, and return their squared distances.

    `drift` is at least how far each centre has moved since then. It is empty if the rows know nothing.
    With `changes_only`, a row that changes its cluster is taken from one sum and added to another. The others
    may not even be read, so their distances mean nothing. `coded` centres change only the time that it takes.
    """
    best = np.empty(len(values), values.dtype)
    firsts = np.empty(BATCH, np.int32), np.empty(BATCH, values.dtype)
    rest = (1 + tolerance(values), *firsts, np.empty(BATCH + 1, np.intp), _room(layout), _room(layout))
    way: tuple[Any, ...]
    if len(layout.gaps) == 1 and values.size >= _WORTH_COMPILING:
        way = aligned_zeros((BATCH, layout.members.size), values.dtype), None, None
    elif coded and known.bounds.shape[3] == 1:
        way = None, coded_batch(coded, BATCH, values.shape[1]), None
    else:
        way = None, None, True
    _assign(values, layout, known, drift, weights, sums, changes_only, best, rest, *way)
    return best


@kernel
def _own_squares(values: np.ndarray, labels: np.ndarray, points: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(values)):
        put(out, row, to_point(values, row, points, element(labels, row)))


def own_squares(values: np.ndarray, labels: np.ndarray, points: np.ndarray) -> np.ndarray:
    """What `assign` returns, for rows whose labels are known. The points are `padded`."""
    _own_squares(values, labels, points, out := np.empty(len(values), values.dtype))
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
