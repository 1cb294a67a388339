"""The feature store: a versioned Zarr group of raw features, with ids, truth and context beside them.

The group's own metadata is the commit record. It is written last and holds the row count, so whatever lies
past that count, or in a group without the record, belongs to a write that did not finish.

Version 1 held all context as text. It differs from version 2 only in keys that it lacks, which have defaults.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import zarr

from bigclust.data import transaction
from bigclust.data.source import absolute, check_width
from bigclust.errors import InputError
from bigclust.options import Location
from bigclust.records import parse

FORMAT_VERSION = 2
RECORD = "bigclust_feature_store"
SOURCE_ROW = "source_row"  # the kept column of the rows' numbers in their source, if only some were taken
PICTURES = "_pictures"  # the folder for images that came as bytes

GroupKind = Literal["scalars", "embedding", "matrix"]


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
    unlabelled: tuple[str, ...] = ()
    keeps_sentinels: bool = False
    time: str | None = None
    position: tuple[str, ...] = ()  # along and across, or along alone
    image: str | None = None
    features_are_named: bool = False  # the user chose them, so none may be moved to the context


@dataclass(frozen=True)
class ColumnType:
    """What a context column holds: text, int64, float32, float64, datetime64[us] or datetime64[ns]."""

    dtype: str = "text"
    zone: str | None = None  # Times that have one are stored in UTC.
    notation: str | None = None  # of times in the source: a format of the day, or the unit of a count

    @property
    def time_unit(self) -> str | None:
        return self.dtype[-3:-1] if self.dtype.startswith("datetime64") else None


TEXT = ColumnType()


@dataclass(frozen=True)
class Layout:
    """The columns of a store. `kept` names the context: all columns but the features, id and truth."""

    columns: tuple[str, ...]
    groups: tuple[FeatureGroup, ...]
    dtype: str = "float64"
    roles: Roles = Roles()
    kept: tuple[str, ...] = ()
    types: Mapping[str, ColumnType] = field(default_factory=dict)  # of the kept columns that are not text
    encoder: str = ""  # the network that described the images, if one did
    sentinels: Mapping[str, tuple[float, ...]] = field(default_factory=dict)  # that a run took as missing

    def __post_init__(self) -> None:
        check_width(len(self.columns))

    @property
    def is_of_images(self) -> bool:
        return self.kept[:2] == ("file", "unreadable")

    def type_of(self, name: str) -> ColumnType:
        return self.types.get(name, TEXT)

    def kept_arrays(self) -> dict[str, str]:
        """Each kept column's array. Only a plain word names its own, so no name can leave the store."""
        taken = {"features", "feature", "row", "id", "truth"}
        arrays = {}
        for position, name in enumerate(self.kept):
            plain = re.fullmatch(r"[A-Za-z]\w{0,63}", name, re.ASCII) and name.lower() not in taken
            arrays[name] = name if plain else f"_column_{position}"
            taken.add(name.lower())
        return arrays

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Layout:
        layout = parse(cls, saved)
        if "types" not in saved and layout.is_of_images:  # version 1
            return replace(layout, roles=replace(layout.roles, image="file"))
        return layout


@dataclass(frozen=True)
class Commit:
    """The commit record."""

    format_version: int
    rows: int
    layout: Layout
    notes: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()  # the values of the truth, sorted, without ""
    arrays: Mapping[str, str] = field(default_factory=dict)  # of the kept columns whose type has changed
    whole: tuple[int, ...] = ()  # the features that hold only whole numbers
    may_hold_sentinels: bool = True  # If not, opening the store need not read it.
    files: tuple[str, ...] = ()  # a digest of the path, size and time of each file that was read

    @property
    def kept_arrays(self) -> dict[str, str]:
        return {**self.layout.kept_arrays(), **self.arrays}


@dataclass(frozen=True, kw_only=True)
class FeatureStore(Commit):
    """A finished store, read-only. Read only the first `rows` rows of its arrays: they may be longer."""

    path: str
    group: zarr.Group

    @classmethod
    def open(cls, location: Location) -> FeatureStore:
        path = absolute(location)
        group = _open_group(path)
        if group is None or RECORD not in group.attrs:
            raise InputError(f"{path} is not a finished feature store. Make one with `bigclust ingest`.")
        record: Any = group.attrs[RECORD]
        if record["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {record['format_version']} and this bigclust reads up to version "
                f"{FORMAT_VERSION}. Upgrade bigclust."
            )
        return cls(**vars(parse(Commit, record)), path=path, group=group)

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
        features = self._array("features")
        if features.shape[1:] != (len(self.columns),):
            raise InputError(
                f"The features of {self.path} have shape {features.shape}, but it was made with "
                f"{len(self.columns):,} columns, so another tool has changed it. Ingest the data again."
            )
        return features

    @property
    def ids(self) -> zarr.Array | None:
        return None if self.roles.id is None else self._array("id")

    @property
    def truth(self) -> zarr.Array | None:
        """Each row's class, or "" if it is unlabelled."""
        return self._array("truth") if self.roles.truth else None

    @cached_property
    def kept(self) -> dict[str, zarr.Array]:
        """The context, under its names in the source. Times are counts of their unit since 1970."""
        return {name: self._array(array) for name, array in self.kept_arrays.items()}

    def _array(self, name: str) -> zarr.Array:
        try:
            array = self.group.get(name) if re.fullmatch(r"\w+", name) else None
        except ValueError:  # Its zarr.json is damaged.
            array = None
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
    if "://" not in path:
        transaction.settle(path)  # An --overwrite may have been killed as it moved the arrays in.
        if not Path(path, "zarr.json").is_file():
            return None
    try:
        # Consolidated metadata, which xarray adds, goes stale at the next append.
        place = path if "://" in path else Path(path)
        return zarr.open_group(place, mode="r", zarr_format=3, use_consolidated=False)
    except (FileNotFoundError, ValueError):
        return None
