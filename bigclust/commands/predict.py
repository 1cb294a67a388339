"""`bigclust predict`: a finished run's model applied to new rows."""

import os
from typing import Any

import numpy as np

from bigclust.data import storage
from bigclust.engine.rows import Rows
from bigclust.kmeans.outcome import Inertia
from bigclust.pipeline.dataset import open_dataset
from bigclust.pipeline.folder import Folder
from bigclust.pipeline.identity import fingerprint
from bigclust.pipeline.job import FEATURES, MODEL, ROWS, carry_out, describe_columns, settings_of
from bigclust.pipeline.options import Gaps, Reading, split
from bigclust.pipeline.refit import Earlier
from bigclust.pipeline.rows_store import writing_rows
from bigclust.pipeline.scaling import Tallied
from bigclust.pipeline.surveying import column_names, survey_of, writers
from bigclust.pipeline.votes import VOTES, Decisions
from bigclust.report.findings import of_prediction
from bigclust.selection.methods import labelling_of
from bigclust.triage.picks import Draw, sampling_rate
from bigclust.triage.survey import Headcount
from bigclust.triage.vote import UNKNOWN


def predict(
    run: str | os.PathLike[str],
    X: Any,
    out: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Write the new rows' clusters and classes to the folder `out`, and return its summary.

    Columns are matched by name and scaled as in the run, whose treatment of missing values also holds.
    """
    old = Earlier.open(run, out)
    reading, gaps = split(old.completing(options), Reading, Gaps)
    old.check(gaps)
    model, subclusters, decisions = old.model, old.evidence.subclusters, Decisions.load(old.location)

    def work(folder: Folder) -> dict[str, Any]:
        dataset = open_dataset(X, reading, 0, lambda: folder.claim(FEATURES), like=old.layout)
        rows = Rows(dataset.source, model.preparation_for(dataset.source, gaps.missing), keep=False)
        labelling, tally = labelling_of(model, rows.dtype), Tallied(rows, gaps)
        survey = survey_of(rows, labelling, subclusters)
        wanted: list[Any] = [
            Inertia(labelling, rows.metric),
            Headcount(survey),
            Draw(sampling_rate(rows, rows.n_rows), 0),
        ]
        with writing_rows(folder, dataset) as group:
            wanted += writers(group, rows, dataset, survey, ["subcluster", "unfamiliar"])
            outcome, (sizes, far), sample, *_ = rows.reduce("labelling", wanted)
        unfamiliar = np.bincount(subclusters.levels[0], far).astype(int)
        clusters = [
            line | {"unfamiliar": unfamiliar[line["cluster"]]} for line in old.shares(outcome.weights)
        ]
        summary = {
            **describe_columns(dataset),
            "rows_skipped": tally.skipped,
            "k": labelling.n_clusters,
            "inertia": outcome.inertia,
            "clusters": clusters,
            "unfamiliar": unfamiliar.sum(),
            "columns": old.columns(sample, column_names(rows)),
            "notes": [*dataset.notes, *tally.notes],
            "passes": rows.reads,
        }
        if decisions:
            storage.write_bytes(folder.claim(VOTES), decisions.to_bytes())
            decisions.describe(clusters, subclusters.levels[0], sizes)
            counts = zip([*decisions.classes, UNKNOWN], decisions.predicted(sizes), strict=True)
            summary["classes"] = [{"class": name, "predicted": count} for name, count in counts if count]
        return summary | {"findings": of_prediction(storage.plain(summary))}

    settings = {"model": fingerprint(f"{old.location}/{MODEL}"), **settings_of(reading, gaps)}
    settings["votes"] = decisions and fingerprint(f"{old.location}/{VOTES}")
    return carry_out(out, X, settings, (ROWS, FEATURES, VOTES), overwrite, work)
