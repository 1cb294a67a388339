"""What a column's cells look like, and their conversion to numbers or to text."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

# Wider than what is parsed, so that a column of 1,234.5 or (12) is refused rather than passed over as text.
_LIKE_A_NUMBER = re.compile(
    r"[(\-+\u2212$€£]?"
    r"(\d{1,3}([ ,.'\xa0\u202f]\d{3})+([.,]\d+)?|(\d+([.,]\d*)?|[.,]\d+)(e[-+]?\d+)?)"
    r"\s?[)\-%€]?|[-+]?inf(inity)?|true|false",
    re.IGNORECASE,
)
_PLAIN_NUMBERS = re.compile(r"(?:-?+[0-9]{1,99}+(?:\.[0-9]{0,99}+)?+\0)++")
# How R, pandas, spreadsheets, databases, SAS, Weka and people write that a number is missing, in lower case.
MISSING_WORDS = frozenset(
    {"", "nan", "-nan", "+nan", "na", "n/a", "n.a.", "<na>", "nat", "null", "(null)", "<null>", "[null]"}
    | {"none", "nil", "missing", "undefined", "-", "--", "---", "\u2013", "\u2014", "?", ".", "\\n"}
    | {"#n/a", "#n/a n/a", "#na", "#nv", "#div/0!", "#value!", "#num!", "#null!", "#ref!", "#name?"}
    | {"1.#ind", "-1.#ind", "1.#qnan", "-1.#qnan", "nan(ind)", "-nan(ind)"}
)
_PADDING = " \t\n\r\v\f\0"  # Fixed-width exports pad with NUL.


class BadCell(Exception):
    """A cell that cannot be converted, by its position in the batch."""

    def __init__(self, row: int, value: str) -> None:
        self.row, self.value = row, value


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip("\0").strip())


def looks_numeric(cell: str) -> bool:
    return len(cell) < 400 and _LIKE_A_NUMBER.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    return cell.lower() not in MISSING_WORDS and not looks_numeric(cell)


def filled(cells: Iterable[str], na_values: Collection[str] = ()) -> list[str]:
    return [cell for cell in cells if cell.lower() not in MISSING_WORDS and cell not in na_values]


def with_nulls(text: pa.Array, na_values: Collection[str] = ()) -> pa.Array:
    """Trimmed text, with null in place of whatever stands for a missing value."""
    words = pc.is_in(pc.ascii_lower(text), pa.array(MISSING_WORDS))
    return pc.if_else(pc.or_(words, pc.is_in(text, pa.array(na_values, pa.string()))), None, text)


def content_of(cells: Sequence[str], na_values: Collection[str] = ()) -> Literal["numbers", "text", "empty"]:
    """A few words among numbers, or the same word many times, do not make a column text."""
    if not na_values and _PLAIN_NUMBERS.fullmatch("\0".join([*cells, ""])):  # the usual case, at one look
        return "numbers"
    if not (cells := filled(cells, na_values)):
        return "empty"
    distinct = set(cells)
    numbers = set(filter(looks_numeric, distinct))
    mostly = 2 * sum(cell in numbers for cell in cells) >= len(cells) or 2 * len(numbers) > len(distinct)
    return "numbers" if mostly else "text"


def is_numeric(kind: pa.DataType) -> bool:
    types = pa.types
    return (
        types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind) or types.is_decimal(kind)
    )


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view(), pa.null())


def is_bytes(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary())


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def holds_numbers(kind: pa.DataType) -> bool:
    """Whether there are numbers anywhere in this type, however deep in lists, maps or records."""
    return is_numeric(kind) or any(holds_numbers(kind.field(at).type) for at in range(kind.num_fields))


def to_numbers(values: pa.Array, decimal: str = ".", na_values: Collection[str] = ()) -> np.ndarray:
    """NaN stands for a missing value. Raises BadCell for the first cell that is not a number."""
    if pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        return values.to_numpy(zero_copy_only=False)
    if is_numeric(values.type):
        return values.cast(pa.float64()).to_numpy(zero_copy_only=False)
    if decimal == "." and is_text(values.type) and (parsed := _parse(values)) is not None:
        return parsed
    text = cleaned = with_nulls(to_text(values), na_values)
    if decimal == ",":
        # A point is then a thousands mark or a mistake, and must not parse.
        cleaned = pc.replace_substring(pc.replace_substring(text, ".", "?"), ",", ".")
    if (parsed := _parse(cleaned)) is not None:
        return parsed
    cleaned = pc.replace_substring(pc.ascii_lower(cleaned), "\u2212", "-")
    for word, digit in [("true", "1"), ("false", "0")]:
        cleaned = pc.if_else(pc.equal(cleaned, word), digit, cleaned)
    if (parsed := _parse(cleaned)) is not None:
        return parsed
    row = first_fault(cleaned, _parse)
    raise BadCell(row, text[row].as_py())


def first_fault(values: pa.Array, convert: Callable[[pa.Array], object]) -> int:
    """The first of the values for which `convert`, which takes many at once, gives None."""
    return bisect_left(range(len(values)), True, key=lambda row: convert(values[: row + 1]) is None)


def to_text(values: pa.Array) -> pa.Array:
    """Trimmed text, with "" for a missing value, whole numbers in all their digits, and composed accents."""
    if pa.types.is_dictionary(values.type):
        return to_text(values.dictionary).take(values.indices).fill_null("")
    if pa.types.is_floating(values.type):
        numbers = values.to_numpy(zero_copy_only=False)
        wide = numbers.astype(np.float64)
        whole = (np.abs(wide) < 2.0**63) & (wide == np.floor(wide))
        digits = pa.array(np.where(whole, wide, 0).astype(np.int64)).cast(pa.string())
        values = pc.if_else(whole, digits, pa.array(numbers, from_pandas=True).cast(pa.string()))
    elif isinstance(values.type, pa.BaseExtensionType):
        values = pa.array([None if value is None else str(value) for value in values.to_pylist()])
    text = values.cast(pa.string())
    text = text.fill_null("") if text.null_count else text
    if not pc.string_is_ascii(text).false_count:
        return pc.ascii_trim(text, _PADDING)
    coded = text.dictionary_encode()
    return pa.array([tidy(cell) for cell in coded.dictionary.to_pylist()], pa.string()).take(coded.indices)


def _parse(text: pa.Array) -> np.ndarray | None:
    try:
        return text.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None
