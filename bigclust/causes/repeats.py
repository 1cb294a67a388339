"""Defects that repeat at a fixed distance within a batch, as the marks of a damaged roll do.

The gaps between a kind's neighbouring defects are looked through for a narrow peak. Whether the kind has
more such neighbours than other defects do is then tested like any other pattern.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from bigclust.causes.context import Categories
from bigclust.causes.summary import Pattern
from bigclust.causes.words import amount, values_of

_LAGS = 3  # Up to two stray defects may lie between two marks.
_STEP = 0.005  # the width of a bin of log gaps
_WIDTHS = (2, 8)  # of a peak, in bins: 1% for a good encoder, 4% for a strip that slips
_MULTIPLES, _MOST_MULTIPLES = 4, 48  # Marks may be missed, and a sample holds only some of the rest.
_MOST_DIVISOR = 12  # Where few marks are seen, the tallest peak may be a multiple of the period.
_LEAST_PAIRS, _LEAST_PEAK = 12, 2.0  # pairs in a peak, and its height over the ground beside it
_PERIODS = 3  # rolls for one kind


@dataclass(frozen=True)
class Period:
    length: float
    error: float  # standard
    tolerance: float  # how far a gap may be from a multiple


@dataclass(frozen=True, eq=False)
class Track:
    """Rows in the order of their batch and their position in it."""

    column: str
    values: np.ndarray
    batches: Categories | None

    @cached_property
    def _order(self) -> np.ndarray:
        known = np.flatnonzero(~np.isnan(self.values))
        return known[np.argsort(self._places[known], kind="stable")]

    @cached_property
    def _span(self) -> float:
        return float(np.nanmax(self.values) - np.nanmin(self.values))

    @cached_property
    def _places(self) -> np.ndarray:
        """The batches end to end, too far apart for any period."""
        return (
            self.values
            - np.nanmin(self.values)
            + (self.batches.codes * 4.0 * self._span if self.batches else 0)
        )

    @cached_property
    def _resolution(self) -> float:
        """The step to which positions are rounded. It is no period."""
        steps = np.diff(np.unique(self.values[self._order]))
        return float(np.quantile(steps, 0.1, method="lower"))

    def periods(
        self, own: np.ndarray, weight: float, log_alpha: float
    ) -> Iterator[tuple[Pattern, np.ndarray]]:
        """Each period of these rows, with 1 for every row of any kind that has a neighbour at it.

        Each of the rows stands for `weight` rows of the data.
        """
        reach = min(round(_MULTIPLES * weight), _MOST_MULTIPLES)
        rows = self._order[own[self._order]]
        for _ in range(_PERIODS):
            places = self._places[rows]
            places = places[np.diff(places, prepend=-np.inf) > 0]
            gaps = np.concatenate([places[lag:] - places[:-lag] for lag in range(1, _LAGS + 1)])
            period = find_period(gaps[gaps <= self._span], self._resolution, log_alpha)
            if period is None:
                return
            repeats = self._has_neighbour(rows, period, reach)
            inside = np.full(len(own), np.nan, np.float32)
            inside[self._order] = self._has_neighbour(self._order, period, reach)
            yield self._pattern(period, rows[repeats], rows), inside
            rows = rows[~repeats]

    def _has_neighbour(self, rows: np.ndarray, period: Period, reach: int) -> np.ndarray:
        places, found = self._places[rows], np.zeros(len(rows), bool)
        for multiple in range(1, reach + 1):
            due = places + multiple * period.length
            at = np.searchsorted(places, due - period.tolerance).clip(max=len(places) - 1)
            hit = np.abs(places[at] - due) <= period.tolerance
            found[hit] = found[at[hit]] = True
        return found

    def _pattern(self, period: Period, repeating: np.ndarray, rows: np.ndarray) -> Pattern:
        lead, values = f"repeats every {amount(period.length, self.column, 4)} of {self.column}", None
        if self.batches:
            counts, totals = (
                np.bincount(self.batches.codes[r], minlength=len(self.batches.names))
                for r in (repeating, rows)
            )
            # Three rows, and a good part of the batch's: pairs at any distance occur by chance.
            seen = np.flatnonzero((counts >= 3) & (counts >= totals / 4))
            values = [self.batches.names[at] for at in seen[np.argsort(-counts[seen], kind="stable")]]
            lead += f", in {values_of(len(values), self.batches.column)}" if values else ""
        interval = (period.length - 1.96 * period.error, period.length + 1.96 * period.error)
        return Pattern(
            kind="period",
            column=self.column,
            shape="repeat",
            lead=lead,
            values_=values,
            period=period.length,
            period_interval=interval,
        )


def find_period(gaps: np.ndarray, resolution: float, log_alpha: float) -> Period | None:
    """The shortest gap that is far commoner than those beside it, and whose multiples are common too."""
    # Spread over the step of rounding, gaps on a grid make no peaks.
    blurred = gaps + resolution * (np.random.default_rng(0).random(len(gaps)) - 0.5)
    logs = np.log(blurred[blurred > 2.5 * resolution])
    if len(logs) < _LEAST_PAIRS:
        return None
    margin = 4 * max(_WIDTHS)
    origin = logs.min() - margin * _STEP
    sums = np.pad(np.bincount(((logs - origin) / _STEP).astype(int)), margin).cumsum()[margin - 1 :]
    peaks = []
    for width in _WIDTHS:
        starts = np.arange(3 * width, len(sums) - 4 * width)
        counts = sums[starts + width] - sums[starts]
        below, above = (sums[starts + at + 2 * width] - sums[starts + at] for at in (-3 * width, 2 * width))
        ground = np.maximum(below, above)
        high = np.flatnonzero((counts >= _LEAST_PAIRS) & (counts > _LEAST_PEAK * ground / 2))
        # The peak is a third of its own width and one side's: a binomial tail.
        chances = special.betainc(counts[high], ground[high] + 1, 1 / 3)
        for at in high[chances < np.exp(log_alpha) / (len(_WIDTHS) * len(starts))]:
            peaks.append(
                (np.exp(origin + (starts[at] + width / 2) * _STEP), counts[at] - ground[at] / 2, width)
            )
    if not peaks:
        return None
    tallest = max(excess for _, excess, _ in peaks)
    shortest = min(gap for gap, excess, _ in peaks if excess >= tallest / 3)
    gap, _, width = max(
        (p for p in peaks if abs(p[0] / shortest - 1) < 0.05), key=lambda peak: peak[1] / peak[2] ** 0.5
    )
    period = _refined(gaps, gap, max(gap * width * _STEP, resolution / 2), resolution)
    return period and _fundamental(gaps, period, resolution)


def _fundamental(gaps: np.ndarray, period: Period, resolution: float) -> Period:
    """The least whole fraction of the period whose own multiples are about as common as the period's."""
    gaps = gaps[gaps < (_MULTIPLES + 0.5) * period.length]

    def hits(length: float, divisor: int, offset: float = 0) -> int:
        steps = np.rint(gaps / length - offset).astype(int)
        is_own = (steps > 0) & (np.gcd(steps, divisor) == 1)
        return int(np.sum(is_own & (np.abs(gaps - (steps + offset) * length) <= period.tolerance)))

    for divisor in range(_MOST_DIVISOR, 1, -1):
        length = period.length / divisor
        teeth = np.count_nonzero(np.gcd(np.arange(divisor), divisor) == 1)
        found, by_chance = hits(length, divisor), hits(length, divisor, 0.37)  # at no simple fraction
        if length > 2.5 * resolution and found > max(3 * by_chance, teeth * hits(period.length, 1) / 3):
            return Period(length, period.error / divisor, period.tolerance)
    return period


def _refined(gaps: np.ndarray, length: float, tolerance: float, resolution: float) -> Period | None:
    """Least squares on the gaps near multiples. None if only one gap recurs, as between two lanes."""
    for most in (1, 2, _MULTIPLES, _MULTIPLES):
        multiples = np.rint(gaps / length)
        near = (multiples >= 1) & (multiples <= most) & (np.abs(gaps - multiples * length) <= tolerance)
        if near.sum() < _LEAST_PAIRS / 2:
            return None
        steps = multiples[near]
        length = float(gaps[near] @ steps / (steps @ steps))
        scatter = float(np.std(gaps[near] - steps * length))
        tolerance = min(0.05 * length, max(3 * scatter, resolution / 2, 1e-6 * length))
    if np.mean(steps > 1) < 0.25:
        return None
    # Each mark is in several pairs, which are not independent.
    return Period(length, scatter * np.sqrt(2 * _LAGS / (steps @ steps)), tolerance)
