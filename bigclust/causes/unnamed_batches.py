"""Whether batches that no column names explain a pattern in time.

In this hidden Markov model, a kind's log odds are constant in each batch and normal between batches, and a
batch may end at any time. Their number and scatter are unknown. A Bayes factor compares the model with and
without the pattern's effect. It is large if the odds are steady on each side, or change often and little.
The sides' mean odds are fitted, not integrated over, so its thresholds come from simulation.
"""

import numpy as np
from scipy import special

# Chosen so that about 1 in 100 tables of eight batches gives a lead: `benchmarks/causes.py chance`.
# A step is picked from fewer patterns than a burst is.
_LEAST_LOG_FACTOR, _LEAST_OF_A_STEP = 10, 9.2
# Fewer batches cannot be told from a real step or burst, and allowing for them would hide those.
_BATCHES = np.array([8, 14, 25, 50, 100, 400])
_SCATTERS = np.array([0.04, 0.1, 0.2, 0.4, 0.7, 1.1, 1.6])  # standard deviations of the log odds
_CENTRES, _CENTRE_CHANCES = np.array([-0.7, 0, 0.7]), np.array([0.27, 0.46, 0.27])  # in those deviations
_LEVELS = np.linspace(-4, 4, 129)  # of the log odds, about their mean
_MOST_INFORMATION = 2000  # More would tell the log odds more closely than the levels lie.
_WINDOWS = 16  # of time, two for each of the fewest batches
_MOST_STEPS = 170  # of time; each is a turn of a Python loop
_LEAST_KEPT = 0.25  # of each side's rows. Less means a pattern finer than the steps, as nights in a year.


def is_beyond_batches(own: np.ndarray, others: np.ndarray) -> bool:
    """From the kind's rows by block of time and side of the pattern, and the same for the other kinds."""
    table = np.array([own, *_ordinary(others)])
    table = np.add.reduceat(table, np.arange(0, len(own), -(-len(own) // _MOST_STEPS)), axis=1)
    # A step on the pattern's edge keeps its larger side. The other may be the end of another batch.
    rows = table.sum(axis=0)
    sides = rows.argmax(axis=1)
    if (np.bincount(sides, rows.max(axis=1), 2) <= _LEAST_KEPT * rows.sum(axis=0)).any():
        return True
    own, *rest = table[:, np.arange(len(sides)), sides]
    # Two other kinds show the same batches, without the pattern.
    shared = _log_likelihoods(rest[0], rest[1], sides, has_effect=False) if len(rest) > 1 else 0
    with_effect, without = (
        special.logsumexp(shared + _log_likelihoods(own, np.sum(rest, axis=0), sides, has_effect))
        for has_effect in (True, False)
    )
    is_step = np.count_nonzero(np.diff(sides)) == 1
    return bool(with_effect - without > (_LEAST_OF_A_STEP if is_step else _LEAST_LOG_FACTOR))


def _ordinary(kinds: np.ndarray) -> np.ndarray:
    """The two that rise and fall about as much as the median kind. Others may have causes of their own."""
    if len(kinds) <= 2:
        return kinds
    starts = np.unique(np.arange(_WINDOWS) * kinds.shape[1] // _WINDOWS)
    counts = np.add.reduceat(kinds.sum(axis=2), starts, axis=1) + 0.5
    logs = np.log(counts / counts.sum(axis=1, keepdims=True))
    order = np.argsort((logs - np.median(logs, axis=0)).var(axis=1), kind="stable")
    return kinds[order[len(kinds) // 2 - 1 :][:2]]


def _log_likelihoods(own: np.ndarray, rest: np.ndarray, sides: np.ndarray, has_effect: bool) -> np.ndarray:
    """By the number of batches and their scatter, from the forward algorithm."""
    scale = min(1, _MOST_INFORMATION * (1 / (own.sum() + 0.5) + 1 / (rest.sum() + 0.5)))
    strata = sides if has_effect else np.zeros_like(sides)
    means = np.log((np.bincount(strata, own) + 0.5) / (np.bincount(strata, rest) + 0.5))
    odds = means[strata, None] + _LEVELS
    logs = scale * (own[:, None] * special.log_expit(odds) + rest[:, None] * special.log_expit(-odds))
    highest = logs.max(axis=1, keepdims=True)
    prior = special.softmax(-np.square(_LEVELS / _SCATTERS[:, None] - _CENTRES[:, None, None]) / 2, axis=-1)
    # The pattern was fitted to the data, so its edges are taken for ends of batches.
    is_edge = np.diff(sides, append=sides[-1]) != 0
    ends = -np.expm1(-np.maximum(_BATCHES - 1 - is_edge.sum(), 0.5) / len(sides))[:, None, None, None]
    begun, totals = ends * prior, np.zeros((len(_BATCHES), len(_CENTRES), len(_SCATTERS)))
    chances = prior  # of each level, given the steps so far
    for likelihoods, is_last in zip(np.exp(np.maximum(logs - highest, -100)), is_edge, strict=True):
        chances = chances * likelihoods
        total = chances.sum(axis=-1, keepdims=True)
        totals += np.log(total[..., 0])
        chances = prior if is_last else chances * ((1 - ends) / total) + begun
    return special.logsumexp(totals, axis=1, b=_CENTRE_CHANCES[:, None]) + highest.sum()
