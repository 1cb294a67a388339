"""Allowances for the clumps in time in which a kind comes even where it has no cause."""

import numpy as np
from scipy import special

_STRETCHES = 100  # of time. Each holds a whole clump, if the table has some hundreds of lots.
_LEAST_SPANS = 4  # of the longest lag in the whole, since longer lags have too few pairs
WINDOWS = 32  # at least, in the whole span. Fewer cannot tell their scatter, so a longer clump is a burst.
# A quantile of the differences, so that a few other bursts do not count as scatter. With windows that
# overlap, it has about three degrees of freedom for four windows.
_QUANTILE, _EFFICIENCY = 2 / 3, 0.75
_CLEAR = 2  # standard errors, by which the scatter must pass that of counting for there to be clumps


def log_p_among_clumps(own: np.ndarray, others: np.ndarray, chosen: np.ndarray, usual: np.ndarray) -> float:
    """From the kind's rows and the others' in each bin, and masks of the range and of usual times.

    Clumps differ by factors, and a variance of counts understates so long a tail. So this is a t test on
    the logs of the kind's odds in windows of time, whose scatter it takes from nearby windows.
    """
    inside, outside = int(chosen.sum()), int(usual.sum())
    width = max(1, min(inside, outside // 2, len(chosen) // WINDOWS))
    rows, rest = (np.convolve(each, np.ones(width), "valid") for each in (own, others))
    logs = np.log((rows + 0.5) / (own.sum() / others.sum() * (rest + 0.5) + 0.5))
    counting = 1 / (rows + 0.5) + 1 / (rest + 0.5)
    is_in, is_out = (np.convolve(each, np.ones(width), "valid") == width for each in (chosen, usual))
    lag = width + len(chosen) // WINDOWS  # Windows that touch would often share a clump.
    pairs = np.flatnonzero((is_in[lag:] & is_in[:-lag]) | (is_out[lag:] & is_out[:-lag]))
    if not len(pairs) or not is_out.any():
        return -np.inf
    steps = np.abs(logs[pairs + lag] - logs[pairs])
    variance = (np.quantile(steps, _QUANTILE) / special.ndtri((1 + _QUANTILE) / 2)) ** 2 / 2
    noise, freedom = np.median(counting[pairs]), _EFFICIENCY * len(chosen) / width
    if variance < noise * (1 + _CLEAR * np.sqrt(2 / freedom)):
        return -np.inf
    error = sum(
        (variance - noise + counting[side].mean()) * width / bins
        for side, bins in ((is_in, inside), (is_out, outside))
    )
    t = (logs[is_in].mean() - logs[is_out].mean()) / np.sqrt(error)
    # The caller allows for every range of bins, but this test only tells ranges of windows apart.
    return float(np.log(special.stdtr(freedom, -t) / width**2 + 1e-300))


def overdispersion(residuals: np.ndarray, blocks: np.ndarray) -> float:
    """From the differences between neighbouring stretches, which a slow change does not inflate."""
    stretches = blocks * _STRETCHES // (blocks.max() + 1)
    sums = np.bincount(stretches, residuals)[np.bincount(stretches) > 0]
    return max(1, np.square(np.diff(sums)).sum() / 2 / (np.square(residuals).sum() or 1))


def serial_design_effect(residuals: np.ndarray, sides: np.ndarray, blocks: np.ndarray) -> float:
    """For a pattern that comes and goes, as a shift or a line does. `sides` is its centred indicator.

    Bartlett's formula holds where the pattern takes whole clumps, even a few. Batch means hold where
    clumps on both of its sides go on at once, as on parallel lines.
    """
    scores, lags = residuals * sides, np.arange(1, (blocks.max() + 1) // _LEAST_SPANS + 1)
    series = np.bincount(blocks, residuals), np.bincount(blocks, sides) / np.bincount(blocks)
    first, second = (np.correlate(each, each, "full")[len(each) - 1 :] for each in series)
    products = first * second / len(first)
    bartlett = products[0] + 2 * products[lags] @ (1 - lags / (len(lags) + 1))
    batches = np.square(np.bincount(blocks * WINDOWS // len(first), scores)).sum()
    return max(1, max(bartlett, batches) / (np.square(scores).sum() or 1))
