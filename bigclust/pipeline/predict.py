"""`bigclust predict`: a finished run's model applied to new rows."""

import os
from typing import Any

from bigclust.data.feature_store import Layout
from bigclust.data.model import Model
from bigclust.data.source import absolute
from bigclust.engine.rows import Rows
from bigclust.errors import InputError
from bigclust.kmeans.outcome import Inertia
from bigclust.pipeline.dataset import open_dataset
from bigclust.pipeline.folder import Folder, read_summary
from bigclust.pipeline.identity import fingerprint
from bigclust.pipeline.job import (
    FEATURES,
    MODEL,
    ROWS,
    carry_out,
    describe_columns,
    settings_of,
)
from bigclust.pipeline.options import Gaps, Reading, split
from bigclust.pipeline.rows_store import create_rows, write_clusters
from bigclust.pipeline.scaling import Tallied
from bigclust.selection.methods import labelling_of


def predict(
    run: str | os.PathLike[str],
    X: Any,
    out: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Write the new rows' clusters to the folder `out`, and return its summary.

    Columns are matched by name and scaled as in the run, whose treatment of missing values also holds.
    """
    old, model = read_summary(run), Model.load(run)
    if absolute(run).rstrip("/") == absolute(out).rstrip("/"):
        raise InputError("The output is the run's own folder. Choose another.")
    inherited = {name: old["settings"][name] for name in ("missing", "max_skipped")}
    reading, gaps = split(inherited | options, Reading, Gaps)
    if gaps.missing == "mean" and model.preparation.means is None:
        raise InputError("--missing mean needs the columns' means, which this run did not keep. Use skip.")
    layout = old["layout"] and Layout.from_json(old["layout"])

    def work(folder: Folder) -> dict[str, Any]:
        dataset = open_dataset(X, reading, 0, lambda: folder.claim(FEATURES), like=layout)
        rows = Rows(dataset.source, model.preparation_for(dataset.source, gaps.missing), keep=False)
        labelling, tally = labelling_of(model, rows.dtype), Tallied(rows, gaps)
        writing = write_clusters(create_rows(folder, dataset), rows, dataset, labelling)
        outcome, _ = rows.reduce("labelling", [Inertia(labelling, rows.metric), writing])
        return {
            **describe_columns(dataset),
            "rows_skipped": tally.skipped,
            "k": labelling.n_clusters,
            "inertia": outcome.inertia,
            "clusters": [
                {"cluster": number, "size": int(size)} for number, size in enumerate(outcome.weights)
            ],
            "notes": [*dataset.notes, *tally.notes],
            "passes": rows.reads,
        }

    settings = {"model": fingerprint(f"{absolute(run)}/{MODEL}"), **settings_of(reading, gaps)}
    return carry_out(out, X, settings, (ROWS, FEATURES), overwrite, work)
