"""Delimited or aligned text, compressed or not.

Python's csv module reads the first lines, and finds the line of a fault. Arrow parses the rest.
No reader guesses a type, so ids keep their zeros and a stray word cannot turn a column into text.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice, takewhile

import pyarrow as pa

from bigclust.data.source import check_width
from bigclust.errors import InputError
from bigclust.ingest.readers.cells import content_of, is_word
from bigclust.ingest.readers.table import ReadOptions, Table, batch_rows, head_rows
from bigclust.ingest.readers.text.decimals import decimal_mark
from bigclust.ingest.readers.text.header import find_heading
from bigclust.ingest.readers.text.joining import join
from bigclust.ingest.readers.text.lines import NumberedRow, Text, find_separator
from bigclust.ingest.readers.text.parsing import Parser, blank_rows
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
    decimal = "." if text.is_sheet else options.decimal or decimal_mark(name, rows, text.separator)
    columns = list(zip(*rows, strict=True)) or [()] * width
    head = pa.record_batch([pa.array(cells, pa.string()) for cells in columns], list(heading.names))
    wordy = [at for at, cells in enumerate(columns) if content_of(cells[:50]) != "numbers"]
    # Blank rows between the heading and the first values are rows too.
    above = records[heading.first_data - 1][0] if heading.first_data else 0
    skipped = next((line - 1 for line, _ in text.records() if line > above), 0)
    parser = Parser(text, skipped, width, wordy, decimal)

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
            yield from parser.batches(numbers, options.threads)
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
    # A header of numbers is told from data by the rows below it, so in each file anew.
    has_plain_header = above == skipped == 1 and width > 1 and 2 * sum(map(is_word, heading.names)) > width
    if has_plain_header and not text.rewrite and "\n".encode(text.encoding) == b"\n":
        table.join = partial(join, parser, bool(options.decimal))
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


def _without_blank_rows(batches: Iterable[pa.RecordBatch], has_ids: bool) -> Iterator[pa.RecordBatch]:
    """Without those at the end. Others go only beside ids: without, a row is known by its position."""
    waiting = 0
    for batch in filter(len, batches):
        blank = blank_rows(batch)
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
