"""`bigclust compare`: which feature groups classify and retrieve best."""

import os
import tempfile
from typing import Any

import numpy as np

from bigclust.data.storage import plain, write_bytes
from bigclust.engine.rows import Rows
from bigclust.errors import InputError, whole_number
from bigclust.pipeline.dataset import Dataset
from bigclust.pipeline.folder import FORMAT_VERSION, Folder
from bigclust.pipeline.job import carry_out, describe_columns, settings_of, supervised, versions
from bigclust.pipeline.options import Gaps, Reading, Space, split
from bigclust.pipeline.scaling import Tallied, decide_scaling
from bigclust.pipeline.scratch import open_with_scratch
from bigclust.retrieval.comparison import MOST_GROUPS_IN_FULL, Comparison
from bigclust.retrieval.curves import LEVELS, RESULTS, ROUNDS
from bigclust.validity.labels import StoredLabels

MOST_GROUPS, MOST_CLASSES, MOST_QUERIES = 32, 1000, 100_000
PLOTS = ("accuracy.svg", "precision_recall.svg", "feedback.svg")


def compare(
    data: Any,
    truth: Any = None,
    *,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    queries: int | None = None,
    trials: int = 300,
    seed: int = 0,
    **options: Any,
) -> dict[str, Any]:
    """Returns the summary. The folder `out`, if one is named, gets it too, and the plots."""
    reading, gaps, space = split(options | {"truth": truth}, Reading, Gaps, Space)
    sampling: dict[str, Any] = {
        "queries": None if queries is None else whole_number("--queries", queries, 1),
        "trials": whole_number("--trials", trials, 1),
        "seed": whole_number("--seed", seed, 0),
    }
    if (queries or 0) > MOST_QUERIES:
        raise InputError(f"--queries is {queries:,} and the limit is {MOST_QUERIES:,}. Ask for fewer.")

    def measure() -> dict[str, Any]:
        with tempfile.TemporaryDirectory(prefix="bigclust-") as scratch:
            dataset = open_with_scratch(data, reading, seed, scratch)
            return _summarise(dataset.with_groups(space.groups), space, gaps, sampling)

    def measure_and_plot(folder: Folder) -> dict[str, Any]:
        from bigclust.retrieval.plots import draw

        summary = measure()
        for name, content in draw(summary).items():
            write_bytes(folder.claim(name), content)
        return summary | {"plots": PLOTS}

    if out is None:
        if overwrite:
            raise InputError("--overwrite has nothing to replace without -o. Name a folder, or omit it.")
        with supervised():
            return measure()
    settings = {"command": "compare", **settings_of(reading, gaps, space), **sampling}
    return carry_out(out, data, settings, PLOTS, overwrite, measure_and_plot)


def _summarise(dataset: Dataset, space: Space, gaps: Gaps, sampling: dict[str, Any]) -> dict[str, Any]:
    groups = {group.name: group.columns for group in dataset.groups}
    if "truth" not in dataset.columns:
        raise InputError("A comparison needs known classes. Name them with --truth (for images, 'folder').")
    if len(groups) > MOST_GROUPS:
        raise InputError(
            f"There are {len(groups)} groups and the limit is {MOST_GROUPS}. Choose with --groups."
        )
    if "all" in groups and len(groups) > 1:
        raise InputError("A group is called 'all', which stands for all the groups together. Rename it.")
    scaled = decide_scaling(dataset, space, gaps, sampling["seed"])
    rows = Rows(dataset.source, scaled.preparation, {"truth": dataset.columns["truth"]})
    classes = StoredLabels.read("truth", dataset.columns["truth"], rows.executor)
    if not 2 <= classes.n_clusters <= MOST_CLASSES:
        raise InputError(
            f"--truth has {classes.n_clusters:,} class(es), and a comparison takes 2 to {MOST_CLASSES:,}. "
            "Check that it names the classes."
        )
    tally = Tallied(rows, gaps)
    comparison = Comparison(rows, classes, groups, **sampling)
    smallest, figures = comparison.smallest_sufficient(), comparison.figures
    summary = {
        "format_version": FORMAT_VERSION,
        **describe_columns(dataset),
        "rows_skipped": tally.skipped,
        "rows_labelled": comparison.sizes.sum(),
        "queries": len(comparison.queries),
        "pool": len(comparison.pool),
        "trials": len(comparison.trials),
        "rounds": ROUNDS,
        "results": RESULTS,
        "recall_levels": np.arange(1, LEVELS + 1) / LEVELS,
        "scaling": scaled.groups,
        "groups": {name: figures[name,] for name in groups} | {"all": figures[tuple(groups)]},
        "combinations": {"+".join(some): own for some, own in figures.items() if 1 < len(some) < len(groups)},
        "smallest_sufficient": smallest,
        "notes": [*dataset.notes, *scaled.notes, *tally.notes, *_notes(comparison, tally.skipped)],
        "passes": scaled.reads + rows.reads,
        "versions": versions(),
    }
    return plain(summary)


def _notes(comparison: Comparison, skipped: int) -> list[str]:
    labelled, groups = int(comparison.sizes.sum()), len(comparison.groups)
    queries, pool, trials = len(comparison.queries), len(comparison.pool), len(comparison.trials)
    unlabelled, alone = comparison.rows.n_rows - skipped - labelled, int((comparison.sizes == 1).sum())
    notes = {
        f"{unlabelled:,} unlabelled rows are left out.": unlabelled,
        f"{alone:,} class(es) of one row count as wrong, and have no curves.": alone,
        f"Accuracy and precision are estimated from {queries:,} queries, each against all {labelled:,} "
        "labelled rows.": queries < labelled,
        f"The curves and average precision come from a pool of {pool:,} sampled rows: recall is the share "
        "found of a class's rows in that pool.": pool < labelled,
        f"Recall over the rounds is estimated from {trials:,} simulated searches.": trials < pool,
        f"Of {groups} groups, only combinations that add one group to the best so far were tried, so a "
        "smaller sufficient set may exist.": groups > MOST_GROUPS_IN_FULL,
        "There is one feature group. Name others with --group NAME=COLUMNS.": groups == 1,
    }
    return [note for note, applies in notes.items() if applies]
