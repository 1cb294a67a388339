"""An Excel workbook, in which text stays text and no digit or time zone is lost."""

import tempfile
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import date
from typing import Any, BinaryIO
from zipfile import ZipFile

import pyarrow as pa

from bigclust.errors import InputError
from bigclust.writers.batches import Batches

# Excel's own limits
MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 1_048_575, 16_384, 32_767
_MOST_DIGITS, _FIRST_YEAR = 15, 1901  # Its calendar is wrong until March 1900.
_ROWS_AT_ONCE = 4096  # as Python objects
_CELLS_OF_A_BATCH = 1 << 19  # about a second's work, by which progress is shown
_REMEDY = "Write .csv or .parquet, or choose fewer rows with --where."


def write_workbook(batches: Batches, file: BinaryIO) -> int:
    import xlsxwriter

    if len(batches.schema) > _MOST_COLUMNS:
        raise InputError(f"A sheet holds {_MOST_COLUMNS:,} columns. Write .csv or .parquet.")
    # Counting takes a moment, and filling a sheet in vain takes minutes.
    if batches.n_rows > MOST_ROWS and (not batches.is_filtered or sum(batches.map(len)) > MOST_ROWS):
        raise InputError(f"There are more rows than the {MOST_ROWS:,} that a sheet holds. {_REMEDY}")
    with tempfile.TemporaryDirectory(prefix="bigclust-") as scratch:
        book = xlsxwriter.Workbook(file, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
        sheet = _Sheet(book, batches.schema)
        for table in replace(batches, most_cells=_CELLS_OF_A_BATCH):
            for batch in table.to_batches(_ROWS_AT_ONCE):
                sheet.add(batch)
        sheet.finish()
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            _close_the_archive(error.args[0])
            raise error.args[0] from None
    return sheet.n_rows


def _close_the_archive(failure: OSError) -> None:
    """XlsxWriter leaves it open on a full disk, and Python would print a traceback as it collects it."""
    for frame, _ in traceback.walk_tb(failure.__traceback__):
        for value in frame.f_locals.values():
            if isinstance(value, ZipFile):
                with suppress(OSError):
                    value.close()


class _Sheet:
    def __init__(self, book: Any, schema: pa.Schema) -> None:
        self._sheet, self._names, self.n_rows = book.add_worksheet("rows"), schema.names, 0
        self._day = book.add_format({"num_format": "yyyy-mm-dd"})
        self._time = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        self._writers = [self._writer(kind) for kind in schema.types]
        for column, field in enumerate(schema):
            width = 25 if pa.types.is_temporal(field.type) else 12  # A date that does not fit shows as ###.
            self._sheet.set_column(column, column, max(width, min(len(field.name) + 4, 40)))
            self._write_text(0, column, field.name)

    def add(self, batch: pa.RecordBatch) -> None:
        for values in zip(*map(_as_python, batch.columns), strict=True):
            self.n_rows += 1
            for column, value in enumerate(values):
                if value is not None and value != "":
                    self._writers[column](self.n_rows, column, value)

    def finish(self) -> None:
        self._sheet.freeze_panes(1, 1)
        self._sheet.autofilter(0, 0, self.n_rows, len(self._names) - 1)

    def _writer(self, kind: pa.DataType) -> Callable[[int, int, Any], object]:
        if pa.types.is_boolean(kind):
            return self._sheet.write_boolean
        if pa.types.is_integer(kind):
            return self._write_integer
        if pa.types.is_floating(kind):
            return self._write_float
        return self._write_time if pa.types.is_timestamp(kind) or pa.types.is_date(kind) else self._write_text

    def _write_text(self, row: int, column: int, value: object) -> None:
        if len(text := str(value)) > _MOST_CHARACTERS:
            raise InputError(
                f"The column {self._names[column]!r} has a text of {len(text):,} characters, and a cell "
                f"holds {_MOST_CHARACTERS:,}. {_REMEDY}"
            )
        if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for XML.
            self._sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
        else:
            self._sheet.write_string(row, column, text)

    def _write_integer(self, row: int, column: int, value: int) -> None:
        write = self._sheet.write_number if abs(value) < 10**_MOST_DIGITS else self._write_text
        write(row, column, value)

    def _write_float(self, row: int, column: int, value: float) -> None:
        if abs(value) == float("inf"):
            self._write_text(row, column, value)
        elif value == value:
            self._sheet.write_number(row, column, value)

    def _write_time(self, row: int, column: int, value: date) -> None:
        if getattr(value, "tzinfo", None) or value.year < _FIRST_YEAR:  # Excel has no zones.
            self._write_text(row, column, value.isoformat())
        else:
            self._sheet.write_datetime(row, column, value, self._day if type(value) is date else self._time)


def _as_python(values: pa.Array) -> list[Any]:
    if values.type == pa.float32():  # By its shortest digits, or 0.1 would show as 0.100000001490116.
        values = values.cast(pa.string()).cast(pa.float64())
    return values.to_pylist()
