"""Giving the clusters of new rows the numbers that a previous fit gave them."""

import numpy as np

from bigclust.engine.statistic import joined
from bigclust.kernels.kmeans.sums import pooled
from bigclust.methods.auto.labelling import Leaves

_MARGIN = 3.0  # standard deviations beyond a row's usual distance from its component


def continuing(previous: Leaves, found: Leaves, points: np.ndarray, weights: np.ndarray) -> Leaves:
    """The clusters that were found, under their previous numbers. Those that are new come last.

    A previous cluster that was not found keeps its components and leaves. So a kind that is absent, or too
    rare to be found in these rows alone, is still recognised, and its number goes to no other.
    """
    old, new = (each.leaf_clusters[each.of_points(points)] for each in (previous, found))
    n_old, n_new = previous.leaf_clusters.max() + 1, found.leaf_clusters.max() + 1
    shared = np.zeros((n_old, n_new))
    np.add.at(shared, (old, new), weights)
    # A new kind falls in some previous cluster too, and may outnumber it, so it is told by where it lies.
    is_new = _is_outside(previous, pooled(new, weights, points)[1])
    parents, numbers = shared.argmax(axis=0), np.full(n_new, -1)
    for cluster in np.argsort(-shared.max(axis=0), kind="stable"):
        if not is_new[cluster] and parents[cluster] not in numbers:
            numbers[cluster] = parents[cluster]
    numbers[numbers < 0] = n_old + np.arange(np.count_nonzero(numbers < 0))
    found = found.renumbered(numbers)
    components = np.flatnonzero(~np.isin(previous.component_clusters, numbers))
    leaves = np.flatnonzero(~np.isin(previous.leaf_clusters, numbers))
    return Leaves(
        found.subspace,
        joined([found.mixture, previous.mixture.take(components)]),
        np.concatenate([found.component_clusters, previous.component_clusters[components]]),
        np.concatenate([found.leaf_points, previous.leaf_points[leaves]]),
        np.concatenate([found.leaf_clusters, previous.leaf_clusters[leaves]]),
    )


def _is_outside(previous: Leaves, means: np.ndarray) -> np.ndarray:
    """Whether each mean is farther from every previous component than nearly all of that one's rows."""
    offsets = (means - previous.mixture.means[:, None]) @ previous.mixture.whiteners.swapaxes(1, 2)
    return np.linalg.norm(offsets, axis=2).min(axis=0) > np.sqrt(means.shape[1]) + _MARGIN
