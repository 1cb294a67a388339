"""Streams batches of rows into a feature store, and commits last."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from bigclust.data import files, storage
from bigclust.data.feature_store import (
    FORMAT_VERSION,
    RECORD,
    TEXT,
    ColumnType,
    Commit,
    FeatureStore,
    Layout,
    is_feature_store,
)
from bigclust.errors import InputError
from bigclust.ingest.readers.types import arrow_type, cast, common_type, type_of
from bigclust.ingest.sentinels import suspects_in
from bigclust.ingest.store.chunk_files import Appender, column_template, matrix_template
from bigclust.ingest.store.destination import Destination

# Few enough files for a billion rows, and little to decode for one row.
CHUNK_BYTES = 8 << 20
TEXT_CHUNK_ROWS = 1 << 15


@contextmanager
def writing(
    destination: Destination, layout: Layout, job: str | None = None, digests: Sequence[str | None] = ()
) -> Iterator[StoreWriter]:
    """A new store goes on from the checkpoint of this `job` on these files. Any other is discarded."""
    begun = destination.checkpoint(job, digests)
    if old := destination.old:
        writer = StoreWriter(destination.path, old)
        try:
            yield writer
            if (writer.rows, tuple(writer.files)) != (old.rows, old.files):
                writer.commit()
        finally:
            with suppress(OSError):  # No reader looks past the commit record, so this is only tidiness.
                writer.roll_back()
    else:
        if not begun:
            shutil.rmtree(destination.aside, ignore_errors=True)
        writer = StoreWriter(destination.aside, begun or Commit(FORMAT_VERSION, 0, layout))
        yield writer
        writer.commit()
        writer.roll_back()
        destination.move_in()


class StoreWriter:
    """Takes batches of any size and writes whole chunks. Add to `notes` what users should be told."""

    def __init__(self, path: Path, before: Commit) -> None:
        self.path, self.layout, self.rows = path, before.layout, before.rows
        self.notes, self.files, self.classes = list(before.notes), list(before.files), set(before.classes)
        layout, self._committed_rows = before.layout, before.rows
        self._whole = list(before.whole if before.rows else range(len(layout.columns)))
        self._may_hold_sentinels = before.may_hold_sentinels and before.rows > 0
        template = matrix_template(len(layout.columns), layout.dtype, CHUNK_BYTES)
        self._features = Appender(path / "features", template, None, self.rows)
        self._ids = None if layout.roles.id is None else self._column("id", TEXT, self.rows)
        self._truth = self._column("truth", TEXT, self.rows) if layout.roles.truth else None
        arrays = before.kept_arrays
        self._kept = {name: self._column(arrays[name], layout.type_of(name), self.rows) for name in arrays}
        self._opened = self._appenders()

    def write(
        self,
        features: ArrayLike,
        *,
        ids: ArrayLike | None = None,
        truth: ArrayLike | None = None,
        kept: Mapping[str, ArrayLike] | None = None,
    ) -> None:
        """Add rows. Give exactly the columns that the layout has, each with one value for each row."""
        matrix, kept = np.ascontiguousarray(features, dtype=self.layout.dtype), kept or {}
        assert matrix.shape[1:] == (len(self.layout.columns),) and set(kept) == set(self._kept)
        self._features.extend(matrix)
        if self._ids:
            self._ids.extend(cast(_as_arrow(ids, TEXT), TEXT))
        if self._truth:
            self._truth.extend(classes := cast(_as_arrow(truth, TEXT), TEXT))
            self.classes.update(classes.unique().to_pylist())
        for name, values in kept.items():
            self._add_context(name, _as_arrow(values, self.layout.type_of(name)))
        self._whole = _whole_columns(matrix, self._whole)
        if len(matrix) and not self._may_hold_sentinels:
            self._may_hold_sentinels = not np.isnan(suspects_in(matrix)).all()
        self.rows += len(matrix)

    def id_at(self, row: int) -> str:
        assert self._ids
        self._ids.flush()
        return self._ids.read(row, row + 1)[0].as_py()

    def commit(self) -> None:
        """Sync all the arrays, and then write the record that makes their rows part of the store."""
        if not self.rows:
            raise InputError("There are no rows to store. Check that the source holds data.")
        appenders = self._appenders()
        assert all(appender.rows == self.rows for appender in appenders)
        if not self._committed_rows:
            width = len(self.layout.columns)
            appenders.append(Appender(self.path / "feature", column_template(TEXT, width, "feature"), TEXT))
            appenders[-1].extend(pa.array(self.layout.columns))
        new = [appender.path for appender in appenders if appender.is_new]
        for appender in appenders:
            appender.publish()
        # All at once, which the disk does much sooner than one by one.
        files.each(files.sync, [self.path, *new, *(inner for path in new for inner in path.rglob("*"))])
        usual = self.layout.kept_arrays()
        record = Commit(
            FORMAT_VERSION,
            self.rows,
            self.layout,
            tuple(self.notes),
            tuple(sorted(self.classes - {""})),
            {name: each.path.name for name, each in self._kept.items() if each.path.name != usual[name]},
            tuple(self._whole),
            self._may_hold_sentinels,
            tuple(self.files),
        )
        group = {"zarr_format": 3, "node_type": "group", "attributes": {RECORD: record}}
        storage.write_json(str(self.path / "zarr.json"), group)
        self._committed_rows = self.rows

    def roll_back(self) -> None:
        """Remove all that the commit record on the disk does not cover."""
        if not is_feature_store(self.path):
            return
        store = FeatureStore.open(self.path)
        used = {"features", "id", "truth", *store.kept_arrays.values()}
        for appender in self._opened:
            if appender.path.name in used:
                appender.cut(store.rows)
            else:
                shutil.rmtree(appender.path, ignore_errors=True)

    def _appenders(self) -> list[Appender]:
        return [each for each in (self._features, self._ids, self._truth, *self._kept.values()) if each]

    def _column(self, array: str, kind: ColumnType, rows: int = 0) -> Appender:
        return Appender(self.path / array, column_template(kind, TEXT_CHUNK_ROWS), kind, rows)

    def _add_context(self, name: str, values: pa.Array) -> None:
        kind = common_type(self.layout.type_of(name), type_of(values))
        try:
            self._widen(name, kind)
            values = cast(values, kind)
        except pa.ArrowInvalid:  # such as integers too long for a float
            self._widen(name, TEXT)
            values = cast(values, TEXT)
        self._kept[name].extend(values)

    def _widen(self, name: str, kind: ColumnType) -> None:
        """Copy the column to an array of a wider type. A committed array stays until the next commit."""
        if kind == self.layout.type_of(name):
            return
        old, position = self._kept[name], self.layout.kept.index(name)
        new = self._column(f"_column_{position}_{kind.time_unit or kind.dtype}", kind)
        self._opened.append(new)
        shutil.rmtree(new.path, ignore_errors=True)
        for values in old.chunks():
            new.extend(cast(values, kind))
        if not self._committed_rows:  # so the array can keep the column's name
            new.path.mkdir(parents=True, exist_ok=True)
            shutil.rmtree(old.path, ignore_errors=True)
            new.path = new.path.rename(old.path)
            self._opened.remove(old)
        self._kept[name], roles = new, self.layout.roles
        if kind == TEXT and name == roles.time:
            self.notes.append(f"{name!r} holds more than times, so it is kept as text and is not the --time.")
            roles = replace(roles, time=None)
        types = {each: kind for each, kind in {**self.layout.types, name: kind}.items() if kind != TEXT}
        self.layout = replace(self.layout, types=types, roles=roles)


def _as_arrow(values: ArrayLike | None, kind: ColumnType) -> pa.Array:
    if isinstance(values, pa.Array):
        return values
    return pa.array(np.asarray(values, dtype=object if kind == TEXT else kind.dtype), arrow_type(kind))


def _whole_columns(matrix: np.ndarray, among: list[int]) -> list[int]:
    for rows in (matrix[:8], matrix):  # A few rows rule out most columns.
        values = rows[:, among]
        is_whole = ((values == np.rint(values)) & (np.abs(values) <= 2.0**53)).all(axis=0)
        among = np.compress(is_whole, among).tolist()
    return among
