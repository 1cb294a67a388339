"""Files and folders, on a disk or at a URL, and the files that a folder or a glob stands for."""

from __future__ import annotations

import glob
import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path, PurePath, PurePosixPath
from typing import IO
from urllib.parse import urlsplit

import fsspec
import pyarrow as pa

from bigclust.data.locations import is_remote, public_name, reaching
from bigclust.errors import InputError

Place = Path | str  # a str is a URL

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
_ZARR_MARKS = ("zarr.json", ".zgroup", ".zarray")
_DELTA_LOG = "_delta_log"


class File:
    """One file. A web server's is downloaded once, since it may not serve parts, nor the same bytes twice."""

    def __init__(self, place: Place) -> None:
        self.place, self.name = place, public_name(str(place))
        self.path = _path_of(place)

    def __str__(self) -> str:
        return self.name

    def open(self) -> IO[bytes]:
        if isinstance(self.place, Path) or _is_web(self.place):
            return self.local.open("rb")
        with reaching(self.place):
            files, path = fsspec.url_to_fs(self.place)
            return files.open(path, "rb", block_size=8 << 20)

    def stream(self, compression: str | None = None) -> pa.NativeFile:
        """Arrow reads a file on a disk without Python's help."""
        is_local = isinstance(self.place, Path) or _is_web(self.place)
        content = pa.OSFile(str(self.local)) if is_local else pa.PythonFile(self.open(), "r")
        return pa.CompressedInputStream(content, compression) if compression else content

    @cached_property
    def start(self) -> bytes:
        """The first bytes, which tell most formats."""
        with self.open() as file:
            return file.read(512)

    @cached_property
    def local(self) -> Path:
        """The file on this machine. A copy lasts as long as this object."""
        if isinstance(self.place, Path):
            return self.place
        copy = self.scratch / f"copy{self.path.suffix}"
        with reaching(self.place):
            files, path = fsspec.url_to_fs(self.place)
            files.get_file(path, str(copy))
        return copy

    @cached_property
    def scratch(self) -> Path:
        return scratch_folder(self)


def scratch_folder(owner: object) -> Path:
    """A private folder that lasts as long as its owner."""
    folder = tempfile.mkdtemp(prefix="bigclust-")
    weakref.finalize(owner, shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def is_zarr(place: Place) -> bool:
    return any(_holds(place, mark) for mark in _ZARR_MARKS) or (
        isinstance(place, str) and ".zarr" in (PurePath(part).suffix for part in _path_of(place).parts)
    )


def is_delta(place: Place) -> bool:
    return not _is_web(place) and _holds(place, _DELTA_LOG)


def places_named(name: str | os.PathLike[str]) -> list[Place]:
    """The files, Zarr stores and Delta tables at a path, URL or glob: part-2 comes before part-10."""
    name = os.fspath(name)
    if _is_web(name):
        return [name]
    with reaching(name):
        matches = _remote_matches(name) if is_remote(name) else _local_matches(name.removeprefix("file://"))
        if not matches:
            raise InputError(f"There is no file {public_name(name)}. Check the path.")
        found: list[Place] = []
        for place, is_folder in sorted(matches.items(), key=lambda match: _natural(match[0])):
            is_of_parts = is_folder and not is_zarr(place) and not is_delta(place)
            found += _parquet_files(place) if is_of_parts else [place]
        if len(found) > 1 or found[0] not in matches:
            _refuse_parts_of_tables(found)
        return found


def _local_matches(name: str) -> dict[Place, bool]:
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (Path's own raises for an unknown user)
    paths = [path] if path.exists() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    return {each: each.is_dir() for each in paths}


def _remote_matches(url: str) -> dict[Place, bool]:
    files, path = fsspec.url_to_fs(url)
    files.invalidate_cache()
    if files.exists(path):
        return {url: files.isdir(path)}
    found = files.glob(path, detail=True) if glob.has_magic(path) else {}
    return {_beside(url, path, name): entry["type"] == "directory" for name, entry in found.items()}


def _beside(url: str, path: str, other: str) -> str:
    """The URL of another path, with the host and the login of `url`, whose own path is `path`."""
    path = path.rstrip("/")
    shared = len(os.path.commonprefix([path, other]))  # noqa: RUF071 (a glob may begin inside a name)
    return url.rstrip("/").removesuffix(path[shared:]) + other[shared:]


def _parquet_files(folder: Place) -> list[Place]:
    def is_parquet(place: Place) -> bool:
        file = File(place)
        return file.path.suffix.lower() in PARQUET_SUFFIXES or file.start.startswith(b"PAR1")

    def is_part(place: Place) -> bool:
        """Arrow, Spark and Hive pass over names that begin with . or _, except for partitions."""
        below = _path_of(place).parts[len(_path_of(folder).parts) :]
        if ".hoodie" in below or below[-1].endswith(".metadata.json"):
            raise InputError(
                f"{public_name(str(folder))} holds a Hudi or Iceberg table, whose files include old rows. "
                "Export its current rows to Parquet."
            )
        return not any(name[0] == "." or (name[0] == "_" and "=" not in name) for name in below)

    # Hive's parts have no suffix, and one that is damaged must not be passed over.
    parts = [place for place in _walk(folder) if is_part(place)]
    if any(map(is_parquet, parts)):
        numbered = re.compile(r"(part-)?\d[\w-]*|.*\.parquet\.(gz|gzip|snappy|zstd?)")
        return sorted(
            (p for p in parts if numbered.fullmatch(_path_of(p).name) or is_parquet(p)), key=_natural
        )
    name = public_name(str(folder)).rstrip("/")
    raise InputError(f"{name} holds no Parquet files. For other files give a glob, like '{name}/*.csv'.")


def _walk(folder: Place, above: tuple[Path, ...] = ()) -> Iterator[Place]:
    if isinstance(folder, str):
        files, path = fsspec.url_to_fs(folder)
        yield from (_beside(folder, path, name) for name in files.find(path) if not name.endswith("/"))
    elif folder.resolve() not in above:  # A link may lead back up.
        for path in folder.iterdir():
            if not path.exists() and path.name[0] not in "._":
                raise InputError(
                    f"{path} is a link to something that is gone. Restore it or delete the link."
                )
            yield from _walk(path, (*above, folder.resolve())) if path.is_dir() else [path]


def _refuse_parts_of_tables(places: list[Place]) -> None:
    """Only its log knows which files of a Delta table are current."""
    folders: set[Place] = set()
    for place in places:
        if isinstance(place, Path):
            folders.update(place.absolute().parents)
        else:
            depth = len(_path_of(place).parts)
            folders.update(place.rstrip("/").rsplit("/", up)[0] for up in range(1, depth))

    def is_known_as_delta(folder: Place) -> bool:
        try:
            return is_delta(folder)
        except InputError:  # A login may be good for one prefix alone.
            return False

    if table := next(filter(is_known_as_delta, folders), None):
        raise InputError(
            f"{public_name(str(table))} is a Delta table, whose files include deleted rows. Name that folder."
        )


def _holds(place: Place, name: str) -> bool:
    if isinstance(place, Path):
        return os.path.exists(place / name)  # noqa: PTH110 (a folder that we may not enter holds nothing)
    if _is_web(place) and urlsplit(place).query:  # A signed address is of one file.
        return False
    with reaching(place):
        files, path = fsspec.url_to_fs(place)
        return files.exists(f"{path.rstrip('/')}/{name}")


def _is_web(place: Place) -> bool:
    return isinstance(place, str) and place.lower().startswith(("http://", "https://"))


def _path_of(place: Place) -> PurePath:
    if isinstance(place, Path):
        return place.absolute()
    return PurePosixPath(urlsplit(place).path if _is_web(place) else public_name(place).partition("://")[2])


def _natural(place: Place) -> list[int | str]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", str(place)))]
