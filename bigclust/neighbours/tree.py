"""Nearest neighbours among rows of a few columns, where a k-d tree beats any scan."""

from typing import Any

import numpy as np

from bigclust.neighbours.duplicates import without_spare_copies
from bigclust.neighbours.exact import NOT_A_ROW, Found
from bigclust.neighbours.scan import Points

MOST_COLUMNS = 5  # With more, a k-d tree prunes too little to beat inverted lists.


class Tree:
    def __init__(self, points: Points, count: int) -> None:
        self.points, self.count = points.take(without_spare_copies(points.values, count + 1)), count
        self._tree = _built(self.points.values)
        # The tree names a missing neighbour by the place after its last row.
        self._rows = np.append(self.points.rows, NOT_A_ROW)
        self._labels = np.pad(self.points.labels, ((0, 1), (0, 0)), constant_values=-1)

    def nearest(self, values: np.ndarray, rows: np.ndarray) -> Found:
        """Of the queries with these row numbers. Rows at the same distance come in any order."""
        distances, at = self._tree.query(values, self.count + 1)
        found = self._rows[at]
        is_other = found != rows[:, None]
        is_other[:, -1] &= ~is_other[:, :-1].all(axis=1)
        squares, found, at = (
            each[is_other].reshape(len(rows), self.count) for each in (distances**2, found, at)
        )
        return Found(squares, found, self._labels[at])


def spatial_order(values: np.ndarray) -> np.ndarray:
    """Queries in this order find the tree's nodes in the cache."""
    return _built(values).indices


def _built(values: np.ndarray) -> Any:
    from scipy.spatial import KDTree

    return KDTree(values, leafsize=24, balanced_tree=False)
