"""Loops over a block's columns."""

import numpy as np

from bigclust.kernels.jit import kernel


@kernel
def add_powers(values: np.ndarray, origin: np.ndarray, powers: np.ndarray) -> None:
    """Sum the powers 0 to 4 of each column's finite values, less its first, which goes to `origin`."""
    for column in range(values.shape[1]):
        for row in range(len(values)):
            if np.isfinite(values[row, column]):
                origin[column] = values[row, column]
                break
    counts, firsts, seconds, thirds, fourths = powers[0], powers[1], powers[2], powers[3], powers[4]
    for row in range(len(values)):
        for column in range(values.shape[1]):
            offset = values[row, column] - origin[column]
            present = abs(offset) < np.inf
            offset = offset if present else 0.0
            square = offset * offset
            counts[column] += 1.0 if present else 0.0
            firsts[column] += offset
            seconds[column] += square
            thirds[column] += square * offset
            fourths[column] += square * square
