"""The centres of inverted lists, and which lists a row joins."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bigclust.engine.executor import Executor
from bigclust.kernels.list_join import TopK, empty_top_k, inverted, nearest_centres
from bigclust.kernels.nearest import TILE_SHAPE
from bigclust.kernels.tile import aligned_zeros, lane_count, pack

_SEARCHED_WHOLE = 256  # centres. Among so few, groups would save nothing.
_PROBED_GROUPS = 8  # They hold most of a row's nearest centres, and the rest matter little.
_LLOYD_STEPS = 2  # They save a fifth of the pairs, and more steps next to nothing.
_LARGEST_RATIO = 2  # so that even a row that lies on a centre joins further lists
_BATCH = 1 << 15  # rows, whose nearest centres so far stay in the cache


@dataclass(frozen=True, eq=False)
class Quantiser:
    """Many centres in groups, under a coarser quantiser. Centres with close numbers lie close together."""

    centres: np.ndarray
    edges: np.ndarray  # each group's first centre, and the end of the last
    coarse: "Quantiser | None"

    @classmethod
    def fit(
        cls, values: np.ndarray, n_centres: int, random: np.random.Generator, pool: Executor
    ) -> "Quantiser":
        """A rough k-means. Random rows, unlike k-means++, start it with even lists."""
        centres = values[random.permutation(len(values))[:n_centres]]
        coarse = None
        if n_centres > _SEARCHED_WHOLE:
            n_groups = int((_PROBED_GROUPS * n_centres / 2) ** 0.5)
            coarse = cls.fit(values[:: max(1, len(values) // (32 * n_groups))].copy(), n_groups, random, pool)
        for _ in range(_LLOYD_STEPS):
            quantiser = cls._grouped(centres, coarse)
            calls = [
                (values[first : first + _BATCH // 8], 1, 2) for first in range(0, len(values), _BATCH // 8)
            ]
            labels = np.concatenate([best.numbers for best in pool.map("centres", quantiser.nearest, calls)])
            centres = _means(values, labels, len(centres))
        return cls._grouped(centres, coarse)

    @classmethod
    def _grouped(cls, centres: np.ndarray, coarse: "Quantiser | None") -> "Quantiser":
        if coarse is None:
            return cls(centres[_along_a_tree(centres)], np.array([0, len(centres)]), None)
        members, edges = inverted(coarse.nearest(centres, 1).numbers, 0, len(coarse))
        return cls(centres[members], edges, coarse)

    def __len__(self) -> int:
        return len(self.centres)

    @cached_property
    def _panels(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each group starts a new panel. Also returns those starts, and the centre in each lane."""
        width, sizes = lane_count(self.centres.dtype), np.diff(self.edges)
        starts, numbers = np.concatenate([[0], np.cumsum(-(-sizes // width))]), np.arange(len(self))
        lanes = np.full(starts[-1] * width, -1, np.int32)
        lanes[numbers + np.repeat(starts[:-1] * width - self.edges[:-1], sizes)] = numbers
        return pack(self.centres, lanes), starts, lanes

    def nearest(self, values: np.ndarray, count: int, n_probes: int = _PROBED_GROUPS) -> TopK:
        """Each row's nearest centres among those of its nearest groups. If they are too few, -1 follows."""
        best, tile = empty_top_k(len(values), count, values.dtype), aligned_zeros(TILE_SHAPE, values.dtype)
        for first in range(0, len(values), _BATCH):
            some = values[first : first + _BATCH]
            groups = np.zeros((len(some), 1), np.int32)
            if self.coarse:
                groups = self.coarse.nearest(some, n_probes, n_probes).numbers
            # The nearest group comes first, since what is found there rules out most of the others.
            for probes in (groups[:, :1].copy(), groups[:, 1:].copy()):
                queries, edges = inverted(probes, 0, len(self.edges) - 1)
                lines = TopK(best.squares[first:], best.numbers[first:])
                nearest_centres(some, queries, edges, *self._panels, lines, tile)
        return best

    def ranked(self, values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's nearest lists, and for each the least *spill* at which the row joins it.

        That is the list's rank times the ratio of its squared distance to the nearest one's, so that rows
        near a border join more lists than those near a centre.
        """
        squares, lists = self.nearest(values, count)
        with np.errstate(all="ignore"):
            spills = np.fmin(squares / squares[:, :1], _LARGEST_RATIO, dtype=np.float32)
        spills *= np.arange(1, count + 1, dtype=np.float32)
        spills[:, 0] = 1
        return lists, spills


def _means(values: np.ndarray, labels: np.ndarray, n_centres: int) -> np.ndarray:
    """Of the clusters that have rows."""
    from scipy.sparse import csr_array

    members, edges = inverted(labels, 0, n_centres)
    edges = np.unique(edges)
    sizes = np.diff(edges)
    shares = np.repeat(1 / sizes, sizes).astype(values.dtype)
    return csr_array((shares, members, edges), (len(sizes), len(values))) @ values


def _along_a_tree(centres: np.ndarray) -> np.ndarray:
    from scipy.cluster.hierarchy import leaves_list, ward
    from scipy.spatial.distance import pdist

    return leaves_list(ward(pdist(centres))) if len(centres) > 1 else np.arange(1)
