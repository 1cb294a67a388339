"""Hartigan's transfers: one row at a time moves to a nearby cluster, and both means follow at once."""

import numpy as np

from bigclust.kernels.distances.tile import to_point
from bigclust.kernels.jit import inlined, kernel
from bigclust.kernels.vectors.simd import (
    at_most,
    element,
    first_lane,
    lanes,
    load,
    plus,
    prefetch,
    put,
    splat,
    times,
)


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
    rows: np.ndarray,
    heat: float,
    values: np.ndarray,
    weights: np.ndarray,
    labels: np.ndarray,
    squares: np.ndarray,
    margins: np.ndarray,
    means: np.ndarray,
    rounded: np.ndarray,
    masses: np.ndarray,
    nearby: np.ndarray,
    spans: np.ndarray,
) -> tuple[float, int]:
    """One round over the listed rows. Returns how much the inertia fell, and how many rows moved.

    `means` are float64, or small pulls would be lost; `rounded` is their padded copy in the rows' type.
    A row tries the clusters `nearby` its own, at squared distances `spans`, until those are too far.
    Its margin is by what share moving and staying differ in cost. It moves if the loss is below `heat`.
    """
    gain, moved = 0.0, 0
    for i in range(len(rows)):
        row, coming = element(rows, i), element(rows, min(i + 2, len(rows) - 1))
        for column in range(0, values.shape[1], lanes(values)):
            prefetch(values, coming * values.shape[1] + column)
        home, weight = np.intp(element(labels, row)), element(weights, row)
        own, rest = to_point(values, row, rounded, home), element(masses, home) - weight
        put(squares, row, own)
        put(margins, row, 1)
        if rest <= 1e-3 * weight:
            continue
        saving, least, target = own * element(masses, home) / rest, np.inf, home
        for at in range(home * nearby.shape[1], (home + 1) * nearby.shape[1]):
            if element(spans, at) > 4 * saving:
                break
            other = element(nearby, at)
            mass = element(masses, other)
            cost = to_point(values, row, rounded, other) * (mass / (mass + weight))
            target, least = other if cost < least else target, min(cost, least)
        if target != home:
            put(margins, row, min(1, abs(least - saving) / (saving + 1e-300)))
        if least < saving * (1 + heat):
            gain, moved = gain + weight * (saving - least), moved + 1
            labels[row], masses[home] = target, rest
            masses[target] += weight
            _pull(means, rounded, home, values, row, -weight / rest)
            _pull(means, rounded, target, values, row, weight / masses[target])
    return gain, moved


@inlined
def _insert(keys: np.ndarray, numbers: np.ndarray, place: int, key: float, number: int) -> None:
    """Into a sorted list, which loses what was at `place`, its end."""
    while place and key < element(keys, place - 1):
        put(keys, place, element(keys, place - 1))
        put(numbers, place, element(numbers, place - 1))
        place -= 1
    put(keys, place, key)
    put(numbers, place, number)


@kernel
def note_cheapest(
    tile: np.ndarray,
    first: int,
    variances: np.ndarray,
    discounts: np.ndarray,
    nearby: np.ndarray,
    spans: np.ndarray,
) -> None:
    """Fill `nearby` and `spans`, nearest first, from the `tile` of the clusters from `first` on.

    To join another cluster costs a typical row its variance and the squared distance, at that one's discount.
    """
    width, last = tile.shape[1], nearby.shape[1] - 1
    for i in range(len(tile)):
        numbers, keys, variance = nearby[first + i], spans[first + i], splat(tile, variances[first + i])
        for place in range(last + 1):
            put(keys, place, np.inf)
        for column in range(0, width, lanes(tile)):
            costs = times(plus(load(tile, i * width + column), variance), load(discounts, column))
            cheap = at_most(costs, splat(tile, element(keys, last)))
            while cheap:
                other = column + first_lane(cheap)
                cheap &= cheap - 1
                cost = (element(tile, i * width + other) + variances[first + i]) * element(discounts, other)
                if cost < element(keys, last) and other != first + i:
                    _insert(keys, numbers, last, np.float64(cost), other)
        for place in range(last + 1):
            other = element(numbers, place)
            _insert(keys, numbers, place, np.float64(element(tile, i * width + other)), other)
