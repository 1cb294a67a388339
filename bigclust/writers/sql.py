"""A table of PostgreSQL, SQLite or DuckDB, written in one transaction."""

import tempfile
import uuid
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bigclust.data import files
from bigclust.data.database import Database, Kind, quote_identifier
from bigclust.errors import InputError
from bigclust.ingest.readers.cells import to_text
from bigclust.text import listed
from bigclust.writers.append import BATCH_COLUMN, FINGERPRINT_COLUMN, Append, OpenTable
from bigclust.writers.batches import Batches
from bigclust.writers.single_file import beside

_LONGEST_NAME = 63  # bytes; PostgreSQL would cut a longer one short, and so name another table
_ROWS_AT_ONCE = 16_384  # as Python objects
_ROWS_IN_A_MESSAGE = 4096  # It fits a socket's buffer, so the server loads one while the next is encoded.
_ADDED_LATER = ["label", "predicted_class", "confidence", "seriousness", "new_group"]
_ADDED_LATER += [FINGERPRINT_COLUMN, BATCH_COLUMN]
_KINDS = ("postgresql", "duckdb", "sqlite")
# As each catalogue spells them. SQLite has no type for times, and its functions read ISO 8601 text.
_TYPES = {
    pa.string(): ("text", "VARCHAR", "TEXT"),
    pa.bool_(): ("boolean", "BOOLEAN", "BOOLEAN"),
    pa.int32(): ("integer", "INTEGER", "INTEGER"),
    pa.int64(): ("bigint", "BIGINT", "INTEGER"),
    pa.float32(): ("real", "FLOAT", "REAL"),
    pa.float64(): ("double precision", "DOUBLE", "REAL"),
    pa.date32(): ("date", "DATE", "TEXT"),
    pa.timestamp("us"): ("timestamp without time zone", "TIMESTAMP", "TEXT"),
    pa.timestamp("us", "UTC"): ("timestamp with time zone", "TIMESTAMP WITH TIME ZONE", "TEXT"),
}
_COLUMNS_OF_A_TABLE = {
    "postgresql": """SELECT attname::text, format_type(atttypid, atttypmod) FROM pg_attribute
        WHERE attrelid = to_regclass(format('%I.%I', $1::text, $2::text)) AND attnum > 0 AND NOT attisdropped
        ORDER BY attnum""",
    "duckdb": """SELECT column_name, data_type FROM information_schema.columns
        WHERE lower(table_schema) = lower($1) AND lower(table_name) = lower($2) ORDER BY ordinal_position""",
    "sqlite": "SELECT name, type FROM pragma_table_info(?2, ?1) ORDER BY cid",
}
Typed = list[tuple[str, str]]  # columns, with their types as the catalogue spells them


def write_table(
    batches: Batches, database: Database, name: str, overwrite: bool, append: Append | None = None
) -> int:
    """Returns the number of rows. A database file that is made for this goes again if it fails.

    With `append`, `overwrite` replaces only the table's earlier lines for these rows.
    """
    if database.kind == "postgresql":
        return _write(batches, database, name, overwrite, append)
    path = Path(database.address)
    is_new = not path.exists()
    with files.explaining(database.name):
        files.make_folder(path.parent)
        # DuckDB discards a deleted database's log only if it makes the new file itself.
        if is_new and database.kind == "duckdb" and not Path(f"{path.resolve()}.wal").exists():
            _create_whole(database)
    try:
        return _write(batches, database, name, overwrite, append)
    except BaseException:
        if is_new:
            _remove_if_unused(database)
        raise


def _create_whole(database: Database) -> None:
    """DuckDB would refuse for good a file whose header a kill or a full disk had cut short."""
    with tempfile.TemporaryDirectory(prefix="bigclust-") as scratch:
        empty = Path(scratch, "empty.duckdb")
        with replace(database, address=str(empty)).transaction(write=True):
            pass
        # Another export may have made the file meanwhile.
        with suppress(InputError), beside(Path(database.address).resolve(), overwrite=False) as file:
            file.write(empty.read_bytes())


def _remove_if_unused(database: Database) -> None:
    """Another export may have begun a table in the new file meanwhile. DuckDB then refuses to open it."""
    with suppress(InputError):
        with database.transaction() as cursor:
            has_tables = cursor.execute("SELECT 1 FROM sqlite_master").fetchall()
        path = Path(database.address).resolve()  # A link to it is the user's.
        if not has_tables and not Path(f"{path}-journal").exists():
            path.unlink()


def _write(batches: Batches, database: Database, name: str, overwrite: bool, append: Append | None) -> int:
    kind, written = database.kind, 0
    given = batches.schema.append(pa.field(BATCH_COLUMN, pa.string())) if append else batches.schema
    names = given.names if kind == "postgresql" else _distinct_in_any_case(given.names)
    schema = pa.schema(zip(names, map(_stored_as, given.types), strict=True))
    with database.transaction(write=True) as cursor:
        table = _qualified(cursor, kind, name)
        if kind == "postgresql":
            _refuse_long_names([*table, *names])
            if append:  # Two at once would not see each other's rows. LOCK TABLE needs more than INSERT.
                cursor.execute("SELECT 1 FROM pg_advisory_xact_lock(hashtext($1::text))", table[1:])
                cursor.fetchall()
        cursor.execute(_COLUMNS_OF_A_TABLE[kind], table)
        old_columns = list(map(tuple, cursor.fetchall()))
        retyped = _retyped(schema, old_columns, kind) if append else {}
        schema = pa.schema((field.name, retyped.get(field.name, field.type)) for field in schema)
        columns = [(field.name, _type_name(field.type, kind)) for field in schema]
        if old_columns and append:
            _require_columns(cursor, table, old_columns, columns)
            append.before_writing(OpenTable(cursor, table), overwrite)
        elif old_columns and not overwrite:
            raise InputError(
                f"{database.name} has a table {name!r}. Choose another, pass --overwrite to replace its "
                "rows, or pass --append to add to them."
            )
        elif old_columns == columns:  # Its views, indexes and grants stay.
            cursor.execute(
                f"{'TRUNCATE' if kind == 'postgresql' else 'DELETE FROM'} {quote_identifier(*table)}"
            )
        else:
            if old_columns:
                cursor.execute(f"DROP TABLE {quote_identifier(*table)}")
            declared = ", ".join(f"{quote_identifier(column)} {type_name}" for column, type_name in columns)
            cursor.execute(f"CREATE TABLE {quote_identifier(*table)} ({declared})")
        for rows in filter(len, batches):
            rows = _converted((append.marked(rows) if append else rows).rename_columns(names), retyped)
            if kind == "sqlite":
                _insert_into_sqlite(cursor, table, rows)
            elif kind == "duckdb":
                _insert_into_duckdb(cursor, table, rows.cast(schema, safe=False))
            else:  # a binary COPY
                pieces = rows.cast(schema, safe=False).to_reader(_ROWS_IN_A_MESSAGE)
                cursor.adbc_ingest(table[1], pieces, "append", db_schema_name=table[0])
            written += len(rows)
        if old_columns and append:
            identifiers = tuple(names[given.names.index(each)] for each in append.identifiers)
            replace(append, identifiers=identifiers).after_writing(OpenTable(cursor, table), overwrite)
    return written


def _type_name(values: pa.DataType, kind: Kind) -> str:
    return _TYPES[values][_KINDS.index(kind)]


def _retyped(schema: pa.Schema, old: Typed, kind: Kind) -> dict[str, pa.DataType]:
    """The table's types for numbers that came as another, as a night's coils do if one is blank."""
    types = {_type_name(each, kind): each for each in (pa.int64(), pa.float64(), pa.string())}
    numbers = {field.name: field.type for field in schema if field.type in (pa.int64(), pa.float64())}
    return {
        name: types[type_name]
        for name, type_name in old
        if name in numbers and type_name in types and types[type_name] != numbers[name]
    }


def _converted(rows: pa.Table, types: dict[str, pa.DataType]) -> pa.Table:
    for name, values in types.items():
        numbers = rows[name].combine_chunks()
        if values == pa.string():  # Arrow's own text of a long whole float has an exponent.
            numbers = pc.if_else(numbers.is_valid(), to_text(numbers), None)
        try:
            rows = rows.set_column(rows.column_names.index(name), name, numbers.cast(values))
        except pa.ArrowInvalid:
            raise InputError(
                f"The table's column {name!r} cannot hold these numbers exactly. Change its type, or choose "
                "another table."
            ) from None
    return rows


def _require_columns(cursor: Any, table: tuple[str, str], old: Typed, new: Typed) -> None:
    """Bigclust's own are added if need be, so that a nightly job outlasts its first prediction and label."""
    lacking = {name: type_name for name, type_name in new if (name, type_name) not in old}
    for name in _ADDED_LATER:
        if name in lacking and name not in {column.lower() for column, _ in old}:
            cursor.execute(f"ALTER TABLE {quote_identifier(*table)} ADD COLUMN {name} {lacking.pop(name)}")
    if lacking:
        columns = listed([f"{name} {type_name}" for name, type_name in lacking.items()])
        raise InputError(
            f"The table {table[1]!r} lacks the columns {columns}, or has them with other types. Add or "
            "change them, or choose another table."
        )


def _qualified(cursor: Any, kind: Kind, name: str) -> tuple[str, str]:
    if kind == "sqlite":
        return "main", name
    schema, dot, table = name.partition(".")
    if dot:
        return schema, table
    cursor.execute("SELECT coalesce(current_schema()::text, 'public')")
    return cursor.fetchall()[0][0], name


def _distinct_in_any_case(names: list[str]) -> list[str]:
    """SQLite and DuckDB would take a kept column `Label` for the result `label`."""
    distinct: dict[str, str] = {}
    for name in names:
        while name.lower() in distinct:
            name += "_input"
        distinct[name.lower()] = name
    return list(distinct.values())


def _refuse_long_names(names: list[str]) -> None:
    for name in names:
        if len(name.encode()) > _LONGEST_NAME:
            raise InputError(
                f"The name {name!r} is longer than PostgreSQL's {_LONGEST_NAME} bytes. Shorten it, or "
                "write a file."
            )


def _stored_as(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if kind in _TYPES:
        return kind
    return pa.int64() if pa.types.is_integer(kind) else pa.string()


def _target(table: tuple[str, str], rows: pa.Table) -> str:
    return f"{quote_identifier(*table)} ({', '.join(map(quote_identifier, rows.column_names))})"


def _insert_into_duckdb(cursor: Any, table: tuple[str, str], rows: pa.Table) -> None:
    view = f"rows_{uuid.uuid4().hex}"  # A table of the same name would be read in its place.
    cursor.register(view, rows.rename_columns([f"c{at}" for at in range(rows.num_columns)]))
    cursor.execute(f"INSERT INTO {_target(table, rows)} FROM {view}")
    cursor.unregister(view)


def _insert_into_sqlite(cursor: Any, table: tuple[str, str], rows: pa.Table) -> None:
    insert = f"INSERT INTO {_target(table, rows)} VALUES ({', '.join('?' * rows.num_columns)})"
    for batch in rows.to_batches(_ROWS_AT_ONCE):
        cursor.executemany(insert, zip(*(_iso(each).to_pylist() for each in batch.columns), strict=True))


def _iso(values: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(values.type) and values.type.tz:
        return pc.strftime(values, "%Y-%m-%d %H:%M:%S%Ez")
    return values.cast(pa.string()) if pa.types.is_temporal(values.type) else values
