"""Which columns are no measurements, judged by their names and their first rows."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigclust.errors import InputError
from bigclust.ingest.readers.batch_reader import BatchReader
from bigclust.ingest.readers.cells import MISSING_WORDS, content_of, filled, is_numeric, is_text, to_text
from bigclust.ingest.readers.table import Field, Table, head_rows
from bigclust.ingest.readers.text.vectors import looks_like_vectors
from bigclust.ingest.readers.types import unix_unit

EMPTY, TIMES, UNUSABLE = "empty", "dates or times", "neither numbers nor text"
_CLASSES, ONE_HOT = "class numbers", "one-hot classes"

# These are matched against a name's words, in lower case and with spaces between them.
_NUMBERED = "coil|lot|batch|wafer|slab|serial"
_THINGS = (
    f"{_NUMBERED}|defect|part|plate|heat|order|job|camera|cam|line|machine|tool|image|frame|sample|event"
)
_ID_NAME = re.compile(
    rf"(.* )?(id|uid|guid|hash|nr|no)|id .*|{_NUMBERED}|({_THINGS}) ?(id|nr|no|num|number|code|key|#)"
)
_INDEX_NAME = re.compile(r"(.* )?(idx|row|key|seq|#)|index|number|unnamed \d+|column 1|index level \d+")
_NUMBER_NAME = re.compile(r".* (index|number)")  # as a ticket number, but also a pixel number
# A count, a distance, a duration, or anything with a unit. "ID mm" is an inner diameter.
_MEASUREMENT_NAME = re.compile(
    r"(n|num|count|(number|no|nr) of) .*|.* (per|to|in|from|since) .*|.* (mm|cm|um|μm|nm|px)"
    r"|(.* )?(exposure|integration|cycle|dwell|elapsed|process|processing|response|run|rise|decay) time( .*)?"
)
_CLASS_NAME = re.compile(
    r"((.* |defect|fault)?(labels?|class|cluster|target|category)"
    r"|(defect |fault )?(type|kind)|(defect|fault)type)"
    r"( ?(id|no|nr|num|number|code))?"
)
_TIME_NAME = re.compile(
    r"(.* )?(date|datum|day|time|datetime|timestamp|ts|epoch|when|created|seen|detected|inspected)"
    r"( .*)?|.* (at|on)"
)
_SPREADSHEET_DAYS = (3.2e4, 5.5e4)  # 1987 to 2050
_COMPACT_DATE = re.compile(r"(199|20\d)\d(0[1-9]|1[0-2])[0-3]\d(\d{6})?")  # yyyymmdd, and then hhmmss
_UNSIGNED = re.compile(r"\d+([.,]\d+)?")
_WHOLE = re.compile(r"-?\d{1,40}(\.0)?|true|false", re.IGNORECASE)
_WITH_UNIT = re.compile(r"-?\d+[.,]\d+ ?([^\W\d_][\w/^]{0,5}|°.?)")
FLAGS = {"0": 0, "1": 1, "0.0": 0, "1.0": 1, "false": 0, "true": 1}
_UNSET = [*MISSING_WORDS, *(text for text, flag in FLAGS.items() if not flag)]
_NO_COINCIDENCE = 10  # A pattern that holds for so many rows is no accident.
_NEVER_DISTINCT = 500  # So many counts or sizes hold some value twice.


def guess_context(table: Table, candidates: Sequence[Field], truth: Sequence[Field]) -> dict[Field, str]:
    """The reason for each of the candidates that is no feature."""
    reasons = {}
    for each in candidates:
        if each.element is not None and each.name in table.context:
            reasons[each] = "context in its source"
        elif each.element is None and (reason := _why_no_feature(table, each)):
            reasons[each] = reason
    classes = [*truth, *(each for each in reasons if _CLASS_NAME.fullmatch(_words(each.name)))]
    numeric = [each for each in candidates if each not in reasons]
    one_hot = _one_hot(table, numeric, [each for each in classes if reasons.get(each) != UNUSABLE])
    if len(one_hot) < len(numeric):  # Else the flags are all that there is to cluster.
        reasons |= dict.fromkeys(one_hot, ONE_HOT)
    return reasons


def find_padding(table: Table, candidates: Sequence[Field]) -> list[Field]:
    """Those with no name and no first values, like what follows a separator at the end of each line."""

    def is_blank(column: int) -> bool:
        cells = table.head.column(column)
        return cells.type == pa.string() and not any(cells.to_pylist())

    if table.has_header:
        blank = {at for at, name in enumerate(table.head.schema.names) if not name and is_blank(at)}
    else:  # One between others is a column, which a later file may fill.
        columns = range(table.head.num_columns)
        blank = {*takewhile(is_blank, columns), *takewhile(is_blank, reversed(columns))}
    return [each for each in candidates if each.column in blank]


def refuse_rounded_integers(column: str, low: int, high: int) -> None:
    if _lose_their_differences(low, high):
        raise InputError(
            f"Column {column} holds integers near {high:.1e} that differ only in their last digits, which "
            "floating point would round away. Subtract their common part, or leave the column out."
        )


def refuse_rounded_features(table: Table, features: Iterable[Field]) -> None:
    """For those that were named, and so were not judged."""
    for each in (each for each in features if each.element is None):
        kind = table.head.column(each.column).type
        if pa.types.is_integer(kind) or is_text(kind):
            whole = [int(cell) for cell in head_cells(table, each) if re.fullmatch(r"-?\d{1,40}", cell)]
            refuse_rounded_integers(repr(each.name), min(whole, default=0), max(whole, default=0))


def _lose_their_differences(low: int, high: int) -> bool:
    """Whether float64, which keeps 53 bits, would leave fewer than 11 of them for the differences."""
    return high > low and max(-low, high) > 2**53 and (high - low) * 2**42 < max(-low, high)


def looks_like_ids(table: Table, each: Field) -> bool:
    """Whether it is named as a defect's own id, and its first values all differ."""
    is_named_so = each.element is None and re.fullmatch(r"id|defect ?(id|nr|no|number)?", _words(each.name))
    return bool(is_named_so) and len(set(cells := head_cells(table, each))) == len(cells) >= _NO_COINCIDENCE


def _words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])|(?=#)", " ", name)
    return " ".join(re.findall(r"[^\W_]+|#", spaced)).casefold()


def head_cells(table: Table, each: Field) -> list[str]:
    return to_text(table.head.column(each.column)[: head_rows(table.head.num_columns)]).to_pylist()


def _why_no_feature(table: Table, each: Field) -> str | None:
    kind = table.head.column(each.column).type
    if pa.types.is_temporal(kind):
        return TIMES
    if pa.types.is_dictionary(kind) or isinstance(kind, pa.UuidType):
        return "text"
    if not (is_numeric(kind) or is_text(kind)):
        return UNUSABLE
    cells = filled(head_cells(table, each), table.cell_format.na_values)
    content = content_of(cells)
    if each.name in table.context:
        return "an index, a key or a coordinate" if content == "numbers" else "text"
    if content != "numbers":
        return None if _has_units(cells) else content  # As a feature it is refused, with its line.
    name = "" if _MEASUREMENT_NAME.fullmatch(_words(each.name)) else _words(each.name)
    if _are_times(name, cells):
        return TIMES
    if not all(map(_WHOLE.fullmatch, set(cells))):
        return None
    beside_x = name == "y" and any(other.group.casefold() == "x" for other in table.fields)
    if beside_x or _CLASS_NAME.fullmatch(name):
        return _CLASSES
    return _why_identifiers(name, [cell for cell in cells if cell[-1].isdigit()])


def _why_identifiers(name: str, cells: list[str]) -> str | None:
    if not cells:
        return None
    whole = [int(cell.removesuffix(".0")) for cell in cells]
    if len(whole) >= _NO_COINCIDENCE and all(after - before == 1 for before, after in pairwise(whole)):
        return "a row counter"
    if _ID_NAME.fullmatch(name):
        return "identifiers"
    if len(set(whole)) == len(whole):
        padded = any(re.match(r"0\d", cell) for cell in cells)
        like_serials = len(whole) >= _NEVER_DISTINCT or whole == sorted(whole) or max(whole) < 2 * min(whole)
        if padded or _INDEX_NAME.fullmatch(name) or (like_serials and _NUMBER_NAME.fullmatch(name)):
            return "identifiers"
    return "integers too long for floating point" if _lose_their_differences(min(whole), max(whole)) else None


def _has_units(cells: list[str]) -> bool:
    units = {match and match[1] for match in map(_WITH_UNIT.fullmatch, cells)}
    return len(units) == 1 and None not in units and len(set(cells)) > 3 * _NO_COINCIDENCE


def _are_times(name: str, cells: list[str]) -> bool:
    if not _UNSIGNED.fullmatch(cells[0]) or float(cells[0].replace(",", ".")) < _SPREADSHEET_DAYS[0]:
        return False  # No count of days, and nothing else that stands for a date, is smaller.
    if not all(map(_UNSIGNED.fullmatch, cells)):
        return False
    numbers = np.array([float(cell.replace(",", ".")) for cell in cells])
    if _TIME_NAME.fullmatch(name):
        return time_notation(name, numbers) is not None or all(map(_COMPACT_DATE.fullmatch, cells))
    steps = np.diff(numbers)
    return bool(unix_unit(numbers) and (steps >= 0).all() and np.count_nonzero(steps) >= _NO_COINCIDENCE)


def time_notation(name: str, numbers: np.ndarray) -> str | None:
    """The unit in which these count dates: one of a Unix time, or a spreadsheet's "days"."""
    first, last = _SPREADSHEET_DAYS
    are_days = len(numbers) and first <= numbers.min() and numbers.max() <= last
    return "days" if are_days and _TIME_NAME.fullmatch(_words(name)) else unix_unit(numbers)


def _one_hot(table: Table, numeric: Sequence[Field], classes: Sequence[Field]) -> list[Field]:
    """Flags that repeat a class column, and three or more neighbours of which each row has just one set."""
    flags: dict[Field, np.ndarray] = {}
    for each in numeric:
        if each.element is None and to_text(table.head.column(each.column)[:1])[0].as_py().lower() in FLAGS:
            values = [FLAGS.get(cell.lower()) for cell in head_cells(table, each)]
            if None not in values and len(values) >= _NO_COINCIDENCE:
                flags[each] = np.array(values, bool)
    found = _exclusive_runs(flags)
    for column in (each for each in classes if each.element is None):
        names = np.array(head_cells(table, column))
        for each, is_set in flags.items():
            if is_set.any() and not is_set.all() and (is_set == (names == names[is_set.argmax()])).all():
                found.append(each)
    return list(dict.fromkeys(found))


def _exclusive_runs(flags: Mapping[Field, np.ndarray]) -> list[Field]:
    fields, found, start = list(flags), [], 0
    while start < len(fields):
        covered, stop = flags[fields[start]].copy(), start + 1
        while stop < len(fields) and fields[stop].column == fields[stop - 1].column + 1:
            if (covered & flags[fields[stop]]).any():
                break
            covered |= flags[fields[stop]]
            stop += 1
        if stop - start >= 3 and covered.all():
            found += fields[start:stop]
        start = stop if covered.all() or not flags[fields[start]].any() else start + 1
    return found


class LateValues(Exception):
    """The `numeric` columns are features after all, and the `filled` no padding. The ingest starts again."""

    def __init__(self, numeric: list[str], filled: list[str]) -> None:
        self.numeric, self.filled = numeric, filled


@dataclass(frozen=True)
class Assumptions:
    """What was concluded from a table's first rows, and its later rows may disprove."""

    empty: tuple[str, ...] = ()  # They may yet hold numbers.
    flags: tuple[str, ...] = ()  # the columns that were taken for one-hot classes
    unset: tuple[str, ...] = ()  # those of them that held only zeros, and may count something rare
    flags_a_row: int = 0  # the most that were set together
    padding: tuple[str, ...] = ()  # They are not stored, unless they yet hold something.

    @classmethod
    def of(
        cls, table: Table, guessed: Mapping[Field, str], wanted: Collection[Field], padding: Iterable[Field]
    ) -> Self:
        """Only the `wanted` fields could become features."""
        empty, flags = ([each for each in guessed if guessed[each] == why] for why in (EMPTY, ONE_HOT))
        are_set = {each: _are_set(pa.array(head_cells(table, each))) for each in flags}
        return cls(
            tuple(each.name for each in empty if each in wanted),
            tuple(each.name for each in flags),
            tuple(each.name for each in flags if each in wanted and not are_set[each].any()),
            int(np.max(sum(are_set.values()))),
            tuple(each.name for each in padding),
        )

    def __bool__(self) -> bool:
        return bool(self.empty or self.unset or self.padding)

    def check(self, cells: BatchReader) -> None:
        """Raises `LateValues` if this batch disproves a guess."""

        def texts(names: Sequence[str]) -> dict[str, pa.Array]:
            return {name: cells.text(each) for name in names for each in cells.table.named(name)[:1]}

        late = []
        for name, text in texts(self.empty).items():
            if content_of(text.unique().to_pylist(), cells.table.cell_format.na_values) == "numbers":
                late.append(name)
            elif looks_like_vectors(text):
                raise InputError(
                    f"{name!r} in {cells.table.name} holds vectors, but none in its first rows. Put a row "
                    "that has one first, or --drop the column."
                )
        are_set = {name: _are_set(text) for name, text in texts(self.flags if self.unset else ()).items()}
        crowded = sum(are_set.values()) > self.flags_a_row
        late += [
            name
            for name, rows in are_set.items()
            if name in self.unset and 2 * (rows & crowded).sum() > rows.sum()
        ]
        used = [name for name in self.padding if any(map(cells.has_values, cells.table.named(name)[:1]))]
        if late or used:
            raise LateValues(late, used)


def _are_set(text: pa.Array) -> np.ndarray:
    return ~pc.is_in(pc.ascii_lower(text), pa.array(_UNSET)).to_numpy(zero_copy_only=False)
