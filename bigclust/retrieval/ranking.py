"""One round of a search, as a statistic: the rows nearest a liked example and farthest from the unliked."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bigclust.data.block import Block
from bigclust.engine.statistic import Statistic, joined
from bigclust.kernels.distances.tile import pack, padded, tiles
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
        liked, unliked = self._nearest(block.values, self.liked), self._nearest(block.values, self.unliked)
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

    def _nearest(self, values: np.ndarray, examples: np.ndarray) -> np.ndarray:
        least = np.full(len(values) if len(examples) else 0, np.inf, values.dtype)
        if len(examples) <= _FEW_EXAMPLES:
            (factors,) = padded(self.factors[None], values.dtype)
            for example in padded(examples, values.dtype):
                lower_to_example(values, example, factors, least)
            return least
        if (self.factors != 1).any():
            # Centred first, so that a large offset costs no digits.
            origin, factors = examples[0], self.factors.astype(values.dtype)
            values, examples = values - origin, (examples - origin) * factors
            values *= factors
        for positions, tile in tiles(values, pack(examples)):
            least_of_tile(tile, least[positions[0] :])
        return least
