"""One batch's fields as numbers, text or classes, with errors that name the line."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigclust.data.feature_store import ColumnType
from bigclust.errors import InputError
from bigclust.ingest.readers.cells import (
    BadCell,
    first_fault,
    is_bytes,
    is_list,
    looks_numeric,
    to_numbers,
    to_text,
)
from bigclust.ingest.readers.table import Field, Table
from bigclust.text import listed

# "none" and "-" are not among them, since they may well be classes.
_NO_LABEL = ("nan", "NaN", "NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "\\N")


@dataclass(frozen=True)
class BatchReader:
    table: Table
    batch: pa.RecordBatch
    rows: np.ndarray  # each row's position in the table

    @classmethod
    def of(cls, table: Table, batches: Iterator[pa.RecordBatch]) -> Iterator[Self]:
        start = 0
        for batch in filter(len, batches):
            yield cls(table, batch, np.arange(start, start + len(batch)))
            start += len(batch)

    @classmethod
    def head(cls, table: Table) -> Self:
        return cls(table, table.head, np.arange(len(table.head)))

    def where(self, wanted: np.ndarray) -> Self:
        return replace(self, batch=self.batch.filter(wanted), rows=self.rows[wanted])

    def infer(self, field: Field, measured: bool) -> ColumnType:
        """The field's type by these rows. The table's others are read only to tell days from months."""
        later = (cells.values(field) for cells in self.of(self.table, self.table.batches(())))
        return self.table.cell_format.infer(self.values(field), later, measured)

    def values(self, field: Field) -> pa.Array:
        """The field in the type that it came in."""
        values = self.batch.column(field.column)
        if field.element is not None:
            numbers = self.numbers(field)
            is_whole = ((numbers == np.rint(numbers)) & (np.abs(numbers) < 2.0**63)).all()
            return pa.array(numbers.astype(np.int64) if is_whole else numbers, from_pandas=True)
        return self.text(field) if is_bytes(values.type) or is_list(values.type) else values

    def numbers(self, field: Field) -> np.ndarray:
        if field.element is not None:
            return self.vectors(field)[:, field.element]
        values, written = self.batch.column(field.column), self.table.cell_format
        if values.type.num_fields:
            raise InputError(
                f"{field.name!r} in {self.table.name} holds {values.type}, not numbers. Drop it."
            )
        try:
            return to_numbers(values, written.decimal, written.na_values)
        except BadCell as bad:
            remedy = (
                f"Export plain numbers like -1234{written.decimal}5, without thousands marks or units"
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

    def has_values(self, field: Field) -> bool:
        return any(self.text(field).unique().to_pylist())

    def classes(self, fields: Sequence[Field], unlabelled: Collection[str] = ()) -> pa.Array:
        """The class of each row, from one column or from one-hot columns."""
        if len(fields) < 2:
            text = self.text(fields[0] if fields else None)
            numbers = [each for value in unlabelled for each in (value.removesuffix(".0"), f"{value}.0")]
            na_values = self.table.cell_format.na_values
            blank = pc.is_in(text, pa.array([*na_values, *unlabelled, *numbers, *_NO_LABEL]))
            return pc.if_else(blank, "", text) if blank.true_count else text
        flags = np.nan_to_num(np.array([self.numbers(each) for each in fields], dtype=np.float64))
        wrong = ((flags != 0) & (flags != 1)).any(axis=0) | (flags.sum(axis=0) > 1)
        if wrong.any():
            row = int(wrong.argmax())
            held = [f"{each.name}={flag:g}" for each, flag in zip(fields, flags[:, row], strict=True) if flag]
            raise InputError(
                f"{self.place(row)} has {listed(held)}. One-hot --truth columns hold 0 or 1, with at most "
                "one 1 a row. Correct the row, or the choice of columns."
            )
        names = pa.array(["", *("" if each.name in unlabelled else each.name for each in fields)])
        return names.take(np.where(flags.any(axis=0), flags.argmax(axis=0) + 1, 0))

    def no_time(self, field: Field, kind: ColumnType) -> InputError:
        """For the first of the field's values that is no such time."""
        row = first_fault(self.values(field), lambda some: self.table.cell_format.exactly(some, kind))
        return InputError(
            f"{self.place(row)}: {self.text(field)[row].as_py()[:80]!r} in column {field.name!r} is not "
            f"a time like the earlier ones, {'with' if kind.zone else 'without'} a zone. Correct it, or give "
            "it to --na-values if it is unknown."
        )

    def place(self, row: int) -> str:
        return self.table.place(int(self.rows[row]))
