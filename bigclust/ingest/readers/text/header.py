"""Finds the table in a grid of text cells: its title, header, decimal mark and row of totals."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigclust.errors import InputError
from bigclust.ingest.readers.cells import content_of, is_text, is_word, looks_numeric, to_text
from bigclust.ingest.readers.table import HEAD_ROWS, ReadOptions, batch_rows, positions
from bigclust.ingest.readers.text.vectors import length_of_vector

Row = Sequence[str]

_TOTALS = re.compile(r"(grand )?(totals?|totale|sum|summe|gesamt|mean|average|合计|合計):?", re.IGNORECASE)
_UNIT = re.compile(
    r"\[.*\]|\(.*\)|units?|[nµμumckM]?(m|s|g|V|A|W|N|Pa|Hz|rad)(\^?[23²³])?(/\w{1,3})?|px[2²]?|pixels?|"
    r"inch(es)?|in|mils?|°[CF]?|deg(rees?|C)?|K|dB|%|ppm|a\.?u\.?|counts?|DN|h|min|sec"
)
_DIGIT = re.compile(r"\d")
_FEWEST_ROWS_FOR_A_RANGE = 10  # Fewer say little about which values are unusual.
_FEWEST_SORTED_NAMES = 8  # Fewer numbers are in order by chance more than once in 20,000 rows.


@dataclass(frozen=True)
class Heading:
    names: Sequence[str]
    has_header: bool
    first_data: int  # the position of the first row of data in the grid
    notes: list[str]


def usual_width(rows: Sequence[Row]) -> int:
    counts = Counter(map(len, rows))
    return max(counts, key=lambda width: (counts[width], width))


def is_ruler(row: Row) -> bool:
    """Whether this is a line of dashes, as databases and Markdown print under a header."""
    return any("---" in cell or "===" in cell for cell in row) and not "".join(row).strip("-=+:| ")


def find_heading(source: str, rows: Sequence[Row], options: ReadOptions) -> Heading:
    """`rows` are the first rows that are not blank, with trimmed cells."""
    if not rows:
        raise InputError(f"{source} is empty. Export it again.")
    width = usual_width(rows[len(rows) // 2 :])
    # A header may begin with # too, and a separator at the end may make it one longer or shorter.
    is_comment = [row[0].startswith("#") and abs(len(row) - width) > 1 for row in rows]
    filled = [0 if is_ruler(row) or is_comment[at] else sum(map(bool, row)) for at, row in enumerate(rows)]
    usual_fill = sorted(filled)[len(rows) // 2]
    top = next((at for at, count in enumerate(filled) if 2 * count > usual_fill), 0)
    body = [row for row in rows[max(top + 1, min(20, len(rows) // 2)) :][:200] if len(row) == width]
    numeric = [at for at, cells in enumerate(zip(*body, strict=True)) if content_of(cells) == "numbers"]

    def over_numbers(row: Row) -> list[str]:
        return [row[at] for at in numeric if at < len(row) and row[at]]

    def is_wordy(row: Row) -> bool:
        return 2 * sum(map(is_word, over_numbers(row))) > len(over_numbers(row))

    def is_units(row: Row) -> bool:
        cells = [cell for cell in over_numbers(row) if is_word(cell)]
        has_values = any(looks_numeric(cell) and cell != "1" for cell in over_numbers(row))
        if len(row) != width or has_values or not cells:
            return False
        return row[0].casefold() in ("unit", "units") or 2 * sum(map(_is_unit, cells)) > len(cells)

    def is_pandas_header(row: Row) -> bool:
        """It names every column but the index."""
        return len(row) == width and not row[0] and len({*row}) == width

    def is_like_data(row: Row) -> bool:
        """It has a number, or else an id like those below it."""
        ids = {_DIGIT.sub("", each[0]) for each in body}
        return any(map(looks_numeric, row)) or (len(row) == width and _DIGIT.sub("", row[0]) in ids - {""})

    # A fuller line of words further down is the real header, under a title or the names of groups.
    for at in range(top + 1, len(rows)):
        if is_pandas_header(rows[top]) or (2 * filled[top] > width and is_units(rows[at])):
            break
        if filled[at] and is_wordy(rows[at]) and _fullness(rows[at]) > _fullness(rows[top]):
            top = at
        elif len(rows[at]) == width and not is_wordy(rows[at]) and filled[at] >= usual_fill:
            break

    has_header = options.header
    below = rows[top + 1] if top + 1 < len(rows) else ()
    if has_header is None:
        has_header = (
            is_wordy(rows[top])
            or (not numeric and any(map(is_word, rows[top])) and not any(map(length_of_vector, rows[top])))
            or not {name.casefold() for name in options.expected if is_word(name)}.isdisjoint(
                cell.casefold() for cell in rows[top]
            )
            or _has_numbered_header(source, rows[top], body, numeric)
            or _has_measured_header(
                source, rows[top], [row for row in rows[top + 1 :] if len(row) == width], numeric
            )
        )
    if not has_header:
        top = next((at for at in range(top) if not is_comment[at] and is_like_data(rows[at])), top)
    notes = [f"{source}: passed over {top} line(s) of title, from {rows[0][0][:40]!r}."] if top else []
    if not has_header:
        return Heading(positions(width), False, top, notes)

    first_data = top + 2 if is_ruler(below) or is_units(below) else top + 1
    if is_units(below):
        notes.append(f"{source}: passed over a row of units ({', '.join(over_numbers(below)[:4])}).")
    if any(len(row) == len(rows[top]) for row in rows[first_data:]):
        return Heading(rows[top], True, first_data, notes)
    # A separator at the end of the header alone, or of every line but the header, does no harm.
    names = [*rows[top], *[""] * width][:width]
    if any(rows[top][width:]) or any(any(row[len(rows[top]) :]) for row in body):
        raise InputError(
            f"The header of {source} has {len(rows[top])} names, but its lines have {width} values. "
            "Give each column a name, and put quotes around values that hold the separator."
        )
    return Heading(names, True, first_data, notes)


def _fullness(row: Row) -> tuple[int, int, int]:
    """The name of a group of columns is either repeated or followed by blanks, and a setting has a number."""
    return sum(map(bool, row)), len(set(row)), sum(map(is_word, row))


def _is_unit(cell: str) -> bool:
    return _UNIT.fullmatch(cell) is not None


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
    raise _undecided(source, first)


def _has_measured_header(source: str, first: Row, body: Sequence[Row], numeric: Sequence[int]) -> bool:
    """Whether the first row is wavelengths, depths or the like: numbers in order, unlike those below them."""
    columns = [at for at in numeric[:200] if at < len(first) and looks_numeric(first[at])]
    if len(body) < 2 or len(columns) < 2:
        return False
    body = body[:500]
    names, *values = np.array([[_as_float(row[at]) for at in columns] for row in (first, *body)])
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    is_outside = (names < 2 * low - high) | (names > 2 * high - low)
    is_far = len(body) >= _FEWEST_ROWS_FOR_A_RANGE and is_outside.mean() > 0.5
    # Like "sample" over S1, S2 and so on.
    is_labelled = any(
        is_word(cell) and not _DIGIT.search(cell) and all(_DIGIT.search(row[at]) for row in body)
        for at, cell in enumerate(first[: min(3, len(body[0]))])
    )
    if len(columns) >= _FEWEST_SORTED_NAMES and _is_sorted(names):
        is_alone = not any(map(_is_sorted, values)) or (_is_even(names) and not any(map(_is_even, values)))
        if is_far or is_labelled or is_alone:
            return True
    if is_far and (is_labelled or not first[0]):
        return True
    if (is_far or (is_labelled and _is_sorted(names))) and len(set(names)) == len(names):
        raise _undecided(source, first)
    return False


def _is_sorted(row: np.ndarray) -> bool:
    return bool((np.diff(row) > 0).all() or (np.diff(row) < 0).all())


def _is_even(row: np.ndarray) -> bool:
    """Whether the steps are equal, but for rounding."""
    return np.allclose(np.diff(row), np.diff(row).mean(), rtol=0.05, atol=0)


def _as_float(cell: str) -> float:
    try:
        number = float(cell.replace(",", "."))
    except ValueError:
        return np.nan
    return number if abs(number) < 1e300 else np.nan


def _undecided(source: str, first: Row) -> InputError:
    return InputError(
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


def without_blank_rows(batches: Iterable[pa.RecordBatch], has_ids: bool) -> Iterator[pa.RecordBatch]:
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
