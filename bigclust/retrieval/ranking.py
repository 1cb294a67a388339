"""One round of a search, as a statistic: the rows nearest a liked example and farthest from the unliked."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bigclust.data.block import Block
from bigclust.engine.statistic import Statistic, joined
from bigclust.kernels.distances.tile import pack, padded, tiles
from bigclust.kernels.features.columns import rescaled
from bigclust.retrieval.kernels import choose, least_of_tile, lower_to_example

# Up to here, a sweep of the block for each example is quicker than scaling it and filling tiles.
_FEW_EXAMPLES = 6


@dataclass
class Hits:
    """Best first. `liked` and `unliked` are squared distances to the nearest such example."""

    keys: np.ndarray
    rows: np.ndarray
    liked: np.ndarray
    unliked: np.ndarray
    values: np.ndarray


@dataclass
class Rank(Statistic[Hits]):
    """`factors` scale the columns of rows and examples alike, which spares a scaled copy of each block."""

    liked: np.ndarray
    unliked: np.ndarray
    factors: np.ndarray
    hidden: np.ndarray  # the numbers of rows that may not be shown
    count: int

    def measure(self, block: Block) -> Hits:
        liked, unliked = self._squares(block.values)
        if len(hidden := self.hidden[(block.start <= self.hidden) & (self.hidden < block.stop)]):
            liked[np.isin(block.rows, hidden)] = np.nan
        chosen, keys = np.empty(self.count, np.intp), np.empty(self.count)
        chosen = chosen[: choose(liked, unliked, chosen, keys)]
        return Hits(
            keys[: len(chosen)],
            block.start + (chosen if block.usable is None else block.usable[chosen]),
            liked[chosen],
            unliked[chosen] if len(unliked) else np.full(len(chosen), np.inf),
            block.values[chosen],
        )

    def merge(self, parts: Sequence[Hits]) -> Hits:
        hits = joined(parts)
        best = np.argsort(hits.keys, kind="stable")[: self.count]
        return Hits(*(column[best] for column in vars(hits).values()))

    def _squares(self, values: np.ndarray) -> list[np.ndarray]:
        """Each row's squared distance from the nearest liked example, and from the nearest unliked one."""
        examples, factors = [self.liked, self.unliked], self.factors
        if max(map(len, examples)) > _FEW_EXAMPLES and (factors != 1).any():
            # Centred too, so that a large offset costs no digits.
            values, *examples = (rescaled(each, self.liked[0], factors) for each in (values, *examples))
            factors = np.ones(len(factors))
        return [_to_nearest(values, each, factors) for each in examples]


def _to_nearest(values: np.ndarray, examples: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Empty if there is no example. With more than a few, the `factors` must be 1."""
    least = np.full(len(values) if len(examples) else 0, np.inf, values.dtype)
    if len(examples) <= _FEW_EXAMPLES:
        (factors,) = padded(factors[None], values.dtype)
        for example in padded(examples, values.dtype):
            lower_to_example(values, example, factors, least)
    else:
        for positions, tile in tiles(values, pack(examples)):
            least_of_tile(tile, least[positions[0] :])
    return least
