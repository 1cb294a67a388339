"""Regrouping rows: each task splits its output into a part for every task of the next stage.

Parts that would not fit in memory wait on their worker's own disk, so workers need no shared folder.
"""

import math
import os
import tempfile
import weakref
from collections.abc import Iterable, Sequence
from operator import getitem
from pathlib import Path
from typing import Any

import dask
import numpy as np

from bigclust.engine.executor import Executor, Graph, Held

Columns = tuple[np.ndarray, ...]
"""Arrays with an entry for each of the same rows."""

_FAN = 64  # Between more senders and receivers than this, parts are joined on the way, which spares tasks.


class _SpillFile:
    """It is deleted with the last part in it."""

    def __init__(self) -> None:
        folder = Path(dask.config.get("temporary_directory", None) or tempfile.gettempdir())
        folder.mkdir(parents=True, exist_ok=True)
        descriptor, name = tempfile.mkstemp(prefix="bigclust-shuffle-", dir=folder)
        os.close(descriptor)
        self.path = Path(name)
        weakref.finalize(self, self.path.unlink, missing_ok=True)

    def append(self, arrays: Iterable[np.ndarray]) -> list[int]:
        """Returns where each starts."""
        starts = []
        with self.path.open("ab") as file:
            for array in arrays:
                starts.append(file.tell())
                file.write(array.ravel().data)
        return starts


class ShufflePart:
    """Some rows of columns, in memory or in a file. Sent to another worker, they go into a file there."""

    def __init__(self, columns: Columns, positions: np.ndarray, file: _SpillFile | None = None) -> None:
        self.n_rows, self.file = len(positions), file
        self.kinds = [(column.shape[1:], column.dtype) for column in columns]
        self._nbytes = self.n_rows * sum(column[:1].nbytes for column in columns)
        if file:
            self._starts = file.append(column.take(positions, axis=0) for column in columns)
        else:  # They are copied only once, to where they are needed.
            self.columns, self.positions = columns, positions

    def __sizeof__(self) -> int:
        return self._nbytes  # by which Dask decides what to move

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (gathered([self]), self.file is not None)

    def copy_to(self, number: int, out: np.ndarray) -> None:
        if not self.file:
            self.columns[number].take(self.positions, axis=0, out=out, mode="clip")  # Others copy twice.
            return
        with self.file.path.open("rb") as file:
            file.seek(self._starts[number])
            if file.readinto(out.data) != out.nbytes:
                raise OSError(f"The temporary file {self.file.path} was cut short.")


def as_parts(columns: Columns, each: Iterable[np.ndarray], on_disk: bool) -> list[ShufflePart]:
    """A part for each array of positions."""
    file = _SpillFile() if on_disk else None
    return [ShufflePart(columns, positions, file) for positions in each]


def _whole(columns: Columns, file: _SpillFile | None) -> ShufflePart:
    return ShufflePart(columns, np.arange(len(columns[0])), file)


def _received(columns: Columns, on_disk: bool) -> ShufflePart:
    return _whole(columns, _SpillFile() if on_disk else None)


def gathered(parts: Sequence[ShufflePart]) -> Columns:
    """The parts end to end, in memory."""
    return tuple(gathered_column(parts, number) for number in range(len(parts[0].kinds)))


def gathered_column(parts: Sequence[ShufflePart], number: int) -> np.ndarray:
    (shape, dtype), ends = parts[0].kinds[number], np.cumsum([part.n_rows for part in parts])
    column = np.empty((ends[-1], *shape), dtype)
    for part, out in zip(parts, np.split(column, ends[:-1]), strict=True):
        if out.size:
            part.copy_to(number, out)
    return column


def located_column(parts: Sequence[ShufflePart], number: int) -> tuple[np.ndarray, np.ndarray]:
    """An array, and the positions in it of the column's entries. Slices of one array are not copied."""
    arrays = [part.columns[number] for part in parts if not part.file]
    base, (shape, dtype) = arrays[0].base if len(arrays) == len(parts) else None, parts[0].kinds[number]
    are_slices = all(array.base is base and array.flags.c_contiguous for array in arrays)
    if isinstance(base, np.ndarray) and are_slices and base.flags.carray and base.dtype == dtype:
        width = math.prod(shape)
        starts, rests = np.divmod(
            [array.ctypes.data - base.ctypes.data for array in arrays], width * dtype.itemsize
        )
        if base.size % width == 0 and not rests.any():
            positions = [part.positions + start for part, start in zip(parts, starts, strict=True)]
            return base.reshape(-1, *shape), np.concatenate(positions)
    column = gathered_column(parts, number)
    return column, np.arange(len(column))


def exchanged(executor: Executor, graph: Graph, senders: Sequence[Held], n_receivers: int) -> list[Any]:
    """From each sender's list of parts, an argument for each receiver: its parts, in the senders' order."""
    if not executor.remote:
        return list(zip(*senders, strict=True))
    if min(len(senders), n_receivers) <= _FAN:
        return [
            graph.add("receive", _listed, *(graph.add("send", getitem, sent, n) for sent in senders))
            for n in range(n_receivers)
        ]
    received, span = [], -(-n_receivers // _FAN)
    for first in range(0, n_receivers, span):
        sent = [graph.add("send", getitem, parts, slice(first, first + span)) for parts in senders]
        relays = [graph.add("relay", _joined, *sent[i : i + _FAN]) for i in range(0, len(sent), _FAN)]
        received += exchanged(executor, graph, relays, min(span, n_receivers - first))
    return received


def _listed(*parts: ShufflePart) -> list[ShufflePart]:
    return list(parts)


def _joined(*senders: list[ShufflePart]) -> list[ShufflePart]:
    file = _SpillFile() if senders[0][0].file else None
    return [_whole(gathered(parts), file) for parts in zip(*senders, strict=True)]
