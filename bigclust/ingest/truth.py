"""Known classes that come from outside the table, and one spelling for each class."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigclust.errors import MAX_CLUSTERS, InputError
from bigclust.ingest.cells import content_of, to_text
from bigclust.ingest.convert import Cells
from bigclust.ingest.names import Finder, column_names
from bigclust.ingest.sources import Source, expand, open_table
from bigclust.ingest.table import Field, Reading, Table
from bigclust.text import listed

_LABEL_NAMES = ("truth", "label", "labels", "class")


class Spellings:
    """Makes 'Scratch', 'scratch.' and 'SCRATCH' one class, and '2.0' the class '2'. The first spelling stays.

    Codes of one or two characters keep their case: 'a' and 'A' may well be two classes.
    """

    def __init__(self, known: Collection[str] = ()) -> None:
        self._first = {self._key(name): name for name in known}
        self._merged: dict[str, str] = {}

    def unify(self, classes: pa.Array) -> pa.Array:
        encoded = classes.dictionary_encode()
        names = [
            self._unify(re.sub(r"^(-?\d+)\.0+$", r"\1", name)) for name in encoded.dictionary.to_pylist()
        ]
        if len(self._first) > MAX_CLUSTERS:
            raise InputError(f"--truth has more than {MAX_CLUSTERS:,} classes. Check that it is not an id.")
        return pa.array(names, pa.string()).take(encoded.indices)

    def notes(self) -> list[str]:
        return [f"The class {typed!r} is read as {first!r}." for typed, first in self._merged.items()][:20]

    def _unify(self, name: str) -> str:
        first = self._first.setdefault(self._key(name), name)
        if first != name:
            self._merged[name] = first
        return first

    @staticmethod
    def _key(name: str) -> str:
        return unicodedata.normalize("NFKC", name).casefold().rstrip(".") if len(name) > 2 else name


class LabelsByPosition:
    """One label for each row of the data, streamed beside it."""

    def __init__(self, source: str, labels: Iterator[pa.Array]) -> None:
        self._source, self._labels = source, labels
        self._waiting = pa.array([], pa.string())
        self._rows = self._count = 0

    def take(self, rows: int, ids: pa.Array | None) -> pa.Array:
        self._rows += rows
        while len(self._waiting) < rows:
            more = next(self._labels, None)
            self._count += 0 if more is None else len(more)
            # Blanks, until `finish` can give both lengths.
            self._waiting = pa.concat_arrays([self._waiting, pa.repeat("", rows) if more is None else more])
        taken, self._waiting = self._waiting[:rows], self._waiting[rows:]
        return taken

    def finish(self) -> list[str]:
        count = self._count + sum(map(len, self._labels))
        if count != self._rows:
            raise InputError(
                f"--truth: {self._source} has {count:,} labels for {self._rows:,} rows. Give one for each "
                "row, or a table of ids and labels together with --id."
            )
        return []


class LabelsById:
    """Labels for some of the ids, held in memory."""

    def __init__(self, source: str, pairs: Iterator[tuple[pa.Array, pa.Array]]) -> None:
        import pandas as pd

        labels: dict[str, str] = {}
        for ids, classes in pairs:
            for key, label in zip(ids.to_pylist(), classes.to_pylist(), strict=True):
                if key and label and labels.setdefault(key, label) != label:
                    raise InputError(f"{source} labels {key!r} both {labels[key]!r} and {label!r}. Keep one.")
        self._source = source
        self._ids = pd.Index(list(labels), dtype=object)
        self._labels = pa.array([*labels.values(), ""])
        self._used = np.zeros(len(self._labels), bool)

    def take(self, rows: int, ids: pa.Array | None) -> pa.Array:
        assert ids is not None
        found = self._ids.get_indexer(ids.to_numpy(zero_copy_only=False)) % len(self._labels)
        self._used[found] = True
        return self._labels.take(found)

    def finish(self) -> list[str]:
        unused = self._ids[~self._used[:-1]].tolist()
        if len(unused) == len(self._ids):
            raise InputError(
                f"--truth: no id in {self._source} ({listed(unused, 3) or 'it has no labels'}) "
                "is in the data. Ids match as text, so check their leading zeros and letter case."
            )
        return [f"{len(unused):,} labelled id(s) are not in the data: {listed(unused, 5)}."] if unused else []


def open_labels(
    source: Source, id: str | None, na_values: Collection[str], encoding: str
) -> LabelsById | LabelsByPosition:
    """A table that has the id column joins by id. An array, or a table of one column, goes by position."""
    source, *others = expand([source])
    if others:
        raise InputError(f"--truth takes one file, and {len(others) + 1} match. Join them into one.")
    table = open_table(source, Reading(encoding=encoding, expected=(id,) if id else ()))
    finder = Finder(table)
    fields = [each for each in table.fields if each.element is not None or _has_content(table, each)]
    is_array = all(each.kind == "matrix" for each in table.fields)
    key = finder.named(id) if id and table.has_header else []
    if id and not key and not is_array and len(fields) == 2 and (not table.has_header or id.isdecimal()):
        key = fields[:1]
    if not key and not is_array and len(fields) > 1:
        remedy = f"Call its id column {id!r}" if id else "Name the data's id column with --id"
        raise InputError(f"--truth: {table.name} is a table, so its labels are joined by id. {remedy}.")
    fields = [each for each in fields if each not in key] or table.fields[-1:]
    if len(fields) > 1 and not all(_is_flag(table, each) for each in fields):
        named = [each for each in fields if each.name.casefold() in _LABEL_NAMES]
        if len(named) != 1:
            raise InputError(
                f"--truth: the labels in {table.name} could be any of {listed(column_names(fields))}. "
                "Call their column 'label', or delete the others."
            )
        fields = named

    batches = Cells.of(table, table.batches(()), na_values)
    if key:
        return LabelsById(table.name, ((cells.text(key[0]), cells.classes(fields)) for cells in batches))
    return LabelsByPosition(table.name, (cells.classes(fields) for cells in batches))


def _has_content(table: Table, field: Field) -> bool:
    """False for the nameless, empty column that a separator at the end of each line makes."""
    column = table.head.column(field.column)
    return bool(table.head.schema.names[field.column]) or content_of(to_text(column).to_pylist()) != "empty"


def _is_flag(table: Table, field: Field) -> bool:
    text = pc.ascii_lower(Cells(table, table.head, 0, ()).text(field))
    return set(text.to_pylist()) <= {"", "0", "1", "0.0", "1.0", "true", "false"}
