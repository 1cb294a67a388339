"""Regrouping rows: each task splits its output into a part for every task of the next stage.

Parts that would not fit in memory wait on their worker's own disk, so workers need no shared folder.
"""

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
        folder = dask.config.get("temporary_directory", None)
        descriptor, name = tempfile.mkstemp(prefix="bigclust-shuffle-", dir=folder)
        os.close(descriptor)
        self.path = Path(name)
        weakref.finalize(self, self.path.unlink, missing_ok=True)

    def append(self, columns: Columns) -> int:
        with self.path.open("ab") as file:
            start = file.tell()
            file.writelines(np.ascontiguousarray(column).data for column in columns)
        return start


class Part:
    """Columns in memory or in a file. Sent to another worker, they go into a file there."""

    def __init__(self, columns: Columns, file: _SpillFile | None) -> None:
        self.n_rows, self._nbytes = len(columns[0]), sum(column.nbytes for column in columns)
        self.kinds = [(column.shape[1:], column.dtype) for column in columns]
        self.file, self._start = file, file.append(columns) if file else 0
        self._columns = () if file else columns

    def __sizeof__(self) -> int:
        return self._nbytes  # by which Dask decides what to move

    def __reduce__(self) -> tuple[Any, ...]:
        return _part, (gathered([self]), self.file is not None)

    def copy_to(self, columns: Columns) -> None:
        if not self.file:
            for column, own in zip(columns, self._columns, strict=True):
                column[:] = own
            return
        with self.file.path.open("rb") as file:
            file.seek(self._start)
            if sum(file.readinto(column.data) for column in columns) != self._nbytes:
                raise OSError(f"The temporary file {self.file.path} was cut short.")


def as_parts(each: Iterable[Columns], spill: bool) -> list[Part]:
    file = _SpillFile() if spill else None
    return [Part(columns, file) for columns in each]


def _part(columns: Columns, spill: bool) -> Part:
    return as_parts([columns], spill)[0]


def gathered(parts: Sequence[Part]) -> Columns:
    """The parts end to end, in memory."""
    n_rows, start = sum(part.n_rows for part in parts), 0
    columns = tuple(np.empty((n_rows, *shape), dtype) for shape, dtype in parts[0].kinds)
    for part in parts:
        if part.n_rows:
            part.copy_to(tuple(column[start : start + part.n_rows] for column in columns))
        start += part.n_rows
    return columns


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


def _listed(*parts: Part) -> list[Part]:
    return list(parts)


def _joined(*senders: list[Part]) -> list[Part]:
    return as_parts(map(gathered, zip(*senders, strict=True)), senders[0][0].file is not None)
