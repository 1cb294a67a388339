"""The default fit: search on a small part of a coreset, refine on larger parts, end on all rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bigclust.data.randomness import generator
from bigclust.engine.executor import Executor, threads_here
from bigclust.engine.progress import Watcher, watched_by
from bigclust.engine.rows import Rows
from bigclust.engine.sampling import Sample
from bigclust.errors import MAX_CLUSTERS, InputError
from bigclust.kernels.kmeans.sums import pooled
from bigclust.kmeans.cells import MANY, partition_by_cells
from bigclust.kmeans.centres import Centres
from bigclust.kmeans.coreset import Coreset, DrawCoreset
from bigclust.kmeans.lloyd import Descent, descend, to_unit_length
from bigclust.kmeans.local_search import Partition, breathe
from bigclust.kmeans.seeding import seed_centres
from bigclust.kmeans.subspace import NARROWING, flattened

SAMPLE_BYTES = 96 << 20  # Three copies of a sample must fit on a worker of 1 GB.
WORTH_THREADS = 1 << 22  # multiply-adds of one vector each, in a step
_STRIDE = 1.8  # Over-relaxation: any factor below 2 still lowers the inertia.
_MOST_BREATHS = 16  # Each failure makes the next shallower, so by then there is little left to try.
_FREE_ALLOWANCE = 48_000  # rows times breaths
_MOST_SAMPLE_STEPS = 80  # a guard: the tolerance is what should end them
_MOST_STEPS = 300  # as in scikit-learn
_MOST_STEPS_TO_CONVERGE = 100_000  # a guard for tol=0, which asks for a fixed point
_TRANSFER_TOL = 3e-4  # A round of transfers is dear, and Lloyd's steps follow.
_SAMPLE_TOL = 1e-5  # below the sampling error of the largest coreset
_GIVEN_START_TOL = 1e-6  # No search precedes these steps, so they go on to the end of a slow descent.


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    tol: float | None = None
    max_iter: int | None = None
    n_init: int = 1


def check_k(k: int, n_rows: int) -> None:
    if not 1 <= k <= MAX_CLUSTERS:
        raise InputError(f"k is {k:,}. It must lie between 1 and {MAX_CLUSTERS:,}.")
    if k > n_rows:
        raise InputError(f"Cannot make {k:,} clusters from {n_rows:,} rows (n_samples={n_rows}). Lower k.")


def require_rows(sample: Sample) -> None:
    if not len(sample):
        raise InputError("No row is left to cluster: all are missing, or all weights are zero.")


def coreset_size(rows: Rows, k: int) -> int:
    """2,048 rows for each cluster if they fit, more if they are short, and never under 128."""
    wanted = max(2048 * k, min(1 << 17, SAMPLE_BYTES // 3 // rows.row_bytes))
    size = max(128 * k, min(wanted, SAMPLE_BYTES // rows.row_bytes))
    return rows.n_rows if 2 * size >= rows.n_rows else size


def draw_coreset(rows: Rows, k: int, seed: int) -> DrawCoreset:
    check_k(k, rows.n_rows)
    return DrawCoreset(coreset_size(rows, k), rows.n_rows, seed)


def fit(rows: Rows, ks: Sequence[int], settings: Settings, again: int = 1) -> list[Descent]:
    """Centres for every k. All of them share each read, and will come `again` to the rows so many times."""
    (coreset,) = rows.hold("sampling", [draw_coreset(rows, max(ks), settings.seed)])
    spherical = rows.metric == "cosine"
    calls = [(coreset, k, coreset_size(rows, k), rows.n_rows, spherical, settings, len(ks) == 1) for k in ks]
    executor = rows.executor if len(ks) > 1 or rows.executor.remote else Executor()
    descents = [Descent(start, spherical) for start in executor.map("searching", search, calls)]
    del coreset, calls
    if settings.tol is None and settings.max_iter is None:
        descend(rows, descents, 1, 0, again=again)
    else:
        refine(rows, descents, settings, _STRIDE)
    return descents


def refine(rows: Rows, descents: Sequence[Descent], settings: Settings, stride: float = 1) -> None:
    """Lloyd steps over all rows."""
    tol = _GIVEN_START_TOL if settings.tol is None else settings.tol
    most = settings.max_iter or (_MOST_STEPS if tol else _MOST_STEPS_TO_CONVERGE)
    descend(rows, descents, most, tol, stride)


def search(
    coreset: Coreset, k: int, size: int, n_all: int, spherical: bool, settings: Settings, alone: bool
) -> np.ndarray:
    """Centres that suit up to `size` rows of the coreset of `n_all`. One that is `alone` may use threads."""
    require_rows(coreset)
    coreset = coreset.part(size) if size < 0.9 * len(coreset) else coreset
    random, threads = generator(settings.seed, "search", k), threads_here() if alone else Executor()
    effort = k, n_all, settings.n_init, random, threads
    if spherical or not (flat := flattened(coreset, k, random, threads)):
        return _descend_samples(coreset, 1, spherical, *effort)
    labels = Centres.at(_descend_samples(flat, NARROWING, False, *effort)).labels(flat.as_block())
    means = pooled(np.unique(labels, return_inverse=True)[1], coreset.weights, coreset.values)[1]
    return np.resize(means, (k, means.shape[1])).astype(coreset.values.dtype)


def _descend_samples(
    coreset: Coreset,
    cheapness: int,
    spherical: bool,
    k: int,
    n_all: int,
    n_init: int,
    random: np.random.Generator,
    threads: Executor,
) -> np.ndarray:
    """Through growing parts: by transfers while they are small, and then by Lloyd's steps."""
    sizes, panels = _growing(max(2048, 24 * k), len(coreset)), -(-k // 16)
    # Rows times breaths at each size: a small part of what the later steps cost.
    allowance = 0.04 * cheapness * (sizes[-1] + n_all / 2) * panels**0.5
    seeds = coreset.part(min(sizes[0], max(2048, 8 * k)))
    starts = [_seeded(seeds, k, random, threads) for _ in range(n_init)]
    for n_rows in sizes:
        sample, is_small = coreset.part(n_rows), n_rows <= max(sizes[0], 256 * cheapness * k)
        work = n_rows * (sample.values.shape[1] + 30) * panels
        rows = sample.as_rows(threads if work > WORTH_THREADS else Executor())
        # A sample's optimum is off by about k / n_rows anyway, so only the last is reached closely.
        tol = max(_SAMPLE_TOL * (1 + (k / 500) ** 2), 0.02 * k / n_rows * (n_rows < sizes[-1]))
        breaths = min(_MOST_BREATHS, int((allowance + _FREE_ALLOWANCE * is_small) / n_rows))
        if is_small or breaths > 3:
            effort = breaths, n_rows > sizes[0], max(2 * tol, _TRANSFER_TOL)
            found = (breathe(Partition.around(each, sample, rows), *effort, random) for each in starts)
            points = min(found, key=lambda partition: partition.inertia).points
            starts = [to_unit_length(points, starts[0]) if spherical else points]
        else:
            with watched_by(Watcher()):
                descend(rows, [descent := Descent(starts[0], spherical)], _MOST_SAMPLE_STEPS, tol, _STRIDE)
            starts = [descent.points]
    return starts[0]


def _seeded(sample: Sample, k: int, random: np.random.Generator, threads: Executor) -> np.ndarray:
    return (
        seed_centres(sample, k, random) if k < MANY else partition_by_cells(sample, k, random, threads).points
    )


def _growing(first: int, last: int) -> list[int]:
    """Sizes from `first` to `last`, each about four times the one before."""
    count = round(math.log(max(1, last / first), 4))
    return [round(first * (last / first) ** (step / count)) for step in range(count)] + [last]
