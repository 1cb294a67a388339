"""The features among a table's fields: finding them by name, their type and their groups."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import pyarrow as pa

from bigclust.data.feature_store import FeatureGroup, GroupKind
from bigclust.errors import InputError
from bigclust.ingest.readers.cells import is_numeric
from bigclust.ingest.readers.table import Field, Table, column_names
from bigclust.text import listed


def features_note(columns: Sequence[str], groups: Sequence[FeatureGroup]) -> str:
    """An embedding stands under its own name, once."""
    vectors = {at: group.name for group in groups if group.kind == "embedding" for at in group.columns}
    names = dict.fromkeys(vectors.get(at, name) for at, name in enumerate(columns))
    return f"Features ({len(columns):,}): {listed(names, 40)}."


def find_features(table: Table, columns: Sequence[str]) -> list[Field]:
    """The fields with these names, or an error that names those that are missing."""
    found = [table.named(name) for name in columns]
    if missing := [name for name, fields in zip(columns, found, strict=True) if len(fields) != 1]:
        has = "" if table.has_header else " It has no header, so its columns go by position."
        raise InputError(
            f"{table.name} lacks the feature column(s) {listed(missing, 40)}.{has} "
            "Export it with the same columns as the earlier data."
        )
    features = [fields[0] for fields in found]
    for name in {each.group for each in features if each.kind == "embedding"}:
        used = sum(each.group == name for each in features)
        if used != len(table.named(name)):
            raise InputError(
                f"The embedding {name!r} has {len(table.named(name))} values a row in {table.name} "
                f"and had {used} before. Compute both with the same model."
            )
    return features


def extra_positions(table: Table, extra: Sequence[Field]) -> InputError:
    return InputError(
        f"{table.name} has no header and {len(extra)} column(s) that the earlier data did not have "
        f"({listed(each.name for each in extra)}), so its columns cannot be matched. Name those in --drop."
    )


def dtype_of(batch: pa.RecordBatch, features: Sequence[Field]) -> str:
    """float32 if that holds every value of every type among the features exactly."""
    types = {each.type_in(batch) for each in {each.column: each for each in features}.values()}
    narrow = all(kind == pa.float32() or (is_numeric(kind) and kind.bit_width <= 16) for kind in types)
    return "float32" if narrow else "float64"


def feature_groups(features: Sequence[Field], grouped: Mapping[str, list[Field]]) -> tuple[FeatureGroup, ...]:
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
