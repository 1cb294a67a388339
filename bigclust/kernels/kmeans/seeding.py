"""The inner loop of greedy k-means++."""

import numpy as np

from bigclust.kernels.jit import kernel
from bigclust.kernels.vectors.simd import (
    at_most,
    element,
    first_lane,
    higher,
    lanes,
    load,
    minus,
    multiply_add,
    put,
    smallest,
    splat,
)


@kernel
def pick_seeds(
    candidates: np.ndarray, nearest: np.ndarray, weights: np.ndarray, picks: np.ndarray, errors: np.ndarray
) -> None:
    """Again and again, pick the column of squared distances that lowers the weighted sum of `nearest` most.

    `nearest` is kept up to date, and `errors` gets that sum after each pick.
    """
    zero, width = splat(nearest, 0), lanes(nearest)
    for turn in range(len(picks)):
        changes = zero
        for row in range(len(nearest)):
            saved = higher(minus(splat(nearest, element(nearest, row)), load(candidates, row * width)), zero)
            changes = multiply_add(saved, splat(nearest, -element(weights, row)), changes)
        best, error = first_lane(at_most(changes, splat(nearest, smallest(changes)))), 0.0
        for row in range(len(nearest)):
            square = min(element(nearest, row), element(candidates, row * width + best))
            put(nearest, row, square)
            error += square * element(weights, row)
        put(picks, turn, best)
        put(errors, turn, error)
