"""64-bit hashes of ids and of rows, and sets of them that need not fit in memory.

`export --append` keeps hashes of rows in users' databases, so these functions must never give other values.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa

from bigclust.kernels.jit import kernel

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # the multiplier of Fibonacci hashing
_HALF = np.uint64(32)


def mixed(hashes: np.ndarray, more: np.ndarray) -> np.ndarray:
    """The hashes of what they stood for, followed by `more`."""
    result = hashes ^ more
    for _ in range(2):
        result *= _GOLDEN_RATIO
        result ^= result >> _HALF
    return result


def hashes(texts: pa.Array) -> np.ndarray:
    """Eight bytes of every text at a time, so that none becomes a Python string. That of "" is 0."""
    texts = texts.cast(pa.string())
    _, offsets, content = texts.buffers()
    edges = np.frombuffer(offsets, np.int32)[texts.offset :][: len(texts) + 1].astype(np.int64)
    padded = content[edges[0] : edges[-1]].to_pybytes() + bytes(8)
    words = np.ndarray(len(padded) - 7, "<u8", padded, strides=1)
    result, live = np.zeros(len(texts), np.uint64), np.flatnonzero(np.diff(edges))
    at, stop = edges[live] - edges[0], edges[live + 1] - edges[0]
    while len(live):
        past_the_end = (8 * np.maximum(at + 8 - stop, 0)).astype(np.uint64)
        result[live], more = mixed(result[live], words[at] << past_the_end >> past_the_end), at + 8 < stop
        live, at, stop = live[more], at[more] + 8, stop[more]
    return result


def row_hashes(matrix: np.ndarray) -> np.ndarray:
    values = np.require(matrix, np.float64, ["C", "W"])
    return _row_hashes(values, values.view(np.uint64))


@kernel
def _row_hashes(values: np.ndarray, bits: np.ndarray) -> np.ndarray:
    result = np.empty(len(values), np.uint64)
    for row in range(len(values)):
        state = _GOLDEN_RATIO
        for column in range(values.shape[1]):
            # A NaN has many patterns of bits.
            word = _HALF if np.isnan(values[row, column]) else bits[row, column]
            state = (state ^ word ^ (word >> _HALF)) * _GOLDEN_RATIO
            state ^= state >> _HALF
        result[row] = state
    return result


def positions_in(ordered: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Where each hash is in a sorted array, or -1. Sorted look-ups are several times faster."""
    found = np.full(len(wanted), -1)
    if len(ordered):
        order = np.argsort(wanted)
        found[order] = np.searchsorted(ordered, wanted[order]).clip(max=len(ordered) - 1)
        found[ordered[found] != wanted] = -1
    return found


class HashSet:
    """Sorted runs of hashes. Short runs are merged in memory, and long ones lie in files."""

    def __init__(self, file: Path, longest_run: int) -> None:
        self._file, self._longest_run = file, longest_run
        self._runs: list[np.ndarray] = []
        self.size = self.repeats = 0  # Repeats are counted within each run.

    def add(self, values: np.ndarray) -> None:
        self.size += len(values)
        while self._runs and len(self._runs[-1]) <= min(2 * len(values), self._longest_run - len(values)):
            values = np.concatenate([self._runs.pop(), values])
        ordered = np.sort(values)
        distinct = np.delete(ordered, np.flatnonzero(ordered[1:] == ordered[:-1]))
        self.repeats += len(values) - len(distinct)
        if 4 * len(distinct) > self._longest_run:
            np.save(path := f"{self._file}-{self.size}.npy", distinct)
            distinct = np.load(path, mmap_mode="r")
        if len(distinct):
            self._runs.append(distinct)

    @property
    def chance(self) -> float:
        """That one more value from the same source is in the set: a bound on the Good-Turing estimate."""
        return min(1.0, 2 * self.repeats / max(1, self.size))

    def holds(self, wanted: np.ndarray) -> np.ndarray:
        held, order = np.zeros(len(wanted), bool), np.argsort(wanted)
        ordered = wanted[order]
        for run in self._runs:
            held[order] |= run.take(np.searchsorted(run, ordered), mode="clip") == ordered
        return held
