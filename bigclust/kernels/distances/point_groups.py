"""The nearest point to each row among those of its own group, such as its cluster's leaves."""

from typing import NamedTuple

import numpy as np

from bigclust.kernels.distances.tile import NO, TILE_ROWS, aligned_zeros, lane_count, pack, sweep_panels
from bigclust.kernels.jit import inlined, kernel
from bigclust.kernels.vectors.simd import (
    at_most,
    first_lane,
    load,
    lower,
    smallest,
    splat,
)

CACHED_ROWS = 1 << 13  # Their coordinates stay in the second-level cache.
_LANES = lane_count(np.dtype(np.float32))
_BATCH = 8 * TILE_ROWS  # rows that go through each step together, so that the processor can overlap them
_LARGEST = 1e15  # Its square, even whitened, is a finite float32.


def narrowed(points: np.ndarray) -> np.ndarray:
    """In float32, within the range in which distances are finite."""
    with np.errstate(over="ignore"):
        narrow = points.astype(np.float32, order="C")
    return narrow.clip(-_LARGEST, _LARGEST, out=narrow)


@inlined
def place_of_least(lines: np.ndarray, start: int, count: int) -> int:
    least = load(lines, start)
    for at in range(_LANES, count, _LANES):
        least = lower(load(lines, start + at), least)
    least, place = splat(lines, smallest(least)), 0
    for at in range(count - _LANES, -1, -_LANES):
        mask = at_most(load(lines, start + at), least)
        place = at + first_lane(mask) if mask else place
    return place


class PointGroups(NamedTuple):
    """Points in groups, each of which has at least one point, and panels of its own."""

    panels: np.ndarray
    members: np.ndarray  # the point in each lane
    edges: np.ndarray  # each group's first panel

    @classmethod
    def of(cls, points: np.ndarray, groups: np.ndarray) -> "PointGroups":
        sizes, order = np.bincount(groups), np.argsort(groups, kind="stable")
        edges = np.append(0, np.cumsum(-(-sizes // _LANES)))
        members = np.full(edges[-1] * _LANES, -1, np.int32)
        ranks = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        members[edges[groups[order]] * _LANES + ranks] = order
        return cls(pack(narrowed(points), members), members, edges)

    def nearest(self, values: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """For each float32 row, the nearest point of its own group."""
        short, out = groups.astype(np.min_scalar_type(len(self.edges))), np.empty(len(values), np.int32)
        squares = aligned_zeros((_BATCH, np.diff(self.edges).max() * _LANES), np.float32)
        for start in range(0, len(values), CACHED_ROWS):
            part = slice(start, start + CACHED_ROWS)
            order = np.argsort(short[part], kind="stable")  # by radix
            _nearest(values[part], order, np.cumsum(np.bincount(short[part])), self, squares, out[part])
        return out


@kernel
def _nearest(
    values: np.ndarray,
    order: np.ndarray,
    ends: np.ndarray,
    points: PointGroups,
    squares: np.ndarray,
    out: np.ndarray,
) -> None:
    for group in range(len(ends)):
        low, high = points.edges[group], points.edges[group + 1]
        own = order[ends[group - 1] if group else 0 : ends[group]]
        if points.members[low * _LANES + 1] < 0:  # The group has one point.
            for row in own:
                out[row] = points.members[low * _LANES]
            continue
        for first in range(0, len(own), _BATCH):
            rows = own[first : first + _BATCH]
            sweep_panels(values, rows, len(rows), points.panels, low, high, squares, NO)
            for at in range(len(rows)):
                lane = place_of_least(squares, at * squares.shape[1], (high - low) * _LANES)
                out[rows[at]] = points.members[low * _LANES + lane]
