"""For each cluster, those that its rows could join most cheaply."""

import numpy as np

from bigclust.engine.executor import threads_here
from bigclust.kernels.distances.quantised import (
    WIDE,
    fill_codes,
    origin_for,
    pack_codes,
    quantise,
    tells_apart,
)
from bigclust.kernels.distances.tile import TILE_ROWS, aligned_zeros, pack, padded, pair_distances, tiles
from bigclust.kernels.kmeans.transfer import note_cheapest

_WORTH_CODES = 512  # clusters
_TOGETHER = 8 * TILE_ROWS  # clusters that meet all the others at once
_PARTS = 16  # for the threads to share


def nearby_clusters(
    points: np.ndarray, variances: np.ndarray, discounts: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Their numbers and squared distances, nearest first. `note_cheapest` says what joining costs.

    Among many wide centres the 8-bit tile chooses, whose estimates are the same on every CPU.
    """
    k, n_columns = points.shape
    numbers, spans = np.empty((k, count), np.intp), np.empty((k, count))
    if k >= _WORTH_CODES and n_columns >= WIDE:
        codes = quantise(points, origin_for(points))
        panels = pack_codes(codes)
        with np.errstate(over="ignore"):
            terms = variances.astype(np.float32), padded(discounts[None], np.float32)

        def estimate(part: np.ndarray) -> None:
            room = aligned_zeros((_TOGETHER, len(panels.norms)), np.float32)
            for first in range(0, len(part), _TOGETHER):
                fill_codes(codes, some := part[first : first + _TOGETHER], panels, room)
                note_cheapest(room[: len(some)], some[0], *terms, numbers, spans)

        if np.isfinite(codes.errors).all() and np.isfinite(terms[0]).all():
            threads_here().map("neighbours", estimate, zip(np.array_split(np.arange(k), _PARTS)))
            if tells_apart(np.sqrt(spans[:, 0].clip(0)), codes.errors):
                exact = pair_distances(points, np.arange(k).repeat(count), points, numbers.ravel())
                return numbers, exact.reshape(k, count)
    terms = variances, padded(discounts[None], points.dtype)
    for some, squares in tiles(points, pack(points)):
        note_cheapest(squares, some[0], *terms, numbers, spans)
    return numbers, spans
