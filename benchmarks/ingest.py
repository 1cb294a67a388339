"""Time and peak memory of ingest, against the reader alone plus writing the array alone.

    python benchmarks/ingest.py csv        # 2 GB: an id, a class, a date and 32 numeric columns
    python benchmarks/ingest.py parquet    # 4 GB in 8 files: an id, a class, 8 scalars and 256-d embeddings
    python benchmarks/ingest.py append     # 1,000 small files: their first ingest, and appending them again

Every timing runs in a fresh process, after its imports, with the source in the page cache.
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

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import zarr

from bigclust.data.feature_store import FeatureStore
from bigclust.data.files import sync_all
from bigclust.ingest.pipeline import ingest

GIGABYTES = {"csv": 2, "parquet": 4}
BATCH = 100_000


def batch_of(kind, number):
    random = np.random.default_rng(number)
    columns = {
        "id": [f"D{row:09}" for row in range(number * BATCH, (number + 1) * BATCH)],
        "class": random.choice(["", "scratch", "dent", "pit"], BATCH),
    }
    if kind == "csv":
        columns["seen"] = np.datetime64("2024-01-01") + random.integers(365, size=BATCH)
        return pa.table(columns | {f"x{at}": random.normal(size=BATCH).round(6) for at in range(32)})
    columns |= {f"x{at}": random.standard_normal(BATCH, "f4") for at in range(8)}
    embedding = pa.FixedSizeListArray.from_arrays(random.standard_normal(BATCH * 256, "f4"), 256)
    return pa.table(columns | {"embedding": embedding.cast(pa.list_(pa.float32()))})


def generate(kind, source, size):
    if kind == "csv":
        with source.open("wb") as file:
            number = 0
            while file.tell() < size:
                options = pyarrow.csv.WriteOptions(include_header=not number, quoting_style="none")
                pyarrow.csv.write_csv(batch_of(kind, number), file, options)
                number += 1
        return
    source.mkdir()
    batches = int(np.ceil(size / 8 / (BATCH * 264 * 4)))
    for part in range(8):
        # One row group a file, as pandas writes them: the hard case for memory.
        table = pa.concat_tables(batch_of(kind, part * batches + at) for at in range(batches))
        pq.write_table(table, source / f"part-{part}.parquet")


def read_with_arrow(kind, source):
    if kind == "csv":
        return sum(map(len, pyarrow.csv.open_csv(source)))
    files = (pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) for path in source.iterdir())
    return sum(len(batch) for file in files for batch in file.iter_batches(4096))


def read_with_duckdb(kind, source):
    import duckdb

    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    table = database.read_csv(source) if kind == "csv" else database.read_parquet(f"{source}/*.parquet")
    return sum(map(len, table.to_arrow_reader(16_384)))


def write_alone(like, out):
    """The `features` array only, chunk by chunk from memory: ingest also writes the ids and other text."""
    array = zarr.create_array(out, **like, compressors=[zarr.codecs.Crc32cCodec()])
    chunk = np.random.default_rng(0).random(array.chunks, array.dtype)
    for start in range(0, array.shape[0], len(chunk)):
        array[start : start + len(chunk)] = chunk[: array.shape[0] - start]
    sync_all(str(out))


def append_again(folder):
    """Files that were touched must be read, and their rows recognised."""
    rows, paths = batch_of("csv", 0), [folder / f"day-{number}.csv" for number in range(1000)]
    for number, path in enumerate(paths):
        pyarrow.csv.write_csv(rows[100 * number : 100 * (number + 1)], path)
    for name in "first ingest", "again, unchanged", "again, all touched":
        for path in paths if "touched" in name else ():
            path.touch()
        start, cpu = time.perf_counter(), time.process_time()
        store = ingest(folder / "day-*.csv", folder / "days.zarr", id="id", truth="class", append=True)
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
        print(f"{name:20} {seconds:6.2f} s {cpu:6.2f} CPU s {store.rows:,} rows")


def measure(job, kind, folder):
    source, out, shape = folder / kind, folder / "out.zarr", folder / f"{kind}.json"
    if job == "generate":
        return generate(kind, source, GIGABYTES[kind] * 1e9)
    import pandas  # noqa: F401 (Arrow imports it on first use)

    if job == "duckdb":
        import duckdb  # noqa: F401
    start = time.perf_counter()
    if job == "ingest":
        ingest(source, out, id="id", truth="class")
    elif job == "write":
        write_alone(json.loads(shape.read_text()), out)
    else:
        {"arrow": read_with_arrow, "duckdb": read_with_duckdb}[job](kind, source)
    seconds = time.perf_counter() - start
    if job == "ingest":
        array = FeatureStore.open(out).features
        shape.write_text(
            json.dumps({"shape": array.shape, "chunks": array.chunks, "dtype": array.dtype.name})
        )
    shutil.rmtree(out, ignore_errors=True)
    print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024]))


def compare(kind, folder, repeats, readers):
    def run(job):
        command = [sys.executable, __file__, kind, "--folder", folder, "--job", job]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout

    if not (folder / kind).exists():
        run("generate")
    runs = {job: [] for job in ["ingest", "write", *readers]}
    for _ in range(repeats):
        for job, results in runs.items():
            results.append(json.loads(run(job)))
    seconds = {job: statistics.median(result[0] for result in results) for job, results in runs.items()}
    for job, results in runs.items():
        print(f"{job:7} {seconds[job]:6.1f} s {max(result[1] for result in results):6.0f} MiB")
    for reader in readers:
        print(f"ingest / ({reader} + write) = {seconds['ingest'] / (seconds[reader] + seconds['write']):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kind", choices=[*GIGABYTES, "append"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--readers", nargs="+", choices=["arrow", "duckdb"], default=["arrow", "duckdb"])
    parser.add_argument("--folder", type=Path, help="keep the generated source here, for another run")
    parser.add_argument("--job", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.job:
        measure(arguments.job, arguments.kind, arguments.folder)
    elif arguments.kind == "append":
        with tempfile.TemporaryDirectory() as scratch:
            append_again(Path(scratch))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            compare(arguments.kind, arguments.folder or Path(scratch), arguments.repeats, arguments.readers)
