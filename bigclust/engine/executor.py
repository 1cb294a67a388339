"""Where graphs run: on a Dask cluster, on Dask's threads, or at once as their tasks are added.

A *held* value is a result that stays where it was computed. It can be an argument of later tasks,
and `fetch` brings it to the caller.
"""

import itertools
import os
import sys
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import dask
import dask.threaded
import psutil
from dask.callbacks import Callback
from dask.system import CPU_COUNT
from dask.task_spec import DataNode, Task, TaskRef

from bigclust.engine import memory, worker_checks
from bigclust.engine.progress import Watcher, watched_by, watcher

if TYPE_CHECKING:
    from distributed import Client

Held = Any
_TICKS = 100  # one for each percent of a progress bar
_RETRIES = 2  # A network or a file server may fail for a moment.
_SUBMITTING = threading.Lock()  # Dask's settings are shared, so changes that overlap would never be undone.


class Graph:
    """The tasks of one stage. Every argument is a constant, a held value or an earlier task."""

    def __init__(self, stage: str) -> None:
        self.stage = stage
        self.tasks: dict[Any, Any] = {}
        self.milestones: list[TaskRef] = []
        self._included: list[Mapping[Any, Any]] = []
        self._token = uuid.uuid4().hex  # A reused key would return the old result.

    def add(self, step: str, function: Callable[..., Any], *arguments: Any) -> Any:
        key = self._key(step)
        self.tasks[key] = Task(key, function, *arguments)
        return TaskRef(key)

    def add_each(
        self, step: str, function: Callable[..., Any], calls: Iterable[Sequence[Any]]
    ) -> Iterator[Any]:
        """Tasks that can run side by side, and by which progress is counted."""
        for call in calls:
            self.milestones.append(task := self.add(step, function, *call))
            yield task

    def then(self, task: Any, function: Callable[[Any], Any]) -> Any:
        """Let a task end with `function` of its result, which spares the scheduler a task."""
        inner = self.tasks[task.key]
        self.tasks[task.key] = Task(task.key, _composed, function, inner.func, *inner.args)
        return task

    def share(self, value: Any) -> Any:
        """A constant that many tasks need, sent once."""
        key = self._key("settings")
        self.tasks[key] = DataNode(key, value)
        return TaskRef(key)

    def include(self, tasks: Mapping[Any, Any]) -> None:
        if not any(tasks is known for known in self._included):
            self._included.append(tasks)
            self.tasks.update(tasks)

    def _key(self, step: str) -> tuple[str, int]:
        return f"{self.stage.replace(' ', '_')}_{step}-{self._token}", len(self.tasks)


class _Immediate(Graph):
    def __init__(self, stage: str, watching: Watcher, mapping: Callable[..., Iterator[Any]] = map) -> None:
        self.stage, self._watching, self._mapping = stage, watching, mapping

    def add(self, step: str, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(*arguments)

    def add_each(
        self, step: str, function: Callable[..., Any], calls: Iterable[Sequence[Any]]
    ) -> Iterator[Any]:
        calls = list(calls)
        self._watching.advance(self.stage, 0)
        for done, result in enumerate(self._mapping(lambda call: function(*call), calls), 1):
            self._watching.advance(self.stage, done / len(calls))
            yield result

    def then(self, task: Any, function: Callable[[Any], Any]) -> Any:
        return function(task)

    def share(self, value: Any) -> Any:
        return value


class Executor:
    """Runs each task as it is added: for work so small that a graph would cost more."""

    threads = 1
    remote = can_grow = False

    def graph(self, stage: str) -> Graph:
        return _Immediate(stage, Watcher())

    def run(self, graph: Graph, outputs: Sequence[Any]) -> list[Held]:
        return list(outputs)

    def put(self, values: Sequence[Any]) -> list[Held]:
        return list(values)

    def fetch(self, held: Sequence[Held]) -> list[Any]:
        return list(held)

    def count_threads(self) -> int:
        """Anew, since workers may have joined."""
        return self.threads

    def spare_memory(self) -> int:
        """Bytes, over all workers, that are free for keeping data between passes."""
        return psutil.virtual_memory().available // 4

    def machines(self) -> list[memory.Machine]:
        return [memory.this_machine(self.threads)]

    def map(self, stage: str, function: Callable[..., Any], calls: Iterable[tuple[Any, ...]]) -> list[Any]:
        """`function(*call)` for each call, computed side by side."""
        graph = self.graph(stage)
        return self.fetch(self.run(graph, list(graph.add_each("task", function, calls))))

    def stream(self, stage: str, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        """`function(item)` for each item, in order, with a bounded number of results in memory."""
        items = list(items)
        size = 8 * self.threads
        for first in range(0, len(items), size):
            watcher().advance(stage, first / len(items))
            with watched_by(Watcher()):
                results = self.map(stage, function, zip(items[first : first + size]))
            yield from results
        watcher().advance(stage, 1)


class Pool(Executor):
    """Plain threads, for passes over data in memory. Those are so short that a graph would add a fifth."""

    def __init__(self, threads: int, reports: bool = False) -> None:
        self.threads, self._reports, self._pool = threads, reports, ThreadPoolExecutor(threads)

    def graph(self, stage: str) -> Graph:
        return _Immediate(stage, watcher() if self._reports else Watcher(), self._pool.map)


class Threads(Executor):
    def __init__(self) -> None:
        self.threads = dask.config.get("num_workers", None) or memory.threads_within(memory.own_limit())

    def graph(self, stage: str) -> Graph:
        return Graph(stage)

    def run(self, graph: Graph, outputs: Sequence[Any]) -> list[Held]:
        milestones, done, watching = {ref.key for ref in graph.milestones}, itertools.count(1), watcher()

        def finished(key: Any, *_: Any) -> None:
            if key in milestones:
                watching.advance(graph.stage, next(done) / len(milestones))

        watching.advance(graph.stage, 0)
        keys = [output.key for output in outputs]
        callbacks = [*Callback.active, (None, None, None, finished, None)]
        threads = None if self.threads == CPU_COUNT else self.threads  # None shares Dask's default pool.
        return list(dask.threaded.get(graph.tasks, keys, num_workers=threads, callbacks=callbacks))


def _forget_thread_pools() -> None:
    """A forked process has Dask's pools without their threads, and would wait on them for ever."""
    dask.threaded.default_pool = None
    dask.threaded.pools.clear()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget_thread_pools)


class Cluster(Executor):
    remote = True

    def __init__(self, client: "Client") -> None:
        self.client, self.can_grow = client, not worker_checks.in_one_process(client)
        self.count_threads()

    def count_threads(self) -> int:
        self.threads = max(1, sum(self.client.nthreads().values()))
        return self.threads

    def graph(self, stage: str) -> Graph:
        return Graph(stage)

    def run(self, graph: Graph, outputs: Sequence[Any]) -> list[Held]:
        from distributed import KilledWorker, as_completed, span

        watcher().advance(graph.stage, 0)
        # Waiting on the milestones themselves would keep their results alive.
        ticks = [
            graph.add("tick", _nothing, ref)
            for ref in graph.milestones[:: -(-len(graph.milestones) // _TICKS) or 1]
        ]
        keys = [ref.key for ref in [*outputs, *ticks]]
        with span(graph.stage):
            futures = self._submit(graph.tasks, keys, retries=_RETRIES)
        try:
            for done, future in enumerate(as_completed(futures), 1):
                if future.status != "finished":
                    worker_checks.check_newcomers()
                    future.result()
                watcher().advance(graph.stage, done / len(futures))
        except KilledWorker as error:
            raise OSError(
                f"Workers died again and again in the stage '{graph.stage}', last "
                f"{error.last_worker.address}. Most often they lack memory: give each more, or fewer threads."
            ) from None
        worker_checks.check_newcomers()
        return futures[: len(outputs)]

    def put(self, values: Sequence[Any]) -> list[Held]:
        if not self.can_grow:
            return self.client.scatter(list(values), hash=False)
        # Scattered data dies with its worker. A task stays on the scheduler, and is run again.
        token = uuid.uuid4().hex
        nodes = [DataNode((f"input-{token}", number), value) for number, value in enumerate(values)]
        return [self._submit({node.key: node}, [node.key])[0] for node in nodes]

    def _submit(self, tasks: Mapping[Any, Any], keys: list[Any], retries: int | None = None) -> list[Held]:
        """A graph may carry a model of some megabytes. Dask's advice on that is nothing a user can act on."""
        with _SUBMITTING, dask.config.set({"distributed.admin.large-graph-warning-threshold": sys.maxsize}):
            return self.client.get(tasks, keys, sync=False, retries=retries)

    def fetch(self, held: Sequence[Held]) -> list[Any]:
        return self.client.gather(list(held))

    def machines(self) -> list[memory.Machine]:
        workers = self.client.scheduler_info(n_workers=-1)["workers"]
        return [memory.Machine(name, w["nthreads"], w["memory_limit"] or None) for name, w in workers.items()]

    def spare_memory(self) -> int:
        return sum(machine.spare for machine in self.machines())


def _composed(outer: Callable[[Any], Any], inner: Callable[..., Any], *arguments: Any) -> Any:
    return outer(inner(*arguments))


def _nothing(_: Any) -> None:
    pass


def current_executor() -> Executor:
    """The current Dask client if there is one, else Dask's threads."""
    if distributed := sys.modules.get("distributed"):
        try:
            return Cluster(distributed.Client.current())
        except ValueError:
            pass
    return Threads()


def threads_here() -> Executor:
    """For a task that has its worker to itself: as many threads as that worker."""
    if distributed := sys.modules.get("distributed"):
        try:
            return Pool(distributed.get_worker().state.nthreads)
        except ValueError:
            pass
    return Pool(Threads().threads)
