"""Wide rows to the nearest of many centres, through the 8-bit tile.

Its estimates, less their errors, are the rows' bounds. Only a centre that they leave in doubt is measured.
"""

from typing import Any, NamedTuple

import numpy as np

from bigclust.kernels.distances.quantised import (
    LANES,
    CodePanels,
    Codes,
    empty_codes,
    origin_for,
    pack_codes,
    quantise,
    quantise_row,
    sweep_codes,
)
from bigclust.kernels.distances.tile import TILE_ROWS, aligned_zeros, padded
from bigclust.kernels.jit import inlined
from bigclust.kernels.kmeans.bounds import (
    Batch,
    CentreLayout,
    doubtful_by_group,
    fetch_listed,
    in_doubt,
    lead,
    list_rows,
    measure_own,
    try_centre,
)
from bigclust.kernels.kmeans.leading_axes import Projections, empty_projections, project_rows, projected
from bigclust.kernels.vectors.simd import (
    at_most,
    element,
    first_lane,
    higher,
    lanes,
    load,
    lower,
    minus,
    put,
    root,
    smallest,
    splat,
    store,
)

_HUGE = 1e30  # above any estimate's root. Unlike an infinite error, it leaves a hidden lane infinite.
_ROOM = 6144  # estimates: half of the first cache


class CodedCentres(NamedTuple):
    """The lanes are those of the `CentreLayout`."""

    origin: np.ndarray  # padded
    edges: np.ndarray  # the first of these panels for the scouts and for each group, and the end of the last
    panels: CodePanels
    errors: np.ndarray  # the largest in each group
    axes: CodePanels  # of the projection, or none at all
    projected_panels: CodePanels
    projected_errors: np.ndarray


def coded_centres(points: np.ndarray, layout: CentreLayout, axes: CodePanels | None) -> CodedCentres | None:
    """None unless every group is made of whole panels of this tile."""
    edges, rests = np.divmod(np.append(0, layout.edges) * layout.panels.shape[2], LANES)
    if rests.any():
        return None

    def packed(codes: Codes) -> tuple[CodePanels, np.ndarray]:
        panels = pack_codes(codes, layout.members)
        panels.errors.clip(max=_HUGE, out=panels.errors)
        return panels, np.maximum.reduceat(panels.errors, edges[1:-1] * LANES)

    origin = origin_for(points)
    full = packed(codes := quantise(points, origin))
    projection = packed(projected(codes, axes)) if axes else full
    axes = axes or pack_codes(empty_codes(0, 4))
    return CodedCentres(padded(origin[None], points.dtype), edges, *full, axes, *projection)


class CodedBatch(NamedTuple):
    centres: CodedCentres
    codes: Codes
    projection: Projections
    room: np.ndarray


def coded_batch(centres: CodedCentres, height: int, n_columns: int) -> CodedBatch:
    width = LANES * np.diff(centres.edges).max()
    room = aligned_zeros((TILE_ROWS * max(2, _ROOM // (TILE_ROWS * width)), width), np.float32)
    return CodedBatch(centres, empty_codes(height, n_columns), empty_projections(height), room)


@inlined
def _least(room: np.ndarray, start: int, stop: int) -> Any:
    least = load(room, start)
    for at in range(start + LANES, stop, LANES):
        least = lower(load(room, at), least)
    return smallest(least)


@inlined
def _least_root(room: np.ndarray, start: int, stop: int) -> Any:
    return np.sqrt(max(_least(room, start, stop), np.float32(0)))


@inlined
def _find(room: np.ndarray, start: int, value: Any) -> int:
    place = start
    while True:
        found = at_most(load(room, place), splat(room, value))
        if found:
            return place + first_lane(found)
        place += LANES


@inlined
def _meet(batch: Batch, row: int, layout: CentreLayout, coded: CodedBatch, group: int, start: int) -> None:
    """Move a row to the group's centres where those are nearer. Its estimates begin at `start`."""
    room, centres, at = coded.room, coded.centres, group * batch.bounds.shape[1] + row
    stop = start + LANES * (element(centres.edges, group + 2) - element(centres.edges, group + 1))
    shift = LANES * element(centres.edges, group + 1) - start  # from a place in the room to its lane
    own = element(layout.slots, element(batch.labels, row)) - shift
    if start <= own < stop:
        put(room, own, np.inf)
    put(batch.bounds, at, np.inf)
    error = element(coded.codes.errors, row)
    bound = _least_root(room, start, stop) - error - element(centres.errors, group)
    if not bound > element(batch.reach, row):
        for place in range(start, stop, LANES):
            distances = root(higher(load(room, place), splat(room, 0)))
            store(room, place, minus(distances, load(centres.panels.errors, place + shift)))
        while True:
            least = _least(room, start, stop)
            bound = least - error
            if bound > element(batch.reach, row) or least == np.inf:
                break
            nearest = _find(room, start, least)
            put(room, nearest, np.inf)
            try_centre(batch, row, layout, element(layout.members, nearest + shift))
    put(batch.bounds, at, min(element(batch.bounds, at), bound + element(layout.group_travel, group)))


@inlined
def _doubtful(batch: Batch, layout: CentreLayout) -> int:
    """Put into `batch.rows` those that any group might win, and return their number."""
    count = 0
    for first in range(0, len(batch.values), lanes(batch.values)):
        doubtful = 0
        for group in range(len(layout.gaps)):
            doubtful |= in_doubt(batch, layout, group, first)
        count = list_rows(batch, count, first, doubtful)
    return count


@inlined
def _encode(batch: Batch, layout: CentreLayout, coded: CodedBatch, is_first: bool) -> None:
    """Quantise the rows that stay in doubt once their own distance is known."""
    count, ahead = _doubtful(batch, layout), lead(batch)
    if not is_first:
        for i in range(count):
            fetch_listed(batch, i + ahead if i else 0, i + ahead + 1, count)
            measure_own(batch, element(batch.rows, i), layout)
        count = _doubtful(batch, layout)
    for i in range(count):
        if is_first:
            fetch_listed(batch, i + ahead, i + ahead + 1, count)
        row = element(batch.rows, i)
        quantise_row(batch.values, row, coded.centres.origin, coded.codes, row)
    if len(coded.centres.axes.codes):
        project_rows(coded.codes, batch.rows, count, coded.centres.axes, coded.projection)


@inlined
def _members(batch: Batch, layout: CentreLayout, group: int) -> int:
    """Put into `batch.rows` those whose centre is in the group, and return their number."""
    count = 0
    for row in range(len(batch.values)):
        put(batch.rows, count, row)
        count += element(layout.groups, element(batch.labels, row)) == max(group, 0)
    return count


@inlined
def _screen(batch: Batch, count: int, layout: CentreLayout, coded: CodedBatch, group: int) -> int:
    """Keep in `batch.rows` those whose projection leaves the group in doubt, and return their number."""
    centres, codes, room, kept = coded.centres, coded.projection.codes, coded.room, 0
    first, last = element(centres.edges, group + 1), element(centres.edges, group + 2)
    error, travel = element(centres.projected_errors, group), element(layout.group_travel, group)
    for done in range(0, count, len(room)):
        size = min(len(room), count - done)
        sweep_codes(codes, batch.rows[done:], size, centres.projected_panels, first, last, room)
        for i in range(size):
            row, start = element(batch.rows, done + i), i * room.shape[1]
            bound = (
                _least_root(room, start, start + (last - first) * LANES) - element(codes.errors, row) - error
            )
            put(batch.bounds, group * batch.bounds.shape[1] + row, bound + travel)
            put(batch.rows, kept, row)
            kept += not bound > element(batch.reach, row)
    return kept


@inlined
def relabel_by_codes(batch: Batch, layout: CentreLayout, coded: CodedBatch, is_first: bool) -> None:
    """Rows that know nothing first meet the scouts, as group -1, and then the nearest scout's group."""
    _encode(batch, layout, coded, is_first)
    centres, room, n_groups = coded.centres, coded.room, len(layout.gaps)
    has_scouts = is_first and element(centres.edges, 1) > 0
    for turn in range(-1 if has_scouts else n_groups, 2 * n_groups):
        if turn < n_groups:
            group, count = turn, _members(batch, layout, turn)
        else:
            group, count = turn - n_groups, doubtful_by_group(batch, layout, turn - n_groups)
            if len(centres.axes.codes):
                count = _screen(batch, count, layout, coded, group)
        first, last = element(centres.edges, group + 1), element(centres.edges, group + 2)
        for done in range(0, count, len(room)):
            rows = batch.rows[done : min(done + len(room), count)]
            sweep_codes(coded.codes, rows, len(rows), centres.panels, first, last, room)
            for i in range(len(rows)):
                row, start = element(rows, i), i * room.shape[1]
                if group >= 0:
                    _meet(batch, row, layout, coded, group, start)
                else:
                    lane = _find(room, start, _least(room, start, start + last * LANES)) - start
                    put(batch.labels, row, element(layout.members, lane))
                    measure_own(batch, row, layout)
