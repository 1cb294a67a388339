"""The one way into a feature store: find the sources, read them, give the columns their roles, and store."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from bigclust.data.feature_store import FeatureStore, Layout
from bigclust.data.locations import is_remote
from bigclust.data.source import is_path
from bigclust.data.storage import staged
from bigclust.engine.executor import current_executor
from bigclust.engine.progress import watcher
from bigclust.errors import InputError
from bigclust.images.files import holds_images
from bigclust.ingest.columns.plan import ColumnPlan
from bigclust.ingest.options import FileFormat, Reading
from bigclust.ingest.readers.feature_store import open_store
from bigclust.ingest.readers.formats import refuse_idle_options
from bigclust.ingest.sources.discovery import Source, expand
from bigclust.ingest.store.destination import locked
from bigclust.ingest.store.images import checked_truth, copy_images
from bigclust.ingest.store.parts import STAGES
from bigclust.ingest.store.tables import Tables, copy_tables
from bigclust.options import Location


def ingest(
    sources: Source | list[Source],
    out: Location,
    reading: Reading | None = None,
    *,
    like: Layout | None = None,
    seed: int = 0,
    append: bool = False,
    overwrite: bool = False,
    check_ids: Callable[[list[str]], None] | None = None,
    **options: Any,
) -> FeatureStore:
    """Write the sources' rows, in order, to the store `out`. The other keywords stand for a `Reading`.

    `like` holds the columns of an earlier run. `check_ids` may refuse the ids of images before any is
    described. For tables, the result has the notes on this call alone.
    """
    reading = reading or Reading(**options)
    if is_remote(os.fspath(out)):
        if append or overwrite:
            raise InputError("A store at a URL cannot be appended to or overwritten. Choose a new URL.")
        with staged(os.fspath(out)) as local:
            ingest(sources, local, reading, like=like, seed=seed, check_ids=check_ids)
        return FeatureStore.open(out)
    if not (of_images := are_images(sources)):
        reading.refuse(reading.given() & {"masks", "boxes"}, "tables")
    found = _listed(sources) if of_images else expand(sources)
    inputs = [*found, reading.truth, reading.masks, reading.boxes, reading.encoder]
    with locked(out, inputs, append, overwrite) as destination:
        if not of_images:
            notes = copy_tables(found, destination, reading, like, seed)
        elif not reading.where:
            notes = copy_images(found, destination, reading, like, check_ids)
        else:  # The condition may be on their features, so all are described first.
            old, path = destination.old, destination.scratch / "images.zarr"
            own = replace(reading, where=None)
            own, like = replace(own, truth=checked_truth(own, like, old)), old.layout if old else like
            every = ingest(found, path, own, like=like, overwrite=True, check_ids=check_ids)
            table = replace(open_store(every), name="the images", notes=list(every.notes))
            notes = copy_tables([table], destination, Reading(where=reading.where), None, seed)
    return replace(FeatureStore.open(destination.path), notes=tuple(notes))


def preview(sources: Source | list[Source], like: Layout | None = None, **options: Any) -> ColumnPlan:
    """The roles that `ingest` would give a table's columns, from its first rows. Nothing is written."""
    tables = Tables(expand(sources), Reading(**options), like)
    plan = tables.plan()
    return replace(plan, notes=(*plan.notes, *tables.first.notes))


def are_images(sources: Source | list[Source]) -> bool:
    return any(is_path(first) and holds_images(first) for first in _listed(sources)[:1])


def refuse_idle_formats(sources: Any, reading: Reading, has_label_file: bool = False) -> None:
    """Refuse an option about a file's format that no source has a use for."""
    idle = reading.part(FileFormat).given()
    if has_label_file or (is_path(reading.truth) and Path(reading.truth).is_file()):
        idle -= {"encoding"}
    if idle and are_images(sources):
        reading.refuse(idle, "images")
    elif idle:
        refuse_idle_options(expand(sources), idle)


def mention_idle_workers(sources: Source | list[Source], reading: Reading) -> None:
    executor = current_executor()
    has_many = executor.remote and executor.threads > STAGES
    if has_many and not (reading.encoder or are_images(sources)) and len(expand(sources)) < 3:
        watcher().say("One table keeps only a few threads busy. Split it into files to use them all.")


def _listed(sources: Source | list[Source]) -> list[Source]:
    return list(sources) if isinstance(sources, list | tuple) else [sources]
