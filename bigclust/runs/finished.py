"""A finished folder, be it a run or a prediction, of any version."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bigclust.classes.classifier import Classifier
from bigclust.classes.decisions import Decider, Decisions, RowClassifier, RowLabels, codes_of
from bigclust.classes.labels import Act, Inheritance, Labels
from bigclust.classes.serious import serious_classes
from bigclust.classes.subclusters import Located
from bigclust.data import files
from bigclust.data.locations import output_location
from bigclust.data.model import Model
from bigclust.data.source import Stored
from bigclust.records import parse
from bigclust.retrieval.lookup import entries_at
from bigclust.runs import array_files, first_release
from bigclust.runs.columns import RunColumns
from bigclust.runs.folder import read_summary
from bigclust.runs.label_log import read_acts
from bigclust.runs.record import LABELS, RunRecord, lost
from bigclust.runs.rows_store import RowsStore
from bigclust.runs.run_summary import Concluded, PredictionSummary, RunSummary
from bigclust.runs.training import TrainingSet, training_set
from bigclust.runs.triage import (
    CLASSIFIER,
    INHERITED,
    REFERENCE,
    THUMBNAILS,
    TRIAGE,
    Reference,
    Thumbnails,
    Triage,
)

Selection = slice | np.ndarray
"""A range of rows, or their numbers in any order."""


def identity_of(location: str) -> object:
    record = RunRecord.read(location)
    return record and (record.identity, record.snapshot)


@dataclass(frozen=True, eq=False)
class FinishedRun:
    """The folder as it was when it was opened. Its parts are read when they are first needed.

    Examples
    --------
    >>> run = FinishedRun.open("out")
    >>> run.columns.take([3, 14]).to_pandas()
    """

    location: str
    summary: Concluded
    acts: Sequence[Act]
    store: RowsStore
    identity: object = None  # of the job, by which a folder that was overwritten since is told
    lagging: Classifier | None = None  # to use in place of one that knows the latest acts

    @classmethod
    def open(cls, run: str | os.PathLike[str]) -> "FinishedRun":
        location, saved = output_location(run), read_summary(run)
        if saved["format_version"] == 1:
            saved = first_release.upgraded_summary(saved)
        summary = parse(RunSummary, saved) if "sweep" in saved else parse(PredictionSummary, saved)
        return cls(
            location, summary, read_acts(f"{location}/{LABELS}"), RowsStore(location), identity_of(location)
        )

    def with_acts(self, acts: Sequence[Act], refit: bool = True) -> "FinishedRun":
        """The same folder under these acts. Without `refit` they stand, but the classifier lags."""
        later = replace(self, acts=acts, lagging=None if refit or self.votes else self.classifier)
        shared = ("model", "triage", "reference", "inheritance", "thumbnails", "_first_triage")
        vars(later).update({name: vars(self)[name] for name in shared if name in vars(self)})
        return later

    def with_inheritance(self, inheritance: Inheritance) -> "FinishedRun":
        later = replace(self.with_acts(self.acts), summary=replace(self.summary, n_acts=None))
        vars(later).update(triage=self.triage, inheritance=inheritance)
        return later

    @property
    def n_rows(self) -> int:
        return self.summary.rows

    @property
    def id_name(self) -> str | None:
        return self.store.record.id

    @property
    def is_first_release(self) -> bool:
        return self.store.record.format_version == 1

    @cached_property
    def context(self) -> dict[str, Stored]:
        return {name: self.store.context(name) for name in self.store.record.context}

    @property
    def zones(self) -> dict[str, str]:
        """Of the context's times that came with one. Their values are in UTC."""
        return {name: column.zone for name, column in self.store.record.context.items() if column.zone}

    @property
    def image_column(self) -> str | None:
        if self.is_first_release and first_release.IMAGE_COLUMN in self.triage.context:
            return first_release.IMAGE_COLUMN
        return self.summary.image

    @cached_property
    def columns(self) -> RunColumns:
        return RunColumns(self)

    @cached_property
    def model(self) -> Model:
        return Model.load(self.location)

    @cached_property
    def triage(self) -> Triage:
        if self.is_first_release:
            return self._first_triage[0]
        return array_files.load(Triage, f"{self.location}/{TRIAGE}")

    @cached_property
    def reference(self) -> Reference:
        if self.is_first_release:
            return self._first_triage[1]
        return array_files.load(Reference, f"{self.location}/{REFERENCE}")

    @cached_property
    def _first_triage(self) -> tuple[Triage, Reference]:
        return first_release.load_triage(self.location)

    @cached_property
    def inheritance(self) -> Inheritance:
        location = f"{self.location}/{INHERITED}"
        if self.is_first_release and not files.exists(location):
            return replace(Inheritance.none(self.triage.embedding.width), serious=self.summary.serious)
        return array_files.load(Inheritance, location)

    @cached_property
    def thumbnails(self) -> dict[str, bytes]:
        """The JPEG files of the pictures that the report has shown, by their references."""
        location = f"{self.location}/{THUMBNAILS}"
        return array_files.load(Thumbnails, location).as_dict() if files.exists(location) else {}

    @cached_property
    def labels(self) -> Labels:
        triage = self.triage
        return Labels.replay(
            self.acts, self.inheritance, triage.subclusters, self.summary.data_digest, triage.digest
        )

    @property
    def truth_classes(self) -> list[str]:
        """By their position in the array `known_class`, under their present names."""
        return [self.labels.renamed.get(name, name) for name in self.triage.truth_classes]

    @cached_property
    def classes(self) -> list[str]:
        """Those of --truth, and then the others in alphabetical order."""
        labels, inherited = self.labels, self.labels.inherited
        elsewhere = inherited.classes[(inherited.data != self.summary.data_digest) | (inherited.rows < 0)]
        others = {*labels.of_rows.values(), *labels.names, *elsewhere} - {""}
        return list(dict.fromkeys([*self.truth_classes, *sorted(others)]))

    @property
    def serious(self) -> list[str]:
        """The classes that were called serious, with those that no row has yet."""
        present, absent = serious_classes(self.labels.serious, self.classes)
        return present + absent

    @cached_property
    def training(self) -> TrainingSet:
        return training_set(self)

    @cached_property
    def votes(self) -> first_release.Votes | None:
        """The first release's classifier, which holds until a label is added."""
        if any(act.time for act in self.acts) or files.exists(f"{self.location}/{CLASSIFIER}"):
            return None
        votes = first_release.Votes.load(self.location)
        had_classes = self.summary.classification or self.summary.get("classes")
        if votes is None and had_classes and self.is_first_release:
            raise lost(f"{self.location}/{first_release.VOTES}")
        return votes

    @cached_property
    def classifier(self) -> Classifier | None:
        """The stored one or, if acts have been added since, a new one."""
        if self.lagging:
            return self.lagging
        if self.summary.n_acts == len(self.acts):
            has_one = self.summary.classification and not self.votes
            return array_files.load(Classifier, f"{self.location}/{CLASSIFIER}") if has_one else None
        if not 0 < len(self.classes) <= self.triage.most_classes or not len(self.training.points):
            return None
        return self.triage.fit(self.training.points, self.classes)

    @cached_property
    def decider(self) -> Decider | None:
        """None while there are no classes."""
        if self.is_first_release and isinstance(self.summary, PredictionSummary):
            if not (votes := self.votes):
                return None
            serious = np.full(len(votes.classes), votes.seriousness is not None)
            return first_release.VoteDecider(votes.classes, serious, RowLabels.of({}, [], []), votes)
        if votes := self.votes:
            serious = np.isin(votes.classes, self.serious)
            return first_release.VoteDecider(votes.classes, serious, self._row_labels(votes.classes), votes)
        return self.decider_of(self.classifier) if self.classifier and self.classes else None

    def decider_of(self, classifier: Classifier) -> RowClassifier:
        labels, classes = self.labels, self.classes
        renamed = [name if name in classes else labels.renamed.get(name, name) for name in classifier.classes]
        translation, names = codes_of(renamed, classes), codes_of(labels.names, classes)
        majority = np.append(translation, -1)[classifier.majority]
        names[(majority >= 0) & (majority != names)] = -1
        return RowClassifier(
            classes,
            np.isin(classes, self.serious),
            self._row_labels(classes),
            classifier,
            translation,
            names,
            ~np.isin(np.arange(len(names)), list(labels.named_by)),
            np.array(sorted(labels.excluded), np.int64),
        )

    def _row_labels(self, classes: Sequence[str]) -> RowLabels:
        return RowLabels.of(self.labels.of_rows, self.truth_classes, classes)

    def numbers(self, rows: Selection) -> np.ndarray:
        return np.arange(*rows.indices(self.n_rows)) if isinstance(rows, slice) else rows

    def entries(self, array: str, rows: Selection) -> np.ndarray:
        """Of an array of `rows.zarr`. Rows that the folder keeps at hand are not read again."""
        at_hand = None if isinstance(rows, slice) or self.is_first_release else self.triage.kept.stored(array)
        return self._entries(self.store[array], rows, at_hand)

    def context_entries(self, name: str, rows: Selection) -> np.ndarray:
        return self._entries(
            self.context[name], rows, None if isinstance(rows, slice) else self.triage.context[name]
        )

    def _entries(self, source: Stored, rows: Selection, at_hand: np.ndarray | None) -> np.ndarray:
        if isinstance(rows, slice):
            return source.read(*rows.indices(self.n_rows)[:2])
        if at_hand is None:
            return entries_at(source, rows)
        places = self.triage.kept.positions(rows)
        found = np.empty((len(rows), *at_hand.shape[1:]), at_hand.dtype)
        found[places >= 0], found[places < 0] = (
            at_hand[places[places >= 0]],
            entries_at(source, rows[places < 0]),
        )
        return found

    def ids(self, rows: Selection) -> np.ndarray:
        """As text. Without an id column, the rows' numbers."""
        return (self.entries("id", rows) if self.id_name else self.numbers(rows).astype(str)).astype(object)

    def truth(self, rows: Selection) -> np.ndarray:
        """Positions in `truth_classes`, or -1."""
        is_bare = self.is_first_release and isinstance(self.summary, PredictionSummary)
        if is_bare or not self.triage.truth_classes:
            return np.full(len(self.numbers(rows)), -1)
        return self.entries("known_class", rows)

    def located(self, rows: Selection) -> Located:
        """A skipped row's subcluster is -1."""
        places = self.entries("subcluster", rows)
        if not self.is_first_release:
            coordinates = np.ascontiguousarray(self.entries("coordinates", rows), np.float32)
            return Located(coordinates, places, self.entries("novelty", rows))
        coordinates, novelty = np.zeros((len(places), 0), np.float32), np.zeros(len(places), np.float32)
        if isinstance(self.summary, RunSummary):
            kept, coordinates = self.triage.kept, self.triage.subclusters.centres[places]
            at = kept.positions(self.numbers(rows))
            coordinates[at >= 0], novelty[at >= 0] = kept.coordinates[at[at >= 0]], kept.novelty[at[at >= 0]]
        return Located(coordinates, places, novelty)

    def decide(self, rows: Selection) -> Decisions:
        """Each row's label, class, confidence and seriousness. Classes are positions in `decider.classes`."""
        numbers = self.numbers(rows)
        if self.decider is None:
            return Decisions.unknown(len(numbers))
        return self.decider.decide(numbers, self.located(rows), self.truth(rows))
