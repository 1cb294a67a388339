"""Telling whoever watches what the engine is doing."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from enum import StrEnum

from bigclust.data.locations import public_name
from bigclust.text import counted


class Stage(StrEnum):
    """The parts of a job, in order and as users see them. Each has any number of steps, such as reads."""

    OPENING = "reading the data"
    SCALING = "scaling the columns"
    CLUSTERING = "finding clusters"
    SCORING = "scoring the clusters"
    LABELLING = "labelling every row"
    REPORTING = "writing the report"


class Watcher:
    """Receives progress. This one ignores it, and logs the messages."""

    def planned(self, reads: Mapping[Stage, int | None]) -> None:
        """The job's stages, and how often each will read the rows. It is told again once that is known."""

    def entered(self, stage: Stage) -> None:
        """The stage before it is over."""

    def advance(self, step: str, fraction: float) -> None:
        """A step begins at 0 and ends at 1."""

    def counted(self, step: str, rows: int) -> None:
        """A step whose length is not known has done this many rows."""

    def reading(self, step: str, rows: int) -> None:
        """The step that begins next goes through this many rows."""

    def stepped(self, k: int, inertia: float) -> None:
        """A step over all rows has brought the clustering for k to this inertia."""

    def scored(self, sweep_lines: Sequence[Mapping[str, object]]) -> None:
        """The `k`, `inertia` and `indices` of each clustering, as in a summary's `sweep`."""

    def say(self, message: str) -> None:
        """Something that the user should know."""
        logging.getLogger("bigclust").warning(public_name(message))


_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def watcher() -> Watcher:
    return _watcher.get() or Watcher()


@contextmanager
def watched_by(new: Watcher) -> Iterator[None]:
    token = _watcher.set(new)
    try:
        yield
    finally:
        _watcher.reset(token)


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return counted(round(seconds), "second")
