"""Reading the context: the columns that are kept beside the features."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from bigclust.data import files
from bigclust.data.feature_store import PICTURES, TEXT, ColumnType, Layout, Roles
from bigclust.data.locations import is_remote
from bigclust.errors import InputError
from bigclust.images.column import ImageColumn, holds_pictures
from bigclust.ingest.columns.inference import time_notation
from bigclust.ingest.readers.batch_reader import BatchReader
from bigclust.ingest.readers.cells import is_text, to_text
from bigclust.ingest.readers.table import Field, Table
from bigclust.ingest.readers.types import REAL, CellFormat, type_of
from bigclust.options import Location

_IN_A_STORE = rf"^.*/({PICTURES}/\w+\.tar/\w+)$"


def context_types(
    table: Table, fields: Sequence[Field], roles: Roles, like: Layout | None
) -> dict[str, ColumnType]:
    """Each column's type: the one that it had in the earlier run, or else that of its first rows."""
    head, cell_format = BatchReader.head(table, roles.na_values), CellFormat(table.decimal, roles.na_values)
    earlier = {name.casefold(): like.type_of(name) for name in like.kept} if like else {}
    types = {}
    for each in fields:
        measured = each.name in (roles.time, *roles.position)
        kind = TEXT if each.name == roles.image else earlier.get(each.name.casefold())
        if kind is None or (measured and kind == TEXT):
            later = (cells.values(each) for cells in _batches(table))
            kind = cell_format.infer(head.values(each), later, measured)
        if each.name == roles.time and not kind.time_unit:
            kind = _time_type(head, each, kind, cell_format)
        types[each.name] = REAL if each.name in roles.position and (kind == TEXT or kind.time_unit) else kind
    return types


def _batches(table: Table) -> Iterator[BatchReader]:
    yield from BatchReader.of(table, table.batches(()))


def _time_type(head: BatchReader, field: Field, kind: ColumnType, cell_format: CellFormat) -> ColumnType:
    """Numbers are Unix times or a spreadsheet's days if they look so, and else have a unit of their own."""
    if kind != TEXT:
        numbers = head.numbers(field)
        unit = time_notation(field.name, numbers[numbers == numbers])
        return ColumnType("datetime64[us]", None if unit == "days" else "UTC", unit) if unit else kind
    text = head.text(field)
    example = next(filter(None, text.to_pylist()), "")[:80]
    ambiguous = len(cell_format.day_notations(text)) > 1
    problem = "in which days cannot be told from months" if ambiguous else "which are not all times"
    raise InputError(
        f"--time: {field.name!r} in {head.table.name} holds values like {example!r}, {problem}. "
        "Export them like 2026-11-02 14:30:00."
    )


def find_pictures(table: Table, fields: Sequence[Field]) -> str | None:
    """The only column of images or their paths, if there is one."""
    scalars = (each for each in fields if each.element is None)
    found = {each.name for each in scalars if holds_pictures(table.head.column(each.column))}
    return found.pop() if len(found) == 1 else None


def open_pictures(
    table: Table, field: Field, store: Path, encoder: Location | None, like: Layout | None
) -> ImageColumn:
    """Paths are relative to the table's folder. Bytes are copied into the store, and named relative to it."""
    if is_remote(table.name) and not table.is_live:
        base = posixpath.dirname(table.name)
    else:
        file = Path(table.name).absolute()
        folders = file.parents if os.path.exists(file) else [Path.cwd()]  # noqa: PTH110
        base = str(_base_folder(folders, table.head.column(field.column)))
    return ImageColumn(base, store / PICTURES, PICTURES, encoder, like, table.head.column(field.column))


def _base_folder(folders: Sequence[Path], head: pa.Array) -> Path:
    """A table in many parts is a folder, so its paths may start further up."""
    first = next(filter(None, to_text(head).to_pylist()), "") if is_text(head.type) else ""
    holders = (folder for folder in folders if os.path.exists(folder / first.replace("\\", "/")))  # noqa: PTH110
    return next(holders, folders[0])


class ContextReader:
    """Gives each batch's context in the layout's types, or in wider ones where those would lose something."""

    def __init__(
        self,
        table: Table,
        layout: Layout,
        fields: Mapping[str, Field | None],
        time_is_named: bool,
        pictures: ImageColumn | None,
        store: Path,
    ) -> None:
        """If the `time_is_named`, a cell of the time column that is no time is an error."""
        self._table, self._roles, self._fields = table, layout.roles, fields
        self._time_is_named, self._pictures, self._store = time_is_named, pictures, store
        self._types = {name: layout.type_of(name) for name in fields}

    def read(self, cells: BatchReader) -> dict[str, pa.Array]:
        return {name: self._column(cells, name, field) for name, field in self._fields.items()}

    def _column(self, cells: BatchReader, name: str, field: Field | None) -> pa.Array:
        cell_format, kind = CellFormat(self._table.decimal, cells.na_values), self._types[name]
        if field is None:
            return cell_format.convert(cells.text(None), kind)
        if name == self._roles.image and self._pictures:
            pictures = cells.batch.column(field.column)
            if pictures.type != pa.string():
                return self._pictures.references(pictures)
            coded = pictures.fill_null("").dictionary_encode()  # Most are blank, or name the same few frames.
            return self._with_own_copies(self._pictures.references(coded.dictionary)).take(coded.indices)
        values = cell_format.convert(cells.values(field), kind)
        if type_of(values) != TEXT or kind == TEXT:
            return values
        if name in self._roles.position or (name == self._roles.time and not kind.time_unit):
            return pa.array(cells.numbers(field), from_pandas=True)
        if name == self._roles.time and self._time_is_named:
            raise no_time(cells, field, kind, cell_format)
        self._types[name] = TEXT
        return values

    def _with_own_copies(self, references: pa.Array) -> pa.Array:
        """Pictures that lie in another store are copied, since that may be replaced or deleted."""
        if not self._table.layout:
            return references
        held = references.filter(pc.match_substring_regex(references, _IN_A_STORE)).to_pylist()
        for archive in set(map(posixpath.dirname, held)):
            if not (copy := self._store / PICTURES / posixpath.basename(archive)).exists():
                files.write(str(copy), files.read(archive))  # Its name is a digest of its content.
        return pc.replace_substring_regex(references, _IN_A_STORE, r"\1")


def no_time(cells: BatchReader, field: Field, kind: ColumnType, cell_format: CellFormat) -> InputError:
    values, start, stop = cells.values(field), 0, len(cells.batch)
    while stop - start > 1:
        middle = (start + stop) // 2
        is_sound = cell_format.exactly(values[start:middle], kind) is not None
        start, stop = (middle, stop) if is_sound else (start, middle)
    zone = "with" if kind.zone else "without"
    return InputError(
        f"{cells.place(start)}: {cells.text(field)[start].as_py()[:80]!r} in column {field.name!r} is not a "
        f"time like the earlier ones, {zone} a zone. Correct it, or give it to --na-values if it is unknown."
    )
