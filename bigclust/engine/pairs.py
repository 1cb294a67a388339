"""Work that is quadratic by nature: every row is compared with every block, in bounded batches of tasks."""

import functools
import itertools
import time
from abc import ABC, abstractmethod
from typing import Any

from bigclust.data.block import Block
from bigclust.data.source import even_edges
from bigclust.engine.checkpoints import Bookmark
from bigclust.engine.executor import Held
from bigclust.engine.progress import Watcher, duration, watched_by, watcher
from bigclust.engine.rows import Rows, opened
from bigclust.engine.statistic import Partial, Reduction

_WORTH_A_WARNING = 60  # seconds
_BLOCKS_IN_A_GRAPH = 4  # Every worker holds them all at once.


class PairStatistic(Reduction[Partial], ABC):
    """A block nested loop: pieces of blocks are the queries, and each block in turn updates their states."""

    piece_rows = 2048
    pieces_per_thread = 8

    @abstractmethod
    def prepare_queries(self, piece: Block) -> Any:
        """The piece, in the form that `update` wants."""

    @abstractmethod
    def prepare_block(self, block: Block) -> Any:
        """The block, in the form that `update` wants. All the pieces of a batch share it."""

    @abstractmethod
    def update(self, piece: Any, block: Any, state: Any) -> Any:
        """The new state. Before the first block it is None."""

    @abstractmethod
    def finalise(self, piece: Any, state: Any) -> Partial:
        """What the piece has found, after the last block."""


def reduce_pairs(rows: Rows, stage: str, statistic: PairStatistic[Any]) -> Any:
    executor, watching, began = rows.executor, watcher(), time.monotonic()
    pieces = [
        (number, int(start), int(stop))
        for number in range(rows.n_blocks)
        for edges in [even_edges(rows.edges[number], rows.edges[number + 1], statistic.piece_rows)]
        for start, stop in itertools.pairwise(edges)
    ]
    bookmark, warned = Bookmark(rows, statistic), False
    resumed, saved = bookmark.last(otherwise=(0, None))
    first, so_far = resumed, [] if saved is None else executor.put([saved])
    prepared: list[Held] = []
    watching.advance(stage, 0)
    with watched_by(Watcher()):
        while first < len(pieces):
            some = pieces[first : first + statistic.pieces_per_thread * executor.count_threads()]
            queries = _query_pieces(rows, stage, statistic, some)
            states = [None] * len(some)
            for low in range(0, rows.n_blocks, _BLOCKS_IN_A_GRAPH):
                numbers = range(low, min(low + _BLOCKS_IN_A_GRAPH, rows.n_blocks))
                states, prepared = _updated_states(rows, stage, statistic, queries, states, numbers, prepared)
                done = (first - resumed + len(some) * numbers.stop / rows.n_blocks) / (len(pieces) - resumed)
                watching.advance(stage, done)
                if not warned and (spent := time.monotonic() - began) > 3 and spent / done > _WORTH_A_WARNING:
                    watching.say(f"The stage '{stage}' will take about {duration(spent / done)}.")
                    warned = True
            graph, first = executor.graph(stage), first + len(some)
            shared = graph.share(statistic)
            parts = graph.add_each(
                "finalise", _finalise, [(shared, *pair) for pair in zip(queries, states, strict=True)]
            )
            so_far = executor.run(graph, [graph.add("merge", _merge, shared, *so_far, *parts)])
            if bookmark.is_due(final=first == len(pieces)):
                bookmark.reached((first, *executor.fetch(so_far)), final=True)
        return executor.map(stage, statistic.finish, [tuple(so_far)])[0]


def _query_pieces(
    rows: Rows, stage: str, statistic: PairStatistic[Any], pieces: list[tuple[int, int, int]]
) -> list[Any]:
    graph = rows.executor.graph(stage)
    shared, numbers = graph.share(statistic), sorted({number for number, _, _ in pieces})
    blocks = {
        n: graph.add("read", opened, block)
        for n, block in zip(numbers, rows.blocks(graph, numbers), strict=True)
    }
    return rows.executor.run(
        graph, [graph.add("queries", _prepare_queries, shared, blocks[n], *span) for n, *span in pieces]
    )


def _updated_states(
    rows: Rows,
    stage: str,
    statistic: PairStatistic[Any],
    queries: list[Any],
    states: list[Any],
    numbers: range,
    prepared: list[Held],
) -> tuple[list[Held], list[Held]]:
    """Also returns these blocks as `prepared` if they are all that there are, so the next batch has them."""
    graph = rows.executor.graph(stage)
    shared = graph.share(statistic)
    new = (
        []
        if prepared
        else [graph.add("block", _prepare_block, shared, b) for b in rows.blocks(graph, numbers)]
    )
    for block in prepared or new:
        states = [
            graph.add("update", _update, shared, *pair, block) for pair in zip(queries, states, strict=True)
        ]
    held = rows.executor.run(graph, [*states, *new] if len(numbers) == rows.n_blocks else states)
    return held[: len(states)], prepared or held[len(states) :]


def _prepare_queries(statistic: PairStatistic[Any], block: Block, start: int, stop: int) -> Any:
    return statistic.prepare_queries(block.cut(start, stop))


def _prepare_block(statistic: PairStatistic[Any], block: Any) -> Any:
    return statistic.prepare_block(opened(block))


def _update(statistic: PairStatistic[Any], piece: Any, state: Any, block: Any) -> Any:
    return statistic.update(piece, block, state)


def _finalise(statistic: PairStatistic[Any], piece: Any, state: Any) -> Any:
    return statistic.finalise(piece, state)


def _merge(statistic: PairStatistic[Any], *parts: Any) -> Any:
    """One by one, so that the size of a batch has no effect on rounding."""
    return functools.reduce(lambda whole, part: statistic.merge([whole, part]), parts)
