"""Mapping blocks to arrays in a Zarr group, straight from the workers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import zarr

from bigclust.data import storage
from bigclust.data.block import Block
from bigclust.data.plain_chunks import PlainChunks
from bigclust.engine.statistic import Reduction, Statistic

_CHUNK_VALUES = 1 << 18  # one or two megabytes: few files, yet cheap to fetch for one row
_MOST_CHUNKS = 1 << 17  # of an array. Each is a file, which the client has to list.


@dataclass
class Stretch:
    """Entries for consecutive rows that are yet to be written."""

    start: int
    values: dict[str, np.ndarray]

    @property
    def stop(self) -> int:
        return self.start + len(next(iter(self.values.values())))

    def cut(self, start: int, stop: int) -> "Stretch":
        part = slice(start - self.start, stop - self.start)
        return Stretch(start, {name: values[part].copy() for name, values in self.values.items()})


class Output(Reduction[list[Stretch]]):
    """Two tasks must never write one chunk. So each writes the chunks that it has whole, and the
    ragged ends climb the merge tree until they meet their other halves."""

    def __init__(self, group: zarr.Group, n_rows: int, columns: Mapping[str, Any]) -> None:
        """`columns` maps a name to a dtype, or to (dtype, name of a second dimension, its size)."""
        kinds = {name: kind if isinstance(kind, tuple) else (kind,) for name, kind in columns.items()}
        self.n_rows = n_rows
        widest = max(np.dtype(dtype).itemsize * more[1] if more else 1 for dtype, *more in kinds.values())
        # A power of two, so that the usual blocks hold whole chunks.
        self.height = min(_CHUNK_VALUES, 1 << max(1, 8 * _CHUNK_VALUES // widest).bit_length() - 1)
        while n_rows > self.height * _MOST_CHUNKS:
            self.height *= 2
        self.arrays: dict[str, zarr.Array] = {}
        for name, (dtype, *more) in kinds.items():
            shape, axes, begun = (n_rows, *more[1:]), ["row", *more[:1]], group.get(name)
            if begun is None:  # Otherwise an interrupted job goes on.
                begun = storage.create_array(group, name, shape, dtype, self.height, axes)
            assert isinstance(begun, zarr.Array)
            self.arrays[name] = begun

    def write(self, stretch: Stretch) -> list[Stretch]:
        """Write the whole chunks, and return the rest."""
        start, stop = stretch.start, stretch.stop
        first, last = start + -start % self.height, stop if stop == self.n_rows else stop - stop % self.height
        if first >= last:
            return [stretch]
        for name, values in stretch.values.items():
            array, whole = self.arrays[name], values[first - start : last - start]
            if plain := PlainChunks.of(array):
                plain.write(first, whole)
            else:
                storage.write(array, first, whole)
        return [stretch.cut(low, high) for low, high in ((start, first), (last, stop)) if low < high]

    def merge(self, parts: Sequence[list[Stretch]]) -> list[Stretch]:
        runs: list[list[Stretch]] = []
        for stretch in (stretch for part in parts for stretch in part):
            if runs and runs[-1][-1].stop == stretch.start:
                runs[-1].append(stretch)
            else:
                runs.append([stretch])
        joined = [
            Stretch(
                run[0].start, {name: np.concatenate([s.values[name] for s in run]) for name in self.arrays}
            )
            for run in runs
        ]
        return [rest for stretch in joined for rest in self.write(stretch)]

    def finish(self, whole: list[Stretch]) -> None:
        assert not whole, "rows were left unwritten"


class WriteRows(Output, Statistic[list[Stretch]]):
    """Store a function's entries, by column, for every row of every block."""

    def __init__(
        self,
        group: zarr.Group,
        n_rows: int,
        columns: Mapping[str, Any],
        function: Callable[[Block], dict[str, np.ndarray]],
    ) -> None:
        super().__init__(group, n_rows, columns)
        self.function = function

    def measure(self, block: Block) -> list[Stretch]:
        return self.write(Stretch(block.start, self.function(block)))
