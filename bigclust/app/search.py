"""More like these: an exact search with feedback through every row's coordinates, in the background."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from bigclust.app.requests import existing
from bigclust.classes.arrays import evenly
from bigclust.data.block import Block
from bigclust.errors import InputError
from bigclust.kernels.features.columns import converted
from bigclust.retrieval.ranking import Hits, Rank
from bigclust.runs.finished_run import FinishedRun

HITS = 360
_EXAMPLES = 16  # of each sort. Every row is compared with them all.
_PIECE_ROWS = 1 << 15  # A few megabytes for each thread, which stay in the processor's cache.
_THREADS = min(8, os.cpu_count() or 1)


@dataclass(frozen=True)
class Progress:
    searched: float
    rows: list[int] | None  # the best first, once all are searched


class BackgroundSearch:
    """It passes over the examples, rows that have a label, and clusters that are named `outside`."""

    def __init__(self, run: FinishedRun, liked: list[int], unliked: list[int], outside: str | None) -> None:
        if run.is_first_release:
            raise InputError(
                "This folder is from a release that kept nothing to search. Run again, with --from."
            )
        near, far = _examples(run, liked), _examples(run, unliked)
        self._hidden = np.unique(np.array([*liked, *unliked, *run.labels.of_rows], np.int64))
        if not len(near):
            raise InputError("Select a row to search with.")
        self._run, self._rank = run, Rank(near, far, np.ones(near.shape[1]), self._hidden[:0], HITS)
        self._is_open = np.append(run.labels.names != outside, False)  # by subcluster, and skipped
        self._searched, self._is_cancelled, self._done = 0.0, False, threading.Event()
        self._found: list[int] | Exception = []
        threading.Thread(target=self._search, daemon=True).start()

    def cancel(self) -> None:
        self._is_cancelled = True

    def progress(self, patience: float) -> Progress:
        """After the search has ended, or so many seconds."""
        if not self._done.wait(patience):
            return Progress(self._searched, None)
        if isinstance(self._found, Exception):
            raise self._found
        return Progress(1, self._found)

    def _search(self) -> None:
        edges = self._run.store["subcluster"].chunk_edges().tolist()
        best: list[Hits] = []
        try:
            with ThreadPoolExecutor(_THREADS) as pool:
                for stop, hits in zip(edges[1:], pool.map(self._chunk, edges, edges[1:]), strict=True):
                    self._searched = stop / edges[-1]
                    if hits:
                        best = [self._rank.merge([*best, *hits])]
            self._found = best[0].rows.tolist() if best else []
        except Exception as error:
            self._found = error
        self._done.set()

    def _chunk(self, start: int, stop: int) -> list[Hits]:
        if self._is_cancelled:
            raise InputError("This search was stopped. Search again.")
        run, rows = self._run, slice(start, stop)
        is_open = self._is_open[run.entries("subcluster", rows)] & (run.truth(rows) < 0)
        is_open[self._hidden[(start <= self._hidden) & (self._hidden < stop)] - start] = False
        pieces = ((at, is_open[at - start :][:_PIECE_ROWS]) for at in range(start, stop, _PIECE_ROWS))
        return [self._piece(at, own) for at, own in pieces if own.any()]

    def _piece(self, start: int, is_open: np.ndarray) -> Hits:
        stop, usable = start + len(is_open), np.flatnonzero(is_open)
        stored = self._run.entries("coordinates", slice(start, stop))
        values = converted(stored.take(usable, axis=0), np.dtype(np.float32))
        return self._rank.measure(Block(start, stop, values, {}, usable))


def _examples(run: FinishedRun, rows: list[int]) -> np.ndarray:
    located = run.located(existing(run, rows)[evenly(len(rows), _EXAMPLES)])
    return located.coordinates[located.subclusters >= 0]
