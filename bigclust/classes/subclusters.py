"""Small parts of each cluster, which say where rows usually lie. They owe nothing to labels."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bigclust.classes.arrays import Columns
from bigclust.data.block import Block
from bigclust.data.members import members
from bigclust.data.randomness import generator
from bigclust.engine.sampling import Sample
from bigclust.kernels.distances.point_groups import PointGroups
from bigclust.kernels.distances.tile import squared_distances
from bigclust.kernels.jit import kernel
from bigclust.kernels.kmeans.sums import pooled
from bigclust.kernels.vectors.simd import lanes, load_some, minus, multiply_add, splat, times, total
from bigclust.kmeans.centres import Centres
from bigclust.kmeans.seeding import seed_centres

_MOST, _ROWS_EACH = 768, 4  # Every row is compared with the subclusters of its cluster.
_ROWS_FOR_A_SEED, _LLOYD_STEPS = 16, 4  # Subclusters need not be optimal.
_ROWS_FOR_VARIANCES = 100  # Variances from fewer rows make the novelty noisy.
_LEAST_VARIANCE = 1e-3  # of the mean over all coordinates
UNFAMILIAR_SHARE = 0.01


@dataclass
class Regions(Columns):
    """Ellipsoids. A row lies in one if its squared offsets from the centre, so weighted, sum to 1 at most."""

    centres: np.ndarray
    weights: np.ndarray

    @classmethod
    def none(cls, width: int) -> "Regions":
        return cls(np.zeros((0, width), np.float32), np.zeros((0, width)))

    def novelty(self, coordinates: np.ndarray, places: np.ndarray) -> np.ndarray:
        """Each row's Mahalanobis distance from the centre of its region, with the boundary at 1."""
        squares = np.empty(len(coordinates))
        values, centres, weights = map(np.ascontiguousarray, (coordinates, self.centres, self.weights))
        _weigh_offsets(values, places, centres, weights, squares)
        return np.sqrt(squares).astype(np.float32)


@dataclass
class Located(Columns):
    """Rows as the classifier takes them."""

    coordinates: np.ndarray
    subclusters: np.ndarray
    novelty: np.ndarray


@dataclass(frozen=True, eq=False)
class Subclusters:
    """The run's own come first, by cluster. Then come groups that a prediction found, which have none.

    The last `n_new` groups are new in this folder. Earlier ones have a class, and are familiar.
    """

    regions: Regions
    clusters: np.ndarray  # of the run's own
    n_new: int | None = None  # None in a run, which looks for none

    def __len__(self) -> int:
        return len(self.regions)

    @property
    def centres(self) -> np.ndarray:
        return self.regions.centres

    @property
    def first_new(self) -> int:
        return len(self) - (self.n_new or 0)

    @cached_property
    def families(self) -> np.ndarray:
        """Each subcluster's cluster or, for a group, a number of its own after theirs."""
        groups = np.arange(len(self) - len(self.clusters))
        return np.append(self.clusters, self.clusters[-1] + 1 + groups)

    @cached_property
    def _by_cluster(self) -> PointGroups:
        return PointGroups.of(self.centres[: len(self.clusters)], self.clusters)

    def with_groups(self, groups: Regions, are_new: bool) -> "Subclusters":
        both = Regions(
            np.concatenate([self.centres, groups.centres]),
            np.concatenate([self.regions.weights, groups.weights]),
        )
        return Subclusters(both, self.clusters, len(groups) if are_new else None)

    def locate(self, coordinates: np.ndarray, clusters: np.ndarray | None = None) -> Located:
        """Each row's nearest subcluster within its cluster or, if it is unfamiliar, a group that holds it.

        Without `clusters`, the nearest of all.
        """
        coordinates = np.ascontiguousarray(coordinates, np.float32)
        places = self._nearest(coordinates, clusters)
        novelty = self.regions.novelty(coordinates, places)
        odd = np.flatnonzero(novelty > 1)
        least = np.ones(len(odd), np.float32)
        for group in range(len(self.clusters), len(self)):
            within = self.regions.novelty(coordinates[odd], np.full(len(odd), group, np.int32))
            joins = (within <= least) & (novelty[odd] > 1 if group >= self.first_new else True)
            places[odd[joins]], least[joins] = group, within[joins]
            if group < self.first_new:
                novelty[odd[joins]] = within[joins]
        return Located(coordinates, places, novelty)

    def _nearest(self, coordinates: np.ndarray, clusters: np.ndarray | None) -> np.ndarray:
        if not len(coordinates):
            return np.zeros(0, np.int32)
        if clusters is None:
            return Centres.at(self.centres[: len(self.clusters)]).labels(_as_block(coordinates))
        return self._by_cluster.nearest(coordinates, clusters)

    def new_groups(self, places: np.ndarray) -> np.ndarray:
        return np.where(places >= self.first_new, places - self.first_new, -1).astype(np.int32)

    def parts(self, cluster: int, count: int) -> list[np.ndarray]:
        """The cluster's subclusters, merged by Ward's method into at most `count` parts."""
        own = np.flatnonzero(self.clusters == cluster)
        parts = _merged(self.centres[own], count)
        return [own[each] for each in members(parts, parts.max() + 1)]


@kernel
def _weigh_offsets(
    values: np.ndarray, places: np.ndarray, centres: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    width = values.shape[1]
    for row in range(len(values)):
        sums = splat(weights, 0)
        for column in range(0, width, lanes(weights)):
            at, count = places[row] * width + column, width - column
            own = load_some(values, row * width + column, count, weights)
            offset = minus(own, load_some(centres, at, count, weights))
            sums = multiply_add(times(offset, offset), load_some(weights, at, count, weights), sums)
        out[row] = total(sums)


def divide(
    sample: np.ndarray, stands_for: np.ndarray, clusters: np.ndarray, centres: np.ndarray, seed: int
) -> Subclusters:
    """By k-means. Each cluster gets subclusters in proportion to its rows in the sample, and at least one."""
    rate = min(1 / _ROWS_EACH, _MOST / max(1, len(sample)))
    parts = [
        _kmeans(sample[own], count, generator(seed, "subclusters", cluster))
        if (count := int(rate * len(own))) > 1
        else centres[[cluster]]
        for cluster, own in enumerate(members(clusters, len(centres)))
    ]
    points = np.concatenate(parts).astype(np.float32)
    parents = np.repeat(np.arange(len(parts), dtype=np.int32), [len(each) for each in parts])
    divided = Subclusters(Regions(points, np.zeros(points.shape)), parents)
    weights = _weights(divided, sample, stands_for, divided.locate(sample, clusters).subclusters)
    return replace(divided, regions=Regions(points, weights))


def _as_block(values: np.ndarray) -> Block:
    return Block(0, len(values), values, {})


def _kmeans(values: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """By plain distances. The pruned search would take a third of a first run's compiling."""
    weights = np.ones(len(values))
    few = values[:: -(-len(values) // (_ROWS_FOR_A_SEED * count))].copy()
    points = seed_centres(Sample(few, weights[: len(few)]), count, random)
    for _ in range(_LLOYD_STEPS):
        labels = np.unique(squared_distances(values, points).argmin(axis=1), return_inverse=True)[1]
        sizes, means = pooled(labels, weights, values.astype(float))
        points = means.astype(values.dtype)
    return points[sizes > 1]  # A lone row must not make its own surroundings familiar.


def _merged(centres: np.ndarray, count: int) -> np.ndarray:
    """The part of each centre, numbered from 0."""
    if min(len(centres), count) < 2:
        return np.zeros(len(centres), int)
    from scipy.cluster.hierarchy import fcluster, linkage

    return fcluster(linkage(centres, "ward"), count, "maxclust") - 1


def _weights(
    divided: Subclusters, sample: np.ndarray, stands_for: np.ndarray, places: np.ndarray
) -> np.ndarray:
    """One over the variance that each coordinate has nearby, and over the sum that few of the rows exceed."""
    squares = np.square(sample - divided.centres[places], dtype=float)
    overall = squares.mean(axis=0)
    if not overall.any():  # All rows lie on their centres, so any other row is unfamiliar.
        return np.full(divided.centres.shape, 1e30)
    sizes, parts, n_parts = np.bincount(places, minlength=len(divided)), np.zeros(len(divided), int), 0
    for own in members(divided.clusters, divided.clusters[-1] + 1):
        parts[own] = n_parts + _merged(divided.centres[own], sizes[own].sum() // _ROWS_FOR_VARIANCES)
        n_parts = parts[own].max() + 1
    at = parts[places]
    counts = np.bincount(at, minlength=n_parts)[:, None]
    sums = np.array([squares[rows].sum(axis=0) for rows in members(at, n_parts)]) + overall
    sums += _LEAST_VARIANCE * overall.mean() * (counts + 1)
    # Each row is judged as a new one would be: without its share in the variances and in its centre.
    apart = np.square(sizes / np.maximum(sizes - 1, 1))[places]
    oddness = (squares * counts[at] / (sums[at] - squares)).sum(axis=1) * apart
    limit = np.quantile(oddness, 1 - UNFAMILIAR_SHARE, method="inverted_cdf", weights=stands_for)
    return ((counts + 1) / sums / max(1, limit))[parts]
