"""Reads the parts of a source in order: through threads on this machine, or side by side on the workers."""

from __future__ import annotations

import hashlib
import uuid
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa

from bigclust.data.database import Database
from bigclust.data.feature_store import Layout
from bigclust.data.locations import public_name
from bigclust.data.source import is_path
from bigclust.engine.executor import current_executor
from bigclust.ingest.columns.roles import ColumnPlan
from bigclust.ingest.options import Reading, as_tuple
from bigclust.ingest.readers.batch_reader import BatchReader
from bigclust.ingest.readers.formats import open_table
from bigclust.ingest.readers.table import ReadOptions, Table
from bigclust.ingest.sources.discovery import Source
from bigclust.ingest.store.convert import Converter, StoreRows
from bigclust.ingest.store.where import row_filter

T = TypeVar("T")
_OWN_THREADS = 3  # One part keeps so many busy: it is read, converted and written at once.


@dataclass
class Part:
    """One file's rows. Its notes, and its `length` before --where, are known once they have been read."""

    name: str
    is_live: bool
    notes: list[str]
    rows: Iterator[StoreRows] | Path = field(default_factory=lambda: iter(()))
    length: int = 0

    def batches(self) -> AbstractContextManager[Iterator[StoreRows]]:
        """Its threads end with the block. Left to the garbage collector, joining them can deadlock."""
        rows = _unspooled(self.rows) if isinstance(self.rows, Path) else self.rows
        return closing(rows) if isinstance(rows, Generator) else nullcontext(rows)


def open_part(source: Source, reading: Reading, layout: Layout | None) -> Table:
    """`layout` is that of earlier rows, whose names help to find the header."""
    if isinstance(source, Table):
        return source
    named = (
        reading.id,
        reading.truth,
        reading.by,
        reading.drop,
        reading.time,
        reading.position,
        reading.image,
    )
    expected = tuple(
        name.strip() for names in named for entry in as_tuple(names) for name in entry.split(",")
    )
    expected += tuple(name for name in (layout.kept if layout else ()) if not name.isdecimal())
    has_ids = bool(reading.id or (layout and layout.roles.id))
    return open_table(source, replace(reading.part(ReadOptions), expected=expected, has_ids=has_ids))


def file_digest(source: Source, reading: Reading) -> str | None:
    """Changes with the file, or with the rows that are asked of it. None for a database or a non-file."""
    if not isinstance(source, Path) or not source.is_file() or Database.at(source):
        return None
    stat = source.stat()
    state = (source.resolve(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    return hashlib.sha256(repr((state, reading.key, reading.where, reading.header)).encode()).hexdigest()[:16]


def read_parts(
    sources: Sequence[Source], plan: ColumnPlan, reading: Reading, work: Path, store: Path
) -> Iterator[Part]:
    """Workers leave each part in the folder `work`. What they cannot or may not open is read here."""
    executor, shared = current_executor(), [each for each in sources if _may_be_sent(each)]
    has_no_spare_threads = executor.threads <= _OWN_THREADS and not executor.can_grow
    if len(shared) < 2 or has_no_spare_threads or plan.layout.encoder:  # Describing uses the workers itself.
        yield from (_read(source, plan, reading, store) for source in sources)
        return
    (folder := work / f"parts-{uuid.uuid4().hex}").mkdir()
    spooled = executor.stream("reading files", partial(_spool, plan, reading, store, folder), shared)
    for source in sources:
        yield (next(spooled) if _may_be_sent(source) else None) or _read(source, plan, reading, store)


def _may_be_sent(source: Source) -> bool:
    """Not data in memory, nor what may hold a password."""
    return is_path(source) and public_name(str(source)) == str(source) and not Database.at(source)


def _read(source: Source, plan: ColumnPlan, reading: Reading, store: Path) -> Part:
    table = open_part(source, reading, plan.layout)
    part = Part(table.name, table.is_live, [])
    if len(table.head):
        converter = Converter(table, plan, reading, store)
        part.notes, part.rows = converter.notes, _converted(part, converter, reading.where)
    return part


def _converted(part: Part, converter: Converter, where: str | None) -> Iterator[StoreRows]:
    table = converter.table
    keep = row_filter(table, where, converter.layout, converter.na_values) if where else None

    def wanted(batches: Iterator[pa.RecordBatch]) -> Iterator[BatchReader]:
        for cells in BatchReader.of(table, batches, converter.na_values):
            part.length += len(cells.batch)
            if len((cells := keep(cells) if keep else cells).batch):
                yield cells

    with (
        closing(_ahead(table.batches({each.column for each in converter.features}))) as batches,
        closing(_ahead(converter.convert(wanted(batches)))) as stream,
    ):
        yield from stream


def _spool(plan: ColumnPlan, reading: Reading, store: Path, folder: Path, source: Source) -> Part | None:
    if not folder.exists() or (isinstance(source, Path) and not source.exists()):
        return None
    part, path = _read(source, plan, reading, store), folder / f"{uuid.uuid4().hex}.arrows"
    with pa.OSFile(str(path), "wb") as file, part.batches() as batches:
        for rows in batches:  # Each is a stream of its own, since a column's type may widen.
            features = pa.FixedSizeListArray.from_arrays(rows.features.ravel(), rows.features.shape[1])
            texts = [pa.nulls(len(rows)) if text is None else text for text in (rows.ids, rows.truth)]
            names = ["number", "features", "id", "truth", *rows.kept]
            batch = pa.record_batch([rows.numbers, features, *texts, *rows.kept.values()], names)
            with pa.ipc.new_stream(file, batch.schema) as stream:
                stream.write_batch(batch)
    return replace(part, rows=path)


def _unspooled(path: Path) -> Iterator[StoreRows]:
    with pa.OSFile(str(path)) as file:
        while file.tell() < file.size():
            (batch,) = pa.ipc.open_stream(file)
            numbers, features, *others = batch.columns
            ids, truth = (None if text.type == pa.null() else text for text in others[:2])
            matrix = np.asarray(features.flatten()).reshape(len(batch), -1)
            kept = dict(zip(batch.schema.names[4:], others[2:], strict=True))
            yield StoreRows(numbers.to_numpy(), matrix, ids, truth, kept)
    path.unlink()


def _ahead(items: Iterator[T]) -> Generator[T, None, None]:
    """The same items, each made in another thread while the two before it are being used."""
    with ThreadPoolExecutor(1) as thread:
        coming = [thread.submit(next, items, None) for _ in range(2)]
        while (item := coming.pop(0).result()) is not None:
            coming.append(thread.submit(next, items, None))
            yield item
