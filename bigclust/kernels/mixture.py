"""Affine maps and quadratic forms of rows. Unlike BLAS, they round a row alike wherever it lies."""

import numpy as np

from bigclust.kernels.jit import kernel

_BATCH = 64  # Rows go in the vector lanes, and so many of them stay in the first-level cache.


def project(values: np.ndarray, origin: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """`(values - origin) @ axes`, in float64."""
    out = np.zeros((len(values), axes.shape[1]))
    _project(np.ascontiguousarray(values), np.array(origin, float), np.array(axes, float, order="C"), out)
    return out


@kernel
def _project(values: np.ndarray, origin: np.ndarray, axes: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(values)):
        sums = out[row]
        for column in range(len(origin)):
            offset, line = values[row, column] - origin[column], axes[column]
            for axis in range(len(sums)):
                sums[axis] += offset * line[axis]


def mahalanobis(points: np.ndarray, means: np.ndarray, whiteners: np.ndarray) -> np.ndarray:
    """Squared distances, components by points. A whitener is the inverse of a lower Cholesky factor."""
    padded = np.zeros((-(-len(points) // _BATCH) * _BATCH, points.shape[1]))
    padded[: len(points)] = points
    batches = padded.reshape(-1, _BATCH, points.shape[1]).transpose(0, 2, 1).copy()
    out = np.zeros((len(means), len(batches), _BATCH))
    shifts = np.einsum("cij,cj->ci", whiteners, means)
    _mahalanobis(batches, shifts, np.array(whiteners, order="C"), np.empty(_BATCH), out)
    return out.reshape(len(means), -1)[:, : len(points)]


@kernel
def _mahalanobis(
    batches: np.ndarray, shifts: np.ndarray, whiteners: np.ndarray, along: np.ndarray, out: np.ndarray
) -> None:
    for batch in range(len(batches)):
        for component in range(len(shifts)):
            squares = out[component, batch]
            for axis in range(shifts.shape[1]):
                start = -shifts[component, axis]
                for lane in range(len(along)):
                    along[lane] = start
                for column in range(axis + 1):
                    factor, line = whiteners[component, axis, column], batches[batch, column]
                    for lane in range(len(along)):
                        along[lane] += factor * line[lane]
                for lane in range(len(along)):
                    squares[lane] += along[lane] * along[lane]
