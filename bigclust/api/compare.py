"""`bigclust compare`: which feature groups classify and retrieve best."""

import tempfile

import numpy as np

from bigclust.api.options import CompareOptions
from bigclust.engine.missingness import SkipLimit
from bigclust.engine.rows import Rows
from bigclust.errors import InputError
from bigclust.images.duplicates import HASH_COLUMN, duplicate_groups
from bigclust.ingest.dataset import Dataset
from bigclust.ingest.options import Reading
from bigclust.options import takes
from bigclust.preprocessing.options import Preprocessing
from bigclust.preprocessing.scaling import Scaled
from bigclust.report import text
from bigclust.report.comparison_plots import draw
from bigclust.retrieval.comparison import MOST_GROUPS_IN_FULL, Comparison
from bigclust.retrieval.curves import LEVELS
from bigclust.runs.contents.rows_store import kept_context
from bigclust.runs.folder.staging import JobFolder
from bigclust.runs.inputs import open_for_retrieval
from bigclust.runs.job import carry_out, settings_of, supervised
from bigclust.runs.summaries.retrieval_summary import ComparisonSummary
from bigclust.runs.summaries.summary import Provenance, Shape
from bigclust.validity.labels import StoredLabels

MOST_GROUPS, MOST_CLASSES, MOST_QUERIES = 32, 1000, 100_000
PLOTS = ("accuracy.svg", "precision_recall.svg", "feedback.svg")


@takes(CompareOptions)
def compare(options: CompareOptions) -> ComparisonSummary:
    """Which feature groups classify and retrieve the known classes best.

    The folder `out`, if one is named, gets the summary too, and the plots.
    """
    if (options.queries or 0) > MOST_QUERIES:
        raise InputError(
            f"--queries is {options.queries:,} and the limit is {MOST_QUERIES:,}. Ask for fewer."
        )
    reading, sampling = options.part(Reading), {n: getattr(options, n) for n in ("queries", "trials", "seed")}

    def measure() -> ComparisonSummary:
        with tempfile.TemporaryDirectory(prefix="bigclust-") as scratch:
            return _summarise(*open_for_retrieval(options.data, options, options.seed, scratch), options)

    def measure_and_plot(folder: JobFolder) -> ComparisonSummary:
        summary = measure()
        folder.write(draw(summary.groups, summary.combinations))
        return ComparisonSummary.joining(summary, Provenance.of_job(options.data, settings), plots=PLOTS)

    if options.out is None:
        with supervised("compare"):
            summary = measure()
    else:
        settings = {"command": "compare", **settings_of(reading, options.part(Preprocessing)), **sampling}
        summary = carry_out(
            ComparisonSummary, options.out, options.data, settings, PLOTS, options.overwrite, measure_and_plot
        )
    return summary.shown_as(text.of_comparison(summary))


def _summarise(dataset: Dataset, scaled: Scaled, options: CompareOptions) -> ComparisonSummary:
    groups = {group.name: group.columns for group in dataset.groups}
    if "truth" not in dataset.columns:
        raise InputError("A comparison needs known classes. Name them with --truth (for images, 'folder').")
    if len(groups) > MOST_GROUPS:
        raise InputError(
            f"There are {len(groups)} groups and the limit is {MOST_GROUPS}. Choose with --groups."
        )
    if "all" in groups and len(groups) > 1:
        raise InputError("A group is called 'all', which stands for all the groups together. Rename it.")
    rows = Rows(
        dataset.source,
        scaled.preparation,
        {"truth": dataset.columns["truth"]},
        limit=SkipLimit(options.max_skipped),
    )
    classes = StoredLabels.read("truth", dataset.columns["truth"], rows.executor)
    if not 2 <= classes.n_clusters <= MOST_CLASSES:
        raise InputError(
            f"--truth has {classes.n_clusters:,} class(es), and a comparison takes 2 to {MOST_CLASSES:,}. "
            "Check that it names the classes."
        )
    comparison = Comparison(
        rows,
        classes,
        groups,
        queries=options.queries,
        trials=options.trials,
        seed=options.seed,
        duplicates=_near_duplicates(dataset),
    )
    smallest, figures = comparison.smallest_sufficient(), comparison.figures
    missingness = rows.counted()
    return ComparisonSummary.joining(
        Shape.of(dataset),
        rows_skipped=missingness.skipped,
        rows_labelled=int(comparison.sizes.sum()),
        queries=len(comparison.queries),
        pool=len(comparison.pool),
        trials=len(comparison.trials),
        recall_levels=[level / LEVELS for level in range(1, LEVELS + 1)],
        scaling=scaled.groups,
        groups={name: figures[name,] for name in groups} | {"all": figures[tuple(groups)]},
        combinations={"+".join(some): own for some, own in figures.items() if 1 < len(some) < len(groups)},
        smallest_sufficient=list(smallest),
        notes=[
            *dataset.notes,
            *scaled.notes,
            *missingness.notes(rows.source),
            *_notes(comparison, missingness.skipped),
        ],
        passes=dataset.reads + scaled.reads + rows.reads,
    )


def _near_duplicates(dataset: Dataset) -> np.ndarray | None:
    hashes = kept_context(dataset).get(HASH_COLUMN)
    return duplicate_groups(hashes.read(0, hashes.n_rows).tolist()) if hashes else None


def _notes(comparison: Comparison, skipped: int) -> list[str]:
    labelled, groups = int(comparison.sizes.sum()), len(comparison.groups)
    copies = comparison.duplicates_left_out
    queries, pool, trials = len(comparison.queries), len(comparison.pool), len(comparison.trials)
    unlabelled = comparison.rows.n_rows - skipped - labelled - copies
    alone = int((comparison.sizes == 1).sum())
    notes = {
        f"{unlabelled:,} unlabelled rows are left out.": unlabelled,
        f"{copies:,} near copies of other images are left out.": copies,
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
