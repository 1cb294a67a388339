"""Small tools for arrays that fit in memory."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from bigclust.kernels.distances.tile import squared_distances

_MATRIX_ENTRIES = 1 << 21  # distances in memory at once


@dataclass
class Columns:
    """Arrays of one length, which are indexed together."""

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def __getitem__(self, which: np.ndarray | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[which] for field in fields(self)))

    def __setitem__(self, which: np.ndarray, other: Self) -> None:
        for field in fields(self):
            getattr(self, field.name)[which] = getattr(other, field.name)


def evenly(count: int, most: int) -> np.ndarray:
    """At most so many of `count` positions, evenly spaced."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def nearest(queries: np.ndarray, points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each query, the positions of its nearest points, in order, and their squared distances."""
    count, found, squares = min(count, len(points)), [], []
    height = max(1, _MATRIX_ENTRIES // len(points))
    for start in range(0, len(queries), height):
        matrix = squared_distances(queries[start : start + height], points)
        some = np.argpartition(matrix, count - 1, axis=1)[:, :count]
        some = np.take_along_axis(
            some, np.take_along_axis(matrix, some, axis=1).argsort(kind="stable"), axis=1
        )
        found.append(some)
        squares.append(np.take_along_axis(matrix, some, axis=1))
    return np.concatenate(found), np.concatenate(squares)
