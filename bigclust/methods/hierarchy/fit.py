"""From rows to one tree, and from that tree to a model for each k."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bigclust.data.model import Model
from bigclust.engine.executor import threads_here
from bigclust.engine.rows import Rows
from bigclust.errors import MAX_CLUSTERS, InputError, whole_number
from bigclust.kernels.sums import pooled
from bigclust.kmeans.coreset import Sample
from bigclust.kmeans.fit import require_rows
from bigclust.kmeans.lloyd import to_unit_length
from bigclust.methods.hierarchy.forest import Forest
from bigclust.methods.hierarchy.gather import ALWAYS_EXACT, Gather, Gathered, exact_limit, on_a_worker
from bigclust.methods.hierarchy.graph import NEIGHBOURS, TOP_MERGES, graph_tree
from bigclust.methods.hierarchy.spanning import spanning_tree
from bigclust.methods.hierarchy.steady import steady_ward_tree
from bigclust.methods.hierarchy.summaries import Summary, condensed, micro_clusters
from bigclust.methods.hierarchy.ward import ward_tree

MICRO_CLUSTERS = 2048
MOST_EXACT_ROWS = 500_000
MOST_LINKED_ROWS = 50_000_000


@dataclass(frozen=True)
class _Tree:
    """A hierarchy whose top is cut into as many pieces as the largest k needs."""

    summary: Summary
    pieces: np.ndarray  # of the summary's points
    top: Forest  # over the pieces
    arrays: dict[str, np.ndarray]
    caveat: str = ""  # what makes it approximate


def fit_ward(rows: Rows, ks: Sequence[int], seed: int, exact: bool | None = None) -> list[Model]:
    tree = _exact(rows, max(ks), "ward", 1) if _is_exact(rows, exact) else _summarised(rows, max(ks), seed)
    return _models("ward", rows, tree, ks, seed)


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
        _exact(rows, max(ks), "single", least)
        if _is_exact(rows, exact)
        else _linked(rows, max(ks), least, seed)
    )
    if rows.metric == "cosine":
        tree.arrays["linkage"][:, 2] = tree.arrays["linkage"][:, 2] ** 2 / 2
    models = _models("single", rows, tree, ks, seed)
    for model in models:
        model.settings["min_cluster_size"] = least
        model.settings["notes"] += _advice(
            np.bincount(model.arrays["clusters"], tree.summary.weights), model, least
        )
    return models


def _is_exact(rows: Rows, exact: bool | None) -> bool:
    if exact not in (None, True, False):
        raise InputError(f"exact is {exact!r}. It must be True, False or None.")
    if exact and rows.n_rows > MOST_EXACT_ROWS:
        raise InputError(
            f"An exact tree compares all pairs of the {rows.n_rows:,} rows, and the limit is "
            f"{MOST_EXACT_ROWS:,} rows. Leave out `exact`."
        )
    return exact or rows.n_rows <= (exact_limit(rows.row_bytes) if exact is None else ALWAYS_EXACT)


def _exact_up_to(rows: Rows) -> str:
    return f"By default it is exact up to {exact_limit(rows.row_bytes):,} rows."


def _exact_forest(everything: Gathered, method: str) -> Forest:
    require_rows(Sample(everything.values, everything.weights))
    if method == "ward":
        return ward_tree(everything.values, everything.weights, threads_here())
    return spanning_tree(everything.values, threads_here())


def _exact(rows: Rows, k: int, method: str, least: int) -> _Tree:
    (held,) = rows.hold("gathering", [Gather()])
    forest = on_a_worker(rows, "merging", _exact_forest, held, method)
    (everything,) = rows.executor.fetch([held])
    pieces, top = forest.cut(forest.splits(k - 1, least))
    whole = least == 1
    drawn = (
        {"linkage": forest.linkage(), "leaf_sizes": everything.weights} if whole else _top(forest, k, least)
    )
    arrays = drawn | {"rows": everything.rows}
    return _Tree(Summary(everything.values, everything.weights, everything.values), pieces, top, arrays)


def _summarised(rows: Rows, k: int, seed: int) -> _Tree:
    micro, within = micro_clusters(rows, min(max(MICRO_CLUSTERS, 16 * k), MAX_CLUSTERS), seed)
    offsets = micro.means - np.average(micro.means, axis=0, weights=micro.weights)
    variation = within + float((micro.weights * np.square(offsets).sum(axis=1)).sum()) or 1
    best = on_a_worker(rows, "merging", steady_ward_tree, micro, k, variation, seed)
    pieces, top = best.tree.cut(best.tree.splits(k - 1))
    arrays = {"linkage": best.tree.linkage(), "leaf_sizes": np.bincount(best.leaves, micro.weights)}
    caveat = (
        f"Ward's tree is approximate: it merges {len(micro.points):,} k-means micro-clusters, within "
        f"which lies {within / variation:.1%} of the variance. {_exact_up_to(rows)}"
    )
    return _Tree(micro, pieces[best.leaves], top, arrays, caveat)


def _linked(rows: Rows, k: int, least: int, seed: int) -> _Tree:
    if rows.n_rows > MOST_LINKED_ROWS:
        raise InputError(
            f"Single link keeps a tree of all {rows.n_rows:,} rows in memory, and the limit is "
            f"{MOST_LINKED_ROWS:,} rows. Use a sample, or Ward's method."
        )
    forest, recall = graph_tree(rows, least, seed)
    pieces, top = forest.cut(undone := forest.splits(k - 1, least))
    summary, own, strays = condensed(rows, pieces, forest.edges.ends[[0, *undone]].ravel(), seed)
    share = f"about {recall.value:.1%}" if recall else "all"
    caveat = (
        f"The single-link tree is approximate: it comes from {share} "
        f"of each row's {NEIGHBOURS} nearest neighbours, so a merge can be too high, but never too low. "
        + f"Up to {strays:,} rows near a border carry another cluster than the tree gave them. "
        * bool(strays)
        + _exact_up_to(rows)
    )
    return _Tree(summary, own, top, _top(forest, k, least), caveat)


def _top(forest: Forest, k: int, least: int) -> dict[str, np.ndarray]:
    """The linkage of the last merges that a cut may undo."""
    leaves, top = forest.cut(forest.splits(max(TOP_MERGES, k - 1), least))
    usable = np.zeros(forest.n_vertices, bool)
    usable[forest.edges.ends] = True
    return {"linkage": top.linkage(), "leaf_sizes": np.bincount(leaves[usable]).astype(float)}


def _models(method: str, rows: Rows, tree: _Tree, ks: Sequence[int], seed: int) -> list[Model]:
    assert rows.preparation
    weights, means = pooled(tree.pieces, tree.summary.weights, tree.summary.means)
    models = []
    for k in ks:
        clusters = tree.top.cut(tree.top.splits(k - 1))[0]
        sizes, centres = pooled(clusters, weights, means)
        # The largest first, and then by position, so that the rows' order has no say.
        order = np.lexsort((*centres.T[:8][::-1], -sizes))
        centres = centres[np.pad(order, (0, k - len(order)), "edge")]  # A cluster without rows repeats one.
        if rows.metric == "cosine":
            centres = to_unit_length(centres, tree.summary.points[:1])
        numbers = np.argsort(order).astype(np.int32)[clusters][tree.pieces]
        settings = {
            "random_state": seed,
            "approximate": bool(tree.caveat),
            "notes": [tree.caveat] * bool(tree.caveat),
        }
        arrays = tree.arrays | {"points": tree.summary.points, "clusters": numbers}
        models.append(
            Model(method, centres.astype(rows.dtype), rows.preparation, np.nan, 1, settings, arrays)
        )
    return models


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
