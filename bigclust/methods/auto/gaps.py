"""Shortening the vast, empty stretches of a column, such as that between a code of -1e9 and real values.

Beside such a gap all else is lost in rounding: in the principal axes, and in float32 neighbours and labels.
A gap of thousands of standard deviations parts the rows just as well.
"""

import numpy as np

NO_GAPS = np.empty((0, 4))
_MARGIN = 50  # times the length that values occupy. Float32 has room for hundreds of such margins.
_ROWS = 2000  # enough to see that length
_FEWEST_LEVELS = 16  # With fewer distinct values, most of a column's spacings may be gaps.
_MOST_GAPS = 0.05  # of a column's spacings. A median spacing would be tiny where rows are nearly copies.


def vast_gaps(values: np.ndarray) -> np.ndarray:
    """A line for each stretch to shorten: its column, start, end and new length."""
    margin = _MARGIN * _occupied_length(values[:: 1 + len(values) // _ROWS])
    gaps = [NO_GAPS]
    for column in np.flatnonzero(values.max(axis=0).astype(float) - values.min(axis=0) > 4 * margin):
        levels = np.unique(values[:, column]).astype(float)
        at = np.flatnonzero((widths := np.diff(levels) - 2 * margin) > 2 * margin)
        lengths = 2 * margin * (1 + np.log10(widths[at] / (2 * margin)))  # A longer gap stays longer.
        starts, ends = levels[at] + margin, levels[at + 1] - margin
        gaps.append(np.column_stack([np.full(len(at), column), starts, ends, lengths]))
    return np.concatenate(gaps)


def _occupied_length(values: np.ndarray) -> float:
    """The longest range of a column without its widest spacings. It is infinite if no column shows one."""
    spacings = np.diff(np.sort(values.T.astype(float, order="C")))
    spacings.sort()
    counts = np.count_nonzero(spacings, axis=1)
    lengths = [
        line[: -max(_FEWEST_LEVELS // 2, int(_MOST_GAPS * count))].sum()
        for line, count in zip(spacings, counts, strict=True)
        if count >= _FEWEST_LEVELS
    ]
    return max(lengths, default=np.inf)


def without_gaps(values: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """The values with those stretches shortened. Distances on one side of a gap stay as they are."""
    if not len(gaps):
        return values
    values = values.astype(float)
    for column in np.unique(gaps[:, 0]).astype(int):
        lines, own = gaps[gaps[:, 0] == column], values[:, column]
        knots = lines[:, 1:3].ravel()
        steps = np.diff(knots)
        steps[::2] = lines[:, 3]
        places = np.append(0, np.cumsum(steps))
        values[:, column] = np.interp(own, knots, places) + (own - own.clip(knots[0], knots[-1]))
    return values
