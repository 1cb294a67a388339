"""What `run` and `predict` share: a locked folder, the question whether it is done, and the summary."""

import errno
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from bigclust import __version__
from bigclust.data.locations import public_name
from bigclust.data.source import absolute, is_path
from bigclust.deploy import dashboard
from bigclust.engine import checkpoints, worker_checks
from bigclust.engine.executor import current_executor
from bigclust.engine.progress import watcher
from bigclust.errors import InputError
from bigclust.options import Options
from bigclust.records import Result, parse
from bigclust.runs.folder import SUMMARY, Folder, read_summary
from bigclust.runs.identity import Listing, fingerprint

R = TypeVar("R", bound=Result)
ROWS, MODEL, FEATURES = "rows.zarr", "model", "features.zarr"


def carry_out(
    kind: type[R],
    out: Any,
    data: Any,
    settings: dict[str, Any],
    outputs: Sequence[str],
    overwrite: bool,
    work: Callable[[Folder], R],
) -> R:
    """Do `work` in the folder `out`, or go on with it, and return the summary."""
    folder = Folder(out)
    for given in filter(is_path, data if isinstance(data, list | tuple) else [data]):
        if any(f"{absolute(given)}/".startswith(f"{folder / name}/") for name in outputs):
            raise InputError(
                f"The input {public_name(str(given))} is among the outputs. Choose another folder."
            )
    listing = Listing(data)
    with _explaining_a_full_disk(folder), folder.locked():
        folder.open_for(
            {"bigclust": __version__, "data": listing.fingerprint, **settings}, outputs, overwrite
        )
        if folder.has(SUMMARY):
            watcher().say(f"{folder.name} is already finished. Pass --overwrite to do it again.")
            return parse(kind, read_summary(folder.location))
        if folder.is_resumed:
            watcher().say(f"Going on with the interrupted run in {folder.name}.")
        began = time.monotonic()
        try:
            with supervised():
                folder.require_workers()
                summary = work(folder)
            listing.confirm()
        except InputError:
            # The fault may pass, as when a store is out of reach, so work of any length is kept.
            if not folder.is_resumed and time.monotonic() - began < checkpoints.WORTH_SAVING:
                with suppress(OSError, InputError):
                    folder.abandon()
            raise
        folder.finish(summary)
        return summary


@contextmanager
def supervised() -> Iterator[None]:
    """On a cluster: check its workers, and show the job on its dashboard."""
    client = getattr(current_executor(), "client", None)
    with worker_checks.checking(client), dashboard.shown_on(client):
        yield


@contextmanager
def _explaining_a_full_disk(folder: Folder) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise OSError(
            error.errno,
            f"The disk is full, or its quota is used up, while writing {folder.name}. Make room and repeat "
            "the command: the run will go on from its last checkpoint.",
        ) from error


def settings_of(*options: Options) -> dict[str, Any]:
    settings = {name: value for each in options for name, value in vars(each).items()}
    return settings | {name: fingerprint(settings[name]) for name in ("truth", "masks") if name in settings}
