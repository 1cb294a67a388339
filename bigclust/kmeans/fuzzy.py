"""Fuzzy c-means (Bezdek 1981): every row pulls on every centre, by its membership to the power m."""

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bigclust.data.block import Block
from bigclust.data.model import ModelSettings
from bigclust.engine.executor import Executor, threads_here
from bigclust.engine.progress import Watcher, watched_by
from bigclust.engine.rows import Rows
from bigclust.engine.statistic import Statistic
from bigclust.errors import InputError
from bigclust.kernels.distances.tile import pack, padded, tiles
from bigclust.kernels.kmeans.fuzzy import fuzzy_sums, memberships
from bigclust.kmeans.centres import Centres, FinalCentres
from bigclust.kmeans.coreset import Coreset
from bigclust.kmeans.fit import WORTH_THREADS, Settings, coreset_size, draw_coreset, require_rows, search
from bigclust.kmeans.lloyd import to_unit_length

# Tried in turn if none is given. 2 is usual, but on wide data it draws the centres together (Winkler,
# Klawonn and Kruse 2011), and near 1 the method becomes k-means.
FUZZIFIERS = (2.0, 1.5, 1.3, 1.2, 1.1, 1.05, 1.02)
_KEPT_OF_ALL = 0.9  # Rows near a border may change sides.
_KEPT_OF_EACH = 0.5  # A cluster that loses most of its rows has been given up.
MOST_M = 20  # Beyond, all memberships are about 1 / k.
TOL = 1e-4  # of the spread of a centre's rows
MOST_STEPS = 300  # as for k-means
_STEPS_BETWEEN_CHECKS = (4, 8, 16, 32, 80, 160)  # Lost clusters do not return, so a bad m is given up early.
_LAST_STEPS = 3  # Each is a read, and only the coreset's sampling error is left to remove.
_COINCIDING = 0.05  # of the root mean square distance of a centre's rows


def fuzzifier(m: Any) -> float:
    if isinstance(m, bool) or not isinstance(m, numbers.Real) or not 1 < float(m) <= MOST_M:
        raise InputError(f"The fuzzifier m is {m!r}. It must be above 1 and at most {MOST_M}; 2 is usual.")
    return float(m)


@dataclass(frozen=True, eq=False)
class FuzzyCentres:
    """As a labelling, a row belongs where its membership is highest: to the nearest centre."""

    points: np.ndarray
    m: float

    @property
    def n_clusters(self) -> int:
        return len(self.points)

    @cached_property
    def panels(self) -> np.ndarray:
        return pack(self.points)

    @cached_property
    def _hard(self) -> Centres:
        return FinalCentres.at(self.points)

    def labels(self, block: Block) -> np.ndarray:
        return self._hard.labels(block)

    def nearest(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        return self._hard.nearest(block)

    def memberships(self, block: Block) -> np.ndarray:
        return memberships(block.values, self.panels, self.n_clusters, self.m)


@dataclass
class Pulls:
    """`FuzzySums` over all rows, and the rows' weight."""

    offsets: np.ndarray
    pulls: np.ndarray
    squares: np.ndarray
    purities: np.ndarray
    weight: float


class FuzzyStep(Statistic[Pulls]):
    def __init__(self, centres: FuzzyCentres) -> None:
        self.centres = centres
        self.origin = centres.points.mean(axis=0, dtype=float, keepdims=True)

    def measure(self, block: Block) -> Pulls:
        centres, origin = self.centres, padded(self.origin, np.float64)
        sums = fuzzy_sums(block.values, block.weights, centres.panels, centres.n_clusters, centres.m, origin)
        return Pulls(*sums, float(block.weights.sum()) if len(block.weights) else len(block))


@dataclass(frozen=True)
class Fuzziness:
    objective: float
    partition_coefficient: float
    xie_beni: float
    complaint: str | None

    def figures(self) -> ModelSettings:
        return ModelSettings(
            objective=self.objective, partition_coefficient=self.partition_coefficient, xie_beni=self.xie_beni
        )


class MeasureFuzziness(FuzzyStep):
    def finish(self, whole: Pulls) -> Fuzziness:
        points, m, k = self.centres.points, self.centres.m, self.centres.n_clusters
        reach = _COINCIDING**2 * whole.squares / np.where(whole.pulls > 0, whole.pulls, 1)
        closest, distinct = math.inf, k
        for own, squares in tiles(points, self.centres.panels):
            earlier = np.where(np.arange(k) < own[:, None], squares[:, :k], np.inf)
            closest = min(closest, float(earlier.min()))
            distinct -= int((earlier < np.minimum(reach, reach[own, None])).any(axis=1).sum())
        complaint = (
            f"The centres collapsed: the {k} of them lie in only {distinct} place{'s' * (distinct > 1)}, "
            f"so the memberships do not tell them apart. Lower the fuzzifier m from {m:g}, "
            f"to {1 + (m - 1) / 5:g} for a start, or use fewer columns or clusters."
        )
        objective, weight = float(whole.squares.sum()), whole.weight or math.nan
        xie_beni = math.nan if k == 1 else objective / weight / closest if closest else math.inf
        return Fuzziness(
            objective, float(whole.purities.sum()) / weight, xie_beni, complaint if distinct < k else None
        )


class FuzzyDescent:
    def __init__(self, start: np.ndarray, m: float, spherical: bool) -> None:
        self.centres, self.spherical = FuzzyCentres(start, m), spherical
        self.steps, self.converged = 0, False

    def advance(self, origin: np.ndarray, sums: Pulls, tol: float) -> None:
        old, pulled = self.centres.points, sums.pulls[:, None] > 0
        new = np.where(pulled, origin + sums.offsets / np.where(pulled, sums.pulls[:, None], 1), old)
        new = (to_unit_length(new, old) if self.spherical else new).astype(old.dtype)
        moves = np.square(new - old, dtype=float).sum(axis=1)
        # Each centre by its own rows' spread, so that a wide cluster cannot hide a tight one's moves.
        self.converged = not sums.squares.any() or bool((moves * sums.pulls <= tol**2 * sums.squares).all())
        self.centres, self.steps = FuzzyCentres(new, self.centres.m), self.steps + 1


def settle(rows: Rows, descents: Sequence[FuzzyDescent], max_steps: int, tol: float) -> None:
    """Take steps, one read for all the descents, until no centre moves over `tol` times its rows' spread."""
    for _ in range(max_steps):
        steps = {descent: FuzzyStep(descent.centres) for descent in descents if not descent.converged}
        if not steps:
            break
        for (descent, step), sums in zip(
            steps.items(), rows.reduce("fuzzy step", list(steps.values())), strict=True
        ):
            descent.advance(step.origin, sums, tol)


def fit_fuzzy(
    rows: Rows,
    ks: Sequence[int],
    m: float | None,
    seed: int,
    max_iter: int | None = None,
    tol: float | None = None,
) -> list[FuzzyDescent]:
    """Settle on a coreset, and end with steps over all rows: a few, unless `max_iter` or `tol` is given."""
    (coreset,) = rows.hold("sampling", [draw_coreset(rows, max(ks), seed)])
    spherical = rows.metric == "cosine"
    calls = [(coreset, k, coreset_size(rows, k), m, spherical, seed, len(ks) == 1) for k in ks]
    executor = rows.executor if len(ks) > 1 or rows.executor.remote else Executor()
    descents = [
        FuzzyDescent(each.points, each.m, spherical) for each in executor.map("searching", _search, calls)
    ]
    settle(
        rows, descents, max_iter or (_LAST_STEPS if tol is None else MOST_STEPS), TOL if tol is None else tol
    )
    return descents


def _search(
    coreset: Coreset, k: int, size: int, m: float | None, spherical: bool, seed: int, alone: bool
) -> FuzzyCentres:
    """From k-means centres, with `m` or else the largest fuzzifier that keeps their clusters."""
    require_rows(coreset)
    small, large = coreset.part(max(8192, 32 * k)), coreset.part(size)
    threads = threads_here() if alone and large.values.size * k > WORTH_THREADS else Executor()
    with watched_by(Watcher()):
        start = search(small, k, len(small), len(small), False, Settings(seed), alone)
        start = to_unit_length(start, start) if spherical else start
        rows, labels = small.as_rows(threads), Centres.at(start).labels(small.as_block())
        for fuzziness in FUZZIFIERS if m is None else [m]:
            descent = FuzzyDescent(start, fuzziness, spherical)
            is_last = m is not None or fuzziness == FUZZIFIERS[-1]
            for steps in _STEPS_BETWEEN_CHECKS:
                settle(rows, [descent], steps, TOL / 10)
                is_kept = is_last or _keeps_clusters(small, labels, descent.centres)
                if descent.converged or not is_kept:
                    break
            if is_kept:
                break
        if len(large) > len(small):
            descent = FuzzyDescent(descent.centres.points, fuzziness, spherical)
            settle(large.as_rows(threads), [descent], MOST_STEPS // 3, TOL)
    return descent.centres


def _keeps_clusters(sample: Coreset, before: np.ndarray, centres: FuzzyCentres) -> bool:
    """Whether the centres are still apart, and have about the rows that they had `before`."""
    block, fuzziness = sample.as_block(), MeasureFuzziness(centres)
    sizes = np.bincount(before, sample.weights)
    kept = np.bincount(before, sample.weights * (centres.labels(block) == before))
    return bool(
        kept.sum() >= _KEPT_OF_ALL * sizes.sum()
        and (kept >= _KEPT_OF_EACH * sizes).all()
        and not fuzziness.finish(fuzziness.measure(block)).complaint
    )
