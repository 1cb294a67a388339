"""Reading what a finished folder holds, of any version: its rows, its sketch and the labels in force."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bigclust.classes.labels import Act, Inheritance, Labels, serious_classes
from bigclust.classes.subclusters import Located
from bigclust.data import files
from bigclust.data.model import Model
from bigclust.data.source import Stored
from bigclust.retrieval.lookup import entries_at, entries_between
from bigclust.runs.contents import array_files, format_1
from bigclust.runs.contents.rows_store import RowsStore
from bigclust.runs.contents.sketch import (
    INHERITED,
    REFERENCE,
    SKETCH,
    THUMBNAILS,
    Reference,
    Sketch,
    Thumbnails,
)
from bigclust.runs.summaries.run_summary import FolderSummary, PredictionSummary, RunSummary

_ROUNDING = 0.01  # of a coordinate, whose usual size is 1
Selection = slice | np.ndarray
"""A range of rows, or their numbers in any order."""


@dataclass(frozen=True, eq=False)
class RunContents:
    """Its parts are read when they are first needed."""

    location: str
    summary: FolderSummary
    acts: Sequence[Act]
    store: RowsStore

    @property
    def n_rows(self) -> int:
        return self.summary.rows

    @property
    def id_name(self) -> str | None:
        return self.store.metadata.id

    @property
    def is_first_release(self) -> bool:
        return self.store.metadata.format_version == 1

    @property
    def allows_absent_chunks(self) -> bool:
        """Whether its features were read so, and must be read so again."""
        return bool(self.summary.settings.get("allow_absent_chunks"))

    @cached_property
    def context(self) -> dict[str, Stored]:
        return {name: self.store.context(name) for name in self.store.metadata.context}

    @property
    def zones(self) -> dict[str, str]:
        """Of the context's times that came with one. Their values are in UTC."""
        return {name: column.zone for name, column in self.store.metadata.context.items() if column.zone}

    @property
    def image_column(self) -> str | None:
        if self.is_first_release and format_1.IMAGE_COLUMN in self.sketch.context:
            return format_1.IMAGE_COLUMN
        return self.summary.image

    @cached_property
    def model(self) -> Model:
        return Model.load(self.location)

    @cached_property
    def sketch(self) -> Sketch:
        if self.is_first_release:
            return self._first_sketch[0]
        return array_files.load(Sketch, f"{self.location}/{SKETCH}")

    @cached_property
    def reference(self) -> Reference:
        if self.is_first_release:
            return self._first_sketch[1]
        return array_files.load(Reference, f"{self.location}/{REFERENCE}")

    @cached_property
    def _first_sketch(self) -> tuple[Sketch, Reference]:
        return format_1.load_sketch(self.location)

    @cached_property
    def inheritance(self) -> Inheritance:
        location = f"{self.location}/{INHERITED}"
        if self.is_first_release and not files.exists(location):
            return replace(Inheritance.none(self.sketch.embedding.width), serious=self.summary.serious)
        return array_files.load(Inheritance, location)

    @cached_property
    def thumbnails(self) -> dict[str, bytes]:
        """The JPEG files of the pictures that the report has shown, by their references."""
        location = f"{self.location}/{THUMBNAILS}"
        return array_files.load(Thumbnails, location).as_dict() if files.exists(location) else {}

    @cached_property
    def labels(self) -> Labels:
        sketch = self.sketch
        return Labels.replay(
            self.acts, self.inheritance, sketch.subclusters, self.summary.data_digest, sketch.digest
        )

    def has_rows_of(self, act: Act) -> bool:
        """Whether the act's row numbers hold here. A run has the same subclusters only from the same rows."""
        is_same_run = isinstance(self.summary, RunSummary) and act.clustering == self.sketch.digest
        return is_same_run or act.data == self.summary.data_digest

    @property
    def truth_classes(self) -> list[str]:
        """By their position in the array `known_class`, under their present names."""
        return [self.labels.renamed.get(name, name) for name in self.sketch.truth_classes]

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

    def numbers(self, rows: Selection) -> np.ndarray:
        return np.arange(*rows.indices(self.n_rows)) if isinstance(rows, slice) else rows

    def entries(self, array: str, rows: Selection) -> np.ndarray:
        """Of an array of `rows.zarr`. Rows that the folder keeps at hand are not read again."""
        at_hand = None if isinstance(rows, slice) or self.is_first_release else self.sketch.kept.stored(array)
        return self._entries(self.store[array], rows, at_hand)

    def context_entries(self, name: str, rows: Selection) -> np.ndarray:
        return self._entries(
            self.context[name], rows, None if isinstance(rows, slice) else self.sketch.context[name]
        )

    def _entries(self, source: Stored, rows: Selection, at_hand: np.ndarray | None) -> np.ndarray:
        if isinstance(rows, slice):
            return entries_between(source, *rows.indices(self.n_rows)[:2])
        if at_hand is None:
            return entries_at(source, rows)
        places = self.sketch.kept.positions(rows)
        found = np.empty((len(rows), *at_hand.shape[1:]), at_hand.dtype)
        found[places >= 0] = at_hand[places[places >= 0]]
        found[places < 0] = entries_at(source, rows[places < 0])
        return found

    def ids(self, rows: Selection) -> np.ndarray:
        """As text. Without an id column, the rows' numbers."""
        return (self.entries("id", rows) if self.id_name else self.numbers(rows).astype(str)).astype(object)

    def images(self, rows: Selection) -> np.ndarray:
        """Each row's reference to its picture, or "". One that came as bytes is relative to the folder."""
        if not (column := self.image_column):
            return np.full(len(self.numbers(rows)), "", object)
        if self.is_first_release:
            return np.append(self.sketch.context[column], "")[self.sketch.kept.positions(self.numbers(rows))]
        return self.context_entries(column, rows)

    def truth(self, rows: Selection) -> np.ndarray:
        """Positions in `truth_classes`, or -1."""
        is_bare = self.is_first_release and isinstance(self.summary, PredictionSummary)
        if is_bare or not self.sketch.truth_classes:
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
            kept, coordinates = self.sketch.kept, self.sketch.subclusters.centres[places]
            at = kept.positions(self.numbers(rows))
            coordinates[at >= 0], novelty[at >= 0] = kept.coordinates[at[at >= 0]], kept.novelty[at[at >= 0]]
        return Located(coordinates, places, novelty)

    def differ_from(self, rows: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
        """Which of the rows have other coordinates than these. A skipped row has none, and does not."""
        return np.abs(self.located(rows).coordinates - coordinates).max(axis=1, initial=0) > _ROUNDING
