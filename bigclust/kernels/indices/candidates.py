"""The rows of a block that matter to an index: those that could decide Dunn's, and those of a sample.

Clusters and labels are laid out as in `labellings.py`.
"""

from typing import NamedTuple

import numpy as np

from bigclust.kernels.distances.tile import NO, TILE_ROWS, aligned_zeros, sweep_panels
from bigclust.kernels.jit import inlined, kernel
from bigclust.kernels.vectors.simd import (
    at_most,
    element,
    lanes,
    load,
    lower,
    multiply_add,
    put,
    smallest,
    splat,
    times,
)

_BATCH = 8 * TILE_ROWS  # rows, whose distances to a few hundred means stay in the first-level cache


class Heaps(NamedTuple):
    """For each labelling, the rows with the lowest keys. No other row has a key below the first."""

    keys: np.ndarray
    positions: np.ndarray  # -1 in a place that is still empty

    @classmethod
    def empty(cls, count: int, size: int) -> "Heaps":
        return cls(np.full((count, size), np.inf), np.full((count, size), -1))


@inlined
def _offer(heaps: Heaps, number: int, key: float, position: int) -> None:
    keys, positions, size = heaps.keys, heaps.positions, heaps.keys.shape[1]
    top, place = number * size, 0
    if key >= element(keys, top):
        return
    while 2 * place + 1 < size:
        child = 2 * place + 1
        child += element(keys, top + min(child + 1, size - 1)) > element(keys, top + child)
        if element(keys, top + child) <= key:
            break
        put(keys, top + place, element(keys, top + child))
        put(positions, top + place, element(positions, top + child))
        place = child
    put(keys, top + place, key)
    put(positions, top + place, position)


class Anchors(NamedTuple):
    """A point for each cluster, near its mean. Equal points share a lane of the panels."""

    panels: np.ndarray
    starts: np.ndarray
    homes: np.ndarray  # each cluster's lane
    spans: np.ndarray  # for each labelling, its first lane and the end of its last
    scales: np.ndarray  # clusters by lanes: `bisector_scales`, and NaN where the two are no rivals
    radii: np.ndarray  # at least each cluster's, plus the distance from its anchor to its mean


@inlined
def _offer_tile(
    tile: np.ndarray,
    first: int,
    count: int,
    labels: np.ndarray,
    number: int,
    anchors: Anchors,
    slack: float,
    inner: Heaps,
    outer: Heaps,
) -> None:
    """For one labelling. Few rows pass the heaps' limits, so those are taken only once."""
    start, stop = element(anchors.spans, 2 * number), element(anchors.spans, 2 * number + 1)
    width, top = tile.shape[1], number * inner.keys.shape[1]
    shrink, grow = splat(tile, 1 - slack), tile.dtype.type(1 + slack)
    nearest, farthest = splat(tile, element(inner.keys, top)), -element(outer.keys, top)
    for i in range(count):
        cluster = element(anchors.starts, number) + element(labels, number * labels.shape[1] + first + i)
        own = element(tile, i * width + element(anchors.homes, cluster)) * grow
        margins, home, column = splat(tile, np.inf), splat(tile, -own), start
        while column < stop:
            excess = multiply_add(load(tile, i * width + column), shrink, home)
            margins = lower(times(excess, load(anchors.scales, cluster * width + column)), margins)
            column += lanes(tile)
        if at_most(margins, nearest):
            _offer(inner, number, smallest(margins), first + i)
        reach = np.sqrt(own) + element(anchors.radii, cluster)
        if reach > farthest:
            _offer(outer, number, -reach, first + i)


@kernel
def _keep_extremes(
    values: np.ndarray,
    labels: np.ndarray,
    anchors: Anchors,
    slack: float,
    inner: Heaps,
    outer: Heaps,
    rows: np.ndarray,
    tile: np.ndarray,
) -> None:
    for first in range(0, len(values), _BATCH):
        count = min(_BATCH, len(values) - first)
        for i in range(count):
            put(rows, i, first + i)
        sweep_panels(values, rows, count, anchors.panels, 0, len(anchors.panels), tile, NO)
        for number in range(len(labels)):
            _offer_tile(tile, first, count, labels, number, anchors, slack, inner, outer)


def extreme_rows(
    values: np.ndarray, labels: np.ndarray, anchors: Anchors, slack: float, size: int
) -> tuple[Heaps, Heaps]:
    """The rows with the least margins, and those with the greatest reach, whose keys are minus that.

    A margin is at most the row's distance from its nearest bisector, and negative on the wrong side. Its
    reach is at least its distance from any row of its cluster.
    """
    inner, outer = Heaps.empty(len(labels), size), Heaps.empty(len(labels), size)
    tile = aligned_zeros((_BATCH, anchors.scales.shape[1]), values.dtype)
    _keep_extremes(values, labels, anchors, slack, inner, outer, np.empty(_BATCH, np.intp), tile)
    return inner, outer


@kernel
def mark_drawn(keys: np.ndarray, labels: np.ndarray, rates: np.ndarray, drawn: np.ndarray) -> None:
    """Mark the rows of one labelling whose random key is at most their cluster's rate."""
    for row in range(len(keys)):
        put(drawn, row, element(drawn, row) | (element(keys, row) <= element(rates, element(labels, row))))
