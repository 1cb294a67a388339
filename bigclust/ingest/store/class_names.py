"""Class names that differ only in how they are spelt."""

import re
import unicodedata
from collections.abc import Collection

import pyarrow as pa

from bigclust.errors import MAX_CLUSTERS, InputError


class ClassNames:
    """Makes 'Scratch', 'scratch.' and 'SCRATCH' one class, and '2.0' the class '2'. The first spelling stays.

    Codes of one or two characters keep their case: 'a' and 'A' may well be two classes.
    """

    def __init__(self, known: Collection[str] = ()) -> None:
        self._first = {normalised(name): name for name in known}
        self._merged: dict[str, str] = {}

    def unify(self, classes: pa.Array) -> pa.Array:
        encoded = classes.dictionary_encode()
        whole = (re.sub(r"^(-?\d+)\.0+$", r"\1", name) for name in encoded.dictionary.to_pylist())
        names = list(map(self._unify, whole))
        if len(self._first) > MAX_CLUSTERS:
            raise InputError(f"--truth has more than {MAX_CLUSTERS:,} classes. Check that it is not an id.")
        return pa.array(names, pa.string()).take(encoded.indices)

    def notes(self) -> list[str]:
        return [f"The class {typed!r} is read as {first!r}." for typed, first in self._merged.items()][:20]

    def _unify(self, name: str) -> str:
        first = self._first.setdefault(normalised(name), name)
        if first != name:
            self._merged[name] = first
        return first


def minus_one_notes(minus_ones: int, labelled: int) -> list[str]:
    """scikit-learn writes -1 for a row without a label."""
    if 2 * minus_ones <= labelled:
        return []
    return ["Most labels are -1, which is taken as a class. If it means no label, pass --unlabelled -1."]


def normalised(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".") if len(name) > 2 else name
