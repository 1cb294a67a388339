"""The shared-neighbour graph of a sample (Jarvis and Patrick 1973), and its communities."""

import numpy as np
from scipy.sparse import csr_array

from bigclust.data.members import sorted_by_label
from bigclust.kernels.methods.communities import move_nodes
from bigclust.neighbours.exact import Nearest
from bigclust.neighbours.scan import Points, scan_block

NEIGHBOURS = 12  # Fewer break kinds apart, and more blur the small ones.
_RESOLUTION = 2.0  # Communities must be purer than clusters, since they are only ever merged.
_ROWS_PER_RESOLUTION = 4000  # Beyond, the resolution grows with the rows, against its limit on small groups.


def nearest_neighbours(points: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """The positions of the points nearest to some of them. A few points get fewer neighbours."""
    count = min(NEIGHBOURS, max(2, len(points) // 6), len(points) - 1)
    narrow = np.ascontiguousarray(points.clip(-1e17, 1e17), np.float32)  # Their squares must not overflow.
    everything = Points(narrow, np.arange(len(points)), np.empty((len(points), 0), np.int32))
    if count == 0:
        return queries[:, None]
    (found,) = scan_block([Nearest(count)], everything.take(queries), everything, "euclidean", [None])
    return found.rows


def neighbour_graph(points: np.ndarray) -> csr_array:
    """Each point is linked to its neighbours by the Jaccard index of their neighbourhoods."""
    everything = np.arange(len(points))
    neighbours = nearest_neighbours(points, everything)
    around = np.vstack([everything, neighbours.T]).astype(np.min_scalar_type(len(points)), order="C")
    shared = np.empty(neighbours.shape)
    for rank, others in enumerate(neighbours.T):
        are_same = around[:, None] == around.take(others, axis=1)
        shared[:, rank] = are_same.any(axis=0).sum(axis=0, dtype=np.uint8)
    jaccard = shared / (2 * len(around) - shared)
    starts = np.arange(len(points) + 1) * neighbours.shape[1]
    graph = csr_array((jaccard.ravel(), neighbours.ravel(), starts), shape=(len(points), len(points)))
    return graph + graph.T


def edges_from(graph: csr_array, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Both ends and the weight of these nodes' edges. SciPy's own indexing takes ten times as long."""
    ends, counts = graph.indptr[nodes + 1], graph.indptr[nodes + 1] - graph.indptr[nodes]
    edges = np.repeat(ends - np.cumsum(counts), counts) + np.arange(counts.sum())
    return np.repeat(nodes, counts), graph.indices[edges], graph.data[edges]


def links_between(graph: csr_array, labels: np.ndarray, count: int) -> np.ndarray:
    """The weight of the edges between each two groups of nodes."""
    cells = np.repeat(labels * count, np.diff(graph.indptr)) + labels.take(graph.indices)
    return np.bincount(cells, graph.data, count * count).reshape(count, count)


def _contracted(graph: csr_array, labels: np.ndarray, count: int) -> csr_array:
    """`links_between`, for too many groups to fill a matrix."""
    members = csr_array((np.ones(len(labels)), *sorted_by_label(labels)))
    return members @ csr_array((graph.data, labels.take(graph.indices), graph.indptr), (len(labels), count))


def communities(graph: csr_array, random: np.random.Generator) -> np.ndarray:
    """Each node's community, by the Louvain method with multilevel refinement (Rotta and Noack 2011)."""
    resolution = _RESOLUTION * max(1, graph.shape[0] / _ROWS_PER_RESOLUTION)
    return _louvain(graph, resolution / graph.data.sum(), random)


def _louvain(graph: csr_array, price: float, random: np.random.Generator) -> np.ndarray:
    size, degrees = graph.shape[0], graph @ np.ones(graph.shape[0])
    edges = graph.indptr.astype(np.intp), graph.indices.astype(np.intp), graph.data

    def improved(labels: np.ndarray) -> np.ndarray:
        volumes = np.bincount(labels, degrees, size)
        move_nodes(*edges, degrees, random.permutation(size), price, labels, volumes, np.zeros(size))
        return np.unique(labels, return_inverse=True)[1]

    labels = improved(np.arange(size))
    if (count := labels.max() + 1) == size:
        return labels
    return improved(_louvain(_contracted(graph, labels, count), price, random)[labels])


def link_strengths(links: np.ndarray) -> np.ndarray:
    """The weight of the edges between each two groups, over the geometric mean of all their edges'."""
    roots = np.sqrt(links.sum(axis=1)).clip(1e-100)
    strengths = links / np.outer(roots, roots)
    np.fill_diagonal(strengths, 0)
    return strengths


def join(links: np.ndarray, kept: int, gone: int) -> None:
    """Give one group's edges to another."""
    links[kept] += links[gone]
    links[:, kept] += links[:, gone]
    links[gone] = links[:, gone] = 0
