"""Streams tables and arrays into a feature store: find the files, give the columns their roles, copy."""

from __future__ import annotations

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigclust.data.feature_store import SOURCE_ROW, FeatureStore, Layout, Location
from bigclust.data.locations import is_remote, public_name
from bigclust.data.source import is_path
from bigclust.data.storage import staged
from bigclust.engine.progress import watcher
from bigclust.errors import InputError
from bigclust.images.options import ImageOptions
from bigclust.ingest.columns.recheck import LateNumbers
from bigclust.ingest.columns.roles import ColumnPlan, plan_columns
from bigclust.ingest.options import FileFormat, Reading, as_tuple, values_of
from bigclust.ingest.readers.batch_reader import BatchReader
from bigclust.ingest.readers.formats import options_of
from bigclust.ingest.readers.table import Table
from bigclust.ingest.sources.discovery import Source, expand
from bigclust.ingest.store.class_names import ClassNames, ContextSpellings, minus_one_notes
from bigclust.ingest.store.convert import StoreRows
from bigclust.ingest.store.deduplication import RepeatedIds, StoredRows
from bigclust.ingest.store.destination import Destination, check_destination, locked, refuse_own_input
from bigclust.ingest.store.labels import open_labels
from bigclust.ingest.store.parts import file_digest, open_part, read_parts
from bigclust.ingest.store.where import row_filter
from bigclust.ingest.store.writer import StoreWriter, writing
from bigclust.text import counted, listed

_AFTERWARDS = "Run `bigclust ingest` on them first, and use it on that store."
_CHOICES_AMONG_IMAGES = {"sample", "features", "drop", "group"}
CHECKPOINT_VALUES = 1 << 27  # About a gigabyte: a commit syncs, which should be a small part of the time.


def preview(sources: Source | list[Source], like: Layout | None = None, **options: Any) -> ColumnPlan:
    """The roles that `ingest` would give the columns, from the first rows alone. Nothing is written."""
    job = _Ingest(expand(sources), Reading(**options), like)
    plan = job.plan()
    return replace(plan, notes=(*plan.notes, *job.first.notes))


def ingest(
    sources: Source | list[Source],
    out: Location,
    *,
    like: Layout | None = None,
    seed: int = 0,
    append: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> FeatureStore:
    """Write the sources' rows, in order, to the store `out`. The other keywords are those of `Reading`.

    The notes of the result are about this call; those of a store opened later are about all the calls that
    added rows to it.
    """
    reading, found = Reading(**options), expand(sources)
    check_destination(out, append=append, overwrite=overwrite)
    refuse_own_input(out, [*found, reading.truth])
    with locked(out, append=append, overwrite=overwrite) as place:
        held = set(place.old.files if place.old and not _may_be_labels(reading.truth) else ())
        new = [source for source in found if not held or file_digest(source, reading) not in held]
        notes = _Ingest(new, reading, like, seed, place.old, append).write(place) if new else []
        if stored := len(found) - len(new):
            notes.append(f"{counted(stored, 'file')} unchanged and already in the store, so passed over.")
    return replace(FeatureStore.open(place.path), notes=tuple(notes))


def _may_be_labels(truth: Any) -> bool:
    """Whether --truth could be a file or an array, rather than columns."""
    if isinstance(truth, str):
        return os.path.exists(truth) or (os.sep in truth and "," not in truth)  # noqa: PTH110
    return truth is not None and not isinstance(truth, list | tuple)


class _Ingest:
    def __init__(
        self,
        sources: list[Source],
        reading: Reading,
        like: Layout | None,
        seed: int = 0,
        old: FeatureStore | None = None,
        append: bool = False,
    ) -> None:
        if like and (reading.features or reading.group):
            raise InputError("The features are those of the earlier data, so omit --features and groups.")
        if old and reading.sample:
            raise InputError(
                "--sample cannot be used with --append. Ingest the sample to a store of its own."
            )
        self.like, self.seed, self.old, self.labels = like, seed, old, None
        self.skips_repeats = bool(old) or (append and len(sources) > 1)
        self.digests = [file_digest(source, reading) for source in sources]
        self.earlier = old.layout if old else like
        self.reading = replace(reading, truth=None) if _may_be_labels(reading.truth) else reading
        self.sources = list(sources)
        for at, source in enumerate(sources):
            self.sources[at] = self.first = open_part(source, self.reading, self.earlier)
            if len(self.first.head):
                break
        else:
            if not old or not self.first.is_live:
                raise InputError(f"There are no rows of data in {self.first.name}. Export it again.")
        if isinstance(reading.truth, str) and self.first.named(reading.truth):
            self.reading = reading
        elif self.reading is not reading:
            self.labels = reading.truth

    def plan(self, numeric: Sequence[str] = ()) -> ColumnPlan:
        plan = plan_columns(self.first, self.reading, self.like, numeric)
        layout, roles = plan.layout, plan.layout.roles
        if self.labels is not None:
            roles = replace(roles, truth=("truth",), truth_is_external=True, drop=(*roles.drop, *roles.truth))
        if self.reading.unlabelled and not roles.truth:
            raise InputError("--unlabelled is a value of --truth. Give that too, or omit it.")
        takes_some = self.reading.sample or (self.reading.where and roles.id is None)
        kept = (*layout.kept, SOURCE_ROW) if takes_some and SOURCE_ROW not in layout.kept else layout.kept
        return replace(plan, layout=replace(layout, roles=roles, kept=kept))

    def write(self, place: Destination) -> list[str]:
        """Returns the notes for the user."""
        numeric: list[str] = []
        while True:
            plan = self._plan_append(self.old) if self.old else self.plan(numeric)
            job = self._job(plan)
            try:
                with writing(place, plan.layout, place.checkpoint(job, self.digests)) as writer:
                    rows_before, notes_before = writer.rows, len(writer.notes) if self.old else 0
                    writer.notes += plan.notes if not writer.rows else ()
                    _Copy(self, plan, place, writer).run(job)
                    notes = writer.notes[notes_before:]
                    if self.old and writer.rows == rows_before:
                        del writer.notes[notes_before:]
                return notes
            except LateNumbers as late:
                numeric += late.names

    def _job(self, plan: ColumnPlan) -> str | None:
        """What a checkpoint must have been made by. None if this ingest cannot go on from one."""
        if self.skips_repeats or self.labels is not None or SOURCE_ROW in plan.layout.kept:
            return None
        return hashlib.sha256(repr((plan, self.reading)).encode()).hexdigest()

    def _plan_append(self, old: FeatureStore) -> ColumnPlan:
        """The store's own layout. Options may be repeated, so that one command serves every day."""
        if self.labels is not None and not old.roles.truth:
            raise InputError(f"--truth: {old.path} has no truth. Ingest all the data again, with --truth.")
        given, before = self.reading, old.layout
        if not len(self.first.head):
            return ColumnPlan(before)
        if given.features or given.group:
            new = plan_columns(self.first, given, None, old.columns, old.roles).layout
        else:
            new = plan_columns(self.first, given, self.like or before).layout
        roles = ("id", "truth", "by", "time", "position", "image")
        compared = {name: (getattr(new.roles, name), getattr(before.roles, name)) for name in roles}
        compared |= {"features": (new.columns, before.columns), "group": (_members(new), _members(before))}
        for option in sorted(given.given() & set(compared)):
            now, then = map(as_tuple, compared[option])
            if {name.casefold() for name in now} != {name.casefold() for name in then}:
                raise InputError(
                    f"--{option} is {listed(now)}, but {old.path} was made with {listed(then) or 'none'}. "
                    "Omit the option, or ingest to a new store."
                )
        return ColumnPlan(before)

    def draw_sample(self, layout: Layout, na_values: Sequence[str]) -> tuple[np.ndarray, int] | None:
        """The places of the sample among the rows that --where keeps, and the number of those."""
        if self.reading.sample is None:
            return None
        tables = (open_part(source, self.reading, self.earlier) for source in self.sources)
        total = sum(self._count(table, layout, na_values) for table in tables if len(table.head))
        random = np.random.default_rng(self.seed)
        return np.sort(random.choice(total, min(total, self.reading.sample), replace=False)), total

    def _count(self, table: Table, layout: Layout, na_values: Sequence[str]) -> int:
        if not self.reading.where:
            return table.rows or sum(map(len, table.batches(())))
        keep = row_filter(table, self.reading.where, layout, na_values)
        return sum(len(keep(cells).batch) for cells in BatchReader.of(table, table.batches(()), na_values))


def _members(layout: Layout) -> list[str]:
    return [f"{group.name}: {layout.columns[at]}" for group in layout.groups for at in group.columns]


class _Copy:
    """One attempt at copying the rows: each gets its label, and is written unless it is to be left out."""

    def __init__(self, job: _Ingest, plan: ColumnPlan, place: Destination, writer: StoreWriter) -> None:
        self.job, self.plan, self.place, self.writer = job, plan, place, writer
        roles, reading = plan.layout.roles, job.reading
        na_values = (*roles.na_values, *values_of(reading.na_values))
        unlabelled = (*na_values, *roles.unlabelled, *values_of(reading.unlabelled))
        self.labels = (
            None if job.labels is None else open_labels(job.labels, roles.id, unlabelled, reading.encoding)
        )
        self.spellings, self.sample = ClassNames(writer.classes), job.draw_sample(plan.layout, na_values)
        self.stored = StoredRows(place.old, roles.image, place.scratch) if job.skips_repeats else None
        self.ids, self.context = RepeatedIds(writer.rows), ContextSpellings()
        self.rows_read = self.rows_wanted = self.minus_ones = self.labelled = 0

    def run(self, checkpoint_name: str | None) -> None:
        job, writer, stored = self.job, self.writer, self.stored
        done = 0 if job.old else len(writer.files)  # at the checkpoint
        saved_rows = writer.rows
        parts = read_parts(job.sources[done:], self.plan, job.reading, self.place.scratch, writer.path)
        for number, part in enumerate(parts, done + 1):
            with part.batches() as read:
                batches = self._wanted(read)
                for rows in stored.without(batches, part.name, part.is_live) if stored else batches:
                    self._write(rows)
            self.rows_read += part.length
            writer.notes += [*part.notes, *(stored.notes(part.name) if stored else ())]
            if (digest := job.digests[number - 1]) and not part.is_live:
                writer.files.append(digest)
            is_due = (writer.rows - saved_rows) * len(writer.layout.columns) >= CHECKPOINT_VALUES
            if checkpoint_name and is_due and len(writer.files) == number < len(job.sources):
                writer.commit()
                self.place.mark_checkpoint(checkpoint_name)
                saved_rows = writer.rows
        writer.notes += self._closing_notes()

    def _wanted(self, batches: Iterator[StoreRows]) -> Iterator[StoreRows]:
        for rows in batches:
            first, self.rows_wanted = self.rows_wanted, self.rows_wanted + len(rows)
            watcher().counted("reading rows", self.rows_wanted)
            numbers = self.rows_read + rows.numbers
            truth = self.labels.of(numbers, rows.ids) if self.labels else rows.truth
            rows.truth = None if truth is None else self.spellings.unify(truth)
            if SOURCE_ROW in self.plan.layout.kept:
                rows.kept.setdefault(SOURCE_ROW, pa.array(numbers).cast(pa.string()))
            if self.sample:
                drawn = self.sample[0][slice(*np.searchsorted(self.sample[0], [first, self.rows_wanted]))]
                rows = rows.where(np.isin(np.arange(first, self.rows_wanted), drawn))
            yield rows

    def _write(self, rows: StoreRows) -> None:
        if not len(rows):
            return
        self.writer.write(rows.features, ids=rows.ids, truth=rows.truth, kept=rows.kept)
        self.context.add(rows.kept)
        if rows.ids is not None:
            self.ids.add(rows.ids, self.stored.ids if self.stored else None)
        if rows.truth is not None:
            self.minus_ones += pc.equal(rows.truth, "-1").true_count
            self.labelled += pc.not_equal(rows.truth, "").true_count

    def _closing_notes(self) -> list[str]:
        notes, where = [], self.job.reading.where
        if where and not self.writer.rows:
            raise InputError(
                f"--where {where!r} holds for none of the {self.rows_read:,} rows. Check its values."
            )
        if where:
            notes.append(f"--where keeps {self.rows_wanted:,} of the {self.rows_read:,} rows.")
        if self.sample:
            notes.append(f"A random sample of {len(self.sample[0]):,} of the {self.sample[1]:,} rows.")
        notes += [
            *self.context.notes(),
            *self.spellings.notes(),
            *minus_one_notes(self.minus_ones, self.labelled),
        ]
        notes += self.labels.finish(self.rows_read) if self.labels else []
        return notes + self.ids.notes(self.writer.id_at)


def ingest_any(
    sources: Any,
    out: Any,
    reading: Reading,
    seed: int,
    like: Layout | None = None,
    append: bool = False,
    overwrite: bool = False,
    check_ids: Callable[[list[str]], None] | None = None,
) -> FeatureStore:
    """`check_ids` is shown the ids of images before any is described."""
    if is_remote(os.fspath(out)):
        if append or overwrite:
            raise InputError("A store at a URL cannot be appended to or overwritten. Choose a new URL.")
        with staged(out) as local:
            ingest_any(sources, local, reading, seed, like, check_ids=check_ids)
        return FeatureStore.open(out)
    options = {name: getattr(reading, name) for name in reading.given()}
    if reading.where and are_images(sources):  # The condition may be on their features.
        check_destination(out, append=append, overwrite=overwrite)
        refuse_own_input(out, sources if isinstance(sources, list | tuple) else [sources])
        with tempfile.TemporaryDirectory(prefix="bigclust-") as folder:
            every = ingest_any(
                sources,
                Path(folder, "images.zarr"),
                replace(reading, where=None),
                seed,
                like,
                check_ids=check_ids,
            )
            return ingest_any(every.path, out, Reading(where=reading.where), seed, None, append, overwrite)
    if are_images(sources):
        from bigclust.ingest.images import ingest_images

        reading.refuse(options.keys() & _CHOICES_AMONG_IMAGES, "images", _AFTERWARDS)
        reading.refuse(options.keys() - {"truth"} - reading.part(ImageOptions).given(), "images")
        return ingest_images(
            sources, out, like=like, check_ids=check_ids, append=append, overwrite=overwrite, **options
        )
    reading.refuse(options.keys() & {"masks", "boxes"}, "tables")
    return ingest(sources, out, like=like, seed=seed, append=append, overwrite=overwrite, **options)


def are_images(sources: Any) -> bool:
    first = sources[0] if isinstance(sources, list | tuple) and sources else sources
    if not is_path(first):
        return False
    from bigclust.ingest.images import holds_images

    return holds_images(first)


def refuse_idle_formats(sources: Any, reading: Reading, has_label_file: bool = False) -> None:
    """Refuse an option about a file's format that no source has a use for."""
    idle = reading.part(FileFormat).given()
    if has_label_file or (is_path(reading.truth) and Path(reading.truth).is_file()):
        idle -= {"encoding"}
    if not idle:
        return
    if are_images(sources):
        return reading.refuse(idle, "images")
    found = expand(sources)
    what = public_name(str(found[0])) if is_path(found[0]) else f"the {type(found[0]).__name__}"
    reading.refuse(idle.difference(*map(options_of, found)), what)
