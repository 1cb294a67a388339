"""The clusters of some points: communities, merged, and then checked once more from their halves."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from bigclust.engine.crosstab import CrossTable
from bigclust.methods.auto.communities import Communities
from bigclust.methods.auto.components import halved
from bigclust.methods.auto.graph import communities, neighbour_graph
from bigclust.methods.auto.merging import Merging
from bigclust.methods.auto.mixture import Mixture, fit_mixture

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
    """Of several tries, the one that agrees best with the others."""
    graph = neighbour_graph(points)
    found = [_merged(Communities(points, weights, graph, communities(graph, random))) for _ in range(tries)]
    together = np.array([[_pairs_together(a.clusters, b.clusters) for a in found] for b in found])
    fowlkes_mallows = together / np.sqrt(np.outer(together.diagonal(), together.diagonal()))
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
        mixture = fit_mixture(points, weights, components)
        used, components = np.unique(mixture.likeliest(points), return_inverse=True)
        mixture, owners = mixture.take(used), np.unique(owners[used], return_inverse=True)[1]
    return SampleClusters(found.graph, found.labels, mixture, owners, owners[components])
