"""Starts for many clusters: the rows are divided into Voronoi cells, and each cell gets its own seeds.

A seed then costs a look at one cell's rows, which stay in the cache, and not at all of them.
"""

import heapq
import itertools
import math
from collections.abc import Iterator

import numpy as np

from bigclust.engine.executor import Executor
from bigclust.engine.sampling import Sample
from bigclust.engine.statistic import PerRow
from bigclust.kmeans.centres import Centres
from bigclust.kmeans.lloyd import rough_centres
from bigclust.kmeans.local_search import Partition
from bigclust.kmeans.seeding import seeds

MANY = 2048  # clusters. With fewer, seeds from all the rows are better, and cheap enough.
_CLUSTERS_IN_A_CELL = 256
_ROWS_FOR_A_CELL = 128  # from which the cells are made
_ROWS_FOR_A_SEED = 4


def partition_by_cells(sample: Sample, k: int, random: np.random.Generator, threads: Executor) -> Partition:
    """Each row goes to the nearest seed in its own cell."""
    order, n_cells = random.permutation(len(sample)), max(1, k // _CLUSTERS_IN_A_CELL)
    rough = rough_centres(sample.values.take(order[: _ROWS_FOR_A_CELL * n_cells], axis=0), n_cells, random)
    (homes,) = sample.as_rows(threads).reduce("dividing", [PerRow(Centres.at(rough).labels)])
    sizes = np.bincount(homes)
    cells = np.split(order[np.argsort(homes[order], kind="stable")], np.cumsum(sizes[sizes > 0])[:-1])

    def taken(rows: np.ndarray) -> Sample:
        return Sample(sample.values.take(rows, axis=0), sample.weights[rows])

    def around(rows: np.ndarray, chosen: list[int]) -> tuple[np.ndarray, ...]:
        some = taken(rows)
        part = Partition.around(some.values[chosen], some, some.as_rows(Executor()))
        return part.labels, part.squares, part.means, part.masses, np.array([part.inertia])

    share = _ROWS_FOR_A_SEED * k / len(sample)
    chosen = _seed_cells([taken(rows[: math.ceil(share * len(rows))]) for rows in cells], k, random)
    parts = threads.map("partitioning", around, zip(cells, chosen, strict=True))
    labels, squares, means, masses, inertias = map(np.concatenate, zip(*parts, strict=True))
    labels += np.repeat(np.cumsum([0, *map(len, chosen[:-1])]), sizes[sizes > 0])
    places = np.argsort(np.concatenate(cells))
    return Partition(sample, labels[places], means, masses, inertias.sum(), squares[places])


def _seed_cells(cells: list[Sample], k: int, random: np.random.Generator) -> list[list[int]]:
    """The best clusters have about equal errors (Gersho 1979), so the worst cell gets the next seed."""

    def offers(cell: int) -> Iterator[tuple[float, int, int]]:
        need, mass = np.inf, cells[cell].weights.sum()
        for count, (row, mean_square) in enumerate(seeds(cells[cell], k, random), 1):
            yield -need, cell, row
            need = mass * mean_square / count

    chosen: list[list[int]] = [[] for _ in cells]
    for _, cell, row in itertools.islice(heapq.merge(*map(offers, range(len(cells)))), k):
        chosen[cell].append(row)
    return chosen
