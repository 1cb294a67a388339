"""The local moves of the Louvain method (Blondel et al. 2008)."""

import numpy as np

from bigclust.kernels.jit import kernel
from bigclust.kernels.vectors.simd import element, put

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
        for at in range(len(order)):
            node = element(order, at)
            first, last, degree = element(starts, node), element(starts, node + 1), element(degrees, node)
            own = best = element(labels, node)
            is_on_a_border = False
            for edge in range(first, last):
                is_on_a_border |= element(labels, element(neighbours, edge)) != own
            if not is_on_a_border:
                continue
            for edge in range(first, last):
                if element(neighbours, edge) != node:
                    other = element(labels, element(neighbours, edge))
                    put(links, other, element(links, other) + element(weights, edge))
            put(volumes, own, element(volumes, own) - degree)
            most = element(links, own) - price * degree * element(volumes, own) + 1e-12
            for edge in range(first, last):
                other = element(labels, element(neighbours, edge))
                gain = element(links, other) - price * degree * element(volumes, other)
                put(links, other, 0)
                if gain > most:
                    best, most = other, gain
            put(labels, node, best)
            put(volumes, best, element(volumes, best) + degree)
            moved |= best != own
        if not moved:
            break
