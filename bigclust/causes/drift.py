"""How new rows differ from a run's: in each column's distribution, and in the clusters' shares."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

_FALSE_ALARMS = 0.001  # for all columns, or all clusters, together
_LEAST_GAP, _LEAST_OUTSIDE, _LEAST_RATIO = 0.1, 0.02, 1.25


@dataclass(frozen=True, kw_only=True)
class ColumnShift:
    column: str
    shifted: bool
    gap: float  # the Kolmogorov-Smirnov distance
    outside: float  # the share of new values outside the old range
    before: list[float]  # the 5th, 50th and 95th percentiles
    after: list[float]


def column_shifts(old: np.ndarray, new: np.ndarray, names: Sequence[str]) -> list[ColumnShift]:
    """From a sample of each, the most shifted first."""
    if not len(new):
        return []
    doubt = np.log(6 * len(names) / _FALSE_ALARMS)
    pairs = zip(names, np.sort(old.T), np.sort(new.T), strict=True)
    lines = [_shift(name, before, after, doubt) for name, before, after in pairs]
    return sorted(lines, key=lambda line: (not line.shifted, -line.gap))


def _shift(name: str, old: np.ndarray, new: np.ndarray, doubt: float) -> ColumnShift:
    slack = 1e-6 * np.abs(old[[len(old) // 100, -1 - len(old) // 100]]).max()  # rounding in float32
    gap, differs = _gap(old, new, slack, doubt)
    # In a column that mostly holds one value, such as 0, only the other values show a change of unit.
    rest = [values[np.abs(values - old[len(old) // 2]) > slack] for values in (old, new)]
    differs |= all(map(len, rest)) and _gap(rest[0], rest[1], slack, doubt)[1]
    outside = np.count_nonzero((new < old[0] - slack) | (new > old[-1] + slack))
    expected = len(new) * 2 / (len(old) + 1)
    strays = outside > max(_LEAST_OUTSIDE * len(new), expected) and _surprise(outside, expected) > doubt
    before, after = (np.quantile(values, [0.05, 0.5, 0.95]).tolist() for values in (old, new))
    shifted, share = bool(differs or strays), outside / len(new)
    return ColumnShift(
        column=name, shifted=shifted, gap=float(gap), outside=share, before=before, after=after
    )


def _gap(old: np.ndarray, new: np.ndarray, slack: float, doubt: float) -> tuple[float, bool]:
    gap = max(
        (np.arange(1, len(a) + 1) / len(a) - np.searchsorted(b, a + slack, side="right") / len(b)).max()
        for a, b in ((old, new), (new, old))
    )
    return max(0.0, gap), gap > max(_LEAST_GAP, np.sqrt(doubt / 2 * (1 / len(old) + 1 / len(new))))


def _surprise(count: Any, expected: Any) -> Any:
    """Minus the logarithm of Chernoff's bound on the chance of a count so far from what is expected."""
    return count * np.log(np.maximum(count, 1e-9) / np.maximum(expected, 1e-9)) - count + expected


def share_shifts(old: np.ndarray, new: np.ndarray) -> list[tuple[float, float, bool]]:
    """From the clusters' sizes then and now: each one's share then and now, and whether it has shifted."""
    before, after = old / old.sum(), new / max(1, new.sum())
    both = (old + new) / (old.sum() + new.sum())
    surprise = _surprise(old, both * old.sum()) + _surprise(new, both * new.sum())
    large = np.maximum(before, after) > _LEAST_RATIO * np.minimum(before, after)
    shifted = large & (surprise > np.log(2 * len(old) / _FALSE_ALARMS))
    return list(zip(before.tolist(), after.tolist(), shifted.tolist(), strict=True))
