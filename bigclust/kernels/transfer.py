"""Hartigan's transfers: one row at a time moves to a nearby cluster, and both means follow at once."""

import numpy as np

from bigclust.kernels.jit import inlined, kernel
from bigclust.kernels.simd import element, put
from bigclust.kernels.tile import to_point


@inlined
def _pull(
    means: np.ndarray, rounded: np.ndarray, cluster: int, values: np.ndarray, row: int, share: float
) -> None:
    width = values.shape[1]
    for column in range(width):
        mean = element(means, cluster * width + column)
        mean += share * (element(values, row * width + column) - mean)
        put(means, cluster * width + column, mean)
        put(rounded, cluster * rounded.shape[1] + column, mean)


@kernel
def transfer_rows(
    values: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    squares: np.ndarray,
    means: np.ndarray,
    rounded: np.ndarray,
    masses: np.ndarray,
    nearby: np.ndarray,
    spans: np.ndarray,
) -> float:
    """One round over the rows. Returns how much the inertia fell.

    `means` are float64, or small pulls would be lost; `rounded` is their padded copy in the rows' type.
    A row tries the clusters `nearby` its own, at squared distances `spans`, until those are too far.
    """
    gain = 0.0
    for row in range(len(values)):
        home, weight = np.intp(element(labels, row)), element(weights, row)
        own, rest = to_point(values, row, rounded, home), element(masses, home) - weight
        put(squares, row, own)
        if rest <= 1e-3 * weight:
            continue
        saving = least = own * element(masses, home) / rest
        target, too_far = home, 4 * saving
        for at in range(home * nearby.shape[1], (home + 1) * nearby.shape[1]):
            if element(spans, at) > too_far:
                break
            other = element(nearby, at)
            cost, mass = to_point(values, row, rounded, other), element(masses, other)
            if cost * mass < least * (mass + weight):
                least, target = cost * mass / (mass + weight), other
        if target != home:
            gain += weight * (saving - least)
            labels[row], masses[home] = target, rest
            masses[target] += weight
            _pull(means, rounded, home, values, row, -weight / rest)
            _pull(means, rounded, target, values, row, weight / masses[target])
    return gain
