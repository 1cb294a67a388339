"""Reads the parts of a source in order: through threads on this machine, or side by side on the workers."""

import uuid
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa

from bigclust.data.database import Database
from bigclust.data.feature_store import Layout
from bigclust.data.locations import public_name
from bigclust.data.source import is_path
from bigclust.engine.executor import current_executor
from bigclust.errors import InputError
from bigclust.ingest.columns.inference import LateValues
from bigclust.ingest.columns.plan import ColumnPlan
from bigclust.ingest.columns.roles import COLUMN_ROLES
from bigclust.ingest.options import Reading, as_tuple
from bigclust.ingest.readers.batch_reader import BatchReader
from bigclust.ingest.readers.formats import open_table
from bigclust.ingest.readers.table import ReadOptions, Table
from bigclust.ingest.sources.discovery import Source, name_of
from bigclust.ingest.sources.small_files import grouped
from bigclust.ingest.store.convert import Converter, StoreRows
from bigclust.ingest.store.where import row_filter

T = TypeVar("T")
STAGES = 3  # One part keeps so many threads busy: it is read, converted and written at once.


@dataclass
class Part:
    """The rows of a file, or of several small ones.

    Its notes, and its `length` before --where, are known once they have been read.
    """

    name: str
    is_live: bool
    notes: list[str]
    rows: Iterator[StoreRows] | Path = field(default_factory=lambda: iter(()))
    length: int = 0
    sources: int = 1

    def batches(self) -> AbstractContextManager[Iterator[StoreRows]]:
        """Its threads end with the block. Left to the garbage collector, joining them can deadlock."""
        rows = _unspooled(self.rows) if isinstance(self.rows, Path) else self.rows
        return closing(rows) if isinstance(rows, Generator) else nullcontext(rows)


def read_options(reading: Reading, layout: Layout | None) -> ReadOptions:
    """`layout` is that of earlier rows, whose names help to find the header."""
    entries = (entry for role in (*COLUMN_ROLES, "drop") for entry in as_tuple(getattr(reading, role)))
    expected = [name.strip() for entry in entries for name in entry.split(",")]
    has_ids, na_values = bool(reading.id), as_tuple(reading.na_values)
    if layout:
        expected += [layout.columns[-1], *(name for name in layout.kept if not name.isdecimal())]
        has_ids, na_values = has_ids or bool(layout.roles.id), na_values + layout.roles.na_values
    options = replace(reading.part(ReadOptions), threads=current_executor().threads)
    return replace(options, expected=tuple(expected), has_ids=has_ids, na_values=na_values)


@dataclass(frozen=True)
class PartReader:
    """Makes rows of the plan's layout of any source, for the store at the path `store`."""

    plan: ColumnPlan
    reading: Reading
    options: ReadOptions
    store: Path

    def parts(self, sources: Sequence[Source], scratch: Path, one_each: bool) -> Iterator[Part]:
        """Small files share a part, unless there must be `one_each`."""
        # A condition is typed by each file's own first rows, and pictures lie beside their own file.
        may_join = not (self.reading.where or self.plan.layout.roles.image)
        for group, largest in grouped(sources) if may_join else [(sources, None)]:
            joined = self._joined(group, largest, one_each) if largest else None
            yield from joined or self._one_by_one(group, scratch)

    def _joined(self, paths: Sequence[Path], examined: Path, one_each: bool) -> list[Part] | None:
        """None if there is anything to say of a file. Read alone, it then gets its own note or error."""
        with suppress(InputError, LateValues):
            table = replace(self._open(examined), locate=str)
            converter = Converter(table, self.plan, self.reading, self.store)
            if not (table.join and (joined := table.join(paths, converter.numeric_columns))):
                return None
            batch, lengths = joined
            numbers, spans = np.arange(len(batch)), list(pairwise(accumulate(lengths, initial=0)))
            rows = converter.convert(BatchReader(table, batch, numbers))
            if converter.notes() or converter.has_widened(rows):
                return None
            for start, stop in spans if self.plan.assumptions else ():
                self.plan.assumptions.check(BatchReader(table, batch[start:stop], numbers[start:stop]))
            if not one_each:
                return [Part(table.name, False, [], iter([rows]), len(rows), len(paths))]
            return [
                Part(name_of(path), False, [], iter([rows.between(start, stop)]), stop - start)
                for path, (start, stop) in zip(paths, spans, strict=True)
            ]
        return None

    def _one_by_one(self, sources: Sequence[Source], scratch: Path) -> Iterator[Part]:
        """Workers leave each part in `scratch`. What they cannot or may not open is read here."""
        executor, shared = current_executor(), [each for each in sources if _may_be_sent(each)]
        has_spare_threads = executor.threads > STAGES or executor.can_grow
        # Describing pictures uses the workers itself.
        if len(shared) < 2 or not has_spare_threads or self.plan.layout.encoder:
            yield from (self._read(source) for source in sources)
            return
        (folder := scratch / f"parts-{uuid.uuid4().hex}").mkdir()
        portable = replace(self, options=replace(self.options, stored_ids={}, threads=1))
        spooled = executor.stream("reading files", partial(portable._spool, folder), shared)
        for source in sources:
            yield (next(spooled) if _may_be_sent(source) else None) or self._read(source)

    def count(self, source: Source) -> int:
        """The rows that --where keeps."""
        table = self._open(source)
        if not len(table.head):
            return 0
        if not self.reading.where:
            return table.rows or sum(map(len, table.batches(())))
        keep = row_filter(table, self.reading.where, self.plan.layout)
        return sum(len(keep(cells).batch) for cells in BatchReader.of(table, table.batches(())))

    def _open(self, source: Source) -> Table:
        table = source if isinstance(source, Table) else open_table(source, self.options)
        return table.with_na_values(self.plan.layout.roles.na_values)

    def _read(self, source: Source) -> Part:
        table, where, threads = self._open(source), self.reading.where, self.options.threads
        part = Part(table.name, table.is_live, [])
        if not len(table.head):
            return part
        converter = Converter(table, self.plan, self.reading, self.store)
        keep = row_filter(table, where, self.plan.layout) if where else None

        def converted(batches: Iterator[pa.RecordBatch]) -> Iterator[StoreRows]:
            for cells in BatchReader.of(table, batches):
                part.length += len(cells.batch)
                if len((cells := keep(cells) if keep else cells).batch):
                    yield converter.convert(cells)
            part.notes = converter.notes()

        def rows() -> Iterator[StoreRows]:
            with (
                closing(_ahead(table.batches(converter.numeric_columns), threads > 1)) as batches,
                closing(_ahead(converted(batches), threads > 2)) as stream,
            ):
                yield from stream

        part.rows = rows()
        return part

    def _spool(self, folder: Path, source: Source) -> Part | None:
        if not folder.exists() or (isinstance(source, Path) and not source.exists()):
            return None
        part, path = self._read(source), folder / f"{uuid.uuid4().hex}.arrows"
        with pa.OSFile(str(path), "wb") as file, part.batches() as batches:
            for rows in batches:  # Each is a stream of its own, since a column's type may widen.
                features = pa.FixedSizeListArray.from_arrays(rows.features.ravel(), rows.features.shape[1])
                texts = [pa.nulls(len(rows)) if text is None else text for text in (rows.ids, rows.truth)]
                names = ["number", "features", "id", "truth", *rows.kept]
                batch = pa.record_batch([rows.numbers, features, *texts, *rows.kept.values()], names)
                with pa.ipc.new_stream(file, batch.schema) as stream:
                    stream.write_batch(batch)
        return replace(part, rows=path)


def _may_be_sent(source: Source) -> bool:
    """Not data in memory, nor what may hold a password."""
    return is_path(source) and public_name(str(source)) == str(source) and not Database.at(source)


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


def _ahead(items: Iterator[T], has_thread: bool) -> Generator[T, None, None]:
    """The same items, each made in another thread while the two before it are being used."""
    if not has_thread:
        yield from items
        return
    with ThreadPoolExecutor(1) as thread:
        coming = [thread.submit(next, items, None) for _ in range(2)]
        while (item := coming.pop(0).result()) is not None:
            coming.append(thread.submit(next, items, None))
            yield item
