"""Samples of rows.

Each row has a random key (`Block.uniform`), which depends on the seed, the purpose and the row's number
alone. The rows with keys up to a rate are a Bernoulli sample, and those with the k lowest keys are a
bottom-k sample (Cohen and Kaplan 2007). Neither depends on how the rows fall into blocks.
"""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from bigclust.data.block import Block
from bigclust.data.randomness import generator
from bigclust.data.source import in_memory
from bigclust.engine.executor import Executor
from bigclust.engine.rows import Rows
from bigclust.engine.statistic import Collection
from bigclust.kernels.jit import kernel


def bernoulli(block: Block, rate: float, seed: int, purpose: str) -> np.ndarray:
    """The positions of the block's rows in a Bernoulli sample."""
    return np.flatnonzero(block.uniform(seed, purpose) <= rate)


def bottom_k(keys: np.ndarray, count: int) -> np.ndarray:
    """The positions of the `count` lowest finite keys, lowest first. Ties go to the first."""
    bound = np.partition(keys, count)[count] if len(keys) > count else np.inf
    chosen = np.flatnonzero((keys <= bound) & (keys < np.inf))
    return chosen[np.argsort(keys[chosen], kind="stable")[:count]]


def bottom_k_by_group(keys: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """The positions of each group's `count` lowest finite keys, by group and then by key."""
    if not (count := min(count, len(keys))):
        return np.zeros(0, np.intp)
    shape = (groups.max(initial=0) + 1, count)
    lowest, positions = np.full(shape, np.inf), np.zeros(shape, np.intp)
    _keep_lowest(keys.astype(float), groups.astype(np.intp), lowest, positions)
    return positions[lowest < np.inf]


@kernel
def _keep_lowest(keys: np.ndarray, groups: np.ndarray, lowest: np.ndarray, positions: np.ndarray) -> None:
    """An insertion sort for each group, which nearly every key leaves at its first comparison."""
    for at in range(len(keys)):
        key, group, place = keys[at], groups[at], lowest.shape[1] - 1
        if key < lowest[group, place]:
            while place and key < lowest[group, place - 1]:
                lowest[group, place] = lowest[group, place - 1]
                positions[group, place] = positions[group, place - 1]
                place -= 1
            lowest[group, place], positions[group, place] = key, at


def poisson_sample(importance: np.ndarray, keys: np.ndarray, size: float) -> tuple[np.ndarray, np.ndarray]:
    """The positions of about `size` rows, drawn by their shares of importance, and the chance each had."""
    chances = importance * size
    for _ in range(2):  # No row is drawn twice, so the surest rows leave part of their share to the others.
        chances *= size / np.minimum(chances, 1).sum()
    chosen = np.flatnonzero(keys <= chances)
    return chosen, np.minimum(chances[chosen], 1)


@dataclass
class RowSample:
    """Rows with their numbers in the source. Subclasses add arrays with an entry for each."""

    rows: np.ndarray
    values: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[which] for field in fields(self)))

    def as_block(self) -> Block:
        return Block(0, len(self), self.values, {})


class DrawBernoulli(Collection[RowSample]):
    """Each row with the chance `rate`."""

    def __init__(self, rate: float, seed: int, purpose: str) -> None:
        self.rate, self.seed, self.purpose = rate, seed, purpose

    def pick(self, block: Block) -> RowSample:
        chosen = bernoulli(block, self.rate, self.seed, self.purpose)
        return RowSample(block.rows[chosen], block.values[chosen])


@dataclass
class Sample:
    """Weighted rows that a method can be fitted to in place of all."""

    values: np.ndarray
    weights: np.ndarray

    def __len__(self) -> int:
        return len(self.values)

    def as_block(self) -> Block:
        return Block(0, len(self), self.values, {"weight": self.weights})

    def as_rows(self, executor: Executor) -> Rows:
        return Rows(in_memory(self.values), None, {"weight": in_memory(self.weights)}, executor)


class DrawUniform(Collection[Sample]):
    """About `size` rows, or all: a proportional sample, stratified by block, which needs no keys."""

    def __init__(self, size: int, n_rows: int, seed: int, number: int = 0) -> None:
        self.rate, self.seed, self.number = min(1, size / n_rows), seed, number

    def pick(self, block: Block) -> Sample:
        random = generator(self.seed, "uniform rows", self.number, block.start)
        count = min(len(block), int(self.rate * len(block) + random.random()))
        chosen = np.sort(random.choice(len(block), count, replace=False, shuffle=False))
        weights = block.weights[chosen] if len(block.weights) else np.ones(count)
        return Sample(block.values.take(chosen[weights > 0], axis=0), weights[weights > 0])
