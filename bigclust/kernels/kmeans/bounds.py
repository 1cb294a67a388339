"""Ruling out centres that cannot be a row's nearest, by the triangle inequality.

Centres lie in groups of neighbouring panels. A row keeps a lower bound on its distance to each group
(as in Yinyang k-means) or, if it is so wide that reading it costs more, to each centre (as in Elkan's).
"""

from typing import Any, NamedTuple

import numpy as np

from bigclust.kernels.distances.tile import to_point
from bigclust.kernels.jit import inlined
from bigclust.kernels.vectors.simd import (
    at_most,
    element,
    first_lane,
    higher,
    lanes,
    load,
    minus,
    multiply_add,
    plus,
    prefetch,
    put,
    root,
    smallest,
    splat,
    store,
)

STALE = -1  # in place of a squared distance that has not been needed
_LEAD_VALUES = 768  # about what memory delivers in the time that it takes to answer
_FEW = 4  # So many centres cost less one by one than their whole panel does.


class CentreLayout(NamedTuple):
    """Centres as the kernel wants them. Arrays by centre have an entry k, for rows with no centre yet."""

    points: np.ndarray  # padded centres
    panels: np.ndarray  # the scouts, one centre from each group, and then the groups
    members: np.ndarray  # the centre in each lane of each panel
    slots: np.ndarray  # the lane of each centre, counted through all panels
    groups: np.ndarray  # the group of each centre
    edges: np.ndarray  # the first panel of each group, and the end of the last
    gaps: np.ndarray  # groups by centres: at most the distance to the group's nearest other centre
    hide: np.ndarray  # row i is infinite in lane i, and the last row in none
    lane_travel: np.ndarray  # how far each lane's centre has come in all; NaN if it has none
    group_travel: np.ndarray  # the sum of each group's longest moves


class Batch(NamedTuple):
    """Some consecutive rows, and room to work on them. Positions count from the batch's start."""

    values: np.ndarray
    labels: np.ndarray
    best: np.ndarray  # each row's squared distance from its centre
    reach: np.ndarray  # more than the root of that
    bounds: np.ndarray  # groups by rows by one, or by lanes. Each has the travel so far added, and so keeps.
    loose: Any  # a factor that covers rounding
    first_labels: np.ndarray
    first_best: np.ndarray
    rows: np.ndarray
    room: np.ndarray
    homes: np.ndarray  # after a spare line, each row's squared distances to the panel of its centre


@inlined
def rivals(distances: Any, layout: CentreLayout, panel: int, label: int) -> Any:
    """The distances to a panel, without the row's own centre."""
    width = lanes(layout.hide)
    lane = min(np.uintp(element(layout.slots, label) - panel * width), np.uintp(width))
    return plus(distances, load(layout.hide, np.intp(lane) * width))


@inlined
def measure_own(batch: Batch, row: int, layout: CentreLayout) -> None:
    own = to_point(batch.values, row, layout.points, element(batch.labels, row))
    put(batch.best, row, own)
    put(batch.reach, row, np.sqrt(own) * batch.loose * batch.loose)


@inlined
def fetch_listed(batch: Batch, first: int, last: int, count: int) -> None:
    """Start fetching `batch.rows[first:last]`, of the `count` listed. The CPU cannot guess scattered rows."""
    width = batch.values.shape[1]
    for i in range(first, min(last, count)):
        start = element(batch.rows, i) * width
        for column in range(0, width - 1, lanes(batch.values)):
            prefetch(batch.values, start + column)
        prefetch(batch.values, start + width - 1)


@inlined
def lead(batch: Batch) -> int:
    """How many rows ahead to fetch."""
    return 1 + _LEAD_VALUES // batch.values.shape[1]


@inlined
def _note(batch: Batch, row: int, layout: CentreLayout, centre: int, distance: Any) -> None:
    bounds, slot = batch.bounds, element(layout.slots, centre)
    group = element(layout.groups, centre)
    at = group * bounds.shape[1] + row
    if bounds.shape[2] == 1:
        put(bounds, at, min(element(bounds, at), distance + element(layout.group_travel, group)))
    else:
        put(bounds, at * lanes(bounds) + slot % lanes(bounds), distance + element(layout.lane_travel, slot))


@inlined
def try_centre(batch: Batch, row: int, layout: CentreLayout, centre: int) -> None:
    """Move a row to the centre if that is nearer."""
    label, own = element(batch.labels, row), element(batch.best, row)
    square = to_point(batch.values, row, layout.points, centre)
    if square < own or (square == own and centre < label):
        put(batch.labels, row, centre)
        put(batch.best, row, square)
        put(batch.reach, row, np.sqrt(square) * batch.loose * batch.loose)
        _note(batch, row, layout, centre, np.inf)
        centre, square = label, own
    _note(batch, row, layout, centre, np.sqrt(square))


@inlined
def try_centres(batch: Batch, row: int, layout: CentreLayout, panel: int, chosen: int) -> None:
    while chosen:
        try_centre(
            batch, row, layout, element(layout.members, panel * lanes(batch.values) + first_lane(chosen))
        )
        chosen &= chosen - 1


@inlined
def note_panel(batch: Batch, row: int, layout: CentreLayout, panel: int, group: int, squares: Any) -> None:
    """Set a row's bounds from its squared distances to the rivals in a panel."""
    bounds, at = batch.bounds, group * batch.bounds.shape[1] + row
    if bounds.shape[2] > 1:
        store(
            bounds, at * lanes(bounds), plus(root(squares), load(layout.lane_travel, panel * lanes(bounds)))
        )
    else:
        bound = np.sqrt(smallest(squares)) + element(layout.group_travel, group)
        put(bounds, at, bound if panel == element(layout.edges, group) else min(element(bounds, at), bound))


@inlined
def is_clear(batch: Batch, row: int, layout: CentreLayout, group: int) -> bool:
    """Whether the group's gap from the row's centre rules it out. The row's bounds then say so."""
    bounds, reach, at = batch.bounds, element(batch.reach, row), group * batch.bounds.shape[1] + row
    clear = element(layout.gaps, group * len(layout.slots) + element(batch.labels, row)) - reach
    if bounds.shape[2] > 1:
        travel = load(layout.lane_travel, element(layout.edges, group) * lanes(bounds))
        store(bounds, at * lanes(bounds), plus(splat(bounds, clear), travel))
    else:
        put(bounds, at, clear + element(layout.group_travel, group))
    return clear > reach


@inlined
def in_doubt(batch: Batch, layout: CentreLayout, group: int, first: int) -> int:
    """A mask of the rows, in the vector from `first` on, whose bounds do not rule out the group."""
    bounds = batch.bounds
    shrink, back = splat(bounds, 1 / batch.loose), splat(bounds, -element(layout.group_travel, group))
    bound = multiply_add(load(bounds, group * bounds.shape[1] + first), shrink, back)
    return at_most(bound, load(batch.reach, first)) & (
        (1 << min(len(batch.values) - first, lanes(bounds))) - 1
    )


@inlined
def list_rows(batch: Batch, count: int, first: int, mask: int) -> int:
    """Append a mask's rows to the `count` in `batch.rows`, and return the new count."""
    while mask:
        put(batch.rows, count, first + first_lane(mask))
        mask &= mask - 1
        count += 1
    return count


@inlined
def doubtful_by_group(batch: Batch, layout: CentreLayout, group: int) -> int:
    """Put into `batch.rows` those that the group might win, and return their number."""
    listed = count = 0
    for first in range(0, len(batch.values), lanes(batch.values)):
        listed = list_rows(batch, listed, first, in_doubt(batch, layout, group, first))
    for i in range(listed):
        row = element(batch.rows, i)
        put(batch.rows, count, row)
        count += not is_clear(batch, row, layout, group)
    return count


@inlined
def doubtful_by_centre(batch: Batch, layout: CentreLayout, group: int) -> int:
    """Likewise for a group of one panel. A row that only a few of its centres might win tries them here."""
    values, bounds, width, panel = batch.values, batch.bounds, lanes(batch.values), layout.edges[group]
    line, gaps, listed, count = group * bounds.shape[1], group * len(layout.slots), 0, 0
    shrink, travel = splat(bounds, 1 / batch.loose), load(layout.lane_travel, panel * width)
    back = minus(splat(bounds, 0), travel)
    for row in range(len(values)):
        bound = multiply_add(load(bounds, (line + row) * width), shrink, back)
        put(batch.rows, listed, row)
        listed += at_most(bound, splat(bounds, element(batch.reach, row))) != 0
    ahead = 1 + 256 // values.shape[1]
    for i in range(listed):
        row, coming = element(batch.rows, i), element(batch.rows, min(i + ahead, listed - 1))
        if element(batch.best, coming) == STALE:
            for column in range(0, values.shape[1], width):
                prefetch(values, coming * values.shape[1] + column)
        if element(batch.best, row) == STALE:
            measure_own(batch, row, layout)
        label, reach, at = element(batch.labels, row), element(batch.reach, row), (line + row) * width
        clear = plus(splat(bounds, element(layout.gaps, gaps + label) - reach), travel)
        bound = higher(load(bounds, at), clear)
        store(bounds, at, bound)
        doubtful = rest = at_most(multiply_add(bound, shrink, back), splat(bounds, reach))
        for _ in range(_FEW):
            rest &= rest - 1
        if rest:
            put(batch.rows, count, row)
            count += 1
        else:
            try_centres(batch, row, layout, panel, doubtful)
    return count
