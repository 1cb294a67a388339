"""Ward's merges of weighted points, exactly and in linear memory.

A merge never brings a cluster closer to a third. So all pairs of clusters that choose each other can
merge at once, and a choice that has lost its partner still bounds the next from below.
"""

import numpy as np

from bigclust.engine.executor import Executor
from bigclust.engine.statistic import joined
from bigclust.kernels.distances.tile import aligned_zeros, pack
from bigclust.kernels.methods.linkage import BATCH, cheapest_partners
from bigclust.methods.hierarchy.forest import NO_EDGES, Edges, Forest

_UNKNOWN = -1
_TASK_WORK = 1 << 24  # pairs times columns
_ROUND_WORK = 1 << 24  # Below, more rounds cost more than the choices that they spare.


def ward_tree(points: np.ndarray, weights: np.ndarray, executor: Executor) -> Forest:
    means, weights = points - points[0].astype(np.float64), weights.astype(np.float64)
    names, partners = np.arange(len(points), dtype=np.int32), np.full(len(points), _UNKNOWN)
    costs, formed, merges = np.zeros(len(points)), np.zeros(len(points)), [NO_EDGES]
    while len(means) > 1:
        # A dear choice would go stale again before its turn came, so only the cheap ones are renewed.
        is_dear = len(means) * means.size > _ROUND_WORK
        cheap = np.partition(costs, len(costs) // 4)[len(costs) // 4] if is_dear else np.inf
        asking = np.flatnonzero((partners == _UNKNOWN) & (costs <= cheap))
        costs[asking], partners[asking] = choices(means, weights, asking, executor)
        # Ties can lead choices round in a circle. The cheapest merge of all is always right.
        if partners[best := costs.argmin()] != _UNKNOWN:
            partners[partners[best]], costs[partners[best]] = best, costs[best]
        positions = np.arange(len(means))
        a = np.flatnonzero((partners > positions) & (partners[partners] == positions))
        b = partners[a]
        formed[a] = np.maximum(costs[a], np.maximum(formed[a], formed[b]))  # Rounding must not reorder.
        merges.append(Edges(np.column_stack([names[a], names[b]]), 2 * formed[a]))
        weights[a] += weights[b]
        means[a] += (means[b] - means[a]) * (weights[b] / weights[a])[:, None]
        left = np.delete(positions, b)
        moved = np.full(len(means) + 1, _UNKNOWN)
        moved[left] = np.arange(len(left))
        moved[a] = _UNKNOWN
        means, partners = means.take(left, axis=0), moved[partners[left]]
        weights, names, costs, formed = weights[left], names[left], costs[left], formed[left]
    edges = joined(merges)
    return Forest(len(points), edges.take(np.argsort(edges.squares, kind="stable")))


def choices(
    means: np.ndarray, weights: np.ndarray, asking: np.ndarray, executor: Executor
) -> tuple[np.ndarray, np.ndarray]:
    """The cost and the partner of each asking cluster's cheapest merge."""
    panels = pack(means)
    lightness = np.ones(len(panels) * panels.shape[2])
    lightness[: len(weights)] = 1 / weights
    costs, partners = np.full(len(asking), 1e300), np.zeros(len(asking), np.intp)

    def choose(part: slice) -> None:
        room = aligned_zeros((BATCH, panels.shape[2]), np.float64)
        cheapest_partners(means, panels, lightness, asking[part], costs[part], partners[part], room)

    size = max(BATCH, _TASK_WORK // means.size, -(-len(asking) // (4 * executor.threads)))
    parts = [(slice(first, first + size),) for first in range(0, len(asking), size)]
    (executor if len(parts) > 1 else Executor()).map("merging", choose, parts)
    return costs, partners
