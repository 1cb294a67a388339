"""A short spanning tree of more rows than can all be compared.

Every edge is a true distance between two rows, so no merge is lower than it should be. One is too
high where the search missed a shorter edge.
"""

from collections.abc import Sequence

import numpy as np

from bigclust.data.block import Block
from bigclust.data.source import in_memory
from bigclust.engine.executor import threads_here
from bigclust.engine.rows import Rows
from bigclust.engine.statistic import Reduction, Statistic
from bigclust.methods.hierarchy.forest import Edges, Forest, pruned
from bigclust.methods.hierarchy.gather import (
    TAG,
    Gathered,
    exact_limit,
    gather_these,
    hold_tagged,
    on_a_worker,
)
from bigclust.methods.hierarchy.labelling import nearest_points
from bigclust.methods.hierarchy.spanning import spanning_tree
from bigclust.neighbours.exact import NOT_A_ROW, Found
from bigclust.neighbours.graph import Recall, all_neighbours

NEIGHBOURS = 10  # Nearly every edge of a spanning tree joins rows that are this near.
TOP_MERGES = 255  # enough to cut 256 clusters from one tree
_RECALL = 0.99  # A missed neighbour can raise a merge.
_JOINING_ROWS = 16_384  # Their exact tree is quick beside the graph.
_MOST_TIGHTENINGS = 4  # Each costs two reads.


def tightened(rows: Rows, tree: Forest, least: int) -> Forest:
    """The tree with shorter edges, where there are any, for the top merges of `least` rows on both sides."""
    for _ in range(_MOST_TIGHTENINGS):
        before, tree = tree.edges.squares, _tightened_once(rows, tree, least)
        if np.array_equal(before, tree.edges.squares):
            break
    return tree


class _Spanning(Reduction[list[Edges]]):
    def __init__(self, n_rows: int) -> None:
        self.n_rows = n_rows

    def merge(self, parts: Sequence[list[Edges]]) -> list[Edges]:
        return pruned(self.n_rows, [edges for part in parts for edges in part], 2)

    def finish(self, whole: list[Edges]) -> Forest:
        return Forest.spanning(self.n_rows, whole)


def _as_edges(piece: Block, found: Found) -> list[Edges]:
    ends = np.column_stack([piece.rows.repeat(NEIGHBOURS), found.rows.ravel()]).astype(np.int32)
    return [Edges(ends, found.squares.ravel()).take(np.flatnonzero(ends[:, 1] != NOT_A_ROW))]


def graph_tree(rows: Rows, seed: int) -> tuple[Forest, Recall | None]:
    """The neighbour graph's forest, joined by a tree over a sample and one row from each of its parts.

    Also returns the share of the true neighbours that it was built from.
    """
    forest, recall = all_neighbours(rows, NEIGHBOURS, _as_edges, _Spanning(rows.n_rows), _RECALL, False, seed)
    representatives = forest.components()[forest.edges.ends[:, 0]]
    sample = gather_these(rows, representatives, min(_JOINING_ROWS, exact_limit(rows.row_bytes) // 2), seed)
    links = on_a_worker(rows, "joining", _links, sample, seed)
    return Forest.spanning(rows.n_rows, [forest.edges, links]), recall


def _links(sample: Gathered, seed: int) -> Edges:
    if len(sample) <= exact_limit(sample.values[0].nbytes):
        tree = spanning_tree(sample.values, threads_here())
    else:  # A part has more rows than a row has neighbours, so this shrinks quickly.
        tree = graph_tree(Rows(in_memory(sample.values), None, executor=threads_here()), seed)[0]
    return tree.edges.renamed(sample.rows)


def _tightened_once(rows: Rows, tree: Forest, least: int) -> Forest:
    """The top merges decide the clusters. Both ends of each search all rows for a shorter way across."""
    if not len(undone := tree.splits(TOP_MERGES, least)):
        return tree
    pieces = tree.cut(undone)[0]
    (ends,) = rows.executor.fetch([gather_these(rows, tree.edges.ends[undone].ravel())])
    (links,) = rows.executor.fetch(
        hold_tagged(rows, "top merges", pieces, [_Across(ends, pieces[ends.rows])])
    )
    return Forest.spanning(rows.n_rows, [tree.edges, links])


class _Across(Statistic[Edges]):
    """From each query to the nearest row of another piece. The rows' tags are their pieces."""

    def __init__(self, queries: Gathered, pieces: np.ndarray) -> None:
        self.queries, self.pieces = queries, pieces

    def measure(self, block: Block) -> Edges:
        own, tags = self.queries.rows, block.columns[TAG]
        best = Edges(np.column_stack([own, own]), np.full(len(own), np.inf))
        order = np.argsort(tags, kind="stable")
        for members in np.split(order, np.flatnonzero(np.diff(tags[order])) + 1) if len(block) else []:
            squares, nearest = nearest_points(self.queries.values, block.values.take(members, axis=0))
            squares[self.pieces == tags[members[0]]] = np.inf
            best = self.merge([best, Edges(np.column_stack([own, block.rows[members[nearest]]]), squares)])
        return best

    def merge(self, parts: Sequence[Edges]) -> Edges:
        squares = np.array([part.squares for part in parts])
        best = squares.argmin(axis=0), np.arange(squares.shape[1])
        return Edges(np.array([part.ends for part in parts], np.int32)[best], squares[best])
