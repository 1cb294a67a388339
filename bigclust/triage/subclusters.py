"""Small, nested parts of each cluster. They owe nothing to labels, so new labels never change them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bigclust.data.block import Block
from bigclust.data.randomness import generator
from bigclust.engine.executor import Executor
from bigclust.kmeans.centres import Centres
from bigclust.kmeans.coreset import Sample
from bigclust.kmeans.lloyd import Descent, descend
from bigclust.kmeans.seeding import seed_centres

_MOST, _ROWS_EACH, _STEPS = 768, 4, 4
_GROWTH = 1.4  # in the number of parts, from one level to the next
_ROWS_FOR_A_SCALE = 30
UNFAMILIAR_SHARE = 0.005  # of the sample. It shaped the subclusters, so new rows fare somewhat worse.


@dataclass(frozen=True, eq=False)
class Subclusters:
    centres: np.ndarray
    levels: np.ndarray  # each subcluster's part at each level, ascending; the first level is the clusters
    limits: np.ndarray  # the squared distance from each subcluster beyond which a row is unfamiliar

    @cached_property
    def _edges(self) -> np.ndarray:
        return np.searchsorted(self.levels[0], np.arange(self.levels[0, -1] + 2))

    @cached_property
    def _divided(self) -> dict[int, Centres]:
        edges = self._edges
        return {c: Centres.at(self.centres[edges[c] : edges[c + 1]]) for c in range(len(edges) - 1)}

    def locate(self, values: np.ndarray, clusters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's nearest subcluster within its cluster, and whether the row is unfamiliar."""
        found, squares = np.empty(len(values), np.int32), np.empty(len(values), values.dtype)
        for cluster, own in enumerate(members(clusters, len(self._divided))):
            if len(own):
                labels, squares[own] = self._divided[cluster].nearest(_block(values.take(own, axis=0)))
                found[own] = labels + self._edges[cluster]
        return found, squares > self.limits[found]


def members(labels: np.ndarray, count: int) -> list[np.ndarray]:
    """The positions of each label."""
    order = np.argsort(labels.astype(np.min_scalar_type(count)), kind="stable")  # A radix sort, if narrow.
    return np.split(order, np.cumsum(np.bincount(labels, minlength=count))[:-1])


def divide(values: np.ndarray, clusters: np.ndarray, centres: np.ndarray, seed: int) -> Subclusters:
    """From a uniform sample. Each cluster gets subclusters in proportion to its rows, and at least one."""
    rate = min(1 / _ROWS_EACH, _MOST / max(1, len(values)))
    parts, places, squares = [], np.empty(len(values), int), np.empty(len(values))
    total = 0
    for cluster, own in enumerate(members(clusters, len(centres))):
        points = centres[[cluster]].astype(values.dtype)
        if (count := int(rate * len(own))) > 1:
            points = _kmeans(values[own], count, generator(seed, "subclusters", cluster))
        parts.append(points)
        if len(own):
            labels, squares[own] = _as_if_new(values[own], points)
            places[own] = total + labels
        total += len(points)
    levels = _levels(parts)
    order = np.lexsort(levels[::-1])
    renumbered = np.cumsum(np.diff(levels[:, order], axis=1, prepend=levels[:, order[:1]]) != 0, axis=1)
    limits = _limits(renumbered, np.argsort(order)[places], squares)
    return Subclusters(np.concatenate(parts)[order], renumbered.astype(np.int32), limits)


def _block(values: np.ndarray) -> Block:
    return Block(0, len(values), values, {})


def _kmeans(values: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    sample, some = (
        Sample(rows, np.ones(len(rows)))
        for rows in (values, values[:: -(-len(values) // (8 * count))].copy())
    )
    descent = Descent(seed_centres(some, count, random), spherical=False)
    descend(sample.as_rows(Executor()), [descent], _STEPS, 1e-3)
    # A lone row must not make its own surroundings familiar.
    return descent.points[np.bincount(descent.centres.labels(_block(values)), minlength=count) > 1]


def _as_if_new(values: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's point, and its squared distance from the nearest had it not pulled that one closer."""
    centres = Centres.at(points)
    labels, squares = centres.nearest(_block(values))
    sizes = np.bincount(labels)[labels]
    unpulled = squares * (sizes / np.maximum(sizes - 1, 1)) ** 2
    return labels, np.minimum(unpulled, centres.runners_up(values, labels))


def _limits(levels: np.ndarray, places: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """One multiple of the distance that is usual nearby, because some regions are much denser than others."""
    if not squares.any():
        return np.zeros(levels.shape[1])
    parts = levels[max(0, np.count_nonzero(levels[:, -1] < len(places) / _ROWS_FOR_A_SCALE) - 1)]
    logs, own = np.log(squares[squares > 0]), parts[places][squares > 0]
    sums, counts = (np.bincount(own, weights, parts[-1] + 1) for weights in (logs, None))
    usual = np.exp((sums + 2 * logs.mean()) / (counts + 2))[parts]
    # The margin keeps rounding from making rows that lie on the limit unfamiliar.
    return usual * np.quantile(squares / usual[places], 1 - UNFAMILIAR_SHARE, method="higher") * 1.001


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
