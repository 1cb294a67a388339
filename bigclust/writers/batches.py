"""The rows to write, in batches that are made a little ahead of the writer."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import pyarrow as pa

from bigclust.engine.progress import watcher

T = TypeVar("T")
_MOST_ROWS = 1 << 18  # a chunk of rows.zarr
_MOST_CELLS = 1 << 22  # about 32 MB, and three times that as CSV
_AHEAD = 2  # batches; more would only wait for the writer


@dataclass(frozen=True)
class Batches:
    """`read(start, stop)` gives what is wanted of those rows. It can be sent to workers."""

    schema: pa.Schema
    n_rows: int
    read: Callable[[int, int], pa.Table]
    is_filtered: bool = False
    confirm: Callable[[], None] = lambda: None  # raises if the source has changed since it was opened

    @staticmethod
    def of(table: pa.Table) -> "Batches":
        return Batches(table.schema, len(table), lambda start, stop: table[start:stop])

    def ranges(self) -> list[tuple[int, int]]:
        fitting = max(1, _MOST_CELLS // len(self.schema))
        size = min(_MOST_ROWS, 1 << (fitting.bit_length() - 1))
        return [(start, min(start + size, self.n_rows)) for start in range(0, self.n_rows, size)]

    def __iter__(self) -> Iterator[pa.Table]:
        return self.map(lambda table: table)

    def map(self, function: Callable[[pa.Table], T]) -> Iterator[T]:
        """`function` of each batch, in order, computed on other threads."""

        def made(start: int, stop: int) -> T:
            return function(self.read(start, stop))

        ranges, waiting = self.ranges(), deque[Future[T]]()
        with ThreadPoolExecutor(_AHEAD) as pool:
            waiting.extend(pool.submit(made, *span) for span in ranges[:_AHEAD])
            for number in range(len(ranges)):
                result = waiting.popleft().result()
                if number + _AHEAD < len(ranges):
                    waiting.append(pool.submit(made, *ranges[number + _AHEAD]))
                yield result
                if len(ranges) > 1:
                    watcher().advance("exporting", (number + 1) / len(ranges))
        self.confirm()
