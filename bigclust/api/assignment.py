"""The second half of a run or a cut: label every row in one last read, and report."""

from dataclasses import replace

import numpy as np

from bigclust.api.options import RunOptions
from bigclust.api.run_contents import (
    column_names,
    with_data_digest,
    with_profiles,
    write_contents,
    write_results,
)
from bigclust.classes.embedding import Embedding
from bigclust.classes.labels import check_serious
from bigclust.classes.sampling import Picks, Sampler
from bigclust.classes.subclusters import Subclusters, divide
from bigclust.data.block import Labelling
from bigclust.data.feature_store import FeatureStore, column_named, is_feature_store
from bigclust.data.model import Model
from bigclust.data.preparation import distance_from_squared
from bigclust.data.source import is_path
from bigclust.engine.progress import Stage, watcher
from bigclust.engine.rows import Rows
from bigclust.engine.sampling import RowSample
from bigclust.errors import InputError
from bigclust.ingest.dataset import Dataset
from bigclust.ingest.options import Reading
from bigclust.kmeans.centres import Centres
from bigclust.methods.method import labelling_of
from bigclust.runs.contents.last_read import write_and_gather
from bigclust.runs.contents.pictures import with_relative_pictures
from bigclust.runs.contents.profiles import far_groups_of
from bigclust.runs.contents.row_isolation import write_row_isolation
from bigclust.runs.contents.rows_store import writing_rows
from bigclust.runs.contents.sketch import Reference
from bigclust.runs.finished_run import FinishedRun
from bigclust.runs.folder.manifest import LABELS
from bigclust.runs.folder.staging import JobFolder
from bigclust.runs.inputs import is_run
from bigclust.runs.labels.inheritance import named_groups
from bigclust.runs.labels.log import read_acts
from bigclust.runs.previous_run import PreviousRun
from bigclust.runs.summaries.run_summary import ClassedCluster, ClusteringSummary, RunSummary
from bigclust.validity.evaluate import index_options, truth_of


def keeping_holdout_column(options: RunOptions) -> RunOptions:
    """The column that groups the held-out rows is context, and no feature."""
    if options.holdout_by is None:
        return options
    by = [options.by] if isinstance(options.by, str) else list(options.by)
    if is_path(options.X) and is_feature_store(options.X):
        store = FeatureStore.open(options.X)
        if not options.part(Reading).given() - {"truth"} and column_named(
            store.layout.kept, options.holdout_by
        ):
            return options
        by = by or list(store.roles.by)
    return replace(options, by=(*by, options.holdout_by))


def label_and_report(
    folder: JobFolder,
    options: RunOptions,
    dataset: Dataset,
    rows: Rows,
    model: Model,
    sample: RowSample,
    clustered: ClusteringSummary,
    previous: PreviousRun | None,
    refit: bool = True,
) -> RunSummary:
    """The run's last read, which writes its rows, and all that follows from it.

    `sample` is uniform. The run inherits the labels of `previous`, and a `refit` says what moved.
    Without `refit` it is a cut, and has the same rows.
    """
    watcher().entered(Stage.LABELLING)
    holdout_by, seed = _holdout_column(options.holdout_by, dataset), options.seed
    parent, whole = (previous.run, None) if previous else (None, _run_as_data(options))
    truth = truth_of(rows)
    truth_classes = _class_names(truth.names) if truth else []
    if truth_classes:
        check_serious(options.serious, [*truth_classes, *_other_classes(folder, parent or whole)])
    embedding = parent.sketch.embedding if parent else Embedding.fit(sample.values)
    sampler = _sampler(rows, model, embedding, sample, clustered, seed, truth if truth_classes else None)

    def find_subclusters(picks: Picks, stands_for: np.ndarray) -> Subclusters:
        centres = embedding.apply(sampler.centres.points)
        own = divide(picks.coordinates, stands_for, picks.clusters, centres, seed)
        return own.with_groups(named_groups(parent), are_new=False) if parent else own

    study = index_options(options.exact, options.n_neighbors, seed, options.precision)
    dataset = with_relative_pictures(dataset, folder)
    with writing_rows(folder, dataset) as group:
        gathered = write_and_gather(group, rows, dataset, sampler, find_subclusters, truth_classes)
        isolation = (
            write_row_isolation(group, rows, sampler.labelling, study) if options.row_isolation else None
        )
    notes = list(clustered.notes)
    if holdout_by and not truth_classes and not (parent and parent.classes):
        notes.append("No row has a class yet, so --holdout-by is kept for `bigclust label`.")
    names = column_names(rows)
    draft = RunSummary.joining(
        clustered,
        clusters=[ClassedCluster(**vars(line)) for line in clustered.clusters],
        unfamiliar=int(gathered.unfamiliar.sum()),
        holdout_by=holdout_by,
        far_groups=[],
        moves=previous.moves(model, gathered.sizes, sample, names) if previous and refit else None,
        row_isolation=isolation,
        notes=notes,
        passes=clustered.passes + rows.reads,
    )
    draft = with_data_digest(draft, folder, dataset, options.X, options.part(Reading), seed)
    if parent and not refit:
        draft = replace(draft, name=parent.summary.name, data_digest=parent.summary.data_digest)
    reference = Reference.of(sample.values, gathered.sketch.kept, gathered.sizes)
    run = write_contents(folder, draft, model, gathered, reference, parent, options.serious, whole)
    draft = replace(with_profiles(run, draft, gathered, names), far_groups=far_groups_of(run, gathered))
    if previous and draft.moves:
        draft = replace(draft, moves=replace(draft.moves, classes=previous.class_changes(run)))
    return write_results(folder, run, draft)


def _sampler(
    rows: Rows,
    model: Model,
    embedding: Embedding,
    sample: RowSample,
    clustered: ClusteringSummary,
    seed: int,
    truth: Labelling | None,
) -> Sampler:
    labelling, centres = labelling_of(model, rows.dtype), Centres.at(model.centres.astype(rows.dtype))
    lines = clustered.clusters
    sizes = np.bincount([line.cluster for line in lines], [line.size for line in lines], centres.n_clusters)
    usual = float(np.median(distance_from_squared(labelling.nearest(sample.as_block())[1], rows.metric)))
    usable = int(sizes.sum())
    return Sampler(labelling, centres, embedding, rows.metric, sizes / usable, usual, seed, truth, usable)


def _other_classes(folder: JobFolder, earlier: FinishedRun | None) -> list[str]:
    """Those that labels in the folder name, and those of an earlier run."""
    given = {name for act in read_acts(folder / LABELS) for name in (*(act.labels or ()), act.name) if name}
    return [*sorted(given), *(earlier.classes if earlier else ())]


def _run_as_data(options: RunOptions) -> FinishedRun | None:
    """The finished run that was given as the data, if its rows are known by the same ids."""
    whole = FinishedRun.open(options.X) if is_run(options.X) else None
    return whole if whole and options.id in (None, whole.id_name) else None


def _class_names(values: np.ndarray) -> list[str]:
    """A whole number is one class whether it was stored as 2 or as 2.0."""
    return [
        str(int(name) if isinstance(name, float) and name.is_integer() else name) for name in values.tolist()
    ]


def _holdout_column(given: str | None, dataset: Dataset) -> str | None:
    if given is None:
        return None
    # The option may have named the column by its position, and it was then the last of `by`.
    name = column_named(dataset.context, given) or "".join(dataset.roles.by[-1:])
    if not name or "," in given.replace(name, ""):
        raise InputError(f"--holdout-by is {given!r}. Name one column of a table.")
    return name
