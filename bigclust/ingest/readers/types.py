"""The types of context columns. A column gets the narrowest that loses nothing, and widens when it must."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigclust.data.feature_store import TEXT, ColumnType
from bigclust.ingest.readers.cells import BadCell, is_text, to_numbers, to_text, with_nulls

WHOLE, REAL = ColumnType("int64"), ColumnType("float64")

_DAYS = ("%d.%m.%Y", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d-%b-%Y", "%d %b %Y")
_CLOCKS = (" %H:%M:%S", " %H:%M", "", " %I:%M:%S %p", " %I:%M %p")
_ZONE = re.compile(r":\d\d(?:\.\d+)?(Z|[+-]\d\d(?::?\d\d)?)$")
UNITS_A_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_UNIX_SECONDS = (6e8, 2.6e9)  # 1989 to 2052: a narrow span, so that few other numbers lie in it
_DAYS_BEFORE_1970 = 25569  # as spreadsheets count them
_EXACT_IN_FLOAT64 = 2.0**53


def arrow_type(kind: ColumnType) -> pa.DataType:
    if kind.time_unit:
        return pa.timestamp(kind.time_unit, kind.zone)
    return pa.string() if kind.dtype == "text" else pa.type_for_alias(kind.dtype)


def type_of(values: pa.Array) -> ColumnType:
    """Of values that `CellFormat.convert` gave."""
    if pa.types.is_timestamp(values.type):
        return ColumnType(f"datetime64[{values.type.unit}]", values.type.tz)
    return TEXT if is_text(values.type) else ColumnType(np.dtype(values.type.to_pandas_dtype()).name)


def common_type(old: ColumnType, new: ColumnType) -> ColumnType:
    if old.time_unit and new.time_unit and (old.zone is None) == (new.zone is None):
        return old if old.dtype == new.dtype else replace(old, dtype="datetime64[ns]")
    if old.time_unit or new.time_unit or TEXT in (old, new):
        return TEXT
    return old if old == new else REAL


def cast(values: pa.Array, kind: ColumnType) -> pa.Array:
    """To a type at least as wide. Raises ArrowInvalid if that would change a value."""
    if kind != TEXT:
        return values.cast(arrow_type(kind))
    if pa.types.is_timestamp(values.type):
        return pc.replace_substring_regex(to_text(values), r"\.0+($|Z|[+-])", r"\1")
    return values.cast(pa.string()).fill_null("") if is_text(values.type) else to_text(values)


def from_numpy(values: np.ndarray, kind: ColumnType = TEXT) -> pa.Array:
    """Stored values, with their gaps as nulls."""
    if kind.time_unit:
        return pa.array(values.view(kind.dtype), from_pandas=True).cast(arrow_type(kind))
    return pa.array(values.astype(object) if kind == TEXT else values, arrow_type(kind), from_pandas=True)


def unix_unit(numbers: np.ndarray) -> str | None:
    """The unit in which all these numbers are recent times since 1970, if there is one."""
    low, high = _UNIX_SECONDS
    for unit, size in UNITS_A_SECOND.items():
        if len(numbers) and low * size <= numbers.min() and numbers.max() <= high * size:
            return unit
    return None


@dataclass(frozen=True)
class CellFormat:
    """How one table writes its numbers and its missing values."""

    decimal: str = "."
    na_values: Collection[str] = ()

    @property
    def na_numbers(self) -> list[float]:
        """The numbers among the `na_values`, each also as float32 holds it."""
        numbers = []
        for value in self.na_values:
            with suppress(ValueError), np.errstate(over="ignore"):
                number = float(value.replace(self.decimal, "."))
                numbers += [number, float(np.float32(number))]
        return numbers

    def infer(self, head: pa.Array, later: Iterable[pa.Array] = (), measured: bool = False) -> ColumnType:
        """The type of a column, from its first rows. Later ones are read only to tell days from months.

        Unless the column is `measured`, a text like 1.4310 is a code, whose last zero matters.
        """
        if not is_text(head.type):
            return type_of(self._typed(head))
        text = self._filled(head).drop_null()
        if not len(text):
            return REAL if measured else TEXT
        for kind in (WHOLE, REAL):
            if (numbers := self.exactly(head, kind)) is not None:
                plain = pc.replace_substring_regex(pc.replace_substring(text, ",", "."), r"\.0$", "")
                return kind if measured or plain.equals(to_text(numbers.drop_null())) else TEXT
        zone = _ZONE.search(text[0].as_py())
        iso = ColumnType("datetime64[us]", zone and _zone_name(zone[1]))
        if self.exactly(head, iso) is not None:
            return iso
        notations = self.day_notations(head)
        for values in later if len(notations) > 1 else ():
            if len(notations := self.day_notations(values, notations)) < 2:
                break
        return ColumnType("datetime64[us]", None, notations[0]) if len(notations) == 1 else TEXT

    def day_notations(self, values: pa.Array, among: Iterable[str] = _DAYS) -> list[str]:
        text = self._filled(values)
        first = text.drop_null()[:1]
        return [day for day in among if all(_strptime(some, day) is not None for some in (first, text))]

    def convert(self, values: pa.Array, kind: ColumnType) -> pa.Array:
        """The values in this type or, if it cannot hold them all, in a wider one."""
        for each in (WHOLE, REAL) if kind == WHOLE else (kind,):
            if (converted := self.exactly(values, each)) is not None:
                return converted
        return to_text(values)

    def exactly(self, values: pa.Array, kind: ColumnType) -> pa.Array | None:
        """None if a value is not of this type. Times may come in a finer unit."""
        if kind == TEXT:
            return None
        values = self._filled(values) if is_text(values.type) else self._typed(values)
        with suppress(pa.ArrowInvalid, BadCell):
            return self._times(values, kind) if kind.time_unit else self._numbers(values, kind)
        return None

    def _numbers(self, values: pa.Array, kind: ColumnType) -> pa.Array | None:
        if pa.types.is_timestamp(values.type) or (kind == WHOLE and values.null_count):
            return None
        if not is_text(values.type):
            narrows = kind.dtype == "float32" and values.type != pa.float32()
            return values.cast(arrow_type(REAL if narrows else kind))
        if kind == WHOLE:
            whole = values.cast(pa.int64())
            return whole if whole.cast(pa.string()).equals(values) else None
        # Leading zeros, words like "true" and digits that a float would round make a code, not a number.
        if pc.match_substring_regex(values, r"^(\+?0\d|[tTfF]|-?\d{16,}$)").true_count:
            return None
        return pa.array(to_numbers(values, self.decimal), from_pandas=True)

    def _times(self, values: pa.Array, kind: ColumnType) -> pa.Array | None:
        if pa.types.is_timestamp(values.type):
            return values if common_type(kind, type_of(values)).time_unit else None
        with suppress(BadCell):  # A later file may write them as text.
            if kind.notation == "days":  # to the second, since a spreadsheet exports few decimals
                seconds = np.rint((to_numbers(values, self.decimal) - _DAYS_BEFORE_1970) * 86400)
                return _from_seconds(seconds, kind)
            if kind.notation in UNITS_A_SECOND:
                return _from_seconds(to_numbers(values, self.decimal) / UNITS_A_SECOND[kind.notation], kind)
        if not is_text(values.type):
            return None
        if kind.notation in _DAYS and (times := _strptime(values, kind.notation)) is not None:
            return times
        try:
            return values.cast(arrow_type(kind))
        except pa.ArrowInvalid:
            return values.cast(pa.timestamp("ns", kind.zone))

    def _filled(self, values: pa.Array) -> pa.Array:
        return with_nulls(to_text(values), self.na_values)

    def _typed(self, values: pa.Array) -> pa.Array:
        """A typed source's values in the nearest of our types."""
        kind = values.type
        if pa.types.is_dictionary(kind):
            return self._typed(values.dictionary_decode())
        if pa.types.is_timestamp(kind):
            return values.cast(pa.timestamp("ns" if kind.unit == "ns" else "us", kind.tz))
        if pa.types.is_date(kind):
            return values.cast(pa.timestamp("us"))
        if pa.types.is_floating(kind):
            return values.cast(pa.float32()) if kind.bit_width < 64 else values
        if pa.types.is_integer(kind) or pa.types.is_decimal(kind):
            with suppress(pa.ArrowInvalid):
                return values.cast(pa.int64())
            if pa.types.is_decimal(kind) and 10**kind.precision < _EXACT_IN_FLOAT64:
                return values.cast(pa.string()).cast(pa.float64())
        return self._filled(values)


def _from_seconds(seconds: np.ndarray, kind: ColumnType) -> pa.Array:
    microseconds = pa.array(np.rint(seconds * 1e6), from_pandas=True).cast(pa.int64())
    return microseconds.cast(pa.timestamp("us", kind.zone))


def _zone_name(offset: str) -> str:
    digits = offset.replace(":", "").ljust(5, "0")
    return "UTC" if offset == "Z" or digits[1:] == "0000" else f"{digits[:3]}:{digits[3:]}"


def _strptime(text: pa.Array, day: str) -> pa.Array | None:
    """None unless every cell is a day in this notation, with or without a time of day."""
    times = pa.nulls(len(text), pa.timestamp("us"))
    for clock in _CLOCKS:
        if times.null_count > text.null_count:
            times = pc.coalesce(times, pc.strptime(text, day + clock, "us", error_is_null=True))
    has_short_years = pc.less(pc.year(times), 1000).true_count  # %Y takes 26 for the year 26.
    return None if times.null_count > text.null_count or has_short_years else times
