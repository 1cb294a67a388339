"""`bigclust score`: the validity of labels from any source."""

import tempfile
from dataclasses import replace
from typing import Any

import numpy as np

from bigclust.data.storage import plain
from bigclust.engine.rows import Rows
from bigclust.pipeline.folder import FORMAT_VERSION
from bigclust.pipeline.job import describe_columns, supervised, versions
from bigclust.pipeline.options import Gaps, Reading, Scoring, Space, split
from bigclust.pipeline.scaling import Tallied, decide_scaling
from bigclust.pipeline.scratch import open_with_scratch
from bigclust.validity.evaluate import EXTERNAL, chosen_indices, score_column, study_options


def score(data: Any, labels: Any, *, seed: int = 0, **options: Any) -> dict[str, Any]:
    """How good a labelling of `data` is. Returns the summary; the options are those of `bigclust score`.

    `labels` is a column, an array, a table of ids and labels, or a run's folder. Unlike `bigclust.evaluate`,
    this reads tables and images, and scales and skips rows as a run does.
    """
    reading, gaps, space, scoring = split(options, Reading, Gaps, Space, Scoring)
    scoring = scoring.checked()
    settings = study_options(scoring.exact, scoring.n_neighbors, seed, scoring.precision)
    with tempfile.TemporaryDirectory(prefix="bigclust-") as scratch, supervised():
        dataset = open_with_scratch(data, reading, seed, scratch, labels).with_groups(space.groups)
        indices = chosen_indices(scoring.indices, "truth" in dataset.columns)
        scaled = decide_scaling(dataset, space, gaps, seed)
        how = (
            replace(scaled.preparation, dtype=np.dtype(float))
            if space.metric == "cosine"
            else scaled.preparation
        )
        rows = Rows(dataset.source, how, dataset.columns)
        tally = Tallied(rows, gaps)
        scores = score_column(rows, indices, settings)
    idle = reading.truth is not None and not set(indices) & set(EXTERNAL)
    notes = [f"Only {', '.join(EXTERNAL)} use --truth, and --indices has none of them."] * idle
    summary = {
        "format_version": FORMAT_VERSION,
        **describe_columns(dataset),
        "rows_skipped": tally.skipped,
        "rows_left_out": scores.rows_left_out,
        "groups": scaled.groups,
        "k": len(scores.columns["size"]),
        "indices": scores.to_json(),
        "clusters": scores.cluster_records(),
        "notes": [*dataset.notes, *scaled.notes, *tally.notes, *notes],
        "passes": scaled.reads + rows.reads,
        "versions": versions(),
    }
    return plain(summary)
