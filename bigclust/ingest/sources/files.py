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

Address = Path | str  # a str is a URL

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")


class File:
    """One file. A web server's is downloaded once, since it may not serve parts, nor the same bytes twice."""

    def __init__(self, address: Address) -> None:
        self.address, self.name = address, public_name(str(address))
        self.path = path_of(address)

    def __str__(self) -> str:
        return self.name

    def open(self) -> IO[bytes]:
        if isinstance(self.address, Path) or is_web(self.address):
            return self.local.open("rb")
        with reaching(self.address):
            filesystem, path = fsspec.url_to_fs(self.address)
            return filesystem.open(path, "rb", block_size=8 << 20)

    def stream(self, compression: str | None = None) -> pa.NativeFile:
        """Arrow reads a file on a disk without Python's help."""
        is_local = isinstance(self.address, Path) or is_web(self.address)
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
        if isinstance(self.address, Path):
            return self.address
        with reaching(self.address):
            filesystem, path = fsspec.url_to_fs(self.address)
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


def is_zarr(address: Address) -> bool:
    is_named_so = isinstance(address, str) and ".zarr" in (
        PurePath(part).suffix for part in path_of(address).parts
    )
    return files.is_zarr(str(address)) or is_named_so


def is_delta(address: Address) -> bool:
    return not is_web(address) and files.holds(str(address), "_delta_log")


def path_of(address: Address) -> PurePath:
    if isinstance(address, Path):
        return address.absolute()
    return PurePosixPath(
        urlsplit(address).path if is_web(address) else public_name(address).partition("://")[2]
    )
