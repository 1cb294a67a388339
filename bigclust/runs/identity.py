"""Fingerprints of inputs and settings, by which a run knows that a folder holds the same job."""

import glob
import hashlib
import os
import re
from typing import Any

import fsspec

from bigclust.data.locations import public_name, reaching
from bigclust.data.source import absolute, is_path
from bigclust.errors import InputError

_SIGNS_OF_CHANGE = ("size", "mtime", "ETag", "LastModified", "generation")
# An array, and a chunk's place along its rows, in Zarr's formats 3 and 2.
_CHUNKS = re.compile(r"(.*)/c[/.](\d+)(?:[/.]\d+)*"), re.compile(r"(.*)/(\d+)(?:\.\d+)*")


def fingerprint(data: Any) -> Any:
    """Files are known by their names, sizes and times; arrays in memory by their content."""
    if data is None or is_path(data):
        return data and Listing(data).fingerprint
    if isinstance(data, list | tuple) and all(map(is_path, data)):
        return [fingerprint(each) for each in data]
    if hasattr(data, "store_path"):
        place = _place_of(data)
        return fingerprint(place) if files_of(place) else [public_name(place), os.urandom(8).hex()]
    from dask.tokenize import tokenize

    return tokenize(data)


def _place_of(array: Any) -> str:
    if (filesystem := getattr(array.store, "fs", None)) and hasattr(array.store, "path"):
        return filesystem.unstrip_protocol(f"{array.store.path}/{array.path}".rstrip("/"))
    return str(array.store_path).removeprefix("file://")


def _as_chunk(name: str) -> re.Match[str] | None:
    return _CHUNKS[0].fullmatch(name) or _CHUNKS[1].fullmatch(name)


class Listing:
    """An input as it is when a job starts."""

    def __init__(self, data: Any) -> None:
        self._data = data
        self._signs = self._now()

    def _now(self) -> dict[str, list[str]]:
        files = files_of(self._data) if is_path(self._data) else {}
        return {name: [str(details.get(key)) for key in _SIGNS_OF_CHANGE] for name, details in files.items()}

    @property
    def fingerprint(self) -> Any:
        if not is_path(self._data):
            return fingerprint(self._data)
        if not self._signs:
            return public_name(os.fspath(self._data))
        root = absolute(self._data)
        signs = sorted((public_name(name.removeprefix(root)), own) for name, own in self._signs.items())
        return [public_name(root), hashlib.sha256(repr(signs).encode()).hexdigest()]

    def confirm(self) -> None:
        """Raise if the job's rows have changed. Rows may be appended, which rewrites only the last chunks."""
        chunks = {name: match for name in self._signs if (match := _as_chunk(name))}
        read_in_place = [*chunks, *(name for name in self._signs if name.lower().endswith(".npy"))]
        now = self._now() if read_in_place else {}
        last = {m[1]: int(m[2]) for m in sorted(chunks.values(), key=lambda m: int(m[2]))}

        def changed(name: str) -> bool:
            return now.get(name) != self._signs.get(name)

        def grew(match: re.Match[str]) -> bool:
            resized = changed(f"{match[1]}/zarr.json") or changed(f"{match[1]}/.zarray")
            return resized and int(match[2]) == last[match[1]]

        for name in filter(changed, read_in_place):
            if not (name in chunks and grew(chunks[name])):
                raise InputError(
                    f"{public_name(name)} changed during the run, so the results would mix old and new "
                    "data. Run again, with --overwrite, when nothing writes to it."
                )


def files_of(location: Any) -> dict[str, dict[str, Any]]:
    with reaching(absolute(location)):
        try:
            filesystem, path = fsspec.url_to_fs(absolute(location))
        except ValueError:
            return {}
        filesystem.invalidate_cache()
        paths = filesystem.glob(path) if glob.has_magic(path) and not filesystem.exists(path) else [path]
        return {name: found for each in paths for name, found in filesystem.find(each, detail=True).items()}
