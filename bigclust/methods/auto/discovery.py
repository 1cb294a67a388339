"""The clusters of a sample, in memory on one worker."""

from dataclasses import dataclass, replace

import numpy as np

from bigclust.data.axes import serial_blas
from bigclust.data.randomness import generator
from bigclust.engine.crosstab import CrossTable
from bigclust.engine.sampling import Sample
from bigclust.kernels.features.projection import project
from bigclust.kernels.kmeans.sums import pooled
from bigclust.kmeans.fit import require_rows
from bigclust.methods.auto.gaps import vast_gaps, without_gaps
from bigclust.methods.auto.graph import links_between
from bigclust.methods.auto.labelling import Leaves
from bigclust.methods.auto.partition import SampleClusters, partition
from bigclust.methods.auto.renumbering import continuing
from bigclust.methods.auto.subspace import find_subspace
from bigclust.methods.auto.ties import without_ties

_MOST_TRIES, _TRIED_ROWS = 5, 12_000  # Few rows leave more to chance, and cost little to try again.
_RESAMPLED_SHARE = 0.8  # as in Ben-Hur, Elisseeff and Guyon (2002)


@dataclass(frozen=True)
class Discovery:
    leaves: Leaves
    links: np.ndarray  # the weight of the graph's edges between each two leaves
    stability: np.ndarray  # of each cluster; NaN if it was not measured
    sample_rows: int


def discover(
    sample: Sample, seed: int, least_leaves: int = 1, resamples: int = 0, previous: Leaves | None = None
) -> Discovery:
    """With a `previous` fit, its subspace and its clusters' numbers are kept."""
    require_rows(sample)
    random = generator(seed, "discovery")
    with serial_blas():
        gaps = previous.subspace.gaps if previous else vast_gaps(sample.values)
        values = without_gaps(sample.values, gaps)
        kept, dithered, weights = without_ties(values, sample.weights / sample.weights.max(), random)
        subspace = previous.subspace if previous else find_subspace(dithered, gaps)
        points = project(dithered, subspace.origin, subspace.axes)
        undithered = project(values, subspace.origin, subspace.axes)[kept]
        found = partition(points, weights, random, _tries(len(points)))
        leaves = Leaves(
            subspace, found.mixture, found.component_clusters, *_leaves_of(found, points, weights)
        )
        leaves = _subdivided(_without_empty(leaves, undithered), undithered, least_leaves)
        if previous:
            leaves = continuing(previous, leaves, undithered, weights)
        labels = leaves.of_points(undithered)
        stability = _stability(points, weights, leaves, leaves.leaf_clusters[labels], resamples, random)
    return Discovery(leaves, links_between(found.graph, labels, leaves.n_clusters), stability, len(sample))


def _tries(n_points: int) -> int:
    """Never two: if those differed, neither would be the more typical."""
    tries = min(_MOST_TRIES, max(1, _TRIED_ROWS // n_points))
    return 3 if tries == 2 else tries


def _leaves_of(
    found: SampleClusters, points: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The points and clusters of the leaves: one for each community, and at least one in each cluster."""
    shared = CrossTable.of(found.communities, found.clusters).dense(
        found.communities.max() + 1, found.clusters.max() + 1
    )
    is_leaf = (shared == shared.max(axis=1, keepdims=True)) | (shared == shared.max(axis=0))
    inside = is_leaf[found.communities, found.clusters]
    codes = (found.communities * shared.shape[1] + found.clusters)[inside]
    pairs, labels = np.unique(codes, return_inverse=True)
    return pooled(labels, weights[inside], points[inside])[1], pairs % shared.shape[1]


def _without_empty(leaves: Leaves, points: np.ndarray) -> Leaves:
    used = np.unique(leaves.of_points(points))
    clusters, leaf_clusters = np.unique(leaves.leaf_clusters[used], return_inverse=True)
    components = np.flatnonzero(np.isin(leaves.component_clusters, clusters))
    component_clusters = np.searchsorted(clusters, leaves.component_clusters[components])
    mixture = leaves.mixture.take(components)
    return Leaves(leaves.subspace, mixture, component_clusters, leaves.leaf_points[used], leaf_clusters)


def _subdivided(leaves: Leaves, points: np.ndarray, least: int) -> Leaves:
    """With so many leaves, if the points allow it."""
    while leaves.n_clusters < least:
        labels = leaves.of_points(points)
        squares = np.square(points - leaves.leaf_points[labels]).sum(axis=1)
        # Each round halves the widest leaves, at their mean and across the way to their farthest point.
        centres, clusters = list(leaves.leaf_points), list(leaves.leaf_clusters)
        for leaf in np.argsort(-np.bincount(labels, squares), kind="stable")[: least - leaves.n_clusters]:
            own = points[labels == leaf]
            offsets = own - own.mean(axis=0)
            beyond = offsets @ offsets[np.square(offsets).sum(axis=1).argmax()] > 0
            if beyond.any() and not beyond.all():
                centres[leaf] = own[~beyond].mean(axis=0)
                centres.append(own[beyond].mean(axis=0))
                clusters.append(clusters[leaf])
        finer = replace(leaves, leaf_points=np.array(centres), leaf_clusters=np.array(clusters))
        finer = _without_empty(finer, points)
        if finer.n_clusters <= leaves.n_clusters:
            break
        leaves = finer
    return leaves


def _stability(
    points: np.ndarray,
    weights: np.ndarray,
    leaves: Leaves,
    clusters: np.ndarray,
    resamples: int,
    random: np.random.Generator,
) -> np.ndarray:
    """Each cluster's mean Jaccard index with its best match among those of a subsample (Hennig 2007)."""
    count = leaves.leaf_clusters.max() + 1
    totals, trials = np.zeros(count), np.zeros(count)
    for _ in range(resamples):
        some = np.sort(random.permutation(len(points))[: int(np.ceil(_RESAMPLED_SHARE * len(points)))])
        others = partition(points[some], weights[some], random).clusters
        shared = np.zeros((count, others.max() + 1))
        np.add.at(shared, (clusters[some], others), weights[some])
        either = shared.sum(axis=1, keepdims=True) + shared.sum(axis=0) - shared
        totals += (shared / either.clip(1e-300)).max(axis=1)
        trials += shared.any(axis=1)
    return np.divide(totals, trials, out=np.full(count, np.nan), where=trials > 0)
