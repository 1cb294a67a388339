"""What a run and a prediction both write after their last read: the model, the sketch and the report."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from bigclust.api.reporting import OUTPUTS as OUTPUTS
from bigclust.api.reporting import summary_and_files
from bigclust.causes.find import find_causes
from bigclust.classes.labels import Inheritance, serious_classes
from bigclust.data.locations import public_name
from bigclust.data.model import Model
from bigclust.data.source import is_path
from bigclust.engine.progress import Stage, watcher
from bigclust.engine.rows import Rows
from bigclust.ingest.dataset import Dataset
from bigclust.ingest.options import Reading
from bigclust.options import Names
from bigclust.runs.contents import array_files
from bigclust.runs.contents.last_read import LastRead
from bigclust.runs.contents.profiles import profiles_of
from bigclust.runs.contents.rows_store import RowsStore
from bigclust.runs.contents.sketch import CONTEXT, INHERITED, REFERENCE, SKETCH, Reference
from bigclust.runs.finished_run import FinishedRun
from bigclust.runs.folder.manifest import LABELS, MODEL, ROWS
from bigclust.runs.folder.staging import JobFolder
from bigclust.runs.labels.inheritance import handed_on, handed_to_part, recognised
from bigclust.runs.labels.log import read_acts
from bigclust.runs.summaries.run_summary import FolderSummary

S = TypeVar("S", bound=FolderSummary)


def column_names(rows: Rows) -> Sequence[str]:
    return rows.source.names or [f"column {at + 1}" for at in range(rows.n_columns)]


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
    contents = {SKETCH: array_files.to_bytes(sketch), REFERENCE: array_files.to_bytes(reference)}
    if gathered.context:
        contents[CONTEXT] = gathered.context.to_bytes()
    folder.write(contents)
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
    folder.write({INHERITED: array_files.to_bytes(inheritance)})
    return run.with_inheritance(inheritance).knowing(model)


def with_profiles(run: FinishedRun, draft: S, gathered: LastRead, names: Sequence[str]) -> S:
    """With the clusters' profiles and causes."""
    draft = replace(draft, profiles=profiles_of(run, gathered, names))
    if not gathered.context:
        return draft
    found = find_causes(gathered.context)
    return replace(draft, causes=found.causes, timeline=found.timeline, notes=[*draft.notes, *found.notes])


def write_results(folder: JobFolder, run: FinishedRun, draft: S) -> S:
    summary, contents = summary_and_files(folder, run, draft)
    folder.write(contents)
    return summary
