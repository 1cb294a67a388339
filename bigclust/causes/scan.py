"""For each group, the values, range or zone that holds most of it beyond its share: a scan statistic."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from bigclust.causes.axes import ScanAxis, Time, zone
from bigclust.causes.context import Categories
from bigclust.causes.effects import Groups, log_likelihood_ratio, stands_out
from bigclust.causes.serial import log_p_of_range
from bigclust.causes.summary import Pattern
from bigclust.causes.words import values_of

_RANGES = 3  # on one axis, such as three bursts
_ZONE_BINS = 24  # a side. Finer cells would hold too few rows.
_STARTS = (
    (1.4, 0.7),
    (6.0, 0.8),
)  # Rates inside and outside, from which a wide and a narrow range are sought.
_STEPS = 3
_USUAL = 0.8  # Values that more of the other defects have too, as a rare flag's 0, point at nothing.
_MOST_NAMED = 3  # values in a sentence
_FILLS = 0.75  # of a range of time, and of the batches. On parallel lines, their ends are ragged.
_PLAINER = 1.05  # "Camera 3" is put before the band that it sees, unless the band fits clearly better.


@dataclass(frozen=True)
class Candidate:
    """A pattern that stands out, before it is tested with batches as the units."""

    group: int
    columns: tuple[str, ...]
    merit: float  # for ranking: the log-likelihood ratio, if rows were independent and none was unknown
    choices: float  # the logarithm of the number of patterns from which it was picked
    inside: Callable[[], np.ndarray]  # for each row 1, 0, or NaN if it is unknown
    describe: Callable[[np.ndarray, float], Pattern]  # from the group's rows inside, and their share
    log_p: float | None = None  # of a range of time, allowing for serial correlation


def _evidence(
    groups: Groups, inside: np.ndarray, own: np.ndarray, others_inside: np.ndarray, others: np.ndarray
) -> np.ndarray:
    weight, others_weight = groups.design_weights.reshape(2, -1, *[1] * (inside.ndim - 1))
    return log_likelihood_ratio(
        inside / weight,
        (own - inside) / weight,
        others_inside / others_weight,
        (others - others_inside) / others_weight,
    )


def _rows_in(bins: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return np.append(chosen.astype(np.float32), np.nan)[bins]


def values_pattern(column: str, values: list[str], shape: str = "values") -> Pattern:
    if len(values) == 1:
        lead = f"goes with {column} {values[0]}"
    elif len(values) <= _MOST_NAMED:
        lead = f"goes with {column} {', '.join(values[:-1])} and {values[-1]}"
    else:
        lead = f"goes with {values_of(len(values), column)}, such as {values[0]}"
    return Pattern(kind="value", column=column, shape=shape, lead=lead, values_=values)


def batches_pattern(
    batches: Categories, members: np.ndarray, axes: Sequence[ScanAxis], weights: np.ndarray
) -> Pattern:
    """Batches that fill a range of time are told by it, which says more than their names do."""
    pattern = values_pattern(batches.column, [batches.names[at] for at in members], "batches")
    if len(members) <= _MOST_NAMED:
        return pattern
    is_member = np.isin(batches.codes, members)
    for axis in (each for each in axes if isinstance(each, Time)):
        own, rest = (
            np.bincount(axis.bins + 1, weights * rows, axis.n_bins + 1)[1:]
            for rows in (is_member, ~is_member)
        )
        chosen = best_runs((own - rest)[None], wraps=True)[0]
        if 0 < chosen.mean() < 1 and own @ chosen >= _FILLS * max(own.sum(), (own + rest) @ chosen):
            count = values_of(len(members), batches.column)
            return replace(pattern, lead=f"was commoner {axis.when(chosen)}, in {count}")
    return pattern


def scan_values(groups: Groups, each: Categories, needed: float) -> Iterator[Candidate]:
    """The best set is among those that take the values in the order of the group's share of them."""
    count = len(each.names)
    table = groups.table(each.codes, count)
    others = table.sum(axis=0) - table
    order = np.argsort(-table / np.maximum(table + others, 1e-9), axis=1, kind="stable")
    own, rest = (np.take_along_axis(side, order, 1).cumsum(axis=1) for side in (table, others))
    evidence = _evidence(groups, own, own[:, -1:], rest, rest[:, -1:])[:, :-1]
    sizes = np.arange(1, count)
    choices = np.log(special.comb(count, sizes) * (count - 1))
    for group, best in enumerate((evidence - choices).argmax(axis=1)):
        values = order[group, : best + 1]
        chosen = np.isin(np.arange(count), values)
        is_likely = evidence[group, best] - choices[best] > needed
        is_telling = rest[group, best] <= _USUAL * rest[group, -1]
        if is_likely and is_telling and stands_out(group, table @ chosen, groups.sizes):
            pattern = values_pattern(each.column, [each.names[at] for at in values])
            inside = partial(_rows_in, each.codes, chosen)
            describe = partial(lambda pattern, *_: pattern, pattern)
            merit = _PLAINER * evidence[group, best]
            yield Candidate(group, (each.column,), merit, choices[best], inside, describe)


def best_runs(scores: np.ndarray, wraps: bool) -> np.ndarray:
    """In each row, the mask of the consecutive entries with the greatest sum (Kadane's algorithm)."""
    sums = np.pad(scores.cumsum(axis=1), ((0, 0), (1, 0)))
    stop = (sums - np.minimum.accumulate(sums, axis=1)).argmax(axis=1)[:, None]
    places = np.arange(sums.shape[1])
    start = np.where(places <= stop, sums, np.inf).argmin(axis=1)[:, None]
    run = (start <= places[:-1]) & (places[:-1] < stop)
    if not wraps:
        return run
    around = ~best_runs(-scores, False)
    return np.where(((scores * around).sum(axis=1) > (scores * run).sum(axis=1))[:, None], around, run)


def _fit(
    groups: Groups, table: np.ndarray, others: np.ndarray, best: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's bins and their evidence, by fitting the two rates and the bins in turn."""
    own, rest = table.sum(axis=1), others.sum(axis=1)
    expected = others * (own / np.maximum(rest, 1e-9))[:, None]
    found, most = np.zeros(table.shape, bool), np.zeros(len(table))
    for rates in _STARTS:
        high, low = (np.full((len(table), 1), rate) for rate in rates)
        for _ in range(_STEPS):
            # The small cost keeps empty bins off a range's ends.
            chosen = best(table * np.log(high / low) - expected * (high - low) - 1e-6)
            inside, due = (table * chosen).sum(axis=1), (expected * chosen).sum(axis=1)
            evidence = _evidence(groups, inside, own, (others * chosen).sum(axis=1), rest)
            found[evidence > most] = chosen[evidence > most]
            most = np.maximum(most, evidence)
            low = ((own - inside + 0.5) / (own - due + 0.5))[:, None]
            high = np.maximum(((inside + 0.5) / (due + 0.5))[:, None], 1.1 * low)
    return found, most


def scan_ranges(groups: Groups, axis: ScanAxis, needed: float, has_batches: bool) -> Iterator[Candidate]:
    """After the best range, the next is sought in the bins that are left."""
    table = groups.table(axis.bins, axis.n_bins)
    others, totals = table.sum(axis=0) - table, table.sum(axis=1)
    choices = np.log(axis.n_bins**2 if axis.wraps else axis.n_bins**2 / 2)
    left = np.ones(table.shape, bool)

    def best(scores: np.ndarray) -> np.ndarray:
        return (
            best_runs(np.where(left, scores, -np.abs(scores).sum(axis=1, keepdims=True) - 1), axis.wraps)
            & left
        )

    ranges, taken = [], np.zeros(table.shape, bool)
    for _ in range(_RANGES):
        chosen, evidence = _fit(groups, table * left, others * left, best)
        likely = np.flatnonzero(evidence - choices > needed)
        for group in likely.tolist():
            if axis.admits(chosen[group]) and stands_out(group, table @ chosen[group], totals):
                ranges.append((group, chosen[group], evidence[group] * groups.sizes[group] / totals[group]))
                if has_batches:  # Without batches to test them by, the other ranges may be ordinary highs.
                    taken[group] |= chosen[group]
        if not len(likely):
            break
        left &= ~chosen
    for group, bins, merit in ranges:
        log_p = None
        if isinstance(axis, Time):
            own, rest = np.array([table[group], others[group]]) / groups.design_weights[:, [group]]
            log_p = log_p_of_range(own, rest, bins, ~(taken[group] | bins))
        inside, describe = partial(_rows_in, axis.bins, bins), partial(axis.describe, bins)
        yield Candidate(group, axis.columns, merit, choices, inside, describe, log_p)


def scan_zones(groups: Groups, x: ScanAxis, y: ScanAxis, needed: float) -> Iterator[Candidate]:
    """Rectangles, by fitting their two sides in turn."""
    side = min(_ZONE_BINS, x.n_bins, y.n_bins)
    across, up = (axis.bins * side // axis.n_bins for axis in (x, y))
    bins = np.where((across < 0) | (up < 0), -1, across * side + up)
    table = groups.table(bins, side * side)

    def best(scores: np.ndarray) -> np.ndarray:
        grid = scores.reshape(-1, side, side)
        ys = best_runs(grid.clip(0).sum(axis=1) - grid.clip(0).sum(axis=1).mean(axis=1, keepdims=True), False)
        for _ in range(_STEPS):
            xs = best_runs((grid * ys[:, None, :]).sum(axis=2), False)
            ys = best_runs((grid * xs[:, :, None]).sum(axis=1), False)
        return (xs[:, :, None] & ys[:, None, :]).reshape(scores.shape)

    chosen, evidence = _fit(groups, table, table.sum(axis=0) - table, best)
    choices = 2 * np.log(side**2 / 2)
    for group in np.flatnonzero(evidence - choices > needed).tolist():
        grid = chosen[group].reshape(side, side)
        is_band = max(grid.any(axis=0).mean(), grid.any(axis=1).mean()) > 0.8
        if not is_band and stands_out(group, table @ chosen[group], table.sum(axis=1)):
            inside = partial(_rows_in, bins, chosen[group])
            yield Candidate(
                group, (*x.columns, *y.columns), evidence[group], choices, inside, partial(zone, x, y)
            )
