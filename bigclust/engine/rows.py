"""A source's rows on an executor, and the passes over them."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bigclust.data.block import Block, BlockCache
from bigclust.data.preparation import Preparation
from bigclust.data.source import InMemory, Lazy, Source, Stored, even_edges
from bigclust.engine.census import Census, SkipLimit, TakeCensus
from bigclust.engine.checkpoints import in_segments
from bigclust.engine.executor import Executor, Graph, Held, Pool, Threads, current_executor
from bigclust.engine.memory import cache_room, keeps_blocks
from bigclust.engine.statistic import Statistic

_FAN_IN = 8  # partial results that one task merges. It fixes the order of sums, and so their bits.
_TASKS_FOR_A_THREAD = 5  # at least, so that few threads idle while the last tasks end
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
        self.census: Census | None = None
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
        if self._limit is None or self.census is not None:
            return self._read(stage, statistics)
        *held, census = self._read(stage, [*statistics, TakeCensus()])
        self._accept(*self.executor.fetch([census]))
        return held

    def counted(self) -> Census:
        """The census, from a read of its own if no other has taken it."""
        if self.census is None:
            return self._accept(*self.executor.fetch(self._read("counting rows", [TakeCensus()])))
        return self.census

    def _accept(self, census: Census) -> Census:
        if self._limit:
            self._limit.check(census, self.source)
        self.census = census
        return census

    def _read(self, stage: str, statistics: Sequence[Statistic[Any]]) -> list[Held]:
        graph = self._passes.graph(stage)
        shared = graph.share(tuple(statistics))

        span = self._blocks_in_a_task()

        def merged(parts: Iterator[Any]) -> Any:
            return _in_a_tree(parts, partial(graph.add, "merge", _merge, shared))

        def measured(numbers: range) -> Any:
            blocks, caches = self.blocks(graph, numbers), self._caches[numbers.start : numbers.stop]
            calls = [
                (shared, *blocks[i : i + span], *caches[i : i + span]) for i in range(0, len(blocks), span)
            ]
            return merged(graph.add_each("block", _measure, calls))

        whole = merged(iter(in_segments(graph, self, statistics, measured)))
        results = [graph.add("finish", _finish, shared, whole, i) for i in range(len(statistics))]
        return self._passes.run(graph, results)

    def _blocks_in_a_task(self) -> int:
        """A scheduler spends about a millisecond on a task, so where blocks are many, a task takes a whole
        branch of the merge tree. It merges them as separate tasks would, and the bits are the same."""
        are_unread = (
            all(isinstance(s, Stored) for s in (self.source, *self.columns.values())) and not self._kept
        )
        if not (self.executor.remote and are_unread):
            return 1
        fitting = self.n_blocks // (_TASKS_FOR_A_THREAD * self.executor.threads)
        return max(span for span in (1, _FAN_IN, _FAN_IN**2) if span <= max(1, fitting))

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
        sources = [self.source, *self.columns.values()]
        spans = [(self.edges[i], self.edges[i + 1]) for i in numbers]
        decoded = self.source.values_decoded if isinstance(self.source, Stored) else None
        amount = sum(decoded(a, b) if decoded else (b - a) * self.n_columns for a, b in spans)
        self.reads += amount / (self.n_rows * self.n_columns)
        recipe = (self.preparation, tuple(self.columns))
        if all(isinstance(source, Stored) for source in sources):
            return [_Unread(*recipe, start, stop, *sources) for start, stop in spans]
        pieces = [self._pieces_of(source, graph) for source in sources]
        return [
            graph.add("gather", _Unread, *recipe, *span, *(piece[i] for piece in pieces))
            for i, span in zip(numbers, spans, strict=True)
        ]

    def _pieces_of(self, source: Source, graph: Graph) -> Sequence[Any]:
        if isinstance(source, Stored):
            return [source] * self.n_blocks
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
        graph = self._passes.graph("preparing")
        room = int(cache_room(self._spare) / self.n_blocks)
        if not self.executor.remote:
            return [BlockCache(room) for _ in range(self.n_blocks)]
        if self._kept:
            return self._passes.run(graph, [graph.add("cache", _cache_beside, b, room) for b in self._kept])
        if self.executor.can_grow:  # Tasks would follow their caches, and so ignore workers that join later.
            return [BlockCache(0)] * self.n_blocks
        return self._passes.run(graph, [graph.add("cache", BlockCache, room) for _ in range(self.n_blocks)])


class _Unread:
    """A block that the task which needs it reads, so that no worker reads ahead of its work."""

    def __init__(
        self, preparation: Preparation | None, names: tuple[str, ...], start: int, stop: int, *pieces: Any
    ) -> None:
        self.preparation, self.names, self.start, self.stop, self.pieces = (
            preparation,
            names,
            start,
            stop,
            pieces,
        )

    def __sizeof__(self) -> int:
        return sum(getattr(piece, "nbytes", 0) for piece in self.pieces)

    def read(self) -> Block:
        values, *columns = (
            piece.read(self.start, self.stop) if isinstance(piece, Stored) else np.asarray(piece)
            for piece in self.pieces
        )
        named = dict(zip(self.names, columns, strict=True))
        if self.preparation:
            return self.preparation.apply(self.start, values, named)
        return Block(self.start, self.stop, values, named)


def opened(block: Block | _Unread, cache: BlockCache | None = None) -> Block:
    """A block for one task's own use."""
    return replace(block if isinstance(block, Block) else block.read(), cache=cache or BlockCache(0))


def _cache_beside(_: Block, room: int) -> BlockCache:
    return BlockCache(room)


def _apply(function: Callable[[Block], Any], block: Any) -> Any:
    return function(opened(block))


def _in_a_tree(parts: Iterator[Any], merge: Callable[..., Any]) -> Any:
    groups = iter(lambda: list(itertools.islice(parts, _FAN_IN)), [])
    level = [merge(*some) if some[1:] else some[0] for some in groups]
    return _in_a_tree(iter(level), merge) if level[1:] else level[0]


def _measure(statistics: Sequence[Statistic[Any]], *blocks_and_caches: Any) -> list[Any]:
    count = len(blocks_and_caches) // 2
    parts = map(partial(_measure_block, statistics), blocks_and_caches[:count], blocks_and_caches[count:])
    return _in_a_tree(parts, partial(_merge, statistics))


def _measure_block(statistics: Sequence[Statistic[Any]], unread: Any, cache: BlockCache) -> list[Any]:
    """Tall chunks make large blocks. Slices of them keep what the statistics need for each row small."""
    slices = opened(unread, cache).slices()
    parts = [[statistic.measure(block) for statistic in statistics] for block in slices]
    return parts[0] if len(parts) == 1 else _merge(statistics, *parts)


def _merge(statistics: Sequence[Statistic[Any]], *parts: list[Any]) -> list[Any]:
    return [statistic.merge(own) for statistic, own in zip(statistics, zip(*parts, strict=True), strict=True)]


def _finish(statistics: Sequence[Statistic[Any]], whole: list[Any], which: int) -> Any:
    return statistics[which].finish(whole[which])
