"""Time and peak memory of export to PostgreSQL, against COPY of the same rows from a file.

    python benchmarks/export.py                  # 10 million rows of 32 columns
    python benchmarks/export.py --rows 1000000

It starts a server of its own on loopback. Every timing runs in a process of its own, which has imported
bigclust but not yet the driver.
COPY gets the rows ready-made in PostgreSQL's binary format, which it loads fastest.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from timing import in_turns, timed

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
    assert len(FinishedRun.open(f"{folder}/run").columns.names) == COLUMNS


def psql(url, *statements):
    commands = [word for each in statements for word in ("-c", each)]
    subprocess.run(["psql", "-qX", "-v", "ON_ERROR_STOP=1", Database.at(url).address, *commands], check=True)


def copy_from(url, folder):
    load = f"\\copy results FROM '{folder}/rows' (FORMAT binary)"
    psql(url, "BEGIN", "TRUNCATE results", load, "COMMIT")


def compare(rows, repeats):
    with running_postgres() as server, tempfile.TemporaryDirectory() as folder:
        url = f"{server}/postgres"
        jobs = {
            "COPY": lambda: copy_from(url, folder),
            "export": lambda: export(f"{folder}/run", url, table="results", overwrite=True),
        }
        timed(jobs["export"], lambda: make_run(rows, folder))  # The parent stays small, and has no threads.
        psql(url, f"\\copy results TO '{folder}/rows' (FORMAT binary)")
        results = in_turns(jobs, repeats, lambda: psql(url, "CHECKPOINT"))
    for job, (seconds, _, _) in results.items():
        print(f"{job:14}{seconds:7.2f} s")
    seconds, peak, count = results.pop("export")
    assert count == rows
    ratio = seconds / results["COPY"][0]
    print(f"Ratio {ratio:.2f} in {peak:.0f} MiB; the target is at most 1.5, under 1 GB.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    compare(**vars(parser.parse_args()))
