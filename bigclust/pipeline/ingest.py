"""`bigclust ingest`: images or tables into a feature store."""

import os
from typing import Any

from bigclust.data.feature_store import FORMAT_VERSION, FeatureStore, Layout
from bigclust.data.locations import is_remote, public_name
from bigclust.data.source import is_path
from bigclust.data.storage import plain, staged
from bigclust.errors import InputError
from bigclust.pipeline.options import Reading, split

_FOR_IMAGES = {"truth", "masks"}


def ingest(
    sources: Any,
    out: str | os.PathLike[str],
    *,
    append: bool = False,
    overwrite: bool = False,
    seed: int = 0,
    **options: Any,
) -> dict[str, Any]:
    """Returns a summary of the store."""
    (reading,) = split(options, Reading)
    store = ingest_any(sources, out, reading, seed, append=append, overwrite=overwrite)
    summary = {
        "store": public_name(store.path),
        "rows": store.rows,
        "layout": store.layout.to_json(),
        "notes": store.notes,
    }
    return plain({"format_version": FORMAT_VERSION, "n_features": len(store.columns), **summary})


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
    from bigclust.ingest.images import holds_images, ingest_images

    first = sources[0] if isinstance(sources, list | tuple) else sources
    if is_path(first) and "://" not in str(first) and holds_images(first):
        reading.refuse(reading.given() - _FOR_IMAGES, "images")
        return ingest_images(
            sources, out, truth=reading.truth, masks=reading.masks, append=append, overwrite=overwrite
        )
    from bigclust.ingest import tables

    reading.refuse(reading.given() & {"masks"}, "tables")
    options = {"groups" if name == "group" else name: getattr(reading, name) for name in reading.given()}
    return tables.ingest(sources, out, append=append, overwrite=overwrite, seed=seed, like=like, **options)
