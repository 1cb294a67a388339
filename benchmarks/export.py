"""Time and peak memory of export to PostgreSQL, against COPY of the same rows from a file.

    python benchmarks/export.py                  # 10 million rows of 32 columns
    python benchmarks/export.py --rows 1000000

It starts a server of its own on loopback. Every timing runs in a fresh process, after its imports. COPY
gets the rows ready-made, as CSV and in PostgreSQL's binary format, and the ratio is to the faster of them.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

import bigclust
from bigclust import export
from bigclust.data.database import Database
from bigclust.runs.finished_run import FinishedRun

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/databases"))
from postgres_server import running_postgres

COLUMNS, RESULTS = 32, 5  # the id, cluster, distance, novelty and unfamiliar
BATCH = 100_000


def make_run(rows, folder):
    """Two features, and kept columns of measurements."""
    random, kept = np.random.default_rng(0), [f"kept{at}" for at in range(COLUMNS - RESULTS)]

    def batch(start):
        ids = np.arange(start, min(start + BATCH, rows))
        columns = {name: random.normal(size=len(ids)) for name in ["x", "y", *kept]}
        return pa.record_batch({"id": ids, **columns, "x": columns["x"] + 9 * (ids % 4)})

    stream = pa.RecordBatchReader.from_batches(batch(0).schema, map(batch, range(0, rows, BATCH)))
    bigclust.run(stream, f"{folder}/run", 4, id="id", by=kept, indices="davies_bouldin")


def psql(url, *statements):
    commands = [word for each in statements for word in ("-c", each)]
    subprocess.run(["psql", "-qX", "-v", "ON_ERROR_STOP=1", Database.at(url).address, *commands], check=True)


def copy_from(url, folder, form):
    load = f"\\copy results FROM '{folder}/{form}' (FORMAT {form})"
    psql(url, "BEGIN", "TRUNCATE results", load, "COMMIT")


JOBS = {
    "COPY, binary": lambda url, folder: copy_from(url, folder, "binary"),
    "COPY, CSV": lambda url, folder: copy_from(url, folder, "csv"),
    "export": lambda url, folder: export(f"{folder}/run", url, table="results", overwrite=True),
}


def measure(job, url, folder):
    start = time.perf_counter()
    JOBS[job](url, folder)
    print(json.dumps([time.perf_counter() - start, peak_mib()]))


def peak_mib():
    """The kernel's ru_maxrss would start from that of the parent."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def compare(rows, repeats):
    with running_postgres() as server, tempfile.TemporaryDirectory() as folder:
        url, results = f"{server}/postgres", {job: [] for job in JOBS}
        make_run(rows, folder)
        assert len(FinishedRun.open(f"{folder}/run").columns.names) == COLUMNS
        assert JOBS["export"](url, folder) == rows
        psql(url, *(f"\\copy results TO '{folder}/{form}' (FORMAT {form})" for form in ("binary", "csv")))
        for _ in range(repeats):
            for job in JOBS:
                psql(url, "CHECKPOINT")
                command = [sys.executable, __file__, "--job", job, "--folder", folder]
                results[job].append(json.loads(subprocess.check_output(command, input=url, text=True)))
    medians = {job: statistics.median(seconds for seconds, _ in runs) for job, runs in results.items()}
    for job, seconds in medians.items():
        print(f"{job:14}{seconds:7.2f} s")
    ratio = medians.pop("export") / min(medians.values())
    memory = max(memory for _, memory in results["export"])
    print(f"Ratio {ratio:.2f} in {memory:.0f} MiB; the target is at most 1.5, under 1 GB.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--job", choices=JOBS, help=argparse.SUPPRESS)
    parser.add_argument("--folder", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.job:
        measure(given.job, sys.stdin.read(), given.folder)
    else:
        compare(given.rows, given.repeats)
