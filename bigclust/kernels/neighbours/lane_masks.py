"""Finding the few values of a tile that are within their limits, with few mispredicted branches."""

import numpy as np

from bigclust.kernels.distances.quantised import LANES
from bigclust.kernels.jit import inlined
from bigclust.kernels.vectors.simd import at_most, element, first_lane, higher, load, put, splat

TILE_SHAPE = 48, 128  # rows by lanes. With the rows' codes, such a tile stays in the L1 cache.
MASK_LANES = 64  # the bits of an integer


def empty_masks() -> np.ndarray:
    """Room for those masks of a tile that are not zero, each followed by the position of its first lane."""
    return np.empty(2 * TILE_SHAPE[0] * TILE_SHAPE[1] // MASK_LANES + 2, np.int64)


@inlined
def lanes_within(tile: np.ndarray, at: int, limits: np.ndarray, first: int, own: float) -> int:
    """A bit for each of `MASK_LANES` values of the tile that is at most its lane's limit, or `own`."""
    near = 0
    for shift in range(0, MASK_LANES, LANES):
        limit = higher(load(limits, first + shift), splat(limits, own))
        near |= at_most(load(tile, at + shift), limit) << shift
    return near


@inlined
def append_mask(masks: np.ndarray, end: int, bits: int, position: int) -> int:
    """Returns the new end. Writing always and counting sometimes spares a branch."""
    put(masks, end, bits)
    put(masks, end + 1, position)
    return end + 2 * (bits != 0)


@inlined
def take_lane(masks: np.ndarray, cursor: int) -> tuple[int, int]:
    """Unmark the next marked lane. Returns its position in the tile, and the new cursor."""
    bits = element(masks, cursor)
    rest = bits & (bits - 1)
    put(masks, cursor, rest)
    return element(masks, cursor + 1) + first_lane(bits), cursor + 2 * (rest == 0)
