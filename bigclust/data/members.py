"""The positions that have each label."""

from itertools import pairwise

import numpy as np


def sorted_by_label(labels: np.ndarray, count: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The positions in order of their labels, and where each of at least `count` labels starts among them."""
    sizes = np.bincount(labels, minlength=count)
    short = labels.astype(np.min_scalar_type(len(sizes)))  # NumPy sorts short integers in linear time.
    return np.argsort(short, kind="stable"), np.append(0, np.cumsum(sizes))


def members(labels: np.ndarray, count: int = 0) -> list[np.ndarray]:
    """The positions of each of at least `count` labels, rising."""
    order, starts = sorted_by_label(labels, count)
    return [order[start:end] for start, end in pairwise(starts.tolist())]
