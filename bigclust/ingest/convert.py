"""Turns one table's batches into rows of a store's layout."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigclust.data.feature_store import Layout
from bigclust.errors import InputError
from bigclust.ingest.cells import BadCell, content_of, is_list, looks_numeric, to_numbers, to_text
from bigclust.ingest.names import Finder, column_names
from bigclust.ingest.plan import dtype_of, find_features
from bigclust.ingest.table import Field, Table
from bigclust.text import listed


@dataclass
class Rows:
    features: np.ndarray
    ids: pa.Array | None
    truth: pa.Array | None
    kept: dict[str, pa.Array]


class LateNumbers(Exception):
    """Columns that were empty in their first rows hold numbers after all."""

    def __init__(self, names: list[str]) -> None:
        self.names = names


class Cells:
    """One batch's fields as numbers, text or classes, with errors that name the line."""

    def __init__(self, table: Table, batch: pa.RecordBatch, start: int, na_values: Collection[str]) -> None:
        self.table, self.batch, self.start, self.na_values = table, batch, start, na_values

    @classmethod
    def of(
        cls, table: Table, batches: Iterator[pa.RecordBatch], na_values: Collection[str] = ()
    ) -> Iterator[Cells]:
        start = 0
        for batch in filter(len, batches):
            yield cls(table, batch, start, na_values)
            start += len(batch)

    def numbers(self, field: Field) -> np.ndarray:
        if field.element is not None:
            return self.vectors(field)[:, field.element]
        values = self.batch.column(field.column)
        if values.type.num_fields:
            raise InputError(
                f"{field.name!r} in {self.table.name} holds {values.type}, not numbers. Drop it."
            )
        try:
            return to_numbers(values, self.table.decimal, self.na_values)
        except BadCell as bad:
            remedy = (
                f"Export plain numbers like -1234{self.table.decimal}5, without thousands marks or units"
                if looks_numeric(bad.value)
                else "Correct it, or give it to --na-values if it means that the value is missing"
            )
            raise InputError(
                f"{self.place(bad.row)}: {bad.value[:80]!r} in column {field.name!r} is not a number. "
                f"{remedy}. If the column is not a feature, name it in --id, --by or --drop."
            ) from None

    def vectors(self, field: Field) -> np.ndarray:
        """The whole list column that `field` is in. A null or empty list is a row of missing values."""
        lists = self.batch.column(field.column)
        width = sum(each.column == field.column for each in self.table.fields)
        lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
        if (ragged := np.flatnonzero((lengths != width) & (lengths != 0))).size:
            raise InputError(
                f"{self.place(int(ragged[0]))}: {field.group!r} has {lengths[ragged[0]]} values, and "
                f"{width} in the first rows. Make all its lists one length, or --drop the column."
            )
        values = to_numbers(lists.flatten()).reshape(-1, width)
        if len(values) == len(lists):
            return values
        padded = np.full((len(lists), width), np.nan)
        padded[lengths != 0] = values
        return padded

    def text(self, field: Field | None) -> pa.Array:
        if field is None:
            return pa.repeat("", len(self.batch))
        values = self.batch.column(field.column)
        if field.element is None and is_list(values.type):
            raise InputError(
                f"{field.name!r} in {self.table.name} holds lists, where one value a row is needed."
            )
        try:
            return to_text(values if field.element is None else pa.array(self.numbers(field)))
        except pa.ArrowInvalid:
            raise InputError(
                f"{field.name!r} in {self.table.name} holds bytes that are not UTF-8. Export it as text."
            ) from None

    def classes(self, fields: Sequence[Field]) -> pa.Array:
        """The class of each row, from one column or from one-hot columns."""
        if len(fields) < 2:
            text = self.text(fields[0] if fields else None)
            unlabelled = pc.is_in(text, pa.array([*self.na_values, "nan", "NaN"]))
            return pc.if_else(unlabelled, "", text) if unlabelled.true_count else text
        flags = np.nan_to_num(np.array([self.numbers(each) for each in fields], dtype=np.float64))
        wrong = ((flags != 0) & (flags != 1)).any(axis=0) | (flags.sum(axis=0) > 1)
        if wrong.any():
            row = int(wrong.argmax())
            held = [f"{each.name}={flag:g}" for each, flag in zip(fields, flags[:, row], strict=True) if flag]
            raise InputError(
                f"{self.place(row)} has {listed(held)}. One-hot --truth columns hold 0 or 1, with at most "
                "one 1 a row. Correct the row, or the choice of columns."
            )
        names = pa.array(["", *(each.name for each in fields)])
        return names.take(np.where(flags.any(axis=0), flags.argmax(axis=0) + 1, 0))

    def place(self, row: int) -> str:
        return self.table.place(self.start + row)


class Converter:
    """Matches a table's columns to a layout by name. Only the features and the id must be there."""

    def __init__(
        self, table: Table, layout: Layout, na_values: Collection[str], empty: Sequence[str]
    ) -> None:
        self.table, self.layout, self.na_values = table, layout, na_values
        finder, roles = Finder(table), layout.roles

        def find(name: str) -> Field | None:
            return next(iter(finder.named(name)), None)

        self.features = find_features(finder, layout.columns)
        self.id = None if roles.id is None else finder.select([roles.id], "--id")[0]
        truth = () if roles.truth_is_external else roles.truth
        self.truth = finder.select(truth, "--truth") if any(map(find, truth)) else []
        self.kept = {name: find(name) for name in layout.kept}
        self.watched = {name: each for name in empty if (each := find(name))}

        known = {*self.features, self.id, *self.truth, *self.kept.values()}
        known.update(each for name in roles.drop for each in finder.named(name))
        extra = column_names(each for each in table.fields if each not in known)
        if extra and not table.has_header:
            raise InputError(
                f"{table.name} has no header and {len(extra)} column(s) more than the earlier data, so its "
                "columns cannot be matched. Export it with the same columns."
            )
        absent = [name for name in [*truth, *layout.kept] if not find(name)]
        self.notes = list(table.notes)
        if extra:
            self.notes.append(f"{table.name}: left out {listed(extra)}, which the earlier data did not have.")
        if absent:
            self.notes.append(f"{table.name} lacks {listed(absent)}, so its rows have blanks there.")
        if (layout.dtype, dtype_of(table, self.features)) == ("float32", "float64"):
            self.notes.append(f"{table.name}: values are rounded to float32, the type of the store.")

        # The features that come from each list column, and under None those that are columns of their own.
        self._from: dict[int | None, list[int]] = defaultdict(list)
        for at, each in enumerate(self.features):
            self._from[None if each.element is None else each.column].append(at)
        self._na_numbers = []
        for value in na_values:
            with suppress(ValueError), np.errstate(over="ignore"):
                number = float(value.replace(table.decimal, "."))
                self._na_numbers += [number, float(np.float32(number))]

    def convert(self, batches: Iterator[pa.RecordBatch]) -> Iterator[Rows]:
        for cells in Cells.of(self.table, batches, self.na_values):
            if late := [name for name, each in self.watched.items() if self._has_numbers(cells.text(each))]:
                raise LateNumbers(late)
            yield Rows(
                self._matrix(cells),
                cells.text(self.id) if self.id else None,
                cells.classes(self.truth) if self.layout.roles.truth else None,
                {name: cells.text(each) for name, each in self.kept.items()},
            )

    def _has_numbers(self, text: pa.Array) -> bool:
        return content_of(text.unique().to_pylist(), self.na_values) == "numbers"

    def _matrix(self, cells: Cells) -> np.ndarray:
        matrix = np.empty((len(cells.batch), len(self.features)), self.layout.dtype)
        for column, places in self._from.items():
            fields = [self.features[at] for at in places]
            if column is None:
                values = np.array([cells.numbers(each) for each in fields], dtype=matrix.dtype).T
            else:
                values = cells.vectors(fields[0])[:, _as_index([each.element or 0 for each in fields])]
            matrix[:, _as_index(places)] = values
        if self._na_numbers:
            matrix[np.isin(matrix, self._na_numbers)] = np.nan
        return matrix


def _as_index(places: list[int]) -> slice | list[int]:
    """A slice where one will do, since it copies several times faster."""
    run = range(places[0], places[-1] + 1)
    return slice(run.start, run.stop) if places == list(run) else places
