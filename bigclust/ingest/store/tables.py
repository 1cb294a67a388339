"""Copies tables into a store. The first decides the columns; each row is labelled, checked and written."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from bigclust.data.database import Database
from bigclust.data.feature_store import SOURCE_ROW, FeatureStore, Layout
from bigclust.engine.progress import watcher
from bigclust.errors import InputError
from bigclust.ingest.columns.inference import LateValues
from bigclust.ingest.columns.plan import ColumnPlan, plan_append, plan_columns
from bigclust.ingest.options import Reading
from bigclust.ingest.readers.formats import open_table
from bigclust.ingest.readers.table import Table
from bigclust.ingest.sources.discovery import Source
from bigclust.ingest.store.checks import RowChecks
from bigclust.ingest.store.class_names import ClassNames
from bigclust.ingest.store.convert import StoreRows
from bigclust.ingest.store.deduplication import StoredRows
from bigclust.ingest.store.destination import Destination
from bigclust.ingest.store.labels import open_labels
from bigclust.ingest.store.parts import PartReader, read_options
from bigclust.ingest.store.writer import StoreWriter, writing
from bigclust.text import counted

CHECKPOINT_VALUES = 1 << 27  # About a gigabyte: a commit syncs, which should be a small part of the time.


def copy_tables(
    sources: list[Source], destination: Destination, reading: Reading, like: Layout | None, seed: int
) -> list[str]:
    """Returns the notes on this call, which the store keeps if it gains rows."""
    old = destination.old
    held = set(old.files if old and not _may_be_labels(reading.truth) else ())
    new = [source for source in sources if not held or _digest(source, reading) not in held]
    notes = Tables(new, reading, like, old).copy(destination, seed) if new else []
    if stored := len(sources) - len(new):
        notes.append(f"{counted(stored, 'file')} unchanged and already in the store, so passed over.")
    return notes


class Tables:
    """The sources, opened as far as the `first` that has rows. `old` is the store that they are added to."""

    def __init__(
        self, sources: list[Source], reading: Reading, like: Layout | None, old: FeatureStore | None = None
    ) -> None:
        if like and (reading.features or reading.group):
            raise InputError("The features are those of the earlier data, so omit --features and groups.")
        if old and reading.sample:
            raise InputError("--sample cannot be used with --append. Ingest it to a store of its own.")
        self.sources, self.like, self.old = list(sources), like, old
        self.digests = [_digest(source, reading) for source in sources]
        self.labels = reading.truth if _may_be_labels(reading.truth) else None
        self.reading = reading if self.labels is None else replace(reading, truth=None)
        options = read_options(self.reading, old.layout if old else like)
        for at, source in enumerate(sources):
            self.first = source if isinstance(source, Table) else open_table(source, options)
            if not (old and self.first.is_live):  # That is opened again, once the stored ids are known.
                self.sources[at] = self.first
            if len(self.first.head):
                break
        else:
            if not old or not self.first.is_live:
                raise InputError(f"There are no rows of data in {self.first.name}. Export it again.")
        if isinstance(self.labels, str) and self.first.named(self.labels):
            self.reading, self.labels = reading, None

    def plan(self, numeric: Sequence[str] = (), filled: Sequence[str] = ()) -> ColumnPlan:
        """`numeric` are columns that are known to hold numbers, and `filled` to hold anything."""
        if self.old and self.labels is not None and not self.old.roles.truth:
            raise InputError(
                f"--truth: {self.old.path} has no truth. Ingest all the data again, with --truth."
            )
        if self.old:
            return plan_append(self.first, self.reading, self.like, self.old)
        plan = plan_columns(self.first, self.reading, self.like, numeric, filled=filled)
        layout, roles = plan.layout, plan.layout.roles
        if self.labels is not None:
            roles = replace(roles, truth=("truth",), truth_is_external=True, drop=(*roles.drop, *roles.truth))
        if self.reading.unlabelled and not roles.truth:
            raise InputError("--unlabelled is a value of --truth. Give that too, or omit it.")
        takes_some = self.reading.sample or (self.reading.where and roles.id is None)
        kept = (*layout.kept, SOURCE_ROW) if takes_some and SOURCE_ROW not in layout.kept else layout.kept
        return replace(plan, layout=replace(layout, roles=roles, kept=kept))

    def copy(self, destination: Destination, seed: int) -> list[str]:
        numeric, filled = list[str](), list[str]()
        while True:
            try:
                return _Attempt(self, self.plan(numeric, filled), destination, seed).run()
            except LateValues as late:
                numeric += late.numeric
                filled += late.filled


class _Attempt:
    """Copies the rows under one plan, which they may yet disprove."""

    def __init__(self, tables: Tables, plan: ColumnPlan, destination: Destination, seed: int) -> None:
        self.tables, self.plan, self.destination = tables, plan, destination
        reading, roles, old = tables.reading, plan.layout.roles, destination.old
        self.labels = self.stored = self.sample = self.job = None
        self.rows_read = self.rows_wanted = 0
        if tables.labels is not None:
            unlabelled = (*roles.na_values, *roles.unlabelled)
            self.labels = open_labels(tables.labels, roles.id, unlabelled, reading.encoding)
        if old or (destination.append and len(tables.sources) > 1):
            self.stored = StoredRows(old, roles.image, destination.scratch)
        options = read_options(reading, plan.layout)
        if not self.labels and SOURCE_ROW not in plan.layout.kept:  # Those need every row to be read.
            if not self.stored:
                self.job = hashlib.sha256(repr((plan, reading)).encode()).hexdigest()  # for checkpoints
            elif roles.id:
                options = replace(options, stored_ids={roles.id: self.stored.holds_ids})
        self.reader = PartReader(plan, reading, options, destination.path if old else destination.aside)
        if reading.sample:  # Its places among the rows that --where keeps.
            total = sum(map(self.reader.count, tables.sources))
            drawn = np.random.default_rng(seed).choice(total, min(total, reading.sample), replace=False)
            self.sample = np.sort(drawn)

    def run(self) -> list[str]:
        with writing(self.destination, self.plan.layout, self.job, self.tables.digests) as writer:
            rows_before, notes_before = writer.rows, len(writer.notes) if self.tables.old else 0
            writer.notes += () if rows_before else self.plan.notes
            self._copy(writer, 0 if self.tables.old else len(writer.files))
            notes = writer.notes[notes_before:]
            if self.tables.old and writer.rows == rows_before:
                del writer.notes[notes_before:]
        return notes

    def _copy(self, writer: StoreWriter, done: int) -> None:
        """The first `done` sources are in the checkpoint."""
        sources, stored, first_row, saved_rows = self.tables.sources, self.stored, writer.rows, writer.rows
        classes, checks = ClassNames(writer.classes), RowChecks(stored.ids if stored else None)
        for part in self.reader.parts(sources[done:], self.destination.scratch, one_each=bool(stored)):
            with part.batches() as read:
                batches, skips = self._wanted(read, classes), list[str]()
                for rows in filter(len, stored.without(batches, part, skips) if stored else batches):
                    writer.write(rows.features, ids=rows.ids, truth=rows.truth, kept=rows.kept)
                    checks.add(rows)
            self.rows_read += part.length
            writer.notes += part.notes + skips
            if not part.is_live:
                writer.files += filter(None, self.tables.digests[done : done + part.sources])
            done += part.sources
            is_due = (writer.rows - saved_rows) * len(writer.layout.columns) >= CHECKPOINT_VALUES
            if self.job and is_due and len(writer.files) == done < len(sources):
                writer.commit()
                self.destination.mark_checkpoint(self.job)
                saved_rows = writer.rows

        if (where := self.tables.reading.where) and not writer.rows:
            raise InputError(
                f"--where {where!r} holds for none of the {self.rows_read:,} rows. Check its values."
            )
        if where:
            writer.notes.append(f"--where keeps {self.rows_wanted:,} of the {self.rows_read:,} rows.")
        if self.sample is not None:
            writer.notes.append(f"A random sample of {len(self.sample):,} of the {self.rows_wanted:,} rows.")
        writer.notes += classes.notes() + (self.labels.finish(self.rows_read) if self.labels else [])
        writer.notes += checks.notes(lambda row: writer.id_at(first_row + row))

    def _wanted(self, batches: Iterator[StoreRows], classes: ClassNames) -> Iterator[StoreRows]:
        for rows in batches:
            first, self.rows_wanted = self.rows_wanted, self.rows_wanted + len(rows)
            watcher().counted("reading rows", self.rows_wanted)
            numbers = self.rows_read + rows.numbers
            truth = self.labels.of(numbers, rows.ids) if self.labels else rows.truth
            rows.truth = None if truth is None else classes.unify(truth)
            if SOURCE_ROW in self.plan.layout.kept:
                rows.kept.setdefault(SOURCE_ROW, pa.array(numbers).cast(pa.string()))
            if self.sample is not None:
                drawn = self.sample[slice(*np.searchsorted(self.sample, [first, self.rows_wanted]))]
                rows = rows.where(np.isin(np.arange(first, self.rows_wanted), drawn))
            yield rows


def _may_be_labels(truth: object) -> bool:
    """Whether --truth could be a file or an array, rather than columns."""
    if isinstance(truth, str):
        return os.path.exists(truth) or (os.sep in truth and "," not in truth)  # noqa: PTH110
    return truth is not None and not isinstance(truth, list | tuple)


def _digest(source: Source, reading: Reading) -> str | None:
    """Changes with the file, or with the rows that are asked of it. None for a database or a non-file."""
    if not isinstance(source, Path) or not source.is_file() or Database.at(source):
        return None
    stat = source.stat()
    state = (source.resolve(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    return hashlib.sha256(repr((state, reading.key, reading.where, reading.header)).encode()).hexdigest()[:16]
