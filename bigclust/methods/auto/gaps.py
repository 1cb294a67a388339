"""Shortening the vast, empty stretches of a column, such as that between a code of -1e9 and real values.

Beside such a gap all else is lost in rounding: in the principal axes, and in float32 neighbours and labels.
A gap of thousands of standard deviations parts the rows just as well.
"""

import numpy as np

NO_GAPS = np.empty((0, 3))
_LONGEST = 300  # times the length that values occupy. Float32 has room for hundreds of gaps that long.
_ROWS = 2000  # enough for a median spacing
_FEWEST_LEVELS = 16  # With fewer distinct values, a column's median spacing may itself be a gap.


def vast_gaps(values: np.ndarray) -> np.ndarray:
    """A line for each stretch to leave out: its column, start and end."""
    spacings = np.diff(np.sort(values[:: 1 + len(values) // _ROWS].T.astype(float, order="C")))
    spacings.sort()
    counts = np.count_nonzero(spacings, axis=1)
    varied = np.flatnonzero(counts >= _FEWEST_LEVELS)
    if not len(varied):
        return NO_GAPS
    longest = _LONGEST * (counts[varied] * spacings[varied, -1 - counts[varied] // 2]).max()
    gaps = [NO_GAPS]
    for column in np.flatnonzero(values.max(axis=0).astype(float) - values.min(axis=0) > 2 * longest):
        levels = np.unique(values[:, column]).astype(float)
        at = np.flatnonzero(np.diff(levels) > 2 * longest)
        starts, ends = levels[at] + longest / 2, levels[at + 1] - longest / 2
        gaps.append(np.column_stack([np.full(len(at), column), starts, ends]))
    return np.concatenate(gaps)


def without_gaps(values: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """The values with those stretches left out. Distances on one side of a gap stay as they are."""
    if not len(gaps):
        return values
    values = values.astype(float)
    for column in np.unique(gaps[:, 0]).astype(int):
        starts, ends = gaps[gaps[:, 0] == column, 1:].T
        places = np.append(0, np.cumsum(starts[1:] - ends[:-1]))
        own, knots = values[:, column], np.column_stack([starts, ends]).ravel()
        values[:, column] = np.interp(own, knots, places.repeat(2)) + (own - own.clip(starts[0], ends[-1]))
    return values
