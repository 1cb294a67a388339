"""Prototypes: a few thousand points that represent all the rows: each row goes with the nearest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bigclust.data.block import Block
from bigclust.data.randomness import generator
from bigclust.engine.executor import threads_here
from bigclust.engine.rows import Rows
from bigclust.engine.statistic import Statistic
from bigclust.kmeans.cells import partition_by_cells
from bigclust.kmeans.centres import Centres
from bigclust.kmeans.coreset import Coreset, DrawCoreset
from bigclust.kmeans.fit import SAMPLE_BYTES, require_rows
from bigclust.kmeans.lloyd import LloydStep, Totals
from bigclust.kmeans.local_search import Partition
from bigclust.methods.hierarchy.gather import TAG, gather_these, hold_tagged, on_a_worker

_SAMPLE_PER_POINT = 48  # rows: enough to place a micro-cluster roughly
_SEED_ROWS_PER_POINT = 4  # They are drawn by importance, so a rare group is among them.
_ROUGH = 0.005  # a gain, as a share of the inertia, at which micro-clusters are placed well enough
_FIRST_KEPT = 2048  # random rows, which cover the clusters' insides
_MORE_KEPT = 4096  # with each read. Every kept row slows `predict`.
_MOST_READS = 12  # After these, the note counts the rows that still differ.


@dataclass(frozen=True)
class Prototypes:
    points: np.ndarray
    weights: np.ndarray  # of the rows that go with each point
    means: np.ndarray  # of those rows

    @classmethod
    def of(cls, points: np.ndarray, totals: Totals) -> "Prototypes":
        """Without the points that no row goes with."""
        used = totals.weights > 0
        shifts = totals.offsets[used, : points.shape[1]] / totals.weights[used, None]
        return cls(points[used], totals.weights[used], points[used] + shifts)


def micro_clusters(rows: Rows, count: int, seed: int) -> tuple[Prototypes, float]:
    """A rough k-means in two reads, and the sum of squares within its clusters."""
    size = max(4 * count, min(_SAMPLE_PER_POINT * count, SAMPLE_BYTES // rows.row_bytes))
    (coreset,) = rows.hold("sampling", [DrawCoreset(size, rows.n_rows, seed)])
    points = on_a_worker(rows, "placing", _placed, coreset, count, seed)
    (totals,) = rows.reduce("micro-clusters", [LloydStep(Centres.at(points))])
    prototypes = Prototypes.of(points, totals)
    recentring = (prototypes.weights * np.square(prototypes.means - prototypes.points).sum(axis=1)).sum()
    return prototypes, max(0.0, float(totals.squares.sum() - recentring))


def _placed(coreset: Coreset, count: int, seed: int) -> np.ndarray:
    require_rows(coreset)
    few, threads = coreset.part(_SEED_ROWS_PER_POINT * count), threads_here()
    start = partition_by_cells(few, min(count, len(few)), generator(seed, "micro-clusters"), threads).points
    return Partition.around(start, coreset, coreset.as_rows(threads)).settled(_ROUGH).points


@dataclass
class _Misassigned:
    values: np.ndarray
    pieces: np.ndarray
    count: int


class _FindMisassigned(Statistic[_Misassigned]):
    """Counts the rows whose nearest point is in another piece than their tag says, and keeps some."""

    def __init__(self, points: Centres, pieces: np.ndarray) -> None:
        self.points, self.pieces = points, pieces

    def measure(self, block: Block) -> _Misassigned:
        tags = block.columns[TAG]
        wrong = self.pieces[self.points.labels(block)] != tags
        return self.merge([_Misassigned(block.values[wrong], tags[wrong], int(wrong.sum()))])

    def merge(self, parts: Sequence[_Misassigned]) -> _Misassigned:
        values, pieces = np.concatenate([p.values for p in parts]), np.concatenate([p.pieces for p in parts])
        step = -(-len(pieces) // _MORE_KEPT) or 1
        return _Misassigned(values[::step].copy(), pieces[::step], sum(part.count for part in parts))


def condensed(
    rows: Rows, pieces: np.ndarray, first: np.ndarray, seed: int
) -> tuple[Prototypes, np.ndarray, int]:
    """Rows to keep so that each row's nearest is in its own piece (Hart 1968), starting from `first`.

    Returns them, their pieces, and the number of rows for which that still fails.
    """
    (kept,) = rows.executor.fetch([gather_these(rows, first, _FIRST_KEPT, seed)])
    points, own = kept.values, pieces[kept.rows]
    for reads_left in reversed(range(_MOST_READS)):
        centres = Centres.at(points)
        statistics: list[Statistic] = [LloydStep(centres), _FindMisassigned(centres, own)]
        totals, misassigned = rows.executor.fetch(hold_tagged(rows, "condensing", pieces, statistics))
        if not (misassigned.count and reads_left):
            break
        points, own = np.concatenate([points, misassigned.values]), np.concatenate([own, misassigned.pieces])
    return Prototypes.of(points, totals), own[totals.weights > 0], misassigned.count
