"""The feature store: a versioned Zarr group of raw features, with ids, truth and other text beside them.

The group's own metadata is the commit record. It is written last and holds the row count, so whatever lies
past that count, or in a group without the record, belongs to a write that did not finish.
"""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import zarr

from bigclust.data.source import absolute
from bigclust.errors import MAX_COLUMNS, InputError

FORMAT_VERSION = 1
RECORD = "bigclust_feature_store"
SOURCE_ROW = "source_row"  # the kept column that gives a sample's row numbers in its source

GroupKind = Literal["scalars", "embedding", "matrix"]
Location = str | os.PathLike[str]


@dataclass(frozen=True)
class FeatureGroup:
    """Columns that are weighted and compared as one."""

    name: str
    kind: GroupKind
    columns: tuple[int, ...]

    @property
    def has_own_units(self) -> bool:
        """Scalars are standardised by default; embeddings and bare matrices are not."""
        return self.kind == "scalars"


@dataclass(frozen=True)
class Roles:
    """What the source's other columns are for. Later commands inherit this."""

    id: str | None = None
    truth: tuple[str, ...] = ()  # one column, or several that are one-hot
    by: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    na_values: tuple[str, ...] = ()
    truth_is_external: bool = False  # it came from a separate table or array


@dataclass(frozen=True)
class Layout:
    """The columns of a store. `kept` names the text columns beside id and truth, and includes `roles.by`."""

    columns: tuple[str, ...]
    groups: tuple[FeatureGroup, ...]
    dtype: str = "float64"
    roles: Roles = Roles()
    kept: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_width(len(self.columns))

    def kept_arrays(self) -> dict[str, str]:
        """Each kept column's array. Only a plain word names its own, so no name can leave the store."""
        taken = {"features", "feature", "row", "id", "truth"}
        arrays = {}
        for position, name in enumerate(self.kept):
            plain = re.fullmatch(r"[A-Za-z]\w{0,63}", name, re.ASCII) and name.lower() not in taken
            arrays[name] = name if plain else f"_column_{position}"
            taken.add(name.lower())
        return arrays

    def text_arrays(self) -> list[str]:
        """The names of all the per-row text arrays."""
        special = ["id"] * (self.roles.id is not None) + ["truth"] * bool(self.roles.truth)
        return [*special, *self.kept_arrays().values()]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Layout:
        def with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
            return {key: tuple(value) if isinstance(value, list) else value for key, value in fields.items()}

        groups = tuple(FeatureGroup(**with_tuples(group)) for group in saved["groups"])
        roles = Roles(**with_tuples(saved["roles"]))
        return cls(tuple(saved["columns"]), groups, saved["dtype"], roles, tuple(saved["kept"]))


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"There are {columns:,} columns and the limit is {MAX_COLUMNS:,}. Export fewer, "
            "or transpose the data if each defect is a column."
        )


@dataclass(frozen=True)
class FeatureStore:
    """A finished store, read-only. Read only the first `rows` rows of its arrays: they may be longer."""

    path: str
    group: zarr.Group
    rows: int
    layout: Layout
    notes: tuple[str, ...]
    parts: tuple[str, ...]  # a fingerprint of each file's rows, so that none is appended twice
    classes: tuple[str, ...]  # the values of the truth, sorted, without ""

    @classmethod
    def open(cls, location: Location) -> FeatureStore:
        path = absolute(location)
        group = _open_group(path)
        if group is None or RECORD not in group.attrs:
            raise InputError(f"{path} is not a finished feature store. Make one with `bigclust ingest`.")
        record: Any = group.attrs[RECORD]
        if record["format_version"] != FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {record['format_version']} and this bigclust reads version "
                f"{FORMAT_VERSION}. Upgrade bigclust."
            )
        layout = Layout.from_json(record["layout"])
        notes, parts, classes = (tuple(record[key]) for key in ("notes", "parts", "classes"))
        return cls(path, group, record["rows"], layout, notes, parts, classes)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.layout.columns

    @property
    def groups(self) -> tuple[FeatureGroup, ...]:
        return self.layout.groups

    @property
    def roles(self) -> Roles:
        return self.layout.roles

    @property
    def features(self) -> zarr.Array:
        """Rows by columns, unscaled, NaN where a value is missing."""
        return self._array("features")

    @property
    def ids(self) -> zarr.Array | None:
        return None if self.roles.id is None else self._array("id")

    @property
    def truth(self) -> zarr.Array | None:
        """Each row's class, or "" if it is unlabelled."""
        return self._array("truth") if self.roles.truth else None

    @property
    def kept(self) -> dict[str, zarr.Array]:
        """The other text columns, under their names in the source."""
        return {name: self._array(array) for name, array in self.layout.kept_arrays().items()}

    def _array(self, name: str) -> zarr.Array:
        array = self.group.get(name)
        if not isinstance(array, zarr.Array) or array.shape[0] < self.rows:
            raise InputError(
                f"The array {name!r} of {self.path} is absent or cut short. Ingest the data again."
            )
        return array


def is_feature_store(location: Location) -> bool:
    """Whether a finished feature store, of any version, is at this path or URL."""
    group = _open_group(absolute(location))
    return group is not None and RECORD in group.attrs


def column_named(names: Collection[str], name: str) -> str | None:
    """The one of `names` that is spelt so, or else the only one that differs just in letter case."""
    alike = [each for each in names if each.casefold() == name.strip().casefold()]
    return name if name in names else alike[0] if len(alike) == 1 else None


def _open_group(path: str) -> zarr.Group | None:
    if "://" not in path and not Path(path, "zarr.json").is_file():
        return None
    try:
        node = zarr.open(path if "://" in path else Path(path), mode="r", zarr_format=3)
    except (FileNotFoundError, ValueError):
        return None
    return node if isinstance(node, zarr.Group) else None
