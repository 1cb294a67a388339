"""Centres as a labelling: each row belongs to the nearest."""

import itertools
import math
import uuid
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np

from bigclust.data.block import Block
from bigclust.kernels.assign import NO_SUMS, NO_WEIGHTS, Layout, Sums, assign, bounds_shape, fill_rivals
from bigclust.kernels.tile import lane_count, pack, padded, tolerance

_MOST_GROUPS = 64


@dataclass(frozen=True)
class _Grouping:
    """Which centres share panels. It stays while they move, because the rows' bounds refer to it."""

    members: np.ndarray
    slots: np.ndarray
    groups: np.ndarray
    edges: np.ndarray
    name: str = field(default_factory=lambda: uuid.uuid4().hex)


@dataclass(frozen=True)
class _Visit:
    """What a block's rows knew when the centres had travelled this far."""

    labels: np.ndarray
    bounds: np.ndarray
    travel: np.ndarray


@dataclass(frozen=True, eq=False)
class Centres:
    points: np.ndarray
    grouping: _Grouping
    travel: np.ndarray  # for each group, the sum of its centres' longest move in every step so far

    @classmethod
    def at(cls, points: np.ndarray) -> "Centres":
        grouping = _group(points)
        return cls(np.require(points, requirements=["C", "W"]), grouping, np.zeros(len(grouping.edges) - 1))

    def moved_to(self, points: np.ndarray) -> "Centres":
        moves = points - self.points
        longest = np.zeros(len(self.travel))
        np.maximum.at(
            longest, self.grouping.groups[:-1], np.sqrt(np.einsum("ij,ij->i", moves, moves), dtype=float)
        )
        return replace(self, points=points, travel=self.travel + longest * (1 + 2 * float(tolerance(points))))

    @property
    def n_clusters(self) -> int:
        return len(self.points)

    @cached_property
    def origins(self) -> np.ndarray:
        return padded(self.points, np.float64)

    @cached_property
    def layout(self) -> Layout:
        points, grouping = self.points, self.grouping
        gaps = np.full((len(self.travel), len(points) + 1), np.inf, points.dtype)
        layout = Layout(
            padded(points, points.dtype),
            pack(points, grouping.members),
            grouping.members,
            grouping.slots,
            grouping.groups,
            grouping.edges,
            gaps,
            _hiding(points.dtype),
        )
        fill_rivals(points, np.arange(len(points), dtype=np.int32), layout, gaps)
        gaps[:, -1] = 0
        np.sqrt(gaps, out=gaps)
        gaps *= 1 - tolerance(points)
        return layout

    def labels(self, block: Block) -> np.ndarray:
        return self.nearest(block)[0]

    def squares(self, block: Block) -> np.ndarray:
        return self.nearest(block)[1]

    def nearest(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Each row's centre, and its squared distance from it."""
        return block.once(self, lambda: self.visit(block, NO_SUMS, again=False))

    def visit(self, block: Block, sums: Sums, again: bool) -> tuple[np.ndarray, np.ndarray]:
        """`nearest`, adding the rows to `sums`. If the centres will move and come `again`, keep bounds."""
        values, layout = block.values, self.layout
        shape = bounds_shape(values, layout)
        size = (math.prod(shape) + len(values)) * values.itemsize
        before: _Visit | None = block.notes.take(key := (self.grouping.name, block.start))
        if before:
            labels, bounds = before.labels, before.bounds
            drift = np.abs(self.travel - before.travel).astype(values.dtype)
        else:
            again = again and block.notes.fits(size)
            labels, drift = np.full(len(values), len(self.points), np.int32), np.zeros(0, values.dtype)
            bounds = np.empty(shape if again else (1, *shape[1:]), values.dtype)
        weights = block.weights if len(sums.weights) else NO_WEIGHTS
        squares = assign(values, layout, labels, bounds, drift, tolerance(values), weights, sums)
        if again:
            block.notes.keep(key, _Visit(labels, bounds, self.travel), size)
        return block.once(self, lambda: (labels, squares))

    def runners_up(self, values: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Each row's squared distance from the nearest centre other than its own."""
        out = np.full((1, len(values)), np.inf, values.dtype)
        fill_rivals(values, labels, self.layout, out)
        return out[0]


@cache
def _hiding(dtype: np.dtype) -> np.ndarray:
    width = lane_count(dtype)
    return np.where(np.eye(width + 1, width), np.inf, 0).astype(dtype)


def _group(points: np.ndarray) -> _Grouping:
    width = lane_count(points.dtype)
    n_panels = -(-len(points) // width)
    groups = _bisect(points, np.arange(len(points)), width * -(-n_panels // _MOST_GROUPS))
    # Among many groups, a first guess from one scout of each lets a row rule out most of the others.
    scouts = np.array([_most_central(points, group) for group in groups] if len(groups) > 3 else [], int)
    parts = [np.concatenate([part, np.full(-len(part) % width, -1)]) for part in (scouts, *groups)]
    edges = np.array(list(itertools.accumulate(len(part) // width for part in parts)))
    slots, group_of = np.full(len(points) + 1, -1), np.zeros(len(points) + 1, np.intp)
    for number, group in enumerate(groups):
        slots[group] = edges[number] * width + np.arange(len(group))
        group_of[group] = number
    return _Grouping(np.concatenate(parts).astype(np.int32), slots, group_of, edges)


def _bisect(points: np.ndarray, numbers: np.ndarray, size: int) -> list[np.ndarray]:
    """Groups of `size` neighbours, by halving along the principal axis."""
    if len(numbers) <= size:
        return [numbers]
    centred = points[numbers].astype(float)
    centred -= centred.mean(axis=0)
    centred /= np.abs(centred).max() or 1
    along = centred[:, centred.var(axis=0).argmax()]
    for _ in range(2):
        along = np.einsum("ij,j->i", centred, np.einsum("i,ij->j", along, centred))
    order = numbers[np.argsort(along, kind="stable")]
    cut = size * (-(-len(numbers) // size) // 2)
    return _bisect(points, order[:cut], size) + _bisect(points, order[cut:], size)


def _most_central(points: np.ndarray, numbers: np.ndarray) -> int:
    own = points[numbers]
    return numbers[np.square(own - own.mean(axis=0)).sum(axis=1).argmin()]
