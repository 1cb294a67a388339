"""The local moves of the Louvain method (Blondel et al. 2008)."""

import numpy as np

from bigclust.kernels.jit import kernel

_MOST_SWEEPS = 20  # Later ones move a handful of nodes.


@kernel
def move_nodes(
    starts: np.ndarray,
    neighbours: np.ndarray,
    weights: np.ndarray,
    degrees: np.ndarray,
    order: np.ndarray,
    price: float,
    labels: np.ndarray,
    volumes: np.ndarray,
    links: np.ndarray,
) -> None:
    """Move each node of a CSR graph to the community where it adds the most modularity.

    `price` is the resolution over the sum of the degrees, and `volumes` that sum for each community.
    `links` is room for a number for each community, and holds zeros.
    """
    for _ in range(_MOST_SWEEPS):
        moved = False
        for node in order:
            for edge in range(starts[node], starts[node + 1]):
                if neighbours[edge] != node:
                    links[labels[neighbours[edge]]] += weights[edge]
            own = best = labels[node]
            volumes[own] -= degrees[node]
            most = links[own] - price * degrees[node] * volumes[own] + 1e-12
            for edge in range(starts[node], starts[node + 1]):
                other = labels[neighbours[edge]]
                gain = links[other] - price * degrees[node] * volumes[other]
                links[other] = 0
                if gain > most:
                    best, most = other, gain
            labels[node] = best
            volumes[best] += degrees[node]
            moved |= best != own
        if not moved:
            break
