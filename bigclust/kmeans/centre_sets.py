"""The centres of several values of k, which share one pass of distances over a block."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bigclust.data.block import Block
from bigclust.kernels.distances.tile import padded, pair_distances
from bigclust.kernels.kmeans.labellings import assign_to_sets
from bigclust.kernels.kmeans.sums import NO_SUMS, NO_WEIGHTS, Sums, empty_sums

_MOST_CENTRES = 96  # in a set. The shared pass tries every centre; among more, ruling some out is quicker.


@dataclass(frozen=True, eq=False)
class _CentreSets:
    points: np.ndarray  # all the sets, end to end
    starts: np.ndarray

    @cached_property
    def _digest(self) -> bytes:
        return hashlib.blake2b(self.points.tobytes() + self.starts.tobytes()).digest()

    def labels(self, block: Block) -> np.ndarray:
        """Sets by rows. A block that has room remembers them from read to read."""

        def find() -> np.ndarray:
            short = block.cache.take(key := (self._digest, block.start))
            if short is None:
                labels = assign_to_sets(block.values, self.points, self.starts, NO_WEIGHTS, NO_SUMS)
            else:
                labels = short.astype(np.int32)
            if block.cache.fits(labels.size):
                block.cache.keep(key, labels.astype(np.uint8) if short is None else short, labels.size)
            return labels

        return block.once(self._digest, find)

    def sums(self, block: Block, from_zero: bool) -> Sums:
        def add() -> Sums:
            sums = empty_sums(padded(self.points, np.float64), from_zero)
            assign_to_sets(block.values, self.points, self.starts, block.weights, sums)
            return sums

        return block.once((self._digest, "sums"), add)


@dataclass(frozen=True, eq=False)
class CentreSet:
    """One of the sets, as a labelling. It gives each row the cluster that `Centres` would."""

    sets: _CentreSets
    number: int

    @property
    def _own(self) -> slice:
        return slice(*self.sets.starts[self.number : self.number + 2])

    @property
    def points(self) -> np.ndarray:
        return self.sets.points[self._own]

    @property
    def n_clusters(self) -> int:
        return len(self.points)

    def labels(self, block: Block) -> np.ndarray:
        return self.sets.labels(block)[self.number]

    def nearest(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        labels = self.labels(block)
        return labels, pair_distances(block.values, np.arange(len(block)), self.points, labels)

    def sums(self, block: Block, from_zero: bool) -> Sums:
        """Those of a Lloyd step."""
        return Sums(*(array[self._own] for array in self.sets.sums(block, from_zero)))


def centre_sets(centres: Sequence[np.ndarray]) -> list[CentreSet | None]:
    """For each array of centres, its place in a shared pass, or None if it is quicker on its own."""
    small = [at for at, points in enumerate(centres) if len(points) <= _MOST_CENTRES]
    if len(small) < 2:
        return [None] * len(centres)
    chosen = [centres[at] for at in small]
    sets = _CentreSets(np.concatenate(chosen), np.cumsum([0, *map(len, chosen)]))
    return [CentreSet(sets, small.index(at)) if at in small else None for at in range(len(centres))]
