"""The targets for large data. Each part can be run alone, and `--help` gives its sizes. Linux only.

    python benchmarks/scale.py memory | growth | workers | nodes | time-left

The stores are written once, to benchmarks/data. Peak memory is the sum of the highest resident size of
every process involved, which is never below what they held together. Set BIGCLUST_SHOW_LOG=1
to see when each stage begins.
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
LARGE_COLUMNS = 24  # of the large store, which whole_run.py reads too
WARM_UP_ROWS = 4 * CHUNK_ROWS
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


def store(rows, columns=COLUMNS, chunk_rows=CHUNK_ROWS):
    """Default zstd. A chunk depends on its number alone, so a small store is the start of a large one."""
    chunks = "" if chunk_rows == CHUNK_ROWS else f"_in_{chunk_rows}"
    path = CACHE.resolve() / f"mixture_{rows}_x_{columns}{chunks}.zarr"
    if not path.exists():
        partial = path.with_suffix(".partial")
        array = zarr.create_array(
            partial, shape=(rows, columns), chunks=(chunk_rows, columns), dtype="f4", overwrite=True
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


def csv_file(rows):
    import pyarrow.csv

    if not (path := CACHE / f"mixture_{rows}.csv").exists():
        columns = {f"x{at}": column for at, column in enumerate(mixture(rows, COLUMNS).T)}
        pyarrow.csv.write_csv(pyarrow.table(columns), path)
    return path


def plain_read(path):
    """Whole chunks, about CHUNK_ROWS rows at a time or a sixteenth of the store."""
    import bigclust.data.block  # noqa: F401  It spares reads their page faults, and this one must gain too.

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


def large_store(rows):
    return store(rows, LARGE_COLUMNS)


def warm_up(*options):
    """Compiling the kernels happens once for an installation, so it is not timed."""
    command_run(large_store(WARM_UP_ROWS), *options)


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


def memory(rows=30_000_000, k=64, limit="1GB", reads=3):
    """A whole run within --memory, against one plain read of the store by two threads."""
    import bigclust
    from bigclust.deploy.connect import connected

    path, options = large_store(rows), ["-k", k, "--workers", 2, "--memory", limit]
    warm_up(*options)
    measured(sys.executable, "-c", FIT_AND_LABEL, large_store(WARM_UP_ROWS), k, limit)
    read = statistics.median(plain_read(path) for _ in range(reads))
    with connected(workers=2, memory=limit):
        planned = bigclust.run(path, k=k, dry_run=True)["memory"]
    print(f"{rows:,} x {LARGE_COLUMNS}, k = {k}, --memory {limit}. A plain read takes {read:.2f} s.")
    print(f"Predicted memory: {gb(planned['needed'] + planned['kept'])}.")
    table_head("job", "seconds", "plain reads", "target", "peak memory")
    seconds, size, _ = measured(sys.executable, "-c", FIT_AND_LABEL, path, k, limit)
    table_row("fit and labels", f"{seconds:.1f}", f"{seconds / read:.1f}", 6, gb(size))
    seconds, size, summary = command_run(path, *options)
    job = f"`bigclust run`, all indices ({summary['passes']:.0f} passes)"
    table_row(job, f"{seconds:.1f}", f"{seconds / read:.1f}", 15, gb(size))


def growth(rows=30_000_000, k=64, limit="1200MB"):
    """A tenth of the rows, then all. The client is a process of its own, and no cache holds the store."""
    paths, times = {count: large_store(count) for count in (rows // 10, rows)}, []
    table_head("rows", "seconds", "passes", "client's peak", "peak of all processes")
    with cluster([two_cores()], limit) as (client, processes):
        options = ["-k", k, "--scheduler", client.scheduler.address]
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


def nodes(rows=1 << 21, workers=64, small_block=1024):
    """The default job on many worker processes, and from it 10 billion rows on 100 nodes of 16 threads."""
    import many_workers

    many_workers.warm_up(store(CHUNK_ROWS))
    jobs = [(store(rows), 2), (store(2 * rows), 2), (store(rows), workers)]
    jobs.append((store(rows, chunk_rows=small_block), workers))
    print("CPU seconds. The serial share is that of the client and of single tasks, in those and the blocks.")
    titles = "in blocks", "single tasks", "client", "serial share", "scheduler", "tasks", "to the client"
    table_head("rows", "blocks", "workers", *titles)
    runs = []
    for job in jobs:
        runs.append(run := many_workers.measure(*job))
        serial = run.client + run.in_single_tasks()
        seconds = [f"{each:.1f}" for each in (run.in_blocks, run.in_single_tasks(), run.client)]
        share, scheduler = serial / (serial + run.in_blocks), run.submitting + run.scheduling
        rest = f"{share:.0%}", f"{scheduler:.1f}", f"{run.tasks:,}", f"{run.bytes_in / 1e6:.0f} MB"
        table_row(f"{run.rows:,}", f"{run.blocks:,}", run.workers, *seconds, *rest)
    rates = {"1 GB/s": 1e9, "no limit": np.inf}
    predictions = {name: many_workers.predict(*runs, rate) for name, rate in rates.items()}
    print(f"\nPredicted seconds, with {runs[1].passes:.1f} reads. The target is an efficiency of 80%.")
    table_head("a node reads", *predictions["no limit"], "efficiency")
    for name, parts in predictions.items():
        table_row(name, *(f"{each:.1f}" for each in parts.values()), f"{parts['ideal'] / parts['whole']:.0%}")


def time_left(rows=1 << 22, limit="1GB"):
    """The time left that a run shows, against the truth, from halfway on."""
    import time_left

    jobs = {
        "auto": (store, {}),
        "k-means, -k 2:20": (store, {"k": "2:20"}),
        "auto on a CSV": (lambda count: csv_file(count // 4), {}),
        "Ward, -k 12": (store, {"method": "ward", "k": 12}),
    }
    print("Seconds left as shown, and as they turned out. The target is an error of at most 30%.")
    table_head("run", "seconds", *(f"at {share:.0%}" for share in time_left.SHARES))
    for name, (data, options) in jobs.items():
        time_left.measure(data(CHUNK_ROWS), limit, **options)  # Kernels are compiled once.
        whole, pairs = time_left.measure(data(rows), limit, **options)
        cells = ["none" if a is None else f"{a:.1f}, {b:.1f} ({a / b - 1:+.0%})" for a, b in pairs]
        table_row(name, f"{whole:.0f}", *cells)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parts = parser.add_subparsers(required=True)
    for part in (memory, growth, workers, nodes, time_left):
        options = parts.add_parser(part.__name__.replace("_", "-"), help=part.__doc__)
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
