"""Cross-tabulation: how many rows have each combination of some codes, such as cluster and class."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bigclust.data.block import Block
from bigclust.engine.statistic import Statistic


@dataclass
class CrossTable:
    """The filled cells of a contingency table, in order. `codes` has an array for each axis."""

    codes: tuple[np.ndarray, ...]
    counts: np.ndarray

    @classmethod
    def of(cls, *codes: np.ndarray, counts: np.ndarray | None = None) -> "CrossTable":
        """From the codes of rows, or of groups of `counts` rows. Those with a negative code are left out."""
        known = np.logical_and.reduce([axis >= 0 for axis in codes])
        shape = [int(axis.max(initial=0)) + 1 for axis in codes]
        places = np.ravel_multi_index(codes if known.all() else [axis[known] for axis in codes], shape)
        if counts is None and math.prod(shape) <= len(places):  # Counting is quicker than sorting.
            totals = np.bincount(places)
            cells, totals = np.flatnonzero(totals), totals[totals > 0]
        elif counts is None:
            cells, totals = np.unique(places, return_counts=True)
        else:
            cells, where = np.unique(places, return_inverse=True)
            totals = np.bincount(where, counts[known])
        return cls(np.unravel_index(cells, shape), totals.astype(np.int64))

    @classmethod
    def merged(cls, parts: Sequence["CrossTable"]) -> "CrossTable":
        codes = map(np.concatenate, zip(*(part.codes for part in parts), strict=True))
        return cls.of(*codes, counts=np.concatenate([part.counts for part in parts]))

    def margins(self) -> list[np.ndarray]:
        """For each axis, the rows with each code."""
        return [np.bincount(axis, self.counts).astype(np.int64) for axis in self.codes]

    def dense(self, *shape: int) -> np.ndarray:
        table = np.zeros(shape, np.int64)
        table[self.codes] = self.counts
        return table


@dataclass(init=False, unsafe_hash=True)
class CrossTabulate(Statistic[CrossTable]):
    """Each axis is a function from a block to its rows' codes, such as a labelling's `labels`."""

    axes: tuple[Callable[[Block], np.ndarray], ...]

    def __init__(self, *axes: Callable[[Block], np.ndarray]) -> None:
        self.axes = axes

    def measure(self, block: Block) -> CrossTable:
        return CrossTable.of(*(axis(block) for axis in self.axes))

    def merge(self, parts: Sequence[CrossTable]) -> CrossTable:
        return CrossTable.merged(parts)
