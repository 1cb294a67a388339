"""Whether the density dips between two groups, along the axis that tells them apart best.

The idea is that of ISO-SPLIT (Magland and Barnett 2015). Here each row is projected on an axis that was
fitted without it, because among many columns an axis can be found that parts any two groups of few rows.
"""

from dataclasses import dataclass

import numpy as np

from bigclust.kernels.methods.valley import PLACES, deepest_dip

_MOST_ROWS = 2000  # of each group: the dip is then known to about 4%
_FEWEST_ROWS = 3  # Fewer show no spread to measure a gap by.
_RIDGE = 0.05  # of the mean variance within the groups


@dataclass(frozen=True)
class Valley:
    ratio: float  # of the lowest density to the lower of the peaks beside it
    z: float  # the dip in standard errors

    def reaches(self, *shallowest: "Valley") -> bool:
        """Whether it is as deep and as sure as any of those."""
        return any(self.ratio <= other.ratio and self.z >= other.z for other in shallowest)


def discriminant_scores(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's leave-one-out score on Fisher's discriminant: below zero on the side of the first group."""
    scores = _scores(np.concatenate([first, second], dtype=float), len(first))
    return scores[: len(first)], scores[len(first) :]


def valley_between(points: np.ndarray, weights: np.ndarray, first: np.ndarray, second: np.ndarray) -> Valley:
    """The valley between the points at two sets of positions."""
    if min(len(first), len(second)) < _FEWEST_ROWS:
        return Valley(1.0, 0.0)
    (first, first_weights), (second, second_weights) = _thinned(first, weights), _thinned(second, weights)
    scores = _scores(points.take(np.concatenate([first, second]), axis=0), len(first))
    own = np.concatenate([first_weights, second_weights])
    return Valley(*deepest_dip(scores, own, len(first), np.empty(3 * PLACES)))


def _scores(both: np.ndarray, split: int) -> np.ndarray:
    """The second group starts at `split`. The rows are overwritten with their offsets from their means."""
    (count, width), sizes = both.shape, (split, len(both) - split)
    means = [np.ones(len(own)) @ own / len(own) for own in (both[:split], both[split:])]
    both[:split] -= means[0]
    both[split:] -= means[1]
    scatter, gap = both.T @ both, means[1] - means[0]
    ridge = scatter.trace() * (_RIDGE / width + 1 / count)
    scatter.flat[:: width + 1] += ridge + 1e-12 * (gap @ gap) or 1.0
    inverse = np.linalg.inv(scatter)
    axis = inverse @ gap
    # Leaving a row out moves its group's mean, and changes the inverse by Sherman and Morrison's formula.
    side, pull = np.array([[-1, 1], [1 / max(size - 1, 1) for size in sizes]]).repeat(sizes, axis=1)
    along, leverage = side * (both @ axis), np.vecdot(both @ inverse, both)
    reach, gain = (1 + pull / 2) * leverage, (1 + pull) / np.maximum(1 - (1 + pull) * leverage, 1e-6)
    change = gain * (along - pull * leverage) * (along / 2 + reach)
    return side * (axis @ gap / 2 + along - pull * reach + change)


def _thinned(positions: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    step = 1 + len(positions) // _MOST_ROWS
    return positions[::step], weights[positions[::step]] * step
