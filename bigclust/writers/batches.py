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
_MOST_CELLS = 1 << 23  # about 64 MB. Smaller batches would each decode a whole chunk.
_AHEAD = 2  # batches; more would only wait for the writer


@dataclass(frozen=True)
class Batches:
    """`read(start, stop)` gives what is wanted of those rows. It can be sent to workers."""

    schema: pa.Schema
    n_rows: int
    read: Callable[[int, int], pa.Table]
    is_filtered: bool = False
    confirm: Callable[[], None] = lambda: None  # raises if the source has changed since it was opened
    most_cells: int | None = None  # of a batch, for a slow writer

    @staticmethod
    def of(table: pa.Table) -> "Batches":
        return Batches(table.schema, len(table), lambda start, stop: table[start:stop])

    def ranges(self) -> list[tuple[int, int]]:
        fitting = max(1, (self.most_cells or _MOST_CELLS) // len(self.schema))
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
            for number, span in enumerate(ranges):
                # The first is made alone, as the writer is idle until it has one.
                result = waiting.popleft().result() if number else made(*span)
                wanted = ranges[number + 1 + len(waiting) : number + 1 + _AHEAD]
                waiting.extend(pool.submit(made, *each) for each in wanted)
                yield result
                if len(ranges) > 1:
                    watcher().advance("exporting", (number + 1) / len(ranges))
        self.confirm()
