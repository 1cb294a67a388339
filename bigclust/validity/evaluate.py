"""`bigclust.evaluate`, and the scoring that runs and sweeps share with it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

import numpy as np

from bigclust.data.block import Block, Labelling
from bigclust.data.inputs import open_column, open_features
from bigclust.data.preparation import Preparation, working_dtype
from bigclust.data.source import in_memory
from bigclust.engine.executor import Held
from bigclust.engine.rows import Rows
from bigclust.engine.statistic import Collection, Statistic
from bigclust.errors import InputError, number, whole_number
from bigclust.neighbours.query import check_count
from bigclust.validity import centroid
from bigclust.validity.indices import ESTIMATED, INDICES, chosen_indices
from bigclust.validity.moments import MeasureMoments, Moments, Spread
from bigclust.validity.options import Scoring
from bigclust.validity.score import Scores
from bigclust.validity.validation import IndexOptions, Validation

# Pairs are cut from all the rows, so a few labelled ones among many are first copied together.
_FEW_LABELLED, _GATHERED_BYTES = 0.1, 64 << 20


def evaluate(
    X: Any,
    labels: Any,
    indices: str | Iterable[str] | None = None,
    truth: Any = None,
    exact: bool | None = None,
    n_neighbors: int = 10,
    random_state: int = 0,
    *,
    metric: str = "euclidean",
    precision: float | Mapping[str, float] | None = None,
) -> Scores:
    """How good a labelling of X is. Rows labelled -1, blank or null are left out.

    Parameters
    ----------
    X : the rows: an array, a DataFrame, a Dask array or a Zarr store.
    labels : each row's cluster, as numbers or text.
    indices : the names of those to compute. By default all that apply.
    truth : each row's known class, for the indices of agreement.
    exact : None is exact up to 20,000 rows and wherever else that is cheap; True is always exact;
        False samples wherever an estimator exists.
    n_neighbors : how many neighbours Isolation looks at.
    random_state : the seed of the samples.
    metric : "euclidean" or "cosine".
    precision : the half-width of the 95% intervals, one for all or by the index's name.

    Returns
    -------
    A mapping from each index's name to its `Score`. Its `clusters` has a line for each cluster.

    Examples
    --------
    >>> bigclust.evaluate([[0], [1], [10], [12]], ["a", "a", "b", "b"], "dunn")["dunn"].value
    4.5

    References
    ----------
    Arbelaitz and others (2013), An extensive comparative validation of cluster validity indices.
    """
    source = open_features(X)
    columns = {"labels": open_column(labels, source.n_rows, "labels")}
    if truth is not None:
        columns["truth"] = open_column(truth, source.n_rows, "truth")
    # Bringing rows to unit length rounds them, which in float32 would show in an exact value.
    dtype = np.dtype(np.float64) if metric == "cosine" else working_dtype(source.dtype)
    rows = Rows(source, Preparation(dtype, metric, names=source.names), columns)
    return score_column(
        rows,
        chosen_indices(indices, truth is not None),
        index_options(exact, n_neighbors, random_state, precision),
    )


def score_column(rows: Rows, names: Sequence[str], options: IndexOptions) -> Scores:
    """The scores of the rows' column "labels"."""
    from bigclust.validity.labels import StoredLabels

    labelling = StoredLabels.read("labels", rows.columns["labels"], rows.executor, none=(-1, "-1"))
    means = [MeasureMoments([labelling])]
    moments = rows.reduce("cluster means", means)[0] if labelling.n_clusters else []
    if not moments or not moments[0].n_rows:
        raise InputError("No usable row has a label other than -1 or blank, so there is nothing to score.")
    total, count = rows.n_rows, moments[0].n_rows
    if count * rows.row_bytes <= _GATHERED_BYTES and count <= _FEW_LABELLED * total:
        (few,) = rows.reduce("labelled rows", [_Labelled(labelling)])
        columns = {name: in_memory(column) for name, column in few.columns.items()}
        rows = Rows(in_memory(few.values), Preparation(rows.dtype, rows.metric), columns)
        (moments,) = rows.reduce("cluster means", means)
    validation = Validation(rows, [labelling], moments, truth_of(rows), options)
    (scores,), _ = score_labellings(validation, names, cluster_names=labelling.names, total=total)
    return scores


class _Labelled(Collection[Block]):
    def __init__(self, labelling: Labelling) -> None:
        self.labelling = labelling

    def pick(self, block: Block) -> Block:
        own = self.labelling.labels(block) >= 0
        return Block(
            0, own.sum(), block.values[own], {name: each[own] for name, each in block.columns.items()}
        )

    def finish(self, whole: list[Block]) -> Block:
        values = np.concatenate([part.values for part in whole])
        columns = {name: np.concatenate([part.columns[name] for part in whole]) for name in whole[0].columns}
        return Block(0, len(values), values, columns)


def truth_of(rows: Rows) -> Any:
    if "truth" not in rows.columns:
        return None
    from bigclust.validity.labels import StoredLabels

    return StoredLabels.read("truth", rows.columns["truth"], rows.executor)


def index_options(
    exact: bool | None, n_neighbors: int, seed: int, precision: float | Mapping[str, float] | None
) -> IndexOptions:
    """The options, checked. One `precision` stands for every estimated index."""
    widths = (
        precision
        if isinstance(precision, Mapping)
        else dict.fromkeys(() if precision is None else ESTIMATED, precision)
    )
    if unknown := set(widths) - set(ESTIMATED):
        raise InputError(
            f"A precision applies to {', '.join(ESTIMATED)}, not to {', '.join(sorted(unknown))}."
        )
    return IndexOptions(
        exact,
        check_count(n_neighbors),
        whole_number("The seed", seed, 0),
        {name: number("precision", width, 1e-4) for name, width in widths.items()},
    )


def score_labellings(
    validation: Validation,
    names: Sequence[str],
    alongside: Sequence[Statistic[Any]] = (),
    cluster_names: np.ndarray | None = None,
    total: int | None = None,
) -> tuple[list[Scores], list[Held]]:
    """The named indices and the table of clusters for each labelling, and the results of `alongside`."""
    indices = {name: resolve_name(f"{__package__}.{INDICES[name].function}") for name in names}
    by_index, held = validation.compute(indices, alongside)
    total = total or validation.rows.n_rows
    left_out = total - validation.n_rows
    remark = (
        f"on {validation.n_rows:,} of {total:,} rows ({left_out / total:.1%} left out)" if left_out else ""
    )
    results = []
    for n, (moments, spread) in enumerate(zip(validation.moments, validation.spreads, strict=True)):
        own = {name: found[n] for name, found in by_index.items()}
        scores = {
            name: replace(f.score, note="; ".join(filter(None, (f.score.note, remark))))
            for name, f in own.items()
        }
        columns = _describe_clusters(moments, spread, cluster_names)
        columns |= {name: f.by_cluster[moments.used] for name, f in own.items() if f.by_cluster is not None}
        results.append(Scores(scores, validation.n_rows, left_out, columns))
    return results, held


def _describe_clusters(moments: Moments, spread: Spread, names: np.ndarray | None) -> dict[str, np.ndarray]:
    used = moments.used if names is None else names[moments.used]
    columns = {
        "cluster": used,
        "size": moments.sizes[moments.used],
        "spread": centroid.mean_spreads(moments, spread),
    }
    if len(used) > 1:
        columns["nearest"] = used[
            np.concatenate([gaps.argmin(axis=1) for _, gaps in centroid.gaps_between_means(moments)])
        ]
    return columns


def checked(scoring: Scoring, row_isolation: bool = False) -> Scoring:
    """With the indices as a list, and no option that none of them would use."""
    names = chosen_indices(scoring.indices, has_truth=True)
    if scoring.precision is not None and scoring.exact:
        raise InputError("--precision is for estimates, and --exact makes none. Omit one of them.")
    estimated = index_options(scoring.exact, scoring.n_neighbors, 0, scoring.precision).precision
    if estimated and not set(estimated) & set(names):
        raise InputError(f"--precision is for {', '.join(estimated)}. Add one to --indices, or omit it.")
    if scoring.n_neighbors != Scoring.n_neighbors and "isolation" not in names and not row_isolation:
        raise InputError("--n-neighbors is for Isolation. Add isolation to --indices, or omit it.")
    return scoring if scoring.indices is None else replace(scoring, indices=names)
