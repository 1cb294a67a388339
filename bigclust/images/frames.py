"""Frames, which are image files with their masks or boxes, and packed lists of them.

As objects, a million would take a gigabyte.
"""

from __future__ import annotations

import hashlib
import itertools
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import overload

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigclust.images.files import ImageFile, as_text, files_in
from bigclust.images.regions import Annotation, parse_reference
from bigclust.options import Location

_AT_ONCE = 1 << 12  # files that are objects at one time
_COLUMNS = pa.schema(
    {
        "root": pa.dictionary(pa.int32(), pa.binary()),
        "member": pa.large_binary(),  # A file's name need not be UTF-8.
        "in_archive": pa.bool_(),
        "stamp": pa.large_string(),
    }
)
Numbered = tuple[tuple[int, Annotation], ...]  # each with its number in the annotation file


@dataclass(slots=True)
class Frame:
    """An image file. It gives a row for each of its annotations or, if it has none, one row."""

    name: str
    file: ImageFile
    mask: ImageFile | None = None
    annotations: Numbered = ()

    @classmethod
    def at(cls, reference: str) -> Frame:
        file, box = parse_reference(reference)
        if box is None:
            return cls(as_text(reference), file)
        corners = box.x, box.y, box.x + box.width, box.y + box.height
        return cls(as_text(reference), file, annotations=((1, Annotation("", corners)),))

    @property
    def ids(self) -> list[str]:
        return [f"{self.name}#{number}" for number, _ in self.annotations] or [self.name]

    def stamp(self) -> str:
        """Changes when anything that decides its rows does. Empty if that cannot be told."""
        stamps = [file.stamp() for file in (self.file, self.mask) if file]
        drawn = [(each.corners, each.polygons, each.run_lengths) for _, each in self.annotations]
        return (
            hashlib.blake2b(repr((stamps, drawn)).encode(), digest_size=8).hexdigest() if all(stamps) else ""
        )


class FileList:
    def __init__(self, table: pa.Table) -> None:
        self._table = table.combine_chunks()

    @classmethod
    def of(cls, source: Location) -> FileList:
        """The files in a folder or archive at any depth, sorted by name."""
        files, batches, names = files_in(source), [], []
        while some := list(itertools.islice(files, _AT_ONCE)):
            rows = ((_packed(f.root), _packed(f.member), f.in_archive, f.listed_stamp) for f in some)
            batches.append(pa.record_batch(list(zip(*rows, strict=True)), schema=_COLUMNS))
            names.append(pa.array([_packed(file.name) for file in some], pa.large_binary()))
        order = pc.sort_indices(pa.chunked_array(names, pa.large_binary()))
        return cls(pa.Table.from_batches(batches, _COLUMNS).take(order))

    @classmethod
    def joined(cls, lists: Iterable[FileList]) -> FileList:
        return cls(pa.concat_tables(each._table for each in lists))

    def take(self, positions: Sequence[int] | np.ndarray) -> FileList:
        return FileList(self._table.take(np.asarray(positions, np.int64)))

    def split(self) -> tuple[FileList, FileList]:
        """The images, and the other files."""
        is_image = np.fromiter((file.is_image for file in self), bool, len(self))
        return FileList(self._table.filter(is_image)), FileList(self._table.filter(~is_image))

    def __len__(self) -> int:
        return len(self._table)

    def __iter__(self) -> Iterator[ImageFile]:
        for batch in self._table.to_batches(_AT_ONCE):
            columns = (column.to_numpy(zero_copy_only=False).tolist() for column in batch.columns)
            for root, member, in_archive, stamp in zip(*columns, strict=True):
                yield ImageFile(_unpacked(root), _unpacked(member), in_archive, stamp)


@dataclass(frozen=True)
class FrameList(Sequence[Frame]):
    """The frames of the files at `positions`. Masks and annotations go by their file's position."""

    files: FileList
    positions: np.ndarray
    names_roots: bool = False  # whether a frame's name begins with that of its folder or archive
    masks: Mapping[int, ImageFile] = field(default_factory=dict)
    annotations: Mapping[int, Numbered] = field(default_factory=dict)

    def take(self, chosen: Sequence[int] | np.ndarray) -> FrameList:
        return replace(self, positions=self.positions[np.asarray(chosen, np.int64)])

    def names(self) -> Iterator[str]:
        return (frame.name for frame in self)

    def __len__(self) -> int:
        return len(self.positions)

    @overload
    def __getitem__(self, at: int) -> Frame: ...
    @overload
    def __getitem__(self, at: slice) -> list[Frame]: ...
    def __getitem__(self, at: int | slice) -> Frame | list[Frame]:
        positions = np.atleast_1d(self.positions[at])
        frames = list(map(self._frame, positions.tolist(), self.files.take(positions)))
        return frames if isinstance(at, slice) else frames[0]

    def __iter__(self) -> Iterator[Frame]:
        for first in range(0, len(self), _AT_ONCE):
            yield from self[first : first + _AT_ONCE]

    def _frame(self, position: int, file: ImageFile) -> Frame:
        prefix = f"{posixpath.basename(as_text(file.root))}/" if self.names_roots else ""
        name = as_text(prefix + file.name)
        return Frame(name, file, self.masks.get(position), self.annotations.get(position, ()))


def hashed(texts: Iterable[str]) -> np.ndarray:
    """64 bits for each, by which millions are compared in little memory. They differ between processes."""
    return np.fromiter(map(hash, texts), np.int64)


def are_repeated(hashes: np.ndarray) -> np.ndarray:
    _, inverse, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    return counts[inverse] > 1


def _packed(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _unpacked(content: bytes) -> str:
    return content.decode(errors="surrogatepass")
