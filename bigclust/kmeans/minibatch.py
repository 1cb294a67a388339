"""Mini-batch k-means, with batches drawn from all the chunks at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bigclust.data.block import Block
from bigclust.data.randomness import generator
from bigclust.engine.rows import Rows
from bigclust.engine.statistic import Collection
from bigclust.kernels.tile import squared_distances
from bigclust.kmeans.centres import Centres
from bigclust.kmeans.coreset import Sample
from bigclust.kmeans.fit import SAMPLE_BYTES, check_k, require_rows
from bigclust.kmeans.lloyd import LloydStep, Totals, to_unit_length
from bigclust.kmeans.seeding import seed_centres

_FORGETTING = 0.6


class DrawUniform(Collection[Sample]):
    """About `size` rows, or all of them, each with the same chance."""

    def __init__(self, size: int, n_rows: int, seed: int, number: int = 0) -> None:
        self.rate, self.seed, self.number = min(1, size / n_rows), seed, number

    def pick(self, block: Block) -> Sample:
        random = generator(self.seed, "uniform rows", self.number, block.start)
        count = min(len(block), int(self.rate * len(block) + random.random()))
        chosen = np.sort(random.choice(len(block), count, replace=False, shuffle=False))
        weights = block.weights[chosen] if len(block.weights) else np.ones(count)
        return Sample(block.values.take(chosen[weights > 0], axis=0), weights[weights > 0])


@dataclass(frozen=True)
class RunningMeans:
    """Centres, and the weight of the rows that each is the mean of."""

    centres: Centres
    masses: np.ndarray
    spherical: bool

    def updated(self, batch: Totals, memory: float = 1) -> "RunningMeans":
        """Take in a batch. Where its rows differ too much from their centre, they get one of their own."""
        old, masses = self.centres.points, self.masses * memory
        shifts = batch.shifts(old.shape[1])
        shares = batch.weights / np.where(batch.weights > 0, masses + batch.weights, 1)
        points, together = old + shifts * shares[:, None], masses + batch.weights
        strains = masses * shares * np.einsum("ij,ij->i", shifts, shifts)
        # At most what it costs to hand a centre's rows to its nearest neighbour.
        with np.errstate(invalid="ignore"):
            costs = together * np.square(self.centres.layout.gaps[:, :-1].min(axis=0), dtype=float)
        touched: set[int] = set()
        for strained in np.argsort(-strains, kind="stable"):
            if strained in touched:
                continue
            costs[[strained, *touched]] = np.inf
            if not costs[idle := int(costs.argmin())] < strains[strained]:
                break
            apart = squared_distances(old, old[[idle]])[:, 0]
            apart[idle] = np.inf
            heir = int(apart.argmin())
            if heir in touched:
                costs[idle] = np.inf
                continue
            points[strained], together[strained] = old[strained], masses[strained]
            together[heir] += together[idle]
            points[heir] += (points[idle] - points[heir]) * (together[idle] / (together[heir] or 1))
            points[idle], together[idle] = old[strained] + shifts[strained], batch.weights[strained]
            touched |= {int(strained), idle, heir}
        points = to_unit_length(points, old) if self.spherical else points
        return replace(self, centres=self.centres.moved_to(points.astype(old.dtype)), masses=together)


@dataclass(frozen=True)
class Schedule:
    batch_size: int | None = None
    updates: int = 40
    seed: int = 0

    def rows_per_batch(self, k: int) -> int:
        return self.batch_size or max(2048, 8 * k)


def fit_minibatch(
    rows: Rows, ks: Sequence[int], schedule: Schedule, start: np.ndarray | None = None
) -> list[RunningMeans]:
    """Each read draws the batches of as many updates as fit in memory, for every k."""
    check_k(max(ks), rows.n_rows)
    size, spherical = schedule.rows_per_batch(max(ks)), rows.metric == "cosine"
    per_read = max(1, SAMPLE_BYTES // (size * rows.row_bytes))
    states: list[RunningMeans | None] = [None if start is None else starting_at(start, spherical) for _ in ks]
    for first in range(0, schedule.updates, per_read):
        updates = range(first, min(first + per_read, schedule.updates))
        wanted = max(size * len(updates), 8 * max(ks))
        (sample,) = rows.hold("sampling", [DrawUniform(wanted, rows.n_rows, schedule.seed, first)])
        calls = [
            (sample, k, state, spherical, schedule, updates) for k, state in zip(ks, states, strict=True)
        ]
        states = rows.executor.map("mini-batches", _learn, calls)
    return [state for state in states if state]


def starting_at(points: np.ndarray, spherical: bool) -> RunningMeans:
    return RunningMeans(Centres.at(points), np.zeros(len(points)), spherical)


def _learn(
    sample: Sample, k: int, state: RunningMeans | None, spherical: bool, schedule: Schedule, updates: range
) -> RunningMeans:
    require_rows(sample)
    random = generator(schedule.seed, "mini-batches", k, updates.start)
    order = random.permutation(len(sample))

    def batch(number: int, size: int) -> Sample:
        chosen = order.take(np.arange(min(size, len(order))) + number * size, mode="wrap")
        return Sample(sample.values.take(chosen, axis=0), sample.weights[chosen])

    state = state or starting_at(seed_centres(batch(0, max(4096, 8 * k)), k, random), spherical)
    for update in updates:
        step = LloydStep(state.centres)
        totals = step.finish(step.measure(batch(update, schedule.rows_per_batch(k)).as_block()))
        # Early batches were assigned to poor centres, so they are forgotten; late ones are averaged.
        state = state.updated(totals, _FORGETTING if update < 0.7 * schedule.updates else 1)
    return state
