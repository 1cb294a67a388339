"""`rows.zarr`: what a job found out about each row, and the context that came with it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import zarr

from bigclust.causes.sample import read_context
from bigclust.data import files, storage
from bigclust.data.block import Block
from bigclust.data.locations import public_name
from bigclust.data.preparation import distance_from_squared
from bigclust.data.source import Stored
from bigclust.data.zarr_source import ZarrArray, open_zarr
from bigclust.engine.output import WriteRows
from bigclust.engine.rows import Rows
from bigclust.errors import ChunkError, InputError
from bigclust.images.duplicates import HASH_COLUMN
from bigclust.ingest.dataset import Dataset
from bigclust.kmeans.fuzzy import FuzzyCentres
from bigclust.kmeans.outcome import Clustering
from bigclust.records import parse, plain
from bigclust.runs.folder.manifest import ROWS
from bigclust.runs.folder.staging import JobFolder

FORMAT_VERSION = 2
_ATTRIBUTE = "bigclust_rows"


@dataclass(frozen=True, kw_only=True)
class ContextColumn:
    """Times are stored as integers, and `dtype` gives them back."""

    array: str
    dtype: str | None = None
    zone: str | None = None


@dataclass(frozen=True, kw_only=True)
class RowsMetadata:
    """The group's attribute. Version 1 had only `id`."""

    format_version: int = FORMAT_VERSION
    id: str | None
    context: dict[str, ContextColumn] = field(default_factory=dict)

    @classmethod
    def of(cls, dataset: Dataset) -> "RowsMetadata":
        context = {
            name: ContextColumn(
                array=f"context_{position}",
                dtype=str(column.dtype) if column.dtype.kind == "M" else None,
                zone=dataset.zones.get(name),
            )
            for position, (name, column) in enumerate(kept_context(dataset).items())
        }
        return cls(id=dataset.ids[0] if dataset.ids else None, context=context)


def kept_context(dataset: Dataset) -> dict[str, Stored]:
    """With the hashes of images, by which near duplicates are held out together."""
    if dataset.store is None or HASH_COLUMN not in dataset.store.layout.kept:
        return dataset.context
    return dataset.context | {HASH_COLUMN: dataset.text(dataset.store.kept[HASH_COLUMN])}


@contextmanager
def writing_rows(folder: JobFolder, dataset: Dataset) -> Iterator[zarr.Group]:
    attributes = {_ATTRIBUTE: plain(RowsMetadata.of(dataset))}
    with folder.writing(ROWS) as location:
        yield zarr.open_group(location, mode="a", zarr_format=3, attributes=attributes)


def write_clusters(group: zarr.Group, rows: Rows, dataset: Dataset, labelling: Clustering) -> WriteRows:
    """The statistic that writes each row's cluster, its distance from that cluster's centre, and its id.

    Fuzzy centres add the row's `membership` of each cluster.
    """
    ids = dataset.ids[1] if dataset.ids else None
    columns: dict[str, object] = {"cluster": np.int32, "distance": rows.dtype} | ({"id": str} if ids else {})
    if isinstance(labelling, FuzzyCentres):
        # The dimension cannot be "cluster": xarray would take the array of that name for its coordinate.
        columns["membership"] = (rows.dtype, "centre", labelling.n_clusters)
    return WriteRows(group, rows.n_rows, columns, partial(_clusters, labelling, rows.metric, ids))


def _clusters(labelling: Clustering, metric: str, ids: Stored | None, block: Block) -> dict[str, np.ndarray]:
    labels, squares = labelling.nearest(block)
    entries = {
        "cluster": block.spread(labels, -1),
        "distance": block.spread(distance_from_squared(squares, metric), np.nan),
    }
    if isinstance(labelling, FuzzyCentres):
        entries["membership"] = block.spread(labelling.memberships(block), np.nan)
    return entries | ({"id": ids.read(block.start, block.stop)} if ids else {})


def write_context(group: zarr.Group, dataset: Dataset) -> WriteRows:
    """The statistic that copies the context."""
    context = kept_context(dataset)
    sources = {own.array: context[name] for name, own in RowsMetadata.of(dataset).context.items()}
    stored_as: Mapping[str, object] = {"M": np.int64, "O": str, "U": str, "T": str}
    columns = {name: stored_as.get(source.dtype.kind, source.dtype) for name, source in sources.items()}
    return WriteRows(group, dataset.source.n_rows, columns, partial(_context, sources))


def _context(sources: Mapping[str, Stored], block: Block) -> dict[str, np.ndarray]:
    entries = {name: read_context(source, block) for name, source in sources.items()}
    return {name: own.view(np.int64) if own.dtype.kind == "M" else own for name, own in entries.items()}


@dataclass(frozen=True)
class _Times(Stored):
    integers: Stored

    def chunk_edges(self) -> np.ndarray | None:
        return self.integers.chunk_edges()

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.integers.read(start, stop).view(self.dtype)


class _Written(ZarrArray):
    """Every chunk was written, so what helps with a sparse input is no remedy here."""

    def read(self, start: int, stop: int) -> np.ndarray:
        try:
            return super().read(start, stop)
        except ChunkError as error:
            fault = str(error).partition(". Restore it")[0]
            raise ChunkError(
                f"{fault}. Restore it from a copy, or make the run again with --overwrite."
            ) from None


class RowsStore:
    """A finished `rows.zarr`. Its arrays are opened when they are first needed."""

    def __init__(self, run: str) -> None:
        self.location = f"{run}/{ROWS}"
        try:
            group: Any = zarr.open_group(self.location, mode="r", zarr_format=3, use_consolidated=False)
            self.metadata = parse(RowsMetadata, group.attrs[_ATTRIBUTE])
        except (OSError, ValueError, KeyError):
            raise storage.damaged(f"{self.location}/zarr.json") from None
        if self.metadata.format_version > FORMAT_VERSION:
            raise InputError(
                f"{public_name(self.location)} was written by a newer bigclust. Upgrade bigclust."
            )
        self._arrays: dict[str, ZarrArray] = {}

    def __getitem__(self, name: str) -> ZarrArray:
        if name not in self._arrays:
            self._arrays[name] = _Written(**vars(open_zarr(f"{self.location}/{name}")))
        return self._arrays[name]

    def has(self, name: str) -> bool:
        return files.exists(f"{self.location}/{name}")

    def context(self, name: str) -> Stored:
        column = self.metadata.context[name]
        array = self[column.array]
        return _Times(array.shape, np.dtype(column.dtype), None, array) if column.dtype else array
