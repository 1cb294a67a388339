"""The closest pair of rows from different clusters, and the farthest pair within one, by pruning.

Two rows of one cluster are at most the sum of their distances from its mean apart. Two rows of
different clusters are at least as far apart as they are along the axis between the two means.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bigclust.engine.executor import Executor
from bigclust.kernels.distances.tile import (
    aligned_zeros,
    lane_count,
    pack,
    padded,
    squared_distances,
    tiles,
    tolerance,
)
from bigclust.kernels.indices.pairs import SEARCH_BATCH, SEARCH_PANELS, extreme_pair, project
from bigclust.validity.moments import Moments

MOST_AXES = 4096  # Beyond this many clusters, a table of all their pairs is not worth its memory.
_PAIRS_PER_AXIS = 100_000  # what setting up one pair of clusters costs
_FIRST_LOOK = 128  # rows of each cluster: a cheap first bound to prune with
_WAVE = 12  # pairs of clusters that are searched side by side
ROUNDING = 1 + 1e-12  # widens a bound by more than float64 can be off


def bisector_scales(centres: np.ndarray) -> np.ndarray:
    """What turns a difference of squared distances into a distance from the bisector; 0 if there is none."""
    spans = 2 * np.sqrt(squared_distances(centres, centres))
    return np.divide(1, spans, out=np.zeros_like(spans), where=spans > 0)


class _Side(NamedTuple):
    """Some rows of `values`, in the order of their keys."""

    values: np.ndarray
    rows: Any  # positions or, on the right, also a slice
    keys: np.ndarray


@dataclass
class Bounds:
    """A distance: the best that was `found`, as a square, and a certain `limit` on what was not searched."""

    found: float
    limit: float
    budget: float = field(default=np.inf, repr=False)

    def search(self, left: _Side, right: _Side, sign: int) -> int:
        """Improve `found`, and return how many left rows were done."""
        others = (
            right.values[right.rows] if isinstance(right.rows, slice) else right.values.take(right.rows, 0)
        )
        limits = self.found, float(sign), float(tolerance(others)), float(self.budget)
        step = lane_count(others.dtype)
        panels = aligned_zeros((SEARCH_PANELS, others.shape[1], step), others.dtype)
        tile = aligned_zeros((SEARCH_BATCH, SEARCH_PANELS * step), others.dtype)
        room = np.empty(SEARCH_BATCH, np.intp), panels, tile
        self.found, tried, done = extreme_pair(
            left.values, left.rows, left.keys, others, right.keys, *limits, *room
        )
        self.budget -= tried
        return done


class Clusters:
    """Rows, by cluster."""

    def __init__(self, values: np.ndarray, labels: np.ndarray, moments: Moments) -> None:
        self.values, self.labels, self.moments = values, labels, moments
        self.order = np.argsort(labels.astype(np.uint16), kind="stable")
        self.edges = np.searchsorted(labels[self.order], np.arange(len(moments.sizes) + 1))
        self.present: list[int] = np.flatnonzero(np.diff(self.edges)).tolist()

    def members(self, cluster: int) -> np.ndarray:
        return self.order[self.edges[cluster] : self.edges[cluster + 1]]

    @cached_property
    def radii(self) -> np.ndarray:
        return np.sqrt(self.moments.squares(self.values, self.labels)) * ROUNDING

    @cached_property
    def anchors(self) -> np.ndarray:
        """The means in the rows' type. Any points would give true bounds; these give tight ones."""
        return self.moments.means.astype(self.values.dtype)

    @cached_property
    def margins(self) -> np.ndarray:
        """Clusters by clusters: at most how far the first's rows stay on their side of the two's bisector."""
        k, slack, panels = len(self.anchors), tolerance(self.values), pack(self.anchors)
        least = np.full((k, k), np.inf, self.values.dtype)
        for cluster in self.present:
            for _, squares in tiles(self.values, panels, self.members(cluster)):
                squares -= squares[:, [cluster]] * (1 + 3 * slack)
                np.minimum(least[cluster], squares.min(axis=0)[:k], out=least[cluster])
        least -= slack * np.where(np.isfinite(least), np.abs(least), 0) * 2
        with np.errstate(invalid="ignore"):
            return np.nan_to_num(least * bisector_scales(self.anchors), nan=np.inf, posinf=np.inf)

    def along(self, cluster: int, line: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        members = self.members(cluster)
        project(self.values, members, line, positions := np.empty(len(members)))
        return members, positions

    def sorted_by(self, members: np.ndarray, keys: np.ndarray, part: slice = slice(None)) -> _Side:
        order = np.argsort(keys)[part]
        return _Side(self.values, members[order], keys[order])


def farthest_pair(diameter: Bounds, left: Clusters, right: Clusters) -> None:
    """Search for the farthest pair within a cluster, widest clusters first."""
    common = sorted(set(left.present) & set(right.present))
    tops = [[side.radii[side.members(cluster)].max() for side in (left, right)] for cluster in common]
    for (left_top, right_top), cluster in sorted(
        zip(tops, common, strict=True), key=lambda pair: -sum(pair[0])
    ):
        if left_top + right_top <= diameter.found**0.5:
            break
        sides = []
        for side, other_top in ((left, right_top), (right, left_top)):
            members = side.members(cluster)
            members = members[side.radii[members] + other_top >= diameter.found**0.5]
            sides.append(side.sorted_by(members, -side.radii[members]))
        keys = sides[0].keys
        if (done := diameter.search(sides[0], sides[1], -1)) < len(keys):
            diameter.limit = max(diameter.limit, -keys[done] + (-keys[done] if left is right else right_top))


def closest_pair(gap: Bounds, left: Clusters, right: Clusters, executor: Executor) -> None:
    """Search for the closest pair from different clusters, the most promising pairs of clusters first."""
    if len(left.anchors) > MOST_AXES:
        return _closest_of_all(gap, left, right)
    bounds = left.margins + right.margins.T
    np.fill_diagonal(bounds, np.inf)
    if left is right:
        bounds[np.tril_indices(len(bounds))] = np.inf
    pairs = np.argwhere(bounds < gap.found**0.5)
    pairs = pairs[np.argsort(bounds[tuple(pairs.T)], kind="stable")]
    for first, second in pairs[:16]:  # A good pair, found early, prunes all the rest.
        gap.found = _along_axis(Bounds(gap.found, np.inf), left, first, right, second, _FIRST_LOOK).found
    pairs = pairs[bounds[tuple(pairs.T)] < gap.found**0.5]
    if _PAIRS_PER_AXIS * len(pairs) > len(left.values) * len(right.values) / 2 <= gap.budget:
        return _closest_of_all(gap, left, right)
    for start in range(0, len(pairs), _WAVE):
        wave = [pair for pair in pairs[start : start + _WAVE].tolist() if bounds[*pair] < gap.found**0.5]
        if not wave or gap.found == 0:
            break
        if gap.budget < 0:
            gap.limit = min(gap.limit, float(bounds[*wave[0]]))
            break
        # Each starts from the same best pair and budget, so the number of threads changes nothing.
        share = gap.budget / min(len(wave), 4)
        calls = [(Bounds(gap.found, np.inf, share), left, first, right, second) for first, second in wave]
        for pair, result in zip(wave, executor.map("Dunn", _along_axis, calls), strict=True):
            gap.found = min(gap.found, result.found)
            gap.limit = min(gap.limit, max(result.limit, float(bounds[*pair])))
            gap.budget -= share - result.budget if share < np.inf else 0


def _along_axis(
    gap: Bounds, left: Clusters, first: int, right: Clusters, second: int, most: int | None = None
) -> Bounds:
    start = left.anchors[first].astype(float)
    axis = left.anchors[second] - start
    axis = axis / (np.linalg.norm(axis) * ROUNDING) if axis.any() else np.eye(1, len(axis))[0]
    line = padded(np.array([start, axis]), float)
    (ours, our_keys), (theirs, their_keys) = left.along(first, line), right.along(second, line)
    reach = gap.found**0.5
    near, near_too = our_keys >= their_keys.min() - reach, their_keys <= our_keys.max() + reach
    gap.budget -= _PAIRS_PER_AXIS + 16 * (len(ours) + len(theirs))
    if near.any():
        # Both sides run from the border into the first cluster, so the likeliest pairs come first.
        one = left.sorted_by(ours[near], -our_keys[near], slice(most))
        other = right.sorted_by(theirs[near_too], -their_keys[near_too], slice(most and -most, None))
        if (done := gap.search(one, other, 1)) < len(one.rows):
            gap.limit = one.keys[done] - other.keys[-1]
    return gap


def _closest_of_all(gap: Bounds, left: Clusters, right: Clusters) -> None:
    """Every pair from different clusters: the cheapest way when the clusters are many and tiny."""
    others, keys = right.values.take(right.order, axis=0), np.zeros(max(len(left.values), len(right.values)))
    for cluster in left.present:
        one = _Side(left.values, left.members(cluster), keys)
        parts = slice(right.edges[cluster + 1], None), slice(right.edges[cluster])
        for part in parts[: 1 if left is right else 2]:
            if gap.search(one, _Side(others, part, keys), 1) < len(one.rows):
                gap.limit = 0
                return
