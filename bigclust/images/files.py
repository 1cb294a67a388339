"""Image files in a folder or a zip: finding them, and having Pillow decode them."""

from __future__ import annotations

import functools
import io
import os
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from bigclust.errors import InputError

JPEG_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif")
SUFFIXES = (".png", *JPEG_SUFFIXES, ".tif", ".tiff", ".bmp")
LARGEST_MEMBER = 1 << 31
_CLUTTER = {"__macosx", "@eadir", "$recycle.bin", "thumbs.db", "ehthumbs.db", "desktop.ini"}


@dataclass(frozen=True)
class ImageFile:
    root: str  # the absolute path of a folder or a zip
    member: str

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> ImageFile:
        """The file at a path, which may lead into a zip: `images.zip/scratches/1.png`."""
        text = os.fspath(path)
        for match in re.finditer(r"\.zip(?=[/\\])", text, re.IGNORECASE):
            if (archive := Path(text[: match.end()])).is_file():
                return cls(str(archive.resolve()), text[match.end() + 1 :])
        return cls(str(Path(text).absolute().parent), Path(text).name)

    @property
    def path(self) -> str:
        return f"{self.root}/{self.member}"

    @property
    def name(self) -> str:
        """The path below the root, with forward slashes."""
        return self.member.replace("\\", "/")

    @property
    def is_image(self) -> bool:
        return self.member.lower().endswith(SUFFIXES)

    def pixels(self) -> np.ndarray:
        """Grey or RGB, uint8 or uint16, the right way up. Raises InputError with the reason if it cannot."""
        from PIL import Image, ImageOps, UnidentifiedImageError

        try:
            # Given a path, Pillow maps a plain TIFF into memory, and scrambles one that is stored turned.
            with self.open() as stream, Image.open(stream, formats=("JPEG", "PNG", "TIFF", "BMP")) as image:
                ImageOps.exif_transpose(image, in_place=True)
                if image.mode in ("L", "RGB"):
                    return np.asarray(image)
                if image.mode in ("1", "LA"):
                    return np.asarray(image.convert("L"))
                if image.mode[0] not in "IF":
                    return np.asarray(image.convert("RGBA"))[..., :3]
                values = np.asarray(image)
        except MemoryError:
            raise
        except UnidentifiedImageError:
            raise InputError("it is not a PNG, JPEG, TIFF or BMP image") from None
        except Exception as error:  # Damaged data makes decoders and zipfile raise errors of many types.
            raise InputError(str(error) or type(error).__name__) from None
        if values.dtype.kind == "f" or values.min() < 0 or values.max() > 65535:
            raise InputError("its pixels are not whole numbers from 0 to 65,535; save it with 8 or 16 bits")
        return values.astype(np.uint16)

    def mask(self) -> np.ndarray:
        """True where the image is not black; for JPEG, which leaves ripples, in its brighter half."""
        pixels = np.atleast_3d(self.pixels()).max(axis=2)
        return pixels > (pixels.max() // 2 if self.member.lower().endswith(JPEG_SUFFIXES) else 0)

    def open(self) -> BinaryIO:
        if Path(self.root).is_file():
            archive = _archive(self.root)
            if (size := archive.getinfo(self.member).file_size) > LARGEST_MEMBER:
                raise InputError(f"it unpacks to {size:,} bytes and the limit is {LARGEST_MEMBER:,}")
            return io.BytesIO(archive.read(self.member))
        if not (path := Path(self.path)).is_file():
            raise InputError("there is no such file")
        return path.open("rb")


def list_files(source: str | os.PathLike[str]) -> list[ImageFile]:
    """The files in a folder or zip at any depth, by name, less what is hidden or left by a file manager."""
    root = Path(source).expanduser().resolve()
    try:
        members = set(_walk(root, "", ()) if root.is_dir() else _archive(str(root)).namelist())
    except zipfile.BadZipFile:
        raise InputError(
            f"{source} is neither a folder nor a whole zip. Check it, or copy it again."
        ) from None
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}. Check the path.") from None
    files = [ImageFile(str(root), member) for member in members]
    kept = [f for f in files if not f.name.endswith("/") and not any(map(_is_clutter, f.name.split("/")))]
    return sorted(kept, key=lambda file: file.name)


def _is_clutter(name: str) -> bool:
    return name.lower() in _CLUTTER or (name.startswith(".") and name not in (".", ".."))


def _walk(folder: Path, prefix: str, above: tuple[Path, ...]) -> Iterator[str]:
    """Links to folders are followed, unless they lead back up."""
    if (real := folder.resolve()) in above:
        return
    with os.scandir(folder) as entries:
        for entry in entries:
            if not entry.is_dir():
                yield prefix + entry.name
            elif not _is_clutter(entry.name):
                yield from _walk(Path(entry.path), f"{prefix}{entry.name}/", (*above, real))


def _archive(path: str) -> zipfile.ZipFile:
    status = Path(path).stat()
    return _open_archive(path, (status.st_ino, status.st_mtime_ns, status.st_size))


@functools.lru_cache(maxsize=4)
def _open_archive(path: str, version: tuple[int, ...]) -> zipfile.ZipFile:
    """Kept open: reading the directory again for each task would take time quadratic in the images."""
    return zipfile.ZipFile(path)
