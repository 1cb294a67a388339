"""Single link, as a minimum spanning tree (Gower and Ross 1969): of all pairs, or of the neighbour graph."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from bigclust.data.model import Model
from bigclust.engine.rows import Rows
from bigclust.engine.sampling import DrawBernoulli
from bigclust.errors import InputError, whole_number
from bigclust.kernels.kmeans.sums import pooled
from bigclust.methods.hierarchy.fit import (
    Hierarchy,
    exact_forest,
    exact_tree,
    exact_up_to,
    is_exact,
    models_of,
    top_merges,
)
from bigclust.methods.hierarchy.forest import Forest
from bigclust.methods.hierarchy.gather import exact_limit
from bigclust.methods.hierarchy.graph import NEIGHBOURS, graph_tree, tightened
from bigclust.methods.hierarchy.labelling import cuts_of
from bigclust.methods.hierarchy.prototypes import condensed
from bigclust.methods.method import Method

MOST_LINKED_ROWS = 50_000_000  # The tree of all rows is kept in one worker's memory.
# A branch with this share of an average cluster's rows may always be a cluster, so rings and the like stay.
_SMALL_CLUSTER = 0.25
_AS_GOOD = 0.995  # A larger size must explain more than sampling noise, since it can hide a rare group.


def fit_single_link(
    rows: Rows, ks: Sequence[int], seed: int, min_cluster_size: int | None = None, exact: bool | None = None
) -> list[Model]:
    least = None if min_cluster_size is None else whole_number("min_cluster_size", min_cluster_size, 1)
    if "weight" in rows.columns:
        raise InputError(
            "Single link goes by distances alone, so it takes no sample weights. Leave them out."
        )
    if least and least * min(ks) > rows.n_rows:
        raise InputError(
            f"Cannot make {min(ks):,} clusters of {least:,} rows or more from {rows.n_rows:,} rows. "
            "Lower min_cluster_size or k."
        )
    if is_exact(rows, exact):
        forest, everything = exact_forest(rows, "single")
        least = least or _chosen_size(forest, np.arange(len(everything)), everything.values, ks)
        tree = exact_tree(forest, everything, max(ks), least)
    else:
        tree, least = _linked(rows, ks, least, seed)
    if rows.metric == "cosine":
        tree.arrays["linkage"][:, 2] = tree.arrays["linkage"][:, 2] ** 2 / 2
    models = models_of("single", rows, tree, ks, seed)
    for model in models:
        model.settings["min_cluster_size"] = least
        model.settings["notes"] += _advice(
            np.bincount(model.arrays["clusters"], tree.prototypes.weights), model, least
        )
    return models


def _chosen_size(forest: Forest, vertices: np.ndarray, values: np.ndarray, ks: Sequence[int]) -> int:
    """The `min_cluster_size` whose cuts explain the most variance of these rows, which are at `vertices`.

    The longest edges of the tree usually lead to outliers, which explain next to none.
    """
    n_rows, runts = len(forest.edges) + 1, np.sort(forest.runt_sizes[forest.edges.squares > 0])[::-1]
    if not len(runts):
        return 1
    enough_branches = int(runts[: max(1, min(ks) - 1)][-1])
    largest = max(1, min(int(_SMALL_CLUSTER * n_rows / max(ks)), enough_branches))
    smallest = min(n_rows.bit_length(), largest)  # Chance clumps grow with the logarithm of the rows.
    sizes = [smallest << doublings for doublings in range((largest // smallest).bit_length())]
    mean, explained = values.mean(axis=0, dtype=float), np.zeros(len(sizes))
    for i, size in enumerate(sizes):
        pieces, top = forest.cut(forest.splits(max(ks) - 1, size))
        present, own = np.unique(pieces[vertices], return_inverse=True)
        weights, means = pooled(own, np.ones(len(values)), values)
        for k in ks:
            clusters = np.unique(top.cut(top.splits(k - 1))[0][present], return_inverse=True)[1]
            counts, centres = pooled(clusters, weights, means)
            explained[i] += (counts * np.square(centres - mean).sum(axis=1)).sum()
    return sizes[np.argmax(explained >= _AS_GOOD * explained.max())]


def _linked(rows: Rows, ks: Sequence[int], least: int | None, seed: int) -> tuple[Hierarchy, int]:
    if rows.n_rows > MOST_LINKED_ROWS:
        raise InputError(
            f"Single link keeps a tree of all {rows.n_rows:,} rows in memory, and the limit is "
            f"{MOST_LINKED_ROWS:,} rows. Use a sample, or Ward's method."
        )
    forest, recall = graph_tree(rows, seed)
    if least is None:
        (sample,) = rows.reduce(
            "sampling", [DrawBernoulli(exact_limit(rows.row_bytes) / rows.n_rows, seed, "sizes")]
        )
        least = _chosen_size(forest, sample.rows, sample.values, ks)
    forest, k = tightened(rows, forest, least), max(ks)
    pieces, top = forest.cut(undone := forest.splits(k - 1, least))
    prototypes, own, misassigned = condensed(rows, pieces, forest.edges.ends[[0, *undone]].ravel(), seed)
    share = f"about {recall.value:.1%}" if recall else "all"
    caveat = (
        f"The single-link tree is approximate: it comes from {share} "
        f"of each row's {NEIGHBOURS} nearest neighbours, so a merge can be too high, but never too low. "
    )
    if misassigned:
        caveat += f"Up to {misassigned:,} rows near a border carry another cluster than the tree gave them. "
    caveat += exact_up_to(rows)
    return Hierarchy(prototypes, own, top, top_merges(forest, k, least), caveat), least


def _advice(sizes: np.ndarray, model: Model, least: int) -> list[str]:
    if len(sizes) < len(model.centres) and least > 1:
        return [
            f"The tree has only {len(sizes)} branches of {least:,} rows or more. Lower min_cluster_size or k."
        ]
    if len(sizes) > 1 and sizes[0] > 0.99 * sizes.sum():
        return [
            f"All but {sizes[1:].sum():,.0f} rows are in one cluster, because single link splits off "
            "outliers first. Raise min_cluster_size, or use Ward's method if the groups touch."
        ]
    return []


METHOD = Method(
    name="single",
    fit=fit_single_link,
    labellings=cuts_of,
    options={"min_cluster_size": partial(whole_number, "min_cluster_size", least=1)},
    has_exact_form=True,
    reads=None,
    estimator="bigclust.estimators.hierarchy:SingleLink",
)
