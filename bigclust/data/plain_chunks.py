"""The bytes of Zarr's usual chunks: numbers or text, raw or under zstd, with or without a checksum.

Zarr's own reader spends 0.4 ms on each chunk and copies it once more, and makes a Python object of every
string. It remains the judge of all else, including any chunk that these shortcuts cannot read.
"""

import math
import os
import sys
import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import google_crc32c
import numcodecs.zstd
import numpy as np
import zarr

from bigclust.data import files
from bigclust.kernels.jit import kernel

if TYPE_CHECKING:
    import pyarrow as pa

_CODECS = (["bytes"], ["bytes", "zstd"], ["bytes", "crc32c"], ["bytes", "zstd", "crc32c"])
LARGE_CHUNK_BYTES = 64 << 20  # A larger chunk is never held whole for a part of it, nor beside another.
_PIECE_BYTES = 8 << 20


@dataclass(frozen=True)
class PlainChunks:
    folder: Path
    array: zarr.Array
    codecs: list[str]

    @classmethod
    def of(cls, array: zarr.Array) -> "PlainChunks | None":
        codecs = _codecs_of(array)
        names, store, dtype = [codec["name"] for codec in codecs], array.store, array.dtype
        if type(store) is not zarr.storage.LocalStore or names not in _CODECS or dtype.kind not in "iuf":
            return None
        is_native = codecs[0].get("configuration", {}).get("endian", sys.byteorder) == sys.byteorder
        return cls(store.root / array.path, array, names) if is_native and dtype.isnative else None

    def fill(
        self, out: np.ndarray, start: int, chunks: Iterable[tuple[tuple[int, ...], tuple[slice, ...]]]
    ) -> None:
        """`out` begins at row `start`. Each chunk comes with the part of the array that is wanted from it."""
        shape = self.array.chunks
        for chunk, region in chunks:
            target = out[region[0].start - start : region[0].stop - start, *region[1:]]
            in_place = target.shape == shape and target.flags.c_contiguous
            path = f"{self.folder}/{self.array.metadata.encode_chunk_key(chunk)}"
            if chunk_bytes(self.array) > LARGE_CHUNK_BYTES and self.can_stream:
                self._stream(path, region[0].start % shape[0], target)
                continue
            whole = target if in_place else np.empty(shape, out.dtype)
            self._decode(path, whole.reshape(-1).view(np.uint8))
            if not in_place:
                target[:] = whole[region[0].start % shape[0] :][*map(slice, target.shape)]

    def write(self, start: int, values: np.ndarray) -> None:
        """Whole chunks of all the columns, raw and with a checksum. They are on the disk when it returns."""
        shape, paths = self.array.chunks, []
        for at in range(0, len(values), shape[0]):
            part = np.ascontiguousarray(values[at : at + shape[0]], self.array.dtype)
            if missing := shape[0] - len(part):
                part = np.concatenate([part, np.full((missing, *shape[1:]), self.array.fill_value)])
            key = self.array.metadata.encode_chunk_key(((start + at) // shape[0], *(0 for _ in shape[1:])))
            paths.append(path := self.folder / key)
            path.parent.mkdir(parents=True, exist_ok=True)
            # A task may be repeated, and must not cut short a chunk that was whole.
            with (unfinished := path.with_name(f"{path.name}.{uuid.uuid4().hex}{files.PARTIAL}")).open(
                "wb"
            ) as file:
                file.writelines(with_checksum([part.reshape(-1).view(np.uint8)]))
                if sys.platform == "linux":  # This starts the disk on it while the next is being copied.
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            unfinished.replace(path)
        for path in paths:  # Together, since one wait then serves many.
            files.sync(path)

    @property
    def can_stream(self) -> bool:
        """A checksum is of the whole chunk."""
        return "crc32c" not in self.codecs

    def _stream(self, path: str, first: int, out: np.ndarray) -> None:
        """The rows of a chunk from `first` on. Compressed rows before it are decoded and dropped."""
        import pyarrow as pa

        row_shape = self.array.chunks[1:]
        row_bytes = math.prod(row_shape) * out.itemsize
        step = max(1, _PIECE_BYTES // row_bytes)
        with pa.input_stream(path, compression="zstd" if "zstd" in self.codecs else None) as stream:
            if stream.seekable():
                stream.seek(first * row_bytes)
            else:
                for at in range(0, first, step):
                    stream.read_buffer(min(step, first - at) * row_bytes)
            for part in (out[at : at + step] for at in range(0, len(out), step)):
                rows = np.frombuffer(stream.read_buffer(len(part) * row_bytes), out.dtype)
                part[:] = rows.reshape(len(part), *row_shape)[*map(slice, part.shape)]

    def _decode(self, path: str, out: np.ndarray) -> None:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (pathlib costs as much as a small chunk)
            if "zstd" in self.codecs:
                self._decompress(np.frombuffer(file.read(), np.uint8), out)
                return
            is_whole = file.readinto(out.data) == len(out)
            checksum = _uint32(google_crc32c.value(out)) if "crc32c" in self.codecs else b""
            if not is_whole or file.read() != checksum:
                raise ValueError("the chunk has the wrong length or checksum")

    def _decompress(self, stored: np.ndarray, out: np.ndarray) -> None:
        content = checked(stored) if "crc32c" in self.codecs else stored
        # numcodecs does not say how much it wrote, so a mark at the end must vanish.
        for mark in (0xA5, 0x5A):
            out[-1] = mark
            numcodecs.zstd.decompress(content, out)
            if out[-1] != mark:
                return
        raise ValueError("the chunk is too short")


def chunk_bytes(array: zarr.Array) -> int:
    return math.prod(array.chunks) * array.dtype.itemsize


def _codecs_of(array: zarr.Array) -> list[Any]:
    """As Zarr's format 3 declares them."""
    metadata = array.metadata
    if metadata.zarr_format == 3:
        return [codec.to_dict() for codec in metadata.codecs]
    if metadata.order != "C" or metadata.filters:
        return []
    return [{"name": "bytes"}, *({"name": each.codec_id} for each in filter(None, [metadata.compressor]))]


def with_checksum(pieces: Sequence[Any]) -> list[bytes]:
    """The pieces of a chunk's file, as bytes or arrays of them, followed by their crc32c."""
    return [*pieces, _uint32(reduce(google_crc32c.extend, pieces, 0))]


def checked(stored: Any) -> Any:
    """A chunk's bytes without the crc32c at their end. Raises ValueError if that is wrong."""
    content = stored[:-4]
    if _uint32(google_crc32c.value(content)) != bytes(stored[-4:]):
        raise ValueError("the checksum is wrong")
    return content


def encode_text(strings: "pa.Array") -> bytes:
    """A piece of a vlen-utf8 chunk: each string follows its length in bytes. None may be null."""
    import pyarrow as pa
    import pyarrow.compute as pc

    text = strings.cast(pa.binary())
    lengths = pc.binary_length(text).view(pa.binary(4)).cast(pa.binary())
    joined = pc.binary_join_element_wise(lengths, text, b"")
    return joined.buffers()[2][: joined.total_values_length].to_pybytes()


def text_chunk(pieces: Sequence[bytes], size: int, filled: int) -> list[bytes]:
    """The compressed chunk of `size` strings, of which the pieces hold `filled`. The rest are empty."""
    import pyarrow as pa

    content = b"".join([_uint32(size), *pieces, bytes(4 * (size - filled))])
    return [pa.compress(content, "zstd", asbytes=True)]


def text_content(stored: bytes, compressed: bool) -> bytes:
    """The vlen-utf8 bytes in a file that ends in a checksum. Raises ValueError or RuntimeError if damaged."""
    content = checked(stored)
    return bytes(numcodecs.zstd.decompress(content)) if compressed else content


def texts_at(content: bytes, numbers: np.ndarray) -> list[str]:
    """The strings of these ascending numbers in vlen-utf8 bytes."""
    spans = np.zeros((len(numbers), 2), np.int64)
    _find_spans(np.frombuffer(content, np.uint8), numbers, spans)
    return [content[start:stop].decode() for start, stop in spans.tolist()]


@kernel
def _find_spans(content: np.ndarray, numbers: np.ndarray, spans: np.ndarray) -> None:
    start, stop, passed = 4, 4, 0
    for at in range(len(numbers)):
        while passed <= numbers[at] and stop + 4 <= len(content):
            start, length = stop + 4, 0
            for byte in range(4):
                length |= int(np.int64(content[stop + byte])) << 8 * byte
            stop, passed = start + length, passed + 1
        spans[at, 0], spans[at, 1] = start, stop


def _uint32(number: int) -> bytes:
    return number.to_bytes(4, "little")
