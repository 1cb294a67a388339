"""Any array as blocks of rows."""

import itertools
import math
import os
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from bigclust.data.packing import Packing
from bigclust.errors import MAX_COLUMNS, InputError

_BLOCK_BYTES = 16 << 20
_SMALLEST_BLOCK_WORK = 1 << 21  # A row is about as much work as 30 more columns.
_LARGEST_BLOCK_BYTES = 128 << 20
# What must be decoded whole is in memory twice, as stored and as decoded. Dask aims at 128 MiB a chunk.
MAX_CHUNK_BYTES = 300_000_000


@dataclass(frozen=True)
class Source:
    """An array whose first axis is rows. Of the three kinds below, only `InMemory` holds data."""

    shape: tuple[int, ...]
    dtype: np.dtype
    names: tuple[str, ...] | None

    @property
    def n_rows(self) -> int:
        return self.shape[0]

    @property
    def n_columns(self) -> int:
        return math.prod(self.shape[1:])

    def chunk_edges(self) -> np.ndarray | None:
        """The rows at which reading can start and stop without waste, if there are such."""
        return None

    def block_edges(self) -> np.ndarray:
        """The row at which each block starts, and the last one's end. Memory and workers have no say."""
        row_bytes = max(1, self.n_columns) * max(4, self.dtype.itemsize)
        smallest = max(2048, _SMALLEST_BLOCK_WORK // (self.n_columns + 30))
        rows = max(1, min(_BLOCK_BYTES // row_bytes, max(smallest, -(-self.n_rows // 8))))
        chunks = self.chunk_edges()
        if chunks is None:
            # A power of two divides well among threads.
            count = 1 << (max(1, -(-self.n_rows // rows)) - 1).bit_length()
            return even_edges(0, self.n_rows, max(1, -(-self.n_rows // count)))
        # Splitting a chunk decodes it more than once, so only chunks that threaten memory are split.
        largest = max(1, _LARGEST_BLOCK_BYTES // row_bytes)
        chunk_ends, edges = chunks.tolist(), [0]  # NumPy's own search costs more, for millions of blocks.
        while (start := edges[-1]) < self.n_rows:
            stop = chunk_ends[bisect_right(chunk_ends, start + rows) - 1]
            if stop <= start:
                stop = chunk_ends[bisect_right(chunk_ends, start)]
            edges += [stop] if stop - start <= largest else even_edges(start, stop, largest)[1:].tolist()
        return np.array(edges)


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"There are {columns:,} columns and the limit is {MAX_COLUMNS:,}. Export fewer, "
            "or transpose the data if each defect is a column."
        )


def check_chunk_size(what: str, size: int, remedy: str = "Write it again with smaller chunks") -> None:
    if size > MAX_CHUNK_BYTES:
        raise InputError(
            f"{what} has {size / 1e6:,.0f} MB in one piece, which can only be decoded whole, and the limit "
            f"is {MAX_CHUNK_BYTES / 1e6:,.0f} MB. {remedy}."
        )


def even_edges(start: int, stop: int, most: int) -> np.ndarray:
    count = max(1, -(-(stop - start) // most))
    return np.array([start + (stop - start) * i // count for i in range(count + 1)])


@dataclass(frozen=True)
class InMemory(Source):
    array: np.ndarray


@dataclass(frozen=True)
class Lazy(Source):
    """A Dask array whose chunk sizes are known."""

    array: Any

    def chunk_edges(self) -> np.ndarray:
        return np.cumsum((0, *self.array.chunks[0]))


@dataclass(frozen=True)
class Stored(Source):
    """Something small that any worker can read rows from."""

    def read(self, start: int, stop: int) -> np.ndarray:
        raise NotImplementedError

    def values_decoded(self, start: int, stop: int) -> int:
        return (stop - start) * self.n_columns

    def narrowed(self, start: int, stop: int) -> "Stored":
        """What a task must be sent to read these rows."""
        return self


@dataclass(frozen=True)
class NpyFile(Stored):
    """The header is parsed once, as Python before 3.11.8 can fail when threads parse at the same time."""

    path: str
    offset: int
    order: Literal["C", "F"]

    @classmethod
    def at(cls, path: str | os.PathLike[str]) -> "NpyFile":
        with _reading_npy(path := absolute(path)):
            array = np.lib.format.open_memmap(path, mode="r")
        return cls(array.shape, array.dtype, None, path, array.offset, "F" if np.isfortran(array) else "C")

    def read(self, start: int, stop: int) -> np.ndarray:
        with _reading_npy(self.path):
            array = np.memmap(self.path, self.dtype, "r", self.offset, self.shape, self.order)
        return np.array(array[start:stop], order="C")


@dataclass(frozen=True)
class SomeColumns(Stored):
    whole: Stored
    positions: tuple[int, ...]
    step: int  # the rows in a block of the whole

    @classmethod
    def of(cls, whole: Stored, positions: Sequence[int]) -> "SomeColumns":
        names = whole.names and tuple(whole.names[position] for position in positions)
        step = int(whole.block_edges()[1]) if whole.n_rows else 1
        return cls((whole.n_rows, len(positions)), whole.dtype, names, whole, tuple(positions), step)

    def chunk_edges(self) -> np.ndarray | None:
        return self.whole.chunk_edges()

    def read(self, start: int, stop: int) -> np.ndarray:
        # Piece by piece, because a block of few columns spans many rows of the whole.
        edges = [
            start,
            *range(start - start % self.step + self.step, min(stop, self.n_rows), self.step),
            stop,
        ]
        pieces = [self.whole.read(*span).take(self.positions, axis=1) for span in itertools.pairwise(edges)]
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    def values_decoded(self, start: int, stop: int) -> int:
        """Counted in these columns, so that one read of every row is one pass."""
        return self.whole.values_decoded(start, stop) * self.n_columns // self.whole.n_columns


@dataclass(frozen=True)
class Unpacked(Stored):
    """Stored numbers with their fill values as NaN, and their scale applied."""

    whole: Stored
    packing: Packing

    def chunk_edges(self) -> np.ndarray | None:
        return self.whole.chunk_edges()

    def values_decoded(self, start: int, stop: int) -> int:
        return self.whole.values_decoded(start, stop)

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.packing.unpack(self.whole.read(start, stop))


@contextmanager
def _reading_npy(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, EOFError) as error:
        raise InputError(f"Cannot read {path} as a NumPy array: {error}") from None


def in_memory(array: np.ndarray, names: Sequence[str] | None = None) -> InMemory:
    return InMemory(array.shape, array.dtype, tuple(names) if names is not None else None, array)


def is_path(data: Any) -> bool:
    return isinstance(data, str | os.PathLike)


def absolute(path: str | os.PathLike[str]) -> str:
    """Workers have other working folders."""
    text = os.fspath(path).removeprefix("file://")
    return text if "://" in text else os.path.abspath(os.path.expanduser(text))  # noqa: PTH100, PTH111
