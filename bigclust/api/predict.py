"""`bigclust predict`: a finished folder's model and labels applied to new rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from bigclust.api.options import PredictOptions
from bigclust.api.plan import LABELLING_READS
from bigclust.api.reporting import OUTPUTS
from bigclust.api.run_contents import (
    column_names,
    with_data_digest,
    with_profiles,
    write_contents,
    write_results,
)
from bigclust.causes.find import find_causes_of_new_groups
from bigclust.classes.new_groups import find_new_groups
from bigclust.classes.sampling import Picks, Sampler, sampling_rate
from bigclust.classes.subclusters import Subclusters
from bigclust.data import storage
from bigclust.engine.missingness import SkipLimit
from bigclust.engine.progress import Stage, watcher
from bigclust.engine.rows import Rows
from bigclust.engine.sampling import DrawBernoulli
from bigclust.ingest.options import Reading
from bigclust.kmeans.centres import Centres
from bigclust.kmeans.outcome import Inertia
from bigclust.methods.method import labelling_of
from bigclust.options import takes
from bigclust.preprocessing.options import MissingValues
from bigclust.report import text
from bigclust.runs.contents.format_1 import VOTES
from bigclust.runs.contents.last_read import write_and_gather
from bigclust.runs.contents.pictures import with_relative_pictures
from bigclust.runs.contents.profiles import new_groups_of
from bigclust.runs.contents.rows_store import writing_rows
from bigclust.runs.finished_run import FinishedRun
from bigclust.runs.folder.manifest import FEATURES
from bigclust.runs.folder.staging import JobFolder
from bigclust.runs.inputs import open_data
from bigclust.runs.job import carry_out, settings_of
from bigclust.runs.labels.inheritance import named_groups
from bigclust.runs.previous_run import PreviousRun
from bigclust.runs.summaries.run_summary import ClassedCluster, PredictionSummary
from bigclust.runs.summaries.summary import Provenance, Shape


@takes(PredictOptions)
def predict(options: PredictOptions) -> PredictionSummary:
    """Give new rows the clusters and classes of a run or of an earlier prediction, and find what is new.

    Columns are matched by name and scaled as in the run, whose treatment of missing values also holds. The
    folder `out` inherits the labels, has a report and review lists, and takes labels of its own.

    Returns
    -------
    The prediction's summary.

    Examples
    --------
    >>> summary = bigclust.predict("out", "tonight.csv", "tonight")
    >>> [group.size for group in summary.new_groups]
    """
    previous = PreviousRun.open(options.run, options.out)
    options = previous.completing(options)
    previous.check(options.part(MissingValues))
    settings = {
        "run": previous.fingerprint,
        **settings_of(options.part(Reading), options.part(MissingValues)),
    }

    def work(folder: JobFolder) -> PredictionSummary:
        return _predict(folder, options, previous, Provenance.of_job(options.X, settings))

    summary = carry_out(PredictionSummary, options.out, options.X, settings, OUTPUTS, options.overwrite, work)
    return summary.shown_as(text.of_prediction(summary, options.out), options.out)


def _predict(
    folder: JobFolder, options: PredictOptions, previous: PreviousRun, provenance: Provenance
) -> PredictionSummary:
    watcher().planned({Stage.OPENING: 0, Stage.LABELLING: LABELLING_READS, Stage.REPORTING: 0})
    watcher().entered(Stage.OPENING)
    parent, model, reference = previous.run, previous.model, previous.run.reference
    dataset = open_data(
        options.X, options.part(Reading), 0, lambda: folder.claim(FEATURES), like=previous.layout
    )
    watcher().entered(Stage.LABELLING)
    preparation = model.preparation_for(dataset.source, options.missing)
    rows = Rows(dataset.source, preparation, keep=False, limit=SkipLimit(options.max_skipped))
    labelling, centres = labelling_of(model, rows.dtype), Centres.at(model.centres.astype(rows.dtype))
    shares, embedding = reference.sizes / reference.sizes.sum(), parent.sketch.embedding
    sampler = Sampler(labelling, centres, embedding, rows.metric, shares, reference.usual_distance, 0, None)
    alongside = (
        Inertia(labelling, rows.metric),
        DrawBernoulli(sampling_rate(rows, rows.n_rows), 0, "triage sample"),
    )
    dataset = with_relative_pictures(dataset, folder)
    with writing_rows(folder, dataset) as group:
        gathered = write_and_gather(
            group,
            rows,
            dataset,
            sampler,
            partial(_with_new_groups, parent),
            [],
            parent.sketch.similarity,
            alongside,
        )
    (outcome, sample), names, missingness = gathered.alongside, column_names(rows), rows.counted()
    clusters = [
        ClassedCluster(
            cluster=cluster,
            size=int(gathered.sizes[cluster]),
            unfamiliar=int(gathered.unfamiliar[cluster]),
            share_before=before,
            share=share,
            shifted=shifted,
        )
        for cluster, (before, share, shifted) in enumerate(previous.shares(gathered.sizes))
    ]
    draft = PredictionSummary.joining(
        Shape.of(dataset),
        provenance,
        rows_skipped=missingness.skipped,
        k=labelling.n_clusters,
        inertia=outcome.inertia,
        groups=previous.summary.groups,
        clusters=clusters,
        unfamiliar=int(gathered.unfamiliar.sum()),
        holdout_by=previous.summary.holdout_by,
        columns=previous.columns(sample.values, names),
        notes=[*dataset.notes, *missingness.notes(rows.source)],
        passes=dataset.reads + rows.reads,
    )
    draft = with_data_digest(draft, folder, dataset, options.X, options.part(Reading), 0)
    if parent.votes:
        storage.write_json(folder.claim(VOTES), parent.votes)
    run = write_contents(folder, draft, model, gathered, reference, parent)
    draft = replace(with_profiles(run, draft, gathered, names), new_groups=new_groups_of(run, names))
    if context := gathered.context:
        groups = run.sketch.subclusters.new_groups(context.subclusters)
        draft = replace(draft, new_group_causes=find_causes_of_new_groups(context, groups))
    return write_results(folder, run, draft)


def _with_new_groups(parent: FinishedRun, sample: Picks, stands_for: np.ndarray) -> Subclusters:
    """The run's subclusters, the groups that have been given a class since, and those that are new."""
    earlier, reference = parent.sketch.subclusters, parent.reference
    own = Subclusters(earlier.regions[: len(earlier.clusters)], earlier.clusters)
    known = own.with_groups(named_groups(parent), are_new=False)
    odd, shares = known.locate(sample.coordinates, sample.clusters).novelty > 1, stands_for / stands_for.sum()
    found = find_new_groups(sample.coordinates[odd], shares[odd], reference.coordinates, reference.shares)
    return known.with_groups(found, are_new=True)
