"""The axes along which clusters are sought: the leading principal ones, whitened by the local spread."""

from dataclasses import dataclass

import numpy as np

from bigclust.data.axes import principal_axes
from bigclust.kernels.features.projection import project
from bigclust.methods.auto.gaps import without_gaps
from bigclust.methods.auto.graph import nearest_neighbours

MOST_AXES = 40  # More add noise to the neighbours, and labelling a row costs their square.
_QUERIES = 2000  # Their neighbours give the local covariance to a few percent.
_RIDGE = 0.2  # of the mean local variance, so that a direction without noise is not blown up


@dataclass(frozen=True)
class Subspace:
    origin: np.ndarray
    axes: np.ndarray  # columns by axes
    gaps: np.ndarray  # that are shortened first

    def coordinates(self, values: np.ndarray) -> np.ndarray:
        return project(without_gaps(values, self.gaps), self.origin, self.axes)


def find_subspace(values: np.ndarray, gaps: np.ndarray) -> Subspace:
    """Neighbours mostly share a kind, so their differences show the noise within kinds. It is made round.

    The `values` are already without the `gaps`.
    """
    origin = rough_median(values).astype(float)
    variances, axes = principal_axes(values - values.mean(axis=0, dtype=float), MOST_AXES)
    if not len(variances):
        return Subspace(origin, np.zeros((len(origin), 1)), gaps)
    axes = axes / np.sqrt(variances[0])
    points, queries = project(values, origin, axes), np.arange(0, len(values), 1 + len(values) // _QUERIES)
    steps = (points[nearest_neighbours(points, queries)] - points[queries, None]).reshape(-1, axes.shape[1])
    lengths = np.linalg.norm(steps, axis=1)
    longest = np.quantile(lengths[lengths > 0], 0.9) if lengths.any() else 1.0
    steps *= (longest / np.maximum(lengths, longest))[:, None]  # Outliers must not set the scale.
    local, turns = np.linalg.eigh(steps.T @ steps / len(steps))
    # Few rows give a poor covariance, so it is shrunk the more.
    ridge = (_RIDGE + len(local) / len(values)) * local.mean() or 1.0
    return Subspace(origin, axes @ turns / np.sqrt(local + ridge), gaps)


def rough_median(values: np.ndarray) -> np.ndarray:
    return np.median(values[:: 1 + len(values) // _QUERIES], axis=0)
