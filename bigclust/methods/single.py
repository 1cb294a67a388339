"""Single link, as a minimum spanning tree (Gower and Ross 1969): of all pairs, or of the neighbour graph."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from bigclust.data.model import Model
from bigclust.engine.rows import Rows
from bigclust.errors import InputError, whole_number
from bigclust.methods.hierarchy.fit import Hierarchy, exact_tree, exact_up_to, is_exact, models_of, top_merges
from bigclust.methods.hierarchy.graph import NEIGHBOURS, graph_tree
from bigclust.methods.hierarchy.labelling import cuts_of
from bigclust.methods.hierarchy.prototypes import condensed
from bigclust.methods.method import Method

MOST_LINKED_ROWS = 50_000_000  # The tree of all rows is kept in one worker's memory.


def fit_single_link(
    rows: Rows, ks: Sequence[int], seed: int, min_cluster_size: int = 1, exact: bool | None = None
) -> list[Model]:
    least = whole_number("min_cluster_size", min_cluster_size, 1)
    if "weight" in rows.columns:
        raise InputError(
            "Single link goes by distances alone, so it takes no sample weights. Leave them out."
        )
    if least * min(ks) > rows.n_rows:
        raise InputError(
            f"Cannot make {min(ks):,} clusters of {least:,} rows or more from {rows.n_rows:,} rows. "
            "Lower min_cluster_size or k."
        )
    tree = (
        exact_tree(rows, max(ks), "single", least)
        if is_exact(rows, exact)
        else _linked(rows, max(ks), least, seed)
    )
    if rows.metric == "cosine":
        tree.arrays["linkage"][:, 2] = tree.arrays["linkage"][:, 2] ** 2 / 2
    models = models_of("single", rows, tree, ks, seed)
    for model in models:
        model.settings["min_cluster_size"] = least
        model.settings["notes"] += _advice(
            np.bincount(model.arrays["clusters"], tree.prototypes.weights), model, least
        )
    return models


def _linked(rows: Rows, k: int, least: int, seed: int) -> Hierarchy:
    if rows.n_rows > MOST_LINKED_ROWS:
        raise InputError(
            f"Single link keeps a tree of all {rows.n_rows:,} rows in memory, and the limit is "
            f"{MOST_LINKED_ROWS:,} rows. Use a sample, or Ward's method."
        )
    forest, recall = graph_tree(rows, least, seed)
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
    return Hierarchy(prototypes, own, top, top_merges(forest, k, least), caveat)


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
    finds_round_clusters=False,
    reads=None,
    estimator="bigclust.estimators.hierarchy:SingleLink",
)
