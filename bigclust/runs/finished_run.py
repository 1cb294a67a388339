"""A finished folder, be it a run or a prediction, of any version."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bigclust.classes.classifier import Classifier
from bigclust.classes.decisions import NO_CLASSES, Decider, Decisions, RowClassifier, RowLabels, codes_of
from bigclust.classes.labels import Act, Inheritance
from bigclust.data import files
from bigclust.data.locations import output_location
from bigclust.data.model import Model
from bigclust.records import parse
from bigclust.runs.contents import array_files, format_1
from bigclust.runs.contents.reader import RunContents, Selection
from bigclust.runs.contents.rows_store import RowsStore
from bigclust.runs.contents.sketch import CLASSIFIER
from bigclust.runs.export_columns import RunColumns
from bigclust.runs.folder.manifest import LABELS, Manifest, lost, read_summary
from bigclust.runs.labels.log import read_acts
from bigclust.runs.labels.training_set import TrainingSet, training_set
from bigclust.runs.summaries.run_summary import PredictionSummary, RunSummary


def identity_of(location: str) -> object:
    manifest = Manifest.read(location)
    return manifest and (manifest.identity, manifest.snapshot)


@dataclass(frozen=True, eq=False)
class FinishedRun(RunContents):
    """The folder as it was when it was opened, with the classifier that follows from its labels.

    Examples
    --------
    >>> run = FinishedRun.open("out")
    >>> run.columns.take([3, 14]).to_pandas()
    """

    identity: object = None  # of the job, by which a folder that was overwritten since is told
    lagging: Classifier | None = None  # to use in place of one that knows the latest acts

    @classmethod
    def open(cls, run: str | os.PathLike[str]) -> "FinishedRun":
        location, saved = output_location(run), read_summary(run)
        if saved["format_version"] == 1:
            saved = format_1.upgraded_summary(saved)
        summary = parse(RunSummary, saved) if "sweep" in saved else parse(PredictionSummary, saved)
        return cls(
            location, summary, read_acts(f"{location}/{LABELS}"), RowsStore(location), identity_of(location)
        )

    def knowing(self, model: Model) -> "FinishedRun":
        """For the job that has just written this model, which then need not be read again."""
        vars(self)["model"] = model
        return self

    def with_acts(self, acts: Sequence[Act], refit: bool = True) -> "FinishedRun":
        """The same folder under these acts. Without `refit` they stand, but the classifier lags."""
        later = replace(self, acts=acts, lagging=None if refit else self.classifier)
        shared = ("model", "sketch", "reference", "inheritance", "thumbnails", "_first_sketch")
        vars(later).update({name: vars(self)[name] for name in shared if name in vars(self)})
        return later

    def with_inheritance(self, inheritance: Inheritance) -> "FinishedRun":
        later = replace(self.with_acts(self.acts), summary=replace(self.summary, n_acts=None))
        vars(later).update(sketch=self.sketch, inheritance=inheritance)
        return later

    @cached_property
    def columns(self) -> RunColumns:
        return RunColumns(self, self.decider)

    @cached_property
    def training(self) -> TrainingSet:
        return training_set(self)

    @cached_property
    def votes(self) -> format_1.StoredVotes | None:
        """The first release's classifier, which holds until a label is added."""
        if any(act.time for act in self.acts) or files.exists(f"{self.location}/{CLASSIFIER}"):
            return None
        votes = format_1.StoredVotes.load(self.location)
        had_classes = self.summary.classification or self.summary.get("classes")
        if votes is None and had_classes and self.is_first_release:
            raise lost(f"{self.location}/{format_1.VOTES}")
        return votes

    @cached_property
    def classifier(self) -> Classifier | None:
        """The stored one or, if acts have been added since, a new one. None while the `votes` hold."""
        if self.lagging or self.votes:
            return self.lagging
        if self.summary.n_acts == len(self.acts):
            has_one = self.summary.classification
            return array_files.load(Classifier, f"{self.location}/{CLASSIFIER}") if has_one else None
        if not 0 < len(self.classes) <= self.sketch.most_classes or not len(self.training.points):
            return None
        return self.sketch.fit(self.training.points, self.classes)

    @cached_property
    def decider(self) -> Decider:
        votes = self.votes
        if self.is_first_release and isinstance(self.summary, PredictionSummary):  # It takes no labels.
            if not votes:
                return NO_CLASSES
            serious = np.full(len(votes.classes), votes.seriousness is not None)
            return format_1.VoteDecider(votes.classes, serious, NO_CLASSES.labels, votes)
        if votes:
            serious = np.isin(votes.classes, self.serious)
            return format_1.VoteDecider(votes.classes, serious, self._row_labels(votes.classes), votes)
        return self.decider_of(self.classifier) if self.classifier and self.classes else NO_CLASSES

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

    def decide(self, rows: Selection) -> Decisions:
        """Each row's label, class, confidence and seriousness. Classes are positions in `decider.classes`."""
        numbers = self.numbers(rows)
        if not self.decider:
            return Decisions.unknown(len(numbers))
        return self.decider.decide(numbers, self.located(rows), self.truth(rows))
