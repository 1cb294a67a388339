"""The tree over the leaves, in which the clusters that were found are one level."""

import numpy as np

from bigclust.methods.auto.graph import join, link_strengths

_FAINT_LINK = 0.003  # Leaves with weaker links than this merge by Ward's cost alone.


def linkage_of(points: np.ndarray, sizes: np.ndarray, links: np.ndarray, clusters: np.ndarray) -> np.ndarray:
    """SciPy's linkage matrix. Every merge within a cluster comes before any between clusters.

    The next merge has the least Ward's cost over the strength of its link, so groups that flow into each
    other join before equally close ones with a gap between them. A merge's height is the root of the mean
    squared distance that all merges so far have added.
    """
    count = len(points)
    points, shares, links = points.copy(), (sizes / sizes.sum()).clip(1e-100), links.copy()
    squares = np.array([np.square(points - point).sum(axis=1) for point in points])
    nodes, leaves, alive = np.arange(count), np.ones(count), np.ones(count, bool)
    linkage, added = np.empty((count - 1, 4)), 0.0
    for step in range(count - 1):
        allowed = np.triu(np.outer(alive, alive), 1)
        if (within := allowed & (clusters[:, None] == clusters)).any():
            allowed = within
        costs = squares * np.outer(shares, shares) / np.add.outer(shares, shares)
        urges = costs / (link_strengths(links) + _FAINT_LINK)
        kept, gone = divmod(int(np.where(allowed, urges, np.inf).argmin()), count)
        added += costs[kept, gone]
        leaves[kept] += leaves[gone]
        linkage[step] = *sorted(nodes[[kept, gone]]), np.sqrt(added), leaves[kept]
        shares[kept] += shares[gone]
        points[kept] += (points[gone] - points[kept]) * shares[gone] / shares[kept]
        squares[kept] = squares[:, kept] = np.square(points - points[kept]).sum(axis=1)
        join(links, kept, gone)
        nodes[kept], alive[gone] = count + step, False
    return linkage


def branches(linkage: np.ndarray, k: int) -> np.ndarray:
    """Each leaf's branch, numbered from 0, once the last k - 1 merges are undone."""
    count = len(linkage) + 1
    roots = np.arange(2 * count - k)
    for step in reversed(range(count - k)):
        roots[linkage[step, :2].astype(int)] = roots[count + step]
    return np.unique(roots[:count], return_inverse=True)[1]
