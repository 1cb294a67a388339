"""Finds the numeric columns that tell where and when a defect was seen, and not what it is.

Measurements of a defect go together: a long one has a long perimeter. A coil number, a camera code or a
position says almost nothing about any of them, and it does not look like a measurement either: it follows the
order of the rows, takes a few codes, or is spread evenly. Clustering on it would cut every kind into pieces.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bigclust.data.block import Block
from bigclust.data.source import SomeColumns, Stored
from bigclust.engine.executor import current_executor
from bigclust.engine.rows import Rows
from bigclust.engine.statistic import Statistic
from bigclust.ingest.dataset import Dataset
from bigclust.text import and_more, quoted

_BLOCKS, _SAMPLE_ROWS = 8, 4000  # enough to measure a dependence to about 0.01
_LEAST_ROWS = 500  # Below this, a normal column looks evenly spread too often.
_MOST_COLUMNS = 64  # compared on each side, which bounds the time for a table of thousands
_BINS = 8
_UNRELATED = 0.1  # of a column's entropy. A camera that sees most of one common kind gives about 0.05.
_MOST_CODES, _UNEVEN_CODES = 32, 5  # Counts and grey levels pile up on a few values; cameras share the work.
_MOST_COMPANIONS = 2  # A camera goes with a position. A larger family of columns describes something.
_COMMONEST_CODE = 0.8  # A flag that is seldom set may well mark a rare kind.
_EVEN = (
    2.35  # The 5-95% range over the quartiles' is 1.8 if uniform, 2.25 along unequal coils, 2.44 if normal.
)
_GAP = 0.2  # of the mean density. A column with such a gap may be all that parts two kinds.

_IN_ORDER, _IN_RUNS = 0.9, 0.8  # a rank correlation with the row's number; the share equal to the row before
_GAP_BINS = 12  # narrow enough to fall into a gap, wide enough to hold 40 of the fewest rows

# Only a position has a unit or an axis: `shift_um` and `side_mm` are measurements.
_THINGS = "coil|camera|cam|line|lane|lot|wafer|batch|shift|station|machine|side"
_CODE = rf"(({_THINGS}) )+((id|no|nr|num|number|code) )?"
_AXES = r"((x|y|md|cd|along|across|m|mm|um|px) )*"
_PLACE_NAME = re.compile(rf"{_CODE}|{_AXES}(pos|position|location|coord) {_AXES}")


@dataclass(frozen=True)
class SetAside:
    name: str
    reason: str


def set_context_aside(dataset: Dataset) -> Dataset:
    if dataset.features_are_named or not (found := find_context(dataset)):
        return dataset
    columns = and_more([f"{quoted(each.name)} ({each.reason})" for each in found])
    note = f"Not clustered, as they tell where and when, not what: {columns}. --features overrules this."
    dataset = dataset.with_context([each.name for each in found])
    return replace(dataset, notes=(*dataset.notes, note))


def find_context(dataset: Dataset) -> list[SetAside]:
    """Among the scalar columns that the user has put in no group."""
    source = dataset.source
    free = [at for group in dataset.groups if group.name == group.kind == "scalars" for at in group.columns]
    if not free or not source.names or not isinstance(source, Stored):
        return []
    reasons = {at: "by its name" for at in free if names_a_place(source.names[at])}
    others = [at for at in range(source.n_columns) if at not in reasons]
    if source.n_rows >= _LEAST_ROWS and len(others) > 2:
        reasons |= _unrelated(source, others, set(free))
    if len(reasons) == source.n_columns:  # Then the places themselves are what is to be clustered.
        return []
    return [SetAside(source.names[at], reasons[at]) for at in sorted(reasons)]


def names_a_place(name: str) -> bool:
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return bool(_PLACE_NAME.fullmatch("".join(f"{word} " for word in words)))


def _unrelated(source: Stored, positions: list[int], free: set[int]) -> dict[int, str]:
    columns = dict(zip(range(source.n_columns), _sample(source).T, strict=True))
    if len(columns[0]) < _LEAST_ROWS / 2:
        return {}
    suspects = {at: sign for at in positions if at in free and (sign := _sign_of_context(columns[at]))}
    measurements = [at for at in positions if at not in suspects]
    if not 0 < len(suspects) <= _MOST_COLUMNS or not measurements:
        return {}
    measurements = measurements[:: -(-len(measurements) // _MOST_COLUMNS)]
    bins = {at: _binned(columns[at]) for at in [*measurements, *suspects]}

    def companions(at: int, among: Iterable[int]) -> int:
        return sum(_uncertainty(bins[at], bins[other]) > _UNRELATED for other in among if other != at)

    def is_related(at: int) -> bool:
        return companions(at, measurements) > 0 or companions(at, suspects) > _MOST_COMPANIONS

    while related := list(filter(is_related, suspects)):
        measurements += related
        suspects = {at: sign for at, sign in suspects.items() if at not in related}
    # Where the measurements do not go together either, standing apart from them says nothing.
    if not suspects or 2 * sum(map(is_related, measurements)) <= len(measurements):
        return {}
    outliers = _has_outliers(source, {at: columns[at] for at in suspects})
    return {at: sign for at, sign in suspects.items() if not outliers[at]}


def _sample(source: Stored) -> np.ndarray:
    """Complete rows in their order, from a few blocks all along the data."""
    edges = source.block_edges()
    numbers = np.unique(np.linspace(0, len(edges) - 2, _BLOCKS).round().astype(int))
    calls = [(source, int(edges[i]), int(edges[i + 1]), _SAMPLE_ROWS // len(numbers)) for i in numbers]
    return np.concatenate(current_executor().map("choosing columns", _evenly, calls))


def _evenly(source: Stored, start: int, stop: int, count: int) -> np.ndarray:
    values = source.read(start, stop)
    # At random, since a fixed step could keep time with the cameras. No seed, so that all runs agree.
    values = values[np.sort(np.random.default_rng(0).permutation(len(values))[:count])].astype(float)
    return values[np.isfinite(values).all(axis=1)]


def _sign_of_context(values: np.ndarray) -> str | None:
    """How the column differs from a measurement, if it does."""
    distinct, counts = np.unique(values, return_counts=True)
    if counts.max() > _COMMONEST_CODE * len(values):
        return None
    if abs(np.corrcoef(np.searchsorted(distinct, values), np.arange(len(values)))[0, 1]) > _IN_ORDER:
        return "it follows the order of the rows"
    is_whole = (distinct == distinct.round()).all()
    if is_whole and np.mean(values[1:] == values[:-1]) > _IN_RUNS:
        return "a code that comes in runs"
    if len(distinct) <= _MOST_CODES:
        return "a code" if is_whole and counts.max() <= _UNEVEN_CODES * counts.min() else None
    low, first, third, high = np.quantile(values, [0.05, 0.25, 0.75, 0.95])
    heights = np.histogram(values, _GAP_BINS, (low, high))[0]
    if high - low < _EVEN * (third - first) and heights.min() > _GAP * heights.mean():
        return "spread evenly, like a position"
    return None


def _binned(values: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.quantile(values, np.arange(1, _BINS) / _BINS), values)


def _uncertainty(own: np.ndarray, other: np.ndarray) -> float:
    """Theil's uncertainty coefficient: the share of a column's entropy that another explains."""
    table = np.bincount(own * _BINS + other, minlength=_BINS**2).reshape(_BINS, _BINS)

    def entropy(counts: np.ndarray) -> float:
        shares = counts[counts > 0] / len(own)
        return -(shares * np.log(shares)).sum() + (len(shares) - 1) / (2 * len(own))  # Miller and Madow

    first, second = entropy(table.sum(axis=1)), entropy(table.sum(axis=0))
    return (first + second - entropy(table)) / first if first else 0.0


def _has_outliers(source: Stored, samples: dict[int, np.ndarray]) -> dict[int, bool]:
    """A kind too rare for the sample may stand out in this very column, so all the rows are looked at."""
    rows = Rows(SomeColumns.of(source, list(samples)), None, keep=False)
    ((lowest, highest),) = rows.reduce("choosing columns", [_Extremes()])
    widths = zip(samples.items(), highest - lowest, strict=True)
    return {at: width > 2 * np.ptp(np.quantile(values, [0.01, 0.99])) for (at, values), width in widths}


class _Extremes(Statistic[np.ndarray]):
    def measure(self, block: Block) -> np.ndarray:
        return np.stack([np.fmin.reduce(block.values), np.fmax.reduce(block.values)]).astype(float)

    def merge(self, parts: Sequence[np.ndarray]) -> np.ndarray:
        lowest, highest = np.swapaxes(parts, 0, 1)
        return np.stack([np.fmin.reduce(lowest), np.fmax.reduce(highest)])
