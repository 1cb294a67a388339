"""Small, nested parts of each cluster. They owe nothing to labels, so new labels never change them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bigclust.data.block import Block
from bigclust.data.randomness import generator
from bigclust.kernels.jit import kernel
from bigclust.kmeans.centres import Centres
from bigclust.kmeans.lloyd import rough_centres

_MOST, _ROWS_EACH = 768, 4
_GROWTH = 1.4  # in the number of parts, from one level to the next
_ROWS_FOR_VARIANCES = 100
_LEAST_VARIANCE = 1e-3  # of the mean over all columns
UNFAMILIAR_SHARE = 0.01


@dataclass(frozen=True, eq=False)
class Subclusters:
    centres: np.ndarray
    levels: np.ndarray  # each subcluster's part at each level, ascending; the first level is the clusters
    weights: np.ndarray  # A row is unfamiliar if its squared offsets from the centre, so weighted, pass 1.

    @cached_property
    def _edges(self) -> np.ndarray:
        return np.searchsorted(self.levels[0], np.arange(self.levels[0, -1] + 2))

    @cached_property
    def _divided(self) -> dict[int, Centres]:
        edges = self._edges
        return {
            c: Centres.at(self.centres[edges[c] : edges[c + 1]])
            for c in np.flatnonzero(np.diff(edges) > 1).tolist()
        }

    def locate(self, values: np.ndarray, clusters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's nearest subcluster within its cluster, and whether the row is unfamiliar."""
        found = np.empty(len(values), np.int32)
        for cluster, own in enumerate(members(clusters, len(self._edges) - 1)):
            found[own] = self._edges[cluster]
            if len(own) and cluster in self._divided:
                found[own] += self._divided[cluster].labels(_block(values.take(own, axis=0)))
        oddness = np.empty(len(values))
        _weigh_offsets(values, found, self.centres, self.weights, oddness)
        return found, oddness > 1


@kernel
def _weigh_offsets(
    values: np.ndarray, places: np.ndarray, centres: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(values)):
        place, total = places[row], 0.0
        for column in range(values.shape[1]):
            offset = np.float64(values[row, column] - centres[place, column])
            total += offset * offset * weights[place, column]
        out[row] = total


def members(labels: np.ndarray, count: int) -> list[np.ndarray]:
    """The positions of each label."""
    order = np.argsort(labels.astype(np.min_scalar_type(count)), kind="stable")  # A radix sort, if narrow.
    return np.split(order, np.cumsum(np.bincount(labels, minlength=count))[:-1])


def divide(values: np.ndarray, clusters: np.ndarray, centres: np.ndarray, seed: int) -> Subclusters:
    """From a uniform sample. Each cluster gets subclusters in proportion to its rows, and at least one."""
    rate = min(1 / _ROWS_EACH, _MOST / max(1, len(values)))
    parts = [
        _kmeans(values[own], count, generator(seed, "subclusters", cluster))
        if (count := int(rate * len(own))) > 1
        else centres[[cluster]].astype(values.dtype)
        for cluster, own in enumerate(members(clusters, len(centres)))
    ]
    levels = _levels(parts)
    order = np.lexsort(levels[::-1])
    renumbered = np.cumsum(np.diff(levels[:, order], axis=1, prepend=levels[:, order[:1]]) != 0, axis=1)
    points = np.concatenate(parts)[order]
    divided = Subclusters(points, renumbered.astype(np.int32), np.zeros(points.shape))
    return replace(divided, weights=_weights(divided, values, divided.locate(values, clusters)[0]))


def _block(values: np.ndarray) -> Block:
    return Block(0, len(values), values, {})


def _kmeans(values: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    points = rough_centres(values, count, random)
    # A lone row must not make its own surroundings familiar.
    return points[np.bincount(Centres.at(points).labels(_block(values)), minlength=count) > 1]


def _weights(divided: Subclusters, values: np.ndarray, places: np.ndarray) -> np.ndarray:
    """One over the variance that each column has nearby, and over the sum that few of the rows exceed."""
    squares = np.square(values - divided.centres[places], dtype=float)
    overall, levels = squares.mean(axis=0), divided.levels
    if not overall.any():  # All rows lie on their centres, so any other row is unfamiliar.
        return np.full(divided.centres.shape, 1e30)
    parts = levels[np.count_nonzero(levels[1:, -1] < len(values) / _ROWS_FOR_VARIANCES)]
    own = members(parts[places], parts[-1] + 1)
    counts = np.array([[len(rows)] for rows in own])
    sums = np.array([squares[rows].sum(axis=0) for rows in own]) + overall
    sums += _LEAST_VARIANCE * overall.mean() * (counts + 1)
    # Each row is judged as a new one would be: without its share in the variances and in its centre.
    at, sizes = parts[places], np.bincount(places)[places]
    oddness = (squares * counts[at] / (sums[at] - squares)).sum(axis=1) * (
        sizes / np.maximum(sizes - 1, 1)
    ) ** 2
    limit = max(1, np.quantile(oddness, 1 - UNFAMILIAR_SHARE, method="higher"))
    return ((counts + 1) / sums / limit)[parts]


def _levels(parts: list[np.ndarray]) -> np.ndarray:
    """Ward's merges within each cluster, cut at heights that all clusters share."""
    from scipy.cluster.hierarchy import fcluster, linkage

    trees = {c: linkage(points, "ward") for c, points in enumerate(parts) if len(points) > 1}
    heights = np.sort(np.concatenate([[], *(tree[:, 2] for tree in trees.values())]))[::-1]
    sizes = [len(points) for points in parts]
    k, total, firsts = len(parts), sum(sizes), np.cumsum([0, *sizes])
    counts = np.unique(np.geomspace(k, total, 2 + int(np.log(total / k) / np.log(_GROWTH))).round())
    levels = np.tile(np.repeat(firsts[:-1], sizes), (len(counts), 1))
    for level, count in zip(levels, counts.astype(int), strict=True):
        cut = heights[count - k] if count < total else -1
        for cluster, tree in trees.items():
            level[firsts[cluster] : firsts[cluster + 1]] += fcluster(tree, cut, "distance") - 1
    return levels
