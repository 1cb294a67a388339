"""Checkpoints inside a long stage.

A stage is deterministic, so after an interruption it asks for the same statistics again. Workers save
the partial result of each segment of blocks under a digest of what was asked, and whatever is found
there is not computed again. Losing any of these files costs time and never changes a result.
"""

import hashlib
import io
import pickle
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, fields, is_dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import cloudpickle
import numpy as np

from bigclust.data.source import Lazy, Stored
from bigclust.engine import packing
from bigclust.engine.executor import Graph
from bigclust.engine.progress import watcher

if TYPE_CHECKING:
    from bigclust.engine.rows import Rows

SEGMENT_BLOCKS = 64  # About a gigabyte, and a whole branch of the merge tree.
WORTH_SAVING = 30.0  # seconds of work
_RANDOM_NAME = re.compile(r"[0-9a-f]{32}")


@dataclass
class Journal:
    location: str
    names: set[str]  # of the files that earlier attempts left
    began: float

    @property
    def is_in_use(self) -> bool:
        return bool(self.names) or time.monotonic() - self.began >= WORTH_SAVING


_current: ContextVar[Journal | None] = ContextVar("journal", default=None)


@contextmanager
def kept_in(location: str) -> Iterator[None]:
    """The folder must belong to one job, whose data has not changed and whose output is as it left it."""
    import fsspec

    files, path = fsspec.url_to_fs(location)
    files.invalidate_cache()
    names = {name.rpartition("/")[2] for name in files.find(path)}
    token = _current.set(Journal(location, names, time.monotonic()))
    try:
        yield
    finally:
        _current.reset(token)


def in_segments(graph: Graph, rows: "Rows", statistics: Any, measure: Callable[[range], Any]) -> list[Any]:
    """A task for the partial result of each segment: restored, or `measure` of its blocks and then saved."""
    segments = [range(rows.n_blocks)[i : i + SEGMENT_BLOCKS] for i in range(0, rows.n_blocks, SEGMENT_BLOCKS)]
    journal = _current.get()
    digest = journal and (journal.is_in_use or len(segments) > 1) and _digest(rows, statistics)
    names = {segment: f"{digest}-{segment.start}.npz" for segment in segments}
    unread = [segment for segment, name in names.items() if not (journal and name in journal.names)]
    # Told first, since `measure` does the work at once where there is no graph.
    watcher().reading(graph.stage, sum(rows.edges[each.stop] - rows.edges[each.start] for each in unread))
    parts = []
    for segment, name in names.items():
        if not (journal and digest):
            parts.append(measure(segment))
        elif name in journal.names:
            parts.append(graph.add("restore", _load, f"{journal.location}/{name}"))
        else:
            parts.append(graph.then(measure(segment), partial(_save, f"{journal.location}/{name}")))
    return parts


def saved_tasks(
    graph: Graph, rows: "Rows", task: Any, function: Callable[..., Any], calls: list[Any], then: Any
) -> list[Any]:
    """A task for `then(function(*call))` of each call, whose inner result is restored, or else saved."""
    journal = _current.get()
    digest = journal and journal.is_in_use and _digest(rows, task)
    steps = []
    for number, call in enumerate(calls):
        name = f"{digest}-{number}.npz"
        location = f"{journal.location}/{name}" if journal and digest else None
        is_saved = journal and name in journal.names
        steps.append((then, None, _load, location) if is_saved else (then, location, function, *call))
    return list(graph.add_each("task", _saving, steps))


def _saving(then: Any, location: str | None, function: Callable[..., Any], *arguments: Any) -> Any:
    value = function(*arguments)
    return then(_save(location, value) if location else value)


class Bookmark:
    """The state of a loop on the client, saved now and then."""

    def __init__(self, rows: "Rows", task: Any) -> None:
        self._journal, self._saved_at = _current.get(), time.monotonic()
        digest = self._journal and _digest(rows, task)
        self._name = digest and f"{digest}.npz"

    def last(self, otherwise: Any) -> Any:
        if self._journal and self._name in self._journal.names:
            return _load(f"{self._journal.location}/{self._name}")
        return otherwise

    def is_due(self, final: bool) -> bool:
        if not (self._journal and self._name):
            return False
        return time.monotonic() - self._saved_at >= WORTH_SAVING or (final and self._journal.is_in_use)

    def reached(self, state: Any, final: bool) -> None:
        if self._journal and self.is_due(final):
            _save(f"{self._journal.location}/{self._name}", state)
            self._saved_at = time.monotonic()


def _save(location: str, value: Any) -> Any:
    from bigclust.data import files

    with suppress(packing.UnpackableError):  # It will be computed again.
        files.write(location, packing.pack(value))
    return value


def _load(location: str) -> Any:
    from bigclust.data import files

    return packing.unpack(files.read(location), location)


class _Describer(cloudpickle.Pickler):
    """Goes through everything that a task would be sent. Its output is only hashed, never loaded."""

    def persistent_id(self, value: Any) -> str | None:
        if type(value).__module__.startswith("zarr.") and hasattr(value, "store_path"):
            return str(value.store_path)
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
        return "" if isinstance(value, str) and _RANDOM_NAME.fullmatch(value) else None

    def reducer_override(self, value: Any) -> Any:
        if is_dataclass(value) and not isinstance(value, type):  # Its fields, without what it has cached.
            return list, ([type(value).__name__, *(getattr(value, f.name) for f in fields(value))],)
        return super().reducer_override(value)


def _digest(rows: "Rows", task: Any) -> str | None:
    """None for rows in memory, which are few."""
    if not isinstance(rows.source, Stored | Lazy):
        return None
    sources = [
        each.array.name if isinstance(each, Lazy) else each for each in (rows.source, *rows.columns.values())
    ]
    describer = _Describer(description := io.BytesIO())
    describer.fast = True  # Equal values give equal bytes, whether or not they are one object.
    try:
        describer.dump(task)
    except (ValueError, RecursionError, pickle.PicklingError):
        return None
    describer.dump((sources, rows.preparation, list(rows.columns), np.array(rows.edges)))
    return hashlib.sha256(description.getvalue()).hexdigest()[:32]
