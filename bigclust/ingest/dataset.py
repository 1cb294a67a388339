"""From whatever the user names to features and the columns beside them.

Matrices and feature stores are read where they lie. Anything else, and any choice of columns or
rows, is first ingested into a store. Classes from another file are then joined on.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from bigclust.data.feature_store import (
    SOURCE_ROW,
    ColumnType,
    FeatureGroup,
    FeatureStore,
    Layout,
    Roles,
    column_named,
    is_feature_store,
)
from bigclust.data.inputs import open_features
from bigclust.data.source import SomeColumns, Source, Stored, in_memory, is_path
from bigclust.data.zarr_source import from_array
from bigclust.engine.statistic import Statistic
from bigclust.errors import InputError
from bigclust.ingest.columns.features import features_note
from bigclust.ingest.options import Reading, as_tuple
from bigclust.ingest.pipeline import are_images, ingest, refuse_idle_formats
from bigclust.ingest.readers.arrays.containers import ZARR_OPTIONS
from bigclust.ingest.readers.feature_store import Recast, context_of, feature_as_context, features_of
from bigclust.ingest.readers.formats import is_matrix
from bigclust.ingest.sentinels import find_sentinels, without_sentinels
from bigclust.ingest.store.labels import outside_column
from bigclust.options import Names

_BOOKKEEPING = ("unreadable", "image_hash", "image_stamp")  # of images
_CLASSES_OF_IMAGES = ("folder", "boxes")
_ROLES = {"id", "by", "time", "position", "image", "unlabelled"}
_NEED_NO_COPY = {"truth", "encoding", "keep_sentinels"}


@dataclass(frozen=True)
class Dataset:
    """Features, and for a table or images the store that holds them and their context.

    `context` has every kept column, as text, int64, floats or datetime64. Times in `zones` are in UTC.
    """

    source: Source
    groups: tuple[FeatureGroup, ...]
    store: FeatureStore | None = None
    columns: dict[str, Source] = field(default_factory=dict)  # "truth" and "labels", if there are such
    notes: tuple[str, ...] = ()
    context: dict[str, Stored] = field(default_factory=dict)
    roles: Roles = field(default_factory=Roles)
    sentinels: Mapping[str, tuple[float, ...]] = field(default_factory=dict)  # by feature
    reads: float = 0.0  # of the features, that opening them took
    surveyed: tuple[Source, list[Any]] | None = None  # the source of that read, and what was found alongside

    @classmethod
    def of(cls, store: FeatureStore) -> Self:
        context = context_of(store)
        hidden = {*_BOOKKEEPING, SOURCE_ROW} if store.ids is None else set(_BOOKKEEPING)
        for name in hidden.difference(store.roles.by):
            context.pop(name, None)
        truth: dict[str, Source] = {}
        if store.truth is not None:
            truth["truth"] = from_array(store.truth, rows=store.rows)
        return cls(features_of(store), store.groups, store, truth, store.notes, context, store.roles)

    @property
    def ids(self) -> tuple[str, Stored] | None:
        """The id column and its name. A sample without one is known by its rows' numbers in the source."""
        if self.store is None:
            return None
        if self.store.ids is not None:
            return str(self.roles.id), self.text(self.store.ids)
        return ("row", self.text(self.store.kept[SOURCE_ROW])) if SOURCE_ROW in self.store.kept else None

    @property
    def features_are_named(self) -> bool:
        """Whether the user, or an earlier run, chose the features."""
        return self.roles.features_are_named

    @property
    def zones(self) -> dict[str, str]:
        types = self.store.layout.types if self.store else {}
        return {name: kind.zone for name, kind in types.items() if kind.zone}

    @property
    def layout(self) -> Layout | None:
        """The columns as they are now used. Give it as `like`, to open new rows in the same way."""
        if self.store is None:
            return None
        stored = self.store.layout
        new = (name for name in self.context if name not in stored.kept)
        moved = {name: ColumnType(self.context[name].dtype.name) for name in new}
        return replace(
            stored,
            columns=self.source.names or (),
            groups=self.groups,
            roles=self.roles,
            kept=(*stored.kept, *moved),
            types={**stored.types, **moved},
            sentinels=self.sentinels,
        )

    def text(self, array: Any) -> Stored:
        """One of the store's arrays, as text."""
        return _as_text(from_array(array, rows=self.source.n_rows))

    def as_text(self, name: str) -> Stored:
        """A column of the context as text, with "" where it is missing."""
        return _as_text(self.context[name])

    def with_groups(self, names: Names) -> Self:
        """Only the named feature groups."""
        wanted = {name.strip() for entry in as_tuple(names) for name in entry.split(",")}
        names = [group.name for group in self.groups]
        if unknown := wanted.difference(names):
            raise InputError(f"There is no feature group {min(unknown)!r}. Choose from {names}.")
        if len(wanted) in (0, len(self.groups)):
            return self
        return self.with_columns(sorted(at for g in self.groups if g.name in wanted for at in g.columns))

    def with_context(self, names: Iterable[str]) -> Self:
        """With these features moved to the context."""
        if not (names := list(names)):
            return self
        assert self.store and self.source.names
        context = self.context | {name: feature_as_context(self.store, name) for name in names}
        rest = [at for at, name in enumerate(self.source.names) if name not in names]
        return replace(self.with_columns(rest), context=context)

    def with_columns(self, positions: Sequence[int]) -> Self:
        assert isinstance(self.source, Stored)
        moved = {old: new for new, old in enumerate(positions)}
        renumbered = (
            replace(g, columns=tuple(moved[at] for at in g.columns if at in moved)) for g in self.groups
        )
        source, groups = SomeColumns.of(self.source, positions), tuple(g for g in renumbered if g.columns)
        present = features_note(source.names or (), groups)
        notes = tuple(present if note.startswith("Features (") else note for note in self.notes)
        return replace(self, source=source, groups=groups, notes=notes)


def _as_text(column: Stored) -> Stored:
    return column if column.dtype.kind in "TO" else Recast.of(column, "T")


def open_dataset(
    data: Any,
    reading: Reading,
    seed: int,
    scratch: Callable[[], str],
    labels: Any = None,
    like: Layout | None = None,
    dry_run: bool = False,
    alongside: Callable[[Dataset], Sequence[Statistic[Any]]] = lambda _: (),
) -> Dataset:
    """`scratch` gives the path for a store, if one is needed. `like` holds the columns of an earlier run.

    The features are read once if they may hold sentinels. Statistics `alongside` share that read, and a
    `dry_run` only counts it.
    """
    if is_path(data) and Path(data, "run.json").is_file() and Path(data, "rows.zarr").is_dir():
        raise InputError(f"{data} is a folder of results. Name the data that it was made from.")
    wanted = {"truth": reading.truth, "labels": labels}
    files = {role: given for role, given in wanted.items() if _is_outside(given)}
    named = {role: given for role, given in wanted.items() if role not in files and given is not None}
    refuse_idle_formats(data, reading, is_path(files.get("labels")))

    dataset = _in_place(data, reading, named, like)
    if dataset is None and are_images(data):
        dataset = _from_images(data, reading, scratch(), named, files, like)
    elif dataset is None:
        if "labels" in files and (reading.sample or reading.where) and not reading.id:
            option = "--sample" if reading.sample else "--where"
            raise InputError(f"With {option}, labels from a file need --id to be matched with the rows.")
        dataset = _from_table(data, reading, seed, scratch(), named.get("labels"), like)
        files.pop("truth", None)  # It was joined as the rows were stored.
    for role, given in files.items():
        column, joining = outside_column(role, given, dataset.source.n_rows, dataset.ids, reading)
        dataset = replace(dataset, columns=dataset.columns | {role: column}, notes=(*dataset.notes, *joining))
    if reading.keep_sentinels or dataset.roles.keeps_sentinels or (like and like.roles.keeps_sentinels):
        return replace(dataset, roles=replace(dataset.roles, keeps_sentinels=True))
    store = dataset.store
    must_look = store is None or (store.may_hold_sentinels and not store.layout.is_of_images)
    found, results = (
        find_sentinels(dataset.source, alongside(dataset)) if must_look and not dry_run else ([], [])
    )
    dataset = replace(dataset, surveyed=(dataset.source, results))
    source, sentinels, notes = without_sentinels(dataset.source, found, like.sentinels if like else {})
    return replace(
        dataset, source=source, sentinels=sentinels, reads=float(must_look), notes=(*dataset.notes, *notes)
    )


def _in_place(data: Any, reading: Reading, named: dict[str, str], like: Layout | None) -> Dataset | None:
    """A matrix or a store as it is, unless the options call for a new store."""
    choices = reading.given() - _NEED_NO_COPY - ({"unlabelled"} if _is_outside(reading.truth) else set())
    if is_path(data) and is_feature_store(data):
        store = FeatureStore.open(data)
        own = ((name, getattr(reading, name), getattr(store.roles, name)) for name in _ROLES)
        choices -= {name for name, given, stored in own if as_tuple(given) == as_tuple(stored)}
        return None if choices else _from_store(store, named, like)
    if named or choices.difference(ZARR_OPTIONS) or not is_matrix(data):
        return None
    source = open_features(data, reading.allow_absent_chunks)
    return Dataset(source, (FeatureGroup("features", "matrix", tuple(range(source.n_columns))),))


def _from_store(store: FeatureStore, named: dict[str, str], like: Layout | None) -> Dataset | None:
    """None if it lacks a column of classes that is named, or a feature of the earlier run."""
    dataset = Dataset.of(store)
    texts: dict[str, Source] = {name: dataset.as_text(name) for name in dataset.context}
    if len(store.roles.truth) == 1:
        texts[store.roles.truth[0]] = dataset.columns["truth"]
    for role, name in named.items():
        if (known := column_named(texts, name)) is None:
            return None
        dataset.columns[role] = texts[known]
    if like is None:
        return dataset
    if not set(like.columns) <= set(store.columns):
        return None
    dataset = dataset.with_context(name for name in like.kept if name in store.columns)
    if like.columns != (names := dataset.source.names or ()):
        dataset = dataset.with_columns([names.index(name) for name in like.columns])
    return replace(dataset, roles=_inherited(dataset, like.roles))


def _inherited(dataset: Dataset, earlier: Roles) -> Roles:
    """The store's roles, and else the earlier run's, as far as there are those columns."""
    roles = replace(dataset.roles, features_are_named=True)
    for role in ("by", "time", "position", "image"):
        names = as_tuple(getattr(earlier, role))
        columns = [dataset.context.get(name) for name in names]
        fits = all(each and (role in ("by", "image") or each.dtype.kind != "T") for each in columns)
        if fits and not getattr(roles, role):
            roles = replace(roles, **{role: getattr(earlier, role)})
    return roles


def _from_table(
    data: Any, reading: Reading, seed: int, path: str, labels: str | None, like: Layout | None
) -> Dataset:
    """`labels` names a column, which is kept whatever it holds."""
    if labels and labels != reading.truth:
        reading = replace(reading, by=(*as_tuple(reading.by), labels))
    if not is_feature_store(path):
        ingest(data, path, reading, like=like, seed=seed)
    dataset = _from_store(FeatureStore.open(path), {}, like)
    assert dataset
    if labels and labels == reading.truth:
        dataset.columns["labels"] = dataset.columns["truth"]
    elif labels:  # It may have been named by its position.
        name = column_named(dataset.context, labels) or dataset.roles.by[-1]
        dataset.columns["labels"] = dataset.as_text(name)
    return dataset


def _from_images(
    data: Any,
    reading: Reading,
    path: str,
    named: dict[str, str],
    files: Mapping[str, object],
    like: Layout | None,
) -> Dataset:
    """Their only classes are those of their folders or boxes. Files of others are checked first."""

    def check_ids(ids: list[str]) -> None:
        for role, given in files.items():
            outside_column(role, given, len(ids), ("path", in_memory(np.array(ids, object))), reading)

    if (column := named.get("labels", "folder")) not in _CLASSES_OF_IMAGES:
        raise InputError(f"Images have no column {column!r}. Use --labels folder for their folders' names.")
    own = replace(reading, truth=named.get("truth", named.get("labels")), encoding=Reading.encoding)
    own = replace(own, unlabelled=()) if "truth" in files else own
    if not is_feature_store(path):
        ingest(data, path, own, like=like, check_ids=check_ids)
    dataset = _from_store(FeatureStore.open(path), named, like)
    if dataset is None:
        raise InputError("The run was made from other columns than the descriptors of images. Give a table.")
    if "truth" not in named:
        dataset.columns.pop("truth", None)
    return dataset


def _is_outside(given: Any) -> bool:
    """Whether classes are given as an array, a table or a file, and not as a column's name."""
    if not isinstance(given, str):
        return given is not None
    if given in _CLASSES_OF_IMAGES:  # The annotations may well lie in a folder called "boxes".
        return False
    has_suffix = given.lower().endswith((".npy", ".zarr", ".csv", ".parquet"))
    return has_suffix or "://" in given or Path(given).exists()
