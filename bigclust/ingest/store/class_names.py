"""Values that differ only in how they are spelt."""

import re
import unicodedata
from collections.abc import Collection, Mapping

import pyarrow as pa

from bigclust.errors import MAX_CLUSTERS, InputError

_MOST_VALUES = 200  # A column with more holds names or paths, not a few places or products.


class ClassNames:
    """Makes 'Scratch', 'scratch.' and 'SCRATCH' one class, and '2.0' the class '2'. The first spelling stays.

    Codes of one or two characters keep their case: 'a' and 'A' may well be two classes.
    """

    def __init__(self, known: Collection[str] = ()) -> None:
        self._first = {_key(name): name for name in known}
        self._merged: dict[str, str] = {}

    def unify(self, classes: pa.Array) -> pa.Array:
        encoded = classes.dictionary_encode()
        names = [
            self._unify(re.sub(r"^(-?\d+)\.0+$", r"\1", name)) for name in encoded.dictionary.to_pylist()
        ]
        if len(self._first) > MAX_CLUSTERS:
            raise InputError(f"--truth has more than {MAX_CLUSTERS:,} classes. Check that it is not an id.")
        return pa.array(names, pa.string()).take(encoded.indices)

    def notes(self) -> list[str]:
        return [f"The class {typed!r} is read as {first!r}." for typed, first in self._merged.items()][:20]

    def _unify(self, name: str) -> str:
        first = self._first.setdefault(_key(name), name)
        if first != name:
            self._merged[name] = first
        return first


def minus_one_notes(minus_ones: int, labelled: int) -> list[str]:
    """scikit-learn writes -1 for a row without a label."""
    if 2 * minus_ones <= labelled:
        return []
    return ["Most labels are -1, which is taken as a class. If it means no label, pass --unlabelled -1."]


class ContextSpellings:
    """Notices values like 'Linz' and 'LINZ' in the context. They are exported as they came, so stay apart."""

    def __init__(self) -> None:
        self._seen: dict[str, dict[str, None]] = {}

    def add(self, context: Mapping[str, pa.Array]) -> None:
        for name, values in context.items():
            if values.type == pa.string() and len(seen := self._seen.setdefault(name, {})) <= _MOST_VALUES:
                seen.update(dict.fromkeys(values.unique()[: _MOST_VALUES + 1].to_pylist()))

    def notes(self) -> list[str]:
        notes = []
        for name, seen in self._seen.items():
            first: dict[str, str] = {}
            others = [value for value in seen if first.setdefault(_key(value), value) != value]
            if others and len(seen) <= _MOST_VALUES:
                pair = f"{first[_key(others[0])][:80]!r} and {others[0][:80]!r}"
                notes.append(
                    f"{name!r} has values that differ only in spelling, such as {pair}. They are kept apart."
                )
        return notes


def _key(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".") if len(name) > 2 else name
