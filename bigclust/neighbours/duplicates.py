"""Equal rows. No tree or list can divide them, so a search among many would be quadratic."""

import numpy as np


def originals(values: np.ndarray, most: int) -> np.ndarray:
    """Each row's own position or, for a copy that follows `most` others, that of the last of those."""
    weights = np.sin(np.arange(1, values.shape[1] + 1), dtype=values.dtype)
    hashes, positions = np.einsum("ij,j->i", values, weights), np.arange(len(values))
    ordered = np.sort(hashes)
    if not (ordered[most:] == ordered[:-most]).any():
        return positions
    order = np.argsort(hashes, kind="stable")
    is_new, tied = np.ones(len(values), bool), 1 + np.flatnonzero(ordered[1:] == ordered[:-1])
    is_new[tied] = (values[order[tied]] != values[order[tied - 1]]).any(axis=1)
    starts, found = np.maximum.accumulate(np.where(is_new, positions, 0)), np.empty_like(positions)
    found[order] = order[np.minimum(positions, starts + most - 1)]
    return found


def without_spare_copies(values: np.ndarray, most: int) -> np.ndarray:
    """The positions of all rows but the copies that follow `most` others."""
    return np.flatnonzero(originals(values, most) == np.arange(len(values)))
