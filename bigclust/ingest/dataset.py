"""From whatever the user names to features and the columns beside them.

Matrices and feature stores are read where they lie. Anything else, and any choice of columns or
rows, is first ingested into a store.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from bigclust.data.feature_store import (
    SOURCE_ROW,
    FeatureGroup,
    FeatureStore,
    Layout,
    column_named,
    is_feature_store,
)
from bigclust.data.inputs import open_column, open_features
from bigclust.data.source import SomeColumns, Source, Stored, absolute, in_memory, is_path
from bigclust.data.zarr_source import from_array, is_lone_array
from bigclust.errors import InputError
from bigclust.ingest.intake import are_images, ingest_any, refuse_idle_formats
from bigclust.ingest.options import Reading
from bigclust.options import Names


@dataclass(frozen=True)
class Dataset:
    source: Source
    groups: tuple[FeatureGroup, ...]
    store: FeatureStore | None = None
    columns: dict[str, Source] = field(default_factory=dict)  # "truth" and "labels", if there are such
    notes: tuple[str, ...] = ()

    @property
    def ids(self) -> tuple[str, Stored] | None:
        """The id column and its name. A sample without one is known by its rows' numbers in the source."""
        if self.store is None:
            return None
        if self.store.ids is not None:
            return str(self.store.roles.id), self.text(self.store.ids)
        return ("row", self.text(self.store.kept[SOURCE_ROW])) if SOURCE_ROW in self.store.kept else None

    def text(self, array: Any) -> Stored:
        return from_array(array, False, self.source.n_rows)

    def with_groups(self, names: Names) -> "Dataset":
        """Only the named feature groups."""
        wanted = {
            name.strip()
            for entry in ([names] if isinstance(names, str) else names)
            for name in entry.split(",")
        }
        if unknown := wanted - {group.name for group in self.groups}:
            raise InputError(
                f"There is no feature group {min(unknown)!r}. Choose from {[g.name for g in self.groups]}."
            )
        if len(wanted) in (0, len(self.groups)):
            return self
        return self.with_columns(
            sorted(at for group in self.groups if group.name in wanted for at in group.columns)
        )

    def with_columns(self, positions: Sequence[int]) -> "Dataset":
        assert isinstance(self.source, Stored)
        moved = {old: new for new, old in enumerate(positions)}
        groups = [
            replace(g, columns=tuple(moved[at] for at in g.columns if at in moved)) for g in self.groups
        ]
        return replace(
            self, source=SomeColumns.of(self.source, positions), groups=tuple(g for g in groups if g.columns)
        )


def open_dataset(
    data: Any,
    reading: Reading,
    seed: int,
    scratch: Callable[[], str],
    labels: Any = None,
    like: Layout | None = None,
) -> Dataset:
    """`scratch` gives the path for a store, if one is needed. `like` holds the columns of an earlier run."""
    label_column = labels if isinstance(labels, str) and not _is_file(labels) else None
    if is_path(data) and Path(data, "run.json").is_file():
        inner = Path(data, "features.zarr")
        remedy = (
            f"Name its feature store, {inner}" if inner.exists() else "Name the data that it was made from"
        )
        raise InputError(f"{data} is a folder of results, not data. {remedy}.")
    refuse_idle_formats(data, reading, is_path(labels) and label_column is None)
    store = FeatureStore.open(data) if is_path(data) and is_feature_store(data) else None
    if store and (dataset := _from_store(store, reading, label_column, like)):
        return _with_labels(dataset, labels, label_column, reading)
    if not store and label_column is None and _is_matrix(data) and _chooses_nothing(reading):
        source = open_features(data, reading.allow_absent_chunks)
        dataset = Dataset(source, (FeatureGroup("features", "matrix", tuple(range(source.n_columns))),))
        if reading.truth is not None:
            dataset.columns["truth"] = _outside_column(dataset, reading.truth, "--truth", reading)
        return _with_labels(dataset, labels, None, reading)
    if not store and are_images(data):
        return _from_images(data, reading, scratch, labels, label_column, like)
    if labels is not None and label_column is None and reading.sample and not reading.id:
        raise InputError("With --sample, labels from a file need --id to be matched with the rows.")
    if label_column and label_column != reading.truth:
        reading = replace(
            reading, by=(*([reading.by] if isinstance(reading.by, str) else reading.by), label_column)
        )
    store = _ingested(data, scratch(), reading, seed, like)
    dataset = _from_store(store, Reading(), None, like)
    assert dataset
    if label_column and _kept(store, label_column) is None:  # It was named by its position.
        if label_column == reading.truth:
            return replace(dataset, columns=dataset.columns | {"labels": dataset.columns["truth"]})
        label_column = store.roles.by[-1]
    return _with_labels(dataset, labels, label_column, reading)


def _ingested(data: Any, path: str, reading: Reading, seed: int, like: Layout | None) -> FeatureStore:
    return FeatureStore.open(path) if is_feature_store(path) else ingest_any(data, path, reading, seed, like)


def _from_images(
    data: Any,
    reading: Reading,
    scratch: Callable[[], str],
    labels: Any,
    column: str | None,
    like: Layout | None,
) -> Dataset:
    """The only column of images is "folder". Other labels are joined to their store."""
    outside = _is_outside(reading.truth)
    if column not in (None, "folder"):
        raise InputError(f"Images have no column {column!r}. Use --labels folder for their folders' names.")
    own = replace(reading, truth=(None if outside else reading.truth) or column, encoding=Reading.encoding)
    store = _ingested(data, scratch(), own, 0, like)
    dataset = _from_store(store, Reading(truth=reading.truth, encoding=reading.encoding), None, like)
    if dataset is None:
        raise InputError("The run was made from other columns than the descriptors of images. Give a table.")
    if reading.truth is None:
        dataset.columns.pop("truth", None)
    return _with_labels(dataset, labels, column, reading)


def _chooses_nothing(reading: Reading) -> bool:
    return reading.given() <= {"truth", "allow_absent_chunks", "encoding"} and (
        reading.truth is None or _is_outside(reading.truth)
    )


def _is_outside(truth: Any) -> bool:
    return truth is not None and (not isinstance(truth, str) or _is_file(truth))


def _is_file(name: str) -> bool:
    return (
        "://" in name or Path(name).exists() or name.lower().endswith((".npy", ".zarr", ".csv", ".parquet"))
    )


def _is_matrix(data: Any) -> bool:
    if not is_path(data):
        return hasattr(data, "shape") and not hasattr(data, "iloc") and not data.dtype.names
    name = os.fspath(data).rstrip("/").lower()
    if name.endswith(".npy"):
        return True
    return is_lone_array(absolute(data))


def _kept(store: FeatureStore, name: Any) -> Any:
    """The text column of this name, in any letter case."""
    named = {**store.kept, **({store.roles.truth[0]: store.truth} if len(store.roles.truth) == 1 else {})}
    known = column_named(named, name) if isinstance(name, str) else None
    return None if known is None else named[known]


def _from_store(
    store: FeatureStore, reading: Reading, label_column: str | None, like: Layout | None
) -> Dataset | None:
    """The store as it is, unless the options call for a new one."""
    repeated = {name for name in ("id", "by") if _repeats(reading, store, name)}
    given = reading.given() - {"truth", "encoding"} - repeated
    in_store, outside = _kept(store, reading.truth), _is_outside(reading.truth)
    if given or (label_column and _kept(store, label_column) is None):
        return None
    if reading.truth is not None and in_store is None and not outside:
        return None
    dataset = Dataset(
        from_array(store.features, False, store.rows, store.columns), store.groups, store, {}, store.notes
    )
    if like and like.columns != store.columns:
        if not set(like.columns) <= set(store.columns):
            return None
        dataset = dataset.with_columns([store.columns.index(name) for name in like.columns])
    if in_store is None and outside:
        dataset.columns["truth"] = _outside_column(dataset, reading.truth, "--truth", reading)
    elif (truth := store.truth if in_store is None else in_store) is not None:
        dataset.columns["truth"] = dataset.text(truth)
    return dataset


def _repeats(reading: Reading, store: FeatureStore, name: str) -> bool:
    value = getattr(reading, name)
    return value == getattr(store.roles, name) or (
        isinstance(value, str) and (value,) == getattr(store.roles, name)
    )


def _with_labels(dataset: Dataset, labels: Any, column: str | None, reading: Reading) -> Dataset:
    if column:
        assert dataset.store
        dataset.columns["labels"] = dataset.text(_kept(dataset.store, column))
    elif labels is not None:
        dataset.columns["labels"] = _outside_column(dataset, labels, "--labels", reading)
    return dataset


def _outside_column(dataset: Dataset, given: Any, option: str, reading: Reading) -> Source:
    """An array joins by position, a table by id. A run's folder stands for its clusters."""
    n_rows = dataset.source.n_rows
    if is_path(given):
        for inner in ("rows.zarr/cluster", "cluster"):
            if Path(given, inner, "zarr.json").is_file():
                given = Path(given, inner)
    if (is_path(given) and not _is_matrix(given)) or hasattr(given, "columns"):
        import pyarrow as pa

        from bigclust.ingest.truth import open_labels

        name, ids = dataset.ids or (None, None)
        try:
            table = open_labels(given, name, (), reading.encoding)
            taken = table.take(n_rows, pa.array(ids.read(0, n_rows).astype(object)) if ids else None)
            table.finish()
        except InputError as error:
            raise InputError(str(error).replace("--truth", option)) from None
        return in_memory(np.asarray(taken))
    return open_column(given, n_rows, option)
