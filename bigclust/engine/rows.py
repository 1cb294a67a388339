"""A source's rows on an executor, and the passes over them."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from bigclust.data.block import Block, BlockCache
from bigclust.data.preparation import Preparation
from bigclust.data.source import InMemory, Lazy, Source, Stored, even_edges
from bigclust.engine import merge_tree
from bigclust.engine.checkpoints import in_segments
from bigclust.engine.executor import Executor, Graph, Held, Pool, Threads, current_executor
from bigclust.engine.memory import cache_room, keeps_blocks
from bigclust.engine.missingness import CountMissing, Missingness, SkipLimit
from bigclust.engine.reading import Reader, Unread
from bigclust.engine.reading import opened as opened
from bigclust.engine.statistic import Statistic

_OUTPUT_CHUNK_BYTES = 64 << 20  # under Dask's default chunk size


class Rows:
    """Features, and columns that go with them, in blocks. Each call to `hold` or `reduce` is one read.

    Blocks and the order of merging depend only on the source, so no result depends on the executor
    or on what is kept in memory.
    """

    def __init__(
        self,
        source: Source,
        preparation: Preparation | None,
        columns: Mapping[str, Source] | None = None,
        executor: Executor | None = None,
        keep: bool = True,
        limit: SkipLimit | None = None,
    ) -> None:
        self.source, self.preparation, self.columns = source, preparation, dict(columns or {})
        self.edges: list[int] = source.block_edges().tolist()
        self.executor = executor or current_executor()
        self._passes = self._cheapest_executor()  # `executor` remains for such work as a search for each k.
        self._may_keep = keep
        self._pieces: dict[int, Any] = {}
        self._limit = limit
        self.missingness: Missingness | None = None
        """With a `limit`, the first read counts the skipped rows, and stops the job if they are too many."""
        self.reads = 0.0
        """Values decoded so far, over the size of the matrix."""

    def _cheapest_executor(self) -> Executor:
        sources = [self.source, *self.columns.values()]
        if not isinstance(self.executor, Threads) or any(isinstance(s, Lazy) for s in sources):
            return self.executor
        if self.n_blocks == 1:
            return Executor()
        return (
            Pool(self.executor.threads, reports=True) if isinstance(self.source, InMemory) else self.executor
        )

    @property
    def n_rows(self) -> int:
        return self.source.n_rows

    @property
    def n_columns(self) -> int:
        return self.source.n_columns

    @property
    def n_blocks(self) -> int:
        return len(self.edges) - 1

    @property
    def dtype(self) -> np.dtype:
        return self.preparation.dtype if self.preparation else self.source.dtype

    @property
    def metric(self) -> str:
        return self.preparation.metric if self.preparation else "euclidean"

    @property
    def row_bytes(self) -> int:
        return self.n_columns * self.dtype.itemsize

    @property
    def are_here(self) -> bool:
        """Whether the prepared rows are in this process's memory."""
        return not self.executor.remote and bool(self._kept)

    def reduce(self, stage: str, statistics: Sequence[Statistic[Any]]) -> list[Any]:
        """The results of all the statistics, from one read."""
        return self.executor.fetch(self.hold(stage, statistics))

    def hold(self, stage: str, statistics: Sequence[Statistic[Any]]) -> list[Held]:
        """Like `reduce`, but the results stay on the workers."""
        if not statistics:
            return []
        if self._limit is None or self.missingness is not None:
            return self._read(stage, statistics)
        *held, missingness = self._read(stage, [*statistics, CountMissing()])
        self._accept(*self.executor.fetch([missingness]))
        return held

    def counted(self) -> Missingness:
        """The missingness, from a read of its own if no other has taken it."""
        if self.missingness is None:
            return self._accept(*self.executor.fetch(self._read("counting rows", [CountMissing()])))
        return self.missingness

    def _accept(self, missingness: Missingness) -> Missingness:
        if self._limit:
            self._limit.check(missingness, self.source)
        self.missingness = missingness
        return missingness

    def _read(self, stage: str, statistics: Sequence[Statistic[Any]]) -> list[Held]:
        graph = self._passes.graph(stage)
        shared = graph.share(tuple(statistics))

        merged = partial(merge_tree.in_a_tree, merging=partial(graph.add, "merge", merge_tree.merge, shared))
        span = self._blocks_in_a_task()
        reader = graph.share(self._reader) if span > 1 else None

        def block_by_block(numbers: range) -> Any:
            blocks, caches = self.blocks(graph, numbers), self._caches
            calls = [
                (shared, block, caches[i] if caches else None)
                for i, block in zip(numbers, blocks, strict=True)
            ]
            return merged(graph.add_each("block", merge_tree.measure, calls))

        def in_branches(numbers: range) -> Any:
            self._count_as_read(numbers)
            ends = [(first, min(first + span, numbers.stop)) for first in numbers[::span]]
            calls = [(shared, reader, self.edges[a : b + 1], *self._caches[a:b]) for a, b in ends]
            branches = graph.add_each("block", merge_tree.measure_branches, calls)
            return graph.add("merge", merge_tree.merge_branches, shared, *branches)

        whole = merged(in_segments(graph, self, statistics, in_branches if span > 1 else block_by_block))
        results = [graph.add("finish", merge_tree.finish, shared, whole, i) for i in range(len(statistics))]
        return self._passes.run(graph, results)

    def _blocks_in_a_task(self) -> int:
        if not (self.executor.remote and self._reader) or self._kept:
            return 1
        return merge_tree.blocks_in_a_task(self.n_blocks, self.executor.count_threads())

    @property
    def _reader(self) -> Reader | None:
        """If any worker can read any block."""
        sources = (self.source, *self.columns.values())
        if all(isinstance(source, Stored) for source in sources):
            return Reader(self.preparation, tuple(self.columns), sources)
        return None

    def in_blocks_of(self, most_bytes: int) -> "Rows":
        """The same rows with neighbouring blocks joined, and nothing kept."""
        joined = Rows(self.source, self.preparation, self.columns, self.executor, keep=False)
        count = max(1, most_bytes * self.n_blocks // (self.n_rows * self.row_bytes))
        joined.edges = [*self.edges[:-1:count], self.n_rows]
        return joined

    def lazily(self, function: Callable[[Block], np.ndarray], dtype: Any, width: int | None = None) -> Any:
        """`function` of each block as a Dask array. It must return an entry for every row."""
        import dask.array
        from dask.task_spec import Alias

        # The array outlives the client, so it reads the source afresh.
        rows = Rows(self.source, self.preparation, self.columns, Threads(), keep=False)
        most = max(1, _OUTPUT_CHUNK_BYTES // ((width or 1) * np.dtype(dtype).itemsize))
        ends = (even_edges(*span, most)[1:].tolist() for span in itertools.pairwise(self.edges))
        rows.edges = [0, *itertools.chain(*ends)]
        graph = Graph("labelling")
        shared = graph.share(function)
        outputs = [graph.add("block", _apply, shared, b) for b in rows.blocks(graph, range(rows.n_blocks))]
        name, extra = outputs[0].key[0].replace("_block", ""), () if width is None else (width,)
        keys = [(name, i, *(0 for _ in extra)) for i in range(rows.n_blocks)]
        graph.include({key: Alias(key, output.key) for key, output in zip(keys, outputs, strict=True)})
        chunks = (tuple(np.diff(rows.edges).tolist()), *((size,) for size in extra))
        return dask.array.Array(graph.tasks, name, chunks, dtype=dtype)

    def blocks(self, graph: Graph, numbers: Sequence[int]) -> list[Any]:
        """Arguments for tasks of the graph, from which `opened` gives these blocks."""
        return [self._kept[i] for i in numbers] if self._kept else self._unread(graph, numbers)

    def _unread(self, graph: Graph, numbers: Sequence[int]) -> list[Any]:
        self._count_as_read(numbers)
        if reader := self._reader:
            return [reader.unread(*self.edges[i : i + 2]) for i in numbers]
        pieces = [self._pieces_of(source, graph) for source in (self.source, *self.columns.values())]
        gather = partial(graph.add, "gather", Unread.of, self.preparation, tuple(self.columns))
        return [gather(*self.edges[i : i + 2], *(piece[i] for piece in pieces)) for i in numbers]

    def _count_as_read(self, numbers: Sequence[int]) -> None:
        self.reads += sum(self._values_decoded[i] for i in numbers) / (self.n_rows * self.n_columns)

    @cached_property
    def _values_decoded(self) -> list[int]:
        spans = itertools.pairwise(self.edges)
        if isinstance(self.source, Stored):
            return list(itertools.starmap(self.source.values_decoded, spans))
        return [(stop - start) * self.n_columns for start, stop in spans]

    def _pieces_of(self, source: Source, graph: Graph) -> Sequence[Any]:
        if isinstance(source, Stored):
            return list(itertools.starmap(source.narrowed, itertools.pairwise(self.edges)))
        if id(source) not in self._pieces:
            self._pieces[id(source)] = self._split(source)
        tasks, pieces = self._pieces[id(source)]
        if tasks:
            graph.include(tasks)
        return pieces

    def _split(self, source: Source) -> tuple[Mapping[Any, Any], Sequence[Any]]:
        if isinstance(source, InMemory):
            spans = itertools.pairwise(self.edges)
            return {}, self.executor.put([source.array[start:stop] for start, stop in spans])
        import dask
        from dask.core import flatten
        from dask.task_spec import TaskRef

        assert isinstance(source, Lazy)
        chunks = (tuple(np.diff(self.edges).tolist()), *source.shape[1:])
        (array,) = dask.optimize(source.array.rechunk(chunks))
        return dict(array.__dask_graph__()), [TaskRef(key) for key in flatten(array.__dask_keys__())]

    @cached_property
    def _spare(self) -> int:
        return self.executor.spare_memory() if self._may_keep else 0

    @cached_property
    def _kept(self) -> list[Held]:
        """The prepared blocks, if they fit in memory or are views of an array that is there anyway."""
        source, how = self.source, self.preparation
        views = (
            isinstance(source, InMemory)
            and not self.executor.remote
            and (source.dtype, self.metric) == (self.dtype, "euclidean")
            and source.array.flags.carray
            and not (how and how.scaling)
        )
        if not self._may_keep or not (views or keeps_blocks(self.n_rows * self.row_bytes, self._spare)):
            return []
        graph = self._passes.graph("reading")
        unread = self._unread(graph, range(self.n_blocks))
        return self._passes.run(graph, list(graph.add_each("block", opened, zip(unread))))

    @cached_property
    def _caches(self) -> list[Held]:
        """One for each block, or none."""
        room = int(cache_room(self._spare, self.n_rows * self.row_bytes) / self.n_blocks)
        if not room:
            return []
        if not self.executor.can_grow:
            return self.executor.put([BlockCache(room) for _ in range(self.n_blocks)])
        if not self._kept:  # Tasks would follow their caches, and so ignore workers that join later.
            return []
        graph = self._passes.graph("preparing")
        return self._passes.run(graph, [graph.add("cache", _cache_beside, b, room) for b in self._kept])


def _cache_beside(_: Block, room: int) -> BlockCache:
    return BlockCache(room)


def _apply(function: Callable[[Block], Any], block: Any) -> Any:
    return function(opened(block))
