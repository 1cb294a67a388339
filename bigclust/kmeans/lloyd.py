"""Lloyd's algorithm, for many sets of centres in the same reads.

After the first step, the sums only follow the rows that change their cluster.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bigclust.data.block import Block
from bigclust.engine.executor import Executor
from bigclust.engine.progress import watcher
from bigclust.engine.rows import Rows
from bigclust.engine.sampling import Sample
from bigclust.engine.statistic import Statistic, added, joined
from bigclust.kernels.kmeans.sums import empty_sums
from bigclust.kmeans.centre_sets import CentreSet, centre_sets
from bigclust.kmeans.centres import Centres
from bigclust.kmeans.seeding import seed_centres

# One row changing sides among 10^11 still gains more than this; rounding gains less.
_NO_CHANGE = 1e-24
_WORN = 1e-4  # A sum that has shrunk to this share of its peak is too much rounding, and is made afresh.


@dataclass
class Totals:
    """For each cluster, the weighted sums of its rows' offsets from the centre, of 1, and of squares."""

    offsets: np.ndarray
    weights: np.ndarray
    squares: np.ndarray

    def shifts(self, n_columns: int) -> np.ndarray:
        """From each centre to the mean of its rows; zero if it has none."""
        return self.offsets[:, :n_columns] / np.where(self.weights > 0, self.weights, 1)[:, None]

    def is_settled(self, tol: float) -> bool:
        """Whether moving the centres to the means would gain at most this share of the inertia."""
        return float((self.offsets * self.shifts(self.offsets.shape[1])).sum()) <= tol * self.squares.sum()

    def gains(self, moves: np.ndarray) -> np.ndarray:
        """By how much each cluster's sum of squares falls if its centre makes this move."""
        offsets = self.offsets[:, : moves.shape[1]]
        return np.einsum("ij,ij->i", moves, offsets + (offsets - self.weights[:, None] * moves))

    def about(self, moves: np.ndarray) -> "Totals":
        """For the same rows, once the centres have made these moves."""
        offsets = self.offsets.copy()
        offsets[:, : moves.shape[1]] -= self.weights[:, None] * moves
        return Totals(offsets, self.weights, self.squares - self.gains(moves))


class LloydStep(Statistic[Totals]):
    """The totals or, given the centres as they were a step `earlier`, what changes of cluster add to them."""

    def __init__(self, centres: Centres, again: int = 0, earlier: Centres | None = None) -> None:
        self.centres, self.again, self.earlier = centres, again, earlier
        _ = centres.layout, centres.origins  # Prepared once here, not by every task.
        # Sums in float64 have bits to spare for float32 rows, which can therefore be added as they are.
        self._from_zero = centres.points.dtype == np.float32

    def measure(self, block: Block) -> Totals:
        sums = empty_sums(self.centres.origins, self._from_zero)
        if self.earlier:
            self.centres.add_changes(block, self.earlier, sums, self.again)
        else:
            self.centres.visit(block, sums, self.again)
        return Totals(sums.offsets, sums.weights, sums.squares)

    def finish(self, whole: Totals) -> Totals:
        if not self._from_zero:
            return whole
        return replace(whole, offsets=whole.offsets - whole.weights[:, None] * self.centres.origins)


class _SharedStep(LloydStep):
    """A step that keeps no bounds, and shares its distances with those for other values of k."""

    def __init__(self, centres: Centres, shared: CentreSet) -> None:
        super().__init__(centres)
        self.shared = shared

    def measure(self, block: Block) -> Totals:
        sums = self.shared.sums(block, self._from_zero)
        return Totals(sums.offsets, sums.weights, sums.squares)


def _sharing(steps: list[LloydStep]) -> list[LloydStep]:
    if any(step.again or step.earlier for step in steps):
        return steps
    pairs = zip(steps, centre_sets([step.centres.points for step in steps]), strict=True)
    return [_SharedStep(step.centres, shared) if shared else step for step, shared in pairs]


@dataclass
class _Far:
    values: np.ndarray
    squares: np.ndarray


class FarthestRows(Statistic[_Far]):
    """Up to `count` different rows that lie farthest from their centres, and not on them."""

    def __init__(self, centres: Centres, count: int) -> None:
        self.centres, self.count = centres, count

    def measure(self, block: Block) -> _Far:
        squares = self.centres.squares(block)
        return self._farthest(_Far(block.values, np.where(block.weigh(squares) > 0, squares, 0)))

    def merge(self, parts: Sequence[_Far]) -> _Far:
        return self._farthest(joined(parts))

    def _farthest(self, rows: _Far) -> _Far:
        distinct, first = np.unique(rows.squares, return_index=True)
        chosen = first[distinct > 0][::-1][: self.count]
        return _Far(rows.values[chosen], rows.squares[chosen])


@dataclass
class _Carried:
    """The totals, about the present centres, of the clusters that the `earlier` ones had."""

    earlier: Centres
    totals: Totals
    peaks: np.ndarray  # of the weights and of the squares, since they were last made afresh

    @property
    def is_worn(self) -> bool:
        return bool((np.array([self.totals.weights, self.totals.squares]) < _WORN * self.peaks).any())


class Descent:
    """The state of one Lloyd optimisation. `inertia` is an upper bound on its centres' sum of squares."""

    def __init__(self, start: np.ndarray, spherical: bool) -> None:
        self.centres = Centres.at(start)
        self.spherical = spherical
        self.steps = 0
        self.inertia = np.inf
        self.converged = False
        self._heading = np.zeros(start.shape)
        self._carried: _Carried | None = None

    @property
    def points(self) -> np.ndarray:
        return self.centres.points

    def next_step(self, again: int) -> LloydStep:
        if self._carried and self._carried.is_worn:
            self._carried = None
        return LloydStep(self.centres, again, self._carried.earlier if self._carried else None)

    def totals_from(self, step: Totals) -> Totals | None:
        """The totals, given the result of `next_step`. None means that the step must be taken again."""
        if not self._carried:
            return step
        self._carried.totals = added([self._carried.totals, step])
        return None if self._carried.is_worn else self._carried.totals

    def advance(self, totals: Totals, fresh: np.ndarray | None, tol: float, stride: float) -> None:
        old = self.points
        moves = totals.shifts(old.shape[1])
        new = self._settled(old + moves)
        gain = float(totals.gains((new - old).astype(float)).sum())
        before = float(totals.squares.sum())
        self.inertia, self.steps = before - gain, self.steps + 1
        self.converged = gain <= max(tol, _NO_CHANGE) * before
        if fresh is not None and len(fresh):
            new[np.flatnonzero(totals.weights == 0)[: len(fresh)]] = fresh
            self.converged = False
        elif stride != 1 and not self.converged:
            # A centre that keeps its direction is on a long slope: overshoot. Any stride below 2 descends.
            steady = np.einsum("ij,ij->i", moves, self._heading) > 0
            new[steady] = self._settled(old + stride * moves)[steady]
            self._heading = moves
        peaks = np.maximum([totals.weights, totals.squares], self._carried.peaks if self._carried else 0)
        self._carried = _Carried(self.centres, totals.about(new - old.astype(float)), peaks)
        self.centres = self.centres.moved_to(new)

    def _settled(self, points: np.ndarray) -> np.ndarray:
        return (to_unit_length(points, self.points) if self.spherical else points).astype(self.points.dtype)


def to_unit_length(points: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(points, axis=1, keepdims=True)
    return np.where(lengths > 0, points / np.where(lengths > 0, lengths, 1), fallback)


def descend(
    rows: Rows, descents: Sequence[Descent], max_steps: int, tol: float, stride: float = 1, again: int = 1
) -> None:
    """Take Lloyd steps until one lowers the inertia by no more than the share `tol` of it."""
    for step in range(1, max_steps + 1):
        moving = [descent for descent in descents if not descent.converged]
        if not moving:
            break
        results = _totals(rows, moving, again + max_steps - step)
        starved = {
            descent: FarthestRows(descent.centres, empty)
            for descent, totals in zip(moving, results, strict=True)
            if (empty := len(totals.weights) - int(np.count_nonzero(totals.weights))) and totals.squares.any()
        }
        far = dict(zip(starved, rows.reduce("reseeding", list(starved.values())), strict=True))
        for descent, totals in zip(moving, results, strict=True):
            fresh = far[descent].values if descent in far else None
            descent.advance(totals, fresh, tol, 1 if step == max_steps else stride)
            watcher().stepped(descent.centres.n_clusters, descent.inertia * (0.5 if descent.spherical else 1))


def rough_centres(values: np.ndarray, k: int, random: np.random.Generator) -> np.ndarray:
    """Seeds from a few of the rows, and a few steps over them all, in this thread."""
    sample, few = (
        Sample(rows, np.ones(len(rows))) for rows in (values, values[:: -(-len(values) // (16 * k))].copy())
    )
    descend(sample.as_rows(Executor()), [descent := Descent(seed_centres(few, k, random), False)], 4, 1e-3)
    return descent.points


def _totals(rows: Rows, descents: Sequence[Descent], again: int) -> list[Totals]:
    steps = rows.reduce("Lloyd step", _sharing([descent.next_step(again) for descent in descents]))
    found = [descent.totals_from(step) for descent, step in zip(descents, steps, strict=True)]
    worn = [descent for descent, totals in zip(descents, found, strict=True) if totals is None]
    afresh = iter(_totals(rows, worn, again) if worn else ())
    return [totals or next(afresh) for totals in found]
