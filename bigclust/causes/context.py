"""What each context column is: a few values, batches such as coils, a time or a position."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bigclust.causes.sample import Column, ContextSample
from bigclust.causes.words import name_and_unit
from bigclust.engine.crosstab import CrossTable

FEW_VALUES = 12  # Lines, cameras and shifts. With more, the values are batches, whose defects come together.
_LEAST_BATCH = 3  # rows on average; below that a column numbers the rows
_LEAST_SPREAD = 3  # values a cluster. With fewer, a column names the kinds, or is mostly blank.
_TIME_BLOCKS, _LEAST_BLOCK = 1000, 10  # Without batches, defects close in time are taken to come together.
LEAST_BATCHES, _IN_TURN = 5, 0.1  # Five equal runs in a row leave 4% of the variance of time within them.
_NAMES_BATCHES = re.compile(r"(coil|lot|batch|wafer|reel|heat|slab)[_ ]?(id|no|nr|number)?", re.IGNORECASE)
_NAMES_EQUIPMENT = re.compile(r"(line|camera|shift|machine|tool)[_ =\d]", re.IGNORECASE)
_OF_A_PLACE = {"x", "y", "md", "cd", "along", "across", "pos", "position", "location", "coord"}
_OF_A_PLACE |= {"xrel", "yrel", "xindex", "yindex"}  # KLARF's
_OF_A_SIZE = {"width", "thickness", "length", "gauge", "diameter"}
_SERIAL = 10  # Serial numbers are large beside their range, as 4100000 to 4101343 are.
_RUN = 0.1  # A batch's rows are close in time or in the file: their spread is under this much of the whole.


@dataclass(frozen=True, eq=False)
class Categories:
    column: str
    codes: np.ndarray
    names: list[str]
    table: CrossTable  # exact rows by value and cluster
    are_batches: bool


@dataclass(frozen=True, eq=False)
class Context:
    """The sample's columns by what they are. NaN is missing."""

    weights: np.ndarray
    categories: list[Categories]
    times: dict[str, np.ndarray]
    clocks: frozenset[str]  # the times that are dates, held as seconds since 1970
    positions: dict[str, np.ndarray]
    quantities: frozenset[str]  # the positions that are no places, such as a speed
    plane: tuple[str, ...]  # the two positions that span a strip or a part, or none
    order: np.ndarray | None  # the rows' numbers, unless the table is sorted by kind

    @classmethod
    def of(cls, sample: ContextSample) -> "Context":
        times = {
            name: (column.values - np.datetime64(0, "us")) / np.timedelta64(1, "s")
            for name, column in sample.columns.items()
            if column.values.dtype.kind == "M"
        }
        clocks = frozenset(times)
        if sample.time in sample.columns.keys() - clocks and not sample.columns[sample.time].is_text:
            times[sample.time] = _finite(sample.columns[sample.time].values)
        orders = [sample.rows, *(np.nan_to_num(time) for time in times.values())]
        categories, positions, classes = [], {}, _one_hot_classes(sample)
        for name, column in sample.columns.items():
            if name in times or name in classes:
                continue
            if name not in sample.position and (found := _categories(name, column, sample, orders)):
                categories.append(found)
            elif not column.is_text:
                positions[name] = _finite(column.values)
        if not any(each.are_batches for each in categories):
            categories = [
                replace(each, are_batches=_are_few_batches(each, orders[1:])) for each in categories
            ]
        times, positions = (
            {name: values for name, values in own.items() if _varies(values)} for own in (times, positions)
        )
        quantities = frozenset(
            name for name in positions if name not in sample.position and _is_quantity(name)
        )
        places = [name for name in sample.position or positions if name in positions.keys() - quantities]
        plane = tuple(places) if len(places) == 2 else ()
        order = None if _is_sorted_by_kind(sample) else sample.rows
        return cls(sample.weights, categories, times, clocks, positions, quantities, plane, order)

    @cached_property
    def batches(self) -> Categories | None:
        """The finest batches: the coils or the wafers."""
        batches = [each for each in self.categories if each.are_batches]
        return max(batches, key=lambda each: len(each.names), default=None)

    def units(self, but: str = "") -> list[np.ndarray]:
        """Each way in which rows may come together, so that they are not independent."""
        units = [each.codes for each in self.categories if each.are_batches and each.column != but]
        return units or self.time_blocks

    @cached_property
    def time_blocks(self) -> list[np.ndarray]:
        """Without a time, the order of the rows stands for it, as defects are mostly written as they come."""
        size = max(_LEAST_BLOCK, len(self.weights) // _TIME_BLOCKS)
        times = [*self.times.values()] or ([] if self.order is None else [self.order])
        return [np.argsort(np.argsort(time, kind="stable")) // size for time in times]

    @cached_property
    def is_part(self) -> bool:
        """Whether the plane is about as long as it is wide, in one unit, as a wafer is."""
        if len({name_and_unit(name)[1] for name in self.plane}) != 1:
            return False
        spans = [np.ptp(np.nanquantile(self.positions[name], [0.001, 0.999])) for name in self.plane]
        return bool(max(spans) < 1.1 * min(spans))


def _is_quantity(name: str) -> bool:
    """Whether a number is no place, as a speed or a plate's thickness is. A place has an axis or a unit."""
    words = set(re.split(r"[\W_\d]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    return not (words & _OF_A_PLACE or (name_and_unit(name)[1] and not words & _OF_A_SIZE))


def _is_sorted_by_kind(sample: ContextSample) -> bool:
    """Whether the cluster changes from row to row under half as often as in a random order."""
    clusters = sample.clusters[np.argsort(sample.rows)]
    by_chance = len(clusters) * (1 - np.square(np.bincount(clusters) / len(clusters)).sum())
    return bool(np.count_nonzero(np.diff(clusters)) < by_chance / 2)


def _one_hot_classes(sample: ContextSample) -> list[str]:
    """Three or more neighbouring flags of which each row has one set. They say what a defect is, not why."""
    run: list[str] = []
    found, total = [], np.zeros(len(sample.rows))
    for name, column in sample.columns.items():
        is_flag = not column.is_text and column.counted and np.isin(column.counted.names, (0, 1)).all()
        if not is_flag or name in sample.by or _NAMES_EQUIPMENT.match(name):
            run, total = [], 0 * total
        elif (total + column.values > 1).any():
            run, total = [name], column.values.astype(float)
        else:
            run, total = [*run, name], total + column.values
        if len(run) >= 3 and total.all():
            found += run
    return found


def _values_a_cluster(table: CrossTable) -> float:
    """Over how many values the median cluster is spread, by the inverse of Simpson's index."""
    sizes, squares = (np.bincount(table.codes[1], table.counts.astype(float) ** power) for power in (1, 2))
    return float(np.median(sizes[sizes > 0] ** 2 / squares[sizes > 0]))


def _are_few_batches(each: Categories, times: list[np.ndarray]) -> bool:
    """Whether its name says so, or its values come one after another, as one night's coils do."""
    if _NAMES_BATCHES.fullmatch(each.column):
        return True
    return len(each.names) >= LEAST_BATCHES and any(spread_within(t, each.codes) < _IN_TURN for t in times)


def _finite(values: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(values), values, np.nan)


def _varies(values: np.ndarray) -> bool:
    known = values[~np.isnan(values)]
    return len(known) > 0 and known.min() < known.max()


def _categories(
    name: str, column: Column, sample: ContextSample, orders: list[np.ndarray]
) -> Categories | None:
    """None for a quantity, and for a column that tells nothing: of one value, or of a new one in each row."""
    import pandas as pd

    if (counted := column.counted) is None or len(counted.names) < 2:
        return None
    names, is_few = counted.names, len(counted.names) <= FEW_VALUES
    are_batches = not is_few and _values_a_cluster(counted.table) >= _LEAST_SPREAD
    if not is_few and sample.sizes.sum() < _LEAST_BATCH * len(names):
        return None
    if column.is_text:
        return Categories(
            name, column.values, [each or "(blank)" for each in names], counted.table, are_batches
        )
    codes = pd.Index(names).get_indexer(column.values)
    low, high = float(np.nanmin(names)), float(np.nanmax(names))
    is_serial, is_named = low > _SERIAL * (high - low), name in sample.by or _NAMES_BATCHES.fullmatch(name)
    if is_few or is_serial or is_named or any(spread_within(o, codes) < _RUN**2 for o in orders):
        texts = [str(int(each)) if np.isfinite(each) else "(blank)" for each in names.tolist()]
        return Categories(name, codes, texts, counted.table, are_batches)
    return None


def spread_within(values: np.ndarray, codes: np.ndarray) -> float:
    """The variance within groups over the whole variance: 0 for what is constant in each, 1 for no link."""
    centred = values - values.mean()
    counts = np.bincount(codes)
    between = (np.bincount(codes, centred) ** 2 / np.maximum(counts, 1)).sum()
    total, freedom = np.square(centred).sum(), len(values) - np.count_nonzero(counts)
    return float((total - between) / freedom / (total / len(values))) if total and freedom else 1.0
