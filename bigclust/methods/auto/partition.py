"""The clusters of some points: communities, merged, and then checked once more from their halves."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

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


def partition(points: np.ndarray, weights: np.ndarray, random: np.random.Generator) -> SampleClusters:
    graph = neighbour_graph(points)
    return partition_of(points, weights, graph, communities(graph, random))


def partition_of(
    points: np.ndarray, weights: np.ndarray, graph: csr_array, found: np.ndarray
) -> SampleClusters:
    components, owners = Merging(points, weights, graph, found, found).run()
    # Small communities can creep across a shallow valley one by one. Large, tidy halves show it.
    halves = halved(points, weights, fit_mixture(points, weights, components).likeliest(points))
    components, owners = Merging(points, weights, graph, found, halves).run()
    for _ in range(_REFINEMENTS + 1):
        mixture = fit_mixture(points, weights, components)
        used, components = np.unique(mixture.likeliest(points), return_inverse=True)
        mixture, owners = mixture.take(used), np.unique(owners[used], return_inverse=True)[1]
    return SampleClusters(graph, found, mixture, owners, owners[components])
