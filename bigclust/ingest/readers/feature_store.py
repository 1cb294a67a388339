"""A store's columns as sources that workers can read, and a store as a table again."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from bigclust.data.feature_store import PICTURES, TEXT, FeatureStore
from bigclust.data.source import SomeColumns, Stored
from bigclust.data.zarr_source import from_array
from bigclust.ingest.readers.table import HEAD_ROWS, Field, Table, batch_rows
from bigclust.ingest.readers.types import cast, from_numpy


@dataclass(frozen=True)
class Recast(Stored):
    """One column under another type: counts as times, a feature as context, or anything as text."""

    column: Stored

    @classmethod
    def of(cls, column: Stored, dtype: str | np.dtype) -> Recast:
        return cls((column.n_rows,), np.dtype(dtype), None, column)

    def chunk_edges(self) -> np.ndarray | None:
        return self.column.chunk_edges()

    def read(self, start: int, stop: int) -> np.ndarray:
        values = self.column.read(start, stop).reshape(-1)
        if self.dtype.kind != "T":
            return values.astype(self.dtype)
        text = cast(pa.array(values, from_pandas=True), TEXT)
        return text.to_numpy(zero_copy_only=False).astype(self.dtype)


@dataclass(frozen=True)
class PictureReferences(Recast):
    """A store names its own copies of pictures relative to itself, so that it can be moved."""

    store: str

    def read(self, start: int, stop: int) -> np.ndarray:
        references = self.column.read(start, stop)
        return np.where(
            np.strings.startswith(references, f"{PICTURES}/"), f"{self.store}/" + references, references
        )


def features_of(store: FeatureStore) -> Stored:
    return from_array(store.features, rows=store.rows, names=store.columns)


def context_of(store: FeatureStore) -> dict[str, Stored]:
    context: dict[str, Stored] = {}
    for name, array in store.kept.items():
        column, kind = from_array(array, rows=store.rows), store.layout.type_of(name)
        context[name] = Recast.of(column, kind.dtype) if kind.time_unit else column
    if image := store.roles.image:
        paths = context[image]
        context[image] = PictureReferences(paths.shape, paths.dtype, None, paths, store.path)
    return context


def feature_as_context(store: FeatureStore, name: str) -> Stored:
    position = store.columns.index(name)
    column = SomeColumns.of(features_of(store), [position])
    return Recast.of(column, "int64" if position in store.whole else column.dtype)


def open_store(store: FeatureStore) -> Table:
    """A store read again, to be filtered, sampled, joined to others, or given other roles."""
    roles, features = store.roles, features_of(store)
    truth = roles.truth if len(roles.truth) < 2 and not roles.truth_is_external else ("truth",)
    columns = {name: (column, store.layout.type_of(name)) for name, column in context_of(store).items()}
    for name, array in [(roles.id, store.ids), (truth[0] if truth else None, store.truth)]:
        if name is not None and array is not None:
            columns[name] = from_array(array, rows=store.rows), TEXT
    groups = {at: group for group in store.groups for at in group.columns}
    fields = [Field(name, 0, at, groups[at].name, groups[at].kind) for at, name in enumerate(store.columns)]
    fields += [Field(name, at + 1) for at, name in enumerate(columns)]

    def read(start: int, stop: int) -> pa.RecordBatch:
        stop = min(stop, store.rows)
        matrix = pa.FixedSizeListArray.from_arrays(features.read(start, stop).ravel(), features.n_columns)
        others = [from_numpy(column.read(start, stop), kind) for column, kind in columns.values()]
        return pa.record_batch([matrix, *others], ["", *columns])

    def batches(_: object) -> Iterator[pa.RecordBatch]:
        step = max(batch_rows(len(fields)), min(store.features.chunks[0], 4 * batch_rows(len(fields))))
        return (read(start, start + step) for start in range(0, store.rows, step))

    declared = replace(roles, truth=truth, truth_is_external=False, drop=())
    head = read(0, min(HEAD_ROWS, batch_rows(len(fields))))
    table = Table(store.path, head, batches, store.rows, fields=fields, roles=declared, layout=store.layout)
    return replace(table, context=frozenset(store.layout.kept))
