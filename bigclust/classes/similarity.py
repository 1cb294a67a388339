"""How alike two rows are, as learnt from the unlabelled rows: the classifier's kernel.

It is a sum of four kernels. Two compare the rows' coordinates: a Gaussian one after whitening by the spread
among neighbours, and a Laplacian one on city-block distance, which like a forest of trees keeps to the
columns. Two compare their subclusters: the regularised Laplacian kernel of the neighbour graph (Smola and
Kondor 2003), which spreads a label through a dense region, and whether they share a cluster.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bigclust.classes.arrays import evenly
from bigclust.classes.subclusters import Subclusters
from bigclust.data.axes import serial_blas
from bigclust.data.members import members
from bigclust.kernels.distances.tile import squared_distances
from bigclust.kernels.jit import inlined, kernel

# These were chosen on the first five sets of `benchmarks/triage.py`, where accuracy is flat near them.
_CITY_BLOCK_WEIGHT, _CITY_BLOCK_WIDTH = 0.5, 0.6  # beside the Gaussian kernel's 1, and of the median distance
_GRAPH_WEIGHT, _CLUSTER_WEIGHT = 1.0, 0.2
_HALVING_LABELS = 50  # Those two weights fade as labels come in, which then know the boundaries better.
_LINKS, _ACROSS_CLUSTERS, _DIFFUSION = 6, 0.5, 0.99
_RIDGE = 0.3  # of the mean local variance, so that a direction without noise is not blown up
_LINKED_ROWS, _QUERIES, _PAIRED_ROWS = 6000, 1500, 400  # They give each estimate to a few percent.
_LARGE_SHARE, _FEW_LEAVING = 0.04, 0.02  # of all links, and of its own: such a cluster is a kind to itself
_FEW_UNLABELLED = 0.1  # of all links
_FARTHEST = np.float32(24)  # Similarity is under 1e-10 there, and beyond it `_decay` would rise again.
_MOST_NODES = 2048  # The graph's matrix is inverted. With more clusters than this, each is a small one.


@dataclass(frozen=True, eq=False)
class Similarity:
    """After `whitening`, and times `city_block_scale`, the kernels have unit width."""

    whitening: np.ndarray
    city_block_scale: float
    links: np.ndarray  # pairs of subclusters whose rows are neighbours
    link_weights: np.ndarray
    n_nodes: int
    spreads: np.ndarray  # by cluster: the mean squared distance between two of its rows, whitened

    @classmethod
    def fit(cls, sample: np.ndarray, places: np.ndarray, subclusters: Subclusters) -> "Similarity":
        """From a sample's coordinates and subclusters."""
        own = places < len(subclusters.clusters)
        chosen = np.flatnonzero(own)[evenly(own.sum(), _LINKED_ROWS)] if own.any() else np.arange(len(places))
        sample, places = sample[chosen], places[chosen].clip(max=len(subclusters.clusters) - 1)
        paired, clusters = sample[evenly(len(sample), _PAIRED_ROWS)], subclusters.clusters[places]
        with serial_blas():
            whitening = _local_whitening(sample)
            whitening /= np.sqrt(_typical(squared_distances(paired @ whitening, paired @ whitening)))
            whitened = sample @ whitening
        neighbours = _neighbours(whitened, np.arange(len(sample)))[:, :_LINKS]
        ends = np.stack([np.repeat(places, neighbours.shape[1]), places[neighbours].ravel()])
        links, counts = np.unique(ends, axis=1, return_counts=True)
        weights = counts * np.where(np.equal(*subclusters.clusters[links]), 1, _ACROSS_CLUSTERS)
        groups = members(clusters, subclusters.clusters[-1] + 1)
        spreads = np.array(
            [2 * whitened[own].var(axis=0).sum() if len(own) > 2 else np.nan for own in groups]
        )
        spreads[np.isnan(spreads)] = 0 if np.isnan(spreads).all() else np.nanmedian(spreads)
        scale = 1 / (_CITY_BLOCK_WIDTH * _typical(city_block_distances(paired, paired)))
        return cls(whitening, scale, links, weights, len(subclusters.clusters), spreads)

    @cached_property
    def _diffusion(self) -> np.ndarray:
        weights = 1e-3 * np.eye(self.n_nodes)  # so that a subcluster without links has a degree
        np.add.at(weights, tuple(self.links), self.link_weights)
        weights += weights.T.copy()
        scales = weights.sum(axis=1) ** -0.5
        with serial_blas():
            spread = np.linalg.inv(np.eye(self.n_nodes) - _DIFFUSION * weights * scales * scales[:, None])
        scales = np.diag(spread) ** -0.5
        return (spread * scales * scales[:, None]).astype(np.float32)

    def stands_apart(self, clusters: np.ndarray, has_labels: np.ndarray) -> np.ndarray:
        """Which clusters have next to no neighbours in others. Takes each subcluster's cluster and state.

        While many rows are in clusters without a label, a small one is more likely a part of a known class.
        """
        starts, ends = clusters[self.links]
        links = np.bincount(starts, self.link_weights, len(self.spreads))
        leaving = np.bincount(starts, self.link_weights * (starts != ends), len(self.spreads))
        unlabelled = self.link_weights[~has_labels[self.links[0]]].sum()
        is_telling = (links >= _LARGE_SHARE * links.sum()) | (unlabelled <= _FEW_UNLABELLED * links.sum())
        return is_telling & (leaving <= _FEW_LEAVING * links)

    def of_subclusters(
        self, left: np.ndarray, right: np.ndarray, families: np.ndarray, n_labels: int
    ) -> np.ndarray:
        """The part of the kernel that compares subclusters. With `of_rows`, a row's own similarity is 1."""
        distinct, where = np.unique(left, return_inverse=True)
        graph = (distinct[:, None] == right).astype(np.float32)
        if self.n_nodes <= _MOST_NODES:
            nodes, inside = distinct[distinct < self.n_nodes], right < self.n_nodes
            spread = self._diffusion[nodes].take(right.clip(max=self.n_nodes - 1), axis=1)
            np.multiply(spread, inside, out=graph[: len(nodes)])
        graph *= _GRAPH_WEIGHT
        graph += np.float32(_CLUSTER_WEIGHT) * (families[distinct][:, None] == families[right])
        graph *= (1 - rows_share(n_labels)) / (_GRAPH_WEIGHT + _CLUSTER_WEIGHT)
        return graph[where]


def rows_share(n_labels: int) -> float:
    """How much of the kernel compares the rows' coordinates."""
    faded = (_GRAPH_WEIGHT + _CLUSTER_WEIGHT) / (1 + n_labels / _HALVING_LABELS)
    return (1 + _CITY_BLOCK_WEIGHT) / (1 + _CITY_BLOCK_WEIGHT + faded)


def of_rows(
    rows: np.ndarray, points: np.ndarray, whitening: np.ndarray, city_block_scale: float, share: float
) -> tuple[np.ndarray, np.ndarray]:
    """The part of the kernel that compares coordinates, and each row's least squared distance, whitened."""
    similar = squared_distances(rows @ whitening, points @ whitening)
    least = similar.min(axis=1)
    scaled = (np.ascontiguousarray(each * np.float32(city_block_scale)) for each in (rows, points.T))
    weights = np.array([1, _CITY_BLOCK_WEIGHT], np.float32) * np.float32(share / (1 + _CITY_BLOCK_WEIGHT))
    _into_similarities(similar, *scaled, weights, np.zeros(len(points), np.float32))
    return similar, least


@kernel
def _into_similarities(
    squares: np.ndarray, rows: np.ndarray, columns: np.ndarray, weights: np.ndarray, gaps: np.ndarray
) -> None:
    """In place, and a row at a time, so that its city-block distances, `gaps`, stay in the cache."""
    gaussian, laplacian = weights[0], weights[1]
    for row in range(len(rows)):
        for column in range(len(columns)):
            value, others = rows[row, column], columns[column]
            for point in range(len(gaps)):
                gaps[point] += abs(value - others[point])
        line = squares[row]
        for point in range(len(gaps)):
            line[point] = gaussian * _decay(line[point]) + laplacian * _decay(gaps[point])
            gaps[point] = 0


@inlined
def _decay(distance: np.float32) -> np.float32:
    """exp(-distance) to within 2e-6, as the 16th power of a Taylor series. Numba cannot vectorise `exp`."""
    one = np.float32(1)
    x = (distance if distance < _FARTHEST else _FARTHEST) * np.float32(-1 / 16)
    power = np.float32(1 / 6) + x * (np.float32(1 / 24) + x * (np.float32(1 / 120) + x * np.float32(1 / 720)))
    power = one + x * (one + x * (np.float32(1 / 2) + x * power))
    for _ in range(4):
        power *= power
    return power


def city_block_distances(rows: np.ndarray, points: np.ndarray) -> np.ndarray:
    distances = np.zeros((len(rows), len(points)), np.float32)
    for own, others in zip(rows.T, points.T, strict=True):
        distances += np.abs(own[:, None] - others)
    return distances


def _neighbours(points: np.ndarray, queries: np.ndarray) -> np.ndarray:
    from bigclust.methods.auto.graph import nearest_neighbours  # Slow to import, and only a run needs it.

    return nearest_neighbours(points, queries)


def _typical(distances: np.ndarray) -> float:
    return float(np.median(distances[distances > 0])) if distances.any() else 1.0


def _local_whitening(sample: np.ndarray) -> np.ndarray:
    """Neighbours mostly share a class, so their differences show the noise within classes."""
    queries = evenly(len(sample), _QUERIES)
    steps = (sample[_neighbours(sample, queries)] - sample[queries, None]).reshape(-1, sample.shape[1])
    lengths = np.linalg.norm(steps.astype(float), axis=1)
    if not lengths.any():
        return np.eye(sample.shape[1], dtype=np.float32)
    longest = np.quantile(lengths[lengths > 0], 0.9)
    steps = steps / np.maximum(lengths, longest)[:, None]  # Outliers must not set the scale.
    variances, axes = np.linalg.eigh(steps.T @ steps)
    return (axes / np.sqrt(variances / variances.mean() + _RIDGE)).astype(np.float32)
