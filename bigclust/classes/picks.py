"""Rows that are picked during a read, by their lowest keys."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from bigclust.data.block import Block
from bigclust.engine.rows import Rows
from bigclust.engine.sampling import bottom_k, bottom_k_by_group
from bigclust.engine.statistic import Statistic, joined

# Enough for a thousand subclusters of a dozen rows, and little enough to pass between workers.
_SAMPLE_ROWS, _SAMPLE_BYTES = 16_000, 16 << 20


@dataclass
class Columns:
    """Arrays of one length, which are indexed together."""

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def __getitem__(self, which: np.ndarray | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[which] for field in fields(self)))


@dataclass
class Picks(Columns):
    """Rows with what the last read knows of them. `truth` is a class's position, or -1."""

    rows: np.ndarray
    coordinates: np.ndarray
    clusters: np.ndarray
    distances: np.ndarray
    truth: np.ndarray


@dataclass
class Ranked:
    picks: Picks
    keys: np.ndarray


def as_block(values: np.ndarray) -> Block:
    return Block(0, len(values), values, {})


def sample_rows() -> int:
    return _SAMPLE_ROWS


def sampling_rate(rows: Rows, usable: int) -> float:
    return min(_SAMPLE_ROWS, max(1000, _SAMPLE_BYTES // (8 * rows.n_columns))) / usable


@dataclass(frozen=True)
class Lowest(Statistic[Ranked]):
    """The `count` rows with the lowest finite keys, in order. Ties go to the first.

    With `within`, so many for each value of that field of the picks.
    """

    describe: Callable[[Block], Picks]
    key: Callable[[Block], np.ndarray]
    count: int
    within: str | None = None

    def measure(self, block: Block) -> Ranked:
        return self._lowest(self.describe(block), self.key(block))

    def merge(self, parts: Sequence[Ranked]) -> Ranked:
        return self._lowest(joined([part.picks for part in parts]), joined([part.keys for part in parts]))

    def _lowest(self, picks: Picks, keys: np.ndarray) -> Ranked:
        if self.within:
            chosen = bottom_k_by_group(keys, np.maximum(getattr(picks, self.within), 0), self.count)
        else:
            chosen = bottom_k(keys, self.count)
        return Ranked(picks[chosen], keys[chosen])


def united(parts: Sequence[Picks]) -> Picks:
    """Each row once, in order."""
    whole = joined(parts)
    return whole[np.unique(whole.rows, return_index=True)[1]]


def members(labels: np.ndarray, count: int) -> list[np.ndarray]:
    """The positions of each label."""
    order = np.argsort(labels.astype(np.min_scalar_type(count)), kind="stable")  # A radix sort, if narrow.
    return np.split(order, np.cumsum(np.bincount(labels, minlength=count))[:-1])


def evenly(count: int, most: int) -> np.ndarray:
    """At most so many of `count` positions, evenly spaced."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
