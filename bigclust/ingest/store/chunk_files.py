"""Appends rows to a store's arrays by writing their chunk files.

zarr-python turns each string into a Python object twice on its way to a chunk, which costs about as much as
parsing a row of CSV, and it syncs nothing. The encodings here are those that the arrays declare.
"""

import json
import os
import sys
from collections.abc import Iterator
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import zarr
from numcodecs import VLenUTF8
from zarr.codecs import BytesCodec, Crc32cCodec, ZstdCodec
from zarr.storage import LocalStore, MemoryStore, StorePath

from bigclust.data import files, storage
from bigclust.data.feature_store import TEXT, ColumnType
from bigclust.data.plain_chunks import encode_text, text_chunk, text_content, with_checksum
from bigclust.data.zarr_source import from_array
from bigclust.errors import InputError
from bigclust.ingest.readers.types import from_numpy

_NOT_A_TIME = np.iinfo(np.int64).min
_CF_UNITS = {"us": "microseconds since 1970-01-01", "ns": "nanoseconds since 1970-01-01"}


def matrix_template(width: int, dtype: str, chunk_bytes: int) -> zarr.Array:
    most_rows = chunk_bytes // (width * np.dtype(dtype).itemsize)
    return zarr.create_array(
        MemoryStore(),
        shape=(0, width),
        chunks=(1 << most_rows.bit_length() - 1, width),
        dtype=dtype,
        fill_value=np.nan,
        serializer=BytesCodec(endian=sys.byteorder),
        compressors=[Crc32cCodec()],
        dimension_names=["row", "feature"],
        zarr_format=3,
    )


def column_template(kind: ColumnType, chunk: int, dimension: str = "row") -> zarr.Array:
    """Times are integers with the attributes of the CF conventions, so xarray shows them as times."""
    unit = kind.time_unit
    return zarr.create_array(
        MemoryStore(),
        shape=(0,),
        chunks=(chunk,),
        dtype=str if kind == TEXT else "int64" if unit else kind.dtype,
        compressors=[ZstdCodec(level=1), Crc32cCodec()],
        dimension_names=[dimension],
        attributes={"units": _CF_UNITS[unit], "calendar": "proleptic_gregorian"} if unit else {},
        zarr_format=3,
    )


def text_chunks(array: zarr.Array, rows: int) -> Iterator[pa.Array]:
    """The first rows of a local store's column of text, in a third of the time that Zarr takes."""
    folder, size = Path(getattr(array.store, "root", ""), array.path, "c"), array.chunks[0]
    for start in range(0, rows, size):
        try:
            content = text_content((folder / str(start // size)).read_bytes(), compressed=True)
            yield pa.array(VLenUTF8().decode(content)[: rows - start], pa.string())
        except (OSError, ValueError, RuntimeError):  # Zarr reads any other chunk, or names its fault.
            yield from_numpy(from_array(array).read(start, min(start + size, rows)))


class Appender:
    """The growing end of one array. Readers see no change in it until `publish`."""

    def __init__(self, path: Path, template: zarr.Array, kind: ColumnType | None, rows: int = 0) -> None:
        """`kind` is None for the features. `rows` are those that the array already holds."""
        self.path, self.kind, self.rows = path, kind, rows
        self._committed = rows
        self._array = self._stored(template) if rows else template
        self._size = self._array.chunks[0]
        self._pieces = [self._encode(self.read(rows - rows % self._size, rows))] if rows % self._size else []

    @property
    def is_new(self) -> bool:
        return not self._committed

    def extend(self, values: np.ndarray | pa.Array) -> None:
        while len(values):
            room = self._size - self.rows % self._size
            piece, values = values[:room], values[room:]
            self._pieces.append(self._encode(piece))
            self.rows += len(piece)
            if len(piece) == room:
                self.flush()
                self._pieces = []

    def flush(self) -> None:
        if not self._pieces or self.rows == self._committed:
            return
        chunk = (self.rows - 1) // self._size
        pieces = with_checksum(self._chunk(self.rows - chunk * self._size))
        file = self._file(chunk)
        if chunk * self._size < self._committed:
            # It also holds committed rows, so its new form must be on the disk before it takes their place.
            return files.write(str(file), b"".join(pieces))
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("wb") as opened:
            opened.writelines(pieces)
            if sys.platform == "linux":  # This starts the disk on it, so that the commit need hardly wait.
                os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def read(self, start: int, stop: int) -> Any:
        """Rows that have been flushed."""
        metadata = self._metadata(stop)
        array = zarr.Array.from_dict(StorePath(LocalStore(self.path, read_only=True)), metadata)
        values = from_array(array).read(start, stop)
        return values if self.kind is None else from_numpy(values, self.kind)

    def chunks(self) -> Iterator[Any]:
        self.flush()
        return (self.read(at, min(at + self._size, self.rows)) for at in range(0, self.rows, self._size))

    def publish(self) -> None:
        """Make the array as long as its rows. One that readers know grows only once they are on the disk."""
        self.flush()
        if self._committed:
            new = list(map(self._file, range(self._committed // self._size, -(-self.rows // self._size))))
            files.each(files.sync, {*new, *(file.parent for file in new), self.path / "c"})
            self._resize(self.rows)
        else:
            (self.path / "zarr.json").write_bytes(storage.to_json(self._metadata(self.rows)))
        self._committed = self.rows

    def cut(self, rows: int) -> None:
        """Undo what was written past this row."""
        if self.rows > rows:
            self._resize(rows)
        for stale in takewhile(Path.exists, map(self._file, count(-(-rows // self._size)))):
            stale.unlink()

    def _resize(self, rows: int) -> None:
        storage.write_json(str(self.path / "zarr.json"), self._metadata(rows))

    def _metadata(self, rows: int) -> Any:
        return _as_json(self._array) | {"shape": [rows, *self._array.shape[1:]]}

    def _stored(self, template: zarr.Array) -> zarr.Array:
        """The array on the disk, which must still be encoded as the chunks written here will be."""
        array = zarr.open_array(self.path, mode="r")
        found, wanted = _as_json(array), _as_json(template)
        same = all(found[key] == wanted[key] for key in ("codecs", "data_type", "chunk_key_encoding"))
        if not same or array.chunks[1:] != template.chunks[1:]:
            raise InputError(
                f"Another tool has recompressed or rechunked {self.path}, so it cannot take more rows. Make "
                f"a fresh copy with `bigclust ingest {self.path.parent} -o NEW`, and append to that."
            )
        return array

    def _file(self, chunk: int) -> Path:
        return self.path / (f"c/{chunk}/0" if self.kind is None else f"c/{chunk}")

    def _encode(self, values: Any) -> Any:
        if self.kind is None:
            return np.ascontiguousarray(values).reshape(-1).view(np.uint8)
        if self.kind == TEXT:
            return encode_text(values)
        numbers = values.cast(pa.int64()).fill_null(_NOT_A_TIME) if self.kind.time_unit else values
        return numbers.to_numpy(zero_copy_only=False).tobytes()

    def _chunk(self, filled: int) -> list[bytes]:
        if self.kind == TEXT:
            return text_chunk(self._pieces, self._size, filled)
        spare = (self._size - filled, *self._array.shape[1:])
        pieces = [*self._pieces, np.full(spare, self._array.fill_value, self._array.dtype).tobytes()]
        return pieces if self.kind is None else [pa.compress(b"".join(pieces), "zstd", asbytes=True)]


def _as_json(array: zarr.Array) -> Any:
    buffers = array.metadata.to_buffer_dict(zarr.core.buffer.default_buffer_prototype())
    return json.loads(buffers["zarr.json"].to_bytes())
