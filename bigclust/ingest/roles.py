"""Gives each column its role: from the options, from an earlier run, from the format, or by a guess."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from bigclust.data.feature_store import TEXT, ColumnType, FeatureGroup, GroupKind, Layout, Roles
from bigclust.errors import InputError
from bigclust.images.describer import Describer
from bigclust.ingest.cells import holds_numbers, is_numeric
from bigclust.ingest.context import context_types, find_pictures, open_pictures
from bigclust.ingest.guesses import EMPTY, UNUSABLE, guess_context, refuse_rounded_features
from bigclust.ingest.names import Finder, as_tuple, column_names
from bigclust.ingest.options import Reading, values_of
from bigclust.ingest.stored import StoredTable
from bigclust.ingest.table import Field, Table
from bigclust.text import listed


@dataclass(frozen=True)
class ColumnPlan:
    """A store's layout, and what users should know about how it was chosen."""

    layout: Layout
    notes: tuple[str, ...] = ()
    empty: tuple[str, ...] = ()  # columns with nothing in their first rows, which may hold numbers later
    time_is_guessed: bool = False  # so it may yet turn out to be text


def plan_columns(
    table: Table,
    reading: Reading,
    like: Layout | None = None,
    numeric: Collection[str] = (),
    earlier: Roles | None = None,
) -> ColumnPlan:
    """`like` gives the exact features, and it or `earlier` the roles that the options omit.

    `numeric` are columns that are known to hold numbers.
    """
    finder, given = Finder(table), reading
    if earlier := like.roles if like else earlier:
        reading = _inherit(finder, reading, earlier)
    reading = _inherit(finder, reading, table.roles)
    roles = _named_roles(finder, reading)
    context = [
        each for name in (*roles.by, roles.time, *roles.position, roles.image) for each in _one(finder, name)
    ]
    context += [each for name in (like.kept if like else ()) for each in _one(finder, name)]
    truth, dropped = finder.select(roles.truth, "--truth"), finder.select(reading.drop, "--drop")
    own = {*_one(finder, roles.id), *truth, *dropped}

    named = (
        find_features(finder, _own_columns(finder, like))
        if like
        else finder.select(reading.features, "--features", globs=False)
    )
    taken = {*own, *context}
    if clash := [each for each in named if each in taken]:
        raise InputError(
            f"{listed(column_names(clash))} cannot be a feature and also in --id, --truth, --by, --time, "
            "--position or --drop. Take it out of one of them."
        )
    groups = reading.group or {}
    grouped = {name: finder.select(terms, f"group {name!r}") for name, terms in groups.items()}
    forced = {*named, *(each for name in numeric for each in finder.named(name))}
    for name, terms in groups.items():
        forced.update(finder.select(terms, f"group {name!r}", globs=False))
    wanted = set(named if like else finder.select(reading.features, "--features") or table.fields)

    free = [each for each in table.fields if each not in taken]
    if roles.image is None:
        roles = replace(
            roles, image=find_pictures(table, [each for each in free if each not in forced] + context)
        )
        context += _one(finder, roles.image)
        free = [each for each in free if each.name != roles.image]
    guessed = guess_context(table, [each for each in free if each not in forced], truth, roles.na_values)
    _refuse_unusable_numbers(
        table, [each for each in free if each in wanted and guessed.get(each) == UNUSABLE]
    )
    features = named if like else [each for each in free if each in wanted and each not in guessed]
    refuse_rounded_features(table, () if like else named)
    reasons = defaultdict(list)
    for each in free:
        if guessed.get(each) not in (None, UNUSABLE):
            context.append(each)
            reasons[f"Kept, but not a feature ({guessed[each]})"].append(each)
        elif each in guessed or each not in wanted:
            dropped.append(each)
            reasons[f"Left out ({guessed.get(each, 'not among the features asked for')})"].append(each)
    notes = [f"{why}: {listed(column_names(fields))}." for why, fields in reasons.items()]
    describer = None if like else _describer(table, finder, roles, reading)
    if not features and not describer and not like:
        notes += ["To cluster its pictures, pass --encoder descriptors."] if roles.image else []
        raise InputError(" ".join([f"{table.name} has no numeric column to cluster on.", *notes]))
    if like and not table.has_header:
        _refuse_extra_positions(table, {*features, *taken, *context})

    asked = {*roles.by, roles.time, *roles.position, roles.image}
    kept = [each for each in dict.fromkeys(context) if each not in own or each.name in asked]
    types = context_types(table, kept, roles, like)
    roles = _with_default_time(replace(roles, drop=column_names(dropped)), types)
    columns, feature_groups = tuple(each.name for each in features), _groups(features, grouped)
    encoder = like.encoder if like else table.encoder if isinstance(table, StoredTable) else ""
    if describer:
        feature_groups += describer.groups(len(columns))
        columns, encoder = columns + describer.columns, describer.record
    layout = Layout(
        columns=like.columns if like else columns,
        groups=like.groups if like else feature_groups,
        dtype=dtype_of(table, features),
        roles=replace(
            roles, features_are_named=bool(like or given.features or table.roles.features_are_named)
        ),
        kept=tuple(each.name for each in kept),
        types={name: kind for name, kind in types.items() if kind != TEXT},
        encoder=encoder,
    )
    pictures = [f"the pictures in {roles.image!r}"] if len(layout.columns) > len(features) else []
    names = " and ".join(filter(None, [listed(column_names(features), 40), *pictures]))
    used = f"Features ({len(layout.columns):,}): {names}."
    empty = tuple(each.name for each in free if guessed.get(each) == EMPTY and each in wanted)
    return ColumnPlan(layout, (used, *notes, *_role_notes(roles, given)), empty, not given.time)


def _own_columns(finder: Finder, like: Layout) -> Sequence[str]:
    """The earlier features that the table must have. Those of its pictures are made anew."""
    return [name for name in like.columns if finder.named(name)] if like.encoder else like.columns


def _describer(table: Table, finder: Finder, roles: Roles, reading: Reading) -> Describer | None:
    if reading.encoder is None:
        return None
    if roles.image is None:
        raise InputError(f"--encoder describes pictures. Name their column of {table.name} in --image.")
    describer = open_pictures(table, finder.named(roles.image)[0], Path(), reading.encoder, None).describer
    if describer and (twice := [name for name in describer.columns if finder.named(name)]):
        raise InputError(
            f"{table.name} has the pictures' features already, such as {twice[0]!r}. Omit --encoder."
        )
    return describer


def _one(finder: Finder, name: str | None) -> list[Field]:
    return [] if name is None else finder.named(name)[:1]


def _inherit(finder: Finder, reading: Reading, roles: Roles) -> Reading:
    """Fill the options that were not given from these roles, as far as the table has their columns."""
    features = set(finder.select(reading.features, "--features", globs=False))

    def present(*names: str | None) -> tuple[str, ...]:
        return tuple(name for name in names if name and set(finder.named(name)) - features)

    def whole(names: tuple[str, ...]) -> tuple[str, ...]:
        return names if present(*names) == names else ()

    return replace(
        reading,
        id=reading.id or next(iter(present(roles.id)), None),
        truth=reading.truth or (() if roles.truth_is_external else whole(roles.truth)),
        by=reading.by or present(*roles.by),
        time=reading.time or next(iter(present(roles.time)), None),
        position=reading.position or whole(roles.position),
        image=reading.image or next(iter(present(roles.image)), None),
        drop=(*as_tuple(reading.drop), *present(*roles.drop)),
        na_values=(*roles.na_values, *values_of(reading.na_values)),
        unlabelled=(*roles.unlabelled, *values_of(reading.unlabelled)),
    )


def _named_roles(finder: Finder, reading: Reading) -> Roles:
    """The options, with each column under the name that it has in the table."""

    def columns(option: str, most: int | None = None) -> tuple[str, ...]:
        fields = finder.select(getattr(reading, option), f"--{option}")
        if most and len(fields) > most:
            takes = "one column" if most == 1 else "two columns at most"
            raise InputError(f"--{option} takes {takes}, not {listed(column_names(fields))}.")
        for each in fields:
            if option != "image" and each.kind != "embedding" and _value_type(finder.table, each).num_fields:
                raise InputError(f"{each.name!r} holds lists or records, so it cannot be the --{option}.")
        return tuple(each.name for each in fields)

    def column(option: str) -> str | None:
        return next(iter(columns(option, 1)), None)

    return Roles(
        id=column("id"),
        truth=columns("truth"),
        by=columns("by"),
        time=column("time"),
        position=columns("position", 2),
        image=column("image"),
        na_values=values_of(reading.na_values),
        unlabelled=values_of(reading.unlabelled),
    )


def _with_default_time(roles: Roles, types: Mapping[str, ColumnType]) -> Roles:
    times = [name for name, kind in types.items() if kind.time_unit]
    return replace(roles, time=times[0]) if roles.time is None and len(times) == 1 else roles


def _role_notes(roles: Roles, given: Reading) -> list[str]:
    found = [("--time", roles.time, given.time), ("--image", roles.image, given.image)]
    return [f"{name!r} is taken as the {option}." for option, name, typed in found if name and not typed]


def _refuse_unusable_numbers(table: Table, fields: Sequence[Field]) -> None:
    for each in fields:
        if holds_numbers(kind := _value_type(table, each)):
            raise InputError(
                f"{each.name!r} in {table.name} holds numbers as {str(kind)[:80]}, which cannot be features. "
                "Export them as columns or as one list of numbers a row, or name the column in --drop."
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
