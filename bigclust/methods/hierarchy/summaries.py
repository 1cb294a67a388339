"""A few thousand points that stand in for all the rows: each row goes with the nearest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bigclust.data.block import Block
from bigclust.data.randomness import generator
from bigclust.engine.executor import threads_here
from bigclust.engine.rows import Rows
from bigclust.engine.statistic import Statistic
from bigclust.kmeans.centres import Centres
from bigclust.kmeans.coreset import Coreset, DrawCoreset
from bigclust.kmeans.fit import SAMPLE_BYTES, require_rows
from bigclust.kmeans.lloyd import Descent, LloydStep, Totals, descend
from bigclust.kmeans.seeding import seed_centres
from bigclust.methods.hierarchy.gather import TAG, gather_these, hold_tagged, on_a_worker

_SAMPLE_PER_POINT = 48
_FIRST_KEPT = 2048
_MORE_KEPT = 4096
_MOST_READS = 12


@dataclass(frozen=True)
class Summary:
    points: np.ndarray
    weights: np.ndarray  # of the rows that go with each point
    means: np.ndarray  # of those rows

    @classmethod
    def of(cls, points: np.ndarray, totals: Totals) -> "Summary":
        """Without the points that no row goes with."""
        used = totals.weights > 0
        shifts = totals.offsets[used, : points.shape[1]] / totals.weights[used, None]
        return cls(points[used], totals.weights[used], points[used] + shifts)


def micro_clusters(rows: Rows, count: int, seed: int) -> tuple[Summary, float]:
    """A rough k-means in two reads, and the sum of squares within its clusters."""
    size = max(4 * count, min(_SAMPLE_PER_POINT * count, SAMPLE_BYTES // rows.row_bytes))
    (coreset,) = rows.hold("sampling", [DrawCoreset(size, rows.n_rows, seed)])
    points = on_a_worker(rows, "placing", _placed, coreset, count, seed)
    (totals,) = rows.reduce("micro-clusters", [LloydStep(Centres.at(points))])
    summary = Summary.of(points, totals)
    recentring = (summary.weights * np.square(summary.means - summary.points).sum(axis=1)).sum()
    return summary, max(0.0, float(totals.squares.sum() - recentring))


def _placed(coreset: Coreset, count: int, seed: int) -> np.ndarray:
    require_rows(coreset)
    start = seed_centres(coreset.part(8 * count), min(count, len(coreset)), generator(seed, "micro-clusters"))
    descent = Descent(start, spherical=False)
    descend(coreset.as_rows(threads_here()), [descent], 6, 1e-3)
    return descent.points


@dataclass
class _Strays:
    values: np.ndarray
    pieces: np.ndarray
    count: int


class _FindStrays(Statistic[_Strays]):
    """Counts the rows whose nearest point is in another piece than their tag says, and keeps some."""

    def __init__(self, points: Centres, pieces: np.ndarray) -> None:
        self.points, self.pieces = points, pieces

    def measure(self, block: Block) -> _Strays:
        tags = block.columns[TAG]
        stray = self.pieces[self.points.labels(block)] != tags
        return self.merge([_Strays(block.values[stray], tags[stray], int(stray.sum()))])

    def merge(self, parts: Sequence[_Strays]) -> _Strays:
        values, pieces = np.concatenate([p.values for p in parts]), np.concatenate([p.pieces for p in parts])
        step = -(-len(pieces) // _MORE_KEPT) or 1
        return _Strays(values[::step].copy(), pieces[::step], sum(part.count for part in parts))


def condensed(
    rows: Rows, pieces: np.ndarray, first: np.ndarray, seed: int
) -> tuple[Summary, np.ndarray, int]:
    """Rows to keep so that each row's nearest is in its own piece (Hart 1968), starting from `first`.

    Returns them, their pieces, and the number of rows for which that still fails.
    """
    (kept,) = rows.executor.fetch([gather_these(rows, first, _FIRST_KEPT, seed)])
    points, own = kept.values, pieces[kept.rows]
    for reads_left in reversed(range(_MOST_READS)):
        centres = Centres.at(points)
        statistics: list[Statistic] = [LloydStep(centres), _FindStrays(centres, own)]
        totals, strays = rows.executor.fetch(hold_tagged(rows, "condensing", pieces, statistics))
        if not (strays.count and reads_left):
            break
        points, own = np.concatenate([points, strays.values]), np.concatenate([own, strays.pieces])
    return Summary.of(points, totals), own[totals.weights > 0], strays.count
