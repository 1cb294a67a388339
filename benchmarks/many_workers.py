"""The default job on many worker processes, and what it predicts for a large cluster. See scale.py nodes.

The workers share this machine's few cores, so the clock says nothing. Everything is counted in CPU seconds.
"""

import asyncio
import gc
import logging
import math
import multiprocessing
import os
import pickle
import statistics
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple
from unittest import mock

import dask
import distributed
import numpy as np
from dask.task_spec import Task

import bigclust
from bigclust.data import source
from bigclust.engine import executor, merge_tree, output

ROWS, BLOCK_ROWS, ROW_BYTES, NODES, THREADS = 10**10, 1 << 17, 128, 100, 16
BLOCKS = math.ceil(ROWS / BLOCK_ROWS)
NETWORK = 1e9  # bytes a second, into one worker
LOOKUP_TASKS = 256  # at least, of a step that is no read and yet has many tasks
_IDLE_SECONDS = 6
_LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
_QUIET = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "2s",
    "distributed.admin.system-monitor.interval": "20s",
}
_FORK = multiprocessing.get_context("fork")  # The workers share the libraries' memory and loaded kernels.
_tasks = {}  # on a worker: a `Timed` for each key
_submitting = []  # on the scheduler: CPU seconds for each graph, before any of its tasks can start


class Timed(NamedTuple):
    seconds: float
    sending: float  # the seconds to bring a merge's result to another worker
    needs: frozenset


@dataclass
class Measured:
    rows: int
    workers: int
    blocks: int
    passes: float
    client: float  # while no graph runs
    submitting: float
    scheduling: float  # the scheduler's other time for tasks, during which the workers work
    heartbeats: float  # the share of a core that the scheduler takes while nothing runs
    tasks: int
    bytes_in: int  # to the client
    timed: dict[tuple[str, int], Timed]

    def _of(self, step):
        """That step's tasks in each graph. A key's name tells both."""
        graphs = defaultdict(dict)
        for key, task in self.timed.items():
            if key[0].partition("-")[0].endswith(f"_{step}"):
                graphs[key[0]][key] = task
        return list(graphs.values())

    @property
    def in_blocks(self):
        return sum(task.seconds for tasks in self._of("block") for task in tasks.values())

    def in_merges(self, blocks):
        """The longest path up each tree, with a median merge for each level that so many blocks would add."""
        levels = [math.ceil(math.log(count, merge_tree.FAN_IN) - 1e-9) for count in (blocks, self.blocks)]
        total = 0
        for tasks in self._of("merge"):
            paths = {}
            for key, task in sorted(tasks.items()):
                below = task.needs & paths.keys()
                arriving = sum(tasks[each].sending for each in below)
                paths[key] = max((paths[each] for each in below), default=0) + arriving + task.seconds
            usual = statistics.median(t.seconds + merge_tree.FAN_IN * t.sending for t in tasks.values())
            total += max(paths.values()) + (levels[0] - levels[1]) * usual
        return total

    def in_single_tasks(self, growth=1):
        """The longest task of each other step or, if it has several, a share of `growth` times their work."""
        times = [[task.seconds for task in tasks.values()] for tasks in self._of("finish") + self._of("task")]
        return sum(max(*each, growth * sum(each) / LOOKUP_TASKS if each[1:] else 0) for each in times)


def _work(address):
    call = Task.__call__

    def timed(task, *arguments):
        began = time.thread_time()
        result = call(task, *arguments)
        if distributed.worker.thread_state.__dict__.get("key") == task.key and isinstance(task.key, tuple):
            ended, sending = time.thread_time(), 0
            if "_merge-" in task.key[0]:
                pickle.loads(content := distributed.protocol.pickle.dumps(result))
                sending = time.thread_time() - ended + len(content) / NETWORK
            _tasks[task.key] = Timed(ended - began, sending, frozenset(task.dependencies))
        return result

    async def serve():
        async with distributed.Worker(address, nthreads=1, memory_limit=0, **_LOOPBACK) as worker:
            await worker.finished()

    Task.__call__ = timed
    os.nice(5)  # The client and the scheduler would have a core each.
    asyncio.run(serve())


def _schedule(pipe):
    class Scheduler(distributed.Scheduler):
        async def update_graph(self, *arguments, **named):
            began = time.process_time()
            await super().update_graph(*arguments, **named)
            _submitting.append(time.process_time() - began)

    async def serve():
        async with Scheduler(port=0, **_LOOPBACK) as scheduler:
            pipe.send(scheduler.address)
            await scheduler.finished()

    asyncio.run(serve())


def _scheduler_counts(dask_scheduler):
    return np.array([time.monotonic(), time.process_time(), sum(_submitting), dask_scheduler.n_tasks])


def _worker_tasks():
    return _tasks


def _shrink(block_rows, blocks):
    """A scale model: blocks and written chunks shrink alike, and a task takes as many as in the large job."""
    source._BLOCK_BYTES = block_rows * ROW_BYTES
    output._CHUNK_VALUES = output._CHUNK_VALUES * block_rows // BLOCK_ROWS
    output._MOST_CHUNKS = output._MOST_CHUNKS * blocks // BLOCKS
    span = merge_tree.blocks_in_a_task(BLOCKS, NODES * THREADS)
    merge_tree.blocks_in_a_task = lambda *_: span


def _run(address, path, workers, pipe):
    data, received, submitted, waiting = bigclust.open_features(path), [], [], []
    if (block_rows := data.array.chunks[0]) < BLOCK_ROWS:
        _shrink(block_rows, data.n_rows // block_rows)
    get, run, from_frames = distributed.Client.get, executor.Cluster.run, distributed.comm.tcp.from_frames

    def noting_get(*arguments, **named):
        futures = get(*arguments, **named)
        submitted.append(time.process_time())
        return futures

    def noting_run(*arguments):
        held = run(*arguments)
        waiting.append(time.process_time() - submitted[-1])
        return held

    def counting(frames, **named):
        received.append(sum(memoryview(frame).nbytes for frame in frames))
        return from_frames(frames, **named)

    with distributed.Client(address) as client, tempfile.TemporaryDirectory(dir=path.parent) as out:
        client.wait_for_workers(workers, timeout=600)
        idle = client.run_on_scheduler(_scheduler_counts)
        time.sleep(_IDLE_SECONDS)
        before, began = client.run_on_scheduler(_scheduler_counts), time.process_time()
        with (
            mock.patch.object(distributed.Client, "get", noting_get),
            mock.patch.object(executor.Cluster, "run", noting_run),
            mock.patch.object(distributed.comm.tcp, "from_frames", counting),
        ):
            summary = bigclust.run(path, out)
        own = time.process_time() - began - sum(waiting)
        clock, used, submitting, tasks = client.run_on_scheduler(_scheduler_counts) - before
        heartbeats = (before - idle)[1] / (before - idle)[0]
        scheduler = submitting, used - submitting - heartbeats * clock, heartbeats, int(tasks)
        timed = {key: task for own in client.run(_worker_tasks).values() for key, task in own.items()}
    blocks = len(data.block_edges()) - 1
    pipe.send(Measured(data.n_rows, workers, blocks, summary.passes, own, *scheduler, sum(received), timed))


def warm_up(path):
    with tempfile.TemporaryDirectory() as out:
        bigclust.run(path, out)


def measure(path, workers):
    """The scheduler, each worker and the client are processes of their own."""
    processes = []

    def started(target, *arguments, answers=False):
        ours, theirs = _FORK.Pipe()
        processes.append(_FORK.Process(target=target, args=(*arguments, theirs) if answers else arguments))
        processes[-1].start()
        theirs.close()
        return ours.recv() if answers else None

    gc.freeze()  # Otherwise each process would copy the pages that its collector goes through.
    logging.getLogger("distributed").setLevel(logging.ERROR)
    try:
        with dask.config.set(_QUIET):
            address = started(_schedule, answers=True)
            for _ in range(workers):
                started(_work, address)
            return started(_run, address, path, workers, answers=True)
    finally:
        for process in reversed(processes):
            process.kill()
            process.join()


def predict(fewer, more, plain, model, node_rate):
    """The seconds of the large job, by name.

    `fewer` and `more` differ in rows alone, and `plain` and the scale `model` in blocks alone.
    """
    growth = (BLOCKS - plain.blocks) / (model.blocks - plain.blocks)

    def grown(name):
        return getattr(plain, name) + growth * max(0, getattr(model, name) - getattr(plain, name))

    for_a_row = (more.in_blocks - fewer.in_blocks) / (more.rows - fewer.rows)
    computing, reading = ROWS * for_a_row / THREADS, more.passes * ROWS * ROW_BYTES / node_rate
    ideal = max(computing, reading) / NODES
    waves = BLOCKS / merge_tree.blocks_in_a_task(BLOCKS, NODES * THREADS) / (NODES * THREADS)
    serial = {
        "client": grown("client"),
        "graphs' submission": grown("submitting"),
        "single tasks": model.in_single_tasks(growth),
        "top of the merge trees": model.in_merges(BLOCKS),
    }
    scheduling = grown("scheduling") / (1 - model.heartbeats * NODES / model.workers)
    busy = max(ideal * math.ceil(waves) / waves, scheduling)
    return {
        "ideal": ideal,
        "scheduler meanwhile": scheduling,
        **serial,
        "whole": busy + sum(serial.values()),
    }
