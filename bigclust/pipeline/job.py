"""What `run` and `predict` share: a locked folder, the question whether it is done, and the summary."""

import importlib.metadata
import platform
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from bigclust import __version__
from bigclust.data.locations import public_name
from bigclust.data.source import absolute, is_path
from bigclust.engine.progress import watcher
from bigclust.errors import InputError
from bigclust.pipeline.dataset import Dataset
from bigclust.pipeline.folder import SUMMARY, Folder, read_summary
from bigclust.pipeline.identity import fingerprint
from bigclust.pipeline.options import Options

ROWS, MODEL, FEATURES = "rows.zarr", "model", "features.zarr"


def carry_out(
    out: Any,
    data: Any,
    settings: dict[str, Any],
    outputs: Sequence[str],
    overwrite: bool,
    work: Callable[[Folder], dict[str, Any]],
) -> dict[str, Any]:
    """Do `work` in the folder `out`, or go on with it, and return the summary."""
    folder = Folder(out)
    for given in filter(is_path, data if isinstance(data, list | tuple) else [data]):
        if any(f"{absolute(given)}/".startswith(f"{folder / name}/") for name in outputs):
            raise InputError(
                f"The input {public_name(str(given))} is among the outputs. Choose another folder."
            )
    with folder.locked():
        folder.open_for({"bigclust": __version__, "data": fingerprint(data), **settings}, outputs, overwrite)
        if folder.has(SUMMARY):
            watcher().say(f"{folder.name} is already finished. Pass --overwrite to do it again.")
            return read_summary(folder.location)
        try:
            summary = work(folder)
        except InputError:
            folder.abandon()
            raise
        return folder.finish(summary | {"data": _named(data), "settings": settings, "versions": versions()})


def settings_of(*options: Options) -> dict[str, Any]:
    settings = {name: value for each in options for name, value in vars(each).items()}
    return settings | {name: fingerprint(settings[name]) for name in ("truth", "masks") if name in settings}


def _named(data: Any) -> Any:
    return public_name(absolute(data)) if is_path(data) else None


def versions() -> dict[str, str]:
    libraries = {name: importlib.metadata.version(name) for name in ("numpy", "numba", "dask", "zarr")}
    return {"bigclust": __version__, "python": platform.python_version(), **libraries}


def describe_columns(dataset: Dataset) -> dict[str, Any]:
    store = dataset.store
    layout = (
        store and replace(store.layout, columns=dataset.source.names or (), groups=dataset.groups).to_json()
    )
    return {"rows": dataset.source.n_rows, "n_features": dataset.source.n_columns, "layout": layout}
