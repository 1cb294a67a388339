"""`bigclust ingest`: images or tables into a feature store."""

import os
from typing import Any

from bigclust.data.feature_store import FORMAT_VERSION
from bigclust.data.locations import public_name
from bigclust.data.storage import plain
from bigclust.errors import InputError
from bigclust.pipeline.intake import ingest_any, refuse_idle_formats
from bigclust.pipeline.options import Reading, split


def ingest(
    sources: Any,
    out: str | os.PathLike[str],
    *,
    append: bool = False,
    overwrite: bool = False,
    seed: int = 0,
    **options: Any,
) -> dict[str, Any]:
    """Read tables, arrays or images into the feature store `out`, and return a summary of it.

    `sources` is one path, glob, DataFrame or array, or a list of them. The other keywords are the options of
    `bigclust ingest`, such as `id`, `truth`, `by`, `drop`, `features` and `group`.
    """
    (reading,) = split(options, Reading)
    if seed and not reading.sample:
        raise InputError("--seed draws the rows of --sample, and nothing else here is random. Omit it.")
    refuse_idle_formats(sources, reading)
    store = ingest_any(sources, out, reading, seed, append=append, overwrite=overwrite)
    summary = {
        "store": public_name(store.path),
        "rows": store.rows,
        "layout": store.layout.to_json(),
        "notes": store.notes,
    }
    return plain({"format_version": FORMAT_VERSION, "n_features": len(store.columns), **summary})
