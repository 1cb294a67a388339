"""A file or a folder, on a disk or at a URL."""

import shutil
import tempfile
import weakref
from functools import cached_property
from pathlib import Path, PurePath, PurePosixPath
from typing import IO
from urllib.parse import urlsplit

import fsspec
import pyarrow as pa

from bigclust.data import files
from bigclust.data.locations import is_web, public_name, reaching

Place = Path | str  # a str is a URL

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")


class File:
    """One file. A web server's is downloaded once, since it may not serve parts, nor the same bytes twice."""

    def __init__(self, place: Place) -> None:
        self.place, self.name = place, public_name(str(place))
        self.path = path_of(place)

    def __str__(self) -> str:
        return self.name

    def open(self) -> IO[bytes]:
        if isinstance(self.place, Path) or is_web(self.place):
            return self.local.open("rb")
        with reaching(self.place):
            filesystem, path = fsspec.url_to_fs(self.place)
            return filesystem.open(path, "rb", block_size=8 << 20)

    def stream(self, compression: str | None = None) -> pa.NativeFile:
        """Arrow reads a file on a disk without Python's help."""
        is_local = isinstance(self.place, Path) or is_web(self.place)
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
        with reaching(self.place):
            filesystem, path = fsspec.url_to_fs(self.place)
            filesystem.get_file(path, str(copy := self.scratch / f"copy{self.path.suffix}"))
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
    is_named_so = isinstance(place, str) and ".zarr" in (
        PurePath(part).suffix for part in path_of(place).parts
    )
    return files.is_zarr(str(place)) or is_named_so


def is_delta(place: Place) -> bool:
    return not is_web(place) and files.holds(str(place), "_delta_log")


def path_of(place: Place) -> PurePath:
    if isinstance(place, Path):
        return place.absolute()
    return PurePosixPath(urlsplit(place).path if is_web(place) else public_name(place).partition("://")[2])
