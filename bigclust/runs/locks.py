"""One writer for a folder, on a disk or in an object store. A dead writer holds no lock."""

import itertools
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import fsspec

from bigclust.data.locations import is_remote, public_name, reaching
from bigclust.engine.progress import watcher
from bigclust.errors import InputError

LOCK = ".lock"
BEAT = 3.0  # seconds between a lease's renewals
_SILENT_BEATS = 5


@contextmanager
def locked(location: str) -> Iterator[Callable[[], None]]:
    """Yields a function that raises if the lock has been lost."""
    with _leased(location) if is_remote(location) else _on_disk(location) as confirm:
        yield confirm


def _busy(location: str) -> InputError:
    return InputError(
        f"Another run is writing to {public_name(location)}. Wait for it, or choose another folder."
    )


@contextmanager
def _on_disk(location: str) -> Iterator[Callable[[], None]]:
    """The operating system frees the lock when its process dies."""
    import locket

    path = Path(fsspec.url_to_fs(location)[1])
    if path.exists() and not path.is_dir():
        raise InputError(f"{location} is a file. Name a folder for the output.")
    is_new = not path.exists()
    path.mkdir(parents=True, exist_ok=True)
    lock = locket.lock_file(str(path / LOCK), timeout=0)
    try:
        lock.acquire()
    except locket.LockError:
        raise _busy(location) from None
    try:
        yield lambda: None
    finally:
        (path / LOCK).unlink(missing_ok=True)
        lock.release()
        if is_new and not any(path.iterdir()):
            path.rmdir()


class _Lease:
    """An object that its owner rewrites every few seconds. One that stays the same has no owner.

    No clocks are compared, so it does not matter that those of two machines differ.
    """

    def __init__(self, location: str) -> None:
        self.location = location
        self.files, self.path = fsspec.url_to_fs(f"{location}/{LOCK}")
        self.owner, self.beats = uuid.uuid4().hex.encode(), itertools.count()
        self.ended = threading.Event()

    def read(self) -> bytes | None:
        try:
            return self.files.cat_file(self.path)
        except FileNotFoundError:
            return None

    def write(self, mode: str = "overwrite") -> None:
        self.files.pipe_file(self.path, b"%s %d" % (self.owner, next(self.beats)), mode=mode)

    def is_ours(self) -> bool:
        return (self.read() or b"").startswith(self.owner)

    def acquire(self) -> None:
        if (seen := self.read()) is None:
            with suppress(FileExistsError):
                self.write("create")
        else:
            watcher().say(f"{public_name(self.location)} is locked. Watching whether its run is alive.")
            for _ in range(_SILENT_BEATS):
                time.sleep(BEAT)
                if self.read() not in (seen, None):
                    raise _busy(self.location)
            self.write()
            time.sleep(BEAT / 3)  # Of two who take over at once, the later write wins.
        if not self.is_ours():
            raise _busy(self.location)

    def renew(self) -> None:
        while not self.ended.wait(BEAT):
            with suppress(
                Exception
            ):  # The store may answer next time, and `confirm` tells if it is too late.
                if not self.is_ours():
                    return
                self.write()

    def confirm(self) -> None:
        with reaching(self.location):
            is_ours = self.is_ours()
        if not is_ours:
            raise OSError(f"Another run took over {public_name(self.location)} while this one was silent.")


@contextmanager
def _leased(location: str) -> Iterator[Callable[[], None]]:
    with reaching(location):
        lease = _Lease(location)
        lease.acquire()
    renewing = threading.Thread(target=lease.renew, daemon=True)
    renewing.start()
    try:
        yield lease.confirm
    finally:
        lease.ended.set()
        renewing.join()
        with suppress(Exception):  # A lease that cannot be removed lapses.
            if lease.is_ours():
                lease.files.rm_file(lease.path)
