"""Keeping each query's nearest rows. Tiles only filter: `precisely` and the row's position decide."""

from typing import NamedTuple

import numpy as np

from bigclust.kernels.distances.tile import precisely
from bigclust.kernels.distances.top_k import TopK, farthest, insert
from bigclust.kernels.jit import inlined, kernel
from bigclust.kernels.vectors.simd import at_most, element, first_lane, lanes, load, put


class NeighbourSearch(NamedTuple):
    queries: np.ndarray
    own: np.ndarray  # each one's position among the rows, or -1
    best: TopK  # of positions, in float64
    limits: np.ndarray  # A tile's value above this cannot win a place.
    loose: float  # a limit, over the squared distance that it stands for


@inlined
def offer(search: NeighbourSearch, query: int, values: np.ndarray, position: int) -> None:
    best, limits = search.best, search.limits
    if position != element(search.own, query):
        insert(best, query, precisely(search.queries, query, values, position), position)
        put(limits, query, min(element(limits, query), farthest(best, query) * search.loose))


@kernel
def offer_tile(
    tile: np.ndarray, positions: np.ndarray, values: np.ndarray, first: int, search: NeighbourSearch
) -> None:
    """`tile` holds the squared distances from `values[positions]` to the queries from `first` on."""
    for i in range(len(positions)):
        for column in range(0, tile.shape[1], lanes(tile)):
            close = at_most(load(tile, i * tile.shape[1] + column), load(search.limits, first + column))
            while close:
                offer(search, first + column + first_lane(close), values, element(positions, i))
                close &= close - 1
