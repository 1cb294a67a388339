"""Telling whoever watches what the engine is doing."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Watcher:
    """Receives progress. This one ignores it."""

    def advance(self, stage: str, fraction: float) -> None:
        """A stage begins at 0 and ends at 1."""

    def say(self, message: str) -> None:
        """Something that the user should know."""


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
