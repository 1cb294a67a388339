"""Any level of a fitted tree as a model, without the data."""

from dataclasses import replace

import numpy as np

from bigclust.data.model import Model
from bigclust.errors import InputError
from bigclust.kernels.kmeans.sums import pooled
from bigclust.kmeans.lloyd import to_unit_length
from bigclust.methods.auto.tree import branches


def levels_of(model: Model) -> list[int]:
    """The values of k that `model_at` can give."""
    return list(range(1, len(model.arrays["leaf_sizes"]) + 1))


def model_at(model: Model, k: int) -> Model:
    """The tree's level with k clusters, the largest first. The chosen level keeps its own numbers."""
    arrays, most = model.arrays, levels_of(model)[-1]
    if not 1 <= k <= most:
        raise InputError(
            f"The tree has levels of 1 to {most:,} clusters, and none of {k:,}. "
            "Choose one of those, or run again with --method auto and this -k."
        )
    if k == model.settings["chosen_k"]:
        return with_clusters(model, arrays["leaf_clusters"])
    clusters = branches(arrays["linkage"], k)
    return with_clusters(model, by_size(clusters, arrays["leaf_sizes"])[clusters])


def with_clusters(model: Model, clusters: np.ndarray) -> Model:
    """The model in which each leaf belongs to its entry of `clusters`."""
    arrays = model.arrays
    sizes = arrays["leaf_sizes"].clip(1e-100)  # A cluster without rows stays where it was.
    centres = pooled(clusters, sizes, arrays["leaf_means"])[1]
    if model.preparation.metric == "cosine":
        centres = to_unit_length(centres, np.eye(1, centres.shape[1]))
    return replace(
        model,
        centres=centres.astype(model.preparation.dtype),
        inertia=np.nan,
        arrays=arrays | {"clusters": clusters.astype(np.int32)},
    )


def by_size(clusters: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """A new number for each cluster, from the sizes of its leaves. The largest gets 0."""
    return np.argsort(np.argsort(-np.bincount(clusters, sizes), kind="stable"))


def stability_of(model: Model) -> np.ndarray:
    """Of each cluster under resampling. Only the chosen level's is known."""
    k = len(model.centres)
    return model.arrays["stability"] if k == model.settings["chosen_k"] else np.full(k, np.nan)
