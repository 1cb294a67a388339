"""Appends rows to a store's arrays by writing their chunk files.

zarr-python turns each string into a Python object twice on its way to a chunk, which costs about as much as
parsing a row of CSV. The two encodings here are those that the arrays declare, and zarr reads them back.
"""

from __future__ import annotations

from functools import reduce
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import zarr


class Appender:
    """The growing end of one array: the chunk being filled, and a checksum of the values added."""

    def __init__(self, path: Path, rows: int) -> None:
        self._path = path
        self._array = zarr.open_array(path, mode="r+")
        self._is_text = self._array.ndim == 1
        self._size = self._array.chunks[0]
        self.checksum = 0  # of the values added since it was reset, however they were split into batches
        self.seek(rows)

    def seek(self, rows: int) -> None:
        """Go on from this row. The rows before it must have been flushed."""
        self._chunk, self._filled = divmod(rows, self._size)
        self._pieces = [self._encode(self.read(rows - self._filled, rows))] if self._filled else []

    def read(self, start: int, stop: int) -> np.ndarray:
        """Rows that have been flushed."""
        if stop > self._array.shape[0]:
            self._array.resize((stop, *self._array.shape[1:]))
        return np.asarray(self._array[start:stop])

    def extend(self, values: np.ndarray | pa.Array) -> None:
        while len(values):
            room = self._size - self._filled
            piece, values = values[:room], values[room:]
            self._pieces.append(self._encode(piece))
            self.checksum = google_crc32c.extend(self.checksum, self._pieces[-1])
            self._filled += len(piece)
            if self._filled == self._size:
                self.flush()
                self.seek((self._chunk + 1) * self._size)

    def flush(self) -> None:
        if not self._filled:
            return
        spare = self._size - self._filled
        if self._is_text:
            content = b"".join([_uint32(self._size), *self._pieces, bytes(4 * spare)])
            pieces = [pa.compress(content, "zstd", asbytes=True)]
        else:
            padding = np.full((spare, self._array.shape[1]), np.nan, self._array.dtype)
            pieces = [*self._pieces, padding.tobytes()]
        target = self._file(self._chunk)
        target.parent.mkdir(parents=True, exist_ok=True)
        # Renamed into place, because the last chunk also holds rows that are already committed.
        with (partial := target.with_suffix(".partial")).open("wb") as file:
            file.writelines([*pieces, _uint32(reduce(google_crc32c.extend, pieces, 0))])
        partial.replace(target)

    def cut(self, rows: int) -> None:
        """Make the array this long, and delete the chunks past its end."""
        if rows != self._array.shape[0]:
            self._array.resize((rows, *self._array.shape[1:]))
        for stale in takewhile(Path.exists, map(self._file, count(-(-rows // self._size)))):
            stale.unlink()

    def _file(self, chunk: int) -> Path:
        return self._path / (f"c/{chunk}" if self._is_text else f"c/{chunk}/0")

    def _encode(self, values: Any) -> bytes:
        if not self._is_text:
            return values.tobytes()
        # vlen-utf8: each string follows its length in bytes.
        text = as_strings(values).cast(pa.binary())
        lengths = pc.binary_length(text).view(pa.binary(4)).cast(pa.binary())
        joined = pc.binary_join_element_wise(lengths, text, b"")
        return joined.buffers()[2][: joined.total_values_length].to_pybytes()


def as_strings(values: Any) -> pa.Array:
    if not isinstance(values, pa.Array):
        values = pa.array(np.asarray(values, dtype=object), pa.string())
    return values.fill_null("") if values.null_count else values


def _uint32(number: int) -> bytes:
    return number.to_bytes(4, "little")
