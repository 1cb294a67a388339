"""One writer for a folder, on a disk or in an object store. A dead writer holds no lock."""

import errno
import itertools
import logging
import os
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from bigclust.data import files
from bigclust.data.locations import is_remote, public_name, reaching
from bigclust.errors import InputError

LOCK = ".lock"
BEAT = 3.0  # seconds between a lease's renewals
_SILENT_BEATS = 5
_RETRY = 0.05  # seconds; about what adding a label takes
_NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP)  # as on Lustre and NFS, by their mount options
_log = logging.getLogger("bigclust")

Confirm = Callable[[], None]
Say = Callable[[str], None]


class BusyError(InputError):
    def __init__(self, location: str) -> None:
        name = public_name(location)
        super().__init__(f"Another run is writing to {name}. Wait for it, or choose another folder.")


@contextmanager
def locked(location: str, wait: float = 0, say: Say = _log.info) -> Iterator[Confirm]:
    """Lock a folder, waiting `wait` seconds at most. Yields a function that raises if the lock is lost."""
    with files.explaining(location), ExitStack() as stack:
        if not is_remote(location):
            stack.enter_context(_existing(Path(files.at(location)[1])))
        deadline = time.monotonic() + wait
        while True:
            try:
                confirm = _acquire(stack, location, say)
                break
            except BusyError:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(_RETRY)
        yield confirm


def _acquire(stack: ExitStack, location: str, say: Say) -> Confirm:
    if not is_remote(location):
        try:
            stack.enter_context(_flocked(location))
            return lambda: None
        except OSError as error:
            if error.errno not in _NO_FLOCK:
                raise
    return stack.enter_context(_leased(location, say))


@contextmanager
def _existing(folder: Path) -> Iterator[None]:
    """A folder that is made only for the lock goes with it."""
    is_new = not folder.exists()
    files.make_folder(folder)
    try:
        yield
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()


def try_flock(file: IO[bytes]) -> bool:
    """Whether it is now locked, until it is closed or its process dies. Raises where there are no locks."""
    if os.name == "nt":
        raise OSError(errno.ENOSYS, "Windows has no flock")
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def _flocked(location: str) -> Iterator[None]:
    path = Path(files.at(location)[1], LOCK)
    with path.open("ab") as file:
        try:  # Its last owner may have removed it since it was opened.
            is_ours = try_flock(file) and os.path.samestat(path.stat(), os.fstat(file.fileno()))
        except FileNotFoundError:
            is_ours = False
        if not is_ours:
            raise BusyError(location)
        try:
            yield
        finally:
            with suppress(OSError):  # Left behind, it locks nothing.
                path.unlink()


class _Lease:
    """A file that its owner rewrites every few seconds. One that is empty, or stays the same, has no owner.

    No clocks are compared, so it does not matter that those of two machines differ.
    """

    def __init__(self, location: str) -> None:
        self.location, self.file = location, f"{location}/{LOCK}"
        self.owner, self.beats = uuid.uuid4().hex.encode(), itertools.count()
        self.ended = threading.Event()

    def read(self) -> bytes:
        try:
            return files.read(self.file)
        except FileNotFoundError:
            return b""

    def write(self) -> None:
        files.write(self.file, b"%s %d" % (self.owner, next(self.beats)))

    def is_ours(self) -> bool:
        return self.read().startswith(self.owner)

    def create(self) -> bool:
        """Whether the store made the file, on the condition that there was none."""
        filesystem, path = files.at(self.file)
        try:
            filesystem.pipe_file(path, self.owner, mode="create")
        except OSError:  # There is one, or the server knows no conditional write.
            return False
        return True

    def acquire(self, say: Say) -> None:
        if seen := self.read():
            say(f"{public_name(self.location)} is locked. Watching whether its run is alive.")
            self.outwait(seen)
        if not self.create():
            if self.read() not in (seen, b""):
                raise BusyError(self.location)
            self.write()
            time.sleep(BEAT / 3)  # Of two who write at once, the later one wins.
        if not self.is_ours():
            raise BusyError(self.location)

    def outwait(self, seen: bytes) -> None:
        """Return when the owner has left or has fallen silent."""
        looks_per_beat = 10
        for _ in range(_SILENT_BEATS * looks_per_beat):
            time.sleep(BEAT / looks_per_beat)
            if not (now := self.read()):
                return
            if now != seen:
                raise BusyError(self.location)

    def renew(self) -> None:
        while not self.ended.wait(BEAT):
            # The store may answer next time, and `confirm` tells if it is too late.
            with suppress(Exception):
                if not self.is_ours():
                    return
                self.write()

    def confirm(self) -> None:
        with reaching(self.location):
            is_ours = self.is_ours()
        if not is_ours:
            raise OSError(f"Another run took over {public_name(self.location)} while this one was silent.")

    def release(self) -> None:
        if self.is_ours():
            try:
                files.remove(self.file)
            except PermissionError:
                files.write(self.file, b"")


@contextmanager
def _leased(location: str, say: Say) -> Iterator[Confirm]:
    lease = _Lease(location)
    with reaching(location):
        lease.acquire(say)
    renewing = threading.Thread(target=lease.renew, daemon=True)
    renewing.start()
    try:
        yield lease.confirm
    finally:
        lease.ended.set()
        renewing.join()
        with suppress(Exception):  # A lease that cannot be released lapses.
            lease.release()
