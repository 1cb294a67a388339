"""Zips and tars, kept open: reading the directory again for each task would take quadratic time."""

import functools
import gzip
import io
import lzma
import shutil
import tarfile
import tempfile
import threading
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, BinaryIO

import fsspec

from bigclust.data.locations import is_remote, public_name
from bigclust.errors import InputError

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz")
ARCHIVE_SUFFIXES = (".zip", *TAR_SUFFIXES)
_SIGNS_OF_CHANGE = ("mtime", "ETag", "etag", "LastModified", "last_modified", "generation", "created")
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError)
_IN_MEMORY = 16 << 20  # bytes of one file. Every thread holds one.
_opening = threading.Lock()


class Zip:
    def __init__(self, stream: IO[bytes]) -> None:
        self._zip = zipfile.ZipFile(stream)
        self._stream = stream

    def stamps(self) -> Iterator[tuple[str, str]]:
        for name, entry in self._zip.NameToInfo.items():
            if not name.endswith(("/", "\\")):
                yield name, f"{entry.file_size}:{entry.CRC:08x}"

    def size(self, member: str) -> int:
        return self._zip.getinfo(member).file_size

    def open(self, member: str) -> BinaryIO:
        try:
            with self._zip.open(member) as stream:
                return copy_of(stream, self.size(member) + 1)  # One more reaches the checksum.
        except (*_DAMAGE, RuntimeError) as error:  # RuntimeError: a password, or an unknown compression
            raise InputError(str(error)) from None

    def __del__(self) -> None:
        if hasattr(self, "_stream"):
            self._stream.close()


class Tar:
    def __init__(self, stream: IO[bytes]) -> None:
        with tarfile.open(fileobj=stream, mode="r:") as tar:
            self._members = {m.name: (m.offset_data, m.size, m.mtime) for m in tar if m.isfile()}
        self._stream, self._reading = stream, threading.Lock()

    def stamps(self) -> Iterator[tuple[str, str]]:
        """A tar has no checksums, and its writers often give every member the time 0."""
        return ((name, f"{size}:{time}" if time else "") for name, (_, size, time) in self._members.items())

    def size(self, member: str) -> int:
        return self._members[member][1]

    def open(self, member: str) -> BinaryIO:
        offset, size, _ = self._members[member]
        with self._reading:
            self._stream.seek(offset)
            return copy_of(self._stream, size)

    __del__ = Zip.__del__


def open_archive(location: str) -> Zip | Tar:
    if is_remote(location):
        filesystem, path = fsspec.url_to_fs(location)
        stamp = stamp_of(filesystem.info(path))
    else:
        status = Path(location).stat()
        stamp = f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"
    with _opening:
        return _opened(location, stamp)


def copy_of(stream: IO[bytes], most: int) -> BinaryIO:
    """At most so many bytes, in memory or, if they are many, in a temporary file."""
    part = stream.read(min(most, _IN_MEMORY))
    if len(part) < _IN_MEMORY:
        return io.BytesIO(part)
    file = tempfile.TemporaryFile()  # noqa: SIM115
    while part:
        most -= file.write(part)
        part = stream.read(min(most, _IN_MEMORY))
    file.seek(0)
    return file


def stamp_of(details: Mapping[str, object]) -> str:
    """What a file system says of a file that changes with its content, or nothing if it says too little."""
    sign = next((details[key] for key in _SIGNS_OF_CHANGE if details.get(key)), None)
    return f"{details['size']}:{sign}" if sign else ""


@functools.lru_cache(maxsize=16)
def _opened(location: str, stamp: str) -> Zip | Tar:
    filesystem, path = fsspec.url_to_fs(location)
    stream = filesystem.open(path)
    is_zip = location.lower().endswith(".zip")
    try:
        if location.lower().endswith("gz"):  # A gzip cannot be entered in the middle.
            with stream, gzip.open(stream) as packed:
                shutil.copyfileobj(packed, stream := tempfile.TemporaryFile())  # noqa: SIM115
            stream.seek(0)
        return Zip(stream) if is_zip else Tar(stream)
    except _DAMAGE:
        stream.close()
        raise InputError(
            f"{public_name(location)} is neither a folder nor a whole {'zip' if is_zip else 'tar'}. "
            "Check it, or copy it again."
        ) from None
