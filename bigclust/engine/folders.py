"""Going through every file of a folder. A large store has millions, so the workers share them."""

from collections.abc import Callable, Collection, Iterator
from typing import TypeVar

from bigclust.data import files
from bigclust.data.locations import is_remote
from bigclust.engine.executor import Executor, current_executor

T = TypeVar("T")
_CHUNKS = "c"  # Zarr's folder for an array's chunks, whose entries are many and are not looked into here
_ENTRIES_IN_A_TASK = 1000  # about a tenth of a second


def map_files(stage: str, location: str, function: Callable[[str, dict[str, int]], T]) -> list[T]:
    """`function(location, sizes)` for consecutive parts of `files.sizes_under(location)`, sorted by name."""
    if files.is_file(location):
        return [function(location, files.sizes_under(location))]
    entries = sorted(_entries(location, ""))
    size = _ENTRIES_IN_A_TASK
    # As one text, since Dask would look through a list for tasks.
    calls = [(function, location, "\0".join(entries[i : i + size])) for i in range(0, len(entries), size)]
    executor = current_executor() if len(calls) > 1 else Executor()
    return executor.map(stage, _of_entries, calls)


def _entries(location: str, inside: str) -> Iterator[str]:
    """Files and chunks' folders. With a closing "/", folders sort as the files in them do."""
    names = files.names_in(location + inside)
    if inside.endswith(f"/{_CHUNKS}") and all(map(str.isdigit, names)):
        yield from (f"{inside}/{name}/" for name in names)
        return
    for path in (f"{inside}/{name}" for name in names):
        yield from [path] if files.is_file(location + path) else _entries(location, path)


def _of_entries(function: Callable[[str, dict[str, int]], T], location: str, entries: str) -> T:
    paths = [entry.rstrip("/") for entry in entries.split("\0")]
    found = zip(paths, files.each(files.sizes_under, [location + path for path in paths]), strict=True)
    return function(
        location, dict(sorted((path + name, n) for path, sizes in found for name, n in sizes.items()))
    )


def sync_files(location: str, names: Collection[str]) -> None:
    """These files of `location` and the folders that hold them. An object store needs no such thing."""
    if not is_remote(location):
        root = files.at(location)[1]
        folders = {name[:end] for name in names for end, letter in enumerate(name) if letter == "/"}
        files.each(files.sync, [root + name for name in (*names, *folders)])
