"""A sample's points with their graph and its communities, and what those say about groups of the points."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from bigclust.data.members import members
from bigclust.methods.auto.components import Component
from bigclust.methods.auto.graph import edges_from, link_strengths, links_between
from bigclust.methods.auto.valley import Valley, valley_between

_BETWEEN_ROUND = Valley(ratio=0.7, z=2.0)  # Among round kinds, no link outweighs it.
_ROUND = 0.2  # in cohesion: a round group has 0.2 to 0.6, and two that were joined about 0.1
_MOST = 2 / 3  # of the communities. Where kinds wind, up to half are so; among round kinds, nearly all.
_FEW_AXES = 3  # In so few, a projection hides little, and the graph's links say nothing more.
_THIN = 0.9  # With this share of the variance in so few axes, the others hold only noise.


@dataclass(eq=False)
class Communities:
    """Groups are given as the positions of their points. Merging asks about the same ones many times."""

    points: np.ndarray
    weights: np.ndarray
    graph: csr_array
    labels: np.ndarray
    _valleys: dict[tuple[bytes, bytes], Valley] = field(default_factory=dict)
    _cohesions: dict[bytes, float] = field(default_factory=dict)

    @property
    def are_narrow(self) -> bool:
        return self.points.shape[1] <= _FEW_AXES

    @cached_property
    def are_thin(self) -> bool:
        variances = np.linalg.eigvalsh(np.atleast_2d(np.cov(self.points.T, ddof=0)))
        return variances[-_FEW_AXES:].sum() >= _THIN * variances.sum()

    @cached_property
    def are_round_kinds(self) -> bool:
        """Whether most are round, and parted from the best-linked one. Then only noise links them."""
        count, parted = self.labels.max() + 1, 0
        rows = members(self.labels)
        nearest = link_strengths(links_between(self.graph, self.labels, count)).argmax(axis=1)
        for c in range(count):
            parted += self.are_round_and_parted(rows[c], rows[nearest[c]])
            if not parted <= _MOST * count < parted + count - c - 1:  # The rest cannot change the answer.
                break
        return parted > _MOST * count

    def are_round_and_parted(self, first: np.ndarray, second: np.ndarray) -> bool:
        return self.valley(first, second).reaches(_BETWEEN_ROUND) and all(
            self.cohesion(rows) > _ROUND for rows in (first, second)
        )

    def valley(self, first: np.ndarray, second: np.ndarray) -> Valley:
        if first[0] > second[0]:  # A valley is the same from either side.
            first, second = second, first
        if (key := (first.tobytes(), second.tobytes())) not in self._valleys:
            self._valleys[key] = valley_between(self.points, self.weights, first, second)
        return self._valleys[key]

    def cohesion(self, rows: np.ndarray) -> float:
        """The Rayleigh quotient of their graph's Laplacian along their longest axis: low if drawn out."""
        if (key := rows.tobytes()) not in self._cohesions:
            group, along = Component.of(0, rows, self.points, self.weights), np.full(len(self.points), np.nan)
            along[rows] = (self.points[rows] - group.mean) @ group.longest_axis
            here, there, weights = edges_from(self.graph, rows)
            inside = ~np.isnan(along[there])
            here, there, weights = along[here[inside]], along[there[inside]], weights[inside]
            spread = weights @ np.square(here)
            self._cohesions[key] = max(0.0, 1 - weights @ (here * there) / spread) if spread else 1.0
        return self._cohesions[key]

    def contact(self, own: np.ndarray, others: np.ndarray, share: float) -> np.ndarray:
        """Those of `own` in the fewest communities that hold over this share of its edges to `others`."""
        is_other = np.zeros(len(self.points))
        is_other[others] = 1
        here, there, weights = edges_from(self.graph, own)
        contacts = np.bincount(self.labels[here], weights * is_other[there], self.labels.max() + 1)
        order = np.argsort(-contacts, kind="stable")
        before = np.cumsum(contacts[order]) - contacts[order]
        enough = (before <= share * contacts.sum()) & (contacts[order] > 0)
        is_in_contact = np.zeros(len(contacts), bool)
        is_in_contact[order] = enough
        return own[is_in_contact[self.labels[own]]]
