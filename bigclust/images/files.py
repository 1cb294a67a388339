"""Files in a folder, a zip or a tar, on a disk or an object store: finding them and opening them."""

from __future__ import annotations

import glob
import io
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

import fsspec

from bigclust.data import files
from bigclust.data.locations import is_remote, is_web, public_name, reaching
from bigclust.data.source import absolute
from bigclust.errors import InputError
from bigclust.images.archives import ARCHIVE_SUFFIXES, TAR_SUFFIXES, copy_of, open_archive, stamp_of
from bigclust.options import Location

JPEG_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif")
SUFFIXES = (".png", *JPEG_SUFFIXES, ".tif", ".tiff", ".bmp")
# Holds the largest 8-bit picture uncompressed, and leaves room to decode it in 1 GB.
LARGEST_FILE = 256 << 20
_INTO_ARCHIVE = re.compile(rf"(?:{'|'.join(map(re.escape, ARCHIVE_SUFFIXES))})(?=[/\\])", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class ImageFile:
    root: str  # the absolute path or the URL of a folder or an archive
    member: str
    in_archive: bool = False
    listed_stamp: str = field(default="", compare=False)

    @classmethod
    def at(cls, path: Location) -> ImageFile:
        """The file at a path or URL, which may lead into an archive: `images.zip/scratches/1.png`."""
        text = os.fspath(path)
        for match in _INTO_ARCHIVE.finditer(text):
            if is_remote(root := _absolute(text[: match.end()])) or Path(root).is_file():
                return cls(root, text[match.end() + 1 :], in_archive=True)
        if is_remote(text := _absolute(text)):
            root, _, member = text.rpartition("/")
            return cls(root, member)
        return cls(str(Path(text).parent), Path(text).name)

    @property
    def path(self) -> str:
        return f"{self.root}/{self.member}"

    @property
    def name(self) -> str:
        """The path below the root, with forward slashes."""
        return self.member.replace("\\", "/").removeprefix("./")

    @property
    def is_image(self) -> bool:
        return self.member.lower().endswith(SUFFIXES)

    def stamp(self) -> str:
        """Changes when the file does, and is had without reading it. Empty if that cannot be told."""
        if self.listed_stamp or self.in_archive or is_remote(self.root):
            return self.listed_stamp
        try:
            status = os.stat(self.path)  # noqa: PTH116 (a Path for each of a million files takes seconds)
        except OSError:
            return ""
        return f"{status.st_size}:{status.st_mtime_ns}"

    def open(self) -> BinaryIO:
        """Raises InputError if this file is absent or too large, and OSError if its store fails."""
        try:
            if self.in_archive:
                archive = open_archive(self.root)
                _check_size(archive.size(self.member))
                return archive.open(self.member)
            if is_remote(self.root):
                with fsspec.open(self.path, expand=False) as stream:
                    copy = copy_of(stream, LARGEST_FILE + 1)
                _check_size(copy.seek(0, io.SEEK_END))
                copy.seek(0)
                return copy
            if not (path := Path(self.path)).is_file():
                raise FileNotFoundError
            _check_size(path.stat().st_size)
            return path.open("rb")
        except (FileNotFoundError, KeyError):
            raise InputError("there is no such file") from None

    def read(self) -> bytes:
        with self.open() as stream:
            return stream.read()


def shards_of(source: Location) -> list[str]:
    """The archives that a pattern such as `shard-*.tar` or a folder of tars stands for, if it is such."""
    root = _absolute(source)
    with reaching(root):
        filesystem, path = files.at(root)
        found = []
        if glob.has_magic(path) and path.lower().endswith(ARCHIVE_SUFFIXES) and not filesystem.exists(path):
            found = filesystem.glob(path)
        elif _is_folder(root):
            names = [name for name in _names_in(root) if not name.startswith(".")]
            found = [f"{path}/{name}" for name in names if name.lower().endswith(TAR_SUFFIXES)]
            if found and any(file.is_image for file in files_in(root)):
                found = []
    return sorted(map(filesystem.unstrip_protocol, found) if is_remote(root) else found)


def holds_images(source: Location) -> bool:
    """Whether this is an image, or a folder or archive with one in it. A Zarr store is not searched."""
    root = _absolute(source)
    if is_remote(root) and root.partition("://")[0] not in fsspec.available_protocols():
        return False
    if files.is_zarr(root) if _is_folder(root) else not root.lower().endswith(ARCHIVE_SUFFIXES + SUFFIXES):
        return False
    first = [*shards_of(root), root][0]
    return (is_remote(first) or Path(first).exists()) and any(file.is_image for file in files_in(first))


def as_text(name: str) -> str:
    """File names may hold bytes that are not UTF-8, which a store's text cannot, and URLs passwords."""
    text = name.encode(errors="backslashreplace").decode()
    return public_name(text) if "://" in text else text


def files_in(source: Location) -> Iterator[ImageFile]:
    """Those in a folder or archive at any depth, less those hidden or left by a file manager."""
    root = _absolute(source)
    try:
        with reaching(root):
            for file in _unfiltered(root if is_remote(root) else str(Path(root).resolve())):
                if not any(map(_is_clutter, file.name.split("/"))):
                    yield file
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}. Check the path.") from None


def _unfiltered(root: str) -> Iterator[ImageFile]:
    filesystem, path = files.at(root)
    if _is_folder(root):
        if not is_remote(root):
            return (ImageFile(root, member) for member in files.walk(Path(root), _is_clutter))
        found = filesystem.find(path, detail=True).items()
        return (
            ImageFile(root, name.removeprefix(f"{path}/"), listed_stamp=stamp_of(details))
            for name, details in found
            if not name.endswith("/")
        )
    if root.lower().endswith(ARCHIVE_SUFFIXES):
        return (ImageFile(root, member, True, stamp) for member, stamp in open_archive(root).stamps())
    filesystem.info(path)
    return iter([ImageFile.at(root)])


def _names_in(folder: str) -> list[str]:
    if not is_remote(folder):
        return os.listdir(folder)  # noqa: PTH208 (names alone, since there may be a million)
    filesystem, path = fsspec.url_to_fs(folder)
    return [name.rpartition("/")[2] for name in filesystem.ls(path, detail=False)]


def _absolute(location: Location) -> str:
    return absolute(location).rstrip("/") or "/"


def _is_folder(location: str) -> bool:
    if is_web(location):
        return False
    with reaching(location):
        filesystem, path = files.at(location)
        return filesystem.isdir(path)


def _check_size(size: int) -> None:
    if size > LARGEST_FILE:
        raise InputError(f"the file is larger than the limit of {LARGEST_FILE >> 20} MB")


def _is_clutter(name: str) -> bool:
    is_hidden = name.startswith(".") and name not in (".", "..")
    return is_hidden or files.is_clutter(name) or name.lower() in ("__macosx", "$recycle.bin")
