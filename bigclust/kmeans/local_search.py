"""Searching for a good partition of a sample, by Hartigan's transfers and by breathing.

A row pulls its own centre towards itself, and with wide rows or small clusters that pull alone
holds it there under Lloyd's rule. Hartigan's rule discounts it. To leave a local optimum, the
search breathes (after Fritzke, 2020): it adds clusters where the error is high, lets the rows
settle, and merges as many pairs as cheaply as it can. To shake off what fitted only a smaller sample,
it anneals.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bigclust.engine.rows import Rows
from bigclust.engine.sampling import Sample
from bigclust.engine.statistic import PerRow
from bigclust.kernels.distances.tile import padded
from bigclust.kernels.kmeans.transfer import transfer_rows
from bigclust.kmeans.centres import Centres
from bigclust.kmeans.lloyd import LloydStep
from bigclust.kmeans.nearby import nearby_clusters

_MOST_ROUNDS = 30  # a guard: the tolerance is what should end them
_COOLING = np.linspace(0.1, 1, 10) ** 2  # From the last round to the first, as shares of the median margin.
_CACHE_BYTES = 1 << 20  # Means that take more than this come from slow memory, unless rows go by cluster.
_BORDERLINE = 8  # For each row that moved, so many of those nearest to a border get some rounds more.


@dataclass
class Partition:
    sample: Sample
    labels: np.ndarray
    means: np.ndarray
    masses: np.ndarray
    inertia: float
    squares: np.ndarray  # each row's squared distance from its mean, when last seen

    @classmethod
    def around(cls, points: np.ndarray, sample: Sample, rows: Rows) -> "Partition":
        """`rows` is the sample in blocks."""
        centres = Centres.at(points)
        wanted: list[Any] = [LloydStep(centres), PerRow(centres.labels), PerRow(centres.squares)]
        totals, labels, squares = rows.reduce("partitioning", wanted)
        shifts = totals.shifts(points.shape[1])
        inertia = totals.squares.sum() - np.einsum("i,ij,ij->", totals.weights, shifts, shifts)
        return cls(sample, labels, points + shifts, totals.weights, inertia, squares)

    @property
    def points(self) -> np.ndarray:
        return self.means.astype(self.sample.values.dtype)

    @property
    def errors(self) -> np.ndarray:
        return np.bincount(self.labels, self.squares * self.sample.weights, len(self.masses))

    def settled(self, tol: float, anneal: bool = False) -> "Partition":
        """After rounds of transfers, until one gains no more than the share `tol` of the inertia.

        To `anneal`, the rows nearest to a border first change sides even at a loss, fewer in each round.
        """
        values, everything = self.sample.values, np.arange(len(self.labels))
        margins, rounded = np.empty(len(values), values.dtype), padded(self.means, values.dtype)
        state = (
            values,
            self.sample.weights,
            self.labels,
            self.squares,
            margins,
            self.means,
            rounded,
            self.masses,
        )
        heats: list[float] = []
        for done in range(_MOST_ROUNDS):
            if done % 3 == 0:
                nearby = self._nearby()
                if rounded.nbytes > _CACHE_BYTES:  # A cluster's rows try the same means.
                    everything = np.argsort(self.labels, kind="stable")
            heat = heats.pop() if heats else 0.0
            gain, moved = transfer_rows(everything, heat, *state, *nearby)
            if anneal and done == 0:
                heats = (np.median(margins) * _COOLING).tolist()
            if not (heat or heats) and 0 < (count := _BORDERLINE * moved) < len(values) / 2:
                borderline = everything[margins[everything] <= np.partition(margins, count)[count]]
                for _ in range(4):
                    gain += (more := transfer_rows(borderline, 0.0, *state, *nearby)[0])
                    if more <= tol * self.inertia / 8:
                        break
            self.inertia -= gain
            if gain <= tol * self.inertia and not (heat or heats):
                break
        return self

    def with_more(self, count: int, by_width: bool, random: np.random.Generator) -> "Partition":
        """One far row of each of the worst clusters starts a cluster of its own.

        `by_width` favours wide clusters over large ones: that is where a rare group hides.
        """
        values, weights, errors = self.sample.values, self.sample.weights, self.errors
        if by_width:
            errors *= np.square(
                errors / (errors.sum() or 1) * self.masses.sum() / (self.masses + weights.mean())
            )
        worst = np.argsort(-errors * random.uniform(0.7, 1.3, len(errors)), kind="stable")[:count]
        members = np.flatnonzero(np.isin(self.labels, worst, kind="table"))
        urges = self.squares[members] * weights[members] / random.exponential(size=len(members))
        members = members[np.argsort(-urges, kind="stable")]
        homes, first = np.unique(self.labels[members], return_index=True)
        shared = self.masses[homes] > 1.001 * weights[members[first]]
        homes, rows = homes[shared], members[first][shared]
        points, labels, masses = self.means.copy(), self.labels.copy(), self.masses.copy()
        gaps, rests = values[rows] - points[homes], masses[homes] - weights[rows]
        saving = np.einsum("i,ij,ij->", weights[rows] * masses[homes] / rests, gaps, gaps)
        points[homes] -= gaps * (weights[rows] / rests)[:, None]
        masses[homes], labels[rows] = rests, len(masses) + np.arange(len(rows))
        means = np.concatenate([points, values[rows]])
        masses = np.concatenate([masses, weights[rows]])
        return Partition(self.sample, labels, means, masses, self.inertia - saving, self.squares.copy())

    def reduced_to(self, k: int) -> "Partition":
        """The pairs of clusters that cost least to merge are merged."""
        if len(self.masses) == k:
            return self
        (numbers, spans), points, masses = self._nearby(), self.means.copy(), self.masses.copy()
        together = masses[:, None] + masses[numbers]
        costs = spans * masses[:, None] * masses[numbers] / np.where(together > 0, together, 1)
        heirs, touched, inertia = np.arange(len(masses)), set[int](), self.inertia
        for entry in np.argsort(costs, axis=None, kind="stable").tolist():
            gone, heir = entry // costs.shape[1], int(numbers.flat[entry])
            if len(touched) == 2 * (len(masses) - k):
                break
            if gone not in touched and heir not in touched:
                touched |= {gone, heir}
                masses[heir] += masses[gone]
                points[heir] += (points[gone] - points[heir]) * (masses[gone] / (masses[heir] or 1))
                heirs[gone], inertia = heir, inertia + costs.flat[entry]
        kept = heirs == np.arange(len(heirs))
        labels = (np.cumsum(kept) - 1)[heirs].astype(np.int32)[self.labels]
        return replace(
            self, labels=labels, means=points[kept], masses=masses[kept], inertia=inertia
        ).reduced_to(k)

    def _nearby(self) -> tuple[np.ndarray, np.ndarray]:
        """The clusters that a typical row of each could join most cheaply, and their squared distances."""
        points, k = self.points, len(self.masses)
        variances = (self.errors / np.where(self.masses > 0, self.masses, 1)).astype(points.dtype)
        discounts = (self.masses / (self.masses + self.masses.sum() / len(self.labels))).astype(points.dtype)
        count = min(k - 1, max(12, min(24, k // 32, 2048 // points.shape[1])))  # It sets a round's cost.
        return nearby_clusters(points, variances, discounts, count)


def breathe(
    start: Partition, breaths: int, anneal: bool, tol: float, random: np.random.Generator
) -> Partition:
    """Up to `breaths` tries at a better partition. Each that fails makes the next one shallower."""
    k = len(start.masses)
    if k == 1:
        return start
    best = start.settled(tol, anneal)
    depth = min(k, max(8, k // 10))
    for breath in range(breaths):
        if depth == 0 or best.inertia <= 0:
            break
        trial = best.with_more(depth, breath % 2 == 1, random).settled(2 * tol).reduced_to(k).settled(tol)
        if trial.inertia > best.inertia * (1 - tol / 2):
            depth = depth * 3 // 4 if depth <= 8 else depth // 2
        best = min(best, trial, key=lambda partition: partition.inertia)
    return best
