"""Merges as the edges of a forest, shortest first. Both hierarchies take this form."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bigclust.engine.statistic import joined
from bigclust.kernels.methods.linkage import name_merges, place_nodes, unite


@dataclass
class Edges:
    ends: np.ndarray  # edges by two vertices, as int32
    squares: np.ndarray  # the squared heights

    def __len__(self) -> int:
        return len(self.squares)

    def take(self, which: np.ndarray) -> "Edges":
        return Edges(self.ends.take(which, axis=0), self.squares[which])

    def renamed(self, names: np.ndarray) -> "Edges":
        return Edges(names[self.ends].astype(np.int32, copy=False), self.squares)


NO_EDGES = Edges(np.empty((0, 2), np.int32), np.empty(0))


@dataclass(frozen=True)
class Forest:
    n_vertices: int
    edges: Edges

    @classmethod
    def spanning(cls, n_vertices: int, parts: Sequence[Edges]) -> "Forest":
        """The minimum spanning forest of the edges, by Kruskal's algorithm."""
        edges = joined(parts)
        order = np.argsort(edges.squares)
        return cls(n_vertices, edges.take(order[_united(n_vertices, edges.ends.take(order, axis=0))[1]]))

    def components(self, without: np.ndarray | None = None) -> np.ndarray:
        """Each vertex's lowest relative, once the edges at these positions are gone."""
        ends = self.edges.ends
        return _united(self.n_vertices, ends if without is None else np.delete(ends, without, axis=0))[0]

    def merges(self) -> tuple[np.ndarray, np.ndarray]:
        """The two nodes that each edge joins, and the number of vertices in each node."""
        nodes = np.arange(self.n_vertices + len(self.edges), dtype=np.int32)
        children, sizes = np.empty_like(self.edges.ends), np.ones_like(nodes)
        name_merges(self.edges.ends, nodes, children, sizes)
        return children, sizes

    @cached_property
    def runt_sizes(self) -> np.ndarray:
        """The number of vertices on the smaller side of each merge (Stuetzle 2003)."""
        children, sizes = self.merges()
        return sizes[children].min(axis=1)

    def linkage(self) -> np.ndarray:
        """A tree as SciPy's linkage matrix."""
        children, sizes = self.merges()
        return np.column_stack([children, np.sqrt(self.edges.squares), sizes[self.n_vertices :]])

    def dendrogram(self) -> tuple[np.ndarray, np.ndarray]:
        """A tree's vertices in drawing order, and the squared height at which each joins the one before."""
        children, sizes = self.merges()
        starts, gaps, order = np.zeros_like(sizes), np.zeros(self.n_vertices), np.empty(self.n_vertices, int)
        place_nodes(children, sizes, starts)
        order[starts[: self.n_vertices]] = np.arange(self.n_vertices)
        gaps[starts[children].max(axis=1)] = self.edges.squares
        return order, gaps

    def splits(self, count: int, least: int = 1) -> np.ndarray:
        """The positions of the last merges, up to `count`, that have `least` vertices on both sides.

        A merge of equal rows is never among them.
        """
        wanted = self.edges.squares > 0
        if least > 1:
            wanted &= self.runt_sizes >= least
        return np.flatnonzero(wanted)[::-1][:count][::-1]

    def cut(self, undone: np.ndarray) -> tuple[np.ndarray, "Forest"]:
        """Each vertex's piece once these edges of a tree are gone, and the tree that joins the pieces.

        A vertex that never had an edge stands for a skipped row, and its piece means nothing.
        """
        roots, top = self.components(undone), self.edges.take(undone)
        names = np.zeros(self.n_vertices, np.int32)
        used = np.unique(roots[top.ends])
        names[used] = np.arange(len(used))
        pieces = names[roots]
        return pieces, Forest(len(top) + 1, top.renamed(pieces))


def pruned(n_vertices: int, parts: list[Edges], per_vertex: int) -> list[Edges]:
    """The edges or, once they are more than so many for each vertex, only their spanning forest."""
    if sum(map(len, parts)) <= per_vertex * n_vertices:
        return parts
    return [Forest.spanning(n_vertices, parts).edges]


def _united(n_vertices: int, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    parents, joins = np.arange(n_vertices, dtype=np.int32), np.empty(len(ends), bool)
    unite(ends, parents, joins)
    return parents, joins
