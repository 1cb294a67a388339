"""Ward's method (Ward 1963): exact on few rows, and over k-means micro-clusters on many."""

from collections.abc import Sequence

import numpy as np

from bigclust.data.model import Model
from bigclust.engine.rows import Rows
from bigclust.errors import MAX_CLUSTERS
from bigclust.methods.hierarchy.fit import (
    Hierarchy,
    exact_forest,
    exact_tree,
    exact_up_to,
    is_exact,
    models_of,
)
from bigclust.methods.hierarchy.gather import on_a_worker
from bigclust.methods.hierarchy.labelling import cuts_of
from bigclust.methods.hierarchy.prototypes import micro_clusters
from bigclust.methods.hierarchy.restarts import best_ward_tree
from bigclust.methods.method import Method

MICRO_CLUSTERS = 2048  # Far more than any k, yet few enough to build many trees of.


def fit_ward(rows: Rows, ks: Sequence[int], seed: int, exact: bool | None = None) -> list[Model]:
    tree = (
        exact_tree(*exact_forest(rows, "ward"), max(ks))
        if is_exact(rows, exact)
        else _summarised(rows, max(ks), seed)
    )
    return models_of("ward", rows, tree, ks, seed)


def _summarised(rows: Rows, k: int, seed: int) -> Hierarchy:
    micro, within = micro_clusters(rows, min(max(MICRO_CLUSTERS, 16 * k), MAX_CLUSTERS), seed)
    offsets = micro.means - np.average(micro.means, axis=0, weights=micro.weights)
    variation = within + float((micro.weights * np.square(offsets).sum(axis=1)).sum()) or 1
    best = on_a_worker(rows, "merging", best_ward_tree, micro, k, variation, seed)
    pieces, top = best.tree.cut(best.tree.splits(k - 1))
    arrays = {"linkage": best.tree.linkage(), "leaf_sizes": np.bincount(best.leaves, micro.weights)}
    caveat = (
        f"Ward's tree is approximate: it merges {len(micro.points):,} k-means micro-clusters, within "
        f"which lies {within / variation:.1%} of the variance. {exact_up_to(rows)}"
    )
    return Hierarchy(micro, pieces[best.leaves], top, arrays, caveat)


METHOD = Method(
    name="ward",
    fit=fit_ward,
    labellings=cuts_of,
    has_exact_form=True,
    reads=2,
    estimator="bigclust.estimators.hierarchy:Ward",
)
