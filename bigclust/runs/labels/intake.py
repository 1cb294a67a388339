"""From the files that `label` is given to acts, or to a message that names every fault."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from bigclust.classes.decisions import names_of
from bigclust.classes.labels import Act, undone
from bigclust.data import files
from bigclust.data.locations import output_location, public_name
from bigclust.data.source import absolute, is_path
from bigclust.errors import InputError
from bigclust.ingest.store.class_names import ClassNames
from bigclust.runs.finished_run import FinishedRun
from bigclust.runs.folder.manifest import LABELS, SUMMARY
from bigclust.runs.inputs import is_run
from bigclust.runs.labels import inheritance, log
from bigclust.runs.labels.append import NO_ANSWER
from bigclust.runs.labels.tables import Line, looks_rounded, match, read_lines, whole_number_in
from bigclust.text import counted, listed


@dataclass(frozen=True)
class _Given:
    number: int  # of the row, the cluster or the new group
    line: Line
    origin: Act  # says where it comes from and, if it comes from a log, who gave it and when


@dataclass
class LabelIntake:
    """What the files say, and what is wrong with it."""

    run: FinishedRun
    encoding: str
    given: list[_Given] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def read(self, file: Any) -> None:
        name = public_name(str(file)) if is_path(file) else "a DataFrame"
        if is_path(file) and name.lower().endswith(".json") and _is_log(file):
            self._read_log(absolute(file), name)
        elif is_path(file) and files.exists(f"{absolute(file)}/{SUMMARY}"):
            if not self._inherit(absolute(file), name):
                raise InputError(
                    f"{name} does not descend from the same run. To match by id, name its {LABELS}."
                )
        else:
            self._read_table(file, name)

    def _read_table(self, file: Any, name: str) -> None:
        title, origin = name if is_path(file) else "The DataFrame", Act(kind="rows", source=name)
        if not (lines := list(read_lines(file, self.run, self.encoding))):
            raise InputError(f"{title} holds no label. Fill in its column 'label', and save it.")
        found = self._rows(lines, title)
        self.given += [_Given(row, line, origin) for row, line in found]
        if is_path(file) and self.run.id_name and any(line.key for line in lines):
            self._refuse_reused_ids(absolute(file).rpartition("/")[0], name, [row for row, _ in found])
        for line in (line for line in lines if line.about != "row"):
            if (number := whole_number_in(line.id)) is None:
                raise InputError(f"{title} has the {line.about} {line.id!r}. Give its number.")
            self.given.append(_Given(number, line, origin))

    def _rows(self, lines: Sequence[Line], name: str, may_lack: bool = False) -> list[tuple[int, Line]]:
        matches = match(self.run, [line for line in lines if line.about == "row"])
        if matches.restored:
            self.notes.append(
                f"{name}: rounded ids were restored from the column 'key': {listed(matches.restored, 5)}."
            )
        unknown = matches.unknown
        if unknown and may_lack:
            self.notes.append(f"{name}: these ids are not in this run: {listed(unknown, 5)}.")
            unknown = []
        faults = {
            "are not in the run: {}. Ids match as text, so check leading zeros and letter case": [
                id for id in unknown if not looks_rounded(id)
            ],
            "look rounded by a spreadsheet: {}. Import the ids as text, or keep the column 'key'": [
                id for id in unknown if looks_rounded(id)
            ],
            "belong to several rows each: {}. Label them in the review file": matches.repeated,
            "number the rows of other data: {}. Give the file to the run that wrote it": matches.foreign,
        }
        self.problems += [
            f"{name}: these ids {fault.format(listed(ids))}." for fault, ids in faults.items() if ids
        ]
        return matches.found

    def _refuse_reused_ids(self, folder: str, name: str, rows: list[int]) -> None:
        """A review list that lies in another night's folder is about that night's rows."""
        other = self._related(folder) if folder and is_run(folder) else None
        if other and other.id_name and (ids := inheritance.reused_ids(self.run, np.array(rows, int), other)):
            self.problems.append(
                f"{name}: these ids mean other rows in its own folder than here: {listed(ids)}. Give the "
                "file to that folder or, if they are the same defects, remove its column 'key'."
            )

    def _related(self, location: str) -> FinishedRun | None:
        """The folder there, if it is another one that descends from the same run."""
        if output_location(location) == self.run.location or not files.exists(f"{location}/{SUMMARY}"):
            return None
        other = FinishedRun.open(location)
        return other if other.sketch.embedding.is_like(self.run.sketch.embedding) else None

    def _inherit(self, location: str, name: str) -> bool:
        """Take over all that the other folder knows, if it is related."""
        if not (other := self._related(location)):
            return False
        self.run = self.run.with_inheritance(inheritance.merged(self.run, other))
        self.notes.append(f"The labels of {name} are inherited.")
        return True

    def _read_log(self, location: str, name: str) -> None:
        acts, is_related = log.read_acts(location), self._inherit(location.rpartition("/")[0], name)
        void, latest = undone(acts), dict[str, tuple[str, Act]]()
        for position, act in enumerate(acts):
            for at, id in enumerate([] if position in void else act.ids or []):
                latest.pop(id, None)
                if act.labels:
                    latest[id] = act.labels[at], act
        if not latest and not is_related:
            raise InputError(f"There are no labels in {name}. Check the path.")
        if is_related and not self.run.id_name:
            return
        # The first release did not keep the clustering, so there the user's word must do.
        if not self.run.id_name and any(
            act.clustering and not self.run.has_rows_of(act) for _, act in latest.values()
        ):
            raise InputError(
                f"{name} numbers the rows of other data, and this run has no ids to match them by. If they "
                "are the same rows, give a table of 'row' and 'label'. No label was added."
            )
        lines = [Line(id, label) for id, (label, _) in latest.items()]
        found = match(self.run, lines).found
        if not is_related:
            matched = self._rows(lines, name, may_lack=bool(found))
            self.given += [_Given(row, line, latest[line.id][1]) for row, line in matched]
        # Labels that stand here have just been inherited. Ids alone may have been used again for other rows.
        elif others := [line.id for row, line in found if row not in self.run.labels.of_rows]:
            self.notes.append(
                f"{name}: these ids have other features here, so their rows stay unlabelled: "
                f"{listed(others, 5)}. If they are the same defects, give their labels in a table."
            )

    def acts(self, correct: bool) -> list[Act]:
        """One for the rows of each file, and one for each name. Labels that say nothing new are left out."""
        new, by_origin = self._without_conflicts(self._in_one_spelling(), correct), dict[int, list[_Given]]()
        names = []
        for each in new:
            if each.line.about == "row":
                by_origin.setdefault(id(each.origin), []).append(each)
            else:
                make = Act.name_cluster if each.line.about == "cluster" else Act.name_new_group
                names.append(replace(make(each.number, each.line.label), source=each.origin.source))
        rows = np.array([each.number for each in new if each.line.about == "row"], np.int64)
        if skipped := np.count_nonzero(self.run.entries("cluster", rows) < 0):
            self.notes.append(f"{skipped:,} of the labelled rows were skipped by the run, and teach nothing.")
        return names + [
            replace(
                own[0].origin,
                rows=[each.number for each in own],
                ids=[each.line.id for each in own],
                labels=[each.line.label for each in own],
            )
            for own in by_origin.values()
        ]

    def _in_one_spelling(self) -> list[_Given]:
        classes = self.run.classes
        known = set(classes)
        answered = [
            each
            for each in self.given
            if each.line.label in known or each.line.label.lower() not in NO_ANSWER
        ]
        if open_count := len(self.given) - len(answered):
            self.notes.append(f"{counted(open_count, 'row')} marked '?' or 'unknown' stay unlabelled.")
        spellings = ClassNames(classes)
        names = spellings.unify(pa.array([each.line.label for each in answered], pa.string())).to_pylist()
        self.notes += spellings.notes()
        if classes and (unseen := sorted(set(names) - known)):
            self.notes.append(f"New classes: {listed(unseen)}.")
        return [
            replace(each, line=replace(each.line, label=name))
            for each, name in zip(answered, names, strict=True)
        ]

    def _without_conflicts(self, given: Sequence[_Given], correct: bool) -> list[_Given]:
        new: dict[tuple[str, int], _Given] = {}
        twice = [
            f"{_subject(each.line)}: {first.line.label} and {each.line.label}"
            for each in given
            if (first := new.setdefault((each.line.about, each.number), each)).line.label != each.line.label
        ]
        if twice:
            raise InputError(
                f"These have conflicting labels: {listed(twice)}. Keep one each. No label was added."
            )
        held = self._held([number for about, number in new if about == "row"])
        new = {key: each for key, each in new.items() if held.get(key) != each.line.label}
        changed = [
            f"{_subject(each.line)}: was {held[key]}, now {each.line.label}"
            for key, each in new.items()
            if key in held
        ]
        if changed and not correct:
            raise InputError(
                f"These labels conflict with earlier ones: {listed(changed)}. Pass --correct if the new ones "
                "hold. No label was added."
            )
        return list(new.values())

    def _held(self, rows: list[int]) -> dict[tuple[str, int], str]:
        """The labels that these rows have so far, and the names that were given in this folder."""
        labels = self.run.labels
        truth = names_of(self.run.truth(np.array(rows, np.int64)), self.run.truth_classes, None)
        held = {("row", row): labels.of_rows.get(row, name) for row, name in zip(rows, truth, strict=True)}
        for place, act in labels.named_by.items():
            if act.number is not None:
                held["cluster" if act.kind == "cluster" else "new_group", act.number] = labels.names[place]
        return {key: name for key, name in held.items() if name}


def _is_log(file: Any) -> bool:
    """Rather than a table in JSON."""
    return not files.exists(absolute(file)) or b'"format_version"' in files.read(absolute(file))


def _subject(line: Line) -> str:
    return line.id if line.about == "row" else f"{line.about} {line.id}"
