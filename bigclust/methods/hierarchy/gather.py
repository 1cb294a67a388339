"""Bringing rows together on one worker, for the part of a hierarchy that is built in memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bigclust.data.block import Block
from bigclust.data.source import in_memory
from bigclust.engine.executor import Executor, Held
from bigclust.engine.progress import Watcher, watched_by
from bigclust.engine.rows import Rows
from bigclust.engine.sampling import RowSample
from bigclust.engine.statistic import Collection, Statistic

EXACT_ROWS = 50_000  # The time is quadratic: seconds at this size.
EXACT_BYTES = 64 << 20  # The rows are gathered on one worker, and saved in the model.
ALWAYS_EXACT = 2048  # rows: no more than there would be micro-clusters
TAG = "tag"


def exact_limit(row_bytes: int) -> int:
    """The most rows that get an exact tree by default."""
    return max(ALWAYS_EXACT, min(EXACT_ROWS, EXACT_BYTES // row_bytes))


@dataclass
class Gathered(RowSample):
    weights: np.ndarray


class Gather(Collection[Gathered]):
    """The rows that have weight: a random share of them and, where there are tags, all that are tagged."""

    def __init__(self, share: float = 1, seed: int = 0) -> None:
        self.share, self.seed = share, seed

    def pick(self, block: Block) -> Gathered:
        weights = block.weigh(np.ones(len(block)))
        wanted = (block.uniform(self.seed, "hierarchy") <= self.share) | block.columns.get(TAG, False)
        chosen = np.flatnonzero(wanted & (weights > 0))
        return Gathered(block.rows[chosen], block.values.take(chosen, axis=0), weights[chosen])


def hold_tagged(rows: Rows, stage: str, tags: np.ndarray, statistics: Sequence[Statistic[Any]]) -> list[Held]:
    """One read in which each row comes with its entry of `tags`."""
    tagged = Rows(rows.source, rows.preparation, {TAG: in_memory(tags)}, rows.executor, keep=False)
    held = tagged.hold(stage, statistics)
    rows.reads += tagged.reads
    return held


def gather_these(rows: Rows, numbers: np.ndarray, others: int = 0, seed: int = 0) -> Held:
    """The rows with these numbers, and about so many others."""
    tags = np.zeros(rows.n_rows, bool)
    tags[numbers] = True
    return hold_tagged(rows, "gathering", tags, [Gather(others / rows.n_rows, seed)])[0]


def on_a_worker(rows: Rows, stage: str, function: Callable[..., Any], *arguments: Any) -> Any:
    """One long task, whose own steps report no progress."""
    executor = rows.executor if rows.executor.remote else Executor()
    return executor.map(stage, _quietly, [(function, *arguments)])[0]


def _quietly(function: Callable[..., Any], *arguments: Any) -> Any:
    with watched_by(Watcher()):
        return function(*arguments)
