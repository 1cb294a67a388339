"""Regrouping rows: each task splits its output into a part for every task of the next stage.

Parts that would not fit in memory wait on their worker's own disk, so workers need no shared folder.
"""

import math
from collections.abc import Iterable, Sequence
from operator import getitem
from typing import Any

import numpy as np

from bigclust.engine.executor import Executor, Graph, Held
from bigclust.engine.spill import SpillFile

Columns = tuple[np.ndarray, ...]
"""Arrays with an entry for each of the same rows."""

_FAN = 64  # Between more senders and receivers than this, parts are joined on the way, which spares tasks.
_MOST_DIRECT = 1 << 18  # parts within one process, beyond which their records would fill its memory


class ShufflePart:
    """Some rows of columns, in memory or in a file. Sent to another worker, they go into a file there."""

    def __init__(self, columns: Columns, positions: np.ndarray, on_disk: bool = False) -> None:
        self.n_rows, self.file = len(positions), SpillFile.of_this_thread() if on_disk else None
        self.kinds = [(column.shape[1:], column.dtype) for column in columns]
        self._nbytes = self.n_rows * sum(column[:1].nbytes for column in columns)
        if self.file:
            self._starts = self.file.append(column.take(positions, axis=0) for column in columns)
        else:  # They are copied only once, to where they are needed.
            self.columns, self.positions = columns, positions

    def __sizeof__(self) -> int:
        return self._nbytes  # by which Dask decides what to move

    def __reduce__(self) -> tuple[Any, ...]:
        return _whole, (gathered([self]), self.file is not None)

    def copy_to(self, number: int, out: np.ndarray) -> None:
        if self.file:
            self.file.read_into(out, self._starts[number])
        else:
            self.columns[number].take(self.positions, axis=0, out=out, mode="clip")  # Others copy twice.


def as_parts(columns: Columns, each: Iterable[np.ndarray], on_disk: bool) -> list[ShufflePart]:
    """A part for each array of positions."""
    return [ShufflePart(columns, positions, on_disk) for positions in each]


def _whole(columns: Columns, on_disk: bool) -> ShufflePart:
    return ShufflePart(columns, np.arange(len(columns[0])), on_disk)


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


def shuffled(executor: Executor, graph: Graph, senders: Sequence[Any], n_receivers: int) -> list[Held]:
    """Run a graph whose `senders` each make a part for every receiver. Returns each receiver's, in order.

    The same graph hands the parts on. If a sender's list waited for a later one, Dask might spill it, and
    then read all of it again for each receiver.
    """
    if not executor.remote and len(senders) * n_receivers <= _MOST_DIRECT:
        return list(zip(*executor.run(graph, senders), strict=True))
    return executor.run(graph, _exchanged(graph, senders, n_receivers))


def _exchanged(graph: Graph, senders: Sequence[Any], n_receivers: int) -> list[Any]:
    if min(len(senders), n_receivers) <= _FAN:
        return [
            graph.add("receive", _listed, *(graph.add("send", getitem, sent, n) for sent in senders))
            for n in range(n_receivers)
        ]
    received, span = [], -(-n_receivers // _FAN)
    for first in range(0, n_receivers, span):
        sent = [graph.add("send", getitem, parts, slice(first, first + span)) for parts in senders]
        relays = [graph.add("relay", _joined, *sent[i : i + _FAN]) for i in range(0, len(sent), _FAN)]
        received += _exchanged(graph, relays, min(span, n_receivers - first))
    return received


def _listed(*parts: ShufflePart) -> list[ShufflePart]:
    return list(parts)


def _joined(*senders: list[ShufflePart]) -> list[ShufflePart]:
    return [_whole(gathered(parts), bool(parts[0].file)) for parts in zip(*senders, strict=True)]
