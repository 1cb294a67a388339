"""The nearest neighbours of all rows, exact or from the cells near each row.

Cells come from a rough k-means of their own, so they know nothing of any clustering that the
neighbours are used to judge. A row looks into every cell whose centre is within some ratio of its
nearest one. That ratio is set from one half of a sample of exact queries; the other half measures
the recall.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bigclust.data.block import Block, Labelling
from bigclust.data.randomness import generator
from bigclust.engine.executor import threads_here
from bigclust.engine.pairs import PairStatistic, reduce_pairs
from bigclust.engine.rows import Rows
from bigclust.engine.statistic import Collection, Reduction, Statistic
from bigclust.errors import InputError
from bigclust.kernels.nearest import CELL_BATCH, Cells, Shortlists, shortlist_cells
from bigclust.kernels.tile import lane_count, pack, squared_distances
from bigclust.kmeans.centres import Centres
from bigclust.kmeans.coreset import Sample
from bigclust.kmeans.lloyd import Descent, descend
from bigclust.kmeans.minibatch import DrawUniform
from bigclust.kmeans.outcome import Inertia
from bigclust.neighbours.exact import NOT_A_ROW, Found, Nearest, empty_shortlists, looseness
from bigclust.neighbours.scan import Points, Scan, probe_block

EXACT_UP_TO = 20_000
_TEST_QUERIES = 3000
_SAMPLE_PER_CELL = 48


@dataclass(frozen=True)
class Recall:
    """The share of true neighbours that were found, with a 95% interval, from this many exact queries."""

    value: float
    low: float
    high: float
    queries: int

    def __float__(self) -> float:
        return self.value


Delivery = Callable[[Block, Found], Any]
"""Takes a piece and its rows' neighbours, and returns a partial result of some `Reduction`."""


class _AllRows(PairStatistic[Any]):
    def __init__(self, count: int, deliver: Delivery, sink: Reduction[Any]) -> None:
        self.count, self.deliver, self.sink = count, deliver, sink

    def merge(self, parts: Sequence[Any]) -> Any:
        return self.sink.merge(parts)

    def finish(self, whole: Any) -> Any:
        return self.sink.finish(whole)


class _Exact(_AllRows):
    def __init__(self, labellings: Sequence[Labelling], *arguments: Any) -> None:
        super().__init__(*arguments)
        self.labellings = labellings

    def ask(self, piece: Block) -> Block:
        return piece

    def offer(self, block: Block) -> Points:
        return Points.of(block, self.labellings)

    def meet(self, piece: Block, block: Points, state: Found | None) -> Found:
        probe = Nearest(self.count)
        (found,) = probe_block([probe], Points.of(piece, []), block, "euclidean", [state])
        return probe.combine([state, found]) if state else found

    def close(self, piece: Block, state: Found) -> Any:
        return self.deliver(piece, state)


@dataclass(frozen=True)
class _Plan:
    cells: Centres
    full: np.ndarray  # the cells that could fill a shortlist alone
    ratio: float

    def ratios(self, values: np.ndarray) -> np.ndarray:
        """Cells by rows: the squared distance over that to the row's nearest full cell."""
        squares = squared_distances(self.cells.points, values)
        nearest = squares.min(axis=0) if self.full.all() else squares[self.full].min(axis=0)
        with np.errstate(over="ignore"):
            squares /= np.maximum(nearest, np.finfo(nearest.dtype).tiny)
        return squares

    def visits(self, values: np.ndarray) -> np.ndarray:
        bits = np.zeros((self.cells.n_clusters, 8 * -(-len(values) // 64)), np.uint8)
        for first in range(0, len(values), 128):
            packed = np.packbits(
                self.ratios(values[first : first + 128]) <= self.ratio, axis=1, bitorder="little"
            )
            bits[:, first // 8 : first // 8 + packed.shape[1]] = packed
        return bits.view("<i8")


class _Approximate(_AllRows):
    piece_rows = 1 << 15
    pieces_per_thread = 4

    def __init__(self, plan: _Plan, labellings: Sequence[Labelling], *arguments: Any) -> None:
        super().__init__(*arguments)
        self.plan, self.labellings = plan, labellings

    def ask(self, piece: Block) -> tuple[Block, np.ndarray, np.ndarray, np.ndarray]:
        # Rows of one cell look into the same cells, so in that order they stay in the cache.
        order = np.argsort(self.plan.cells.grouping.slots[self.plan.cells.labels(piece)], kind="stable")
        values = piece.values.take(order, axis=0)
        return piece, order, values, self.plan.visits(values)

    def offer(self, block: Block) -> tuple[Cells, Points]:
        homes, width = self.plan.cells.labels(block), lane_count(block.values.dtype)
        order, sizes = (
            np.argsort(homes, kind="stable"),
            np.bincount(homes, minlength=self.plan.cells.n_clusters),
        )
        edges = np.concatenate([[0], np.cumsum(-(-sizes // width))])
        members = np.full(edges[-1] * width, -1, np.int32)
        positions = np.arange(len(block))
        members[positions + (edges[:-1] * width - np.cumsum(sizes) + sizes)[homes[order]]] = positions
        values = block.values.take(order, axis=0)
        return Cells(values, block.rows[order], pack(values, members), members, edges), Points.of(
            block, self.labellings
        )

    def meet(self, piece: Any, block: tuple[Cells, Points], state: Found | None) -> Found:
        (asking, order, values, visits), (cells, points) = piece, block
        lists, loose = empty_shortlists(values, self.count), looseness(values)
        if state:
            limits = np.minimum(lists.limits[: len(values)], state.squares[:, -1] * loose).astype(
                values.dtype
            )
            lists = Shortlists(state.squares.copy(), state.rows.copy(), limits)
        room = np.empty((CELL_BATCH, cells.panels.shape[2]), values.dtype)
        shortlist_cells(
            cells, visits, values, asking.rows[order], lists, loose, np.empty(CELL_BATCH, np.intp), room
        )
        labels = np.full((*lists.rows.shape, len(self.labellings)), -1, np.int32)
        if self.labellings and len(points):
            new = lists.rows >= points.rows[0]
            labels[new] = points.labels[np.searchsorted(points.rows, lists.rows[new])]
            if state:  # Earlier neighbours keep their order; new ones only push the last of them out.
                stayed = np.arange(self.count) < (~new).sum(axis=1, keepdims=True)
                labels[~new] = state.labels[stayed]
        return Found(lists.squares, lists.rows, state.labels if state and not len(points) else labels)

    def close(self, piece: Any, state: Found) -> Any:
        back = np.argsort(piece[1])
        return self.deliver(piece[0], Found(state.squares[back], state.rows[back], state.labels[back]))


class _DrawCells(DrawUniform):
    def __init__(self, n_cells: int, n_rows: int, seed: int) -> None:
        super().__init__(_SAMPLE_PER_CELL * n_cells, n_rows, seed)
        self.n_cells = n_cells

    def finish(self, whole: list[Sample]) -> Centres:
        sample = super().finish(whole)
        # Random rows, unlike k-means++, put the cells where the rows are, and so keep them even.
        chosen = generator(self.seed, "cells").permutation(len(sample))[: self.n_cells]
        descent = Descent(sample.values[chosen], spherical=False)
        descend(sample.as_rows(threads_here()), [descent], 8, 1e-3)
        return Centres.at(descent.points)


class _DrawQueries(Collection[Points]):
    def __init__(self, n_rows: int, seed: int) -> None:
        self.rate, self.seed = _TEST_QUERIES / n_rows, seed

    def pick(self, block: Block) -> Points:
        return Points.of(block, []).take(np.flatnonzero(block.uniform(self.seed, "recall") <= self.rate))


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
    """What `sink` makes of the deliveries, and the measured recall unless the search was exact."""
    if not 0 < recall <= 1:
        raise InputError(f"recall is {recall}. It must be above 0 and at most 1.")
    if (
        exact
        or recall == 1
        or rows.n_rows <= (EXACT_UP_TO if exact is None else 8 * _SAMPLE_PER_CELL + 8 * count)
    ):
        return reduce_pairs(rows, "exact neighbours", _Exact(labellings, count, deliver, sink)), None
    plan, measured = _calibrated(rows, count, recall, seed)
    return reduce_pairs(rows, "neighbours", _Approximate(plan, labellings, count, deliver, sink)), measured


def _calibrated(rows: Rows, count: int, recall: float, seed: int) -> tuple[_Plan, Recall]:
    # A block meets its queries cell by cell, so a cell needs a few panels of rows in each block.
    per_block = rows.n_rows / rows.n_blocks
    n_cells = int(max(2, min(2 * rows.n_rows**0.5, per_block / 48, rows.n_rows / (4 * count))))
    draws: list[Statistic[Any]] = [_DrawCells(n_cells, rows.n_rows, seed), _DrawQueries(rows.n_rows, seed)]
    cells, queries = rows.reduce("cells", draws)
    scan = Scan(Nearest(count), queries, [cells], "euclidean")
    outcome, truth = rows.reduce("exact queries", [Inertia(cells, "euclidean"), scan])
    if (truth.rows == NOT_A_ROW).any() or not (full := outcome.weights > count).any():
        raise InputError(f"Too few rows are usable for {count} approximate neighbours. Ask for exact ones.")
    # A true neighbour is found exactly when its cell is looked into.
    needed = _Plan(cells, full, 0).ratios(queries.values)[
        truth.labels[:, :, 0], np.arange(len(queries))[:, None]
    ]
    tuning, testing = needed[::2], needed[1::2]
    error = ((tuning <= np.quantile(tuning, recall, method="higher")).mean(axis=1)).std() / len(tuning) ** 0.5
    ratio = max(1.0, float(np.quantile(tuning, min(1, recall + 3 * error), method="higher")))
    shares = (testing <= ratio).mean(axis=1)
    value, half = (
        float(shares.mean()),
        1.96 * float(np.hypot(shares.std() / len(shares) ** 0.5, 1.5 / len(shares))),
    )
    return _Plan(cells, full, ratio), Recall(
        value, max(0.0, value - half), min(1.0, value + half), len(shares)
    )
