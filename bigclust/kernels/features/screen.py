"""One quick look at a block for values that distances cannot be computed from."""

import numpy as np

from bigclust.kernels.jit import kernel
from bigclust.kernels.vectors.simd import lanes, load, load_some, multiply_add, times, total


@kernel
def sum_of_squares(values: np.ndarray) -> float:
    """NaN, infinite or huge if any value is."""
    whole = values.size - values.size % lanes(values)
    part = load_some(values, whole, values.size - whole, values)
    sums = times(part, part)
    for position in range(0, whole, lanes(values)):
        part = load(values, position)
        sums = multiply_add(part, part, sums)
    return total(sums)
