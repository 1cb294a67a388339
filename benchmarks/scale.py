"""The targets for large data. Each part can be run alone, and `--help` gives its sizes. Linux only.

    python benchmarks/scale.py memory | growth | workers | billion

The stores are written once, to benchmarks/data. Peak memory is the sum of the highest resident size of
every process involved, which is never below what they held together. Set BIGCLUST_SHOW_LOG=1
to see the time of each stage.
"""

import argparse
import inspect
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import zarr
from datasets import CACHE, mixture
from timing import table_head, table_row

BIN = Path(sys.executable).parent
COLUMNS, CHUNK_ROWS = 32, 1 << 17
FIT_AND_LABEL = """
import sys, bigclust, zarr
from bigclust.deploy.connect import connected
path, k, limit = sys.argv[1:]
with connected(workers=2, memory=limit):
    labels = bigclust.KMeans(int(k), random_state=0).fit(path).labels_
    like = {"shape": labels.shape, "chunks": labels.chunksize, "dtype": labels.dtype}
    stored = zarr.create_array("labels.zarr", compressors=zarr.codecs.Crc32cCodec(), **like)
    labels.store(stored, lock=False)
"""


def store(rows, columns=COLUMNS):
    """Default zstd. A chunk depends on its number alone, so a small store is the start of a large one."""
    path = CACHE.resolve() / f"mixture_{rows}_x_{columns}.zarr"
    if not path.exists():
        partial = path.with_suffix(".partial")
        array = zarr.create_array(
            partial, shape=(rows, columns), chunks=(CHUNK_ROWS, columns), dtype="f4", overwrite=True
        )

        def write(start):
            array[start : start + CHUNK_ROWS] = mixture(CHUNK_ROWS, columns, part=start // CHUNK_ROWS + 1)[
                : rows - start
            ]

        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(write, range(0, rows, CHUNK_ROWS)))
        partial.rename(path)
        os.sync()
    return path


def plain_read(path):
    """Whole chunks, about CHUNK_ROWS rows at a time or a sixteenth of the store."""
    array, began = zarr.open_array(path, mode="r"), time.perf_counter()
    step = array.chunks[0] * max(1, min(CHUNK_ROWS, array.shape[0] // 16) // array.chunks[0])
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda start: len(array[start : start + step]), range(0, array.shape[0], step)))
    return time.perf_counter() - began


def evict(path):
    """Take the store out of the operating system's cache."""
    for file in filter(Path.is_file, path.rglob("*")):
        with file.open("rb") as opened:
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def peaks(pid):
    """The highest resident size so far of a process and of each descendant."""
    found = {}
    with suppress(psutil.Error, OSError, TypeError):  # Any of them may end meanwhile.
        for process in [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]:
            status = Path(f"/proc/{process.pid}/status").read_text()
            found[process.pid] = 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])
    return found


def peak(processes):
    return sum(sum(peaks(process.pid).values()) for process in processes)


def measured(*words):
    """The seconds from start to exit, the peak bytes and the output of a command, run in an empty folder."""
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        output, log, highest = Path(folder, "output"), Path(folder, "log"), {}
        with output.open("w") as stdout, log.open("w") as stderr:
            began = time.perf_counter()
            process = subprocess.Popen(list(map(str, words)), stdout=stdout, stderr=stderr, cwd=folder)
            while process.poll() is None:
                highest |= peaks(process.pid)
                with suppress(subprocess.TimeoutExpired):
                    process.wait(0.2)
        seconds = time.perf_counter() - began
        if process.returncode:
            sys.exit(log.read_text())
        if os.environ.get("BIGCLUST_SHOW_LOG"):
            print(log.read_text())
        return seconds, sum(highest.values()), output.read_text()


def command_run(path, *options):
    seconds, size, output = measured(BIN / "bigclust", "run", path, "-o", "run", "--json", *options)
    return seconds, size, json.loads(output)


def warm_up(*options):
    """Compiling the kernels happens once for an installation, so it is not timed."""
    command_run(store(CHUNK_ROWS), *options)


@contextmanager
def cluster(cores, memory):
    """A scheduler and, for each list of cores, a worker pinned to them. Yields a client and the processes."""
    import distributed

    with tempfile.TemporaryDirectory() as folder:
        contact = f"{folder}/scheduler.json"
        local = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", contact]
        commands = [[BIN / "dask", "scheduler", "--port", "0"]]
        for own in cores:
            worker = ["worker", "--no-nanny", "--nthreads", str(len(own)), "--memory-limit", memory]
            commands.append(["taskset", "-c", ",".join(map(str, own)), BIN / "dask", *worker])
        processes = [
            subprocess.Popen([*words, *local], cwd=folder, stderr=subprocess.DEVNULL) for words in commands
        ]
        try:
            with distributed.Client(scheduler_file=contact) as client:
                client.wait_for_workers(len(cores), timeout=120)
                yield client, processes
        finally:
            for process in processes:
                process.kill()
                process.wait()


def two_cores():
    return sorted(os.sched_getaffinity(0))[:2]


def gb(size):
    return f"{size / 1e9:.2f} GB"


def memory(rows=100_000_000, k=64, limit="2GB", reads=3):
    """A whole run within --memory, against one plain read of the store by two threads."""
    import bigclust
    from bigclust.deploy.connect import connected

    path, options = store(rows), ["-k", k, "--workers", 2, "--memory", limit]
    warm_up(*options)
    measured(sys.executable, "-c", FIT_AND_LABEL, store(CHUNK_ROWS), k, limit)
    read = statistics.median(plain_read(path) for _ in range(reads))
    with connected(workers=2, memory=limit):
        planned = bigclust.run(path, k=k, dry_run=True)["memory"]
    print(f"{rows:,} x {COLUMNS}, k = {k}, --memory {limit}. A plain read takes {read:.2f} s.")
    print(f"Predicted memory: {gb(planned['needed'] + planned['kept'])}.")
    table_head("job", "seconds", "plain reads", "target", "peak memory")
    seconds, size, _ = measured(sys.executable, "-c", FIT_AND_LABEL, path, k, limit)
    table_row("fit and labels", f"{seconds:.1f}", f"{seconds / read:.1f}", 6, gb(size))
    seconds, size, summary = command_run(path, *options)
    job = f"`bigclust run`, all indices ({summary['passes']:.0f} passes)"
    table_row(job, f"{seconds:.1f}", f"{seconds / read:.1f}", 15, gb(size))


def growth(rows=100_000_000, k=64, limit="2GB", indices="all"):
    """A tenth of the rows, then all. The client is a process of its own, and no cache holds the store."""
    paths, times = {count: store(count) for count in (rows // 10, rows)}, []
    table_head("rows", "seconds", "passes", "client's peak", "peak of all processes")
    with cluster([two_cores()], limit) as (client, processes):
        options = [
            "-k",
            k,
            "--scheduler",
            client.scheduler.address,
            *["--indices", indices] * (indices != "all"),
        ]
        warm_up(*options)
        for count, path in paths.items():
            evict(path)
            seconds, size, summary = command_run(path, *options)
            times.append(seconds)
            table_row(
                f"{count:,}",
                f"{seconds:.1f}",
                f"{summary['passes']:.1f}",
                gb(size),
                gb(size + peak(processes)),
            )
            if summary["passes"] < 2:
                print("The worker kept these rows in memory. Lower --limit.")
    print(f"\nTen times the rows take {times[1] / times[0]:.1f} times as long. The target is at most 11.")


def workers(rows=1 << 22, k=4096, steps=2, repeats=3):
    """Lloyd steps from given centres, with so many clusters that arithmetic is all that counts."""
    import bigclust

    path, times = store(rows), []
    model = bigclust.KMeans(k, init=zarr.open_array(path, mode="r")[:k], max_iter=steps, tol=0)
    table_head("workers", "median seconds", "inertia", "peak of all processes")
    for count in (1, 2):
        with cluster([[core] for core in two_cores()[:count]], "8GB"):
            model.fit(store(2 * CHUNK_ROWS))
            seconds = []
            for _ in range(repeats):
                began = time.perf_counter()
                model.fit(path)
                seconds.append(time.perf_counter() - began)
            times.append(statistics.median(seconds))
            table_row(count, f"{times[-1]:.2f}", repr(model.inertia_), gb(peak([psutil.Process()])))
    print(f"\nTwo workers are {times[0] / times[1]:.2f} times as fast as one. The target is at least 1.8.")


def billion(rows=1_000_000_000, columns=4, k=8, chunk_rows=4_000_000, limit="2GB"):
    """A fit on a lazy array of uniform noise, and the scheduler's share of the CPU time."""
    import dask.array

    import bigclust

    def noise(count):
        return dask.array.random.default_rng(0).random(
            (count, columns), dtype=np.float32, chunks=(chunk_rows, columns)
        )

    def counters():
        tasks = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
        used = [
            sum(psutil.Process(pid).cpu_times()[:2]) for pid in (os.getpid(), *(p.pid for p in processes))
        ]
        return np.array([time.perf_counter(), tasks, *used])

    with cluster([two_cores()], limit) as (client, processes):
        bigclust.KMeans(k).fit(noise(500_000))
        before = counters()
        model = bigclust.KMeans(k).fit(noise(rows))
        seconds, tasks, *used = counters() - before
        table_head(
            "rows",
            "seconds",
            "tasks",
            "CPU s: client, scheduler, worker",
            "scheduler's share",
            "target",
            "peak of all processes",
        )
        cpu, share = ", ".join(f"{each:.1f}" for each in used), f"{used[1] / sum(used):.1%}"
        table_row(
            f"{rows:,}", f"{seconds:.1f}", f"{tasks:,.0f}", cpu, share, "5%", gb(peak([psutil.Process()]))
        )
    print(
        f"\nInertia per row: {model.inertia_ / rows:.4f}. Scheduler: {1e3 * used[1] / tasks:.2f} ms a task."
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parts = parser.add_subparsers(required=True)
    for part in (memory, growth, workers, billion):
        options = parts.add_parser(part.__name__, help=part.__doc__)
        options.set_defaults(part=part)
        for name, parameter in inspect.signature(part).parameters.items():
            default = parameter.default
            options.add_argument(
                f"--{name.replace('_', '-')}", type=type(default), default=default, help=f"[{default}]"
            )
    arguments = vars(parser.parse_args())
    CACHE.mkdir(exist_ok=True)
    arguments.pop("part")(**arguments)


if __name__ == "__main__":
    main()
