"""Time and peak memory of ingest from PostgreSQL, against its ADBC driver reading alone.

    python benchmarks/database.py                  # 10 million rows: a key and 32 floats
    python benchmarks/database.py --rows 1000000

It starts a server of its own on loopback. Every timing runs in a fresh process, after its imports.
"""

import argparse
import json
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from adbc_driver_postgresql import dbapi

from bigclust.data.database import Database
from bigclust.ingest.pipeline import ingest

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/databases"))
from postgres_server import running_postgres

COLUMNS = 32


def read_alone(url, _):
    with dbapi.connect(Database.at(url).address) as connection, connection.cursor() as cursor:
        cursor.execute("SELECT * FROM defects")
        return sum(map(len, cursor.fetch_record_batch()))


JOBS = {"ADBC alone": read_alone, "ingest": lambda url, out: ingest(url, out).rows}


def measure(job, url):
    folder = tempfile.mkdtemp()
    start = time.perf_counter()
    rows = JOBS[job](url, f"{folder}/out.zarr")
    seconds = time.perf_counter() - start
    shutil.rmtree(folder)
    print(json.dumps([rows, seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024]))


def compare(rows, repeats):
    with running_postgres() as server:
        url, columns = f"{server}/postgres", ", ".join(f"random() AS x{at}" for at in range(COLUMNS))
        with Database.at(url).transaction(write=True) as cursor:
            cursor.execute(
                f"CREATE UNLOGGED TABLE defects AS SELECT id, {columns} FROM generate_series(1, {rows}) id"
            )
            cursor.execute("ALTER TABLE defects ADD PRIMARY KEY (id)")
        read_alone(url, None)  # The first read of new rows also marks them as committed.
        results = {job: [] for job in JOBS}
        for _ in range(repeats):
            for job in JOBS:
                command = [sys.executable, __file__, "--job", job]
                results[job].append(json.loads(subprocess.check_output(command, input=url, text=True)))
    medians = {job: statistics.median(seconds for _, seconds, _ in runs) for job, runs in results.items()}
    for job, runs in results.items():
        assert all(count == rows for count, _, _ in runs)
        print(f"{job:12}{medians[job]:7.2f} s {max(memory for *_, memory in runs):6.0f} MiB")
    print(f"Ratio {medians['ingest'] / medians['ADBC alone']:.2f}; the target is at most 1.3, under 1 GB.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--job", choices=JOBS, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.job:
        measure(given.job, sys.stdin.read())
    else:
        compare(given.rows, given.repeats)
