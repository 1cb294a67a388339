"""Notices repeated ids by their 64-bit hashes, among a bounded number of rows."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigclust.errors import InputError
from bigclust.ingest.chunk_files import as_strings
from bigclust.text import listed

MOST_STORED, MOST_NEW = 2_000_000, 10_000_000
_ROWS_A_READ = 1 << 18


class Repeats:
    """Holds the first new ids against each other, and against the last of the `stored` rows before them."""

    def __init__(self, stored: int) -> None:
        self._stored = stored
        self._new = np.empty(MOST_NEW, np.uint64)  # Pages that are never written take no memory.

    def add(self, row: int, ids: pa.Array) -> None:
        """The ids from this row on, in place of any that were added there before."""
        room = self._new[row - self._stored :][: len(ids)]
        room[:] = hashes(ids[: len(room)])

    def check(self, rows: int, read: Callable[[int, int], np.ndarray]) -> list[str]:
        """Notes on the repeats. Raises instead if new rows repeat stored ids that were unique."""
        stored, new = self._stored, self._new[: rows - self._stored]
        if not len(new):
            return []
        starts = range(max(0, stored - MOST_STORED), stored, _ROWS_A_READ)
        pieces = [hashes(as_strings(read(at, min(at + _ROWS_A_READ, stored)))) for at in starts]
        old = np.concatenate([new[:0], *pieces])

        def places(among: np.ndarray) -> np.ndarray:
            return np.flatnonzero(pc.is_in(pa.array(new), pa.array(among)))

        def some(at: np.ndarray) -> str:
            return listed(dict.fromkeys(str(read(row, row + 1)[0]) for row in (stored + at[:3]).tolist()))

        if not len(repeated := _repeated(np.concatenate([old, new]))):
            return []
        if not len(_repeated(old)) and len(held := places(np.intersect1d(old, repeated))):
            raise InputError(
                f"The store already holds the ids of {len(held):,} new row(s), such as {some(held)}, so "
                "nothing was added. Append only the new rows, or ingest all again with --overwrite. If ids "
                "start afresh in each file, make the store with that column in --by, not in --id."
            )
        if not len(shared := places(repeated)):
            return []
        return [
            f"At least {len(shared):,} row(s) share their id with another, such as {some(shared)}. "
            "All are kept: check that no defect is listed twice."
        ]


def _repeated(values: np.ndarray) -> np.ndarray:
    """Sorts them in place. A blank id, whose hash is 0, is no repeat."""
    values.sort()
    return np.unique(values[1:][(values[1:] == values[:-1]) & (values[1:] > 0)])


def hashes(texts: pa.Array) -> np.ndarray:
    """Eight bytes of every text at a time, so that none becomes a Python string."""
    texts = texts.cast(pa.string())
    _, offsets, content = texts.buffers()
    edges = np.frombuffer(offsets, np.int32)[texts.offset :][: len(texts) + 1].astype(np.int64)
    padded = content[edges[0] : edges[-1]].to_pybytes() + bytes(8)
    words = np.ndarray(len(padded) - 7, "<u8", padded, strides=1)
    result, live = np.zeros(len(texts), np.uint64), np.flatnonzero(np.diff(edges))
    at, stop = edges[live] - edges[0], edges[live + 1] - edges[0]
    while len(live):
        past_the_end = (8 * np.maximum(at + 8 - stop, 0)).astype(np.uint64)
        mixed = result[live] ^ (words[at] << past_the_end >> past_the_end)
        for _ in range(2):
            mixed *= np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(32)
        result[live], more = mixed, at + 8 < stop
        live, at, stop = live[more], at[more] + 8, stop[more]
    return result
