"""Delimited text, gzipped or not.

Python's csv module reads the first lines, and finds the line of a fault. Arrow streams the rest.
No reader guesses a type, so ids keep their zeros and a stray word cannot turn a column into text.
"""

from __future__ import annotations

import codecs
import csv
import gzip
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bigclust.data.feature_store import check_width
from bigclust.errors import InputError
from bigclust.ingest.cells import content_of, is_text, looks_numeric, to_text
from bigclust.ingest.readers.grid import as_batch, find_decimal_mark, find_heading, refuse_totals, usual_width
from bigclust.ingest.table import ReadOptions, Table, fields_of, head_rows

SEPARATORS = "\t;|,"
BLOCK_BYTES = 2 << 20


@dataclass(frozen=True)
class _Text:
    path: Path
    gzipped: bool
    encoding: str
    separator: str = ","
    quoted_lines: bool = False  # a spreadsheet took each line for one cell, and saved it in quotes

    def records(self) -> Iterator[tuple[int, list[str]]]:
        """The first line and the trimmed cells of each record that is not blank."""
        encoding = "utf-8-sig" if codecs.lookup(self.encoding).name == "utf-8" else self.encoding
        with (gzip.open if self.gzipped else open)(self.path, "rt", encoding=encoding, newline="") as file:
            lines = (line.replace('"', "") for line in file) if self.quoted_lines else file
            reader, line = csv.reader(lines, delimiter=self.separator), 1
            try:
                for record in reader:
                    if any(cells := [cell.strip() for cell in record]):
                        yield line, cells
                    line = reader.line_num + 1
            except UnicodeError:
                raise InputError(
                    f"{self.path} is not {self.encoding} text. Save it as UTF-8, or name its encoding, "
                    "as in --encoding cp1252 or --encoding utf-16."
                ) from None
            except csv.Error as error:
                raise csv.Error(f"line {line:,} may open a quote that is never closed ({error})") from None

    def first_rows(self) -> list[list[str]]:
        return [cells for _, cells in islice(self.records(), 30)]


def open_delimited(path: Path, reading: ReadOptions, gzipped: bool) -> Table:
    text = _find_separator(_Text(path, gzipped, reading.encoding))
    width = max(map(len, text.first_rows()), default=1)
    check_width(width)
    records = list(islice(text.records(), head_rows(width)))
    heading = find_heading(str(path), [cells for _, cells in records], reading)
    data, width = records[heading.first_data :], len(heading.names)
    _check_records(text, iter(data), width)
    rows = [cells for _, cells in data]
    if text.separator == " " and not all(all(cells[:-1]) for cells in rows):
        raise InputError(f"{path} lines its columns up with spaces. Export it with commas or tabs.")
    decimal = reading.decimal or find_decimal_mark(str(path), rows, text.separator)
    head = as_batch(heading.names, rows)
    wordy = [at for at, cells in enumerate(zip(*rows, strict=True)) if content_of(cells[:50]) != "numbers"]

    def data_records() -> Iterator[tuple[int, list[str]]]:
        return islice(text.records(), heading.first_data, None)

    def batches(numbers: Collection[int]) -> Iterator[pa.RecordBatch]:
        if not data:
            return
        stream, done = partial(_stream, text, data[0][0] - 1, width, wordy, decimal), 0
        # Parsing in the reader is faster. At the first cell that it refuses, the rest is read as text.
        with suppress(pa.ArrowInvalid, UnicodeError):
            for batch in stream(numbers):
                done += len(batch)
                yield batch
            return
        try:
            for batch in stream(()):
                yield batch[min(done, len(batch)) :]
                done = max(0, done - len(batch))
        except (pa.ArrowInvalid, UnicodeError):
            _check_records(text, data_records(), width)
            raise

    return Table(
        str(path),
        fields_of(head),
        head,
        lambda numbers: refuse_totals(str(path), batches(numbers)),
        locate=lambda row: f"line {next(islice(data_records(), row, None))[0]:,}",
        has_header=heading.has_header,
        decimal=decimal,
        notes=heading.notes,
    )


def _find_separator(text: _Text) -> _Text:
    """The separator that gives the most numbers, then the most even rows; failing all, a space or none."""
    for separators, quoted_lines in [(SEPARATORS, False), (SEPARATORS, True), (" ", False)]:
        scores = {}
        for separator in separators:
            candidate = replace(text, separator=separator, quoted_lines=quoted_lines)
            with suppress(csv.Error):
                rows = candidate.first_rows()
                if rows and (width := usual_width(rows[len(rows) // 2 :])) > 1:
                    numbers = sum(looks_numeric(cell) for row in rows for cell in row[:100])
                    scores[candidate] = (numbers, sum(len(row) == width for row in rows))
        if scores and not quoted_lines:
            return max(scores, key=scores.__getitem__)
        if scores:
            lines = [cells[0] for cells in text.first_rows()]
            if not any('"' in line or "\n" in line for line in lines) and content_of(lines) != "numbers":
                return max(scores, key=scores.__getitem__)
            if content_of(lines) != "numbers":
                raise InputError(f"{text.path} has whole lines inside quotes. Save it again without them.")
    return text


def _check_records(text: _Text, records: Iterator[tuple[int, list[str]]], width: int) -> None:
    for line, cells in records:
        if any("\n" in cell and cell.count(text.separator) >= max(width - 1, 1) for cell in cells):
            raise InputError(
                f"{text.path}, line {line:,}: a quote is not closed, and takes in the lines after it. "
                "Close or delete it."
            )
        if len(cells) != width:
            raise InputError(
                f"{text.path}, line {line:,} has {len(cells)} value(s), from {cells[0][:40]!r}, and the "
                f"others have {width}. Complete or delete it, or quote values that hold {text.separator!r}."
            )


def _stream(
    text: _Text, skip_lines: int, width: int, wordy: list[int], decimal: str, numbers: Collection[int]
) -> Iterator[pa.RecordBatch]:
    names = [str(at) for at in range(width)]
    numbers = () if text.quoted_lines else numbers
    filler = f'{text.separator}" \t\xa0'
    read = pyarrow.csv.ReadOptions(
        use_threads=False,
        block_size=BLOCK_BYTES * min(8, 1 + width // 250),
        skip_rows=skip_lines,
        column_names=names,
        encoding=text.encoding,
    )
    parse = pyarrow.csv.ParseOptions(
        delimiter=text.separator,
        quote_char=False if text.quoted_lines else '"',
        newlines_in_values=True,
        invalid_row_handler=lambda row: "error" if row.text.strip(filler) else "skip",
    )
    convert = pyarrow.csv.ConvertOptions(
        column_types={name: pa.float64() if at in numbers else pa.string() for at, name in enumerate(names)},
        null_values=[""],
        strings_can_be_null=True,
        decimal_point=decimal,
    )
    with pa.input_stream(text.path, compression="gzip" if text.gzipped else None) as file:
        for batch in pyarrow.csv.open_csv(file, read, parse, convert):
            if text.quoted_lines:
                batch = pa.record_batch([pc.ascii_trim(column, '"') for column in batch.columns], names)
            for at in set(wordy).difference(numbers):
                _refuse_swallowed_lines(batch.column(at), text.separator, width)
            yield _without_blank_rows(batch)


def _refuse_swallowed_lines(cells: pa.Array, separator: str, width: int) -> None:
    if b"\n" not in bytes(cells.buffers()[2] or b""):
        return
    multiline = cells.filter(pc.match_substring(cells, "\n"))
    if (pc.max(pc.count_substring(multiline, separator)).as_py() or 0) >= max(width - 1, 1):
        raise pa.ArrowInvalid("a quote is not closed")


def _without_blank_rows(batch: pa.RecordBatch) -> pa.RecordBatch:
    blank = pa.scalar(True)
    # Numbers first: they settle it without a look at any text.
    for column in sorted(batch.columns, key=lambda column: is_text(column.type)):
        blank = pc.and_(blank, pc.equal(to_text(column), "") if is_text(column.type) else column.is_null())
        if not blank.true_count:
            return batch
    return batch.filter(pc.invert(blank))
