"""The nearest neighbours of all rows, exact, from k-d trees, or from inverted lists.

Each list holds the rows of one cell of a rough k-means of its own, which knows nothing of any clustering
that the neighbours are used to judge.

A row probes every list whose centre is within some ratio of its nearest one. That ratio is set from one
half of a sample of exact queries; the other half measures the recall.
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
from bigclust.engine.sampling import DrawBernoulli, DrawUniform, Sample
from bigclust.engine.statistic import Reduction, Statistic
from bigclust.errors import InputError
from bigclust.kernels.nearest import InvertedLists, Shortlists, mark_visits
from bigclust.kernels.tile import pack, squared_distances, tiles
from bigclust.kmeans.centres import Centres
from bigclust.kmeans.lloyd import Descent, LloydStep, descend
from bigclust.neighbours import tree
from bigclust.neighbours.exact import NOT_A_ROW, Found, Nearest, empty_shortlists
from bigclust.neighbours.inverted_lists import inverted_lists, search_lists
from bigclust.neighbours.scan import Points, Scan, TileReader, scan_block

EXACT_UP_TO = 20_000  # rows, whose 400 million pairs take seconds
_TEST_QUERIES = 2400  # Half of them measure the recall to about 0.01.
_SAMPLE_PER_CELL = 32  # rows: enough to place a centre roughly
_BLOCK_BYTES = 72 << 20  # A block meets its queries cell by cell, so it should hold a few panels of each.


@dataclass(frozen=True)
class Recall:
    """The share of true neighbours that were found, with a 95% interval, from this many exact queries.

    A k-d tree needs none: it misses no neighbour, and only leaves ties open.
    """

    value: float
    low: float
    high: float
    queries: int

    def __float__(self) -> float:
        return self.value


Delivery = Callable[[Block, Found], Any]
"""Takes a piece and its rows' neighbours, and returns a partial result of some `Reduction`."""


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
        probe = Nearest(self.count)
        (found,) = scan_block([probe], Points.of(piece, []), block, "euclidean", [state])
        return probe.combine([state, found]) if state else found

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


@dataclass(frozen=True)
class _Plan:
    cells: Centres
    full: np.ndarray  # the cells that could fill a shortlist alone
    ratio: float

    def ratios_needed(self, queries: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """The ratio from which each query would look into each of its given cells."""
        squares = squared_distances(queries, self.cells.points).astype(float)
        nearest = np.maximum(squares[:, self.full].min(axis=1, keepdims=True), 1e-200)
        return np.take_along_axis(squares, cells, axis=1) / nearest

    def visits(self, values: np.ndarray) -> np.ndarray:
        panels = pack(self.cells.points)
        barred = np.zeros(len(panels) * panels.shape[2], values.dtype)
        barred[np.flatnonzero(~self.full)] = np.inf
        bits = np.zeros((2 * self.cells.n_clusters, -(-len(values) // 64)), np.int64)
        for some, tile in tiles(values, panels):
            mark_visits(tile, some[0], barred, self.ratio, bits)
        return bits


class _Approximate(_AllRows):
    piece_rows = 1 << 15

    def __init__(self, plan: _Plan, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.plan = plan

    def prepare_queries(self, piece: Block) -> tuple[Block, np.ndarray]:
        return piece, self.plan.visits(piece.values)

    def prepare_block(self, block: Block) -> tuple[InvertedLists, Points]:
        cells = inverted_lists(
            block.values, block.rows, self.plan.cells.labels(block), self.plan.cells.n_clusters
        )
        return cells, Points.of(block, self.labellings)

    def update(self, piece: Any, block: tuple[InvertedLists, Points], state: Found | None) -> Found:
        (asking, visits), (cells, points), values = piece, block, piece[0].values
        lists = empty_shortlists(values, self.count)
        if state:
            limits = np.minimum(lists.limits[: len(values)], state.squares[:, -1]).astype(values.dtype)
            lists = Shortlists(state.squares.copy(), state.rows.copy(), limits)
        search_lists(cells, visits, values, asking.rows, lists)
        labels = np.full((*lists.rows.shape, len(self.labellings)), -1, np.int32)
        if self.labellings and len(points):
            new = lists.rows >= points.rows[0]
            labels[new] = points.labels[np.searchsorted(points.rows, lists.rows[new])]
            if state:  # Earlier neighbours keep their order; new ones only push the last of them out.
                stayed = np.arange(self.count) < (~new).sum(axis=1, keepdims=True)
                labels[~new] = state.labels[stayed]
        return Found(lists.squares, lists.rows, state.labels if state and not len(points) else labels)

    def finalise(self, piece: Any, state: Found) -> Any:
        return self.deliver(piece[0], state)


class _DrawCoarseCentres(DrawUniform):
    """The cells, and how many rows of the sample each holds."""

    def __init__(self, n_cells: int, count: int, n_rows: int, seed: int) -> None:
        super().__init__(max(_SAMPLE_PER_CELL, 3 * count) * n_cells, n_rows, seed)
        self.n_cells = n_cells

    def finish(self, whole: list[Sample]) -> tuple[Centres, np.ndarray]:
        sample = super().finish(whole)
        # Random rows, unlike k-means++, put the cells where the rows are, and so keep them even.
        chosen = generator(self.seed, "cells").permutation(len(sample))[: self.n_cells]
        descent = Descent(sample.values[chosen], spherical=False)
        descend(rows := sample.as_rows(threads_here()), [descent], 3, 1e-3)
        (totals,) = rows.reduce("inverted lists", [LloydStep(descent.centres)])
        return Centres.at(descent.points), totals.weights


class _NearestWithCells(Nearest):
    """Labels only the rows that it finds, which are far fewer than all."""

    def __init__(self, count: int, cells: Centres) -> None:
        super().__init__(count)
        self.cells = cells

    def open(self, queries: Points, points: Points, before: Any) -> tuple[TileReader, Callable[[], Found]]:
        read, findings = super().open(queries, points, before)

        def with_cells() -> Found:
            found = findings()
            filled, homes = found.rows != NOT_A_ROW, np.zeros(found.rows.shape, np.int32)
            numbers, where = np.unique(found.rows[filled], return_inverse=True)
            values = points.values[np.searchsorted(points.rows, numbers)]
            homes[filled] = self.cells.labels(Block(0, len(values), values, {}))[where]
            return Found(found.squares, found.rows, homes[:, :, None])

        return read, with_cells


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
    coarse = rows.in_blocks_of(_BLOCK_BYTES)
    search: _AllRows = _InTrees(labellings, count, deliver, sink)
    measured = Recall(1.0, 1.0, 1.0, 0)
    if rows.n_columns > tree.MOST_COLUMNS:
        plan, measured = _calibrated(rows, rows.n_rows / coarse.n_blocks, count, recall, seed)
        search = _Approximate(plan, labellings, count, deliver, sink)
    result = reduce_pairs(coarse, "neighbours", search)
    rows.reads += coarse.reads
    return result, measured


def _calibrated(rows: Rows, per_block: float, count: int, recall: float, seed: int) -> tuple[_Plan, Recall]:
    n_cells = int(max(2, min(2 * rows.n_rows**0.5, per_block / 64, rows.n_rows / (4 * count))))
    draws: list[Statistic[Any]] = [
        _DrawCoarseCentres(n_cells, count, rows.n_rows, seed),
        DrawBernoulli(_TEST_QUERIES / rows.n_rows, seed, "recall"),
    ]
    (cells, sampled), drawn = rows.reduce("inverted lists", draws)
    queries = Points(drawn.values, drawn.rows, np.empty((len(drawn), 0), np.int32))
    (truth,) = rows.reduce("exact queries", [Scan(_NearestWithCells(count, cells), queries, [], "euclidean")])
    if (truth.rows == NOT_A_ROW).any() or not (full := sampled > count).any():
        raise InputError(f"Too few rows are usable for {count} approximate neighbours. Ask for exact ones.")
    # A true neighbour is found exactly when its cell is looked into.
    needed = _Plan(cells, full, 0).ratios_needed(queries.values, truth.labels[:, :, 0])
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
