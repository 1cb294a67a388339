"""A weighted sample that stands for all the rows, and favours those that are far from the crowd.

It is a lightweight coreset (Bachem, Lucic and Krause 2018), about several rough centres in place of the mean.
"""

from dataclasses import dataclass

import numpy as np

from bigclust.data.block import Block
from bigclust.data.randomness import generator
from bigclust.engine.sampling import Sample, poisson_sample
from bigclust.engine.statistic import Collection, joined
from bigclust.kmeans.centres import Centres

_ROUGH_CENTRES = 16  # one panel of float32, which costs no more than one centre


@dataclass
class Coreset(Sample):
    """A sample from which smaller ones can be taken, each inside the larger."""

    importance: np.ndarray
    keys: np.ndarray  # random

    def part(self, size: int) -> "Coreset":
        if size >= len(self):
            return self
        chosen, chances = poisson_sample(self.importance, self.keys, size)
        importance = self.importance[chosen] / chances
        weights, keys = self.weights[chosen] / chances, self.keys[chosen] / chances
        return Coreset(self.values.take(chosen, axis=0), weights, importance / importance.sum(), keys)


class DrawCoreset(Collection[Sample]):
    """About `size` rows, or all of them. Each block draws its share by its own rough clustering."""

    def __init__(self, size: int, n_rows: int, seed: int) -> None:
        self.rate, self.seed = size / n_rows, seed

    def pick(self, block: Block) -> Sample:
        weights = block.weigh(np.ones(len(block)))
        size = self.rate * (block.stop - block.start)
        if size >= np.count_nonzero(weights):
            return (
                Sample(block.values, weights)
                if weights.all()
                else Sample(block.values[weights > 0], weights[weights > 0])
            )
        chosen, chances = poisson_sample(
            _importance(block, self.seed), block.uniform(self.seed, "coreset"), size
        )
        return Sample(block.values.take(chosen, axis=0), weights[chosen] / chances)

    def finish(self, whole: list[Sample]) -> Coreset:
        sample = joined(whole)
        block = sample.as_block()
        return Coreset(
            sample.values, sample.weights, _importance(block, self.seed), block.uniform(self.seed, "parts")
        )


def _importance(block: Block, seed: int) -> np.ndarray:
    """Shares that add up to 1: half by squared distance from rough centres, half by weight."""
    if not len(block):
        return np.zeros(0)
    picks = generator(seed, "rough centres", block.start).integers(len(block), size=_ROUGH_CENTRES)
    labels, squares = Centres.at(block.values[picks]).nearest(block)
    weights = block.weights if len(block.weights) else None
    sizes = np.bincount(labels, weights, _ROUGH_CENTRES)
    # A rough centre may itself lie in a rare group, so small clusters get a little extra.
    base = 0.45 / sizes.sum() + 0.05 / (np.count_nonzero(sizes) * np.where(sizes > 0, sizes, 1))
    cost = block.weigh(squares).sum(dtype=float)
    return block.weigh(base[labels] + squares * (0.5 / cost if cost else np.float64(0)))
