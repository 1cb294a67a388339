"""Nearest rows, with a byte a column as the filter. `precisely` and the row's position decide."""

import numpy as np

from bigclust.kernels.distances.quantised import LANES, CodePanels, Codes, pack_codes, quantise, sweep_codes
from bigclust.kernels.distances.tile import aligned_zeros, tolerance
from bigclust.kernels.distances.top_k import TopK, empty_top_k
from bigclust.kernels.jit import inlined, kernel
from bigclust.kernels.neighbours.lane_masks import (
    MASK_LANES,
    TILE_SHAPE,
    append_mask,
    empty_masks,
    lanes_within,
    take_lane,
)
from bigclust.kernels.neighbours.nearest import NeighbourSearch, offer
from bigclust.kernels.vectors.simd import element, put

_WIDEST_MARGIN = 0.2  # of a distance. With more, too many rows pass the filter.
_TILES_IN_CACHE = 8  # whose rows stay in the L2 cache while all queries pass


@inlined
def loosen(codes: Codes, row: int, margin: float) -> None:
    """Take the row's error off its norm. An estimate is then at most 1 + `margin` times the true square.

    With errors e and f, (r + e + f)² <= (1 + margin) r² + 2 (1 + 1 / margin) (e² + f²).
    """
    put(codes.norms, row, element(codes.norms, row) - 2 * (1 + 1 / margin) * element(codes.errors, row) ** 2)


@kernel
def _loosen_all(codes: Codes, margin: float) -> None:
    for row in range(len(codes.norms)):
        loosen(codes, row, margin)


@kernel
def _search(
    values: np.ndarray,
    codes: Codes,
    order: np.ndarray,
    panels: CodePanels,
    search: NeighbourSearch,
    tile: np.ndarray,
    masks: np.ndarray,
) -> None:
    (height, width), n_queries, limits = TILE_SHAPE, len(search.queries), search.limits
    for start in range(0, len(values), _TILES_IN_CACHE * height):
        for left in range(0, n_queries, width):
            last_panel = -(-min(left + width, n_queries) // LANES)
            for top in range(start, min(start + _TILES_IN_CACHE * height, len(values)), height):
                n_rows, end = min(height, len(values) - top), 0
                sweep_codes(codes, order[top:], n_rows, panels, left // LANES, last_panel, tile)
                for at in range(0, n_rows * width, MASK_LANES):
                    near = lanes_within(tile, at, limits, left + at % width, -np.inf)
                    end = append_mask(masks, end, near, at)
                cursor = 0
                while cursor < end:
                    at, cursor = take_lane(masks, cursor)
                    row, query = top + at // width, left + at % width
                    if query < n_queries:
                        offer(search, query, values, row)


def nearest_by_codes(
    values: np.ndarray, queries: np.ndarray, own: np.ndarray, bounds: np.ndarray, count: int, typical: float
) -> TopK | None:
    """Each query's nearest rows but its `own`, as far as its bound, which is a squared distance.

    None if the codes' errors are large beside the `typical` squared distance of a query's last neighbour.
    """
    origin = queries.mean(axis=0, dtype=queries.dtype)
    query_codes = quantise(queries, origin)
    with np.errstate(all="ignore"):
        margin = float(2 * np.median(query_codes.errors) / np.sqrt(typical))
        loose = (1 + margin) * (1 + float(tolerance(values)))
        limits = np.pad((bounds * loose).astype(np.float32), (0, TILE_SHAPE[1]), constant_values=-np.inf)
    if not 0 < margin < _WIDEST_MARGIN:
        return None
    _loosen_all(codes := quantise(values, origin), margin)
    _loosen_all(query_codes, margin)
    best, tile = empty_top_k(len(queries), count, np.dtype(float)), aligned_zeros(TILE_SHAPE, np.float32)
    search = NeighbourSearch(queries, own, best, limits, loose)
    _search(values, codes, np.arange(len(values)), pack_codes(query_codes), search, tile, empty_masks())
    return best
