"""Gives each column its role: from the options, from an earlier store, or from what its first rows hold."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import pyarrow as pa

from bigclust.data.feature_store import FeatureGroup, GroupKind, Layout, Roles
from bigclust.errors import InputError
from bigclust.ingest.cells import content_of, is_numeric, is_text, to_text
from bigclust.ingest.names import Finder, column_names
from bigclust.ingest.table import Field, Table, head_rows
from bigclust.options import Names
from bigclust.text import listed

EMPTY = "empty"
UNUSABLE = "neither numbers nor text"

_ID_NAME = re.compile(
    r"(.*[ _.-])?(id|index|idx|row|no\.?|nr\.?)|#|unnamed: \d+|column 1|__index_level_\d+__"
)
_CLASS_NAME = re.compile(r"(.*[ _.-])?(labels?|class|cluster|target)([ _]?id)?")
_TIME_NAME = re.compile(r"(.*[ _.-])?(date|datum|time|datetime|timestamp)([ _.-].*)?|.*_at")
# Days since 1900, yyyymmdd, and seconds to nanoseconds since 1970.
_TIME_RANGES = [(3.2e4, 5.5e4), (1.99e7, 2.1e7), *((6e8 * unit, 2.6e9 * unit) for unit in (1, 1e3, 1e6, 1e9))]


@dataclass(frozen=True)
class Choices:
    """The user's options, as typed."""

    id: str | None = None
    truth: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    features: tuple[str, ...] = ()
    groups: Mapping[str, Names] = field(default_factory=dict)
    na_values: tuple[str, ...] = ()


@dataclass(frozen=True)
class Plan:
    """A store's layout, and what users should know about how it was chosen."""

    layout: Layout
    notes: tuple[str, ...]
    empty: tuple[str, ...] = ()  # columns with nothing in their first rows, which may hold numbers later


def plan_columns(
    table: Table, choices: Choices, columns: Sequence[str] = (), numeric: Collection[str] = ()
) -> Plan:
    """`columns` are the exact features wanted, in order. `numeric` are columns known to hold numbers."""
    finder = Finder(table)
    ids = finder.select(choices.id or table.roles.id, "--id")
    truth = finder.select(choices.truth or table.roles.truth, "--truth")
    by = finder.select(choices.by or table.roles.by, "--by")
    dropped = finder.select(choices.drop, "--drop")
    if len(ids) > 1:
        raise InputError(f"--id takes one column, not {listed(column_names(ids))}.")
    for each in [*ids, *truth, *by]:
        if each.kind != "embedding" and _value_type(table, each).num_fields:
            raise InputError(f"{each.name!r} holds lists or records, so it cannot be an id, truth or --by.")
    taken = {*ids, *truth, *by, *dropped}

    grouped = {name: finder.select(terms, f"group {name!r}") for name, terms in choices.groups.items()}
    named = find_features(finder, columns) or finder.select(choices.features, "--features", globs=False)
    if clash := [each for each in named if each in taken]:
        raise InputError(
            f"{listed(column_names(clash))} cannot be a feature and also in --id, --truth, --by or --drop. "
            "Take it out of one of them."
        )
    forced = {*named, *(each for name in numeric for each in finder.named(name))}
    for name, terms in choices.groups.items():
        forced.update(finder.select(terms, f"group {name!r}", globs=False))
    wanted = set(named if columns else finder.select(choices.features, "--features") or table.fields)

    features, kept, empty, reasons = [], list(by), [], defaultdict(list)
    for each in (each for each in table.fields if each not in taken):
        reason = None if each in forced else _why_no_feature(table, each, choices.na_values)
        if reason is None and each in wanted:
            features.append(each)
        elif reason in (None, UNUSABLE):
            dropped.append(each)
            reasons[f"Left out ({reason or 'not among the features asked for'})"].append(each)
        else:
            kept.append(each)
            empty += [each.name] * (reason == EMPTY and each in wanted)
            reasons[f"Kept, but not a feature ({reason})"].append(each)
    features = named if columns else features
    notes = [f"{why}: {listed(column_names(fields))}." for why, fields in reasons.items()]
    if not features:
        raise InputError(" ".join([f"{table.name} has no numeric column to cluster on.", *notes]))
    if columns and not table.has_header:
        _refuse_extra_positions(table, {*features, *taken, *kept})

    layout = Layout(
        columns=tuple(columns or (each.name for each in features)),
        groups=_groups(features, grouped),
        dtype=dtype_of(table, features),
        roles=Roles(
            id=ids[0].name if ids else None,
            truth=tuple(each.name for each in truth),
            by=tuple(each.name for each in by),
            drop=column_names(dropped),
            na_values=choices.na_values,
        ),
        kept=tuple(each.name for each in kept),
    )
    used = f"Features ({len(features):,}): {listed(column_names(features), 40)}."
    return Plan(layout, (used, *notes), tuple(empty))


def inherit(table: Table, choices: Choices, roles: Roles) -> Choices:
    """Fill the options that were not given from earlier roles, as far as the table has those columns."""
    finder = Finder(table)

    def present(names: Sequence[str]) -> tuple[str, ...]:
        return tuple(name for name in names if finder.named(name))

    has_truth = present(roles.truth) == roles.truth and not roles.truth_is_external
    return replace(
        choices,
        id=choices.id or (roles.id if roles.id and finder.named(roles.id) else None),
        truth=choices.truth or (roles.truth if has_truth else ()),
        by=choices.by or present(roles.by),
        drop=(*choices.drop, *present(roles.drop)),
        na_values=tuple(dict.fromkeys([*roles.na_values, *choices.na_values])),
    )


def find_features(finder: Finder, columns: Sequence[str]) -> list[Field]:
    """The fields with these names, or an error that names those that are missing."""
    found = [finder.named(name) for name in columns]
    if missing := [name for name, fields in zip(columns, found, strict=True) if len(fields) != 1]:
        has = "" if finder.table.has_header else " It has no header, so its columns go by position."
        raise InputError(
            f"{finder.table.name} lacks the feature column(s) {listed(missing, 40)}.{has} "
            "Export it with the same columns as the earlier data."
        )
    features = [fields[0] for fields in found]
    for name in {each.group for each in features if each.kind == "embedding"}:
        used = sum(each.group == name for each in features)
        if used != len(finder.named(name)):
            raise InputError(
                f"The embedding {name!r} has {len(finder.named(name))} values a row in {finder.table.name} "
                f"and had {used} before. Compute both with the same model."
            )
    return features


def dtype_of(table: Table, features: Sequence[Field]) -> str:
    """float32 if that holds every value of every type among the features exactly."""
    types = {_value_type(table, each) for each in {each.column: each for each in features}.values()}
    narrow = all(kind == pa.float32() or (is_numeric(kind) and kind.bit_width <= 16) for kind in types)
    return "float32" if narrow else "float64"


def _refuse_extra_positions(table: Table, known: Collection[Field]) -> None:
    if extra := [each.name for each in table.fields if each not in known]:
        raise InputError(
            f"{table.name} has no header and {len(extra)} column(s) that the earlier data did not have "
            f"({listed(extra)}), so its columns cannot be matched. Name the extra ones in --drop."
        )


def _value_type(table: Table, each: Field) -> pa.DataType:
    kind = table.head.column(each.column).type
    return kind if each.element is None else kind.value_type


def _why_no_feature(table: Table, each: Field, na_values: Collection[str]) -> str | None:
    if each.element is not None:
        return None
    kind = _value_type(table, each)
    if pa.types.is_temporal(kind):
        return "dates or times"
    if pa.types.is_dictionary(kind) or isinstance(kind, pa.UuidType):
        return "text"
    if not (is_numeric(kind) or is_text(kind)):
        return UNUSABLE
    cells = to_text(table.head.column(each.column)[: head_rows(table.head.num_columns)]).to_pylist()
    if (content := content_of(cells, na_values)) != "numbers":
        return content
    name, cells = each.name.casefold(), [cell for cell in cells if cell and cell not in na_values]
    if _TIME_NAME.fullmatch(name) and all(re.fullmatch(r"\d+([.,]\d+)?", cell) for cell in cells):
        numbers = [float(cell.replace(",", ".")) for cell in cells]
        if any(low <= min(numbers) and max(numbers) <= high for low, high in _TIME_RANGES):
            return "dates or times"
    if not all(re.fullmatch(r"-?\d{1,40}(\.0)?", cell) for cell in cells):
        return None
    whole = [int(cell.removesuffix(".0")) for cell in cells]
    if len(whole) >= 10 and all(after - before == 1 for before, after in pairwise(whole)):
        return "a row counter"
    padded = any(re.match(r"0\d", cell) for cell in cells)
    if len(set(whole)) == len(whole) and (padded or _ID_NAME.fullmatch(name)):
        return "identifiers"
    beside_x = name == "y" and any(other.group.casefold() == "x" for other in table.fields)
    return "class numbers" if beside_x or _CLASS_NAME.fullmatch(name) else None


def _groups(features: Sequence[Field], grouped: Mapping[str, list[Field]]) -> tuple[FeatureGroup, ...]:
    owner: dict[Field, str] = {}
    for name, fields in grouped.items():
        if not set(fields) & set(features):
            raise InputError(f"The group {name!r} has no feature in it. Name numeric columns that are used.")
        for each in fields:
            if each.kind == "embedding" or owner.setdefault(each, name) != name:
                raise InputError(f"{column_names([each])[0]!r} is in two groups. Take it out of {name!r}.")
    members: dict[tuple[str, GroupKind], list[int]] = defaultdict(list)
    for at, each in enumerate(features):
        members[owner.get(each, each.group), each.kind].append(at)
    names = [name for name, _ in members]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two feature groups are named {twice[0]!r}. Rename the group or the column.")
    return tuple(FeatureGroup(name, kind, tuple(columns)) for (name, kind), columns in members.items())
