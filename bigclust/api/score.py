"""`bigclust score`: the validity of labels from any source."""

import tempfile
from dataclasses import replace
from functools import partial

import numpy as np

from bigclust.api.options import ScoreOptions
from bigclust.engine.missingness import SkipLimit
from bigclust.engine.progress import Stage, watcher
from bigclust.engine.rows import Rows
from bigclust.ingest.options import Reading
from bigclust.options import takes
from bigclust.preprocessing.context import set_context_aside
from bigclust.preprocessing.scaling import decide_scaling, survey_for
from bigclust.records import plain
from bigclust.report import text
from bigclust.runs.inputs import open_with_scratch
from bigclust.runs.job import supervised
from bigclust.runs.summaries.summary import ScoreSummary, Shape
from bigclust.validity.evaluate import checked, index_options, score_column
from bigclust.validity.indices import EXTERNAL, INDICES, chosen_indices
from bigclust.validity.options import Scoring


@takes(ScoreOptions)
def score(options: ScoreOptions) -> ScoreSummary:
    """How good a labelling of `data` is.

    Unlike `bigclust.evaluate`, this reads tables and images, and scales and skips rows as a run with
    `k` does: a bare matrix is not scaled unless `scale` says so.
    """
    scoring, seed = checked(options.part(Scoring)), options.seed
    settings = index_options(scoring.exact, scoring.n_neighbors, seed, scoring.precision)
    reads = 1 + max(INDICES[name].reads for name in scoring.indices or INDICES)
    with tempfile.TemporaryDirectory(prefix="bigclust-") as scratch, supervised("score"):
        watcher().planned({Stage.OPENING: 0, Stage.SCALING: 0, Stage.SCORING: reads})
        watcher().entered(Stage.OPENING)
        reading, survey = options.part(Reading), partial(survey_for, options=options, seed=seed)
        dataset = open_with_scratch(options.data, reading, seed, scratch, options.labels, alongside=survey)
        dataset = set_context_aside(dataset.with_groups(options.groups))
        indices = chosen_indices(scoring.indices, "truth" in dataset.columns)
        watcher().entered(Stage.SCALING)
        scaled = decide_scaling(dataset, options, seed)
        preparation = scaled.preparation
        if options.metric == "cosine":  # In float32, the rounding to unit length would show in exact values.
            preparation = replace(preparation, dtype=np.dtype(float))
        rows = Rows(dataset.source, preparation, dataset.columns, limit=SkipLimit(options.max_skipped))
        watcher().entered(Stage.SCORING)
        scores, missingness = score_column(rows, indices, settings), rows.counted()
        k = len(scores.columns["size"])
        watcher().scored([{"k": k, "inertia": None, "indices": plain(scores.indices)}])
    notes = [*dataset.notes, *scaled.notes, *missingness.notes(dataset.source)]
    if options.truth is not None and not set(indices) & set(EXTERNAL):
        notes.append(f"Only {', '.join(EXTERNAL)} use --truth, and --indices has none of them.")
    summary = ScoreSummary.joining(
        Shape.of(dataset),
        rows_skipped=missingness.skipped,
        rows_left_out=scores.rows_left_out,
        groups=scaled.groups,
        k=k,
        indices=scores.indices,
        clusters=scores.cluster_lines(),
        notes=notes,
        passes=dataset.reads + scaled.reads + rows.reads,
    )
    return summary.shown_as(text.of_scores(summary))
