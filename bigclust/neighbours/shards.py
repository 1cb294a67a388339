"""The approximate graph: rows are regrouped by inverted list, joined within each, and grouped back.

A *shard* is a range of lists, which one task joins. A row's neighbours are the nearest of the rows that share
a list with it, so they do not depend on the shards, and those may suit the memory and the workers.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bigclust.data.block import Block, Labelling
from bigclust.data.source import even_edges
from bigclust.engine.checkpoints import saved_tasks
from bigclust.engine.executor import Held
from bigclust.engine.rows import Rows, opened
from bigclust.engine.shuffle import (
    Columns,
    ShufflePart,
    as_parts,
    gathered,
    gathered_column,
    located_column,
    shuffled,
)
from bigclust.engine.statistic import Reduction
from bigclust.kernels.distances.top_k import merge_lines
from bigclust.kernels.neighbours.list_assignment import inverted
from bigclust.kernels.neighbours.list_join import nearest_in_lists
from bigclust.neighbours.calibration import Assignment
from bigclust.neighbours.duplicates import originals, without_spare_copies
from bigclust.neighbours.exact import NOT_A_ROW, Found, Nearest, found_among
from bigclust.neighbours.scan import Points, scan_block

Delivery = Callable[[Block, Found], Any]
"""Takes a piece and its rows' neighbours, and returns a partial result of some `Reduction`."""

_SHARD_BYTES = 160 << 20  # at least: about what a thread needs for any other read
_PIECE_ENTRIES = 1 << 19  # rows times neighbours that are delivered at once


@dataclass(frozen=True)
class _Job:
    assignment: Assignment
    count: int
    labellings: Sequence[Labelling]
    shards: np.ndarray  # each one's first list, and the end of the last
    pieces: np.ndarray  # each one's first row, and the end of the last
    on_disk: bool  # where the parts wait


def join_in_shards(
    rows: Rows,
    assignment: Assignment,
    labellings: Sequence[Labelling],
    count: int,
    deliver: Delivery,
    sink: Reduction[Any],
) -> Any:
    """What `sink` makes of the deliveries."""
    job, executor = _laid_out(rows, assignment, count, labellings), rows.executor
    (shared,) = executor.put([job])
    received = _joined(rows, job, shared, _assigned(rows, job, shared))
    graph = executor.graph("collecting neighbours")
    delivery = graph.share((deliver, sink))
    spans = itertools.pairwise(np.searchsorted(job.pieces, rows.edges).tolist())
    calls = [
        (shared, delivery, block, first, *received[first:last])
        for block, (first, last) in zip(rows.blocks(graph, range(rows.n_blocks)), spans, strict=True)
    ]
    whole, *parts = graph.add_each("block", _collect, calls)
    for part in parts:
        whole = graph.add("merge", _merge, delivery, whole, part)
    return executor.fetch(executor.run(graph, [graph.add("finish", sink.finish, whole)]))[0]


def _assigned(rows: Rows, job: _Job, shared: Held) -> list[Held]:
    """For each shard, a part from each block."""
    graph = rows.executor.graph("assigning to lists")
    calls = [(shared, block) for block in rows.blocks(graph, range(rows.n_blocks))]
    return shuffled(rows.executor, graph, list(graph.add_each("block", _assign, calls)), len(job.shards) - 1)


def _joined(rows: Rows, job: _Job, shared: Held, received: list[Held]) -> list[Held]:
    """For each piece, a part from each shard."""
    graph = rows.executor.graph("neighbours")
    calls = [(shared, number, parts) for number, parts in enumerate(received)]
    split = partial(_by_piece, job.pieces, job.on_disk)
    senders = saved_tasks(graph, rows, job, _join, calls, split)
    return shuffled(rows.executor, graph, senders, len(job.pieces) - 1)


def _laid_out(rows: Rows, assignment: Assignment, count: int, labellings: Sequence[Labelling]) -> _Job:
    """As few shards as fit in memory, since each further one sends more rows to several."""
    threads = rows.executor.count_threads()
    room = rows.executor.spare_memory() / 2  # One half is for the parts, and one for the tasks.
    # Bytes a row: its lists, and its neighbours while it is joined and then as they are sent.
    lists, found = 4 * assignment.spill, count * (rows.dtype.itemsize + 4)
    sent = found + count * (12 + 4 * len(labellings))
    fewest = rows.n_rows * max(rows.row_bytes + lists + found, sent) / max(_SHARD_BYTES, room / threads)
    n_shards, copies, weights = 0, 1.0, assignment.lengths.cumsum()
    while n_shards < fewest * copies:
        n_shards = threads * math.ceil(fewest * copies / threads)
        cuts = np.searchsorted(weights, np.linspace(0, weights[-1], n_shards, endpoint=False))
        shards = np.unique([*cuts, len(weights)])
        copies = len(_members(assignment.reserve_lists, shards)[0]) / len(assignment.reserve)
    ends = (even_edges(*span, max(1, _PIECE_ENTRIES // count))[1:] for span in itertools.pairwise(rows.edges))
    on_disk = rows.n_rows * (rows.row_bytes + copies * (lists + sent)) > room
    return _Job(assignment, count, labellings, shards, np.concatenate([[0], *ends]), on_disk)


def _members(lists: np.ndarray, shards: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that go to each shard, end to end, and the edges between."""
    shard_of_list = np.repeat(np.arange(len(shards) - 1, dtype=np.int32), np.diff(shards))
    return inverted(np.append(shard_of_list, np.int32(-1)).take(lists), 0, len(shards) - 1)


def _assign(job: _Job, unread: Any) -> list[ShufflePart]:
    block = opened(unread)
    points = Points.of(block, job.labellings)
    # Copies of one row would all meet in a list, so those that nobody needs stay behind.
    edges = np.unique(np.searchsorted(points.rows, job.pieces))
    needed = [
        start + without_spare_copies(points.values[start:stop], job.count + 1)
        for start, stop in itertools.pairwise(edges)
    ]
    if sum(map(len, needed)) < len(points):
        points = points.take(np.concatenate(needed))
    lists = job.assignment.lists_joined(points.values)
    members, edges = _members(lists, job.shards)
    numbers = points.rows.astype(np.int32 if job.pieces[-1] < 1 << 31 else np.int64)  # to spare the disk
    columns = numbers, points.labels, lists, points.values
    return as_parts(columns, np.split(members, edges[1:-1]), job.on_disk)


def _join(job: _Job, shard: int, parts: Sequence[ShufflePart]) -> Columns:
    low, high = job.shards[shard : shard + 2]
    members = inverted(gathered_column(parts, 2), low, high)
    centres = job.assignment.quantiser.centres[low:high]
    best = nearest_in_lists(*located_column(parts, 3), *members, centres, job.count)
    rows, labels = gathered_column(parts, 0), gathered_column(parts, 1)
    found = found_among(best, rows, labels)
    return rows, found.squares, found.rows, found.labels


def _by_piece(pieces: np.ndarray, on_disk: bool, lines: Columns) -> list[ShufflePart]:
    each = np.split(np.arange(len(lines[0])), np.searchsorted(lines[0], pieces[1:-1]))
    return as_parts(lines, each, on_disk)


def _collect(
    job: _Job, delivery: tuple[Delivery, Reduction[Any]], unread: Any, first: int, *received: Any
) -> Any:
    (deliver, sink), block = delivery, opened(unread)
    delivered = []
    for start, stop, parts in zip(job.pieces[first:], job.pieces[first + 1 :], received, strict=False):
        piece = block.cut(int(start), int(stop))
        delivered.append(deliver(piece, _filled(job, piece, _merged(piece, parts))))
    return sink.merge(delivered)


def _merged(piece: Block, parts: Sequence[ShufflePart]) -> Found:
    """From the lines that the shards sent for the piece's rows."""
    fills = zip(parts[0].kinds, (piece.start, np.inf, NOT_A_ROW, -1), strict=True)
    empty = ShufflePart(
        tuple(np.full((1, *shape), fill, dtype) for (shape, dtype), fill in fills), np.arange(1)
    )
    owners, squares, rows, labels = gathered([empty, *parts])
    count = squares.shape[1]
    chosen = np.zeros((len(piece), count), np.intp)
    positions = piece.spread(np.arange(len(piece)), 0)[owners - piece.start]
    merge_lines(positions, squares, rows, chosen, np.empty(count, np.intp))
    if len(left_behind := np.flatnonzero(chosen[:, 0] == 0)):
        chosen[left_behind] = chosen[originals(piece.values, count + 1)[left_behind]]
    labels = labels.reshape(squares.size, labels.shape[2])
    return Found(
        squares.take(chosen).astype(float), rows.take(chosen).astype(np.int64), labels.take(chosen, axis=0)
    )


def _filled(job: _Job, piece: Block, found: Found) -> Found:
    """The rare places that a row's lists left empty go to its nearest in the reserve."""
    if len(short := np.flatnonzero(found.rows[:, -1] == NOT_A_ROW)):
        nearest, own = Nearest(job.count), Found(found.squares[short], found.rows[short], found.labels[short])
        (more,) = scan_block(
            [nearest], Points.of(piece, []).take(short), job.assignment.reserve, "euclidean", [None]
        )
        for line, (new, known) in enumerate(zip(more.rows, own.rows, strict=True)):
            more.squares[line, np.isin(new, known)] = np.inf
        both = nearest.combine([own, more])
        found.squares[short], found.rows[short], found.labels[short] = both.squares, both.rows, both.labels
    return found


def _merge(delivery: tuple[Delivery, Reduction[Any]], *parts: Any) -> Any:
    return delivery[1].merge(parts)
