"""`--where`: an SQL condition, which DuckDB parses and evaluates, and which can do nothing but filter."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigclust.data.feature_store import TEXT, ColumnType, Layout, column_named
from bigclust.errors import InputError
from bigclust.ingest.readers.batch_reader import BatchReader
from bigclust.ingest.readers.cells import is_numeric, is_text, is_word, to_numbers, to_text
from bigclust.ingest.readers.table import Field, Table
from bigclust.text import listed

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_SEALED = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "memory_limit": "512MB",
    "threads": 1,
}
_NO_FILTERS = {"SUBQUERY", "WINDOW", "STAR", "PARAMETER", "POSITIONAL_REFERENCE"}
_NAMES_A_ZONE = re.compile(r":\d\d(\.\d+)? ?(Z|UTC|[+-]\d\d(:?\d\d)?)'")
_NAMES_A_DATE = re.compile(r"'\d{4}-\d\d")
_EXAMPLE = "Write a condition like \"line = 'L2' and area > 5\", with text in single quotes."


class Condition:
    """A condition on the rows of a table that has these columns. `columns` are those that it reads.

    Examples
    --------
    >>> Condition("area > 5", ["id", "area"]).holds(pa.table({"area": [3, 8, None]}))
    array([False,  True, False])
    """

    def __init__(self, text: str, available: Sequence[str]) -> None:
        import duckdb

        self.text = text
        try:
            self._expression = duckdb.SQLExpression(text)
        except duckdb.Error as error:
            raise self._fault(error) from None
        serialised = _connection().cursor().execute("SELECT json_serialize_sql(?)", [f"SELECT {text}\n"])
        parsed = json.loads(serialised.fetchall()[0][0])
        nodes = list(_nodes(parsed))
        changing = {node.get("function_name") for node in nodes} & _changing_functions()
        does_more = changing or any(node.get("class") in _NO_FILTERS for node in nodes)
        if does_more or not _is_one_expression(parsed):
            raise self._fault("must depend on each row's own columns alone")
        self.columns: list[str] = []
        for name in (".".join(node["column_names"]) for node in nodes if node.get("class") == "COLUMN_REF"):
            if (known := column_named(available, name)) is None:
                raise InputError(
                    f"--where: there is no column {name!r}. The columns are {listed(available, 40)}. "
                    "Put text in single quotes, and a name with spaces or signs in double quotes."
                )
            if known not in self.columns:
                self.columns.append(known)
        self._as_text = {column_named(available, name) for name in _compared_with_words(nodes)}
        self._is_bare_column = parsed["statements"][0]["node"]["select_list"][0]["class"] == "COLUMN_REF"
        if self._is_bare_column:
            self._expression = self._expression.cast(duckdb.sqltype("BOOLEAN"))
        if not self.columns:
            raise self._fault("names no column")

    def holds(self, table: pa.Table) -> np.ndarray:
        """For each row, whether the condition is true. NaN and blank text are null, which meets none."""
        import duckdb

        columns = pa.table({name: self._comparable(name, table[name]) for name in self.columns})
        try:
            with _connection().cursor() as cursor:
                result = cursor.from_arrow(columns).select(self._expression).to_arrow_table().column(0)
        except duckdb.Error as error:
            raise self._fault(error) from None
        is_no_flag = self._is_bare_column and any(
            isinstance(value, int | float) and value not in (0, 1)
            for value in columns[0].unique().to_pylist()
        )
        if result.type != pa.bool_() or len(result) != len(table) or is_no_flag:
            raise self._fault("is not true or false for each row")
        return result.fill_null(False).to_numpy()

    def _comparable(self, name: str, values: pa.ChunkedArray) -> pa.ChunkedArray:
        if name in self._as_text and is_numeric(values.type):  # Coils 77 and 78 may be followed by R7.
            values = pa.chunked_array([to_text(values.combine_chunks())])
        if pa.types.is_timestamp(values.type) and values.type.tz and not _NAMES_A_ZONE.search(self.text):
            return pc.local_timestamp(values)  # A time written without a zone is meant in the column's.
        if pa.types.is_floating(values.type):
            return pc.if_else(pc.is_nan(values), None, values)
        return pc.if_else(pc.equal(values, ""), None, values) if values.type == pa.string() else values

    def _fault(self, problem: str | Exception) -> InputError:
        cause = f" {problem}" if isinstance(problem, str) else f": {str(problem).splitlines()[0].rstrip('.')}"
        return InputError(f"--where {self.text[:200]!r}{cause}. {_EXAMPLE}")


def row_filter(table: Table, text: str, layout: Layout) -> Callable[[BatchReader], BatchReader]:
    """What keeps the wanted rows of each batch. A text file's columns are given types first."""
    fields, cell_format = {each.name: each for each in table.fields}, table.cell_format
    condition = Condition(text, list(dict.fromkeys([*table.more_names, *fields])))
    results = [name for name in condition.columns if name in table.more_names]
    head, names_a_date, missing = BatchReader.head(table), _NAMES_A_DATE.search(text), cell_format.na_numbers

    def type_of(field: Field) -> ColumnType | None:
        """None if only later rows can tell."""
        values, known = head.values(field), layout.type_of(column_named(layout.kept, field.name) or "")
        if known.notation and (known.notation.startswith("%") or names_a_date):
            return known  # The first file may have shown which is the day, where this one does not.
        if not is_text(values.type) or not any(head.text(field).to_pylist()):
            return None
        kind = head.infer(field, measured=True)
        if kind == TEXT and names_a_date and len(cell_format.day_notations(values)) > 1:
            raise InputError(
                f"--where: in {field.name!r} of {table.name}, days cannot be told from months. "
                "Export them like 2026-11-02 14:30:00."
            )
        return kind

    def typed(cells: BatchReader, field: Field, kind: ColumnType | None) -> pa.Array:
        values = cells.values(field)
        if kind is None and not is_text(values.type):
            return values
        if kind is None and not cells.has_values(field):
            return pa.nulls(len(values))
        kind = kind or cell_format.infer(values, measured=True)
        converted = cell_format.convert(values, kind)
        if kind.time_unit and is_text(converted.type):  # As text, they would be compared letter by letter.
            raise cells.no_time(field, kind)
        return converted

    types = {fields[name]: type_of(fields[name]) for name in condition.columns if name not in results}

    def keep(cells: BatchReader) -> BatchReader:
        columns = {field.name: _without(missing, typed(cells, field, kind)) for field, kind in types.items()}
        if table.more and results:
            columns |= dict(zip(results, table.more(cells.rows, results).columns, strict=True))
        return cells.where(condition.holds(pa.table(columns)))

    return keep


def _without(missing: Sequence[float], values: pa.Array) -> pa.Array:
    if not (missing and is_numeric(values.type)):
        return values
    return pc.if_else(np.isin(to_numbers(values), missing), None, values)


@functools.cache
def _connection() -> DuckDBPyConnection:
    import duckdb

    connection = duckdb.connect(config=_SEALED)  # type: ignore[arg-type]
    # Else `hour(seen)` could depend on the machine's own zone.
    return connection.execute("SET GLOBAL TimeZone = 'UTC'; SET lock_configuration = true")


@functools.cache
def _changing_functions() -> frozenset[str]:
    """Those whose value depends on more than the row, such as max(), random() and now()."""
    query = """SELECT function_name FROM duckdb_functions() GROUP BY ALL
               HAVING bool_and(stability <> 'CONSISTENT') OR bool_or(function_type = 'aggregate')"""
    found = frozenset(name for (name,) in _connection().cursor().execute(query).fetchall())
    return found | {"age", "ago"}  # They read the clock, though they are not declared so.


def _is_one_expression(parsed: Any) -> bool:
    if parsed["error"] or len(parsed["statements"]) != 1:
        return False
    node = parsed["statements"][0]["node"]
    is_bare = node["type"] == "SELECT_NODE" and node["from_table"]["type"] == "EMPTY"
    clauses = ("where_clause", "modifiers", "group_expressions", "having", "qualify", "sample")
    return is_bare and len(node["select_list"]) == 1 and not any(map(node.get, clauses))


def _compared_with_words(nodes: Sequence[Any]) -> Iterator[str]:
    """The columns in tests like `coil = 'R7'` and `coil not in ('77', 'R7')`."""
    for node in nodes:
        if node.get("type") in ("COMPARE_EQUAL", "COMPARE_NOTEQUAL", "COMPARE_IN", "COMPARE_NOT_IN"):
            sides = node.get("children") or [node["left"], node["right"]]
            constants = _nodes([side for side in sides if side["class"] == "CONSTANT"])
            values = [each.get("text", each.get("value")) for each in constants]  # in DuckDB 2, and in 1
            if any(isinstance(value, str) and is_word(value) for value in values):
                yield from (side["column_names"][-1] for side in sides if side["class"] == "COLUMN_REF")


def _nodes(tree: Any) -> Iterator[Any]:
    if isinstance(tree, dict):
        yield tree
    if isinstance(tree, dict | list):
        for child in tree.values() if isinstance(tree, dict) else tree:
            yield from _nodes(child)
