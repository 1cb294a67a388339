"""What every reader gives: named fields, the first rows, and a stream of Arrow batches."""

import codecs
import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigclust.data.feature_store import GroupKind, Layout, Roles
from bigclust.data.source import check_width
from bigclust.errors import InputError
from bigclust.ingest.options import FileFormat, as_tuple
from bigclust.ingest.readers.cells import is_list, is_numeric, tidy
from bigclust.ingest.readers.types import CellFormat
from bigclust.ingest.sources.files import scratch_folder
from bigclust.options import Names
from bigclust.text import listed

# The first rows tell what each column holds. Rows that are wide or large show it in fewer.
HEAD_ROWS, FEWEST_HEAD_ROWS, HEAD_CELLS, HEAD_BYTES = 1000, 30, 100_000, 32 << 20
BATCH_BYTES = 8 << 20  # large enough to hide Python's cost, while several are under way at once

Joined = tuple[pa.RecordBatch, list[int]] | None  # the rows of several files, and how many each has


@dataclass(frozen=True, kw_only=True, eq=False)
class ReadOptions(FileFormat):
    """The user's options, and what the caller knows of the table."""

    expected: tuple[str, ...] = ()  # names that the user or earlier rows gave, which mark the header
    na_values: Names = ()
    threads: int = 1
    has_ids: bool = False  # without ids a row is known by its position, so a row of blank cells must stay
    # The id column of the store that is appended to, and what tells which of some ids it holds.
    stored_ids: Mapping[str, Callable[[pa.Array], np.ndarray]] = field(default_factory=dict)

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

    def type_in(self, batch: pa.RecordBatch) -> pa.DataType:
        kind = batch.column(self.column).type
        return kind if self.element is None else kind.value_type


@dataclass
class Table:
    name: str
    head: pa.RecordBatch
    # Takes the columns that are needed only as numbers, which a reader of text may parse as it goes.
    batches: Callable[[Collection[int]], Iterator[pa.RecordBatch]]
    rows: int | None = None  # unknown for text until it is read
    locate: Callable[[int], str] = lambda row: f"row {row + 1:,}"
    has_header: bool = True
    cell_format: CellFormat = field(default_factory=CellFormat)
    fields: list[Field] = field(default_factory=list)  # by default those of the head
    roles: Roles = field(default_factory=Roles)  # as the format declares them; the user's options come first
    context: frozenset[str] = frozenset()  # what the format says is no measurement: indexes, coordinates
    is_live: bool = False  # a database: each read gives all its rows as they then are, in any order
    notes: list[str] = field(default_factory=list)
    layout: Layout | None = None  # of a feature store that is read again
    # Columns that only --where sees, and what gives the named ones for some rows.
    more_names: Sequence[str] = ()
    more: Callable[[np.ndarray, list[str]], pa.Table] | None = None
    # Reads small files at once, if all are written like this one, which is among them. See `batches`.
    join: Callable[[Sequence[Path], Collection[int]], Joined] | None = None

    def __post_init__(self) -> None:
        self.fields = self.fields or fields_of(self.head)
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

    def with_na_values(self, na_values: Collection[str]) -> Self:
        return replace(self, cell_format=replace(self.cell_format, na_values=na_values))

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

    def all_named(self, *names: str | None) -> list[Field]:
        return [each for name in names if name is not None for each in self.named(name)]

    def select(self, names: Names | None, option: str, *, globs: bool = True) -> list[Field]:
        """Each entry is a name or, failing that, a comma-separated list of names, globs and ranges."""
        found = []
        for term in self.terms(names):
            fields = self.named(term) or self._range(term)
            if not fields and set(term) & set("*?["):
                fields = self._glob(term)
                if fields and not globs:
                    continue
            found += fields or self._refuse(term, option)
        return list(dict.fromkeys(found))

    def terms(self, names: Names | None) -> list[str]:
        split = ([entry] if self.named(entry) else entry.split(",") for entry in as_tuple(names))
        return [tidy(term) for terms in split for term in terms if term.strip()]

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


def table_of(name: str, read: Callable[[], Iterable[pa.RecordBatch]], rows: int | None = None) -> Table:
    """`read` gives all the batches, at least one, each time that it is called."""
    head = first_rows(read())
    return Table(name, head, lambda _: in_batches(read()), rows, context=saved_context(head.schema))


def streamed(source: Any) -> Iterator[pa.RecordBatch]:
    """The batches of whatever offers an Arrow stream, after an empty one that shows their columns."""
    is_reader = isinstance(source, pa.RecordBatchReader)  # A driver's own keeps its kind of errors.
    with source if is_reader else pa.RecordBatchReader.from_stream(source) as reader:
        yield no_rows(reader.schema)
        yield from reader


def no_rows(schema: pa.Schema) -> pa.RecordBatch:
    check_width(len(schema))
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
    return max(FEWEST_HEAD_ROWS, min(HEAD_ROWS, HEAD_CELLS // columns))


def batch_rows(values_per_row: int) -> int:
    return max(64, min(1 << 16, BATCH_BYTES // (8 * max(values_per_row, 1))))


def _embedding_width(values: pa.Array) -> int:
    if not (is_list(values.type) and is_numeric(values.type.value_type)):
        return 0
    if pa.types.is_fixed_size_list(values.type):
        return values.type.list_size
    return next((length for length in pc.list_value_length(values).to_pylist() if length), 0)
