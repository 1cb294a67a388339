"""A table, a view or a query of PostgreSQL, SQLite or DuckDB. Each read is one SELECT, so one snapshot."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from bigclust.data.database import Database, quoted
from bigclust.data.feature_store import Roles
from bigclust.errors import InputError
from bigclust.ingest.readers.table import (
    BATCH_BYTES,
    HEAD_ROWS,
    ReadOptions,
    Table,
    batch_rows,
    fields_of,
    first_rows,
    in_batches,
    no_rows,
)
from bigclust.ingest.sources.files import File
from bigclust.text import listed

_DUCKDB_ROWS = 8192  # a batch; its default of a million would take gigabytes with embeddings


@dataclass(frozen=True)
class _Catalogue:
    """The queries with which one kind of database describes itself."""

    tables: str  # schema, name, whether the name alone finds it, whether it is a view or a partition
    keys: str  # of a schema and a name: each key column, and whether it is in the primary key


_CATALOGUES = {
    "postgresql": _Catalogue(
        """SELECT nspname::text, relname::text, pg_table_is_visible(c.oid),
        relkind IN ('v', 'm') OR relispartition
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE relkind IN ('r', 'p', 'f', 'v', 'm') AND nspname !~ '^(pg_|information_schema$)'""",
        """SELECT attname::text, contype = 'p' FROM pg_constraint
        JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY(conkey)
        WHERE contype IN ('p', 'f') AND conrelid = format('%I.%I', $1::text, $2::text)::regclass""",
    ),
    "sqlite": _Catalogue(
        """SELECT 'main', name, 1, type = 'view' FROM sqlite_master
        WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'""",
        """SELECT name, 1 FROM pragma_table_info(?2, ?1) WHERE pk
        UNION ALL SELECT "from", 0 FROM pragma_foreign_key_list(?2, ?1)""",
    ),
    "duckdb": _Catalogue(
        """SELECT table_schema, table_name, table_schema = 'main', table_type = 'VIEW'
        FROM information_schema.tables""",
        """SELECT unnest(constraint_column_names), constraint_type = 'PRIMARY KEY' FROM duckdb_constraints()
        WHERE constraint_type IN ('PRIMARY KEY', 'FOREIGN KEY') AND schema_name = $1 AND table_name = $2""",
    ),
}


def read(source: Database | File, options: ReadOptions) -> Table:
    """A primary key of one column is the id. No column of a key is a feature."""
    database = source if isinstance(source, Database) else _copy_of(source)
    if options.table and options.query:
        raise InputError("Give --table or --query, not both.")
    with database.transaction() as cursor:
        if options.query:
            # Inside brackets only a SELECT is valid. A comment may end it, hence the new line.
            name, rows, keys = database.name, f"({options.query.strip().rstrip(';')}\n) AS query", []
        else:
            label, table = _find_table(database, cursor, options.table)
            name, rows = f"table {label!r} of {database.name}", quoted(*table)
            keys = _fetch(cursor, _CATALOGUES[database.kind].keys, table)
        select = f"SELECT {_columns(database, cursor, rows)} FROM {rows}"
        head = first_rows(_batches(database, cursor, f"{select} LIMIT {HEAD_ROWS}"))

    def batches(_: object) -> Iterator[pa.RecordBatch]:
        with database.transaction() as cursor:
            for batch in _batches(database, cursor, select):
                is_typed = database.kind != "sqlite"
                if batch.schema.names != head.schema.names or (is_typed and batch.schema != head.schema):
                    raise InputError(f"The columns of {name} changed while it was read. Try again.")
                yield from in_batches([batch])

    primary = [column for column, is_primary in keys if is_primary]
    roles = Roles(id=primary[0].strip() if len(primary) == 1 else None)
    context = frozenset(column.strip() for column, _ in keys)
    return Table(name, fields_of(head), head, batches, roles=roles, context=context, is_live=True)


def _copy_of(file: File) -> Database:
    """A database's file at a URL."""
    database = Database.at(file.local)
    assert database is not None
    return replace(database, name=file.name)


def _fetch(cursor: Any, query: str, parameters: Sequence[str] = ()) -> list[tuple]:
    cursor.execute(query, *([parameters] if parameters else []))
    return cursor.fetchall()


def _find_table(database: Database, cursor: Any, wanted: str | None) -> tuple[str, tuple[str, str]]:
    """The user's text is only compared with the catalogue's names, and never becomes SQL."""
    found = _fetch(cursor, _CATALOGUES[database.kind].tables)
    labels = {(schema, name): name if visible else f"{schema}.{name}" for schema, name, visible, _ in found}
    if wanted is None:
        matches = [(schema, name) for schema, name, _, is_derived in found if not is_derived] or list(labels)
    else:
        spellings = {table: {label, ".".join(table), quoted(*table)} for table, label in labels.items()}
        matches = [table for table in labels if wanted in spellings[table]] or [
            table for table in labels if wanted.casefold() in map(str.casefold, spellings[table])
        ]
    if len(matches) == 1:
        return labels[matches[0]], matches[0]
    if not labels:
        raise InputError(f"{database.name} has no tables. Check that it is the right database.")
    lacks = f"has no table {wanted!r}. It " if wanted and not matches else ""
    raise InputError(
        f"{database.name} {lacks}holds {listed(sorted(labels.values()), 40)}. Choose one with --table, or "
        "give --query."
    )


def _columns(database: Database, cursor: Any, rows: str) -> str:
    """PostgreSQL's driver gives the types that it does not know, such as pgvector's, as raw bytes."""
    if database.kind != "postgresql":
        return "*"
    schema = first_rows(_batches(database, cursor, f"SELECT * FROM {rows} LIMIT 0")).schema

    def is_raw(column: pa.Field) -> bool:
        if pa.types.is_list(column.type):
            return isinstance(column.type.value_type, pa.OpaqueType)
        return isinstance(column.type, pa.OpaqueType) and column.type.storage_type != pa.string()

    if not any(map(is_raw, schema)):
        return "*"
    return ", ".join(quoted(column.name) + ("::text" if is_raw(column) else "") for column in schema)


def _batches(database: Database, cursor: Any, select: str) -> Iterator[pa.RecordBatch]:
    """At least one batch, which may be empty."""
    if database.kind == "sqlite":
        yield from _sqlite_batches(cursor.execute(select))
        return
    if database.kind == "duckdb":
        reader = cursor.sql(select).to_arrow_reader(_DUCKDB_ROWS)
    else:
        cursor.adbc_statement.set_options(**{"adbc.postgresql.batch_size_hint_bytes": str(BATCH_BYTES)})
        cursor.execute(select)
        reader = cursor.fetch_record_batch()
    with reader:
        yield no_rows(reader.schema)
        yield from reader


def _sqlite_batches(cursor: Any) -> Iterator[pa.RecordBatch]:
    """Any cell of SQLite may have any type, so each batch has the types of its own values."""
    names = [column[0] for column in cursor.description]
    yield pa.RecordBatch.from_arrays([pa.nulls(0)] * len(names), names)
    while first := cursor.fetchone():
        # As a Python object, a number takes as much room as four in an array.
        size = sum(4 + (len(cell) // 8 if isinstance(cell, str | bytes) else 0) for cell in first)
        rows = [first, *cursor.fetchmany(batch_rows(size) - 1)]
        yield pa.RecordBatch.from_arrays([_sqlite_column(cells) for cells in zip(*rows, strict=True)], names)


def _sqlite_column(cells: Sequence[object]) -> pa.Array:
    try:
        return pa.array(cells)
    except pa.ArrowException:
        return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())
