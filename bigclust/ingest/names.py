"""Finds columns by the names, globs and positions that users type."""

from __future__ import annotations

import difflib
import re
from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase

from bigclust.errors import InputError
from bigclust.ingest.cells import tidy
from bigclust.ingest.table import Field, Table
from bigclust.options import Names
from bigclust.text import listed


def as_tuple(names: Names | None) -> tuple[str, ...]:
    return () if names is None else (names,) if isinstance(names, str) else tuple(map(str, names))


def column_names(fields: Iterable[Field]) -> tuple[str, ...]:
    """The fields' names, with each embedding under its own name, once."""
    return tuple(dict.fromkeys(each.group if each.kind == "embedding" else each.name for each in fields))


class Finder:
    """Spaces around a name never matter. Letter case matters only where names differ in nothing else."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self._exact: dict[str, list[Field]] = defaultdict(list)
        for field in table.fields:
            self._exact[field.name].append(field)
            if field.kind == "embedding":
                self._exact[field.group].append(field)
        self._spellings: dict[str, list[str]] = defaultdict(list)
        for name in self._exact:
            self._spellings[name.casefold()].append(name)

    def named(self, name: str) -> list[Field]:
        """The field of this name, all those of an embedding, or none."""
        name = tidy(name)
        spellings = [name] if name in self._exact else self._spellings.get(name.casefold(), [])
        if len(spellings) > 1:
            raise InputError(f"{name!r} could be {listed(spellings)} in {self.table.name}. Match the case.")
        return self._exact[spellings[0]] if spellings else []

    def select(self, names: Names | None, option: str, *, globs: bool = True) -> list[Field]:
        """Each entry is a name or, failing that, a comma-separated list of names, globs and ranges."""
        found = []
        for term in self.terms(names):
            fields = self.named(term) or self._range(term)
            if not fields and self.is_glob(term):
                fields = self._glob(term)
                if fields and not globs:
                    continue
            found += fields or self._refuse(term, option)
        return list(dict.fromkeys(found))

    def terms(self, names: Names | None) -> list[str]:
        split = ([entry] if self.named(entry) else entry.split(",") for entry in as_tuple(names))
        return [tidy(term) for terms in split for term in terms if term.strip()]

    @staticmethod
    def is_glob(term: str) -> bool:
        return bool(set(term) & set("*?["))

    def _range(self, term: str) -> list[Field]:
        ends = re.fullmatch(r"(\d{1,9}) *: *(\d{1,9})", term)
        if (
            self.table.has_header
            or not ends
            or not 1 <= int(ends[1]) <= int(ends[2]) <= len(self.table.fields)
        ):
            return []
        return self.table.fields[int(ends[1]) - 1 : int(ends[2])]

    def _glob(self, term: str) -> list[Field]:
        names = column_names(self.table.fields)
        matches = [name for name in names if fnmatchcase(name.casefold(), term.casefold())]
        return [field for name in matches for field in self._exact[name]]

    def _refuse(self, term: str, option: str) -> list[Field]:
        names = column_names(self.table.fields)
        if not self.table.has_header:
            advice = (
                f"It has no header, so give positions from 1 to {len(names)}, or a range like 1:{len(names)}."
            )
        elif close := difflib.get_close_matches(term, names[:2000], n=1):
            advice = f"Did you mean {close[0]!r}?"
        else:
            advice = f"Its columns are {listed(names, 40)}."
        raise InputError(f"{option}: {self.table.name} has no column {term!r}. {advice}")
