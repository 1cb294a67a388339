"""Gives each column of a table its role, from its first rows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from bigclust.data.feature_store import TEXT, ColumnType, Layout, Roles
from bigclust.errors import InputError
from bigclust.ingest.columns.context import context_types, find_pictures, open_pictures
from bigclust.ingest.columns.features import (
    dtype_of,
    feature_groups,
    features_note,
    find_features,
    value_type,
)
from bigclust.ingest.columns.inference import (
    EMPTY,
    ONE_HOT,
    TIMES,
    UNUSABLE,
    guess_context,
    refuse_rounded_features,
)
from bigclust.ingest.columns.named_roles import named_roles
from bigclust.ingest.columns.recheck import Doubts
from bigclust.ingest.options import Reading
from bigclust.ingest.readers.cells import holds_numbers
from bigclust.ingest.readers.table import Field, Table, column_names
from bigclust.text import listed


@dataclass(frozen=True)
class ColumnPlan:
    """A store's layout, and what users should know about how it was chosen."""

    layout: Layout
    notes: tuple[str, ...] = ()
    doubts: Doubts = field(default_factory=Doubts)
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
    roles = named_roles(table, reading, like.roles if like else earlier, like.columns if like else ())
    not_kept = _fields(table, roles.id, *roles.truth, *roles.drop)
    context = _fields(table, *roles.by, roles.time, *roles.position, roles.image)
    context += [each for each in _fields(table, *(like.kept if like else ())) if each not in not_kept]
    taken = {*not_kept, *context}
    named, wanted = _named_features(table, reading, like, taken)
    forced = {
        *named,
        *_fields(table, *numeric),
        *(each for own in _grouped(table, reading, globs=False).values() for each in own),
    }

    undecided = [each for each in table.fields if each not in taken and each not in forced]
    if roles.image is None and (image := find_pictures(table, undecided + context)):
        roles, context = replace(roles, image=image), context + table.named(image)
        undecided = [each for each in undecided if each.name != image]
    guessed = guess_context(table, undecided, _fields(table, *roles.truth), roles.na_values)
    unusable = [each for each in guessed if guessed[each] == UNUSABLE]
    _refuse_unusable_numbers(table, [each for each in unusable if each in wanted])
    kept = list(
        dict.fromkeys([*context, *(each for each in undecided if guessed.get(each, UNUSABLE) != UNUSABLE)])
    )
    taken.update(kept, unusable)
    features = named if like else [each for each in table.fields if each in wanted and each not in taken]
    used = {*not_kept, *kept, *features}
    left_out = [each for each in table.fields if each not in used]
    if like and not table.has_header:
        _refuse_extra_positions(table, left_out)

    types = context_types(table, kept, roles, like)
    if roles.time is None and len(times := [name for name in types if types[name].time_unit]) == 1:
        roles = replace(roles, time=times[0])
    elif roles.time is None and not like and len(counts := _times_as_numbers(guessed, types)) == 1:
        counted = replace(roles, time=counts[0].name)
        if (kind := context_types(table, counts, counted, None)[counts[0].name]).time_unit:
            roles, types = counted, types | {counts[0].name: kind}
    are_named = bool(like or reading.features or table.roles.features_are_named)
    layout = Layout(
        columns=tuple(each.name for each in features),
        groups=feature_groups(features, _grouped(table, reading)),
        dtype=dtype_of(table, features),
        roles=replace(roles, drop=(*roles.drop, *column_names(left_out)), features_are_named=are_named),
        kept=tuple(types),
        types={name: kind for name, kind in types.items() if kind != TEXT},
        encoder=table.layout.encoder if table.layout else "",
    )
    if like:
        if reading.encoder is not None and not like.encoder:
            raise InputError(
                "The earlier rows' pictures were not described, so these cannot be. Omit --encoder."
            )
        layout = replace(layout, columns=like.columns, groups=like.groups, encoder=like.encoder)
    elif reading.encoder is not None:
        layout = _with_picture_features(layout, table, reading)
    settled = table.context if table.layout else ()  # The user has been told of these.
    notes = _notes(
        layout, reading, {each: why for each, why in guessed.items() if each.name not in settled}, left_out
    )
    if not layout.columns:
        notes += ["To cluster its pictures, pass --encoder descriptors."] if roles.image else []
        raise InputError(" ".join([f"{table.name} has no numeric column to cluster on.", *notes]))
    empty, flags = ([each for each in guessed if guessed[each] == why] for why in (EMPTY, ONE_HOT))
    doubts = Doubts.of(table, empty, flags, wanted)
    return ColumnPlan(
        layout, (features_note(layout.columns, layout.groups), *notes), doubts, not reading.time
    )


def _times_as_numbers(guessed: Mapping[Field, str], types: Mapping[str, ColumnType]) -> list[Field]:
    """None beside real times, which then are the better choice."""
    if any(kind.time_unit for kind in types.values()):
        return []
    return [each for each in guessed if guessed[each] == TIMES and types[each.name] != TEXT]


def _fields(table: Table, *names: str | None) -> list[Field]:
    return [each for name in names if name is not None for each in table.named(name)]


def _grouped(table: Table, reading: Reading, globs: bool = True) -> dict[str, list[Field]]:
    groups = reading.group or {}
    return {name: table.select(terms, f"group {name!r}", globs=globs) for name, terms in groups.items()}


def _named_features(
    table: Table, reading: Reading, like: Layout | None, taken: Collection[Field]
) -> tuple[list[Field], set[Field]]:
    """The fields that must be features, and all that may be."""
    if like:  # The features of pictures are made anew.
        named = find_features(table, [name for name in like.columns if not like.encoder or table.named(name)])
    else:
        named = table.select(reading.features, "--features", globs=False)
        refuse_rounded_features(table, named)
    if clash := [each for each in named if each in taken]:
        raise InputError(
            f"{listed(column_names(clash))} cannot be a feature and also in --id, --truth, --by, --time, "
            "--position or --drop. Take it out of one of them."
        )
    return named, set(named if like else table.select(reading.features, "--features") or table.fields)


def _with_picture_features(layout: Layout, table: Table, reading: Reading) -> Layout:
    if layout.roles.image is None:
        raise InputError(f"--encoder describes pictures. Name their column of {table.name} in --image.")
    describer = open_pictures(
        table, table.named(layout.roles.image)[0], Path(), reading.encoder, None
    ).describer
    assert describer
    if twice := [name for name in describer.columns if table.named(name)]:
        raise InputError(
            f"{table.name} has the pictures' features already, such as {twice[0]!r}. Omit --encoder."
        )
    groups = layout.groups + describer.groups(len(layout.columns))
    return replace(
        layout, columns=layout.columns + describer.columns, groups=groups, encoder=describer.record
    )


def _notes(
    layout: Layout, reading: Reading, guessed: Mapping[Field, str], left_out: Sequence[Field]
) -> list[str]:
    """All that was decided for the user."""
    roles, reasons = layout.roles, defaultdict(list)
    for each, reason in guessed.items():
        if reason != UNUSABLE and each.name != roles.time:
            reasons[
                f"Kept, but not a feature ({TIMES if layout.type_of(each.name).time_unit else reason})"
            ].append(each)
    for each in left_out:
        reasons[f"Left out ({guessed.get(each, 'not among the features asked for')})"].append(each)
    found = [("--time", roles.time, reading.time), ("--image", roles.image, reading.image)]
    return [
        *(f"{why}: {listed(column_names(fields))}." for why, fields in reasons.items()),
        *(f"{name!r} is taken as the {option}." for option, name, typed in found if name and not typed),
    ]


def _refuse_unusable_numbers(table: Table, fields: Sequence[Field]) -> None:
    for each in fields:
        kind = value_type(table, each)
        if holds_numbers(kind) or _may_be_packed_floats(table.head.column(each.column)):
            raise InputError(
                f"{each.name!r} in {table.name} holds numbers as {str(kind)[:80]}, which cannot be features. "
                "Export them as columns or as one list of numbers a row, or name the column in --drop."
            )


def _may_be_packed_floats(values: pa.Array) -> bool:
    """As embeddings are kept in SQLite: bytes of one length, longer than any digest."""
    if not (pa.types.is_binary(values.type) or pa.types.is_large_binary(values.type)):
        return False
    lengths = pc.binary_length(values).drop_null().unique().to_pylist()
    return len(lengths) == 1 and lengths[0] >= 128 and lengths[0] % 4 == 0


def _refuse_extra_positions(table: Table, fields: Sequence[Field]) -> None:
    if extra := [each.name for each in fields]:
        raise InputError(
            f"{table.name} has no header and {len(extra)} column(s) that the earlier data did not have "
            f"({listed(extra)}), so its columns cannot be matched. Name the extra ones in --drop."
        )
