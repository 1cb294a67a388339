"""The exact minimum spanning tree of points in memory, from little more than one look at each pair.

Given any spanning tree, only a pair that is closer than the height at which that tree joins it can
improve it (Karger, Klein and Tarjan 1995). Ever larger samples of the pairs make the tree so good
that the last look, at all of them, finds only a few for each point.
"""

import numpy as np

from bigclust.engine.executor import Executor
from bigclust.kernels.distances.tile import aligned_zeros, pack, pair_distances, tolerance
from bigclust.kernels.methods.linkage import BATCH, shortcuts
from bigclust.methods.hierarchy.forest import Edges, Forest, pruned

_GROWTH = 8  # a power of two
_FIRST_PARTNERS = 64  # for each row, at most. Nearly all of them beat the first tree, and must be sorted.
_TASKS = 16  # Fixed, because it decides between edges of equal length.
_EDGES_KEPT = 64  # for each row, over all tasks, before they are pruned
_WORTH_THREADS = 2000  # rows. Fewer are done before the threads have started.


def spanning_tree(points: np.ndarray, executor: Executor) -> Forest:
    steps = np.arange(len(points) - 1, dtype=np.int32)
    path = Edges(np.column_stack([steps, steps + 1]), pair_distances(points, steps, points, steps + 1))
    tree, strides = Forest.spanning(len(points), [path]), [1]
    while strides[0] * _FIRST_PARTNERS < len(points):
        strides.insert(0, strides[0] * _GROWTH)
    for stride in strides:
        tree = _improved(tree, points, stride, executor if len(points) > _WORTH_THREADS else Executor())
    return tree


def _improved(tree: Forest, points: np.ndarray, stride: int, executor: Executor) -> Forest:
    order, gaps = tree.dendrogram()
    values, count, loose = points.take(order, axis=0), len(points), 1 + float(tolerance(points))
    panels = pack(values)
    width = panels.shape[2]
    peaks = np.maximum.accumulate(np.pad(gaps, (0, -count % width)).reshape(-1, width), axis=1)
    limits, tasks = (peaks * loose).astype(values.dtype), _TASKS if count > _WORTH_THREADS else 1

    def search(task: int) -> Edges:
        reach, room = np.empty(BATCH), aligned_zeros((BATCH, width), values.dtype)
        # Room for every pair of a batch. Pages that are never written cost nothing.
        ends, squares = np.empty((BATCH * count, 2), np.int32), np.empty(BATCH * count)
        kept: list[Edges] = []
        for first in range(task * BATCH, count, tasks * BATCH):
            rows, phase = np.arange(first, min(first + BATCH, count)), first * 2654435761 >> 16
            found = shortcuts(
                values, panels, gaps, peaks, limits, rows, stride, phase, loose, reach, room, ends, squares
            )
            kept.append(Edges(ends[:found].copy(), squares[:found].copy()))
            kept = pruned(count, kept, _EDGES_KEPT // tasks)
        return Forest.spanning(count, kept).edges.renamed(order)

    return Forest.spanning(count, [tree.edges, *executor.map("spanning", search, zip(range(tasks)))])
