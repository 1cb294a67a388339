"""Readying a sample for a search by density, which copies, rounding and stray rows would mislead."""

import numpy as np

from bigclust.engine.sampling import bottom_k_by_group
from bigclust.kernels.features.projection import project
from bigclust.methods.auto.graph import NEIGHBOURS
from bigclust.methods.auto.subspace import MOST_AXES, rough_median

_FINE_LATTICE = 12  # columns and values in each: neighbours then differ in several, and no step stands out
_CROWD = 30  # A row with so many times the usual copies keeps so many, and so can be a cluster.
_STRAY = 20  # times as far from the middle as all but a handful of rows
_FEW_DISTINCT = 8  # So few different rows are so many kinds, not a rounded cloud.
_MANY_DISTINCT = 50  # So many can show clusters of their own.


def without_ties(
    values: np.ndarray, weights: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Positions, values and weights of rows in which neither copies nor rounding look like clusters.

    Copies of a row become one heavier row. Values that were rounded are dithered across their step. Rows
    too few for a cluster, and so far out that they would set every scale, are left out.
    """
    keys = project(values, values[0], random.normal(size=(values.shape[1], 1)))[:, 0]
    _, first, copies = np.unique(keys, return_index=True, return_inverse=True)
    kept, distinct = np.arange(len(values)), len(first)
    # Among many columns, the principal axes blur the steps of rounded values.
    is_wide = values.shape[1] > MOST_AXES and distinct >= _MANY_DISTINCT
    is_continuous = is_wide or any(2 * len(np.unique(column)) > distinct for column in values.T)
    if is_continuous and distinct >= _MANY_DISTINCT:
        counts = np.bincount(copies)
        crowded = np.flatnonzero((counts >= _CROWD * np.median(counts))[copies])
        kept = np.union1d(first, crowded[bottom_k_by_group(crowded.astype(float), copies[crowded], _CROWD)])
        weights = (np.bincount(copies, weights) / np.bincount(copies[kept]))[copies[kept]]
    usable = ~_are_stray(_rows_at(values, kept))
    kept, weights = kept[usable], weights[usable]
    values = _rows_at(values, kept).astype(float)
    if not is_wide:
        _dither(values, 0.01 if distinct <= _FEW_DISTINCT else 1, random)
    return kept, values, weights


def _rows_at(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Most often these rising positions are all, and wide rows are dear to copy."""
    return values if len(positions) == len(values) else values[positions]


def _dither(values: np.ndarray, amount: float, random: np.random.Generator) -> None:
    columns = [np.unique(column, return_inverse=True) for column in values.T]
    counts = np.array([len(levels) for levels, _ in columns])
    are_rounded = counts <= len(values) / 2
    if are_rounded.all() and np.count_nonzero(counts >= _FINE_LATTICE) >= _FINE_LATTICE:
        return
    for column in np.flatnonzero(are_rounded & (counts > 1)):
        levels, at = columns[column]
        gaps = np.diff(levels, prepend=-np.inf, append=np.inf)
        steps = amount * np.minimum(gaps[:-1], gaps[1:])[at]
        if steps.mean() ** 2 / 12 <= values[:, column].var():  # A rare flag would turn into noise.
            values[:, column] += steps * random.uniform(-0.5, 0.5, len(values))


def _are_stray(values: np.ndarray) -> np.ndarray:
    if len(values) < _MANY_DISTINCT:
        return np.zeros(len(values), bool)
    offsets = values - rough_median(values)
    distances = np.abs(offsets, out=offsets).max(axis=1)
    return distances > _STRAY * (np.sort(distances)[-NEIGHBOURS // 2] or np.inf)
