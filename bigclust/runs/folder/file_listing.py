"""The files of an input, with the signs by which a change to them would show."""

import glob
import hashlib
import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bigclust.data import files
from bigclust.data.locations import is_remote, public_name, reaching
from bigclust.errors import InputError
from bigclust.runs.folder.manifest import MANIFEST, holds_run

# Stored labels are tied to a digest of these, so they keep their order. Other stores' signs follow them.
_SIGNS = ("size", "mtime", "ETag", "LastModified", "generation")
_OTHER_SIGNS = ("etag", "last_modified", "updated", "created")
# An array, and a chunk's place along its rows, in Zarr's formats 3 and 2.
_CHUNKS = re.compile(r"(.*)/c[/.](\d+)(?:[/.]\d+)*"), re.compile(r"(.*)/(\d+)(?:\.\d+)*")
_SAMPLED_FILES, _SAMPLED_BYTES = 8, 1 << 19  # a few milliseconds of reading


@dataclass
class Listing:
    location: str
    signs: dict[str, list[str]] = field(default_factory=dict)
    places: list[str] = field(default_factory=list)  # the location or its pattern's matches, and all links

    @classmethod
    def of(cls, location: str) -> "Listing":
        listing = cls(location)
        with reaching(location):
            found = listing._in_store() if is_remote(location) else listing._on_disk()
            for name, details in found:
                others = [str(details[key]) for key in _OTHER_SIGNS if details.get(key)]
                listing.signs[name] = [*(str(details.get(key)) for key in _SIGNS), *others]
        return listing

    def _in_store(self) -> Iterator[tuple[str, Any]]:
        try:
            filesystem, path = files.at(self.location)
        except ValueError:  # Its reader will say that there is no such protocol.
            return
        for match in (
            filesystem.glob(path) if glob.has_magic(path) and not filesystem.exists(path) else [path]
        ):
            self.places.append(filesystem.unstrip_protocol(match))
            yield from filesystem.find(match, detail=True).items()

    def _on_disk(self) -> Iterator[tuple[str, Any]]:
        filesystem, path = files.at(self.location)
        for match in filesystem.glob(path) if glob.has_magic(path) and not os.path.lexists(path) else [path]:
            self.places.append(match)
            yield from self._walk(match, set())

    def _walk(self, path: str, above: set[tuple[int, int]]) -> Iterator[tuple[str, Any]]:
        """Through links, as the readers go, and past any folder of results that lies among the data."""
        try:
            status = os.stat(path)  # noqa: PTH116 (a Path for each of millions of images costs seconds)
            entries = list(os.scandir(path)) if stat.S_ISDIR(status.st_mode) else None
        except OSError:  # Its reader will say what is wrong.
            return
        if entries is None:
            yield path, {"size": status.st_size, "mtime": status.st_mtime}
            return
        folder = (status.st_dev, status.st_ino)
        if folder in above or (
            above and any(entry.name == MANIFEST for entry in entries) and holds_run(path)
        ):
            return
        for entry in entries:
            if files.is_clutter(entry.name):
                continue
            if entry.is_symlink() or entry.name == MANIFEST:
                self.places.append(entry.path)
            yield from self._walk(f"{path}/{entry.name}", above | {folder})

    @property
    def shows_changes(self) -> bool:
        """A size alone does not."""
        return all(set(signs[1:]) != {"None"} for signs in self.signs.values())

    def digest(self) -> str:
        signs = sorted(
            (public_name(name.removeprefix(self.location)), own) for name, own in self.signs.items()
        )
        return hashlib.sha256(repr(signs).encode()).hexdigest()

    def sample(self) -> str:
        """A digest of both ends of some files on a disk, since tools that copy or unpack can keep a time."""
        names, content = [] if is_remote(self.location) else sorted(self.signs), hashlib.sha256()
        for name in names[:: max(1, len(names) // _SAMPLED_FILES)]:
            if Path(name).is_file() and os.access(name, os.R_OK):
                with Path(name).open("rb") as file:
                    content.update(file.read(_SAMPLED_BYTES))
                    file.seek(max(file.tell(), int(self.signs[name][0]) - _SAMPLED_BYTES))
                    content.update(file.read(_SAMPLED_BYTES))
        return content.hexdigest()

    def confirm(self) -> None:
        """Raise if rows that are read in place have changed. An append rewrites only the last chunks."""
        if not any(_is_read_in_place(name) for name in self.signs):
            return
        if (now := Listing.of(self.location).signs) == self.signs:
            return
        chunks = {name: match for name in self.signs if (match := _as_chunk(name))}
        last = {m[1]: int(m[2]) for m in sorted(chunks.values(), key=lambda m: int(m[2]))}

        def changed(name: str) -> bool:
            return now.get(name) != self.signs.get(name)

        def grew(match: re.Match[str]) -> bool:
            resized = changed(f"{match[1]}/zarr.json") or changed(f"{match[1]}/.zarray")
            return resized and int(match[2]) == last[match[1]]

        for name in filter(_is_read_in_place, filter(changed, self.signs)):
            if not (name in chunks and grew(chunks[name])):
                raise InputError(
                    f"{public_name(name)} changed during the run, so the results would mix old and new "
                    "data. Run again, with --overwrite, when nothing writes to it."
                )


def _as_chunk(name: str) -> re.Match[str] | None:
    return _CHUNKS[0].fullmatch(name) or _CHUNKS[1].fullmatch(name)


def _is_read_in_place(name: str) -> bool:
    return name.lower().endswith(".npy") or _as_chunk(name) is not None
