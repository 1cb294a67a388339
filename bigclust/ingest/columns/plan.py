"""A store's layout, from the first rows of its first table."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa
import pyarrow.compute as pc

from bigclust.data.feature_store import TEXT, FeatureStore, Layout, Roles
from bigclust.errors import InputError
from bigclust.ingest.columns.context import context_types, with_only_time
from bigclust.ingest.columns.features import (
    dtype_of,
    extra_positions,
    feature_groups,
    features_note,
    find_features,
)
from bigclust.ingest.columns.inference import (
    TIMES,
    UNUSABLE,
    Assumptions,
    find_padding,
    guess_context,
    looks_like_ids,
    refuse_rounded_features,
)
from bigclust.ingest.columns.pictures import find_pictures, with_picture_features
from bigclust.ingest.columns.roles import COLUMN_ROLES, named_roles
from bigclust.ingest.options import Reading, as_tuple
from bigclust.ingest.readers.cells import holds_numbers, is_bytes
from bigclust.ingest.readers.table import Field, Table, column_names
from bigclust.text import listed


@dataclass(frozen=True)
class ColumnPlan:
    """A store's layout, and what users should know about how it was chosen."""

    layout: Layout
    notes: tuple[str, ...] = ()
    assumptions: Assumptions = field(default_factory=Assumptions)
    time_is_guessed: bool = False  # so it may yet turn out to be text


def plan_columns(
    table: Table,
    reading: Reading,
    like: Layout | None = None,
    numeric: Collection[str] = (),
    earlier: Roles | None = None,
    filled: Collection[str] = (),
) -> ColumnPlan:
    """`like` gives the exact features, and it or `earlier` the roles that the options omit.

    `numeric` are columns that are known to hold numbers, and `filled` those known to hold anything.
    """
    roles = named_roles(
        table, reading, like.roles if like else earlier or Roles(), like.columns if like else ()
    )
    table, not_kept = (
        table.with_na_values(roles.na_values),
        table.all_named(roles.id, *roles.truth, *roles.drop),
    )
    context = table.all_named(*roles.by, roles.time, *roles.position, roles.image)
    context += [each for each in table.all_named(*(like.kept if like else ())) if each not in not_kept]
    taken = {*not_kept, *context}
    named, wanted = _named_features(table, reading, like, taken)
    forced = {*named, *table.all_named(*numeric)}.union(*_grouped(table, reading, globs=False).values())

    undecided = [each for each in table.fields if each not in taken and each not in forced]
    padding = dict.fromkeys(each for each in find_padding(table, undecided) if each.name not in filled)
    undecided = [each for each in undecided if each not in padding]
    if roles.image is None and (image := find_pictures(table, undecided + context)):
        roles, context = replace(roles, image=image), context + table.named(image)
        undecided = [each for each in undecided if each.name != image]
    guessed = guess_context(table, undecided, table.all_named(*roles.truth))
    unusable = [each for each in guessed if guessed[each] == UNUSABLE]
    _refuse_unusable_numbers(table, [each for each in unusable if each in wanted])
    kept = dict.fromkeys(context + [each for each in undecided if guessed.get(each, UNUSABLE) != UNUSABLE])
    taken.update(kept, unusable, padding)
    features = named if like else [each for each in table.fields if each in wanted and each not in taken]
    used = {*not_kept, *kept, *features, *padding}
    left_out = [each for each in table.fields if each not in used]
    if like and left_out and not table.has_header:
        raise extra_positions(table, left_out)

    types = context_types(table, kept, roles, like)
    if roles.time is None:
        counts = [] if like else [each for each in guessed if guessed[each] == TIMES]
        roles, types = with_only_time(table, roles, types, counts)
    are_named = bool(like or reading.features or table.roles.features_are_named)
    layout = Layout(
        columns=tuple(each.name for each in features),
        groups=feature_groups(features, _grouped(table, reading)),
        dtype=dtype_of(table.head, features),
        roles=replace(roles, drop=(*roles.drop, *column_names(left_out)), features_are_named=are_named),
        kept=tuple(types),
        types={name: kind for name, kind in types.items() if kind != TEXT},
        encoder=table.layout.encoder if table.layout else "",
    )
    if like and reading.encoder is not None and not like.encoder:
        raise InputError("The earlier rows' pictures were not described, so these cannot be. Omit --encoder.")
    if like:
        layout = replace(layout, columns=like.columns, groups=like.groups, encoder=like.encoder)
    elif reading.encoder is not None:
        layout = with_picture_features(layout, table, reading.encoder)
    notes = _notes(table, layout, reading, guessed, left_out)
    if not layout.columns:
        notes += ["To cluster its pictures, pass --encoder descriptors."] if roles.image else []
        raise InputError(" ".join([f"{table.name} has no numeric column to cluster on.", *notes]))
    notes.insert(0, features_note(layout.columns, layout.groups))
    return ColumnPlan(layout, tuple(notes), Assumptions.of(table, guessed, wanted, padding), not reading.time)


def plan_append(table: Table, reading: Reading, like: Layout | None, old: FeatureStore) -> ColumnPlan:
    """The store's own layout. Options may be repeated, so that one command serves every day."""

    def chosen(layout: Layout, option: str) -> Sequence[str]:
        if option == "group":
            return [f"{group.name}: {layout.columns[at]}" for group in layout.groups for at in group.columns]
        return layout.columns if option == "features" else as_tuple(getattr(layout.roles, option))

    if not len(table.head):
        return ColumnPlan(old.layout)
    if reading.features or reading.group:
        new = plan_columns(table, reading, None, old.columns, old.roles).layout
    else:
        new = plan_columns(table, reading, like or old.layout).layout
    for option in sorted(reading.given() & {*COLUMN_ROLES, "features", "group"}):
        now, then = chosen(new, option), chosen(old.layout, option)
        if set(map(str.casefold, now)) != set(map(str.casefold, then)):
            raise InputError(
                f"--{option} is {listed(now)}, but {old.path} was made with {listed(then) or 'none'}. "
                "Omit the option, or ingest to a new store."
            )
    roles = replace(old.roles, na_values=new.roles.na_values, unlabelled=new.roles.unlabelled)
    return ColumnPlan(replace(old.layout, roles=roles))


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


def _notes(
    table: Table, layout: Layout, reading: Reading, guessed: Mapping[Field, str], left_out: Sequence[Field]
) -> list[str]:
    """All that was decided for the user, who has been told of a store's context before."""
    roles, reasons = layout.roles, defaultdict(list)
    news = [each for each in guessed if not (table.layout and each.name in table.context)]
    for each in news:
        reason = TIMES if layout.type_of(each.name).time_unit else guessed[each]
        if reason != UNUSABLE and each.name != roles.time:
            reasons[f"Kept, but not a feature ({reason})"].append(each)
    for each in left_out:
        reasons[f"Left out ({guessed.get(each, 'not among the features asked for')})"].append(each)
    found = [("--time", roles.time, reading.time), ("--image", roles.image, reading.image)]
    ids = [
        each.name
        for each in news
        if not roles.id and guessed[each] != UNUSABLE and looks_like_ids(table, each)
    ]
    return [
        *(f"{why}: {listed(column_names(fields))}." for why, fields in reasons.items()),
        *(f"{name!r} is taken as the {option}." for option, name, typed in found if name and not typed),
        *(
            f"{name!r} looks like an id. Name it in --id to see it in place of row numbers."
            for name in ids[:1]
        ),
    ]


def _refuse_unusable_numbers(table: Table, fields: Sequence[Field]) -> None:
    for each in fields:
        kind = each.type_in(table.head)
        if holds_numbers(kind) or _may_be_packed_floats(table.head.column(each.column)):
            raise InputError(
                f"{each.name!r} in {table.name} holds numbers as {str(kind)[:80]}, which cannot be features. "
                "Export them as columns or as one list of numbers a row, or name the column in --drop."
            )


def _may_be_packed_floats(values: pa.Array) -> bool:
    """As embeddings are kept in SQLite: bytes of one length, longer than any digest."""
    if not is_bytes(values.type):
        return False
    lengths = pc.binary_length(values).drop_null().unique().to_pylist()
    return len(lengths) == 1 and lengths[0] >= 128 and lengths[0] % 4 == 0
