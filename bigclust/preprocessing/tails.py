"""Which columns have tails that would drown the rest of their values, and how to pull those in."""

from collections.abc import Sequence

import numpy as np

from bigclust.data.scaling import Tails

_SKEWED = 1.0  # A log-normal column is this skewed once its values spread by a factor of about 1.4.
_HEAVY = 6.0  # The kurtosis of a Laplace distribution; a normal one has 3.
_TRIMMED = 0.005  # at each end, so that the shape is judged on the bulk
_INFLATED = 2.0  # Outliers that multiply the standard deviation by more are tamed, however few they are.
_LOG_FROM = 0.05  # The logarithm begins at this quantile of the positive values, and so allows zeros.
_LINEAR_RANGES = 1.5  # interquartile ranges from the median: two standard deviations of a normal column
_FEWEST_VALUES = 20
_RANGE_IN_DEVIATIONS = 6.5  # A little more than the middle 99.8% of a normal column spans.


def find_tails(sample: np.ndarray, columns: Sequence[int], deviations: np.ndarray) -> Tails | None:
    """From a sample of the rows, and the standard deviations of all of them.

    A skewed column without negative values gets a centre of 0, which makes it a logarithm. Any other with
    heavy tails is centred on its median.
    """
    found = {
        at: shape for at in columns if (shape := _centre_and_width(present(sample[:, at]), deviations[at]))
    }
    return Tails(np.array(list(found)), *np.array(list(found.values())).T.copy()) if found else None


def _centre_and_width(values: np.ndarray, deviation: float) -> tuple[float, float] | None:
    if len(values) < _FEWEST_VALUES:
        return None
    values = np.sort(values)
    low, first, median, third, high = _quantiles(values, [_TRIMMED, 0.25, 0.5, 0.75, 1 - _TRIMMED])
    bulk = values.clip(low, high)
    if np.count_nonzero(np.diff(bulk)) < 3:  # A flag or a code has no tail.
        return None
    standard = (bulk - bulk.mean()) / bulk.std()
    if values[0] >= 0 and np.mean(standard * standard * standard) > _SKEWED:
        return 0.0, _quantiles(values[values > 0], [_LOG_FROM])[0]
    if (
        third > first and np.mean(np.square(standard * standard)) > _HEAVY
    ) or deviation > _INFLATED * bulk.std():
        return median, _LINEAR_RANGES * (third - first or bulk.std())
    return None


def spread_of(values: np.ndarray, deviation: float) -> float:
    """What to divide a column by: its standard deviation, or more if it is nearly always the same.

    Such a column's few other values would otherwise lie far out, and outweigh the columns that vary.
    """
    low, high = _quantiles(np.sort(values), [0.001, 0.999])
    return deviation and deviation * max(1, (high - low) / deviation / _RANGE_IN_DEVIATIONS) ** 2


def present(column: np.ndarray) -> np.ndarray:
    return column[np.isfinite(column)].astype(float)


def _quantiles(ordered: np.ndarray, shares: Sequence[float]) -> list[float]:
    return [float(ordered[round(share * (len(ordered) - 1))]) for share in shares]
