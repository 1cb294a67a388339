"""Finding a few rows' entries in a long stored column, on the workers."""

import itertools
from collections.abc import Collection

import numpy as np

from bigclust.data.source import Stored
from bigclust.data.zarr_source import open_zarr
from bigclust.engine.executor import Executor, current_executor
from bigclust.pipeline.folder import Folder
from bigclust.pipeline.job import ROWS


def row_column(folder: Folder, name: str) -> Stored:
    return open_zarr(f"{folder / ROWS}/{name}", allow_absent_chunks=False)


def entries_at(column: Stored, rows: np.ndarray) -> np.ndarray:
    """Only the blocks that hold these rows are read."""
    edges, (distinct, where) = column.block_edges(), np.unique(rows, return_inverse=True)
    calls = [(column, some) for some in np.split(distinct, np.searchsorted(distinct, edges)) if len(some)]
    parts = _executor(calls).map("looking up rows", _entries, calls) if calls else [np.zeros(0, column.dtype)]
    return np.concatenate(parts)[where]


def rows_holding(column: Stored, wanted: Collection[str]) -> dict[str, list[int]]:
    """For each text that the column holds, its first two rows."""
    edges, found = column.block_edges().tolist(), dict[str, list[int]]()
    calls = [(column, start, stop, frozenset(wanted)) for start, stop in itertools.pairwise(edges)]
    for part in _executor(calls).map("looking up ids", _matches, calls) if wanted else ():
        for text, rows in part.items():
            found[text] = [*found.get(text, ()), *rows][:2]
    return found


def _executor(calls: list) -> Executor:
    return current_executor() if len(calls) > 1 else Executor()


def _entries(column: Stored, rows: np.ndarray) -> np.ndarray:
    return column.read(int(rows[0]), int(rows[-1]) + 1)[rows - rows[0]]


def _matches(column: Stored, start: int, stop: int, wanted: frozenset[str]) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {}
    for row, text in enumerate(column.read(start, stop).tolist(), start):
        if text in wanted and len(found.setdefault(text, [])) < 2:
            found[text].append(row)
    return found
