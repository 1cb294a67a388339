"""Mini-batch k-means, with batches drawn from all the chunks at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bigclust.data.block import Block
from bigclust.data.randomness import generator
from bigclust.engine.executor import Executor, threads_here
from bigclust.engine.rows import Rows
from bigclust.engine.sampling import DrawUniform, Sample
from bigclust.engine.statistic import Collection, PerRow
from bigclust.kernels.distances.tile import pair_distances
from bigclust.kmeans.cells import MANY, partition_by_cells
from bigclust.kmeans.centres import Centres
from bigclust.kmeans.fit import SAMPLE_BYTES, WORTH_THREADS, check_k, require_rows
from bigclust.kmeans.lloyd import LloydStep, Totals, to_unit_length
from bigclust.kmeans.local_search import Partition, breathe
from bigclust.kmeans.seeding import seed_centres

_UPDATES = 40
_DEAR_COLUMNS = 256  # With fewer, many small updates cost little, and end lower than a few large ones.
_ROUGH = 0.02  # a gain, as a share of the inertia, at which a start for many clusters is good enough
_ROWS_FOR_ONE_OF_MANY = 128  # A mean of so many rows adds under 1% to its cluster's error.
_FORGETTING = 0.6  # the weight that an early update leaves to those before it
_SETTLED = 1e-4  # a gain, as a share of the inertia, well below the noise of a batch
_BREATHING_WORK = 2_000_000  # rows times columns times breaths: the search must stay cheap beside the updates
_MOST_BREATHS = 8  # and two for each batch's worth of rows, since few rows get few updates
_PARTS = 4  # of a large batch. Fixed, so that the threads do not change the order of sums.


@dataclass(frozen=True)
class RunningMeans:
    """Centres, and the weight of the rows that each is the mean of."""

    centres: Centres
    masses: np.ndarray
    spherical: bool
    updates: int = 0

    def updated(self, batch: Totals, memory: float = 1) -> "RunningMeans":
        """Take in a batch. Where its rows differ too much from their centre, they get one of their own."""
        old, masses = self.centres.points, self.masses * memory
        shifts = batch.shifts(old.shape[1])
        shares = batch.weights / np.where(batch.weights > 0, masses + batch.weights, 1)
        points, together = old + shifts * shares[:, None], masses + batch.weights
        strides = np.einsum("ij,ij->i", shifts, shifts)
        noise = (batch.squares - batch.weights * strides).mean()  # Less than a cluster's scatter is chance.
        strains = masses * shares * strides - noise
        # What it costs to hand a centre's rows to its nearest neighbour: at least, until its heir is known.
        with np.errstate(invalid="ignore"):
            costs = together * np.square(self.centres.layout.gaps[:, :-1].min(axis=0), dtype=float)
        heirs: dict[int, int] = {}
        touched: set[int] = set()
        for strained in np.argsort(-strains, kind="stable"):
            if strained in touched:
                continue
            costs[[strained, *touched]] = np.inf
            while costs[idle := int(costs.argmin())] < strains[strained] and idle not in heirs:
                apart = pair_distances(old, np.arange(len(old)), old, np.full(len(old), idle))
                apart[idle] = np.inf
                heirs[idle], costs[idle] = int(apart.argmin()), together[idle] * apart.min()
            if not costs[idle] < strains[strained]:
                break
            if (heir := heirs[idle]) in touched:
                costs[idle] = np.inf
                continue
            points[strained], together[strained] = old[strained], masses[strained]
            together[heir] += together[idle]
            points[heir] += (points[idle] - points[heir]) * (together[idle] / (together[heir] or 1))
            points[idle], together[idle] = old[strained] + shifts[strained], batch.weights[strained]
            touched |= {int(strained), idle, heir}
        points = to_unit_length(points, old) if self.spherical else points
        return RunningMeans(
            self.centres.moved_to(points.astype(old.dtype)), together, self.spherical, self.updates + 1
        )


@dataclass(frozen=True)
class Schedule:
    batch_size: int | None = None
    updates: int = 0  # 0 leaves it to `completed`
    seed: int = 0

    def rows_per_batch(self, k: int, n_columns: int) -> int:
        """Fewer if the rows are wide, because they are dear, and not more telling."""
        usual = min(2048, max(512, (1 << 19) // n_columns, 16 * k))
        each = max(2, min(32, 1024 // n_columns, max(8, 8192 // k)))
        return self.batch_size or max(usual, each * k)

    def completed(self, ks: Sequence[int], rows: Rows) -> "Schedule":
        """An update rewrites every centre, so many wide ones get a few large batches, and one pass or so."""
        if self.batch_size or min(ks) < MANY or rows.n_columns < _DEAR_COLUMNS:
            return replace(self, updates=self.updates or _UPDATES)
        size = min(max(8 * max(ks), SAMPLE_BYTES // rows.row_bytes), 16 * max(ks))
        size = rows.n_rows if 2 * size >= rows.n_rows else size
        updates = round(min(_ROWS_FOR_ONE_OF_MANY * max(ks), rows.n_rows) / size)
        return Schedule(size, self.updates or updates, self.seed)


class DrawFresh(Collection[Sample]):
    """About `size` rows, after the `drawn` ones: no row comes twice before all have come once."""

    def __init__(self, size: int, drawn: int, n_rows: int, seed: int) -> None:
        self.rate, self.start, self.seed = size / n_rows, drawn / n_rows, seed

    def pick(self, block: Block) -> Sample:
        weights = block.weigh(np.ones(len(block)))
        keys = (block.uniform(self.seed, "mini-batches") - self.start) % 1
        chosen = np.flatnonzero((keys <= self.rate) & (weights > 0))
        if len(chosen) == len(block):
            return Sample(block.values, weights)
        return Sample(block.values.take(chosen, axis=0), weights[chosen])


def fit_minibatch(
    rows: Rows, ks: Sequence[int], schedule: Schedule, start: np.ndarray | None = None
) -> list[RunningMeans]:
    """Each read draws the batches of as many updates as fit in memory, for every k."""
    check_k(max(ks), rows.n_rows)
    schedule, spherical = schedule.completed(ks, rows), rows.metric == "cosine"
    size, count = schedule.rows_per_batch(max(ks), rows.n_columns), schedule.updates
    # A batch of all the rows serves every update.
    per_read = count if size >= rows.n_rows else max(1, SAMPLE_BYTES // (size * rows.row_bytes))
    states: list[RunningMeans | None] = [None if start is None else starting_at(start, spherical) for _ in ks]
    executor = rows.executor if len(ks) > 1 or rows.executor.remote else Executor()
    for first in range(0, count, per_read):
        updates = range(first, min(first + per_read, count))
        wanted = max(size * len(updates), 8 * max(ks), 2048)
        draw: Collection[Sample] = DrawUniform(wanted, rows.n_rows, schedule.seed)
        if count > per_read or wanted >= rows.n_rows:
            draw = DrawFresh(wanted, first * size, rows.n_rows, schedule.seed)
        (sample,) = rows.hold("sampling", [draw])
        calls = [
            (sample, k, state, spherical, schedule, updates, len(ks) == 1)
            for k, state in zip(ks, states, strict=True)
        ]
        states = executor.map("mini-batches", _learn, calls)
    return [state for state in states if state]


def starting_at(points: np.ndarray, spherical: bool) -> RunningMeans:
    return RunningMeans(Centres.at(points), np.zeros(len(points)), spherical)


def _learn(
    sample: Sample,
    k: int,
    state: RunningMeans | None,
    spherical: bool,
    schedule: Schedule,
    updates: range,
    alone: bool,
) -> RunningMeans:
    require_rows(sample)
    random = generator(schedule.seed, "mini-batches", k, updates.start)
    order = random.permutation(len(sample))

    size, row_work = schedule.rows_per_batch(k, sample.values.shape[1]), sample.values.shape[1] + 30
    parts = _PARTS if 8 * size * row_work * -(-k // 16) > WORTH_THREADS else 1
    threads = threads_here() if alone and parts > 1 else Executor()

    def places(number: int, size: int) -> np.ndarray:
        return order.take(np.arange(min(size, len(order))) + number * size, mode="wrap")

    def taken(chosen: np.ndarray) -> Sample:
        return Sample(sample.values.take(chosen, axis=0), sample.weights[chosen])

    def measure(step: LloydStep, chosen: np.ndarray) -> Totals:
        return step.measure(taken(chosen).as_block())

    if state is None and k >= MANY:
        first = sample if len(sample) < 1.1 * size else taken(places(0, max(size, 8 * k)))
        found = partition_by_cells(first, k, random, threads).settled(_ROUGH)
        points = to_unit_length(found.points, found.points) if spherical else found.points
        state = RunningMeans(_with_a_row_each(Centres.at(points), found, threads), found.masses, spherical, 1)
        updates = updates[1:]  # The start was the first.
    elif state is None:
        first = taken(places(0, max(2048, 8 * k)))
        seeded = Partition.around(seed_centres(first, k, random), first, first.as_rows(threads))
        breaths = min(
            _MOST_BREATHS, 2 * len(sample) // len(first), _BREATHING_WORK // (len(first) * row_work)
        )
        points = breathe(seeded, breaths, False, 2e-3, random).points
        state = starting_at(to_unit_length(points, points) if spherical else points, spherical)
    for update in updates:
        step = LloydStep(state.centres)
        calls = [(step, some) for some in np.array_split(places(update, size), parts)]
        totals = step.finish(step.merge(threads.map("mini-batch", measure, calls)))
        # Early batches were assigned to poor centres, so they are forgotten; late ones are averaged.
        state = state.updated(totals, _FORGETTING if update < 0.7 * schedule.updates else 1)
        if len(sample) <= size and totals.is_settled(_SETTLED):  # Every batch would be this one again.
            break
    return state


def _with_a_row_each(centres: Centres, found: Partition, threads: Executor) -> Centres:
    """A rough partition has a few clusters of leftovers, whose rows are all nearer to other centres.

    So a centre that loses even its most central row is moved onto that row.
    """
    order = np.argsort(found.squares, kind="stable")
    clusters, first = np.unique(found.labels[order], return_index=True)
    central = Sample(found.sample.values.take(order[first], axis=0), np.ones(len(first)))
    _ = centres.layout  # Prepared once here, not by every task.
    (labels,) = central.as_rows(threads).reduce("checking", [PerRow(centres.labels)])
    if not (are_lost := ~np.isin(clusters, labels)).any():
        return centres
    points = centres.points.copy()
    points[clusters[are_lost]] = central.values[are_lost]
    return centres.moved_to(points)
