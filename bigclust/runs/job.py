"""What `run`, `predict` and `compare` share: a locked folder, the question whether it is done, the commit."""

import json
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from bigclust import __version__
from bigclust.data import files
from bigclust.data.locations import public_name
from bigclust.deploy import notebook
from bigclust.engine import checkpoints, worker_checks
from bigclust.engine.executor import current_executor
from bigclust.engine.progress import Stage, watched_by, watcher
from bigclust.engine.tracker import Tracker
from bigclust.errors import InputError
from bigclust.options import Options
from bigclust.records import Result, parse
from bigclust.runs.folder.fingerprint import Fingerprint, Input, fingerprint
from bigclust.runs.folder.manifest import CHECKPOINTS, FEATURES, Identity, read_summary
from bigclust.runs.folder.staging import AlreadyFinished, JobFolder

R = TypeVar("R", bound=Result)
_REPORT = "report.html"
_OPTIONS_THAT_ARE_DATA = ("truth", "masks", "boxes", "encoder")


def carry_out(
    kind: type[R],
    out: Any,
    data: Any,
    settings: Identity,
    outputs: Sequence[str],
    overwrite: bool,
    work: Callable[[JobFolder], R],
) -> R:
    """Do `work` in the folder `out`, or go on with it, and return the summary.

    Whatever else the job reads must be among the `settings`, as its `fingerprint`.
    """
    folder, source = JobFolder(out), Input.of(data)
    others = {name: each.input for name, each in settings.items() if isinstance(each, Fingerprint)}
    inputs = {"data": source, **others}
    contents = {f"{name} content": each.content for name, each in inputs.items()}
    identity = {"bigclust": __version__, "data": source.fingerprint, **contents, **settings}
    if not source.is_known and FEATURES not in outputs:  # No copy of the rows will be there to compare.
        identity["data content"] = uuid.uuid4().hex
    results = f"The report is {folder.name}/{_REPORT}." if _REPORT in outputs else f"See {folder.name}."
    with folder.locked(), supervised(folder.name.rpartition("/")[2], results) as tracker:
        _spare_inputs(inputs.values(), folder.at_risk(outputs))
        try:
            folder.open_for(identity, outputs, overwrite, source.is_known or FEATURES not in outputs)
            tracker.on_entering = partial(_keep_inertias, tracker, folder)
            return _attempt(folder, source, work)
        except AlreadyFinished:
            folder.abandon()
            summary = parse(kind, read_summary(folder.location))
            watcher().say(f"{folder.name} is already finished. Pass --overwrite to do it again.")
            return summary


def _attempt(folder: JobFolder, source: Input, work: Callable[[JobFolder], R]) -> R:
    if folder.is_resumed:
        watcher().say(f"Going on with the interrupted run in {folder.name}.")
    began = time.monotonic()
    try:
        folder.require_workers()
        summary = work(folder)
        source.confirm()
    except InputError:
        # The fault may pass, as when a store is out of reach, so work of any length is kept.
        if not folder.is_resumed and time.monotonic() - began < checkpoints.WORTH_SAVING:
            with suppress(OSError, InputError):
                folder.abandon()
        raise
    folder.finish(summary)
    return summary


def _keep_inertias(tracker: Tracker, folder: JobFolder, stage: Stage) -> None:
    """A job that goes on after its clustering still shows the SSE by step."""
    if stage != Stage.SCORING:
        return
    if files.exists(location := f"{folder / CHECKPOINTS}/inertias.json"):
        tracker.inertias = json.loads(files.read(location))
    elif tracker.inertias:
        files.write(location, json.dumps(tracker.inertias).encode())


def _spare_inputs(inputs: Iterable[Input], at_risk: Sequence[str]) -> None:
    if place := files.first_inside((place for each in inputs for place in each.places), at_risk):
        raise InputError(f"The input {public_name(place)} is among the outputs. Choose another folder.")


@contextmanager
def supervised(name: str = "bigclust", when_done: str = "") -> Iterator[Tracker]:
    """Show the job's progress in a notebook. On a cluster: check its workers, and use its dashboard."""
    with ExitStack() as stack:
        stack.enter_context(watched_by(tracker := Tracker(watcher())))
        if notebook.is_open():
            stack.enter_context(notebook.shown(tracker))
        if client := getattr(current_executor(), "client", None):
            from bigclust.deploy import dashboard

            stack.enter_context(dashboard.shown_on(client, tracker, name, when_done))
            stack.enter_context(worker_checks.checking(client))
        yield tracker


def settings_of(*options: Options) -> dict[str, object]:
    settings = {name: value for each in options for name, value in vars(each).items()}
    return settings | {
        name: fingerprint(settings[name]) for name in _OPTIONS_THAT_ARE_DATA if name in settings
    }
