"""The axes along which clusters are sought: the leading principal ones, whitened by the local spread."""

from dataclasses import dataclass

import numpy as np

from bigclust.data.axes import principal_axes
from bigclust.kernels.mixture import project
from bigclust.methods.auto.graph import NEIGHBOURS, nearest_neighbours

MOST_AXES = 40  # More add noise to the neighbours, and labelling a row costs their square.
_QUERIES = 2000  # Their neighbours give the local covariance to a few percent.
_RIDGE = 0.2  # of the mean local variance, so that a direction without noise is not blown up
_FINE_LATTICE = 12  # columns and values in each: neighbours then differ in several, and no step stands out
_STRAY = 20  # times as far from the middle as all but a handful of rows
_FEW_DISTINCT = 8  # So few different rows are so many kinds, not a rounded cloud.
_MANY_DISTINCT = 50  # So many can show clusters of their own.


@dataclass(frozen=True)
class Subspace:
    origin: np.ndarray
    axes: np.ndarray  # columns by axes

    def coordinates(self, values: np.ndarray) -> np.ndarray:
        return project(values, self.origin, self.axes)


def find_subspace(values: np.ndarray) -> Subspace:
    """Neighbours mostly share a kind, so their differences show the noise within kinds. It is made round."""
    origin = _middle(values).astype(float)
    variances, axes = principal_axes(values - values.mean(axis=0, dtype=float), MOST_AXES)
    if not len(variances):
        return Subspace(origin, np.zeros((len(origin), 1)))
    axes = axes / np.sqrt(variances[0])
    points, queries = project(values, origin, axes), np.arange(0, len(values), 1 + len(values) // _QUERIES)
    steps = (points[nearest_neighbours(points, queries)] - points[queries, None]).reshape(-1, axes.shape[1])
    lengths = np.linalg.norm(steps, axis=1)
    longest = np.quantile(lengths[lengths > 0], 0.9) if lengths.any() else 1.0
    steps *= (longest / np.maximum(lengths, longest))[:, None]  # Outliers must not set the scale.
    local, turns = np.linalg.eigh(steps.T @ steps / len(steps))
    # Few rows give a poor covariance, so it is shrunk the more.
    ridge = (_RIDGE + len(local) / len(values)) * local.mean() or 1.0
    return Subspace(origin, axes @ turns / np.sqrt(local + ridge))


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
        kept = np.sort(first)
        values, weights = values[kept], np.bincount(copies, weights)[copies[kept]]
    usable = ~_are_stray(values)
    kept, values, weights = kept[usable], values[usable].astype(float), weights[usable]
    if not is_wide:
        _dither(values, 0.01 if distinct <= _FEW_DISTINCT else 1, random)
    return kept, values, weights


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
    distances = np.abs(values - _middle(values)).max(axis=1)
    if len(values) < _MANY_DISTINCT:
        return np.zeros(len(values), bool)
    return distances > _STRAY * (np.sort(distances)[-NEIGHBOURS // 2] or np.inf)


def _middle(values: np.ndarray) -> np.ndarray:
    return np.median(values[:: 1 + len(values) // _QUERIES], axis=0)
