"""What every reader gives: named fields, the first rows, and a stream of Arrow batches."""

from __future__ import annotations

import codecs
import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigclust.data.feature_store import GroupKind, Layout, Roles, check_width
from bigclust.errors import InputError
from bigclust.ingest.options import FileFormat, as_tuple
from bigclust.ingest.readers.cells import is_list, is_numeric, tidy
from bigclust.ingest.sources.files import scratch_folder
from bigclust.options import Names
from bigclust.text import listed

# The first rows tell what each column holds. Rows that are wide or large show it in fewer.
HEAD_ROWS, HEAD_CELLS, HEAD_BYTES = 1000, 100_000, 32 << 20
BATCH_BYTES = 8 << 20  # large enough to hide Python's cost, while several are under way at once


@dataclass(frozen=True, kw_only=True, eq=False)
class ReadOptions(FileFormat):
    """The user's options, and what the caller knows of the table."""

    expected: tuple[str, ...] = ()  # names that the user gave, which mark a line as the header
    has_ids: bool = False  # without ids a row is known by its position, so a row of blank cells must stay

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise InputError(f"--encoding {self.encoding!r} is unknown. Try utf-8 or cp1252.") from None


@dataclass(frozen=True)
class Field:
    """One value a row: a column of the batches, or one element of a list column."""

    name: str
    column: int
    element: int | None = None
    group: str = "scalars"
    kind: GroupKind = "scalars"


@dataclass
class Table:
    name: str
    fields: list[Field]
    head: pa.RecordBatch
    # Takes the columns that are needed only as numbers, which a reader of text may parse as it goes.
    batches: Callable[[Collection[int]], Iterator[pa.RecordBatch]]
    rows: int | None = None  # unknown for text until it is read
    locate: Callable[[int], str] = lambda row: f"row {row + 1:,}"
    has_header: bool = True
    decimal: str = "."
    roles: Roles = field(default_factory=Roles)  # as the format declares them; the user's options come first
    context: frozenset[str] = frozenset()  # what the format says is no measurement: indexes, coordinates
    is_live: bool = False  # a database: each read gives all its rows as they then are, in any order
    notes: list[str] = field(default_factory=list)
    layout: Layout | None = None  # of a feature store that is read again
    # Columns that only --where sees, and what gives the named ones for some rows.
    more_names: Sequence[str] = ()
    more: Callable[[np.ndarray, list[str]], pa.Table] | None = None

    def __post_init__(self) -> None:
        check_width(len(self.fields))
        if twice := [name for name, count in Counter(each.name for each in self.fields).items() if count > 1]:
            raise InputError(f"{self.name} has two columns named {twice[0]!r}. Rename one of them.")
        self._by_name: dict[str, list[Field]] = defaultdict(list)
        for each in self.fields:
            self._by_name[each.name].append(each)
            if each.kind == "embedding":
                self._by_name[each.group].append(each)
        self._by_folded_name: dict[str, list[str]] = defaultdict(list)
        for name in self._by_name:
            self._by_folded_name[name.casefold()].append(name)

    def place(self, row: int) -> str:
        return f"{self.name}, {self.locate(row)}"

    def named(self, name: str) -> list[Field]:
        """The field of this name, all those of an embedding, or none.

        Spaces around a name never matter. Letter case matters only where names differ in nothing else.
        """
        name = tidy(name)
        names = [name] if name in self._by_name else self._by_folded_name.get(name.casefold(), [])
        if len(names) > 1:
            raise InputError(f"{name!r} could be {listed(names)} in {self.name}. Match the case.")
        return self._by_name[names[0]] if names else []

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
        if self.has_header or not ends or not 1 <= int(ends[1]) <= int(ends[2]) <= len(self.fields):
            return []
        return self.fields[int(ends[1]) - 1 : int(ends[2])]

    def _glob(self, term: str) -> list[Field]:
        names = column_names(self.fields)
        matches = [name for name in names if fnmatchcase(name.casefold(), term.casefold())]
        return [field for name in matches for field in self._by_name[name]]

    def _refuse(self, term: str, option: str) -> list[Field]:
        names = column_names(self.fields)
        if not self.has_header:
            advice = (
                f"It has no header, so give positions from 1 to {len(names)}, or a range like 1:{len(names)}."
            )
        elif close := difflib.get_close_matches(term, names[:2000], n=1):
            advice = f"Did you mean {close[0]!r}?"
        else:
            advice = f"Its columns are {listed(names, 40)}."
        raise InputError(f"{option}: {self.name} has no column {term!r}. {advice}")


def column_names(fields: Iterable[Field]) -> tuple[str, ...]:
    """The fields' names, with each embedding under its own name, once."""
    return tuple(dict.fromkeys(each.group if each.kind == "embedding" else each.name for each in fields))


class Spool:
    """Batches of one schema, kept in a temporary file that lasts as long as this object."""

    def __init__(self, batches: Iterator[pa.RecordBatch]) -> None:
        self._path, self.rows = str(scratch_folder(self) / "rows.arrows"), 0
        first = next(batches, pa.record_batch({}))
        with pa.OSFile(self._path, "wb") as file, pa.ipc.new_stream(file, first.schema) as writer:
            for batch in filter(len, chain([first], batches)):
                writer.write_batch(batch)
                self.rows += len(batch)

    def open(self) -> pa.RecordBatchReader:
        return pa.ipc.open_stream(pa.OSFile(self._path))


def fields_of(head: pa.RecordBatch) -> list[Field]:
    """A field for each column, and for each element of a list of numbers, which is an embedding."""
    fields = []
    for column, (label, values) in enumerate(zip(head.schema.names, head.columns, strict=True)):
        name = tidy(label) or f"column {column + 1}"
        if width := _embedding_width(values):
            check_width(width)
            fields += [Field(f"{name}[{at}]", column, at, name, "embedding") for at in range(width)]
        else:
            fields.append(Field(name, column))
    return fields


def table_of(name: str, opened: Callable[[], AbstractContextManager[pa.RecordBatchReader]]) -> Table:
    """The table of an Arrow stream that can be opened again and again."""

    def batches(_: object) -> Iterator[pa.RecordBatch]:
        with opened() as reader:
            yield from in_batches(reader)

    with opened() as reader:
        schema = reader.schema
        check_width(len(schema))
        head = first_rows(chain([no_rows(schema)], reader))
    return Table(name, fields_of(head), head, batches, context=saved_context(schema))


def no_rows(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.nulls(0, column.type) for column in schema], schema=schema)


def first_rows(batches: Iterable[pa.RecordBatch]) -> pa.RecordBatch:
    """The head of these batches, of which there is at least one. It ends early where their types change."""
    taken: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        if rows and batch.schema != taken[0].schema:
            break
        batch = batch[: HEAD_ROWS - rows]
        taken = [*taken, batch] if rows else [batch]
        rows, size = rows + len(batch), size + batch.nbytes
        if rows == HEAD_ROWS or size > HEAD_BYTES:
            break
    return pa.concat_batches(taken) if len(taken) > 1 else taken[0]


def in_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The same rows, in batches that are not much larger than BATCH_BYTES once they are floats."""
    for batch in filter(len, batches):
        step = batch_rows(max(batch.num_columns, batch.nbytes // len(batch) // 8))
        yield from (batch[start : start + step] for start in range(0, len(batch), step))


def saved_context(schema: pa.Schema) -> frozenset[str]:
    """The columns that pandas or Dask saved as an index or as categories."""
    saved = schema.pandas_metadata or {}
    indexes = [name for name in saved.get("index_columns", ()) if isinstance(name, str)]
    columns = saved.get("columns", ())
    categories = [str(each["name"]) for each in columns if each.get("pandas_type") == "categorical"]
    return frozenset(map(tidy, [*indexes, *categories]))


def positions(width: int) -> Sequence[str]:
    """The names of columns that have none."""
    check_width(width)
    return [str(position + 1) for position in range(width)]


def head_rows(columns: int) -> int:
    """How many rows are looked at to tell what the columns hold."""
    return max(30, min(HEAD_ROWS, HEAD_CELLS // columns))


def batch_rows(values_per_row: int) -> int:
    return max(64, min(1 << 16, BATCH_BYTES // (8 * max(values_per_row, 1))))


def _embedding_width(values: pa.Array) -> int:
    if not (is_list(values.type) and is_numeric(values.type.value_type)):
        return 0
    if pa.types.is_fixed_size_list(values.type):
        return values.type.list_size
    return next((length for length in pc.list_value_length(values).to_pylist() if length), 0)
