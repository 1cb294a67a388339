"""The roles that are not guessed: from the options, an earlier run and the format, in that order."""

from collections.abc import Sequence

from bigclust.data.feature_store import Roles
from bigclust.errors import InputError
from bigclust.ingest.options import Reading, as_tuple
from bigclust.ingest.readers.table import Table, column_names
from bigclust.text import listed

COLUMN_ROLES = ("id", "truth", "by", "time", "position", "image")  # Each is an option, and a field of Roles.


def named_roles(table: Table, reading: Reading, earlier: Roles, features: Sequence[str]) -> Roles:
    """Each column is under the name that it has in the table. `features` are given no other role."""
    named = {*table.select(reading.features, "--features", globs=False), *table.all_named(*features)}
    inherited = earlier, table.roles

    def present(names: Sequence[str]) -> tuple[str, ...]:
        return tuple(name for name in names if set(table.named(name)) - named)

    def columns(option: str, most: int | None = None) -> tuple[str, ...]:
        names = getattr(reading, option)
        for roles in inherited:
            own = () if option == "truth" and roles.truth_is_external else as_tuple(getattr(roles, option))
            if not names and (option == "by" or present(own) == own):
                names = present(own)
        fields = table.select(names, f"--{option}")
        if most and len(fields) > most:
            takes = "one column" if most == 1 else "two columns at most"
            raise InputError(f"--{option} takes {takes}, not {listed(column_names(fields))}.")
        for each in fields:
            if option != "image" and each.kind != "embedding" and each.type_in(table.head).num_fields:
                raise InputError(f"{each.name!r} holds lists or records, so it cannot be the --{option}.")
        return tuple(each.name for each in fields)

    def column(option: str) -> str | None:
        return next(iter(columns(option, 1)), None)

    drop = [*as_tuple(reading.drop), *present([*earlier.drop, *table.roles.drop])]
    return Roles(
        id=column("id"),
        truth=columns("truth"),
        by=columns("by"),
        time=column("time"),
        position=columns("position", 2),
        image=column("image"),
        drop=column_names(table.select(drop, "--drop")),
        na_values=as_tuple([*table.roles.na_values, *earlier.na_values, *as_tuple(reading.na_values)]),
        unlabelled=as_tuple([*table.roles.unlabelled, *earlier.unlabelled, *as_tuple(reading.unlabelled)]),
        keeps_sentinels=reading.keep_sentinels or any(roles.keeps_sentinels for roles in inherited),
    )
