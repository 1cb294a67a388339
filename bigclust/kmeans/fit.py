"""The default fit: search on a small part of a coreset, refine on larger parts, end on all rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bigclust.data.randomness import generator
from bigclust.engine.executor import Executor, Held, threads_here
from bigclust.engine.progress import Watcher, watched_by
from bigclust.engine.rows import Rows
from bigclust.errors import MAX_CLUSTERS, InputError
from bigclust.kmeans.coreset import Coreset, DrawCoreset, Sample
from bigclust.kmeans.lloyd import Descent, descend
from bigclust.kmeans.search import STRIDE, breathe
from bigclust.kmeans.seeding import seed_centres

SAMPLE_BYTES = 96 << 20
_WORTH_THREADS = 1 << 22  # multiply-adds of one vector each, in a step
_GIVEN_START_TOL = 1e-6
_MOST_STEPS = 300
_MOST_STEPS_TO_CONVERGE = 100_000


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
    size = max(128 * k, min(max(2048 * k, 1 << 17), SAMPLE_BYTES // rows.row_bytes))
    return rows.n_rows if 1.5 * size >= rows.n_rows else size


def draw_coreset(rows: Rows, k: int, seed: int) -> DrawCoreset:
    check_k(k, rows.n_rows)
    return DrawCoreset(coreset_size(rows, k), rows.n_rows, seed)


def fit(rows: Rows, ks: Sequence[int], settings: Settings, coreset: Held | None = None) -> list[Descent]:
    """Centres for every k. All of them share each read."""
    if coreset is None:
        (coreset,) = rows.hold("sampling", [draw_coreset(rows, max(ks), settings.seed)])
    spherical = rows.metric == "cosine"
    calls = [(coreset, k, coreset_size(rows, k), spherical, settings, len(ks) == 1) for k in ks]
    executor = rows.executor if len(ks) > 1 or rows.executor.remote else Executor()
    descents = [Descent(start, spherical) for start in executor.map("searching", search, calls)]
    if settings.tol is None and settings.max_iter is None:
        descend(rows, descents, 1, 0)
    else:
        refine(rows, descents, settings, STRIDE)
    return descents


def refine(rows: Rows, descents: Sequence[Descent], settings: Settings, stride: float = 1) -> None:
    """Lloyd steps over all rows."""
    tol = _GIVEN_START_TOL if settings.tol is None else settings.tol
    descend(
        rows, descents, settings.max_iter or (_MOST_STEPS if tol else _MOST_STEPS_TO_CONVERGE), tol, stride
    )


def search(
    coreset: Coreset, k: int, size: int, spherical: bool, settings: Settings, alone: bool
) -> np.ndarray:
    """Centres that suit up to `size` rows of the coreset."""
    require_rows(coreset)
    size = min(size, len(coreset)) if size < 0.9 * len(coreset) else len(coreset)
    sizes = [size]
    while sizes[0] // 4 >= max(2048, 32 * k):
        sizes.insert(0, sizes[0] // 4)

    def executor(n_rows: int) -> Executor:
        work = n_rows * (coreset.values.shape[1] + 30) * -(-k // 16)
        return threads_here() if alone and work > _WORTH_THREADS else Executor()

    random = generator(settings.seed, "search", k)
    with watched_by(Watcher()):
        sample = coreset.part(sizes[0])
        rows = sample.as_rows(executor(len(sample)))
        seeds = coreset.part(min(sizes[0], max(2048, 16 * k)))
        starts = [seed_centres(seeds, k, random) for _ in range(settings.n_init)]
        found = [breathe(sample, rows, start, spherical, 12, random) for start in starts]
        points = min(found, key=lambda descent: descent.inertia).points
        for n_rows in sizes[1:] or sizes:
            descent = Descent(points, spherical)
            descend(
                coreset.part(n_rows).as_rows(executor(n_rows)),
                [descent],
                60,
                2e-5,
                STRIDE,
            )
            points = descent.points
    return points
