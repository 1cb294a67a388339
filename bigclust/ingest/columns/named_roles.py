"""The roles that are not guessed: from the options, an earlier run and the format, in that order."""

from collections.abc import Sequence
from dataclasses import replace

from bigclust.data.feature_store import Roles
from bigclust.errors import InputError
from bigclust.ingest.columns.features import value_type
from bigclust.ingest.options import Reading, as_tuple, values_of
from bigclust.ingest.readers.table import Field, Table, column_names
from bigclust.text import listed


def named_roles(table: Table, reading: Reading, earlier: Roles | None, features: Sequence[str]) -> Roles:
    """Each column is under the name that it has in the table. `features` are given no other role."""
    named = {*table.select(reading.features, "--features", globs=False)}
    named.update(each for name in features for each in table.named(name))
    for roles in filter(None, [earlier, table.roles]):
        reading = _inherit(table, reading, roles, named)

    def columns(option: str, most: int | None = None) -> tuple[str, ...]:
        fields = table.select(getattr(reading, option), f"--{option}")
        if most and len(fields) > most:
            takes = "one column" if most == 1 else "two columns at most"
            raise InputError(f"--{option} takes {takes}, not {listed(column_names(fields))}.")
        for each in fields:
            if option != "image" and each.kind != "embedding" and value_type(table, each).num_fields:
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
        drop=column_names(table.select(reading.drop, "--drop")),
        na_values=values_of(reading.na_values),
        keeps_sentinels=reading.keep_sentinels,
        unlabelled=values_of(reading.unlabelled),
    )


def _inherit(table: Table, reading: Reading, roles: Roles, features: set[Field]) -> Reading:
    """Fill the options that were not given from these roles, as far as the table has their columns."""

    def present(*names: str | None) -> tuple[str, ...]:
        return tuple(name for name in names if name and set(table.named(name)) - features)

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
        keep_sentinels=reading.keep_sentinels or roles.keeps_sentinels,
        unlabelled=(*roles.unlabelled, *values_of(reading.unlabelled)),
    )
