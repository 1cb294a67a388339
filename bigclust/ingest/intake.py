"""Sending sources to the reader of tables or of images, with the options that apply to them."""

import os
from pathlib import Path
from typing import Any

from bigclust.data.feature_store import FeatureStore, Layout, is_feature_store
from bigclust.data.locations import is_remote, public_name
from bigclust.data.source import absolute, is_path
from bigclust.data.storage import staged
from bigclust.data.zarr_source import is_lone_array
from bigclust.errors import InputError
from bigclust.ingest.options import Reading

_FOR_IMAGES = {"truth", "masks"}
_AFTERWARDS = "Run `bigclust ingest` on them first, and use it on that store."
_FOR_TEXT = {"header", "decimal", "encoding"}
_OF_FORMATS = _FOR_TEXT | {"key", "allow_absent_chunks"}
_OF_SUFFIX: dict[str, set[str]] = {
    **{suffix: set() for suffix in (".parquet", ".parq", ".pq", ".npy")},
    **{suffix: {"key"} for suffix in (".h5", ".hdf5", ".npz")},
    **{suffix: {"key", "header"} for suffix in (".xlsx", ".xlsm", ".xlsb", ".ods")},
}


def ingest_any(
    sources: Any,
    out: Any,
    reading: Reading,
    seed: int,
    like: Layout | None = None,
    append: bool = False,
    overwrite: bool = False,
) -> FeatureStore:
    if is_remote(os.fspath(out)):
        if append or overwrite:
            raise InputError("A store at a URL cannot be appended to or overwritten. Choose a new URL.")
        with staged(out) as local:
            ingest_any(sources, local, reading, seed, like)
        return FeatureStore.open(out)
    if are_images(sources):
        from bigclust.ingest.images import ingest_images

        reading.refuse(reading.given() & {"sample", "features", "drop", "group"}, "images", _AFTERWARDS)
        reading.refuse(reading.given() - _FOR_IMAGES, "images")
        return ingest_images(
            sources, out, truth=reading.truth, masks=reading.masks, append=append, overwrite=overwrite
        )
    from bigclust.ingest import tables

    reading.refuse(reading.given() & {"masks"}, "tables")
    options = {"groups" if name == "group" else name: getattr(reading, name) for name in reading.given()}
    return tables.ingest(sources, out, append=append, overwrite=overwrite, seed=seed, like=like, **options)


def are_images(sources: Any) -> bool:
    first = sources[0] if isinstance(sources, list | tuple) and sources else sources
    if not is_path(first) or "://" in str(first):
        return False
    from bigclust.ingest.images import holds_images

    return holds_images(first)


def refuse_idle_formats(sources: Any, reading: Reading, has_label_file: bool = False) -> None:
    """Refuse an option about a file's format that no source has a use for."""
    idle = reading.given() & _OF_FORMATS
    if has_label_file or (is_path(reading.truth) and Path(reading.truth).is_file()):
        idle -= {"encoding"}
    if not idle:
        return
    if are_images(sources):
        return reading.refuse(idle, "images")
    from bigclust.ingest.sources import expand

    found = expand(sources)
    what = public_name(str(found[0])) if is_path(found[0]) else f"the {type(found[0]).__name__}"
    reading.refuse(idle.difference(*map(_format_options, found)), what)


def _format_options(source: Any) -> set[str]:
    if not is_path(source):
        return {"allow_absent_chunks"} if hasattr(source, "store_path") else set()
    if "://" not in str(source) and not Path(source).is_dir():
        return _OF_SUFFIX.get(Path(source).suffix.lower(), _FOR_TEXT | {"key"})  # Text has any suffix.
    if is_feature_store(source):
        return set()
    return {"allow_absent_chunks"} if is_lone_array(absolute(source)) else {"allow_absent_chunks", "key"}
