"""`bigclust label`: add people's labels to a finished folder, and classify its rows again."""

import os
from dataclasses import replace
from typing import Any

from bigclust.api.reporting import REVISED, summary_and_files
from bigclust.classes.labels import Act, serious_classes
from bigclust.classes.summary import LabelsAdded
from bigclust.errors import InputError
from bigclust.options import Names
from bigclust.report import text
from bigclust.runs.contents import array_files
from bigclust.runs.contents.sketch import INHERITED
from bigclust.runs.finished_run import FinishedRun
from bigclust.runs.folder.manifest import LABELS, read_summary
from bigclust.runs.folder.update import Folder
from bigclust.runs.labels import log
from bigclust.runs.labels.append import WAIT, require_few_classes, stamped
from bigclust.runs.labels.intake import LabelIntake
from bigclust.runs.summaries.run_summary import FolderSummary


def label(
    run: str | os.PathLike[str],
    *files: Any,
    serious: Names | None = None,
    correct: bool = False,
    encoding: str = "utf-8",
) -> FolderSummary:
    """Add labels to a run or a prediction, fit its classifier again, and rewrite its report and review lists.

    If an id is unknown or a label conflicts with an earlier one, nothing changes.

    Parameters
    ----------
    run : the folder.
    files : paths or DataFrames. Each is a table with a column `label` and the ids, or `cluster` or
        `new_group` to name those whole; a `labels.json`; or another folder that descends from the same run.
    serious : the classes that count as serious from now on.
    correct : let a new label hold over an earlier one, which stays on record.
    encoding : of text files.

    Returns
    -------
    The folder's new summary.

    Examples
    --------
    >>> bigclust.label("out", "out/review.csv", serious="crack")
    >>> bigclust.label("out", pandas.DataFrame({"cluster": [3], "label": ["scratch"]}))
    """
    files = tuple(each for file in files for each in (file if isinstance(file, list | tuple) else [file]))
    if not files and serious is None:
        raise InputError("Give at least one file of labels, or --serious.")
    if not files and (correct or encoding != "utf-8"):
        raise InputError("--correct and --encoding are for files of labels. Name one, or omit them.")
    read_summary(run)
    with Folder(run).locked(WAIT) as folder:
        folder.reopen(REVISED)
        intake, contents = LabelIntake(FinishedRun.open(run), encoding), {}
        before = intake.run
        for file in files:
            intake.read(file)
        if intake.problems:
            raise InputError(" ".join([*intake.problems, "No label was added."]))
        acts = stamped(intake.run, intake.acts(correct), "bigclust label")
        later = intake.run.with_acts([*before.acts, *acts])
        if serious is not None:
            present, absent = serious_classes(serious, later.classes)
            later = later.with_acts(
                [*later.acts, *stamped(later, [Act.set_serious(present + absent)], "--serious")]
            )
        require_few_classes(later)
        if len(later.acts) > len(before.acts):
            contents[LABELS] = log.to_bytes(later.acts)
        if intake.run is not before:
            contents[INHERITED] = array_files.to_bytes(later.inheritance)
        labelling = LabelsAdded(added=sum(len(act.rows or [0]) for act in acts), notes=intake.notes)
        summary, results = summary_and_files(folder, later, replace(before.summary, labelling=labelling))
        folder.revise(summary, contents | results)
    return summary.shown_as(text.of_labelling(summary, run), run)
