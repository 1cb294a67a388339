"""Allowances for serial correlation: even without a cause, a kind's rate stays high or low for a while."""

import numpy as np
from scipy import special

_STRETCHES = 100  # of time. Each holds whole batches, if the table has some hundreds of batches.
_LEAST_SPANS = 4  # of the longest lag in the whole, since longer lags have too few pairs
WINDOWS = 32  # at least, in the whole span. Fewer cannot tell their scatter, so a longer rise is a burst.
# A quantile of the differences, so that a few other bursts do not count as scatter. With windows that
# overlap, it has about three degrees of freedom for four windows.
_QUANTILE, _EFFICIENCY = 2 / 3, 0.75
_CLEAR = 2  # standard errors, by which the scatter must pass that of counting to be allowed for
_CHANCE = special.ndtr(-6)  # Small, as the pattern is the best of many and rates have a long tail.
_CORRELATED = 3  # standard errors at lag 1. Chance must seldom raise the bar in a small table.
_SHORTFALL = 2  # Among eight batches of unequal length, the autocorrelation falls about twice too soon.
_MEDIAN_EFFICIENCY = 0.37  # of a median of squares, against their mean


def least_excess(table: np.ndarray, shares: np.ndarray) -> float:
    """The log odds ratio that a pattern must pass where no column names the batches.

    `table` has the effective rows of ordinary kinds in each block of time, and `shares` the part of each
    block that is in the pattern. With a few long batches every kind has its highs and lows, and its own few
    cannot tell that. So the scatter is the median kind's over all circular shifts of the pattern, which keep
    the autocorrelation of both. The fewer independent stretches of time there are, the less sure it is.
    """
    if (stretches := _independent_stretches(table)) is None:
        return 0
    inside = _correlated(table, shares) + 0.5  # by kind and shift
    outside = table.sum(axis=1, keepdims=True) + 1 - inside
    logs = np.log(inside / outside)
    logs -= np.median(logs, axis=0)  # One large kind's burst lowers the shares of all others.
    counting = _correlated(table, np.square(shares - shares.mean())) * np.square(1 / inside + 1 / outside)
    variance = np.median((np.square(logs) - counting).mean(axis=1))
    freedom = _MEDIAN_EFFICIENCY * len(table) * (stretches - 1)
    return float(-special.stdtrit(freedom, _CHANCE) * np.sqrt(max(0, variance)))


def _correlated(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The circular cross-correlation along the last axis."""
    return np.fft.irfft(np.fft.rfft(first) * np.fft.rfft(second).conj(), first.shape[-1])


def _independent_stretches(table: np.ndarray) -> float | None:
    """How many the time holds, by the median kind's autocorrelation. None if it has none."""
    logs = np.log(table + 0.5)
    logs -= logs.mean(axis=0)
    logs -= logs.mean(axis=1, keepdims=True)
    variance, *covariances = np.median(_correlated(logs, logs), axis=0)
    if not covariances or covariances[0] <= _CORRELATED * variance / np.sqrt(table.shape[1]):
        return None
    # It halves in half a stretch. That is told from lag 1, since lag 0 has the variance of counting too.
    lag = 1 + np.argmax(np.array(covariances) < covariances[0] / 2)
    return max(2, table.shape[1] / (2 * _SHORTFALL * int(lag)))


def log_p_of_range(own: np.ndarray, others: np.ndarray, chosen: np.ndarray, usual: np.ndarray) -> float:
    """From the kind's rows and the others' in each bin, and masks of the range and of usual times.

    Rates differ by factors, and a variance of counts understates so long a tail. So this is a t test on
    the logs of the kind's odds in windows of time, whose scatter it takes from nearby windows.
    """
    inside, outside = int(chosen.sum()), int(usual.sum())
    width = max(1, min(inside, outside // 2, len(chosen) // WINDOWS))
    rows, rest = (np.convolve(each, np.ones(width), "valid") for each in (own, others))
    logs = np.log((rows + 0.5) / (own.sum() / others.sum() * (rest + 0.5) + 0.5))
    counting = 1 / (rows + 0.5) + 1 / (rest + 0.5)
    is_in, is_out = (np.convolve(each, np.ones(width), "valid") == width for each in (chosen, usual))
    lag = width + len(chosen) // WINDOWS  # Windows that touch would often share a batch.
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

    Bartlett's formula holds where the pattern takes whole batches, even a few. Batch means hold where
    batches on both of its sides go on at once, as on parallel lines.
    """
    scores, lags = residuals * sides, np.arange(1, (blocks.max() + 1) // _LEAST_SPANS + 1)
    series = np.bincount(blocks, residuals), np.bincount(blocks, sides) / np.bincount(blocks)
    first, second = (np.correlate(each, each, "full")[len(each) - 1 :] for each in series)
    products = first * second / len(first)
    bartlett = products[0] + 2 * products[lags] @ (1 - lags / (len(lags) + 1))
    batches = np.square(np.bincount(blocks * WINDOWS // len(first), scores)).sum()
    return max(1, max(bartlett, batches) / (np.square(scores).sum() or 1))
