"""A map of a few thousand rows in the plane, on which neighbours stay neighbours.

It is a neighbour embedding like UMAP: links of the nearest-neighbour graph attract, and random pairs
repel (negative sampling; Damrich et al. 2023). Points are complex numbers, which halves NumPy's calls.
"""

from dataclasses import dataclass

import numpy as np

MOST_ROWS = 3000  # More dots add nothing that the eye can see, and all pairs' distances stay cheap.
_NEIGHBOURS, _NEGATIVES, _EPOCHS = 10, 8, 240
_EXAGGERATED = 0.25  # For this share of the epochs repulsion is weak, so that groups gather in one piece.
_REPULSION = 3.0  # More tears groups apart, and less shrinks them to dots.
_LARGEST_STEP = 2.0
_BATCH = 1024


@dataclass(frozen=True, eq=False)
class NeighbourMap:
    """Rows and their places on a map. Distances between far groups, and groups' areas, mean little.

    Attributes
    ----------
    values : array of shape (n_rows, n_features)
    points : array of shape (n_rows, 2)

    Examples
    --------
    >>> rows = np.random.default_rng(0).normal(size=(300, 8))
    >>> drawn = NeighbourMap.fit(rows[:250])
    >>> drawn.points.shape, drawn.place(rows[250:]).shape
    ((250, 2), (50, 2))
    """

    values: np.ndarray
    points: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray, seed: int = 0) -> "NeighbourMap":
        """Time grows with the square of the rows: give about `MOST_ROWS`, and `place` the others.

        Rows of one or two columns are their own map.
        """
        random = np.random.default_rng(seed)
        if values.shape[1] <= 2:
            return cls(values, np.pad(values.astype(float), ((0, 0), (0, 2 - values.shape[1]))))
        points = _principal_components(values, random)
        if len(values) > _NEIGHBOURS:
            neighbours = _nearest(values, values, _NEIGHBOURS + 1)[:, 1:]
            places = _optimised(points @ [1, 1j], neighbours, random)
            points = np.c_[places.real, places.imag].astype(float)
        return cls(values, points)

    def place(self, values: np.ndarray) -> np.ndarray:
        """Places for further rows, among their nearest on the map, which does not move."""
        if values.shape[1] <= 2 or not len(values):
            return np.pad(values[:, :2].astype(float), ((0, 0), (0, max(0, 2 - values.shape[1]))))
        near = (self.points @ [1, 1j])[_nearest(values, self.values, min(_NEIGHBOURS // 2, len(self.values)))]
        # Around the medoid, since the mean of neighbours on two islands lies in the sea.
        gaps = np.abs(near[:, :, None] - near[:, None, :])
        from_medoid = gaps[np.arange(len(near)), gaps.sum(axis=2).argmin(axis=1)]
        places = np.average(near, axis=1, weights=1 / (1 + from_medoid**2) ** 2)
        return np.c_[places.real, places.imag]


def _centred(values: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Scaled so that float32 neither overflows nor loses small differences to a large offset."""
    centre = np.median(like[:_BATCH], axis=0).astype(float)
    return ((values - centre) / (np.abs(like - centre).max() or 1)).astype(np.float32)


def _nearest(queries: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    queries, values = _centred(queries, values), _centred(values, values)
    halves = np.square(values).sum(axis=1) / 2
    found = []
    for start in range(0, len(queries), _BATCH):
        scores = halves - queries[start : start + _BATCH] @ values.T
        nearest = np.argpartition(scores, count - 1, axis=1)[:, :count]
        found.append(np.take_along_axis(nearest, np.take_along_axis(scores, nearest, 1).argsort(axis=1), 1))
    return np.concatenate(found)


def _principal_components(values: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The first two, by subspace iteration: a full decomposition of wide rows would take seconds."""
    centred = _centred(values, values)
    centred -= centred.mean(axis=0)
    basis = random.standard_normal((centred.shape[1], 3), np.float32)
    for _ in range(6):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    points = (centred @ basis[:, :2]).astype(float)
    return points / (points[:, 0].std() or 1)


def _optimised(start: np.ndarray, neighbours: np.ndarray, random: np.random.Generator) -> np.ndarray:
    count = len(start)
    rows = np.arange(count)[:, None]
    # Each link goes both ways, and weighs less the farther down its row's list it is.
    links, where = np.unique([rows * count + neighbours, neighbours * count + rows], return_inverse=True)
    weights = np.bincount(where.ravel(), np.tile(1 / np.arange(2, _NEIGHBOURS + 2), 2 * count))
    heads, tails = np.divmod(links, count)
    firsts = np.searchsorted(heads, np.arange(count))
    weights = (weights / np.bincount(heads, weights)[heads]).astype(np.float32)
    jitter = 0.01 * random.standard_normal((count, 2)) @ [1, 1j]  # It parts rows that are the same.
    points, velocity = (3 * start + jitter).astype(np.complex64), np.zeros(count, np.complex64)
    for epoch in range(_EPOCHS):
        progress = epoch / _EPOCHS
        gaps = points[tails] - points[heads]
        pull = np.add.reduceat(gaps * (weights / (1 + _squares(gaps))), firsts)
        gaps = points - points[random.integers(count, size=(_NEGATIVES, count))]
        squares = _squares(gaps)
        push = (gaps * (1 / ((0.1 + squares) * (1 + squares)))).sum(axis=0)
        repulsion = _REPULSION * (0.1 if progress < _EXAGGERATED else 1)
        velocity = 0.8 * velocity + (1 - progress) * (pull + repulsion / _NEGATIVES * push)
        velocity *= _LARGEST_STEP / np.maximum(np.abs(velocity), _LARGEST_STEP)
        points += velocity
    return points


def _squares(gaps: np.ndarray) -> np.ndarray:
    return gaps.real**2 + gaps.imag**2
