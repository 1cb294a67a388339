"""The tasks of one read: statistics are measured on blocks, and merged in a tree of fixed shape.

A scheduler spends about a millisecond on a task. So where blocks are many, a task takes several branches of
the tree. It merges them as separate tasks would, and the bits are the same.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from bigclust.data.block import Block, BlockCache
from bigclust.engine.reading import Reader, Unread, opened
from bigclust.engine.statistic import Statistic

FAN_IN = 8  # partial results that one task merges. It fixes the order of sums, and so their bits.
_BLOCKS_IN_A_TASK = (1, 8, 16, 32, 64)  # whole branches, of which a checkpoint's segment holds a whole number
_TASKS_FOR_A_THREAD = 5  # at least, so that few threads idle while the last tasks end
_CHEAP_TASKS = 2000  # Two seconds of the scheduler. Beyond that, idle threads cost less than more tasks.
_FEWEST_FOR_A_THREAD = 2  # With fewer, Dask sends them all to the worker that has their settings.

Statistics = Sequence[Statistic[Any]]
Partials = list[Any]  # one for each statistic


def blocks_in_a_task(blocks: int, threads: int) -> int:
    tasks = max(_FEWEST_FOR_A_THREAD * threads + 1, min(_TASKS_FOR_A_THREAD * threads, _CHEAP_TASKS))
    return max(span for span in _BLOCKS_IN_A_TASK if span <= max(1, blocks // tasks))


def in_a_tree(parts: Iterable[Any], merging: Callable[..., Any]) -> Any:
    level = _next_level(iter(parts), merging)
    return in_a_tree(level, merging) if level[1:] else level[0]


def _next_level(parts: Iterator[Any], merging: Callable[..., Any]) -> list[Any]:
    groups = iter(lambda: list(itertools.islice(parts, FAN_IN)), [])
    return [merging(*some) if some[1:] else some[0] for some in groups]


def measure(statistics: Statistics, block: Block | Unread, cache: BlockCache | None) -> Partials:
    """Tall chunks make large blocks. Slices of them keep what the statistics need for each row small."""
    parts = [[each.measure(part) for each in statistics] for part in opened(block, cache).slices()]
    return parts[0] if len(parts) == 1 else merge(statistics, *parts)


def measure_branches(
    statistics: Statistics, reader: Reader, edges: Sequence[int], *caches: BlockCache
) -> list[Partials]:
    """The blocks between these edges, merged in eights, or as one if they are a whole branch above that."""
    blocks = [Unread(reader, *span) for span in itertools.pairwise(edges)]
    parts = itertools.starmap(partial(measure, statistics), itertools.zip_longest(blocks, caches))
    branches = _next_level(parts, partial(merge, statistics))
    return [merge(statistics, *branches)] if len(branches) == FAN_IN else branches


def merge_branches(statistics: Statistics, *branches: list[Partials]) -> Partials:
    return in_a_tree(itertools.chain(*branches), partial(merge, statistics))


def merge(statistics: Statistics, *parts: Partials) -> Partials:
    return [statistic.merge(own) for statistic, own in zip(statistics, zip(*parts, strict=True), strict=True)]


def finish(statistics: Statistics, whole: Partials, which: int) -> Any:
    return statistics[which].finish(whole[which])
