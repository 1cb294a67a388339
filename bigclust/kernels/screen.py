"""Finding the values that distances cannot be computed from."""

import numpy as np

from bigclust.kernels.jit import kernel


@kernel
def count_beyond(flat: np.ndarray, limit: np.floating) -> int:
    """How many values are NaN, or larger than `limit` in magnitude."""
    count = 0
    for i in range(len(flat)):
        count += not abs(flat[i]) <= limit
    return count
