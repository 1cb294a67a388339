"""Sentinels: numbers like -9999 or 1e30 that stand for a missing value. They are found, and read as NaN.

A sentinel is a conventional number that lies far outside its column. A rare kind of defect lies far out too,
but its values vary, and where it saturates a sensor it also differs in other columns.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bigclust.data.block import Block
from bigclust.data.missing_codes import INTEGER_LIMITS, POWERS_OF_TEN, are_conventional
from bigclust.data.preparation import working_dtype
from bigclust.data.source import InMemory, Lazy, Source, Stored, in_memory
from bigclust.engine import worker_checks
from bigclust.engine.missingness import name_columns
from bigclust.engine.rows import Rows
from bigclust.engine.sampling import DrawBernoulli
from bigclust.engine.statistic import Statistic
from bigclust.ingest.columns.inference import refuse_rounded_integers

Sentinels = Sequence[tuple[float, int]]
"""Each value, with a column in which it is one."""
ByName = Mapping[str, tuple[float, ...]]

_SAMPLE_ROWS, _SAMPLE_BYTES = 10_000, 8 << 20  # enough for the quantile at 0.5%
_EXAMPLES = 64  # of the rows that hold a value, which is enough for their median
_LAYERS = 4  # of sentinels behind each other in one column, such as -9999, -8888 and -99
_FAR, _FAR_IF_REPEATED = 3, 0.5  # the gap to the column's other values, over their range
_REPEATED, _VARIED = 3, 10  # the rows that hold a value; the distinct values of a measurement
_TAIL_ROWS, _UNLIKELY = 50, 7  # They give a tail's index to 15%; e to the -7 is one chance in a thousand.
_HUGE = 1e15  # No camera measures this in any unit.


def without_sentinels(source: Source, found: Sentinels, earlier: ByName) -> tuple[Source, ByName, list[str]]:
    """The source with NaN for its sentinels, those by feature, and notes that name them.

    `earlier` were sentinels in the run before.
    """
    names = source.names or ()
    known = [(value, at) for at, name in enumerate(names) for value in earlier.get(name, ())]
    found = sorted({*found, *known})
    by_name: dict[str, tuple[float, ...]] = {}
    for value, at in found if names else ():
        by_name[names[at]] = (*by_name.get(names[at], ()), value)
    notes = [
        f"{value:.7g} lies far outside {name_columns(source, columns)}, and is taken as a missing value. "
        "If it is a measurement, pass --keep-sentinels."
        for value, columns in _columns_by_value(found).items()
    ]
    return _masked(source, found) if found else source, by_name, notes


def find_sentinels(source: Source, alongside: Sequence[Statistic[Any]] = ()) -> tuple[Sentinels, list[Any]]:
    """In one read of all the rows as they are stored, which also gives the results of those `alongside`."""
    worker_checks.require_data([source])
    rows = Rows(source, None, keep=False)
    size = min(_SAMPLE_ROWS, _SAMPLE_BYTES // rows.row_bytes)
    draw = DrawBernoulli(size / rows.n_rows, 0, "sentinels")
    seen, drawn, *results = rows.reduce("looking at the columns", [_FindSuspects(), draw, *alongside])
    if source.dtype.kind in "iu":  # This is the only look at a matrix before it becomes floats.
        for at, (low, high) in enumerate(_extremes(drawn.values).T.tolist()):
            refuse_rounded_integers(str(at + 1), low, high)

    sample = drawn.values.astype(np.float64)
    far = [(value, at) for value, at in sorted(seen.counts) if _is_far(value, at, seen, sample[:, at])]
    found = [
        (value, at)
        for value, columns in _columns_by_value(far).items()
        if _is_sure(value) or not _are_a_kind(value, columns, seen.examples[value], sample, far)
        for at in columns
    ]
    return found, results


def suspects_in(matrix: np.ndarray) -> np.ndarray:
    """The least and the greatest value of each column where it could be a sentinel, and else NaN."""
    return _suspects_among(_extremes(matrix).astype(np.float64), matrix)


def _extremes(matrix: np.ndarray) -> np.ndarray:
    """NumPy is slow to reduce short rows, so many are laid side by side first."""
    width = matrix.shape[1]
    abreast = max(1, min(len(matrix), 1024 // width))
    whole = len(matrix) - len(matrix) % abreast
    long = matrix[:whole].reshape(-1, abreast * width)
    return np.array(
        [
            extreme.reduce(np.concatenate([extreme.reduce(long).reshape(-1, width), matrix[whole:]]))
            for extreme in (np.fmin, np.fmax)
        ]
    )


def _suspects_among(ends: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Conventional numbers, and a column's only negative value if it is whole and dwarfs the others."""
    (low, high), are_suspect = ends, are_conventional(ends)
    at = np.flatnonzero((low < 0) & (-low / _FAR > high) & (low == np.rint(low)))
    are_suspect[0, at] |= ~((matrix[:, at] < 0) & (matrix[:, at] > low[at])).any(axis=0)
    return np.where(are_suspect, ends, np.nan)


@dataclass
class _Suspects:
    counts: Counter[tuple[float, int]]  # of each value in each column
    examples: dict[float, np.ndarray]  # the first rows that hold a value, unless it is sure to be a sentinel
    ends: np.ndarray  # the least and the greatest of each column's other values


class _FindSuspects(Statistic[_Suspects]):
    def measure(self, block: Block) -> _Suspects:
        found = _Suspects(Counter(), {}, _extremes(block.values).astype(np.float64))
        columns, values, holders = np.arange(block.values.shape[1]), block.values, defaultdict(list)
        for _ in range(_LAYERS):
            suspects = _suspects_among(found.ends[:, columns], values)
            if not (are_left := ~np.isnan(suspects).all(axis=0)).any():
                break
            columns, values = columns[are_left], values[:, are_left].astype(np.float64)
            for side in suspects[:, are_left]:
                matches = values == side
                for at in np.flatnonzero(matches.any(axis=0)):
                    rows = np.flatnonzero(matches[:, at])
                    found.counts[float(side[at]), int(columns[at])] = len(rows)
                    holders[float(side[at])].append(rows[:_EXAMPLES])
                values[matches] = np.nan
            found.ends[:, columns] = _extremes(values)
        for value in (value for value in holders if not _is_sure(value)):
            found.examples[value] = block.values[np.unique(np.concatenate(holders[value]))[:_EXAMPLES]]
        return found

    def merge(self, parts: Sequence[_Suspects]) -> _Suspects:
        examples: dict[float, np.ndarray] = {}
        for value, rows in (each for part in parts for each in part.examples.items()):
            examples[value] = np.concatenate([examples.get(value, rows[:0]), rows])[:_EXAMPLES]
        counts = sum((part.counts for part in parts), Counter[tuple[float, int]]())
        return _Suspects(counts, examples, _extremes(np.concatenate([part.ends for part in parts])))


def _is_sure(value: float) -> bool:
    """No sensor saturates at such a value, so its rows cannot be a kind of defect."""
    return abs(value) >= _HUGE or (
        value < 0 and value not in INTEGER_LIMITS and bool(are_conventional(value))
    )


def _is_far(value: float, column: int, seen: _Suspects, sample: np.ndarray) -> bool:
    (low, high), is_repeated = seen.ends[:, column], seen.counts[value, column] >= _REPEATED
    gap, is_conventional = max(low - value, value - high), bool(are_conventional(value))
    if np.isinf(value) or not gap > 0:  # Infinity is missing anyway.
        return False
    if abs(value) >= _HUGE:
        return abs(value) > 1e6 * max(-low, high)
    if len(np.unique(sample[(low <= sample) & (sample <= high)])) < _VARIED:  # It may be one of a few codes.
        return is_conventional and value < 0 and gap > _FAR * max(-low, high)
    if not is_conventional:
        # The logarithm of zero is often cut off at some -12, and that is a measurement.
        return is_repeated and low >= 0 and -value > _FAR * high and (value == -1 or value < -1000)
    if value < 0 <= low and (is_repeated or value <= -999):
        return True  # No size is negative, however large sizes are.
    if not is_repeated:
        is_code = abs(value) > 1000 and value not in POWERS_OF_TEN  # A lone round number may be a typo.
        return is_code and gap > _FAR * max(high - low, abs(value) / 10)
    if low >= 0 and _is_a_cap(value, seen.counts[value, column], high, sample):
        return False
    return gap > _FAR_IF_REPEATED * (high - low) and gap > abs(value) / 10


def _is_a_cap(value: float, count: int, high: float, sample: np.ndarray) -> bool:
    """Whether a long tail that was cut off at this value could leave such a gap below it, by chance."""
    top = np.log(np.sort(sample[(sample > 0) & (sample <= high)])[-_TAIL_ROWS:])
    # In logarithms the gap is exponential, and its mean is the tail's index (Hill 1975) over the count.
    return bool(count * np.log(value / high) < _UNLIKELY * (top - top[0]).mean())


def _are_a_kind(
    value: float, columns: list[int], examples: np.ndarray, sample: np.ndarray, far: Sentinels
) -> bool:
    """Whether the typical row with this value lies beyond nearly all the others, in some column."""
    some = _blanked(far, examples[(examples[:, columns] == value).any(axis=1)])
    others = _blanked(far, sample[~(sample[:, columns] == value).any(axis=1)])
    some[np.isinf(some)] = others[np.isinf(others)] = np.nan
    usable = ~np.isnan(some).all(axis=0) & ~np.isnan(others).all(axis=0)
    if not usable.any():
        return False
    typical, tail = np.nanmedian(some[:, usable], axis=0), 0.005 if len(some) >= _VARIED else 0
    low, high = np.nanquantile(others[:, usable], [tail, 1 - tail], axis=0)
    return bool(((typical < low) | (typical > high)).any())


@dataclass(frozen=True)
class Masked(Stored):
    """A matrix with NaN in place of its sentinels."""

    whole: Stored
    sentinels: Sentinels

    def chunk_edges(self) -> np.ndarray | None:
        return self.whole.chunk_edges()

    def values_decoded(self, start: int, stop: int) -> int:
        return self.whole.values_decoded(start, stop)

    def read(self, start: int, stop: int) -> np.ndarray:
        return _blanked(self.sentinels, self.whole.read(start, stop))


def _masked(source: Source, sentinels: Sentinels) -> Source:
    dtype = working_dtype(source.dtype)
    if isinstance(source, InMemory):
        return in_memory(_blanked(sentinels, source.array), source.names)
    if isinstance(source, Lazy):
        array = source.array.rechunk({1: -1}).map_blocks(partial(_blanked, sentinels), dtype=dtype)
        return replace(source, dtype=dtype, array=array)
    assert isinstance(source, Stored)
    return Masked(source.shape, dtype, source.names, source, tuple(sentinels))


def _columns_by_value(sentinels: Sentinels) -> dict[float, list[int]]:
    columns = defaultdict(list)
    for value, column in sentinels:
        columns[value].append(column)
    return columns


def _blanked(sentinels: Sentinels, stored: np.ndarray) -> np.ndarray:
    values = stored.astype(working_dtype(stored.dtype))
    for value, columns in _columns_by_value(sentinels).items():
        with np.errstate(over="ignore"):
            matches = values == values.dtype.type(value)
        values[matches & np.isin(np.arange(values.shape[1]), columns)] = np.nan
    return values
