"""Whether the density dips between two groups, along the axis that tells them apart best.

The idea is that of ISO-SPLIT (Magland and Barnett 2015). Here each row is projected on an axis that was
fitted without it, because among many columns an axis can be found that parts any two groups of few rows.
"""

import itertools
from dataclasses import dataclass

import numpy as np

_MOST_ROWS = 2000  # of each group: the dip is then known to about 4%
_FEWEST_ROWS = 3  # Fewer show no spread to measure a gap by.
_RIDGE = 0.05  # of the mean variance within the groups
_BANDWIDTH = 0.45  # standard deviations: about Silverman's rule for a hundred rows
_STEPS = 15  # from one median to the other
_WAY = np.linspace(0, 1, _STEPS)
_LEFT, _MIDDLE, _RIGHT = np.array(list(itertools.combinations(range(_STEPS + 2), 3))).T


@dataclass(frozen=True)
class Valley:
    ratio: float  # of the lowest density to the lower of the peaks beside it
    z: float  # the dip in standard errors

    def reaches(self, *shallowest: "Valley") -> bool:
        """Whether it is as deep and as sure as any of those."""
        return any(self.ratio <= other.ratio and self.z >= other.z for other in shallowest)


def discriminant_scores(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's leave-one-out score on Fisher's discriminant: below zero on the side of the first group."""
    means = first.mean(axis=0), second.mean(axis=0)
    residuals, gap = (first - means[0], second - means[1]), means[1] - means[0]
    scatter = residuals[0].T @ residuals[0] + residuals[1].T @ residuals[1]
    ridge = np.trace(scatter) * (_RIDGE / len(gap) + 1 / (len(first) + len(second)))
    inverse = np.linalg.inv(scatter + np.eye(len(gap)) * (ridge + 1e-12 * (gap @ gap) or 1.0))
    axis = inverse @ gap

    def scores(own: np.ndarray, side: int) -> np.ndarray:
        # Leaving a row out moves its group's mean, and changes the inverse by Sherman and Morrison's formula.
        pull = 1 / max(len(own) - 1, 1)
        along, leverage = side * (own @ axis), np.einsum("ij,ij->i", own @ inverse, own)
        reach, gain = 1 + pull / 2, (1 + pull) / (1 - (1 + pull) * leverage).clip(1e-6)
        change = gain * (along - pull * leverage) * (along / 2 + reach * leverage)
        return side * (axis @ gap / 2 + along - pull * reach * leverage + change)

    return scores(residuals[0], -1), scores(residuals[1], 1)


def valley_between(points: np.ndarray, weights: np.ndarray, first: np.ndarray, second: np.ndarray) -> Valley:
    """The valley between the points at two sets of positions."""
    (first, first_weights), (second, second_weights) = _thinned(first, weights), _thinned(second, weights)
    left, right = discriminant_scores(points[first], points[second])
    (low, low_spread), (high, high_spread) = _middle(left, first_weights), _middle(right, second_weights)
    if high <= low or min(len(left), len(right)) < _FEWEST_ROWS:
        return Valley(1.0, 0.0)
    spreads = np.maximum([low_spread, high_spread], 1e-6 * (high - low))
    places = np.concatenate([[low - spreads[0] / 2], low + _WAY * (high - low), [high + spreads[1] / 2]])
    # A wide gap gets a wide window, in which even a few rows would be missed.
    room = np.minimum(places - low - 2 * spreads[0], high - 2 * spreads[1] - places)
    widths = np.maximum(_BANDWIDTH * np.interp(places, [low, high], spreads), room / 2.5)
    scores, own = np.concatenate([left, right]), np.concatenate([first_weights, second_weights])
    kernel = np.exp(-0.5 * np.square((scores - places[:, None]) / widths[:, None]).clip(max=200))
    masses, squares = kernel @ own, kernel @ np.square(own)
    densities = masses / widths
    peak, dip = np.where(densities[_LEFT] < densities[_RIGHT], _LEFT, _RIGHT), _MIDDLE
    # The variance of the difference if the rows of both windows had one density.
    level = (squares[peak] + squares[dip]) / (widths[peak] + widths[dip])
    errors = np.sqrt(level * (1 / widths[peak] + 1 / widths[dip]) / 2**0.5)
    return Valley(
        (densities[dip] / densities[peak]).min(), ((densities[peak] - densities[dip]) / errors).max()
    )


def _thinned(positions: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    step = 1 + len(positions) // _MOST_ROWS
    return positions[::step], weights[positions[::step]] * step


def _middle(scores: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The weighted median and standard deviation."""
    order, shares = np.argsort(scores), weights / weights.sum()
    median = scores[order[np.searchsorted(np.cumsum(shares[order]), 0.5)]]
    return median, np.sqrt(shares @ np.square(scores - shares @ scores))
