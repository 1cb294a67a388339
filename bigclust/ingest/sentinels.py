"""Sentinels: numbers like -9999 or 1e30 that stand for a missing value. They are found, and read as NaN.

A sentinel is a conventional number that lies far outside its column. A rare kind of defect lies far out too,
but its values vary, and where it saturates a sensor it also differs in other columns.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bigclust.data.preparation import working_dtype
from bigclust.data.source import InMemory, Lazy, Source, Stored, in_memory
from bigclust.engine.census import name_columns
from bigclust.ingest.columns.guesses import refuse_rounded_integers

Sentinels = Sequence[tuple[float, int]]
"""Each value, with a column in which it is one."""
ByName = Mapping[str, tuple[float, ...]]

_SAMPLE_VALUES, _PIECES = 1 << 22, 8  # Looking takes a few hundredths of a second.
_MOST_DECODED = 1 << 25  # Where chunks are huge, fewer pieces are read.
_FAR, _FAR_IF_REPEATED = 3, 0.5  # the gap to the column's other values, over their range
_REPEATED, _VARIED = 3, 10  # the rows that hold a value; the distinct values of a measurement
_HUGE = 1e15  # No camera measures this in any unit.
_NINES = re.compile(r"-99(\.9+)?|-?(9{3,}|8{4,}|7{4,})(\.9+|\.25)?")
_INTEGER_LIMITS = {
    sign * (2.0**bits - less) for bits in (15, 16, 31, 32) for less in (0, 1) for sign in (1, -1)
}


def without_sentinels(source: Source, suspects: ByName, earlier: ByName) -> tuple[Source, ByName, list[str]]:
    """The source with NaN for its sentinels, those by feature, and notes that name them.

    `suspects` were seen as the data was stored, and `earlier` were sentinels in the run before.
    """
    sample, places = _sample_of(source), {name: at for at, name in enumerate(source.names or ())}
    if sample.dtype.kind in "iu":  # This is the only look at a matrix before it becomes floats.
        for at, ends in enumerate(zip(sample.min(axis=0).tolist(), sample.max(axis=0).tolist(), strict=True)):
            refuse_rounded_integers(str(at + 1), *ends)

    def pairs(by_name: ByName) -> list[tuple[float, int]]:
        return [(value, places[name]) for name in by_name.keys() & places.keys() for value in by_name[name]]

    found = sorted({*find_sentinels(sample, pairs(suspects)), *pairs(earlier)})
    by_name: dict[str, tuple[float, ...]] = {}
    for value, name in ((value, source.names[at]) for value, at in found if source.names):
        by_name[name] = (*by_name.get(name, ()), value)
    notes = [
        f"{value:.7g} lies far outside {name_columns(source, columns)}, and is taken as a missing value. "
        "If it is a measurement, pass --keep-sentinels."
        for value, columns in _columns_by_value(found).items()
    ]
    return _masked(source, found) if found else source, by_name, notes


def is_conventional(value: float) -> bool:
    """Runs of nines, the limits of integer types, large powers of ten, and the fill values of floats."""
    size = abs(value)
    if not 99 <= size < np.inf:
        return False
    digits = f"{value:.0f}" if value.is_integer() else f"{value:.7g}"
    return (
        _is_power_of_ten(size)
        or size >= 1e30
        or size == 2.0**63
        or value in _INTEGER_LIMITS
        or bool(_NINES.fullmatch(digits))
    )


def _is_power_of_ten(size: float) -> bool:
    return size >= 1e6 and f"{size:.5e}".startswith("1.00000e")


def suspects_in(matrix: np.ndarray) -> set[tuple[float, int]]:
    """The columns' least and greatest values that are conventional, each with its column."""
    ends = np.array([np.fmin.reduce(matrix), np.fmax.reduce(matrix)], np.float64)
    large = zip(*np.nonzero(np.abs(ends) >= 99), strict=True)
    return {(float(ends[at]), int(at[1])) for at in large if is_conventional(float(ends[at]))}


def sample_reads(source: Source) -> float:
    """The values that are decoded to find the sentinels, over the size of the matrix."""
    spans, size = _sample_spans(source), source.n_rows * source.n_columns
    if isinstance(source, Stored):
        return sum(source.values_decoded(*span) for span in spans) / size
    return sum(stop - start for start, stop in spans) / source.n_rows


def _sample_spans(source: Source) -> list[tuple[int, int]]:
    """All the rows or, of a large source, evenly spaced stretches."""
    rows, pieces = source.n_rows, 1
    if rows * source.n_columns > _SAMPLE_VALUES:
        edges = source.chunk_edges()
        chunk = 1 if edges is None else int(np.diff(edges).max()) * source.n_columns
        pieces = int(np.clip(_MOST_DECODED // chunk, 1, _PIECES))
        rows = max(1, _SAMPLE_VALUES // source.n_columns // pieces)
    return [(int(start), int(start) + rows) for start in np.linspace(0, source.n_rows - rows, pieces)]


def _sample_of(source: Source) -> np.ndarray:
    spans = _sample_spans(source)
    if isinstance(source, Stored):
        return np.concatenate([source.read(*span) for span in spans])
    assert isinstance(source, InMemory | Lazy)
    return np.asarray(np.concatenate([source.array[slice(*span)] for span in spans]))


def find_sentinels(sample: np.ndarray, suspects: Sentinels = ()) -> Sentinels:
    """`suspects` are values that the data holds, though the sample may not."""
    values = sample.astype(np.float64)
    values[np.isinf(values)] = np.nan
    candidates = defaultdict(set)
    for value, column in {*suspects, *suspects_in(values), *_lone_negatives(values)}:
        candidates[column].add(value)
    marked = {}
    for column in candidates:
        distinct, counts = np.unique(values[:, column], return_counts=True)
        repeated = distinct[counts >= _REPEATED].tolist()  # A second sentinel may hide behind the first.
        own = sorted(candidates[column].union(filter(is_conventional, repeated)))
        others = distinct[~np.isin(distinct, own) & ~np.isnan(distinct)]
        for value in own if len(others) else ():
            if _is_far(value, others, value in repeated):
                marked[value, column] = values[:, column] == value
    for (_, column), rows in marked.items():
        values[rows, column] = np.nan
    found = []
    for (value, column), rows in marked.items():
        is_sure = abs(value) >= _HUGE or (
            value < 0 and is_conventional(value) and value not in _INTEGER_LIMITS
        )
        if is_sure or not _are_a_kind(values, rows):
            found.append((value, column))
    return sorted(found)


def _lone_negatives(values: np.ndarray) -> list[tuple[float, int]]:
    """A column's only negative value, if it is repeated and much larger than all the positive ones."""
    lowest, found = np.fmin.reduce(values), []
    for column in np.flatnonzero(-lowest > _FAR * np.fmax.reduce(values)):
        negative = values[values[:, column] < 0, column]
        if len(negative) >= _REPEATED and (negative == lowest[column]).all():
            found.append((float(lowest[column]), int(column)))
    return found


def _is_far(value: float, others: np.ndarray, is_repeated: bool) -> bool:
    low, high = others[0], others[-1]
    gap, is_negative_code = max(low - value, value - high), value < 0 and is_conventional(value)
    if abs(value) >= _HUGE:
        return abs(value) > 1e6 * max(-low, high)
    if len(others) < _VARIED:  # It may be one of a few codes.
        return is_negative_code and gap > _FAR * max(-low, high)
    if is_negative_code and low >= 0 and (is_repeated or value <= -999):
        return True  # No size is negative, however large sizes are.
    if not is_repeated:
        is_code = abs(value) > 1000 and not _is_power_of_ten(abs(value))  # A lone round number may be a typo.
        return is_code and gap > _FAR * max(high - low, abs(value) / 10)
    return gap > _FAR_IF_REPEATED * (high - low) and gap > abs(value) / 10


def _are_a_kind(values: np.ndarray, rows: np.ndarray) -> bool:
    """Whether the typical one of these rows lies beyond nearly all the others, in some column."""
    some, others = values[rows][:1000], values[~rows][:: max(1, len(values) // 10_000)]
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
