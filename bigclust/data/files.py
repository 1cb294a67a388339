"""Files on a disk or in an object store.

fsspec's bulk operations take `[`, `*` and `?` in a path for a pattern, and its bulk delete on S3 drops the
errors of single keys. So everything here goes file by file.
"""

import errno
import functools
import os
import posixpath
import shutil
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import fsspec

from bigclust.data.locations import is_remote, is_web, public_name, reaching
from bigclust.errors import InputError

PARTIAL = ".partial"
_THREADS = 16  # Each waits for a server or a disk, and uses no CPU.
_CLUTTER = {".ds_store", "thumbs.db", "ehthumbs.db", "desktop.ini", "@eadir", "lost+found", ".gitkeep"}


def at(location: str) -> tuple[Any, str]:
    """The file system and the path in it, with no listing cached: workers and other commands write too."""
    if not is_remote(location):
        return fsspec.filesystem("file"), Path(location.removeprefix("file://")).absolute().as_posix()
    filesystem, path = fsspec.url_to_fs(location)
    filesystem.invalidate_cache()
    return filesystem, path.rstrip("/")


def each(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    if len(items := list(items)) <= 1:
        return list(map(function, items))
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(function, items))


def exists(location: str) -> bool:
    filesystem, path = at(location)
    return filesystem.exists(path)


def is_file(location: str) -> bool:
    filesystem, path = at(location)
    return filesystem.isfile(path)


def holds(location: str, *names: str) -> bool:
    """Whether this is a folder with one of these entries."""
    if is_web(location) and "?" in location:  # A signed address is of one file.
        return False
    with reaching(location):
        return any(exists(f"{location.rstrip('/')}/{name}") for name in names)


def is_zarr(location: str) -> bool:
    return holds(location, "zarr.json", ".zgroup", ".zarray")


def walk(folder: Path, skips: Callable[[str], bool], above: tuple[Path, ...] = ()) -> Iterator[str]:
    """The files' paths below a folder. Links to folders are followed, unless they lead back up."""
    if (real := folder.resolve()) in above:
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir():
                yield entry.name
            elif not skips(entry.name):
                yield from (f"{entry.name}/{name}" for name in walk(Path(entry.path), skips, (*above, real)))


def is_clutter(name: str) -> bool:
    """What a desktop or file system leaves in any folder. It is neither data nor anybody's work."""
    return name.lower() in _CLUTTER or name.startswith("._")


def names_in(location: str) -> set[str]:
    """A folder's entries, without clutter or the empty object by which a console marks an S3 "folder"."""
    filesystem, path = at(location)
    try:
        listing = filesystem.ls(path, detail=False)
    except (FileNotFoundError, NotADirectoryError):
        return set()
    names = (posixpath.basename(entry.rstrip("/")) for entry in listing if entry.rstrip("/") != path)
    return {name for name in names if not is_clutter(name)}


def sizes_under(location: str) -> dict[str, int]:
    """The size of each file, by what follows `location` in its path: "/a/b", or "" for the file itself."""
    filesystem, path = at(location)
    found = filesystem.find(path, detail=True)
    sizes = {name.removeprefix(path): details["size"] for name, details in found.items()}
    return {name: size for name, size in sizes.items() if not any(map(is_clutter, name.split("/")))}


def read(location: str, start: int | None = None) -> bytes:
    filesystem, path = at(location)
    return filesystem.cat_file(path, start=start or None)


def write(location: str, content: bytes) -> None:
    """The file is whole or absent, whenever the process or the machine dies."""
    filesystem, path = at(location)
    if is_remote(location):
        filesystem.pipe_file(path, content)
        return
    partial = Path(f"{path}.{uuid.uuid4().hex}{PARTIAL}")
    partial.parent.mkdir(parents=True, exist_ok=True)
    try:
        partial.write_bytes(content)
        sync(partial)
        partial.replace(path)
        sync(partial.parent)
    finally:
        partial.unlink(missing_ok=True)


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except (FileExistsError, NotADirectoryError):
        file = next(place for place in (folder, *folder.parents) if os.path.lexists(place))
        raise InputError(f"{file} is a file. Name a folder for the output.") from None


def remove(location: str) -> None:
    """A file or a whole folder, if it is there. A link goes, and what it points to stays."""
    filesystem, path = at(location)
    if is_remote(location):
        each(filesystem.rm_file, filesystem.find(path))
    elif Path(path).is_dir() and not Path(path).is_symlink():
        shutil.rmtree(path)
    else:
        Path(path).unlink(missing_ok=True)


def copy(source: str, target: str) -> None:
    """A file or folder within one object store, which does the copying."""
    (filesystem, old), new = at(source), at(target)[1]
    each(lambda name: filesystem.cp_file(old + name, new + name), sizes_under(source))


def move(source: str, target: str) -> None:
    if is_remote(source):
        copy(source, target)
        remove(source)
    else:
        Path(at(source)[1]).replace(at(target)[1])


def sync(path: str | os.PathLike[str]) -> None:
    """Wait until the disk has a file's content, or a folder's list of names."""
    if os.name == "nt" and Path(path).is_dir():  # Windows cannot open a folder.
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some network disks cannot sync a folder.
            raise
    finally:
        os.close(descriptor)


def sync_all(location: str) -> None:
    """A file, or a folder with all that is in it. An object store has kept whatever it has acknowledged."""
    if not is_remote(location):
        root = Path(at(location)[1])
        each(sync, [*root.rglob("*"), root])


def first_inside(locations: Iterable[str], outer: Sequence[str]) -> str | None:
    """The first location that is one of `outer` or lies in one, through any link, letter case or mount."""

    @functools.cache
    def identity(location: str) -> object:
        if is_remote(location):
            filesystem, path = at(location)
            return type(filesystem), posixpath.normpath(path)
        try:
            status = Path(location).stat()
        except OSError:
            return location
        return status.st_dev, status.st_ino

    def with_parents(location: str) -> Iterator[str]:
        if is_remote(location):
            parts = location.split("/")
            return ("/".join(parts[:end]) for end in range(3, len(parts) + 1))
        path = Path(location)
        return map(str, (path, *path.parents, *Path(os.path.realpath(path)).parents))

    targets = set(map(identity, outer))
    return next((each for each in locations if targets & set(map(identity, with_parents(each)))), None)


class WriteError(OSError):
    """Its message has the cause and the remedy."""


@contextmanager
def explaining(location: str) -> Iterator[None]:
    """Say what to do about a full disk, or a place that may not be changed."""
    try:
        yield
    except OSError as error:
        name = public_name(location)
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            problem = f"The disk is full, or its quota is used up, while writing {name}. Make room"
        elif isinstance(error, PermissionError) or error.errno == errno.EROFS:
            problem = f"Access was denied while writing {name} ({public_name(str(error))}). "
            problem += "Get the right to write and to delete there"
        else:
            raise
        raise WriteError(f"{problem}, and repeat the command: what was finished is kept.") from error
