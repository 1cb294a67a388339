"""The rows that could belong to the Dunn index's closest or farthest pair."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bigclust.kernels.distances.tile import pack, tolerance
from bigclust.kernels.indices.candidates import Anchors, Heaps, extreme_rows
from bigclust.neighbours.scan import Points
from bigclust.validity.moments import Moments, by_labelling, first_clusters
from bigclust.validity.pair_search import MOST_AXES, ROUNDING, bisector_scales

_SHARED_CLUSTERS = 512  # Labellings share a pass while a table of all their clusters' pairs fits the cache.


@dataclass
class Candidates(Points):
    """Rows, and what is certain of those that were left behind.

    Two rows of different clusters are at least the sum of their margins apart, and two of one cluster at
    most the reach of either. `limits` is blocks by labellings by three: the least margin of all rows, and
    the least margin and the greatest reach of those left behind.
    """

    limits: np.ndarray


def candidates_among(
    points: Points, moments: Sequence[Moments], radii: Sequence[np.ndarray], rate: float
) -> Candidates:
    """For each labelling, the share `rate` of rows nearest to a border, and as many far from their mean."""
    limits = np.tile([np.inf, np.inf, 0], (1, len(moments), 1))
    if rate < 1 and len(points):
        size, labels = min(int(rate * len(points)) + 2, len(points)), by_labelling(points)
        wanted = np.zeros(len(points) + 1, bool)  # The last entry takes the heaps' empty places.
        for some in _sharing_a_pass(moments):
            inner, outer = _extremes(points.values, labels[some], moments[some], radii[some], size)
            wanted[inner.positions] = wanted[outer.positions] = True
            limits[0, some] = np.c_[inner.keys.min(axis=1), inner.keys[:, 0], -outer.keys[:, 0] * ROUNDING]
        points = points.take(np.flatnonzero(wanted[:-1]))
    return Candidates(points.values, points.rows, points.labels, limits)


def _sharing_a_pass(moments: Sequence[Moments]) -> Iterator[slice]:
    first, starts = 0, first_clusters(moments)
    for stop in range(1, len(moments) + 1):
        if stop == len(moments) or starts[stop + 1] - starts[first] > _SHARED_CLUSTERS:
            yield slice(first, stop)
            first = stop


def _extremes(
    values: np.ndarray, labels: np.ndarray, moments: Sequence[Moments], radii: Sequence[np.ndarray], size: int
) -> tuple[Heaps, Heaps]:
    if len(moments[0].sizes) <= MOST_AXES:
        anchors = _anchors(moments, radii, values.dtype)
        return extreme_rows(values, labels, anchors, 2 * float(tolerance(values)), size)
    # No margin is known, so any rows will do for the closest pair.
    reaches = np.sqrt(moments[0].squares(values, labels[0])) + radii[0][labels[0]]
    farthest = np.argsort(reaches, kind="stable")[None, -size:]
    return Heaps(np.zeros((1, size)), np.arange(size)[None]), Heaps(-reaches[farthest], farthest)


def _anchors(moments: Sequence[Moments], radii: Sequence[np.ndarray], dtype: np.dtype) -> Anchors:
    means = [each.means.astype(dtype) for each in moments]
    errors = [np.sqrt(each.squares_of_centres(own)) for each, own in zip(moments, means, strict=True)]
    # The levels of a tree have most of their clusters in common, and each is measured once.
    starts, points = first_clusters(moments), np.concatenate(means)
    lanes: dict[bytes, int] = {}
    homes = np.array([lanes.setdefault(point.tobytes(), len(lanes)) for point in points])
    panels = pack(points[np.unique(homes, return_index=True)[1]])
    # A labelling starts in any lane, so its last vector may run past the last panel.
    scales = np.full((starts[-1], (len(panels) + 1) * panels.shape[2]), np.nan, dtype)
    spans = np.empty((len(moments), 2), np.intp)
    for number, (each, own) in enumerate(zip(moments, means, strict=True)):
        clusters = starts[number] + each.used
        rivals = homes[clusters]
        scales[np.ix_(clusters, rivals)] = bisector_scales(own[each.used])
        alone = np.bincount(rivals)[rivals] == 1  # Two clusters with one mean remain each other's rivals.
        scales[clusters[alone], rivals[alone]] = np.nan
        spans[number] = rivals.min(), rivals.max() + 1
    return Anchors(panels, starts, homes, spans, scales, np.concatenate(radii) + np.concatenate(errors))
