"""Centres as a labelling: each row belongs to the nearest."""

import hashlib
import itertools
import uuid
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Self

import numpy as np

from bigclust.data.block import Block
from bigclust.kernels.distances.quantised import LANES, WIDE, CodePanels, tells_apart
from bigclust.kernels.distances.tile import lane_count, pack, padded, tiles, tolerance
from bigclust.kernels.kmeans.assign import (
    Known,
    assign,
    bounds_shape,
    fill_rivals,
    knowing_nothing,
    own_squares,
)
from bigclust.kernels.kmeans.assign_wide import CodedCentres, coded_centres
from bigclust.kernels.kmeans.bounds import CentreLayout
from bigclust.kernels.kmeans.leading_axes import leading_axes
from bigclust.kernels.kmeans.sums import NO_SUMS, NO_WEIGHTS, Sums
from bigclust.kernels.vectors.simd_bytes import multiplies_bytes

_MOST_GROUPS = 64  # Each group costs a distance bound for every row.
_BATCHES_AT_ONCE = 64  # Bounds that will not be kept need room for only so many batches.
_FOR_AXIS = 256  # centres, from which to find the axis that halves a group
_WORTH_CODING = 1 << 15  # values in all the centres. Fewer cost a row less than its rounding to 8 bits.
_FEW = 32  # So few centres are one group: further bounds would cost more than they save.


@dataclass(frozen=True)
class _Grouping:
    """Which centres share panels. It stays while they move, because the rows' bounds refer to it."""

    members: np.ndarray
    slots: np.ndarray
    groups: np.ndarray
    edges: np.ndarray
    axes: CodePanels | None
    name: str = field(default_factory=lambda: uuid.uuid4().hex)


@dataclass(frozen=True)
class _Visit:
    """What a block's rows knew when the centres had travelled this far."""

    known: Known
    travel: np.ndarray

    @property
    def size(self) -> int:
        return sum(array.nbytes for array in self.known)


@dataclass(frozen=True, eq=False)
class Centres:
    points: np.ndarray
    grouping: _Grouping
    travel: np.ndarray  # the sum of each centre's moves so far
    group_travel: np.ndarray  # and of each group's longest

    @classmethod
    def at(cls, points: np.ndarray) -> Self:
        grouping = _group(points)
        travel = (np.zeros(len(points)), np.zeros(len(grouping.edges) - 1))
        return cls(np.require(points, requirements=["C", "W"]), grouping, *travel)

    def moved_to(self, points: np.ndarray) -> "Centres":
        moves, longest = points - self.points, np.zeros_like(self.group_travel)
        lengths = np.sqrt(np.einsum("ij,ij->i", moves, moves), dtype=float)
        lengths *= 1 + 2 * float(tolerance(points))
        np.maximum.at(longest, self.grouping.groups[:-1], lengths)
        return Centres(points, self.grouping, self.travel + lengths, self.group_travel + longest)

    @property
    def n_clusters(self) -> int:
        return len(self.points)

    @cached_property
    def origins(self) -> np.ndarray:
        return padded(self.points, np.float64)

    @cached_property
    def _padded(self) -> np.ndarray:
        return padded(self.points, self.points.dtype)

    @property
    def layout(self) -> CentreLayout:
        return self._prepared[0]

    @cached_property
    def _prepared(self) -> tuple[CentreLayout, CodedCentres | None]:
        points, grouping = self.points, self.grouping
        gaps = np.zeros((len(self.group_travel), len(points) + 1), points.dtype)
        layout = CentreLayout(
            self._padded,
            pack(points, grouping.members),
            grouping.members,
            grouping.slots,
            grouping.groups,
            grouping.edges,
            gaps,
            _hiding(points.dtype),
            np.append(self.travel, np.nan)[grouping.members].astype(points.dtype),
            self.group_travel.astype(points.dtype),
        )
        is_worth_coding = points.shape[1] >= WIDE and len(points) > max(
            _FEW, _WORTH_CODING // points.shape[1]
        )
        if is_worth_coding and multiplies_bytes() and (coded := coded_centres(points, layout, grouping.axes)):
            gaps[:, :-1] = _gaps_by_codes(points, layout, coded)
            if tells_apart(gaps[:, :-1].min(axis=0), coded.panels.errors[grouping.slots[:-1]]):
                return layout, coded
        gaps[:, :-1] = np.inf
        fill_rivals(points, np.arange(len(points), dtype=np.int32), layout, gaps)
        np.sqrt(gaps, out=gaps)
        gaps *= 1 - tolerance(points)
        return layout, None

    def labels(self, block: Block) -> np.ndarray:
        return self.nearest(block)[0]

    def squares(self, block: Block) -> np.ndarray:
        return self.nearest(block)[1]

    def nearest(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Each row's centre, and its squared distance from it."""
        if self.n_clusters == 1:  # A first run on a small table is spared compiling the search.
            return self._measured(block, np.zeros(len(block), np.int32))
        return block.once(self, lambda: self.visit(block, NO_SUMS, again=0))

    def _measured(self, block: Block, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return block.once(self, lambda: (labels, own_squares(block.values, labels, self._padded)))

    def visit(self, block: Block, sums: Sums, again: int) -> tuple[np.ndarray, np.ndarray]:
        """`nearest`, adding the rows to `sums`. The centres may move and come `again` so many times."""
        before = block.cache.take(key := (self.grouping.name, block.start))
        if before and (before.travel > self.travel).any():
            before = None  # Bounds hold only forwards in time.
        depth = self._affordable_depth(block, again) if again else 0
        visit, squares = self._visited(block.values, before, depth, block.weights, sums)
        if depth:
            block.cache.keep(key, visit, visit.size)
        return block.once(self, lambda: (visit.known.labels, squares))

    def add_changes(self, block: Block, earlier: "Centres", sums: Sums, again: int) -> None:
        """Move from sum to sum the rows whose cluster is not what it was when the centres were `earlier`.

        A block that has no room to remember that finds it out again, a part at a time.
        """
        visit = block.cache.take(key := (self.grouping.name, block.start))
        depth = self._affordable_depth(block, again)
        length = len(block) + 1 if depth else _BATCHES_AT_ONCE * bounds_shape(block.values, self.layout)[2]
        for start in range(0, len(block), length):
            values, weights = block.values[start : start + length], block.weights[start : start + length]
            if not (depth and visit and np.array_equal(visit.travel, earlier.travel)):
                visit, _ = earlier._visited(values, None, depth or 1, NO_WEIGHTS, NO_SUMS)
            visit, _ = self._visited(values, visit, 0, weights, sums, changes_only=True)
            if depth:
                block.cache.keep(key, visit, visit.size)

    def _affordable_depth(self, block: Block, again: int) -> int:
        """How many bounds each row can keep for each group: one for every lane, one, or none."""
        values, (batches, groups, height) = block.values, bounds_shape(block.values, self.layout)
        lanes = lane_count(values.dtype)
        wide = values.shape[1] >= max(WIDE, groups * lanes * 2 / 3) and self.n_clusters <= groups * lanes
        for depth in (lanes, 1) if wide and again > 1 and groups > 1 and not self._prepared[1] else (1,):
            if block.cache.fits(batches * height * (groups * depth + 2) * values.itemsize):
                return depth
        return 0

    def _visited(
        self,
        values: np.ndarray,
        before: _Visit | None,
        depth: int,
        weights: np.ndarray,
        sums: Sums,
        changes_only: bool = False,
    ) -> tuple[_Visit, np.ndarray]:
        dtype = values.dtype
        if before:
            known, drift = before.known, (self.travel - before.travel).astype(dtype)
        else:
            known, drift = knowing_nothing(values, self.layout, depth), np.zeros(0, dtype)
        squares = assign(values, self.layout, known, drift, weights, sums, changes_only, self._prepared[1])
        return _Visit(known, self.travel), squares

    def runners_up(self, values: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Each row's squared distance from the nearest centre other than its own."""
        out = np.empty(len(values), values.dtype)
        for some, squares in tiles(values, pack(self.points)):
            squares[np.arange(len(some)), labels[some]] = np.inf
            out[some] = squares.min(axis=1)
        return out


@dataclass(frozen=True, eq=False)
class FinalCentres(Centres):
    """Centres that will not move. A block that has room remembers its labels from read to read."""

    @cached_property
    def _digest(self) -> bytes:
        return hashlib.blake2b(self.points.tobytes()).digest()

    def labels(self, block: Block) -> np.ndarray:
        def find() -> np.ndarray:
            short = block.cache.take(key := (self._digest, block.start))
            if short is None:
                short = Centres.nearest(self, block)[0].astype(np.min_scalar_type(self.n_clusters))
            block.cache.keep(key, short, short.nbytes)
            return short.astype(np.int32)

        return block.once((self, "labels"), find)

    def nearest(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        return self._measured(block, self.labels(block))


def _gaps_by_codes(points: np.ndarray, layout: CentreLayout, coded: CodedCentres) -> np.ndarray:
    """The bounds that the centres get as rows. The later of two equal centres gets none."""
    still = layout._replace(group_travel=np.zeros_like(layout.group_travel))
    known = knowing_nothing(points, layout, 1)
    assign(points, still, known, np.zeros(0, points.dtype), NO_WEIGHTS, NO_SUMS, False, coded)
    bounds = np.concatenate(known.bounds[..., 0], axis=1)[:, : len(points)] * (1 - tolerance(points))
    return np.where(known.labels == np.arange(len(points)), bounds.clip(0), 0)


@cache
def _hiding(dtype: np.dtype) -> np.ndarray:
    width = lane_count(dtype)
    return np.where(np.eye(width + 1, width), np.inf, 0).astype(dtype)


def _group(points: np.ndarray) -> _Grouping:
    lanes = lane_count(points.dtype)
    width = lanes if len(points) <= _MOST_GROUPS * lanes else LANES  # Larger groups suit the 8-bit tile too.
    size = len(points) if len(points) <= _FEW else width * -(-len(points) // (_MOST_GROUPS * width))
    groups = _bisect(points, np.arange(len(points)), size)
    # Among many groups, a first guess from one scout of each lets a row rule out most of the others.
    scouts = np.array([_most_central(points, group) for group in groups] if len(groups) > 6 else [], int)
    parts = [np.concatenate([part, np.full(-len(part) % width, -1)]) for part in (scouts, *groups)]
    edges = np.array(list(itertools.accumulate(len(part) // lanes for part in parts)))
    slots, group_of = np.full(len(points) + 1, -1), np.zeros(len(points) + 1, np.intp)
    for number, group in enumerate(groups):
        slots[group] = edges[number] * lanes + np.arange(len(group))
        group_of[group] = number
    axes = leading_axes(points) if multiplies_bytes() else None
    return _Grouping(np.concatenate(parts).astype(np.int32), slots, group_of, edges, axes)


def _bisect(points: np.ndarray, numbers: np.ndarray, size: int) -> list[np.ndarray]:
    """Groups of `size` neighbours, by halving along the principal axis."""
    if len(numbers) <= size:
        return [numbers]
    centred = points[numbers[:: -(-len(numbers) // _FOR_AXIS)]].astype(float)
    centred -= centred.mean(axis=0)
    centred /= np.abs(centred).max() or 1
    axis = centred[np.einsum("ij,ij->i", centred, centred).argmax()]
    for _ in range(2):
        axis = np.einsum("i,ij->j", np.einsum("ij,j->i", centred, axis), centred)
    axis = (axis / (np.abs(axis).max() or 1)).astype(points.dtype)
    order = numbers[np.argsort(np.einsum("ij,j->i", points.take(numbers, axis=0), axis), kind="stable")]
    cut = size * (-(-len(numbers) // size) // 2)
    return _bisect(points, order[:cut], size) + _bisect(points, order[cut:], size)


def _most_central(points: np.ndarray, numbers: np.ndarray) -> int:
    own = points[numbers]
    return numbers[np.square(own - own.mean(axis=0)).sum(axis=1).argmin()]
