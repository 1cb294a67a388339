"""`bigclust label`: add an expert's labels to a finished run, and vote again."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from bigclust.api.conclude import REPORT, conclude, most_classes
from bigclust.data.locations import public_name
from bigclust.data.model import Model
from bigclust.data.source import is_path
from bigclust.errors import InputError
from bigclust.ingest.truth import Spellings
from bigclust.options import Names
from bigclust.records import parse
from bigclust.report import text
from bigclust.retrieval.lookup import entries_at
from bigclust.runs import answers, expert
from bigclust.runs.evidence import Evidence, row_column
from bigclust.runs.folder import SUMMARY, Folder, read_summary
from bigclust.runs.run_summary import RunSummary
from bigclust.runs.votes import VOTES
from bigclust.text import listed

_NO_ANSWER = ("?", "unknown")


def label(
    run: str | os.PathLike[str],
    *files: Any,
    serious: Names | None = None,
    correct: bool = False,
    encoding: str = "utf-8",
) -> RunSummary:
    """`files` are tables of ids and labels, DataFrames too. Returns the run's new summary.

    If an id is unknown or its label conflicts, nothing changes. With `correct`, a new label holds over an
    earlier one, which stays on record.
    """
    files = tuple(each for file in files for each in (file if isinstance(file, list | tuple) else [file]))
    if not files and serious is None:
        raise InputError("Give at least one file of labels, or --serious.")
    if not files and (correct or encoding != "utf-8"):
        raise InputError("--correct and --encoding are for files of labels. Name one, or omit them.")
    read_summary(run)
    folder = Folder(run)
    with folder.locked():
        summary, evidence = read_summary(run), Evidence.load(folder.location)
        folder.reopen([SUMMARY, REPORT, VOTES])
        earlier = expert.in_force(expert.read_rounds(folder / expert.LABELS), summary["data_digest"])
        given, notes = _read(folder, summary, files, encoding)
        classes = [*evidence.classes.tolist(), *(each.label for each in earlier.values())]
        given = _in_one_spelling(given, classes, notes)
        new = _without_conflicts(given, _held(folder, evidence, earlier, [row for row, _ in given]), correct)
        if (count := len({*classes, *(each.label for each in new.values())})) > most_classes(evidence):
            raise InputError(
                f"There would be {count:,} classes, and votes take {most_classes(evidence):,}. Check that "
                "the labels are classes. No label was added."
            )
        if skipped := np.count_nonzero(
            entries_at(row_column(folder, "cluster"), np.array(list(new), int)) < 0
        ):
            notes.append(f"{skipped:,} of the labelled rows were skipped by the run, and do not vote.")
        if new:
            names = [public_name(str(file)) if is_path(file) else "a DataFrame" for file in files]
            expert.add_round(folder, summary["data_digest"], names, list(new.values()))
        summary |= {"labelling": {"added": len(new), "notes": notes}}
        summary |= {} if serious is None else {"serious": serious}
        summary = folder.revise(*conclude(folder, summary, evidence, Model.load(run), folder.is_untouched))
    return parse(RunSummary, summary).shown_as(text.of_labelling(summary))


def _read(
    folder: Folder, summary: dict[str, Any], files: Sequence[Any], encoding: str
) -> tuple[list[tuple[int, expert.Label]], list[str]]:
    truth = summary["layout"]["roles"]["truth"] if summary["layout"] else ()
    found, notes, problems = [], [], []
    for file in files:
        name = public_name(str(file)) if is_path(file) else "The DataFrame"
        labels = list(answers.read_labels(file, summary["id"], truth, encoding))
        if not labels:
            raise InputError(f"{name} holds no label. Fill in its column 'label', and save it.")
        matches = answers.match(folder, labels, summary["rows"], summary["id"] is not None)
        found += matches.found
        if matches.restored:
            notes.append(
                f"{name}: rounded ids were restored from the column 'key': {listed(matches.restored, 5)}."
            )
        rounded = list(filter(answers.looks_rounded, matches.unknown))
        unknown = [id for id in matches.unknown if not answers.looks_rounded(id)]
        if answers.is_record(file) and matches.found and matches.unknown:
            notes.append(f"{name}: these ids are not in this run: {listed(matches.unknown, 5)}.")
            rounded = unknown = []
        faults = {
            "are not in the run: {}. Ids match as text, so check leading zeros and letter case": unknown,
            "look rounded by a spreadsheet: {}. Import the ids as text, or keep the column 'key'": rounded,
            "belong to several rows each: {}. Label them in the review file": matches.repeated,
        }
        problems += [
            f"{name}: these ids {fault.format(listed(ids))}." for fault, ids in faults.items() if ids
        ]
    if problems:
        raise InputError(" ".join([*problems, "No label was added."]))
    return found, notes


def _in_one_spelling(
    given: list[tuple[int, expert.Label]], classes: Sequence[str], notes: list[str]
) -> list[tuple[int, expert.Label]]:
    answered = [
        (row, each) for row, each in given if each.label in classes or each.label.lower() not in _NO_ANSWER
    ]
    if open_count := len(given) - len(answered):
        notes.append(f"{open_count:,} rows marked '?' or 'unknown' stay unlabelled.")
    spellings = Spellings(classes)
    names = spellings.unify(pa.array([each.label for _, each in answered], pa.string())).to_pylist()
    notes += spellings.notes()
    if classes and (unseen := sorted(set(names) - set(classes))):
        notes.append(f"New classes: {listed(unseen)}.")
    return [(row, replace(each, label=name)) for (row, each), name in zip(answered, names, strict=True)]


def _held(
    folder: Folder, evidence: Evidence, earlier: Mapping[int, expert.Label], rows: Sequence[int]
) -> dict[int, str]:
    """The labels that these rows have so far."""
    held = {}
    if len(evidence.classes):
        codes = entries_at(row_column(folder, "known_class"), np.array(rows, int))
        held = {row: evidence.classes[code] for row, code in zip(rows, codes, strict=True) if code >= 0}
    return held | {row: each.label for row, each in earlier.items()}


def _without_conflicts(
    given: list[tuple[int, expert.Label]], held: Mapping[int, str], correct: bool
) -> dict[int, expert.Label]:
    """The labels that say something new."""
    new: dict[int, expert.Label] = {}
    twice = [
        f"{each.id}: {new[row].label} and {each.label}"
        for row, each in given
        if new.setdefault(row, each).label != each.label
    ]
    if twice:
        raise InputError(
            f"These ids have conflicting labels: {listed(twice)}. Keep one each. No label was added."
        )
    new = {row: each for row, each in new.items() if held.get(row) != each.label}
    changed = [f"{each.id}: was {held[row]}, now {each.label}" for row, each in new.items() if row in held]
    if changed and not correct:
        raise InputError(
            f"These labels conflict with earlier ones: {listed(changed)}. Pass --correct if the new ones "
            "hold. No label was added."
        )
    return new
