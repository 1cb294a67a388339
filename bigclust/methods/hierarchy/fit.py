"""From rows to one tree, and from that tree to a model for each k."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bigclust.data.model import Model
from bigclust.engine.executor import threads_here
from bigclust.engine.rows import Rows
from bigclust.engine.sampling import Sample
from bigclust.errors import InputError
from bigclust.kernels.kmeans.sums import pooled
from bigclust.kmeans.fit import require_rows
from bigclust.kmeans.lloyd import to_unit_length
from bigclust.methods.hierarchy.forest import Forest
from bigclust.methods.hierarchy.gather import ALWAYS_EXACT, Gather, Gathered, exact_limit, on_a_worker
from bigclust.methods.hierarchy.graph import TOP_MERGES
from bigclust.methods.hierarchy.prototypes import Prototypes
from bigclust.methods.hierarchy.spanning import spanning_tree
from bigclust.methods.hierarchy.ward import ward_tree
from bigclust.methods.method import new_model

MOST_EXACT_ROWS = 500_000  # The time grows with the square of the rows.


@dataclass(frozen=True)
class Hierarchy:
    """A hierarchy whose top is cut into as many pieces as the largest k needs."""

    prototypes: Prototypes
    pieces: np.ndarray  # of the prototypes's points
    top: Forest  # over the pieces
    arrays: dict[str, np.ndarray]
    caveat: str = ""  # what makes it approximate


def is_exact(rows: Rows, exact: bool | None) -> bool:
    if exact not in (None, True, False):
        raise InputError(f"exact is {exact!r}. It must be True, False or None.")
    if exact and rows.n_rows > MOST_EXACT_ROWS:
        raise InputError(
            f"An exact tree compares all pairs of the {rows.n_rows:,} rows, and the limit is "
            f"{MOST_EXACT_ROWS:,} rows. Leave out `exact`."
        )
    return exact or rows.n_rows <= (exact_limit(rows.row_bytes) if exact is None else ALWAYS_EXACT)


def exact_up_to(rows: Rows) -> str:
    return f"By default it is exact up to {exact_limit(rows.row_bytes):,} rows."


def _merges(everything: Gathered, method: str) -> Forest:
    require_rows(Sample(everything.values, everything.weights))
    if method == "ward":
        return ward_tree(everything.values, everything.weights, threads_here())
    return spanning_tree(everything.values, threads_here())


def exact_forest(rows: Rows, method: str) -> tuple[Forest, Gathered]:
    """The merges of all the rows that have weight, and those rows."""
    (held,) = rows.hold("gathering", [Gather()])
    return on_a_worker(rows, "merging", _merges, held, method), rows.executor.fetch([held])[0]


def exact_tree(forest: Forest, everything: Gathered, k: int, least: int = 1) -> Hierarchy:
    pieces, top = forest.cut(forest.splits(k - 1, least))
    whole = least == 1
    drawn = (
        {"linkage": forest.linkage(), "leaf_sizes": everything.weights}
        if whole
        else top_merges(forest, k, least)
    )
    arrays = drawn | {"rows": everything.rows}
    return Hierarchy(
        Prototypes(everything.values, everything.weights, everything.values), pieces, top, arrays
    )


def top_merges(forest: Forest, k: int, least: int) -> dict[str, np.ndarray]:
    """The linkage of the last merges that a cut may undo."""
    leaves, top = forest.cut(forest.splits(max(TOP_MERGES, k - 1), least))
    usable = np.zeros(forest.n_vertices, bool)
    usable[forest.edges.ends] = True
    return {"linkage": top.linkage(), "leaf_sizes": np.bincount(leaves[usable]).astype(float)}


def models_of(method: str, rows: Rows, tree: Hierarchy, ks: Sequence[int], seed: int) -> list[Model]:
    weights, means = pooled(tree.pieces, tree.prototypes.weights, tree.prototypes.means)
    models = []
    for k in ks:
        clusters = tree.top.cut(tree.top.splits(k - 1))[0]
        sizes, centres = pooled(clusters, weights, means)
        # The largest first, and then by position, so that the rows' order has no say.
        order = np.lexsort((*centres.T[:8][::-1], -sizes))
        centres = centres[np.pad(order, (0, k - len(order)), "edge")]  # A cluster without rows repeats one.
        if rows.metric == "cosine":
            centres = to_unit_length(centres, tree.prototypes.points[:1])
        numbers = np.argsort(order).astype(np.int32)[clusters][tree.pieces]
        arrays = tree.arrays | {"points": tree.prototypes.points, "clusters": numbers}
        notes = [tree.caveat] if tree.caveat else []
        models.append(
            new_model(
                method,
                rows,
                centres.astype(rows.dtype),
                1,
                seed,
                arrays,
                approximate=bool(notes),
                notes=notes,
            )
        )
    return models
