"""Ward's tree over micro-clusters, as the best of several random restarts.

Ward's method is greedy. Where groups are not distinct, a slight change of the leaves changes the top
of the tree, and the sum of squares of its cuts by several percent. So it is run on several versions
of the leaves, and the tree that is least often far behind is kept. The choice is the same for any k.
"""

from dataclasses import dataclass

import numpy as np

from bigclust.data.randomness import generator
from bigclust.engine.executor import Executor, threads_here
from bigclust.kernels.kmeans.sums import pooled
from bigclust.methods.hierarchy.forest import Forest
from bigclust.methods.hierarchy.labelling import nearest_points
from bigclust.methods.hierarchy.prototypes import Prototypes
from bigclust.methods.hierarchy.ward import choices, ward_tree

_MOST_RESTARTS = 32  # The best of many improves only slowly with more.
_WORK = 1 << 33  # pairs of micro-clusters times columns, over all restarts
_CUTS_COMPARED = 100  # the values of k that people use


@dataclass(frozen=True)
class Restart:
    leaves: np.ndarray  # the leaf of each micro-cluster
    tree: Forest


def best_ward_tree(micro: Prototypes, k: int, variation: float, seed: int) -> Restart:
    """`variation` is the rows' sum of squares about their mean."""
    count, executor = len(micro.weights), threads_here()
    restarts = [Restart(np.arange(count), ward_tree(micro.means, micro.weights, executor))]
    more = min(_MOST_RESTARTS, _WORK // (count * micro.means.size)) - 1
    if more < 1 or count < 8 * k:
        return restarts[0]
    costs = choices(micro.means, micro.weights, np.arange(count), executor)[0]
    remote = costs >= np.quantile(costs, 0.9)  # A rare group must keep a leaf of its own.
    halves = generator(seed, "leaves").random((more, count)) < 0.5
    restarts += executor.map("merging", _coarser, [(micro, remote | own) for own in halves])
    cuts = min(_CUTS_COMPARED, *(len(each.tree.edges) for each in restarts))
    gains = np.cumsum([each.tree.edges.squares[::-1][:cuts] for each in restarts], axis=1) / 2
    errors = np.maximum(1 - gains / variation, 1e-12)
    regrets = np.square(errors / errors.min(axis=0) - 1) / np.arange(2, cuts + 2)
    return restarts[int(regrets.sum(axis=1).argmin())]


def _coarser(micro: Prototypes, kept: np.ndarray) -> Restart:
    """The other micro-clusters each join the nearest that is kept."""
    leaves = np.unique(nearest_points(micro.means, micro.means[kept])[1], return_inverse=True)[1]
    weights, means = pooled(leaves, micro.weights, micro.means)
    return Restart(leaves, ward_tree(means, weights, Executor()))
