"""Changing several entries of a folder as one, on a disk or in an object store.

The new entries are built in a hidden folder, and synced. Writing `.commit.json`, a redo log, commits them.
Then they move into place, and whoever next opens the folder finishes that if it was cut short.
"""

import hashlib
import itertools
import posixpath
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from bigclust.data import files, locks, storage
from bigclust.data.locations import is_remote, output_location, public_name, reaching

FORMAT_VERSION = 1
ASIDE = ".unfinished"  # with which the name of every such hidden folder begins
_LOG, _OLD = ".commit.json", ".old"
_WAIT = 30  # seconds for another process to move its entries into place


@dataclass(frozen=True)
class _Log:
    aside: str
    new: list[str]
    gone: list[str]
    digests: dict[str, str]  # of the single files that are to be replaced or removed
    format_version: int = FORMAT_VERSION


def is_internal(name: str) -> bool:
    return name.startswith((ASIDE, _LOG, locks.LOCK))


def require_deletes(location: str) -> None:
    """Fail now, and not halfway through a commit, where files can be written but not deleted."""
    filesystem, probe = files.at(f"{location}/{ASIDE}-probe")
    filesystem.pipe_file(probe, b"")
    filesystem.rm_file(probe)


def commit(
    location: str, aside: str, new: Sequence[str], gone: Sequence[str] = (), edited: Sequence[str] = ()
) -> None:
    """Remove the entries `gone`, and then move `new` up from the hidden folder `aside`, both in order.

    The folder must be locked. Name the file that marks it as whole first in `gone` and last in `new`.
    The present content of the files `edited` is kept.
    """
    files.sync_all(f"{location}/{aside}")
    old = {name: _digest(f"{location}/{name}") for name in [*new, *gone] if name not in edited}
    log = _Log(aside, list(new), list(gone), {name: digest for name, digest in old.items() if digest})
    storage.write_json(f"{location}/{_LOG}", log)
    _redo(location, log)


def recover(location: str) -> None:
    """Finish a commit that was cut short. The folder must be locked."""
    if log := storage.read_as(_Log, f"{location}/{_LOG}", FORMAT_VERSION):
        _redo(location, log)


def settle(location: str) -> None:
    """Before reading: wait for a commit that is under way, or finish one that was cut short."""
    with reaching(location):
        is_unsettled = files.is_file(f"{location}/{_LOG}")
    if is_unsettled:
        with locks.locked(location, _WAIT):
            recover(location)


@contextmanager
def replacing(given: str, marker: str, old: Callable[[], Sequence[str]] = list) -> Iterator[str]:
    """Yield a hidden folder, whose entries then replace those of their names in the folder `given`.

    `marker` is the one that marks the folder as whole. `old` is called under the lock, before any work, and
    names more entries to remove.
    """
    location = output_location(given)
    with locks.locked(location, _WAIT):
        recover(location)
        gone = dict.fromkeys([marker, *old()])
        with building(location) as aside:
            yield aside
        new = sorted(files.names_in(aside), key=lambda name: (name == marker, name))
        commit(location, ASIDE, new, list(gone))


@contextmanager
def building(location: str) -> Iterator[str]:
    """Yield the empty hidden folder `ASIDE`, and remove it if it is not filled. The folder must be locked."""
    aside = f"{location}/{ASIDE}"
    require_deletes(location)
    for name in files.names_in(location):
        if name == ASIDE or (name.startswith(_LOG) and name.endswith(files.PARTIAL)):  # left by a kill
            files.remove(f"{location}/{name}")
    if not is_remote(location):
        Path(aside).mkdir()
    try:
        yield aside
    except BaseException:
        with suppress(OSError):
            files.remove(aside)
        raise


def _redo(location: str, log: _Log) -> None:
    """Each step can be repeated. A file leaves the hidden folder only once it is in place."""
    aside = f"{location}/{log.aside}"
    try:
        waiting = files.names_in(aside)
        for name in log.gone:
            if name in waiting or name not in log.new:
                _clear(location, name, log)
        for name in log.new:
            if name in waiting:
                _place(location, name, log)
        if not is_remote(location):
            files.sync(files.at(location)[1])
        files.remove(f"{location}/{_LOG}")
    except OSError as error:
        raise files.WriteError(
            f"The new files of {public_name(location)} are whole, but could not be moved into place "
            f"({public_name(str(error))}). Mend that, and the next command on the folder will move them."
        ) from error
    with suppress(OSError):  # The change is complete, and the next one removes what is left.
        files.remove(aside)


def _place(location: str, name: str, log: _Log) -> None:
    source, target = f"{location}/{log.aside}/{name}", f"{location}/{name}"
    if not files.is_file(source):
        _clear(location, name, log)
        (files.copy if is_remote(location) else files.move)(source, target)
    elif _keep_edits(location, name, log):
        files.move(source, f"{location}/{_free_name(location, name)}")
    else:
        files.move(source, target)


def _clear(location: str, name: str, log: _Log) -> None:
    target = f"{location}/{name}"
    if _keep_edits(location, name, log) or not files.exists(target):
        return
    if is_remote(location) or files.is_file(target):
        files.remove(target)
    else:  # A rename is instant, whatever the folder holds.
        files.move(target, f"{location}/{log.aside}/{_OLD}-{name}")


def _keep_edits(location: str, name: str, log: _Log) -> bool:
    """Someone may edit a file between a crash and the redo. Returns whether such a file keeps its name.

    A table does, since its editor will ask for it by that name. Any other file is renamed.
    """
    target = f"{location}/{name}"
    if _digest(target) in (None, log.digests.get(name), _digest(f"{location}/{log.aside}/{name}")):
        return False
    if not name.endswith(".csv"):
        files.move(target, f"{location}/{_free_name(location, f'edited-{name}')}")
    return name.endswith(".csv")


def _free_name(location: str, name: str) -> str:
    (stem, suffix), taken = posixpath.splitext(name), files.names_in(location)
    numbered = (f"{stem}-{number}{suffix}" for number in itertools.count(2))
    return next(each for each in itertools.chain([name], numbered) if each not in taken)


def _digest(location: str) -> str | None:
    return hashlib.sha256(files.read(location)).hexdigest() if files.is_file(location) else None
