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
_LEAST_OTHERS = 4  # kinds, for their median to tell what is ordinary
_BEYOND = 5  # standard deviations: high, as the range is the best of many and few windows tell the scatter


def is_beyond_other_kinds(table: np.ndarray, group: int, chosen: np.ndarray) -> bool:
    """Whether a kind rises in a range by more than the median kind varies over such lengths of time.

    `table` has the effective rows by kind and bin. Where a few long batches are not named, every kind has
    its highs and lows, and its own few windows cannot tell that.
    """
    is_used = table.sum(axis=1) >= len(chosen) / 2
    is_other = is_used & (np.arange(len(table)) != group)
    if is_other.sum() < _LEAST_OTHERS:
        return True
    width = min(chosen.sum(), (~chosen).sum())
    sums = np.pad(table.cumsum(axis=1), ((0, 0), (1, 0)))
    inside = np.c_[table @ chosen, sums[:, width:] - sums[:, :-width]] + 0.5  # the range, then each window
    outside = table.sum(axis=1, keepdims=True) + 1 - inside
    logs = np.log(inside / outside)
    logs -= np.median(logs[is_other], axis=0)  # One large kind's burst lowers the shares of all others.
    variances = (np.square(logs) - 1 / inside - 1 / outside)[is_other, 1:].mean(axis=1)
    return bool(logs[group, 0] > _BEYOND * np.sqrt(max(0, np.median(variances))))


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
