"""A table, a view or a query of PostgreSQL, SQLite or DuckDB. Each read sees one snapshot."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from bigclust.data.database import Database, quote_identifier
from bigclust.data.feature_store import Roles
from bigclust.errors import InputError
from bigclust.ingest.readers.cells import to_text
from bigclust.ingest.readers.table import (
    BATCH_BYTES,
    HEAD_ROWS,
    ReadOptions,
    Table,
    batch_rows,
    first_rows,
    in_batches,
    streamed,
)
from bigclust.ingest.sources.files import File
from bigclust.text import listed

_DUCKDB_ROWS = 8192  # a batch; its default of a million would take gigabytes with embeddings
# Stored rows that are read again at each end of the keys, to notice keys that are used again: the lowest by
# a counter that starts afresh, and the highest after the last rows were deleted.
_REREAD_ROWS = 1000

# Each table's schema and name, whether the name alone finds it, and whether it is a view or a partition.
_TABLES = {
    "postgresql": """SELECT nspname::text, relname::text, pg_table_is_visible(c.oid),
        relkind IN ('v', 'm') OR relispartition
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE relkind IN ('r', 'p', 'f', 'v', 'm') AND nspname !~ '^(pg_|information_schema$)'""",
    "sqlite": """SELECT 'main', name, 1, type = 'view' FROM sqlite_master
        WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*'""",
    "duckdb": """SELECT table_schema, table_name, table_schema = 'main', table_type = 'VIEW'
        FROM information_schema.tables""",
}
# Of a schema and a name: each key column, and whether it is in the primary key.
_KEYS = {
    "postgresql": """SELECT attname::text, contype = 'p' FROM pg_constraint
        JOIN pg_attribute ON attrelid = conrelid AND attnum = ANY(conkey)
        WHERE contype IN ('p', 'f') AND conrelid = format('%I.%I', $1::text, $2::text)::regclass""",
    "sqlite": """SELECT name, 1 FROM pragma_table_info(?2, ?1) WHERE pk
        UNION ALL SELECT "from", 0 FROM pragma_foreign_key_list(?2, ?1)""",
    "duckdb": """SELECT unnest(constraint_column_names), constraint_type = 'PRIMARY KEY'
        FROM duckdb_constraints()
        WHERE constraint_type IN ('PRIMARY KEY', 'FOREIGN KEY') AND schema_name = $1 AND table_name = $2""",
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
            name, rows = f"table {label!r} of {database.name}", quote_identifier(*table)
            keys = _fetch(cursor, _KEYS[database.kind], table)
        select = f"SELECT {_columns(database, cursor, rows)} FROM {rows}"
        head = first_rows(_batches(database, cursor, f"{select} LIMIT {HEAD_ROWS}"))

    primary = [column for column, is_primary in keys if is_primary]
    roles, skipped, notes = Roles(id=primary[0].strip() if len(primary) == 1 else None), 0, list[str]()

    def batches(_: object) -> Iterator[pa.RecordBatch]:
        nonlocal skipped
        with database.transaction() as cursor:
            condition = ""
            if is_stored := options.stored_ids.get(roles.id or ""):
                key = f"{rows}.{quote_identifier(primary[0])}"
                ids = _batches(database, cursor, f"SELECT CAST({key} AS text) FROM {rows} ORDER BY {key}")
                if skipped := max(0, _count_stored(ids, is_stored) - 2 * _REREAD_ROWS):
                    at = f"SELECT {key} FROM {rows} ORDER BY {key} LIMIT 1 OFFSET"
                    low, high = f"({at} {_REREAD_ROWS})", f"({at} {_REREAD_ROWS + skipped})"
                    condition = f" WHERE {key} < {low} OR {key} >= {high}"
                    notes[:] = [f"{name}: {skipped:,} row(s) have stored keys, and were not read again."]
            for batch in _batches(database, cursor, select + condition):
                is_typed = database.kind != "sqlite"
                if batch.schema.names != head.schema.names or (is_typed and batch.schema != head.schema):
                    raise InputError(f"The columns of {name} changed while it was read. Try again.")
                yield from in_batches([batch])

    def locate(row: int) -> str:
        return f"row {row + 1 if row < _REREAD_ROWS else skipped + row + 1:,}"

    context = frozenset(column.strip() for column, _ in keys)
    return Table(name, head, batches, None, locate, roles=roles, context=context, is_live=True, notes=notes)


def _count_stored(keys: Iterator[pa.RecordBatch], is_stored: Callable[[pa.Array], np.ndarray]) -> int:
    """Those before the first that is not stored. A row that was committed late is such a one."""
    count, has_ended = 0, False
    for batch in filter(len, keys):  # To the end, since PostgreSQL takes no other statement meanwhile.
        if not has_ended:
            held = is_stored(to_text(batch.column(0)))
            has_ended = not held.all()
            count += int(held.argmin()) if has_ended else len(held)
    return count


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
    found = _fetch(cursor, _TABLES[database.kind])
    labels = {(schema, name): name if visible else f"{schema}.{name}" for schema, name, visible, _ in found}
    if wanted is None:
        matches = [(schema, name) for schema, name, _, is_derived in found if not is_derived] or list(labels)
    else:
        spellings = {
            table: {label, ".".join(table), quote_identifier(*table)} for table, label in labels.items()
        }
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
    return ", ".join(
        quote_identifier(column.name) + ("::text" if is_raw(column) else "") for column in schema
    )


def _batches(database: Database, cursor: Any, select: str) -> Iterator[pa.RecordBatch]:
    """At least one batch, which may be empty."""
    if database.kind == "sqlite":
        return _sqlite_batches(cursor.execute(select))
    if database.kind == "duckdb":
        return streamed(cursor.sql(select).to_arrow_reader(_DUCKDB_ROWS))
    cursor.adbc_statement.set_options(**{"adbc.postgresql.batch_size_hint_bytes": str(BATCH_BYTES)})
    cursor.execute(select)
    return streamed(cursor.fetch_record_batch())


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
