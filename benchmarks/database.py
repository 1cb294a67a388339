"""Time and peak memory of ingest from PostgreSQL, against its ADBC driver reading alone.

    python benchmarks/database.py                  # 10 million rows: a key and 32 floats
    python benchmarks/database.py --rows 1000000

It starts a server of its own on loopback. Every timing runs in a process of its own, after its imports.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from adbc_driver_postgresql import dbapi
from timing import in_turns

from bigclust.data.database import Database
from bigclust.ingest.pipeline import ingest

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/databases"))
from postgres_server import running_postgres

COLUMNS = 32


def read_alone(url):
    with dbapi.connect(Database.at(url).address) as connection, connection.cursor() as cursor:
        cursor.execute("SELECT * FROM defects")
        return sum(map(len, cursor.fetch_record_batch()))


def compare(rows, repeats):
    with running_postgres() as server, tempfile.TemporaryDirectory() as folder:
        url, columns = f"{server}/postgres", ", ".join(f"random() AS x{at}" for at in range(COLUMNS))
        with Database.at(url).transaction(write=True) as cursor:
            cursor.execute(
                f"CREATE UNLOGGED TABLE defects AS SELECT id, {columns} FROM generate_series(1, {rows}) id"
            )
            cursor.execute("ALTER TABLE defects ADD PRIMARY KEY (id)")
        read_alone(url)  # The first read of new rows also marks them as committed.
        store = Path(folder, "out.zarr")
        jobs = {"ADBC alone": lambda: read_alone(url), "ingest": lambda: ingest(url, store).rows}
        results = in_turns(jobs, repeats, lambda: shutil.rmtree(store, ignore_errors=True))
    for job, (seconds, peak, count) in results.items():
        assert count == rows
        print(f"{job:12}{seconds:7.2f} s {peak:6.0f} MiB")
    ratio = results["ingest"][0] / results["ADBC alone"][0]
    print(f"Ratio {ratio:.2f}; the target is at most 1.3, under 1 GB.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    compare(**vars(parser.parse_args()))
