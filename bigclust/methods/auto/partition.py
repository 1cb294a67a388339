"""The clusters of some points: communities, merged, and then checked once more from their halves."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from bigclust.engine.crosstab import CrossTable
from bigclust.methods.auto.communities import Communities
from bigclust.methods.auto.components import halved
from bigclust.methods.auto.graph import communities, neighbour_graph
from bigclust.methods.auto.merging import Merging
from bigclust.methods.auto.mixture import Mixture, fit_mixture

_ALIKE = 0.995  # in the Fowlkes-Mallows index, with as many clusters: only a few rows at borders differ
_REFINEMENTS = 2  # steps of classification EM (Celeux and Govaert 1992); more change little


@dataclass(frozen=True)
class SampleClusters:
    graph: csr_array
    communities: np.ndarray  # of the points
    mixture: Mixture
    component_clusters: np.ndarray
    clusters: np.ndarray  # of the points


def partition(
    points: np.ndarray, weights: np.ndarray, random: np.random.Generator, tries: int = 1
) -> SampleClusters:
    """Of up to so many tries, the one that agrees best with the others. They stop once most are alike."""
    graph, found, together = neighbour_graph(points), list[SampleClusters](), np.empty((tries, tries))
    sample = Communities(points, weights, graph, np.zeros(len(points), int))
    for at in range(tries):
        found.append(_merged(replace(sample, labels=communities(graph, random))))  # The caches are shared.
        for other, each in enumerate(found):
            together[at, other] = together[other, at] = _pairs_together(each.clusters, found[at].clusters)
        own = np.sqrt(together.diagonal()[: at + 1])
        fowlkes_mallows = together[: at + 1, : at + 1] / np.outer(own, own)
        counts = np.array([each.component_clusters.max() for each in found])
        if np.count_nonzero((fowlkes_mallows[at] >= _ALIKE) & (counts == counts[at])) > tries / 2:
            break
    return found[fowlkes_mallows.sum(axis=1).argmax()]


def _pairs_together(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.square(CrossTable.of(first, second).counts).sum())


def _merged(found: Communities) -> SampleClusters:
    points, weights = found.points, found.weights
    components, owners = Merging(found, found.labels).run()
    # Small communities can creep across a shallow valley one by one. Large, tidy halves show it.
    halves = halved(points, weights, fit_mixture(points, weights, components).likeliest(points))
    components, owners = Merging(found, halves).run()
    for _ in range(_REFINEMENTS + 1):
        mixture, before = fit_mixture(points, weights, components), components
        used, components = np.unique(mixture.likeliest(points), return_inverse=True)
        mixture, owners = mixture.take(used), np.unique(owners[used], return_inverse=True)[1]
        if np.array_equal(before, components):
            break
    return SampleClusters(found.graph, found.labels, mixture, owners, owners[components])
