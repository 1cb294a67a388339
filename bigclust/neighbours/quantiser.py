"""The centres of inverted lists, and which lists a row joins."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bigclust.engine.executor import Executor
from bigclust.kernels.distances.quantised import LANES, pack_codes, quantise
from bigclust.kernels.distances.tile import aligned_zeros, lane_count, pack, squared_distances
from bigclust.kernels.distances.top_k import TopK, empty_top_k
from bigclust.kernels.neighbours.lane_masks import TILE_SHAPE
from bigclust.kernels.neighbours.list_assignment import Probes, inverted, probe_by_codes, probe_by_values

_SEARCHED_WHOLE = 1500  # centres. Among so few, groups would save nothing.
_PROBED_GROUPS = 12  # They hold most of a row's nearest centres, and the rest matter little.
_LLOYD_STEPS = 2  # They save a fifth of the pairs, and more steps next to nothing.
_LARGEST_RATIO = 2  # so that even a row that lies on a centre joins further lists
_NARROWEST_CODED = 48  # columns, below which a byte a column saves nothing
_LARGEST_ERROR = 0.1  # of codes, over the distances between centres. Such errors hardly change the order.
_PILOT = 64  # centres, by which that is judged
_BATCH = 1 << 15  # rows, whose nearest centres so far stay in the cache


@dataclass(frozen=True, eq=False)
class Quantiser:
    """Many centres in groups, under a coarser quantiser. Centres with close numbers lie close together."""

    centres: np.ndarray
    edges: np.ndarray  # each group's first centre, and the end of the last
    coarse: "Quantiser | None"
    origin: np.ndarray | None  # of the codes by which distances are estimated, unless they are computed

    @classmethod
    def fit(cls, values: np.ndarray, n_centres: int, pool: Executor) -> "Quantiser":
        """A rough k-means of rows in random order. Unlike k-means++, random starts keep the lists even."""
        return cls._fit(values, n_centres, _origin_if_precise(values[:n_centres]), pool)

    @classmethod
    def _fit(
        cls, values: np.ndarray, n_centres: int, origin: np.ndarray | None, pool: Executor
    ) -> "Quantiser":
        centres, coarse = values[:n_centres], None
        if n_centres > _SEARCHED_WHOLE:
            n_groups = int((_PROBED_GROUPS * n_centres / 2) ** 0.5)
            coarse = cls._fit(values[: 32 * n_groups], n_groups, origin, pool)
        calls = [(some, 1, 2) for some in np.array_split(values, 4 * pool.threads)]
        for _ in range(_LLOYD_STEPS):
            found = pool.map("centres", cls._grouped(centres, coarse, origin).nearest, calls)
            centres = _means(values, np.concatenate([best.numbers for best in found]), len(centres))
        return cls._grouped(centres if coarse else centres[_along_a_tree(centres)], coarse, origin)

    @classmethod
    def _grouped(
        cls, centres: np.ndarray, coarse: "Quantiser | None", origin: np.ndarray | None
    ) -> "Quantiser":
        if coarse is None:
            return cls(centres, np.array([0, len(centres)]), None, origin)
        members, edges = inverted(coarse.nearest(centres, 1, 2).numbers, 0, len(coarse))
        return cls(centres[members], edges, coarse, origin)

    def __reduce__(self) -> tuple[Any, ...]:
        return Quantiser, (self.centres, self.edges, self.coarse, self.origin)  # without the panels

    def __len__(self) -> int:
        return len(self.centres)

    @cached_property
    def _panels(self) -> tuple[Any, np.ndarray, np.ndarray]:
        """Each group starts a new panel. Also returns those starts, and the centre in each lane."""
        width = lane_count(self.centres.dtype) if self.origin is None else LANES
        sizes, numbers = np.diff(self.edges), np.arange(len(self))
        starts = np.concatenate([[0], np.cumsum(-(-sizes // width))])
        lanes = np.full(starts[-1] * width, -1, np.int32)
        lanes[numbers + np.repeat(starts[:-1] * width - self.edges[:-1], sizes)] = numbers
        if self.origin is None:
            return pack(self.centres, lanes), starts, lanes
        return pack_codes(quantise(self.centres, self.origin), lanes), starts, lanes

    def nearest(self, values: np.ndarray, count: int, n_probes: int = _PROBED_GROUPS) -> TopK:
        """Each row's nearest centres among those of its nearest groups. If they are too few, -1 follows."""
        best = empty_top_k(len(values), count, values.dtype if self.origin is None else np.dtype(np.float32))
        for first in range(0, len(values), _BATCH):
            some, lines = values[first : first + _BATCH], slice(first, first + _BATCH)
            rows = some if self.origin is None else quantise(some, self.origin)
            self._search(rows, n_probes, TopK(best.squares[lines], best.numbers[lines]))
        return best

    def _search(self, rows: Any, n_probes: int, best: TopK) -> None:
        n_rows, dtype = len(best.squares), best.squares.dtype
        groups = np.zeros((n_rows, 1), np.int32)
        if self.coarse:
            self.coarse._search(rows, n_probes, nearest_groups := empty_top_k(n_rows, n_probes, dtype))
            groups = nearest_groups.numbers
        (panels, *layout), probe = self._panels, probe_by_values if self.origin is None else probe_by_codes
        tile, masks = aligned_zeros(TILE_SHAPE, dtype), np.empty(TILE_SHAPE[0] + 1, np.int64)
        # The nearest group comes first, since what is found there rules out most of the others.
        for some in (groups[:, :1].copy(), groups[:, 1:].copy()):
            probe(rows, panels, Probes(*inverted(some, 0, len(self.edges) - 1), *layout), best, tile, masks)

    def ranked(self, values: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's nearest lists, and for each the least *spill* at which the row joins it.

        That is the list's rank times the ratio of its squared distance to the nearest one's, so that rows
        near a border join more lists than those near a centre.
        """
        squares, lists = self.nearest(values, count, _PROBED_GROUPS)
        with np.errstate(all="ignore"):
            spills = np.fmin(squares / np.maximum(squares[:, :1], 0), _LARGEST_RATIO, dtype=np.float32)
        spills = np.maximum(spills, 1) * np.arange(1, count + 1, dtype=np.float32)
        spills[:, 0] = 1
        return lists, spills


def _origin_if_precise(centres: np.ndarray) -> np.ndarray | None:
    """Codes about one origin cannot tell apart the centres of a tight group that lies far from it."""
    if centres.shape[1] < _NARROWEST_CODED or len(centres) < 2:
        return None
    origin, pilot = centres.mean(axis=0), centres[:_PILOT]
    gaps = np.sqrt(np.partition(squared_distances(centres, pilot), 1, axis=0)[1])
    is_precise = quantise(pilot, origin).errors <= _LARGEST_ERROR * gaps
    return origin if is_precise.mean() > 0.95 else None


def _means(values: np.ndarray, labels: np.ndarray, n_centres: int) -> np.ndarray:
    """Of the clusters that have rows."""
    from scipy.sparse import csr_array

    members, edges = inverted(labels, 0, n_centres)
    edges = np.unique(edges)
    sizes = np.diff(edges)
    shares = np.repeat(1 / sizes, sizes).astype(values.dtype)
    return csr_array((shares, members, edges), (len(sizes), len(values))) @ values


def _along_a_tree(centres: np.ndarray) -> np.ndarray:
    """An order in which any range of the centres is compact."""
    from scipy.cluster.hierarchy import leaves_list, ward
    from scipy.spatial.distance import squareform

    distances = squareform(np.sqrt(squared_distances(centres, centres)), checks=False)
    return leaves_list(ward(distances)) if len(centres) > 1 else np.arange(1)
