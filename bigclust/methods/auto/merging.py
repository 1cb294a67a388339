"""From communities to clusters: merge the most strongly linked, unless a valley lies between them.

A cluster is a set of components, each roughly Gaussian. A round cluster ends as one component, and a ring as
a chain of arcs. Valleys are sought between the two components that touch, so clusters can have any shape.
"""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from bigclust.methods.auto.graph import links_between
from bigclust.methods.auto.valley import Valley, valley_between

_SHALLOWEST = 0.88  # A valley's density is at most this share of the lower peak's,
_LEAST_Z = 2.0  # and so many standard errors below it. It must hold against every neighbour to matter.
_BRIDGE = 0.05  # See `_are_bridged`.
_PLAIN_AXES = 3  # In so few, the density is seen well enough to be believed.
_GAUSSIAN_LOSS = 0.15  # nats a row. Halves of a flat strip lose 0, and a half circle about 0.5.
_RIVALS = 3  # A cluster that stands apart from so many of its best-linked neighbours is tried no further.
_WHOLE = 0.0
_LF = 0.1
_SH = 0.06
_NP = 0.5


@dataclass(frozen=True, eq=False)
class _Component:
    communities: list[int]
    rows: np.ndarray
    weight: float
    mean: np.ndarray
    scatter: np.ndarray

    @classmethod
    def of(cls, community: int, rows: np.ndarray, points: np.ndarray, weights: np.ndarray) -> "_Component":
        own = weights[rows]
        mean = own @ points[rows] / own.sum()
        centred = points[rows] - mean
        return cls([community], rows, own.sum(), mean, (centred.T * own) @ centred)

    def __add__(self, other: "_Component") -> "_Component":
        weight, gap = self.weight + other.weight, other.mean - self.mean
        return _Component(
            self.communities + other.communities,
            np.concatenate([self.rows, other.rows]),
            weight,
            self.mean + gap * other.weight / weight,
            self.scatter + other.scatter + np.outer(gap, gap) * self.weight * other.weight / weight,
        )

    @cached_property
    def cost(self) -> float:
        """Minus the Gaussian log-likelihood of its rows and of their belonging to it, but for a constant."""
        # Neighbours lie about 1 apart along each axis, so this floor is far below the noise.
        covariance = self.scatter / self.weight + 0.01 * np.eye(len(self.mean))
        return self.weight * (np.linalg.slogdet(covariance)[1] / 2 - np.log(self.weight))


def link_strengths(links: np.ndarray, volumes: np.ndarray) -> np.ndarray:
    """The weight of the edges between each two groups, over the geometric mean of all their edges'."""
    strengths = links / np.sqrt(np.outer(volumes, volumes)).clip(1e-300)
    np.fill_diagonal(strengths, 0)
    return strengths


def join(links: np.ndarray, kept: int, gone: int) -> None:
    links[kept] += links[gone]
    links[:, kept] += links[:, gone]
    links[gone] = links[:, gone] = 0


class Merging:
    """The state of one agglomeration. A cluster goes by the number of one of its communities."""

    def __init__(self, points: np.ndarray, weights: np.ndarray, graph: csr_array, labels: np.ndarray) -> None:
        self.points, self.weights, self.graph, self.labels = points, weights, graph, labels
        count = labels.max() + 1
        singles = [_Component.of(c, np.flatnonzero(labels == c), points, weights) for c in range(count)]
        self.clusters = {c: [single] for c, single in enumerate(singles)}
        self.edges = links_between(graph, labels, count).toarray()
        # A faint link by distance lets communities that share no edge be tried too.
        means = np.array([single.mean for single in singles])
        self.contacts = self.edges + 1e-6 / (1 + np.square(means[:, None] - means).sum(axis=2))
        self.links = self.contacts.copy()
        self.valleys: dict[tuple[_Component, _Component], Valley] = {}
        self.losses: dict[tuple[_Component, _Component], float] = {}
        self.gaps: dict[_Component, float] = {}

    def run(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's component, and each component's cluster."""
        apart = np.zeros(self.links.shape, bool)
        while self._merge_one(apart):
            pass
        components, owners = np.empty(len(self.points), np.intp), list[int]()
        for number, cluster in enumerate(self.clusters.values()):
            for component in cluster:
                components[component.rows] = len(owners)
                owners.append(number)
        return components, np.array(owners)

    def _merge_one(self, apart: np.ndarray) -> bool:
        strengths = np.triu(link_strengths(self.links, self.links.sum(axis=1)))
        rivals = apart.sum(axis=1)
        while True:
            settled = rivals >= _RIVALS
            open_ = np.where(apart | np.outer(settled, settled), 0, strengths)
            kept, gone = divmod(int(open_.argmax()), len(open_))
            if not open_[kept, gone]:
                return False
            pair = self._touching(kept, gone)
            has_valley = self._has_valley(*pair)
            share = self.links[[kept, gone]].sum() / self.links.sum()
            if not has_valley or (
                strengths[kept, gone] > _SH * share and self._are_bridged(*pair, strengths[kept, gone])
            ):
                break
            apart[kept, gone] = apart[gone, kept] = True
            rivals[[kept, gone]] += 1
        join(self.links, kept, gone)
        apart[[kept, gone]] = apart[:, [kept, gone]] = False
        self.clusters[kept] += self.clusters.pop(gone)
        self._simplify(self.clusters[kept])
        return True

    def _touching(self, first: int, second: int) -> tuple[_Component, _Component]:
        pairs = itertools.product(self.clusters[first], self.clusters[second])
        return max(pairs, key=lambda pair: self.contacts[pair[0].communities][:, pair[1].communities].sum())

    def _has_valley(self, first: _Component, second: _Component) -> bool:
        if (first, second) not in self.valleys:
            self.valleys[first, second] = valley_between(self.points, self.weights, first.rows, second.rows)
        valley = self.valleys[first, second]
        return valley.ratio <= _SHALLOWEST and valley.z >= _LEAST_Z

    def _are_bridged(self, first: _Component, second: _Component, strength: float) -> bool:
        """Whether the link is strong beside the components' own cohesion (Karypis, Han and Kumar 1999).

        A kind that winds through many dimensions shows valleys along a straight axis, and yet its stretches
        share many neighbours. The more rows there are, the stronger the link must be to outweigh a valley.
        """
        if self.points.shape[1] <= _PLAIN_AXES or strength < _BRIDGE / 10:
            return False
        cohesion = max(_LF, np.sqrt(self._cohesion(first) * self._cohesion(second)))
        return strength > _BRIDGE * np.sqrt(cohesion) * (min(len(first.rows), len(second.rows)) / 100) ** _NP

    def _cohesion(self, component: _Component) -> float:
        """The Rayleigh quotient of its graph's Laplacian along its longest axis: low if it is drawn out."""
        if component not in self.gaps:
            along = (self.points[component.rows] - component.mean) @ np.linalg.eigh(component.scatter)[1][
                :, -1
            ]
            own = self.graph[component.rows][:, component.rows]
            spread = own.sum(axis=1) @ np.square(along)
            self.gaps[component] = max(0.0, 1 - along @ (own @ along) / spread) if spread else 1.0
        return self.gaps[component]

    def _simplify(self, cluster: list[_Component]) -> None:
        """Join the cluster's components while one Gaussian describes two about as well."""
        while len(cluster) > 1:
            first, second = min(itertools.combinations(cluster, 2), key=lambda pair: self._loss(*pair))
            if self._loss(first, second) > _GAUSSIAN_LOSS:
                return
            cluster[:] = [*(each for each in cluster if each not in (first, second)), first + second]

    def _loss(self, first: _Component, second: _Component) -> float:
        """What a row loses in log-likelihood if the two are one, less Schwarz's allowance for parameters."""
        if (first, second) not in self.losses:
            loss = np.inf
            if self.edges[first.communities][:, second.communities].any():
                both, axes = first + second, len(first.mean)
                allowance = axes * (axes + 3) / 4 * np.log(len(both.rows)) / len(both.rows)
                loss = (both.cost - first.cost - second.cost) / both.weight - allowance
            self.losses[first, second] = loss
        return self.losses[first, second]
