"""Delimited or aligned text, compressed or not.

Python's csv module reads the first lines, and finds the line of a fault. Arrow parses the rest.
No reader guesses a type, so ids keep their zeros and a stray word cannot turn a column into text.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import islice, takewhile

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigclust.data.source import check_width
from bigclust.errors import InputError
from bigclust.ingest.readers.cells import content_of, is_text, looks_numeric, to_text
from bigclust.ingest.readers.table import ReadOptions, Table, batch_rows, head_rows
from bigclust.ingest.readers.text.header import find_heading
from bigclust.ingest.readers.text.lines import NumberedRow, Text, find_separator
from bigclust.ingest.readers.text.parsing import Parser
from bigclust.ingest.readers.text.totals import refusing_totals
from bigclust.ingest.readers.types import CellFormat
from bigclust.ingest.sources.files import File

_CLOSING = (")", "]")  # A cell that ends so is a printed vector, whose line breaks are its own.


def read(file: File, options: ReadOptions) -> Table:
    return table_of_text(find_separator(Text.of(file, options.encoding)), options)


def table_of_text(text: Text, options: ReadOptions) -> Table:
    name = str(text.file)
    width = max(map(len, text.first_rows), default=1)
    check_width(width)
    records = text.first_records(head_rows(width))
    is_drawn = text.separator == "|" or text.rewrite is not None
    heading = find_heading(name, [cells for _, cells in records], options, is_drawn)
    data, width = records[heading.first_data :], len(heading.names)
    _check_records(text, data, width)
    rows = [cells for _, cells in data]
    decimal = "." if text.is_sheet else options.decimal or _decimal_mark(name, rows, text.separator)
    columns = list(zip(*rows, strict=True)) or [()] * width
    head = pa.record_batch([pa.array(cells, pa.string()) for cells in columns], list(heading.names))
    wordy = [at for at, cells in enumerate(columns) if content_of(cells[:50]) != "numbers"]
    # Blank rows between the heading and the first values are rows too.
    above = records[heading.first_data - 1][0] if heading.first_data else 0
    skipped = next((line - 1 for line, _ in text.records() if line > above), 0)

    def data_records() -> Iterator[NumberedRow]:
        for line, cells in text.records():
            if line > above and (any(cells) or (len(cells) == width and not options.has_ids)):
                yield line, cells

    def locate(row: int) -> str:
        line, _ = next(islice(data_records(), row, None))
        if text.is_sheet:
            return f"row {sum(1 for _ in takewhile(lambda record: record[0] <= line, text.records())):,}"
        return f"line {line:,}"

    def parsed(numbers: Collection[int]) -> Iterator[pa.RecordBatch]:
        try:
            yield from Parser(text, skipped, width, wordy, decimal).batches(numbers, options.threads)
        except (pa.ArrowInvalid, UnicodeError):
            _check_records(text, data_records(), width)
            raise

    def batches(numbers: Collection[int]) -> Iterator[pa.RecordBatch]:
        rows = _without_blank_rows(parsed(numbers) if data else (), options.has_ids)
        return refusing_totals(name, rows, sorted(numbers), decimal)

    table = Table(name, head, batches, None, locate, heading.has_header, CellFormat(decimal))
    # Without a name and mostly blank, a column holds someone's sums or remarks beside the table.
    asides = frozenset(
        field.name
        for field, label, cells in zip(table.fields, heading.names, columns, strict=True)
        if not label and 0 < sum(map(bool, cells)) < len(cells) / 2
    )
    return replace(table, context=asides, notes=heading.notes)


def _check_records(text: Text, records: Iterable[NumberedRow], width: int) -> None:
    def holds_lines(cell: str) -> bool:
        return (
            "\n" in cell and cell.count(text.separator) >= max(width - 1, 1) and not cell.endswith(_CLOSING)
        )

    for line, cells in records:
        if any(map(holds_lines, cells)):
            raise InputError(
                f"{text.file}, line {line:,}: a quote is not closed, and takes in the lines after it. "
                "Close or delete it."
            )
        if len(cells) != width:
            separator = "spaces" if text.rewrite and text.separator == "\t" else repr(text.separator)
            raise InputError(
                f"{text.file}, line {line:,} has {len(cells)} value(s), from {cells[0][:40]!r}, and the "
                f"others have {width}. Complete or delete it, or quote values that hold {separator}."
            )


def _decimal_mark(source: str, rows: Iterable[list[str]], separator: str) -> str:
    """The mark that most numbers use. One like 1,234 has no vote, since it could be a thousand and more."""
    marked = [cell for row in rows for cell in row if "," in cell or "." in cell]
    if separator != ";" and "," not in "".join(marked):
        return "."
    doubtful = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
    numbers = list(filter(looks_numeric, marked[:5000]))
    votes = Counter(
        "," if cell.rfind(",") > cell.rfind(".") else "."
        for cell in numbers
        if not doubtful.fullmatch(cell) and 1 in (cell.count(","), cell.count("."))
    )
    if votes:
        return "," if votes[","] > votes["."] else "."
    for cell in filter(doubtful.fullmatch, numbers):
        if "," in cell or separator == ";":
            mark = "," if "," in cell else "."
            raise InputError(
                f"In {source}, the {mark!r} of {cell!r} could mark decimals or thousands. "
                f"Give --decimal '{mark}' if it marks decimals; else export without thousands marks."
            )
    return "."


def _without_blank_rows(batches: Iterable[pa.RecordBatch], has_ids: bool) -> Iterator[pa.RecordBatch]:
    """Without those at the end. Others go only beside ids: without, a row is known by its position."""
    waiting = 0
    for batch in filter(len, batches):
        blank = _blank_rows(batch)
        if has_ids:
            yield batch.filter(~blank) if blank.any() else batch
        elif blank.all():
            waiting += len(batch)
        else:
            step = batch_rows(batch.num_columns)
            for start in range(0, waiting, step):
                yield batch.take(pa.nulls(min(step, waiting - start), pa.int32()))
            waiting = int(blank[::-1].argmin())
            yield batch[: len(batch) - waiting]


def _blank_rows(batch: pa.RecordBatch) -> np.ndarray:
    blank = pa.scalar(True)
    # Numbers first: they settle it without a look at any text.
    for column in sorted(batch.columns, key=lambda column: is_text(column.type)):
        blank = pc.and_(blank, pc.equal(to_text(column), "") if is_text(column.type) else column.is_null())
        if not blank.true_count:
            break
    return blank.to_numpy(zero_copy_only=False)
