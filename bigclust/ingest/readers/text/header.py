"""Finds where the data begins in a grid of text cells: below any title, header, rule and row of units."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bigclust.errors import InputError
from bigclust.ingest.readers.cells import content_of, is_word, looks_numeric
from bigclust.ingest.readers.table import ReadOptions, positions
from bigclust.ingest.readers.text.vectors import length_of_vector

Row = Sequence[str]

_UNIT = re.compile(
    r"\[.*\]|\(.*\)|units?|[nµμumckM]?(m|s|g|V|A|W|N|Pa|Hz|rad)(\^?[23²³])?(/\w{1,3})?|px[2²]?|pixels?|"
    r"inch(es)?|in|mils?|°[CF]?|deg(rees?|C)?|K|dB|%|ppm|a\.?u\.?|counts?|DN|h|min|sec"
)
_DIGIT = re.compile(r"\d")
_FEWEST_ROWS_FOR_A_RANGE = 10  # Fewer say little about which values are unusual.
_FEWEST_ROWS_TO_STAND_OUT = 50  # Then a first row of data does so by chance in under 1 file of 100.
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
    return not "".join(row).strip("-=+:| ") and any("---" in cell or "===" in cell for cell in row)


def find_heading(source: str, rows: Sequence[Row], options: ReadOptions, is_drawn: bool) -> Heading:
    """`rows` are the first filled ones, trimmed. A table that `is_drawn` has bars or aligned columns."""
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
        full = [row for row in rows[top + 1 :] if len(row) == width]
        has_header = (
            is_wordy(rows[top])
            or (not numeric and any(map(is_word, rows[top])) and not any(map(length_of_vector, rows[top])))
            or not {name.casefold() for name in options.expected if is_word(name)}.isdisjoint(
                cell.casefold() for cell in rows[top]
            )
            or _has_numbered_header(source, rows[top], body, numeric)
            or _has_measured_header(source, rows[top], full, numeric, options.expected)
        )
    if not has_header:
        top = next((at for at in range(top) if not is_comment[at] and is_like_data(rows[at])), top)
    notes = [f"{source}: passed over {top} line(s) of title, from {rows[0][0][:40]!r}."] if top else []
    if not has_header:
        return Heading(positions(width), False, top, notes)

    first_data = top + 1
    if is_units(below) or _is_underlined(source, rows[top:], is_drawn, options):
        first_data, what = top + 2, "units" if is_units(below) else "dashes"
        notes.append(
            f"{source}: passed over a row of {what} ({', '.join((over_numbers(below) or below)[:4])})."
        )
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


def _is_underlined(source: str, rows: Sequence[Row], is_drawn: bool, options: ReadOptions) -> bool:
    """Whether dashes follow the header as a rule or for "no unit". Missing values must keep their row."""
    header, *below = rows
    if not below or not (marks := set(below[0]) - {""}) <= {"-", "--", "---"}:
        return bool(below) and is_ruler(below[0])
    # Beside ids no row is known by its number. Missing values are all written alike.
    if options.has_ids or len(marks) > 1:
        return True
    if any(marks.intersection(row) for row in below[1:]) or (marks <= {*options.na_values} and not is_drawn):
        return False
    if marks == {"-"}:  # Who writes a dash for a missing value writes it in every column.
        return "" in below[0][:-1]
    if is_drawn or list(map(len, header)) == list(map(len, below[0])):
        return True
    raise InputError(
        f"The dashes under the header of {source} could be a rule, or a defect whose values are missing. "
        f"Delete that line, or give --na-values={min(marks)}."
    )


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


def _has_measured_header(
    source: str, first: Row, body: Sequence[Row], numeric: Sequence[int], expected: Sequence[str]
) -> bool:
    """Whether the first row is wavelengths, depths or the like: numbers in order, unlike those below them."""
    columns = [at for at in numeric[:200] if at < len(first) and looks_numeric(first[at])]
    body = body[:500]
    if columns and _counts_up([row[columns[0]] for row in (first, *body)]):
        del columns[0]  # A row's number is lowest in the first row, which alone would seem to be in order.
    if len(body) < 2 or len(columns) < 2:
        return False
    names, *values = np.array([[_as_float(row[at]) for at in columns] for row in (first, *body)])
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    is_outside = (names < 2 * low - high) | (names > 2 * high - low)
    is_far = len(body) >= _FEWEST_ROWS_FOR_A_RANGE and is_outside.mean() > 0.5
    # Like "sample" over S1, S2 and so on.
    is_labelled = any(
        is_word(cell) and not _DIGIT.search(cell) and all(_DIGIT.search(row[at]) for row in body)
        for at, cell in enumerate(first[: min(3, len(body[0]))])
    )
    is_alone = not any(map(_is_sorted, values)) or (_is_even(names) and not any(map(_is_even, values)))
    if len(columns) >= _FEWEST_SORTED_NAMES and _is_sorted(names) and (is_far or is_labelled or is_alone):
        return True
    if is_far and (is_labelled or not first[0]):
        return True
    # Few numbers are in order by chance, but then so are other rows, and with such steps and digits too.
    digits, *others = (
        max(len(row[at].replace(",", ".").partition(".")[2]) for at in columns) for row in (first, *body)
    )
    stands_out = len(body) >= _FEWEST_ROWS_TO_STAND_OUT and (is_alone or digits < min(others))
    if expected and set(expected).isdisjoint(first):  # The user or the earlier data goes by positions.
        stands_out = False
    if (is_far or (_is_sorted(names) and (is_labelled or stands_out))) and len(set(names)) == len(names):
        raise _undecided(source, first)
    return False


def _counts_up(cells: Sequence[str]) -> bool:
    return len(cells) > _FEWEST_ROWS_FOR_A_RANGE and bool((np.diff([*map(_as_float, cells)]) > 0).all())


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
