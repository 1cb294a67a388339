"""The leading principal axes of wide rows, along which a search costs a fraction.

The products come from the distance kernel, because BLAS may round differently for each number of threads.
"""

from dataclasses import dataclass, replace

import numpy as np

from bigclust.data.block import Block
from bigclust.engine.executor import Executor
from bigclust.engine.sampling import Sample
from bigclust.engine.statistic import PerRow
from bigclust.kernels.distances.tile import squared_distances
from bigclust.kmeans.coreset import Coreset
from bigclust.kmeans.local_search import Partition
from bigclust.kmeans.seeding import seed_centres

NARROWING = 4  # Rows become at least so many times narrower.
_AXES, _SAMPLE_ROWS = 127, 2048  # With the origin, the axes fill whole panels.
_WORTH_IT = range(33, 2 * _AXES + 1)  # A search for fewer clusters is over sooner than the axes are found.


@dataclass(frozen=True)
class _Frame:
    origin: np.ndarray
    axes: np.ndarray  # of unit length, or zero
    scale: float  # a usual distance from the origin

    def coordinates(self, values: np.ndarray) -> np.ndarray:
        """By the law of cosines."""
        points = np.vstack([self.origin, self.origin + self.scale * self.axes]).astype(values.dtype)
        squares = squared_distances(values, points)
        along = (squares[:, :1] - squares[:, 1:] + self.scale**2) / (2 * self.scale)
        return along * self.axes.any(axis=1)

    def of_block(self, block: Block) -> np.ndarray:
        return self.coordinates(block.values)


def flattened(coreset: Coreset, k: int, random: np.random.Generator, executor: Executor) -> Coreset | None:
    """The rows along their leading axes, if the others matter little to k clusters."""
    if k not in _WORTH_IT or coreset.values.shape[1] < NARROWING * _AXES or len(coreset) < 4 * _SAMPLE_ROWS:
        return None
    sample = coreset.part(_SAMPLE_ROWS)
    shares = sample.weights / sample.weights.sum()
    origin = np.einsum("i,ij->j", shares, sample.values).astype(sample.values.dtype)
    centred = sample.values - origin
    if not (variance := float(np.einsum("i,ij,ij->", shares, centred, centred))):
        return None
    frame = _Frame(origin, _leading_axes(centred, variance**0.5, random), variance**0.5)
    flat = Sample(frame.coordinates(sample.values), shares)
    variances = np.einsum("i,ij,ij->j", shares, flat.values, flat.values)
    within = Partition.around(seed_centres(flat, k, random), flat, flat.as_rows(Executor())).inertia
    # Little may be left out, no axis that is may be worth a cluster, and rounding must not matter.
    if (
        variance - variances.sum() > within / 2
        or variances.min() > within / (4 * k)
        or within < variance / 1e3
    ):
        return None
    (values,) = coreset.as_rows(executor).reduce("flattening", [PerRow(frame.of_block)])
    return replace(coreset, values=values)


def _leading_axes(centred: np.ndarray, scale: float, random: np.random.Generator) -> np.ndarray:
    """Roughly, by one power step from some of the rows. Weights are ignored, which favours rare far rows."""
    axes = _orthonormal(centred[random.permutation(len(centred))[:_AXES]])
    along = _Frame(np.zeros(centred.shape[1]), axes, scale).coordinates(centred).T.astype(float)
    along /= np.sqrt(np.einsum("ij,ij->i", along, along))[:, None].clip(1e-300)
    across = _Frame(np.zeros(len(centred)), along, scale * (len(centred) / centred.shape[1]) ** 0.5)
    return _orthonormal(across.coordinates(np.ascontiguousarray(centred.T)).T)


def _orthonormal(vectors: np.ndarray) -> np.ndarray:
    """By Gram and Schmidt. A vector that adds no direction becomes zero."""
    axes = np.zeros(vectors.shape)
    for i, vector in enumerate(vectors.astype(float)):
        rest = vector - np.einsum("i,ij->j", np.einsum("ij,j->i", axes[:i], vector), axes[:i])
        if (square := np.square(rest).sum()) > 1e-8 * np.square(vector).sum():
            axes[i] = rest / square**0.5
    return axes
