"""Groups of a sample's rows that one Gaussian describes roughly. A cluster is one, or a chain of them."""

import itertools
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bigclust.data.members import members

# In nats a row. Joining the halves of a flat strip loses 0, and those of a half circle about 0.5.
_PAIR_LOSS, _WHOLE_LOSS = 0.08, 0.1
_LEAST_VARIANCE = 0.01  # Neighbours lie about 1 apart along each axis, so this is far below the noise.
_FEWEST_TO_HALVE = 26  # rows: two neighbourhoods
_HALVING_STEPS = 8


@dataclass(frozen=True, eq=False)
class Component:
    parts: list[int]  # the groups that it was joined from
    rows: np.ndarray  # rising, so that equal groups share their cached tests
    weight: float
    mean: np.ndarray
    scatter: np.ndarray
    _losses: dict["Component", float] = field(default_factory=dict)

    @classmethod
    def of(cls, part: int, rows: np.ndarray, points: np.ndarray, weights: np.ndarray) -> "Component":
        own, centred = weights[rows], points.take(rows, axis=0)
        mean = own @ centred / (weight := own.sum())
        centred -= mean
        return cls([part], rows, weight, mean, (centred.T * own) @ centred)

    def __add__(self, other: "Component") -> "Component":
        weight, gap = self.weight + other.weight, other.mean - self.mean
        return Component(
            self.parts + other.parts,
            np.sort(np.concatenate([self.rows, other.rows]), kind="stable"),
            weight,
            self.mean + gap * other.weight / weight,
            self.scatter + other.scatter + np.outer(gap, gap) * self.weight * other.weight / weight,
        )

    @cached_property
    def cost(self) -> float:
        """Minus the Gaussian log-likelihood of its rows and of their belonging to it, but for a constant."""
        covariance = self.scatter / self.weight + _LEAST_VARIANCE * np.eye(len(self.mean))
        return self.weight * (np.linalg.slogdet(covariance)[1] / 2 - np.log(self.weight))

    @property
    def log_density(self) -> float:
        return -self.cost / self.weight

    @cached_property
    def longest_axis(self) -> np.ndarray:
        return np.linalg.eigh(self.scatter)[1][:, -1]

    @cached_property
    def elongation(self) -> float:
        """Its standard deviation along its longest axis, over that along the next. In one axis it is long."""
        variances = np.linalg.eigvalsh(self.scatter)
        if len(variances) == 1 or variances[-2] <= 0:
            return np.inf
        return np.sqrt(variances[-1] / variances[-2])

    def touches(self, other: "Component", neighbours: list[set[int]]) -> bool:
        """`neighbours` has, for each part, those with which it shares edges."""
        return not all(neighbours[part].isdisjoint(other.parts) for part in self.parts)

    def loss_with(self, other: "Component") -> float:
        """What a row loses in log-likelihood if the two are one, less Schwarz's allowance for parameters."""
        if other not in self._losses:
            both, axes = self + other, len(self.mean)
            allowance = axes * (axes + 3) / 4 * np.log(len(both.rows)) / len(both.rows)
            self._losses[other] = (both.cost - self.cost - other.cost) / both.weight - allowance
        return self._losses[other]


def simplified(cluster: list[Component], neighbours: list[set[int]]) -> list[Component]:
    """With components joined where one Gaussian does about as well."""
    if len(cluster) > 2:  # A cloud that was cut like a cake is Gaussian as a whole, but not slice by slice.
        whole = sum(cluster[1:], cluster[0])
        if whole.cost - sum(each.cost for each in cluster) < _WHOLE_LOSS * whole.weight:
            return [whole]
    while True:
        pairs = [(a, b) for a, b in itertools.combinations(cluster, 2) if a.touches(b, neighbours)]
        best = min(pairs, key=lambda pair: pair[0].loss_with(pair[1]), default=None)
        if best is None or best[0].loss_with(best[1]) > _PAIR_LOSS:
            return cluster
        cluster = [*(each for each in cluster if each not in best), best[0] + best[1]]


def halved(points: np.ndarray, weights: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """New labels, with each group cut in two by 2-means from its longest axis."""
    halves = 2 * labels
    for label, rows in enumerate(members(labels)):
        if len(rows) >= _FEWEST_TO_HALVE:
            group = Component.of(label, rows, points, weights)
            halves[rows] += _two_means(points[rows] - group.mean, weights[rows], group.longest_axis)
    return np.unique(halves, return_inverse=True)[1]


def _two_means(offsets: np.ndarray, weights: np.ndarray, axis: np.ndarray) -> np.ndarray:
    beyond = offsets @ axis > 0
    for _ in range(_HALVING_STEPS):
        if not 0 < np.count_nonzero(beyond) < len(beyond):
            break
        near, far = (side @ offsets / side.sum() for side in (weights * ~beyond, weights * beyond))
        before, beyond = beyond, offsets @ (far - near) > (far + near) @ (far - near) / 2
        if (before == beyond).all():
            break
    return beyond
