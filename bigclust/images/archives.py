"""Zips and tars, kept open: reading the directory again for each task would take quadratic time."""

import bisect
import functools
import gzip
import io
import itertools
import lzma
import operator
import shutil
import tarfile
import tempfile
import threading
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, BinaryIO

import fsspec
import numpy as np
import pyarrow as pa

from bigclust.data.locations import is_remote, public_name
from bigclust.errors import InputError

TAR_SUFFIXES = (".tar", ".tar.gz", ".tgz")
ARCHIVE_SUFFIXES = (".zip", *TAR_SUFFIXES)
_SIGNS_OF_CHANGE = ("mtime", "ETag", "etag", "LastModified", "last_modified", "generation", "created")
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError)
_IN_MEMORY = 16 << 20  # bytes of one file. Every thread holds one.
_opening = threading.Lock()


class Archive:
    """Its directory is held in arrays, in a tenth of the memory that `zipfile` and `tarfile` take."""

    def __init__(self, stream: IO[bytes], names: list[str], entries: Iterable[tuple[int, ...]]) -> None:
        """`names` are sorted, and each entry begins with its member's size."""
        self._stream = stream
        self._names = pa.array((name.encode(errors="surrogatepass") for name in names), pa.large_binary())
        self._entries = np.fromiter(itertools.chain.from_iterable(entries), np.int64)
        self._entries = self._entries.reshape(len(names), -1) if names else self._entries

    def stamps(self) -> Iterator[tuple[str, str]]:
        for at, entry in enumerate(self._entries):
            yield self._name(at), self._stamp(*entry.tolist())

    def size(self, member: str) -> int:
        return self._entry(member)[0]

    def open(self, member: str) -> BinaryIO:
        raise NotImplementedError

    def _stamp(self, *entry: int) -> str:
        raise NotImplementedError

    def _name(self, at: int) -> str:
        return self._names[at].as_py().decode(errors="surrogatepass")

    def _entry(self, member: str) -> list[int]:
        at = bisect.bisect_left(range(len(self._names)), member, key=self._name)
        if at == len(self._names) or self._name(at) != member:
            raise KeyError(member)
        return self._entries[at].tolist()

    def __del__(self) -> None:
        if hasattr(self, "_stream"):
            self._stream.close()


class Zip(Archive):
    _FIELDS = ("file_size", "CRC", "header_offset", "compress_size", "compress_type", "flag_bits")

    def __init__(self, stream: IO[bytes]) -> None:
        self._zip = zipfile.ZipFile(stream)
        found, fields = self._zip.NameToInfo, operator.attrgetter(*self._FIELDS)
        names = sorted(name for name in found if not name.endswith(("/", "\\")))
        # `open` compares a member's header with its name as written, which a Unicode field may have replaced.
        self._renamed = {
            name: each.orig_filename for name, each in found.items() if each.orig_filename != name
        }
        super().__init__(stream, names, (fields(found[name]) for name in names))
        self._zip.NameToInfo, self._zip.filelist = {}, []

    def open(self, member: str) -> BinaryIO:
        entry = zipfile.ZipInfo(self._renamed.get(member, member))
        for name, value in zip(self._FIELDS, self._entry(member), strict=True):
            setattr(entry, name, value)
        try:
            with self._zip.open(entry) as stream:
                return copy_of(stream, entry.file_size + 1)  # One more reaches the checksum.
        except (*_DAMAGE, RuntimeError) as error:  # RuntimeError: a password, or an unknown compression
            raise InputError(str(error)) from None

    def _stamp(self, *entry: int) -> str:
        return f"{entry[0]}:{entry[1]:08x}"


class Tar(Archive):
    def __init__(self, stream: IO[bytes], stamp: str) -> None:
        with tarfile.open(fileobj=stream, mode="r:") as tar:
            found = {
                each.name: (each.size, int(each.mtime), each.offset_data) for each in tar if each.isfile()
            }
        names = sorted(found)
        super().__init__(stream, names, map(found.__getitem__, names))
        self._own_stamp, self._reading = stamp, threading.Lock()

    def open(self, member: str) -> BinaryIO:
        size, _, offset = self._entry(member)
        with self._reading:
            self._stream.seek(offset)
            return copy_of(self._stream, size)

    def _stamp(self, *entry: int) -> str:
        """A tar has no checksums, and its writers often give every member the time 0."""
        size, time, _ = entry
        return f"{size}:{time}" if time else self._own_stamp


def open_archive(location: str) -> Archive:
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
def _opened(location: str, stamp: str) -> Archive:
    filesystem, path = fsspec.url_to_fs(location)
    stream = filesystem.open(path)
    is_zip = location.lower().endswith(".zip")
    try:
        if location.lower().endswith("gz"):  # A gzip cannot be entered in the middle.
            with stream, gzip.open(stream) as packed:
                shutil.copyfileobj(packed, stream := tempfile.TemporaryFile())  # noqa: SIM115
            stream.seek(0)
        return Zip(stream) if is_zip else Tar(stream, stamp)
    except _DAMAGE:
        stream.close()
        raise InputError(
            f"{public_name(location)} is neither a folder nor a whole {'zip' if is_zip else 'tar'}. "
            "Check it, or copy it again."
        ) from None
