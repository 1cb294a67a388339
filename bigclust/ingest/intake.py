"""The one way into a feature store: sources go to the reader of tables or of images."""

import os
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from bigclust.data.feature_store import FeatureStore, Layout
from bigclust.data.locations import is_remote, public_name
from bigclust.data.source import is_path
from bigclust.data.storage import staged
from bigclust.errors import InputError
from bigclust.images.options import ImageOptions
from bigclust.ingest.destination import check_destination, refuse_own_input
from bigclust.ingest.format_options import FileFormat
from bigclust.ingest.options import Reading

_AFTERWARDS = "Run `bigclust ingest` on them first, and use it on that store."
_CHOICES_AMONG_IMAGES = {"sample", "features", "drop", "group"}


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
    from bigclust.ingest.tables import ingest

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
    from bigclust.ingest.sources import expand, options_of

    found = expand(sources)
    what = public_name(str(found[0])) if is_path(found[0]) else f"the {type(found[0]).__name__}"
    reading.refuse(idle.difference(*map(options_of, found)), what)
