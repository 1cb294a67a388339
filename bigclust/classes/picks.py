"""Rows picked from a read: a uniform sample, each cluster's examples, and some of the labelled rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from bigclust.data.block import Block
from bigclust.engine.rows import Rows
from bigclust.engine.statistic import Collection, Statistic, joined

_SAMPLE_ROWS, _SAMPLE_BYTES = 16_000, 16 << 20


@dataclass
class Drawn:
    rows: np.ndarray
    values: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[which] for field in fields(self)))

    def as_block(self) -> Block:
        return Block(0, len(self), self.values, {})


@dataclass
class Picks(Drawn):
    """Rows with what the run found out about them. The class of an unlabelled row is -1."""

    clusters: np.ndarray
    distances: np.ndarray
    subclusters: np.ndarray
    unfamiliar: np.ndarray
    classes: np.ndarray
    lots: np.ndarray


@dataclass
class Ranked:
    picks: Picks
    keys: np.ndarray


def in_sample(block: Block, rate: float, seed: int) -> np.ndarray:
    return np.flatnonzero(block.uniform(seed, "triage sample") <= rate)


def sampling_rate(rows: Rows, usable: int) -> float:
    return min(_SAMPLE_ROWS, max(1000, _SAMPLE_BYTES // (8 * rows.n_columns))) / usable


class Draw(Collection[Drawn]):
    def __init__(self, rate: float, seed: int) -> None:
        self.rate, self.seed = rate, seed

    def pick(self, block: Block) -> Drawn:
        chosen = in_sample(block, self.rate, self.seed)
        return Drawn(block.rows[chosen], block.values[chosen])


@dataclass(frozen=True)
class Lowest(Statistic[Ranked]):
    """The `count` rows with the lowest finite keys, in each cluster or overall. Ties go to the first."""

    describe: Callable[[Block], Picks]
    key: Callable[[Block], np.ndarray]
    count: int
    per_cluster: bool

    def measure(self, block: Block) -> Ranked:
        return self._lowest(self.describe(block), self.key(block))

    def merge(self, parts: Sequence[Ranked]) -> Ranked:
        return self._lowest(joined([part.picks for part in parts]), joined([part.keys for part in parts]))

    def finish(self, whole: Ranked) -> Picks:
        return whole.picks

    def _lowest(self, picks: Picks, keys: np.ndarray) -> Ranked:
        if self.per_cluster:
            chosen = lowest_in_groups(keys, picks.clusters, self.count)
        else:
            bound = np.partition(keys, self.count)[self.count] if len(keys) > self.count else np.inf
            chosen = np.flatnonzero((keys <= bound) & (keys < np.inf))
            chosen = chosen[np.argsort(keys[chosen], kind="stable")[: self.count]]
        return Ranked(picks[chosen], keys[chosen])


def lowest_in_groups(keys: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """The positions of each group's `count` lowest finite keys, by group and then by key."""
    # Any `count` keys of a group bound those sought, so a few are looked at first and few need sorting.
    chosen = _sorted_heads(np.arange(0, len(keys), 61), keys, groups, count)
    bounds = np.full(groups.max(initial=0) + 1, np.finfo(keys.dtype).max)
    full = np.bincount(groups[chosen], minlength=len(bounds)) == count
    bounds[full] = keys[chosen[full[groups[chosen]]]][count - 1 :: count]
    chosen = _sorted_heads(np.flatnonzero(keys <= bounds[groups]), keys, groups, count)
    return chosen[keys[chosen] < np.inf]


def _sorted_heads(some: np.ndarray, keys: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    some = some[np.lexsort((keys[some], groups[some]))]
    return some[np.arange(len(some)) - np.searchsorted(groups[some], groups[some]) < count]


def united(parts: Sequence[Picks]) -> Picks:
    """Each row once, in order."""
    whole = joined(parts)
    return whole[np.unique(whole.rows, return_index=True)[1]]
