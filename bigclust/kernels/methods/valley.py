"""The density of two groups' scores along one axis. Merging asks for it hundreds of times, on few rows."""

import math
from typing import Any

import numpy as np

from bigclust.kernels.jit import inlined, kernel
from bigclust.kernels.vectors.simd import (
    element,
    lanes,
    load_some,
    lower,
    minus,
    multiply_add,
    plus,
    put,
    splat,
    times,
    total,
)

BANDWIDTH = 0.45  # standard deviations: about Silverman's rule for a hundred rows
PLACES = 17  # where the density is estimated: 15 from one median to the other, and one beyond each
_SHUFFLER = 1_000_003  # A prime above any count of rows, so its multiples visit them all.
_SQUARINGS = 12  # exp(x) is exp(x / 4096) ** 4096, and three terms give the former to 1e-7 of a peak.


@inlined
def _bell(apart: Any, like: np.ndarray) -> Any:
    """exp(-apart ** 2 / 2) in each lane, but never zero."""
    x = times(lower(times(apart, apart), splat(like, 200.0)), splat(like, -0.5 / 2**_SQUARINGS))
    power = multiply_add(multiply_add(x, splat(like, 0.5), splat(like, 1.0)), x, splat(like, 1.0))
    for _ in range(_SQUARINGS):
        power = times(power, power)
    return power


@inlined
def _median_and_spread(scores: np.ndarray, weights: np.ndarray, first: int, last: int) -> tuple[float, float]:
    """Both are weighted. Scores are tried as the median in shuffled order, so few lie within the bounds."""
    mass = moment = squares = 0.0
    for i in range(first, last):
        mass += element(weights, i)
        moment += element(weights, i) * element(scores, i)
    too_low, median = -math.inf, math.inf
    for i in range(first, last):
        offset = element(scores, i) - moment / mass
        squares += element(weights, i) * offset * offset
        trial, below = element(scores, first + i * _SHUFFLER % (last - first)), 0.0
        if too_low < trial < median:
            for j in range(first, last):
                below += element(weights, j) if element(scores, j) <= trial else 0.0
            too_low, median = (too_low, trial) if 2 * below >= mass else (trial, median)
    return median, math.sqrt(squares / mass)


@kernel
def deepest_dip(scores: np.ndarray, weights: np.ndarray, split: int, room: np.ndarray) -> tuple[float, float]:
    """The least ratio of a density to the lower of two beside it, and the largest dip in standard errors.

    The second group starts at `split`. `room` holds three numbers for each of the `PLACES`.
    """
    low, low_spread = _median_and_spread(scores, weights, np.intp(0), split)
    high, high_spread = _median_and_spread(scores, weights, split, len(scores))
    if not high > low:
        return 1.0, 0.0
    low_spread, high_spread = max(low_spread, 1e-6 * (high - low)), max(high_spread, 1e-6 * (high - low))
    for at in range(PLACES):
        way = min(max((at - 1) / (PLACES - 3), 0.0), 1.0)
        spread = low_spread + way * (high_spread - low_spread)
        place = low + way * (high - low) + spread / 2 * ((at == PLACES - 1) - (at == 0))
        # A wide gap gets a wide window, in which even a few rows would be missed.
        free = min(place - low - 2 * low_spread, high - 2 * high_spread - place)
        width = max(BANDWIDTH * spread, free / 2.5)
        masses = squares = splat(room, 0.0)
        for i in range(0, len(scores), lanes(room)):
            some, own = (
                load_some(scores, i, len(scores) - i, room),
                load_some(weights, i, len(scores) - i, room),
            )
            shares = times(own, _bell(times(minus(some, splat(room, place)), splat(room, 1 / width)), room))
            masses, squares = plus(masses, shares), multiply_add(shares, own, squares)
        put(room, at, total(masses) / width)
        put(room, PLACES + at, total(squares))
        put(room, 2 * PLACES + at, width)
    ratio, z = math.inf, -math.inf
    for dip in range(PLACES):
        for left in range(dip):
            for right in range(dip + 1, PLACES):
                peak = left if element(room, left) < element(room, right) else right
                # The variance of the difference if the rows of both windows had one density.
                both = element(room, PLACES + peak) + element(room, PLACES + dip)
                variance = both / element(room, 2 * PLACES + peak) / element(room, 2 * PLACES + dip) / 2**0.5
                ratio = min(ratio, element(room, dip) / element(room, peak))
                z = max(z, (element(room, peak) - element(room, dip)) / math.sqrt(variance))
    return ratio, z
