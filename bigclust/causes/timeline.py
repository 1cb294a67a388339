"""When each cluster and class was first and last seen, and how many rows it had in each hour, day or week."""

from collections.abc import Sequence

import numpy as np

from bigclust.causes.axes import DAY, HOUR, moment
from bigclust.causes.context import Context
from bigclust.causes.effects import Groups
from bigclust.causes.sample import ContextSample
from bigclust.causes.summary import Timeline, Trend

_STEPS = (1, 10, 60, 600, HOUR, 6 * HOUR, DAY, 7 * DAY, 28 * DAY, 364 * DAY, 36_400 * DAY)
_MOST_STEPS = 62  # two months of days


def timeline_of(
    sample: ContextSample, context: Context, clusters: Groups, classes: Groups | None, names: Sequence[str]
) -> Timeline | None:
    if sample.time not in context.clocks or (times := context.times.get(sample.time)) is None:
        return None
    # A clock that was never set must not squeeze the month into one step.
    low, high = np.nanquantile(times, [0.01, 0.99])
    usual = (times >= 2 * low - high) & (times <= 2 * high - low)
    low, high = times[usual].min(), times[usual].max()
    step = next(step for step in _STEPS if high // step - low // step < _MOST_STEPS or step == _STEPS[-1])
    start, count = low // step * step, int(high // step - low // step) + 1
    bins = np.where(usual, (times - start) // step, -1).astype(int)
    counts = clusters.table(bins, count).round().astype(int).tolist()
    trends = [
        Trend(cluster=at, first=moment(first // 10**6), last=moment(last // 10**6), counts=counts[at])
        for at, (first, last) in enumerate(sample.seen.tolist())
        if first <= last
    ]
    if classes:
        counts = classes.table(bins, count).round().astype(int).tolist()
        for at, name in enumerate(names):
            if len(own := times[(classes.codes == at) & ~np.isnan(times)]):
                trends.append(
                    Trend(class_=name, first=moment(own.min()), last=moment(own.max()), counts=counts[at])
                )
    return Timeline(column=sample.time, start=moment(start), step=step, trends=trends)
