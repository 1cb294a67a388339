"""Labels that come from outside the data, joined to it by id or by position."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigclust.data.inputs import open_column
from bigclust.data.source import Source, Stored, is_path
from bigclust.data.spreadsheets import unescaped
from bigclust.engine.executor import current_executor
from bigclust.errors import InputError
from bigclust.ingest.options import Reading, as_tuple
from bigclust.ingest.readers.batch_reader import BatchReader
from bigclust.ingest.readers.cells import content_of, to_text
from bigclust.ingest.readers.formats import is_matrix, open_table
from bigclust.ingest.readers.table import Field, ReadOptions, Table, column_names
from bigclust.ingest.readers.types import from_numpy
from bigclust.ingest.sources.discovery import expand, name_of
from bigclust.ingest.store.class_names import minus_one_notes
from bigclust.ingest.store.hashes import hashes, positions_in
from bigclust.text import and_more, listed

_LABEL_NAMES = ("truth", "label", "labels", "class")
_EXPORTED = {"truth": "label", "labels": "cluster"}  # the column that is meant, in a file that `export` wrote
_ROWS_A_TASK = 1 << 18  # Their ids take some tens of megabytes as Python strings.


@dataclass(frozen=True, eq=False)
class SparseLabels(Stored):
    """A column of text that is held as the labelled rows and their classes."""

    rows: np.ndarray
    codes: np.ndarray
    classes: np.ndarray

    @classmethod
    def of(cls, n_rows: int, found: list[tuple[np.ndarray, np.ndarray]], classes: list[str]) -> SparseLabels:
        rows, codes = map(np.concatenate, zip(*found, strict=True))
        return cls((n_rows,), np.dtype("T"), None, rows, codes, np.array(classes, "T"))

    def read(self, start: int, stop: int) -> np.ndarray:
        labels = np.zeros(min(stop, self.n_rows) - start, self.dtype)
        some = self._between(start, stop)
        labels[self.rows[some] - start] = self.classes[self.codes[some]]
        return labels

    def narrowed(self, start: int, stop: int) -> SparseLabels:
        some = self._between(start, stop)
        return replace(self, rows=self.rows[some], codes=self.codes[some])

    def _between(self, start: int, stop: int) -> slice:
        return slice(*np.searchsorted(self.rows, np.array([start, min(stop, self.n_rows)], self.rows.dtype)))


class _Codes:
    """Numbers the classes as they come. No label is 0."""

    def __init__(self) -> None:
        self.numbers = {"": 0}

    def of(self, labels: pa.Array) -> np.ndarray:
        encoded = labels.dictionary_encode()
        codes = [self.numbers.setdefault(name, len(self.numbers)) for name in encoded.dictionary.to_pylist()]
        return np.array(codes, np.min_scalar_type(len(self.numbers)))[encoded.indices.to_numpy()]


class LabelsByPosition:
    """One label for each row of the data, streamed beside it."""

    def __init__(self, source: str, labels: Iterator[pa.Array]) -> None:
        self._source, self._labels = source, labels
        self._waiting, self._first = pa.array([], pa.string()), 0

    def of(self, rows: np.ndarray, ids: pa.Array | None) -> pa.Array:
        """Rows must be asked for in order. Those past the last label are blank, until `finish` objects."""
        while self._end <= rows[-1] and (more := next(self._labels, None)) is not None:
            behind = min(int(rows[0]) - self._first, len(self._waiting))
            self._waiting = pa.concat_arrays([self._waiting[behind:], more])
            self._first += behind
        return self._waiting.take(pa.array(rows - self._first, mask=rows >= self._end)).fill_null("")

    def finish(self, n_rows: int) -> list[str]:
        if (count := self._end + sum(map(len, self._labels))) != n_rows:
            raise InputError(
                f"--truth: {self._source} has {count:,} labels for {n_rows:,} rows. Give one for each "
                "row, or a table of ids and labels together with --id."
            )
        return []

    def column(self, n_rows: int, ids: Source | None) -> SparseLabels:
        codes, found = _Codes(), []
        for start in range(0, n_rows, _ROWS_A_TASK):
            rows = np.arange(start, min(start + _ROWS_A_TASK, n_rows), dtype=np.int64)
            labels = codes.of(self.of(rows, None))
            found.append((rows[labels > 0].astype(np.min_scalar_type(n_rows)), labels[labels > 0]))
        return SparseLabels.of(n_rows, found, list(codes.numbers))

    @property
    def _end(self) -> int:
        return self._first + len(self._waiting)


class LabelsById:
    """Labels for some of the ids. An id is held as its 64-bit hash, so a label takes 10 bytes."""

    def __init__(self, source: str, pairs: Callable[[], Iterator[tuple[pa.Array, pa.Array]]]) -> None:
        self._source, self._pairs = source, pairs
        codes, found = _Codes(), [(np.zeros(0, np.uint64), np.zeros(0, np.uint8))]
        for ids, classes in pairs():
            keys, labels = _id_hashes(ids), codes.of(classes)
            found.append((keys[(keys > 0) & (labels > 0)], labels[(keys > 0) & (labels > 0)]))
        keys, labels = map(np.concatenate, zip(*found, strict=True))
        found.clear()
        labels = labels[np.argsort(keys, kind="stable")]
        keys.sort()
        self._classes, repeats = list(codes.numbers), np.flatnonzero(keys[1:] == keys[:-1])
        if len(clashes := repeats[labels[repeats] != labels[repeats + 1]]):
            first, second = (self._classes[label] for label in labels[clashes[0] :][:2])
            raise InputError(
                f"{source} labels {self._ids(keys[clashes[:1]])[0]} both {first!r} and {second!r}. Keep one."
            )
        self._keys, self._codes = np.delete(keys, repeats), np.delete(labels, repeats)
        self._used = np.zeros(len(self._keys), bool)

    def of(self, rows: np.ndarray, ids: pa.Array | None) -> pa.Array:
        assert ids is not None
        found = positions_in(self._keys, _id_hashes(ids))
        codes = np.zeros(len(found), self._codes.dtype)
        codes[found >= 0] = self._codes[found[found >= 0]]
        self._used[found[found >= 0]] = True
        return pa.array(self._classes).take(codes)

    def finish(self, n_rows: int) -> list[str]:
        unused = self._keys[~self._used]
        some = and_more(self._ids(unused), 5, len(unused))
        if len(unused) == len(self._keys):
            raise InputError(
                f"--truth: no id in {self._source} ({some or 'it has no labels'}) "
                "is in the data. Ids match as text, so check their leading zeros and letter case."
            )
        return [f"{len(unused):,} labelled id(s) are not in the data: {some}."] if len(unused) else []

    def column(self, n_rows: int, ids: Source | None) -> SparseLabels:
        """The workers look through the data's ids, and send back only the matches."""
        executor, found = current_executor(), []
        held = executor.put([ids, self._keys])
        calls = [(*held, *span) for span in pairwise([*range(0, n_rows, _ROWS_A_TASK), n_rows])]
        for rows, places in executor.map("joining labels", _matches, calls):
            self._used[places] = True
            found.append((rows, self._codes[places]))
        return SparseLabels.of(n_rows, found, self._classes)

    def _ids(self, keys: np.ndarray) -> list[str]:
        """A few of the ids that have these hashes, in quotes."""
        found: list[str] = []
        for ids, _ in self._pairs() if len(keys) else ():
            found += ids.filter(positions_in(keys, _id_hashes(ids)) >= 0).unique()[:5].to_pylist()
            if len(found) >= min(5, len(keys)):
                break
        return [listed([each]) for each in found]


def _id_hashes(ids: pa.Array) -> np.ndarray:
    """An id that was escaped for a spreadsheet, as `export` does, is the same id."""
    return hashes(unescaped(ids))


def _matches(ids: Source, keys: np.ndarray, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
    places = positions_in(keys, _id_hashes(from_numpy(_read(ids, start, stop))))
    rows = np.flatnonzero(places >= 0)
    row_type, place_type = np.min_scalar_type(ids.n_rows), np.min_scalar_type(len(keys))
    return (start + rows).astype(row_type), places[rows].astype(place_type)


def outside_column(
    role: str, given: Any, n_rows: int, ids: tuple[str, Source] | None, reading: Reading
) -> tuple[Source, list[str]]:
    """The "truth" or "labels" of data that is stored already, and notes on them.

    An array joins by position, a table by id. A run's folder stands for its clusters.
    """
    if is_path(given):
        for inner in ("rows.zarr/cluster", "cluster"):
            if Path(given, inner, "zarr.json").is_file():
                given = Path(given, inner)
    unlabelled, notes = as_tuple(reading.unlabelled) if role == "truth" else (), []
    if unlabelled or (is_path(given) and not is_matrix(given)) or hasattr(given, "columns"):
        name, column = ids or (None, None)
        given = np.asarray(given) if isinstance(given, list) else given
        try:
            labels = open_labels(given, name, unlabelled, reading.encoding, _EXPORTED[role])
            column, notes = labels.column(n_rows, column), labels.finish(n_rows)
        except InputError as error:
            raise InputError(str(error).replace("--truth", f"--{role}")) from None
    else:
        column = open_column(given, n_rows, f"--{role}")
    if role == "truth":
        first = _read(column, 0, min(n_rows, _ROWS_A_TASK >> 4)).astype("T")
        minus_ones = np.isin(first, ["-1", "-1.0"]).sum()
        notes += minus_one_notes(minus_ones, np.isin(first, ["", "nan", "None"], invert=True).sum())
    return column, notes


def _read(column: Any, start: int, stop: int) -> np.ndarray:
    return column.read(start, stop) if isinstance(column, Stored) else np.asarray(column.array[start:stop])


def open_labels(
    source: Any, id: str | None, unlabelled: Collection[str], encoding: str, prefer: str = "label"
) -> LabelsById | LabelsByPosition:
    """A table that has the id column joins by id. An array, or a table of one column, goes by position."""
    options = ReadOptions(encoding=encoding, expected=(id,) if id else (), has_ids=bool(id))
    tables = [open_table(each, options) for each in expand([source])]
    tables = [table for table in tables if len(table.head)] or tables[:1]
    columns = [_label_columns(table, id, prefer) for table in tables]
    name = name_of(source) if is_path(source) and tables[1:] else tables[0].name

    def pairs() -> Iterator[tuple[pa.Array, pa.Array]]:
        for table, (key, fields) in zip(tables, columns, strict=True):
            for cells in BatchReader.of(table, table.batches(())):
                yield cells.text(key), cells.classes(fields, unlabelled)

    if any(key for key, _ in columns):
        return LabelsById(name, pairs)
    return LabelsByPosition(name, (classes for _, classes in pairs()))


def _label_columns(table: Table, id: str | None, prefer: str) -> tuple[Field | None, list[Field]]:
    """That of the ids, if there is one, and those of the classes."""
    fields = [each for each in table.fields if each.element is not None or _has_content(table, each)]
    is_array = all(each.kind == "matrix" for each in table.fields)
    key = table.named(id) if id and table.has_header else []
    if id and not key and not is_array and len(fields) == 2 and (not table.has_header or id.isdecimal()):
        key = fields[:1]
    if not key and not is_array and len(fields) > 1:
        remedy = f"Call its id column {id!r}" if id else "Name the data's id column with --id"
        raise InputError(f"--truth: {table.name} is a table, so its labels are joined by id. {remedy}.")
    fields = [each for each in fields if each not in key] or table.fields[-1:]
    if len(fields) > 1 and not all(_is_flag(table, each) for each in fields):
        named = [each for each in fields if each.name.casefold() in _LABEL_NAMES]
        if table.named("cluster") and table.named("distance"):  # `export` wrote it.
            named = table.named(prefer) or named
        if len(named) != 1:
            raise InputError(
                f"--truth: the labels in {table.name} could be any of {listed(column_names(fields))}. "
                "Call their column 'label', or delete the others."
            )
        fields = named
    return key[0] if key else None, fields


def _has_content(table: Table, field: Field) -> bool:
    """False for the nameless, empty column that a separator at the end of each line makes."""
    column = table.head.column(field.column)
    return bool(table.head.schema.names[field.column]) or content_of(to_text(column).to_pylist()) != "empty"


def _is_flag(table: Table, field: Field) -> bool:
    text = pc.ascii_lower(BatchReader.head(table).text(field))
    return set(text.to_pylist()) <= {"", "0", "1", "0.0", "1.0", "true", "false"}
