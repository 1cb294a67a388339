"""The lines along which ranges are sought, and put into words: time, its cycles, and positions."""

import calendar
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bigclust.causes.context import Context
from bigclust.causes.summary import Pattern, Range
from bigclust.causes.words import amount, to_the_minute
from bigclust.text import figure, percent

HOUR, DAY = 3600, 86_400
_MOST_BINS, _LEAST_BINS, _BIN_ROWS = 256, 8, 20  # A month in steps of under three hours.
_LEAST_CYCLES = 3  # With fewer, a cycle cannot be told from a burst.
_END = 0.02  # A range within this share of an end reaches it.
_LANE = 0.15  # of the width; a wider range is called a band
_NEW = 0.98  # of a kind's rows after a step. The rest may be strays from other kinds.
_LEAST_BATCH_ROWS = 20  # to tell a batch's width within about a tenth
_WIDTHS_DIFFER = 1.15  # between the quartiles of the batches' widths


def moment(seconds: float) -> str:
    return str(np.datetime64(int(seconds), "s"))


def quantile_bins(values: np.ndarray) -> tuple[np.ndarray, int]:
    """Bins of about equal counts, which a wild value cannot stretch. Missing values are in bin -1."""
    known = np.sort(values[~np.isnan(values)])
    count = int(np.clip(len(known) // _BIN_ROWS, _LEAST_BINS, _MOST_BINS))
    edges = np.unique(known[np.arange(count) * len(known) // count])
    return np.where(np.isnan(values), -1, np.searchsorted(edges, values, "right") - 1), len(edges)


def _ends(chosen: np.ndarray) -> tuple[int, int]:
    """The first bin of a run that may wrap around, and its last."""
    return int((chosen & ~np.roll(chosen, 1)).argmax()), int((chosen & ~np.roll(chosen, -1)).argmax())


@dataclass(frozen=True, eq=False)
class ScanAxis:
    columns: tuple[str, ...]
    values: np.ndarray
    bins: np.ndarray
    n_bins: int
    wraps: ClassVar[bool] = True

    def admits(self, chosen: np.ndarray) -> bool:
        return True

    def describe(self, chosen: np.ndarray, rows: np.ndarray, share: float) -> Pattern:
        """From the range's bins, the mask of the kind's rows in it, and their share of the kind."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Time(ScanAxis):
    is_clock: bool = True  # or else a plain number, such as the hours since a campaign began
    wraps = False

    def describe(self, chosen: np.ndarray, rows: np.ndarray, share: float) -> Pattern:
        ends = self.values[rows].min(), self.values[rows].max()
        start, end = (moment(each) if self.is_clock else f"{each:.10g}" for each in ends)
        since, until = (to_the_minute(t) if self.is_clock else f"{self.columns[0]} {t}" for t in (start, end))
        first, last = _ends(chosen)
        is_lasting = last + 1 >= (1 - _END) * self.n_bins
        if is_lasting and share >= _NEW:
            shape, lead = "new", f"is new since {since}"
        elif is_lasting:
            shape, lead = "rise", f"has been commoner since {since}"
        elif first <= _END * self.n_bins:
            shape, lead = "fall", f"was commoner until {until}"
        else:
            shape, lead = "burst", f"came in a burst from {since} to {until}"
        return Pattern(kind="time", column=self.columns[0], shape=shape, lead=lead, start=start, end=end)

    def when(self, chosen: np.ndarray) -> str:
        """A range of bins in words. It may wrap around, as the night does in one day's rows."""
        first, last = _ends(chosen)
        start, end = self.values[self.bins == first].min(), self.values[self.bins == last].max()
        since, until = (self._in_words(each) for each in (start, end))
        return f"from {since} to {until}" if first <= last else f"until {until} and from {since}"

    def _in_words(self, time: float) -> str:
        if not self.is_clock:
            return f"{self.columns[0]} {time:.10g}"
        day, _, minute = to_the_minute(moment(time)).partition(" ")
        return minute if np.nanmax(self.values) - np.nanmin(self.values) <= DAY else f"{day} {minute}"


class HourOfDay(ScanAxis):
    def describe(self, chosen: np.ndarray, rows: np.ndarray, share: float) -> Pattern:
        first, last = _ends(chosen)
        start, end = f"{first:02}:00", f"{(last + 1) % 24:02}:00"
        night = " at night," if chosen[2] and not chosen[8:20].any() else ""
        lead = f"comes{night} from {start} to {end} each day"
        return Pattern(kind="time", column=self.columns[0], shape="daily", lead=lead, start=start, end=end)


class Weekday(ScanAxis):
    def describe(self, chosen: np.ndarray, rows: np.ndarray, share: float) -> Pattern:
        start, end = (calendar.day_name[at] for at in _ends(chosen))
        lead = f"comes on {start}s" if start == end else f"comes from {start} to {end} each week"
        return Pattern(kind="time", column=self.columns[0], shape="weekly", lead=lead, start=start, end=end)


@dataclass(frozen=True, eq=False)
class Position(ScanAxis):
    """A range that wraps around is both edges. With `shares`, the bins are of each batch's own width."""

    shares: np.ndarray | None = None
    batches: str = ""

    def admits(self, chosen: np.ndarray) -> bool:
        return not (chosen[0] and chosen[-1]) or self._width(~chosen) >= 0.5

    @property
    def _scale(self) -> np.ndarray:
        return self.values if self.shares is None else self.shares

    def _width(self, run: np.ndarray) -> float:
        """As a share of the whole range. Bins do not tell it, as they are narrow where rows are many."""
        own = self._scale[np.append(run, False)[self.bins]]
        return (
            float(np.ptp(own) / (np.ptp(np.nanquantile(self._scale, [0.001, 0.999])) or 1)) if len(own) else 0
        )

    def describe(self, chosen: np.ndarray, rows: np.ndarray, share: float) -> Pattern:
        name, (first, last) = self.columns[0], _ends(chosen)
        start, stop = self._scale[self.bins == first].min(), self._scale[self.bins == last].max()
        if first > last:
            shape, near = "edges", rows & (self.bins <= last)
            rows = near if near.any() else rows
            lead = f"lies at both ends of {name}, up to {amount(stop, name)} and from {amount(start, name)}"
            if self.shares is not None:
                margin = percent(max(stop, 1 - start))
                lead = f"lies at both edges, in the outer {margin} of each {self.batches}'s {name}"
        else:
            shape = "edge" if chosen[0] or chosen[-1] else "lane"
            place = "in a lane" if self._width(chosen) < _LANE else "in a band"
            place = "at one edge" if shape == "edge" else place
            lead = f"lies {place}, at {figure(start)} to {amount(stop, name)} of {name}"
            if self.shares is not None:
                lead = f"lies {place}, at {percent(start)} to {percent(stop)} of each {self.batches}'s {name}"
        low, high = float(self.values[rows].min()), float(self.values[rows].max())
        return Pattern(kind="position", column=name, shape=shape, lead=lead, low=low, high=high)


class Quantity(ScanAxis):
    wraps = False

    def describe(self, chosen: np.ndarray, rows: np.ndarray, share: float) -> Pattern:
        name, low, high = self.columns[0], float(self.values[rows].min()), float(self.values[rows].max())
        lead = f"goes with {name} from {figure(low)} to {figure(high)}"
        return Pattern(kind="position", column=name, shape="range", lead=lead, low=low, high=high)


class Radius(ScanAxis):
    wraps = False

    def describe(self, chosen: np.ndarray, rows: np.ndarray, share: float) -> Pattern:
        low, high = float(self.values[rows].min()), float(self.values[rows].max())
        inner, outer = (amount(radius, self.columns[0]) for radius in (low, high))
        if chosen[0]:
            shape, lead = "centre", f"lies within {outer} of the centre"
        elif chosen[-1]:
            shape, lead = "rim", f"lies at the rim, {inner} or more from the centre"
        else:
            shape, lead = "ring", f"lies in a ring, {figure(low)} to {outer} from the centre"
        return Pattern(
            kind="position", column=",".join(self.columns), shape=shape, lead=lead, low=low, high=high
        )


def zone(x: ScanAxis, y: ScanAxis, rows: np.ndarray, share: float) -> Pattern:
    along, across = (
        Range(column=a.columns[0], low=a.values[rows].min(), high=a.values[rows].max()) for a in (x, y)
    )
    sides = [
        f"{side.column} {figure(side.low)} to {amount(side.high, side.column)}" for side in (along, across)
    ]
    lead = f"lies in a zone, at {sides[0]} and {sides[1]}"
    return Pattern(kind="position", shape="zone", lead=lead, across=across, **vars(along))


def axes_of(context: Context) -> Iterator[ScanAxis]:
    for name, times in context.times.items():
        yield Time((name,), times, *quantile_bins(times), name in context.clocks)
        if name not in context.clocks:
            continue
        days = np.ptp(np.nanquantile(times, [0.01, 0.99])) / DAY
        # 1970 began on a Thursday.
        for cycle, length, steps, count in (
            (HourOfDay, 1, times // HOUR, 24),
            (Weekday, 7, times // DAY + 3, 7),
        ):
            if days >= length * _LEAST_CYCLES and _cycles_seen(steps, count) >= _LEAST_CYCLES:
                yield cycle((name,), times, np.nan_to_num(steps % count, nan=-1).astype(int), count)
    for name, values in context.positions.items():
        if name in context.quantities:
            yield Quantity((name,), values, *quantile_bins(values))
            continue
        yield Position((name,), values, *quantile_bins(values))
        if (
            context.batches
            and not context.is_part
            and (shares := shares_of_batches(values, context.batches.codes)) is not None
        ):
            yield Position((name,), values, *quantile_bins(shares), shares, context.batches.column)
    if context.is_part:
        x, y = (context.positions[name] for name in context.plane)
        radii = np.hypot(*(side - np.nanquantile(side, [0.001, 0.999]).mean() for side in (x, y)))
        if not np.isnan(radii).all():
            yield Radius(context.plane, radii, *quantile_bins(radii))


def _cycles_seen(steps: np.ndarray, count: int) -> float:
    """How often the median row's hour or weekday has rows. A few short runs span weeks, and repeat none."""
    seen, rows = np.unique(steps[~np.isnan(steps)].astype(int), return_counts=True)
    return float(np.median(np.bincount(seen % count)[seen % count].repeat(rows)))


def shares_of_batches(values: np.ndarray, batches: np.ndarray) -> np.ndarray | None:
    """Positions from 0 to 1 in each batch's own range, if that differs as strips' widths do."""
    counts = np.bincount(batches)
    low, high = np.full(len(counts), np.nan), np.full(len(counts), np.nan)
    np.fmin.at(low, batches, values)
    np.fmax.at(high, batches, values)
    is_told = (counts >= _LEAST_BATCH_ROWS) & (high > low)
    if is_told[batches].mean() < 0.8:
        return None
    narrow, wide = np.quantile((high - low)[is_told], [0.25, 0.75])
    if wide < _WIDTHS_DIFFER * narrow:
        return None
    # n rows leave about 1/(n+1) of the range free at each end, so a common start is taken where there is one.
    if np.median(low[is_told] - np.nanmin(low)) < 0.1 * narrow:
        low[:] = np.nanmin(low)
    return (values - low[batches]) / np.where(is_told, high - low, np.nan)[batches]
