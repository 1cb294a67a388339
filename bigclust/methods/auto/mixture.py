"""A mixture of multivariate Student's t, whose heavy tails keep an outlier with its own kind."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bigclust.data.members import members
from bigclust.kernels.distances.point_groups import narrowed
from bigclust.kernels.methods.mixture import QuadraticForms
from bigclust.methods.auto.components import Component

_DEGREES = 8  # of freedom
_PRIOR = 2.0  # Each covariance is shrunk towards the pooled one as if by so many rows for each axis.
_FLOOR = 0.5  # of its mean variance is added to the pooled one in every direction
_WIDEST = 1e4  # times the median point's component, in variance. Kinds differ by far less.


@dataclass(frozen=True)
class Mixture:
    means: np.ndarray
    whiteners: np.ndarray  # the inverses of the scale matrices' lower Cholesky factors
    shares: np.ndarray

    @cached_property
    def forms(self) -> QuadraticForms:
        """The densities to the power of -2 / (degrees + axes), which need no logarithm for each point."""
        log_heights = np.log(self.shares) + np.log(np.einsum("cii->ci", self.whiteners)).sum(axis=1)
        factors = np.exp((log_heights.max() - log_heights) * 2 / (_DEGREES + self.means.shape[1]))
        return QuadraticForms.of(self.means, self.whiteners, factors, _DEGREES)

    def likeliest(self, points: np.ndarray) -> np.ndarray:
        """Each point's component."""
        return self.forms.lowest(narrowed(points))

    def take(self, components: np.ndarray) -> "Mixture":
        return Mixture(self.means[components], self.whiteners[components], self.shares[components])


def fit_mixture(points: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> Mixture:
    """A component for each label, by its moments. Every label up to the highest must have a point."""
    counts, masses, width = np.bincount(labels), np.bincount(labels, weights), points.shape[1]
    groups = [Component.of(label, rows, points, weights) for label, rows in enumerate(members(labels))]
    means = np.array([group.mean for group in groups])
    covariances = np.array([group.scatter for group in groups]) / masses[:, None, None]
    pooled = np.einsum("c,cij->ij", masses / masses.sum() * _damping(covariances, labels), covariances)
    pooled += np.eye(width) * (_FLOOR * np.trace(pooled) / width or 1.0)
    trust = (counts / (counts + _PRIOR * width))[:, None, None]
    scales = (trust * covariances + (1 - trust) * pooled) * (_DEGREES - 2) / _DEGREES
    return Mixture(means, np.tril(np.linalg.inv(np.linalg.cholesky(scales))), masses / masses.sum())


def _damping(covariances: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """1, but less for a component of wild values, whose spread would blur all the others."""
    variances = np.einsum("cii->c", covariances)
    widest = _WIDEST * max(1, np.median(variances[labels]))  # Neighbours lie about 1 apart.
    return widest / np.maximum(variances, widest)
