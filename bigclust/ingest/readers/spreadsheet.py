"""One sheet of a workbook. A sheet has at most a million rows, and is read whole."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from bigclust.errors import InputError
from bigclust.ingest.readers.grid import as_batch, find_heading, refuse_totals
from bigclust.ingest.table import HEAD_ROWS, ReadOptions, Table, batch_rows, fields_of
from bigclust.text import listed


def open_spreadsheet(path: Path, reading: ReadOptions) -> Table:
    try:
        grid = _read_sheet(path, reading.key)
    except CalamineError as error:
        raise InputError(f"Cannot read the workbook {path}: {error}. Save it again as .xlsx.") from None
    filled = [at for at, row in enumerate(grid) if any(map(_as_text, row))]

    def text_rows(start: int, count: int) -> list[list[str]]:
        return [[_as_text(cell) for cell in grid[at]] for at in filled[start : start + count]]

    heading = find_heading(str(path), text_rows(0, HEAD_ROWS), reading)
    del filled[: heading.first_data]
    head = as_batch(heading.names, text_rows(0, HEAD_ROWS))

    def batches() -> Iterator[pa.RecordBatch]:
        step = batch_rows(8 * head.num_columns)
        for start in range(0, len(filled), step):
            yield as_batch(heading.names, text_rows(start, step))

    return Table(
        str(path),
        fields_of(head),
        head,
        lambda _: refuse_totals(str(path), batches()),
        rows=len(filled),
        locate=lambda row: f"row {filled[row] + 1:,}",
        has_header=heading.has_header,
        notes=heading.notes,
    )


def _read_sheet(path: Path, key: str | None) -> list[list]:
    with CalamineWorkbook.from_path(path) as book:
        names = book.sheet_names
        sheets = [
            book.get_sheet_by_name(name, load_merged_cells=False) for name in names if key in (None, name)
        ]
    filled = [sheet for sheet in sheets if sheet.height]
    if len(filled) > 1 or not sheets:
        raise InputError(f"{path} has the sheets {listed(names)}. Choose one of them with --key.")
    return filled[0].to_python(skip_empty_area=False) if filled else []


def _as_text(cell: object) -> str:
    """A workbook holds every number as a float, and the text of a float reads back exactly."""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell).strip()
