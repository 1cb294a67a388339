"""Time and peak memory of ingest, beside a plain read and other tools that copy the same rows.

    python benchmarks/ingest.py csv        # an id, a class, a date and 32 numeric columns
    python benchmarks/ingest.py parquet    # an id, a class, 8 scalars and an embedding of 256, in 4 files
    python benchmarks/ingest.py files      # the columns of csv, in 1,000 files of 100 rows
    python benchmarks/ingest.py append     # 100,000 rows, half of them new, into the store of csv

Every timing runs in a process of its own, after its imports, with the source in the page cache. Whatever
is written is synced to the disk. The sources are kept in benchmarks/data.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import duckdb
import numpy as np
import pandas  # noqa: F401 (Arrow imports it on first use)
import polars
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from datasets import CACHE
from timing import in_turns, table_head, table_row, timed

from bigclust.data.files import sync_all
from bigclust.ingest.pipeline import ingest

BATCH = 100_000
CSV_BATCHES, PARQUET_FILES = 20, 4


def scalars(number):
    random = np.random.default_rng(number)
    columns = {
        "id": [f"D{row:09}" for row in range(number * BATCH, (number + 1) * BATCH)],
        "class": random.choice(["", "scratch", "dent", "pit"], BATCH),
        "seen": np.datetime64("2024-01-01") + random.integers(365, size=BATCH),
    }
    return pa.table(columns | {f"x{at}": random.normal(size=BATCH).round(6) for at in range(32)})


def embeddings(number):
    random, table = np.random.default_rng(number), scalars(number).select(["id", "class"])
    for at in range(8):
        table = table.append_column(f"x{at}", [random.standard_normal(BATCH, "f4")])
    embedding = pa.FixedSizeListArray.from_arrays(random.standard_normal(BATCH * 256, "f4"), 256)
    return table.append_column("embedding", embedding.cast(pa.list_(pa.float32())))


def write_csv(table, path):
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))


def generate(kind, folder):
    if kind == "csv":
        write_csv(pa.concat_tables(map(scalars, range(CSV_BATCHES))), folder / "all.csv")
    elif kind == "append":
        both = pa.concat_tables([scalars(CSV_BATCHES - 1), scalars(CSV_BATCHES)])
        write_csv(both[BATCH // 2 :][:BATCH], folder / "today.csv")
    elif kind == "files":
        rows = scalars(0)
        for number in range(1000):
            write_csv(rows[100 * number :][:100], folder / f"hour-{number}.csv")
    else:
        for part in range(PARQUET_FILES):  # One row group a file, as pandas writes them: hard on memory.
            table = pa.concat_tables([embeddings(2 * part), embeddings(2 * part + 1)])
            pq.write_table(table, folder / f"part-{part}.parquet")


def source_of(kind):
    if not (folder := CACHE / f"ingest_{kind}").exists():
        (unfinished := folder.with_suffix(".partial")).mkdir(parents=True, exist_ok=True)
        timed(lambda: generate(kind, unfinished), lambda: None)  # Its memory must not count later.
        unfinished.rename(folder)
    return folder / ("*.parquet" if kind == "parquet" else "*.csv")


def read_alone(source):
    def batches(path):
        if path.suffix == ".csv":
            return pyarrow.csv.open_csv(path)
        return pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False).iter_batches(4096)

    return sum(len(batch) for path in source.parent.iterdir() for batch in batches(path))


def with_polars(source, out):
    rows = polars.scan_csv(source, try_parse_dates=True) if source.suffix == ".csv" else None
    (polars.scan_parquet(source) if rows is None else rows).sink_ipc(out, compression=None)
    sync_all(str(out))


def with_duckdb(out, statement):
    with duckdb.connect(out, config={"autoinstall_known_extensions": False}) as database:
        database.execute(statement)


def copying(kind, scratch):
    source, out = source_of(kind), scratch / "out" / "rows"
    jobs = {
        "bigclust": lambda: ingest(source, out, id="id", truth="class").rows,
        "Arrow, reading alone": lambda: read_alone(source),
        "Polars, to an Arrow file": lambda: with_polars(source, out),
        "DuckDB, to a table": lambda: with_duckdb(out, f"CREATE TABLE defects AS FROM '{source}'"),
    }

    def clear():
        shutil.rmtree(out.parent, ignore_errors=True)
        out.parent.mkdir()

    return jobs, clear


def appending(kind, scratch):
    old, new, before, out = source_of("csv"), source_of(kind), scratch / "before", scratch / "out"
    before.mkdir()
    timed(lambda: ingest(old, before / "zarr", id="id", truth="class"), lambda: None)
    timed(lambda: with_duckdb(before / "db", f"CREATE TABLE defects AS FROM '{old}'"), lambda: None)
    add_new_ids = f"INSERT INTO defects FROM '{new}' ANTI JOIN defects USING (id)"
    jobs = {
        "bigclust": lambda: ingest(new, out / "zarr", append=True).rows,
        "Arrow, reading alone": lambda: read_alone(new),
        "DuckDB, to a table": lambda: with_duckdb(out / "db", add_new_ids),
    }

    def restore():
        shutil.rmtree(out, ignore_errors=True)
        sync_all(str(shutil.copytree(before, out)))

    return jobs, restore


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kind", choices=["csv", "parquet", "files", "append"])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        jobs, before = (appending if arguments.kind == "append" else copying)(arguments.kind, Path(folder))
        results = in_turns(jobs, arguments.repeats, before)
    table_head(f"{arguments.kind}: {results['bigclust'][2]:,} rows", "Seconds", "Peak MiB")
    for name, (seconds, peak, _) in results.items():
        table_row(name, f"{seconds:.2f}", f"{peak:.0f}")
