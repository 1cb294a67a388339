"""From parts to clusters: merge the most strongly linked, unless a valley lies between them.

Valleys are sought between the two components that touch, so clusters can have any shape. A part stays alone
only if it stands apart from every neighbour, which is why a lenient test makes few false clusters.
"""

import itertools

import numpy as np

from bigclust.data.members import members
from bigclust.methods.auto.communities import Communities
from bigclust.methods.auto.components import Component, simplified
from bigclust.methods.auto.graph import join, link_strengths, links_between
from bigclust.methods.auto.valley import Valley

# The shallowest valleys that count. The figures were chosen on the benchmark's sets and on single clouds.
_USUAL = Valley(ratio=0.9, z=1.5)
_AT_CONTACT = Valley(ratio=0.85, z=2.0)  # a second try, on few rows
_IN_A_CHAIN = Valley(ratio=0.55, z=3.0)  # A bend shows a false dip of up to 0.64, and one dip cuts a chain.
_WITHOUT_A_BEND = Valley(ratio=0.85, z=2.5)  # in a chain, between components too stout to be bent
_STOUT = 2.0  # at most so many times as long as wide
_BEYOND_DOUBT = Valley(ratio=0.9, z=3.0), Valley(ratio=0.1, z=2.0)  # by many rows, or by an empty gap
_BETWEEN_WHOLES = Valley(ratio=0.15, z=5.0)  # deeper than any bend can fake
_FEW_ROWS = 60  # Chance alone often opens a shallow valley between fewer.
_TROUGH = 1.2  # in log density: about a third
_NARROWER = 0.7  # A contact that holds more of the two components shows nothing new.
_MAIN = 0.7  # A cluster is a chain unless one component has this share of it.
_CONTACT_SHARE = 0.6  # of the edges between two components
_RIVALS = 3  # A cluster that stands apart from so many of its best-linked neighbours is tried no further.
_BRIDGE = 0.05  # the link that outweighs a valley between wholly cohesive groups of 100 rows
_LEAST_COHESION = 0.1  # or any faint link would join two long components
_BRIDGE_PER_SHARE = 0.06  # Between the halves of all the rows, a valley is believed up to such a link.
_FAINT = 1e-6  # A link by distance alone lets parts that share no edge be tried too.


class Merging:
    """One agglomeration of the `parts`. A cluster goes by the number of one of its parts."""

    def __init__(self, sample: Communities, parts: np.ndarray) -> None:
        self.sample, points, weights, graph = sample, sample.points, sample.weights, sample.graph
        count = parts.max() + 1
        singles = [Component.of(c, rows, points, weights) for c, rows in enumerate(members(parts))]
        self.clusters = {c: [single] for c, single in enumerate(singles)}
        edges = links_between(graph, parts, count)
        self.neighbours = [set(line.nonzero()[0].tolist()) for line in edges]
        means = np.array([single.mean for single in singles])
        self.contacts = edges + _FAINT / (
            1 + np.array([np.square(means - mean).sum(axis=1) for mean in means])
        )
        self.links = self.contacts.copy()
        self.apart = np.zeros((count, count), bool)

    def run(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row's component, and each component's cluster."""
        while pair := self._next_pair() or self._doubtful_pair():
            kept, gone = pair
            join(self.links, kept, gone)
            self.apart[[kept, gone]] = self.apart[:, [kept, gone]] = False
            self.clusters[kept] = simplified(self.clusters[kept] + self.clusters.pop(gone), self.neighbours)
        components, owners = np.empty(len(self.sample.points), np.intp), list[int]()
        for number, cluster in enumerate(self.clusters.values()):
            for component in cluster:
                components[component.rows] = len(owners)
                owners.append(number)
        return components, np.array(owners)

    def _next_pair(self) -> tuple[int, int] | None:
        strengths, rivals = np.triu(link_strengths(self.links)), self.apart.sum(axis=1).tolist()
        firsts, seconds = np.nonzero((strengths > 0) & ~self.apart)
        order = np.argsort(-strengths[firsts, seconds], kind="stable")
        for first, second in zip(firsts[order].tolist(), seconds[order].tolist(), strict=True):
            if min(rivals[first], rivals[second]) < _RIVALS:
                if not self._stand_apart(first, second, strengths[first, second]):
                    return first, second
                self.apart[first, second] = self.apart[second, first] = True
                rivals[first], rivals[second] = rivals[first] + 1, rivals[second] + 1
        return None

    def _doubtful_pair(self) -> tuple[int, int] | None:
        """In few axes, communities end where chance thinned the rows. So one valley must be beyond doubt."""
        pairs = np.argwhere(np.triu(self.apart)).tolist()
        if not (self.sample.are_narrow and pairs):
            return None
        for pair in pairs:
            one, other = self._touching(*pair)
            if (
                not self._share_edges(*pair)
                or self._meet_in_a_trough(*pair)
                or self.sample.valley(one.rows, other.rows).reaches(*_BEYOND_DOUBT)
            ):
                return None
        return max(((first, second) for first, second in pairs), key=lambda pair: self.links[pair])

    def _touching(self, first: int, second: int) -> tuple[Component, Component]:
        """The two components with most contact, dense ones first: scattered rows touch everything."""

        def contact(pair: tuple[Component, Component]) -> float:
            one, other = pair  # An edge counts for the rows that its ends stand for.
            edges = self.contacts[one.parts][:, other.parts].sum()
            return edges * one.weight / len(one.rows) * other.weight / len(other.rows)

        pairs = self._dense_contacts(first, second) or self._all_pairs(first, second)
        return pairs[0] if len(pairs) == 1 else max(pairs, key=contact)

    def _all_pairs(self, first: int, second: int) -> list[tuple[Component, Component]]:
        return list(itertools.product(self.clusters[first], self.clusters[second]))

    def _cores(self, *clusters: int) -> list[Component]:
        return [max(self.clusters[c], key=lambda each: each.weight) for c in clusters]

    def _dense_contacts(self, first: int, second: int) -> list[tuple[Component, Component]]:
        """The pairs of components that share edges, and are not far sparser than the core of either."""
        pairs = [(a, b) for a, b in self._all_pairs(first, second) if a.touches(b, self.neighbours)]
        if len(self.clusters[first]) == len(self.clusters[second]) == 1:
            return pairs
        least = min(core.log_density for core in self._cores(first, second)) - _TROUGH
        return [(a, b) for a, b in pairs if min(a.log_density, b.log_density) >= least]

    def _stand_apart(self, first: int, second: int, strength: float) -> bool:
        one, other = self._touching(first, second)
        if self._meet_in_a_trough(first, second) or self._touch_at_tips(first, second):
            return True
        if self.sample.are_narrow and not self._share_edges(first, second):
            return True
        if self.sample.are_thin and (self._is_chain(first) or self._is_chain(second)):
            are_stout = max(one.elongation, other.elongation) < _STOUT
            return self.sample.valley(one.rows, other.rows).reaches(
                _WITHOUT_A_BEND if are_stout else _IN_A_CHAIN
            )
        if self.sample.are_narrow:
            is_small = min(len(one.rows), len(other.rows)) < _FEW_ROWS
            return self.sample.valley(one.rows, other.rows).reaches(
                *(_BEYOND_DOUBT if is_small else [_USUAL])
            )
        if self.sample.are_round_kinds and (
            self.sample.are_round_and_parted(one.rows, other.rows)
            or self._meet_at_round_communities(one, other)
        ):
            return True
        share = self.links[[first, second]].sum() / self.links.sum()
        if strength > _BRIDGE_PER_SHARE * share and self._are_bridged(one, other, strength):
            return False
        return self.sample.valley(one.rows, other.rows).reaches(_USUAL) or self._dip_at_contact(one, other)

    def _is_chain(self, cluster: int) -> bool:
        weights = [each.weight for each in self.clusters[cluster]]
        return max(weights) < _MAIN * sum(weights)

    def _share_edges(self, first: int, second: int) -> bool:
        return any(a.touches(b, self.neighbours) for a, b in self._all_pairs(first, second))

    def _meet_in_a_trough(self, first: int, second: int) -> bool:
        """Whether they touch only through scattered rows, with a valley between their cores."""
        if self._dense_contacts(first, second):
            return False
        return self.sample.valley(*(core.rows for core in self._cores(first, second))).reaches(_IN_A_CHAIN)

    def _touch_at_tips(self, first: int, second: int) -> bool:
        """Whether small components hide a gap between the clusters as wholes."""
        if len(self.clusters[first]) == len(self.clusters[second]) == 1:
            return False
        wholes = (np.concatenate([each.rows for each in self.clusters[c]]) for c in (first, second))
        return self.sample.valley(*wholes).reaches(_BETWEEN_WHOLES)

    def _dip_at_contact(self, one: Component, other: Component) -> bool:
        """A large, mixed component is wide enough to hide a valley, and would swallow all its neighbours."""
        smaller, larger = sorted((one, other), key=lambda each: each.weight)
        if smaller.log_density < larger.log_density - _TROUGH:  # It is a tail, and rises steeply to the core.
            return False
        near = self.sample.contact(one.rows, other.rows, _CONTACT_SHARE)
        far = self.sample.contact(other.rows, one.rows, _CONTACT_SHARE)
        share = (len(near) + len(far)) / (len(one.rows) + len(other.rows))
        if share > _NARROWER or not (len(near) and len(far)):
            return False
        return self.sample.valley(near, far).reaches(_AT_CONTACT)

    def _meet_at_round_communities(self, one: Component, other: Component) -> bool:
        """Once a few groups have joined by mistake, only the one in contact still shows a valley."""
        near = self.sample.contact(one.rows, other.rows, share=0)
        far = self.sample.contact(other.rows, near, share=0)
        sizes = len(near), len(far)
        if min(sizes) < _FEW_ROWS or sum(sizes) > _NARROWER * (len(one.rows) + len(other.rows)):
            return False
        return self.sample.are_round_and_parted(near, far)

    def _are_bridged(self, first: Component, second: Component, strength: float) -> bool:
        """Whether the link is strong beside the components' own cohesion (Karypis, Han and Kumar 1999).

        A kind that winds through many dimensions shows valleys along a straight axis, and yet its stretches
        share many neighbours. The more rows there are, the stronger the link must be to outweigh a valley.
        """
        needed = _BRIDGE * np.sqrt(min(len(first.rows), len(second.rows)) / 100)
        if strength <= needed * np.sqrt(_LEAST_COHESION):
            return False
        return (
            strength > needed * (self.sample.cohesion(first.rows) * self.sample.cohesion(second.rows)) ** 0.25
        )
