"""From all the rows to the levels of their tree, in at most three reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bigclust.data.block import Block
from bigclust.data.model import Model
from bigclust.engine.rows import Rows
from bigclust.engine.statistic import Statistic
from bigclust.errors import InputError
from bigclust.kernels.kmeans.sums import pooled
from bigclust.methods.auto.discovery import Discovery, discover
from bigclust.methods.auto.labelling import Leaves
from bigclust.methods.auto.levels import by_size, levels_of, model_at, with_clusters
from bigclust.methods.auto.sampling import draw_sample
from bigclust.methods.auto.tree import linkage_of
from bigclust.methods.hierarchy.gather import on_a_worker
from bigclust.methods.method import new_model

RESAMPLES = 3  # Each costs about as much as the search itself.
MOST_CLUSTERS = 500  # that can be asked for: the sample has about 30 rows for each
_FEWEST_LEAVES = 32  # so that a small file has finer levels to offer too


@dataclass
class _Means:
    sizes: np.ndarray
    means: np.ndarray


@dataclass
class _MeasureLeaves(Statistic[_Means]):
    leaves: Leaves

    def measure(self, block: Block) -> _Means:
        return self._pooled(self.leaves.labels(block), block.weigh(np.ones(len(block))), block.values)

    def merge(self, parts: Sequence[_Means]) -> _Means:
        labels = np.tile(np.arange(self.leaves.n_clusters), len(parts))
        return self._pooled(
            labels, np.concatenate([p.sizes for p in parts]), np.vstack([p.means for p in parts])
        )

    def _pooled(self, labels: np.ndarray, weights: np.ndarray, values: np.ndarray) -> _Means:
        count = self.leaves.n_clusters
        found = _Means(np.bincount(labels, weights, count).astype(float), np.zeros((count, values.shape[1])))
        if not weights.all():
            labels, weights, values = labels[weights > 0], weights[weights > 0], values[weights > 0]
        if len(labels):
            used = found.sizes > 0
            found.means[used] = pooled((np.cumsum(used) - 1)[labels], weights, values)[1]
        return found


def fit_auto(
    rows: Rows, ks: Sequence[int], seed: int, resamples: int = RESAMPLES, uniform: np.ndarray | None = None
) -> list[Model]:
    """The levels with these numbers of clusters. Given none: the chosen level, and then a few around it.

    `uniform` is as in `draw_sample`.
    """
    if max(ks, default=1) > MOST_CLUSTERS:
        raise InputError(f"The method auto makes at most {MOST_CLUSTERS} clusters. Lower k, or use k-means.")
    least, sample = max([_FEWEST_LEAVES, *ks]), draw_sample(rows, seed, uniform)
    found = on_a_worker(rows, "finding clusters", discover, sample, seed, least, resamples)
    model = _chosen_level(rows, found, seed)
    if not ks:
        return _with_neighbours(model)
    if min(ks) > (most := levels_of(model)[-1]):
        raise InputError(f"Cannot make {min(ks):,} clusters: only {most:,} rows differ enough. Lower k.")
    return [model_at(model, k) for k in ks if k <= most]


def refit_auto(previous: Model, rows: Rows, seed: int) -> list[Model]:
    """Like `fit_auto`, with the previous clusters under their numbers, and any new ones after them.

    A level that the user cut is kept as it is, and only its sizes and centres follow the new rows.
    """
    leaves = Leaves.from_arrays(previous.arrays)
    if len(previous.centres) != previous.settings["chosen_k"]:
        return [_recentred(previous, leaves, rows)]
    sample = draw_sample(rows, seed)
    found = on_a_worker(rows, "finding clusters", discover, sample, seed, _FEWEST_LEAVES, RESAMPLES, leaves)
    return _with_neighbours(_chosen_level(rows, found, seed, previous.centres))


def _recentred(previous: Model, leaves: Leaves, rows: Rows) -> Model:
    (measured,) = rows.reduce("leaf means", [_MeasureLeaves(leaves)])
    means = np.where(measured.sizes[:, None] > 0, measured.means, previous.arrays["leaf_means"])
    arrays = previous.arrays | {"leaf_sizes": measured.sizes, "leaf_means": means}
    assert rows.preparation
    return with_clusters(
        replace(previous, preparation=rows.preparation, arrays=arrays), previous.arrays["clusters"]
    )


def _chosen_level(
    rows: Rows, found: Discovery, seed: int, previous_centres: np.ndarray | None = None
) -> Model:
    leaves, stability = found.leaves, found.stability
    (measured,) = rows.reduce("leaf means", [_MeasureLeaves(leaves)])
    means = measured.means
    if previous_centres is None:
        numbers = by_size(leaves.leaf_clusters, measured.sizes)
        leaves, stability = leaves.renumbered(numbers), stability[np.argsort(numbers)]
    else:
        known = previous_centres[leaves.leaf_clusters.clip(max=len(previous_centres) - 1)]
        means = np.where(measured.sizes[:, None] > 0, means, known)
    arrays = leaves.arrays() | {
        "linkage": linkage_of(leaves.leaf_points, measured.sizes, found.links, leaves.leaf_clusters),
        "leaf_sizes": measured.sizes,
        "leaf_means": means,
        "stability": stability,
    }
    k = len(stability)
    return model_at(
        new_model("auto", rows, means, 1, seed, arrays, chosen_k=k, sample_rows=found.sample_rows), k
    )


def _with_neighbours(model: Model) -> list[Model]:
    k = len(model.centres)
    others = {k // 2, k - 1, k + 1, k + 2 + k // 3}.intersection(levels_of(model)[1:])
    return [model, *(model_at(model, other) for other in sorted(others))]
