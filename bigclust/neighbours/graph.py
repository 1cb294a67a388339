"""The nearest neighbours of all rows: exact, from k-d trees, or from inverted lists."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bigclust.data.block import Block, Labelling
from bigclust.engine.pairs import PairStatistic, reduce_pairs
from bigclust.engine.rows import Rows
from bigclust.engine.statistic import Reduction
from bigclust.errors import InputError
from bigclust.neighbours import tree
from bigclust.neighbours.calibration import Recall as Recall
from bigclust.neighbours.calibration import calibrated
from bigclust.neighbours.exact import Found, Nearest
from bigclust.neighbours.scan import Points, scan_block
from bigclust.neighbours.shards import Delivery, join_in_shards

EXACT_UP_TO = 20_000  # rows, whose 400 million pairs take under a second
_TOO_FEW = 256  # rows, beside eight for each neighbour, for any approximation
_BLOCK_BYTES = 72 << 20  # Every row searches each block's tree, so they should be few.
_NONE_MISSED = Recall(1.0, 1.0, 1.0, 0)


class _AllRows(PairStatistic[Any]):
    def __init__(
        self, labellings: Sequence[Labelling], count: int, deliver: Delivery, sink: Reduction[Any]
    ) -> None:
        self.labellings, self.count, self.deliver, self.sink = labellings, count, deliver, sink

    def merge(self, parts: Sequence[Any]) -> Any:
        return self.sink.merge(parts)

    def finish(self, whole: Any) -> Any:
        return self.sink.finish(whole)


class _Exact(_AllRows):
    def prepare_queries(self, piece: Block) -> Block:
        return piece

    def prepare_block(self, block: Block) -> Points:
        return Points.of(block, self.labellings)

    def update(self, piece: Block, block: Points, state: Found | None) -> Found:
        nearest = Nearest(self.count)
        (found,) = scan_block([nearest], Points.of(piece, []), block, "euclidean", [state])
        return nearest.combine([state, found]) if state else found

    def finalise(self, piece: Block, state: Found) -> Any:
        return self.deliver(piece, state)


class _InTrees(_AllRows):
    piece_rows, pieces_per_thread = 1 << 17, 4

    def prepare_queries(self, piece: Block) -> tuple[Block, np.ndarray]:
        return piece, tree.spatial_order(piece.values)

    def prepare_block(self, block: Block) -> tree.Tree:
        return tree.Tree(Points.of(block, self.labellings), self.count)

    def update(self, piece: tuple[Block, np.ndarray], block: tree.Tree, state: Found | None) -> Found:
        asking, order = piece
        found = block.nearest(asking.values[order], asking.rows[order])
        return Nearest(self.count).combine([state, found]) if state else found

    def finalise(self, piece: tuple[Block, np.ndarray], state: Found) -> Any:
        back = np.argsort(piece[1])
        return self.deliver(piece[0], Found(state.squares[back], state.rows[back], state.labels[back]))


def all_neighbours(
    rows: Rows,
    count: int,
    deliver: Delivery,
    sink: Reduction[Any],
    recall: float,
    exact: bool | None = None,
    seed: int = 0,
    labellings: Sequence[Labelling] = (),
) -> tuple[Any, Recall | None]:
    """What `sink` makes of the deliveries, and the measured recall unless an exact search was due."""
    if not 0 < recall <= 1:
        raise InputError(f"recall is {recall}. It must be above 0 and at most 1.")
    delivery = labellings, count, deliver, sink
    if exact or recall == 1 or rows.n_rows <= (EXACT_UP_TO if exact is None else _TOO_FEW + 8 * count):
        return reduce_pairs(rows, "exact neighbours", _Exact(*delivery)), None
    if rows.n_columns <= tree.MOST_COLUMNS:
        coarse = rows.in_blocks_of(_BLOCK_BYTES)
        result = reduce_pairs(coarse, "neighbours", _InTrees(*delivery))
        rows.reads += coarse.reads
        return result, _NONE_MISSED
    if reached := calibrated(rows, count, recall, seed, labellings):
        return join_in_shards(rows, reached[0], *delivery), reached[1]
    return reduce_pairs(rows, "exact neighbours", _Exact(*delivery)), _NONE_MISSED
