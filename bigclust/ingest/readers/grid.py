"""Finds the table in a grid of text cells: its title, header, decimal mark and row of totals."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import pyarrow as pa

from bigclust.errors import InputError
from bigclust.ingest.cells import content_of, is_word, looks_numeric, to_text
from bigclust.ingest.table import HEAD_ROWS, ReadOptions, positions

Row = Sequence[str]

_TOTALS = re.compile(r"(grand )?(totals?|totale|sum|summe|gesamt|mean|average|合计|合計):?", re.IGNORECASE)


@dataclass(frozen=True)
class Heading:
    names: Sequence[str]
    has_header: bool
    first_data: int  # the position of the first row of data in the grid
    notes: list[str]


def usual_width(rows: Sequence[Row]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width))


def find_heading(source: str, rows: Sequence[Row], reading: ReadOptions) -> Heading:
    """`rows` are the first rows that are not blank, with trimmed cells."""
    if not rows:
        raise InputError(f"{source} is empty. Export it again.")
    width = usual_width(rows[len(rows) // 2 :])
    filled = [sum(map(bool, row)) for row in rows]
    usual_fill = sorted(filled)[len(rows) // 2]
    top = next(at for at, count in enumerate(filled) if 2 * count > usual_fill)
    body = [row for row in rows[max(top + 1, min(20, len(rows) // 2)) :][:200] if len(row) == width]
    numeric = [at for at, cells in enumerate(zip(*body, strict=True)) if content_of(cells) == "numbers"]

    def is_wordy(row: Row) -> bool:
        cells = [row[at] for at in numeric if at < len(row) and row[at]]
        return 2 * sum(map(is_word, cells)) > len(cells)

    # A fuller line of words further down is the real header, under a title or the names of groups.
    for at in range(top + 1, len(rows)):
        if is_wordy(rows[at]) and filled[at] > filled[top]:
            top = at
        elif len(rows[at]) == width and not is_wordy(rows[at]) and filled[at] >= usual_fill:
            break

    has_header = reading.header
    if has_header is None:
        has_header = (
            is_wordy(rows[top])
            or (not numeric and any(map(is_word, rows[top])))
            or not {name.casefold() for name in reading.expected if is_word(name)}.isdisjoint(
                cell.casefold() for cell in rows[top]
            )
            or _has_numbered_header(source, rows[top], body, numeric)
        )
    if not has_header:
        top = next((at for at in range(top) if any(map(looks_numeric, rows[at]))), top)
    notes = [f"{source}: passed over {top} line(s) of title, from {rows[0][0][:40]!r}."] if top else []
    if not has_header:
        return Heading(positions(width), False, top, notes)

    if any(len(row) == len(rows[top]) for row in rows[top + 1 :]):
        return Heading(rows[top], True, top + 1, notes)
    # A separator at the end of the header alone, or of every line but the header, does no harm.
    names = [*rows[top], *[""] * width][:width]
    if any(rows[top][width:]) or any(any(row[len(rows[top]) :]) for row in body):
        raise InputError(
            f"The header of {source} has {len(rows[top])} names, but its lines have {width} values. "
            "Give each column a name, and put quotes around values that hold the separator."
        )
    return Heading(names, True, top + 1, notes)


def _has_numbered_header(source: str, first: Row, body: Sequence[Row], numeric: Sequence[int]) -> bool:
    """Whether the first row is like 0,1,2 or 400,410,420, as pandas and spectrometers name columns."""

    def is_numbering(row: Row) -> bool:
        cells = [row[at] for at in numeric if at < len(row) and row[at] and not is_word(row[at])]
        if len(cells) < 2 or not all(cell.isdecimal() and len(cell) < 10 for cell in cells):
            return False
        steps = {int(after) - int(before) for before, after in pairwise(cells)}
        return cells == ["0", "1"] or (len(cells) > 2 and len(steps) == 1 and min(steps) > 0)

    if not is_numbering(first) or any(map(is_numbering, body)):
        return False
    cells = [row[at] for row in body for at in numeric]
    if 2 * sum(cell.lstrip("-").isdecimal() for cell in cells) < len(cells):
        return True
    raise InputError(
        f"The first line of {source} ({', '.join(first[:4])}, ...) could be data or the columns' names. "
        "Say which with --header or --no-header."
    )


def find_decimal_mark(source: str, rows: Sequence[Row], separator: str = "") -> str:
    """The mark that most numbers use. One like 1,234 has no vote, since it could be a thousand and more."""
    marked = [cell for row in rows for cell in row if "," in cell or "." in cell]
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


def as_batch(names: Sequence[str], rows: Sequence[Row]) -> pa.RecordBatch:
    columns = zip(*rows, strict=True) if rows else [()] * len(names)
    return pa.RecordBatch.from_arrays([pa.array(cells, pa.string()) for cells in columns], list(names))


def refuse_totals(source: str, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Pass the batches on, and fail if they end in a row of totals, which would be a cluster of its own."""
    last = None
    for batch in batches:
        last = batch if len(batch) else last
        yield batch
    if last is None or last.num_columns == 1:
        return
    for column in last.columns:
        *others, cell = to_text(column[-HEAD_ROWS:]).to_pylist()
        if _TOTALS.fullmatch(cell) and cell not in others:
            raise InputError(f"The last row of {source} is a summary ({cell!r}), not a defect. Delete it.")
        if cell:
            return
