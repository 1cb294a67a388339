"""The types of the context: the columns that are kept beside the features."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from bigclust.data.feature_store import TEXT, ColumnType, Layout, Roles
from bigclust.errors import InputError
from bigclust.ingest.columns.inference import time_notation
from bigclust.ingest.readers.batch_reader import BatchReader
from bigclust.ingest.readers.table import Field, Table
from bigclust.ingest.readers.types import REAL

Types = dict[str, ColumnType]


def context_types(table: Table, fields: Iterable[Field], roles: Roles, like: Layout | None) -> Types:
    """Each column's type: the one that it had in the earlier run, or else that of its first rows."""
    earlier = {name.casefold(): like.type_of(name) for name in like.kept} if like else {}
    head, types = BatchReader.head(table), {}
    for each in fields:
        measured = each.name in (roles.time, *roles.position)
        kind = TEXT if each.name == roles.image else earlier.get(each.name.casefold())
        if kind is None or (measured and kind == TEXT):
            kind = head.infer(each, measured)
        if each.name == roles.time and not kind.time_unit:
            kind = _time_type(head, each, kind)
        types[each.name] = REAL if each.name in roles.position and (kind == TEXT or kind.time_unit) else kind
    return types


def with_only_time(table: Table, roles: Roles, types: Types, counts: Sequence[Field]) -> tuple[Roles, Types]:
    """The only column of times is the --time. Failing any, the only of the `counts` of seconds or days."""
    times = {name: kind for name, kind in types.items() if kind.time_unit}
    if not times and len(counts := [each for each in counts if types[each.name] != TEXT]) == 1:
        times = context_types(table, counts, replace(roles, time=counts[0].name), None)
    if len(times) == 1 and all(kind.time_unit for kind in times.values()):
        return replace(roles, time=min(times)), types | times
    return roles, types


def _time_type(head: BatchReader, field: Field, kind: ColumnType) -> ColumnType:
    """Numbers are Unix times or a spreadsheet's days if they look so, and else have a unit of their own."""
    if kind != TEXT:
        numbers = head.numbers(field)
        unit = time_notation(field.name, numbers[numbers == numbers])
        return ColumnType("datetime64[us]", None if unit == "days" else "UTC", unit) if unit else kind
    text = head.text(field)
    example = next(filter(None, text.to_pylist()), "")[:80]
    ambiguous = len(head.table.cell_format.day_notations(text)) > 1
    problem = "in which days cannot be told from months" if ambiguous else "which are not all times"
    raise InputError(
        f"--time: {field.name!r} in {head.table.name} holds values like {example!r}, {problem}. "
        "Export them like 2026-11-02 14:30:00."
    )
