"""The second half of a run or a prediction: write the rows, the model and the rest of the contents."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from bigclust.api.options import RunOptions
from bigclust.api.reporting import OUTPUTS as OUTPUTS
from bigclust.api.reporting import summary_and_files
from bigclust.causes.find import find_causes
from bigclust.classes.embedding import Embedding
from bigclust.classes.labels import Inheritance, check_serious, serious_classes
from bigclust.classes.sampling import Picks, Sampler
from bigclust.classes.subclusters import Subclusters, divide
from bigclust.data import files
from bigclust.data.feature_store import FeatureStore, column_named, is_feature_store
from bigclust.data.locations import public_name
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
from bigclust.options import Names
from bigclust.runs.contents import array_files
from bigclust.runs.contents.last_read import LastRead, write_and_gather
from bigclust.runs.contents.pictures import with_relative_pictures
from bigclust.runs.contents.profiles import far_groups_of, profiles_of
from bigclust.runs.contents.row_isolation import write_row_isolation
from bigclust.runs.contents.rows_store import RowsStore, writing_rows
from bigclust.runs.contents.sketch import CONTEXT, INHERITED, REFERENCE, SKETCH, Reference
from bigclust.runs.finished_run import FinishedRun
from bigclust.runs.folder.manifest import LABELS, MODEL, ROWS
from bigclust.runs.folder.staging import JobFolder
from bigclust.runs.inputs import is_run
from bigclust.runs.labels.inheritance import handed_on, handed_to_part, named_groups, recognised
from bigclust.runs.labels.log import read_acts
from bigclust.runs.previous_run import PreviousRun
from bigclust.runs.summaries.run_summary import ClassedCluster, ClusteringSummary, FolderSummary, RunSummary
from bigclust.validity.evaluate import index_options, truth_of

S = TypeVar("S", bound=FolderSummary)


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
    truth, holdout_by, seed = truth_of(rows), _holdout_column(options.holdout_by, dataset), options.seed
    truth_classes, parent = (
        _class_names(truth.names if truth else np.zeros(0)),
        previous.run if previous else None,
    )
    whole = None if parent else _run_as_data(options)
    if truth_classes:
        given = {
            name for act in read_acts(folder / LABELS) for name in (*(act.labels or ()), act.name) if name
        }
        inherited = [name for each in (parent, whole) if each for name in each.classes]
        check_serious(options.serious, [*truth_classes, *sorted(given), *inherited])
    labelling, k = labelling_of(model, rows.dtype), len(model.centres)
    embedding = parent.sketch.embedding if parent else Embedding.fit(sample.values)
    sizes = np.bincount(
        [line.cluster for line in clustered.clusters], [line.size for line in clustered.clusters], k
    )
    usual = float(np.median(distance_from_squared(labelling.nearest(sample.as_block())[1], rows.metric)))
    centres = Centres.at(model.centres.astype(rows.dtype))
    sampler = Sampler(
        labelling,
        centres,
        embedding,
        rows.metric,
        sizes / sizes.sum(),
        usual,
        seed,
        truth if truth_classes else None,
        int(sizes.sum()),
    )

    def find_subclusters(picks: Picks, stands_for: np.ndarray) -> Subclusters:
        own = divide(picks.coordinates, stands_for, picks.clusters, embedding.apply(centres.points), seed)
        return own.with_groups(named_groups(parent), are_new=False) if parent else own

    study = index_options(options.exact, options.n_neighbors, seed, options.precision)
    dataset = with_relative_pictures(dataset, folder)
    with writing_rows(folder, dataset) as group:
        gathered = write_and_gather(group, rows, dataset, sampler, find_subclusters, truth_classes)
        isolation = write_row_isolation(group, rows, labelling, study) if options.row_isolation else None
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


def _run_as_data(options: RunOptions) -> FinishedRun | None:
    """The finished run that was given as the data, if its rows are known by the same ids."""
    whole = FinishedRun.open(options.X) if is_run(options.X) else None
    return whole if whole and options.id in (None, whole.id_name) else None


def column_names(rows: Rows) -> Sequence[str]:
    return rows.source.names or [f"column {at + 1}" for at in range(rows.n_columns)]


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


def with_data_digest(
    draft: S, folder: JobFolder, dataset: Dataset, data: object, reading: Reading, seed: int
) -> S:
    """With the data's name and digest."""
    id = dataset.ids[0] if dataset.ids else None
    same_rows = [folder.identity["data"], dataset.source.n_rows, id, reading.key, reading.sample and seed]
    if reading.where:
        same_rows.append(reading.where)
    return replace(
        draft,
        name=Path(public_name(str(data))).name if is_path(data) else None,
        id=id,
        image=dataset.roles.image,
        data_digest=hashlib.sha256(json.dumps(same_rows).encode()).hexdigest(),
    )


def write_contents(
    folder: JobFolder,
    draft: FolderSummary,
    model: Model,
    gathered: LastRead,
    reference: Reference,
    parent: FinishedRun | None,
    serious: Names | None = None,
    whole: FinishedRun | None = None,
) -> FinishedRun:
    """Write all that labels do not change, and open the folder as if it were finished.

    It inherits from the `parent` whose scaling it has, or from the `whole` run of whose rows it has some.
    """
    watcher().entered(Stage.REPORTING)
    sketch, acts = gathered.sketch, read_acts(folder / LABELS)
    model.write(folder.claim(MODEL))
    files.write(folder.claim(SKETCH), array_files.to_bytes(sketch))
    files.write(folder.claim(REFERENCE), array_files.to_bytes(reference))
    if gathered.context:
        files.write(folder.claim(CONTEXT), gathered.context.to_bytes())
    location = (folder / ROWS).removesuffix(f"/{ROWS}")
    run = FinishedRun(location, draft, acts, RowsStore(location))
    inheritance = Inheritance.none(sketch.embedding.width)
    if parent:
        inheritance = handed_on(parent, sketch.subclusters)
        inheritance = replace(inheritance, points=recognised(run, inheritance.points))
    elif whole:
        inheritance = handed_to_part(whole, run)
    if serious:
        present, absent = serious_classes(serious, run.with_inheritance(inheritance).classes)
        inheritance = replace(inheritance, serious=present + absent, serious_since=len(acts))
    files.write(folder.claim(INHERITED), array_files.to_bytes(inheritance))
    return run.with_inheritance(inheritance)


def with_profiles(run: FinishedRun, draft: S, gathered: LastRead, names: Sequence[str]) -> S:
    """With the clusters' profiles and causes."""
    draft = replace(draft, profiles=profiles_of(run, gathered, names))
    if not gathered.context:
        return draft
    found = find_causes(gathered.context)
    return replace(draft, causes=found.causes, timeline=found.timeline, notes=[*draft.notes, *found.notes])


def write_results(folder: JobFolder, run: FinishedRun, draft: S) -> S:
    summary, contents = summary_and_files(folder, run, draft)
    for name, content in contents.items():
        files.write(folder.claim(name), content)
    return summary
