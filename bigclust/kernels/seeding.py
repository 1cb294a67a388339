"""The inner loop of greedy k-means++."""

import numpy as np

from bigclust.kernels.jit import kernel
from bigclust.kernels.simd import higher, lanes, load, minus, multiply_add, splat, store


@kernel
def gains(candidates: np.ndarray, nearest: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    """How much each candidate, a column of squared distances, would lower the weighted sum of `nearest`."""
    zero = sums = splat(out, 0)
    for row in range(len(nearest)):
        saved = higher(minus(splat(out, nearest[row]), load(candidates, row * lanes(out))), zero)
        sums = multiply_add(saved, splat(out, weights[row]), sums)
    store(out, 0, sums)
