"""`bigclust predict`: a finished run's model applied to new rows."""

from typing import Any

import numpy as np

from bigclust.api.options import PredictOptions
from bigclust.classes.picks import Draw, sampling_rate
from bigclust.classes.survey import Headcount
from bigclust.classes.vote import UNKNOWN
from bigclust.data import storage
from bigclust.engine.census import SkipLimit
from bigclust.engine.rows import Rows
from bigclust.ingest.dataset import open_dataset
from bigclust.ingest.options import Reading
from bigclust.kmeans.outcome import Inertia
from bigclust.methods.catalogue import labelling_of
from bigclust.options import takes
from bigclust.preprocessing.options import MissingValues
from bigclust.records import plain
from bigclust.report import text
from bigclust.report.findings import of_prediction
from bigclust.runs.folder import Folder
from bigclust.runs.identity import fingerprint
from bigclust.runs.job import FEATURES, MODEL, ROWS, carry_out, settings_of
from bigclust.runs.previous import PreviousRun
from bigclust.runs.rows_store import writing_rows
from bigclust.runs.run_summary import PredictionSummary
from bigclust.runs.summary import Provenance, Shape
from bigclust.runs.surveying import column_names, survey_of, writers
from bigclust.runs.votes import VOTES, Decisions


@takes(PredictOptions)
def predict(options: PredictOptions) -> PredictionSummary:
    """Write the new rows' clusters and classes to the folder `out`, and return its summary.

    Columns are matched by name and scaled as in the run, whose treatment of missing values also holds.
    """
    old = PreviousRun.open(options.run, options.out)
    options = old.completing(options)
    X, reading, gaps = options.X, options.part(Reading), options.part(MissingValues)
    old.check(gaps)
    model, subclusters, decisions = old.model, old.evidence.subclusters, Decisions.load(old.location)

    def work(folder: Folder) -> PredictionSummary:
        dataset = open_dataset(X, reading, 0, lambda: folder.claim(FEATURES), like=old.layout)
        rows = Rows(
            dataset.source,
            model.preparation_for(dataset.source, gaps.missing),
            keep=False,
            limit=SkipLimit(gaps.max_skipped),
        )
        labelling = labelling_of(model, rows.dtype)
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
        summary: dict[str, Any] = {
            **vars(Shape.of(dataset)),
            **vars(Provenance.of_job(X, settings)),
            "rows_skipped": rows.counted().skipped,
            "k": labelling.n_clusters,
            "inertia": outcome.inertia,
            "clusters": clusters,
            "unfamiliar": unfamiliar.sum(),
            "columns": old.columns(sample, column_names(rows)),
            "notes": [*dataset.notes, *rows.counted().notes(rows.source)],
            "passes": rows.reads,
        }
        if decisions:
            storage.write_bytes(folder.claim(VOTES), decisions.to_bytes())
            decisions.describe(clusters, subclusters.levels[0], sizes)
            counts = zip([*decisions.classes, UNKNOWN], decisions.predicted(sizes), strict=True)
            summary["classes"] = [{"class": name, "predicted": count} for name, count in counts if count]
        return PredictionSummary(**summary, findings=of_prediction(plain(summary)))

    settings = {"model": fingerprint(f"{old.location}/{MODEL}"), **settings_of(reading, gaps)}
    settings["votes"] = decisions and fingerprint(f"{old.location}/{VOTES}")
    summary = carry_out(
        PredictionSummary, options.out, X, settings, (ROWS, FEATURES, VOTES), options.overwrite, work
    )
    return summary.shown_as(text.of_prediction(summary))
