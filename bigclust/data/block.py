"""A block of rows, as statistics see it."""

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np

from bigclust.data.randomness import generator

T = TypeVar("T")
SLICE_BYTES = 20 << 20

# glibc returns free memory to the system beyond twice the largest allocation that it has seen freed, up to
# 32 MB. Without this one, each block's arrays are paged in anew, which adds about 5% to a run's reads.
np.empty(31 << 20, np.uint8)


class BlockCache:
    """What a block remembers between passes to save work. Losing it never changes a result."""

    def __init__(self, room: int) -> None:
        self.room = room
        self._entries: dict[Hashable, tuple[Any, int]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return BlockCache, (self.room,)

    def fits(self, size: int) -> bool:
        return size + sum(size for _, size in list(self._entries.values())) <= self.room

    def take(self, key: Hashable) -> Any:
        """Remove and return an entry, or None. Whoever has taken it may change it."""
        return self._entries.pop(key, (None,))[0]

    def keep(self, key: Hashable, value: Any, size: int) -> None:
        if self.fits(size):
            self._entries[key] = value, size


@dataclass
class Block:
    """The usable rows among those from `start` to `stop`."""

    start: int
    stop: int
    values: np.ndarray
    columns: dict[str, np.ndarray]  # weights, labels and the like, one entry for each usable row
    usable: np.ndarray | None = None  # positions within the block, unless all are usable
    faults: np.ndarray | None = None  # how many values of each column were missing, if any
    cache: BlockCache = field(default_factory=lambda: BlockCache(0))
    _memo: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.values)

    def __sizeof__(self) -> int:
        return self.values.nbytes + sum(column.nbytes for column in self.columns.values())

    @cached_property
    def rows(self) -> np.ndarray:
        """The rows' numbers in the source."""
        return self.pick(np.arange(self.start, self.stop))

    @property
    def weights(self) -> np.ndarray:
        """The rows' weights; empty if each counts once."""
        return self.columns.get("weight", _NO_WEIGHTS)

    def cut(self, start: int, stop: int) -> "Block":
        """The part from row `start` up to row `stop`."""
        part = slice(*np.searchsorted(self.rows, [start, stop]))
        usable = None if self.usable is None else self.rows[part] - start
        columns = {name: column[part] for name, column in self.columns.items()}
        return Block(start, stop, self.values[part], columns, usable)

    def slices(self) -> Iterator["Block"]:
        """The block in equal parts, of which the first carries the count of missing values."""
        size = self.stop - self.start
        count = min(size, -(-size * math.prod(self.values.shape[1:]) * self.values.itemsize // SLICE_BYTES))
        if count <= 1:
            yield self
            return
        for i in range(count):
            part = self.cut(self.start + size * i // count, self.start + size * (i + 1) // count)
            yield replace(part, cache=self.cache, faults=None if i else self.faults)

    def weigh(self, amounts: np.ndarray) -> np.ndarray:
        return amounts * self.weights if len(self.weights) else amounts

    def pick(self, everything: np.ndarray) -> np.ndarray:
        """From an entry for every row to one for every usable row."""
        return everything if self.usable is None else everything[self.usable]

    def spread(self, usable: np.ndarray, fill: Any) -> np.ndarray:
        """From an entry for every usable row to one for every row."""
        if self.usable is None:
            return usable
        everything = np.full((self.stop - self.start, *usable.shape[1:]), fill, usable.dtype)
        everything[self.usable] = usable
        return everything

    def uniform(self, seed: int, purpose: str) -> np.ndarray:
        """Each row's random key in (0, 1], which depends on the seed, the purpose and its number alone."""

        def draw() -> np.ndarray:
            return self.pick(1 - generator(seed, purpose, skip=self.start).random(self.stop - self.start))

        return self.once((seed, purpose), draw)

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """A result that the statistics of one pass share."""
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]


_NO_WEIGHTS = np.zeros(0)


class Labelling(Hashable, Protocol):
    """Any way to put rows into clusters."""

    @property
    def n_clusters(self) -> int: ...

    def labels(self, block: Block) -> np.ndarray:
        """A number below `n_clusters`, or -1, for each row of the block, as int32."""
