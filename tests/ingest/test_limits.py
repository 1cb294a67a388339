"""Reading stays under 1 GB, whatever the file. Each case runs with capped memory and CPU time."""

import gzip
import shutil
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import scipy.sparse
import zarr

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's limits")]

LARGE = (1 << 20, 144)  # 1.2 GB of floats
READ = """
import pathlib, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from bigclust.errors import InputError
from bigclust.ingest.readers.formats import open_table
from bigclust.ingest.readers.table import ReadOptions
try:
    print(sum(map(len, open_table(pathlib.Path(sys.argv[1]), ReadOptions()).batches(()))), "rows")
except InputError as error:
    print(error)
own = int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
print(max(own, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss))
"""


def far_cell(place):
    def write(path):
        book = openpyxl.Workbook()
        book.active.append([1.5, 2.5])
        book.active[place] = " "
        book.save(path)

    return write


def gigabyte_of(piece, start=b""):
    block = gzip.compress(piece * ((16 << 20) // len(piece)), 1)
    return lambda path: path.write_bytes(gzip.compress(start) + block * 64)


def large_npz(path):
    archive = zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with archive, archive.open("x.npy", "w", force_zip64=True) as member:
        header = {"descr": "<f8", "fortran_order": False, "shape": LARGE}
        np.lib.format.write_array_header_1_0(member, header)
        for _ in range(144):
            member.write(bytes(8 << 20))


def pictures(path):
    part = pa.table({"a": np.arange(500.0), "picture": [bytes(200_000)] * 500})
    with pq.ParquetWriter(path, part.schema) as writer:
        for _ in range(14):
            writer.write_table(part)


def zarr_chunk(**settings):
    return lambda path: zarr.create_array(path, shape=LARGE, chunks=LARGE, dtype="f8", **settings)


def zstd_chunk(path):
    zarr_chunk()(path)
    (path / "c/0").mkdir(parents=True)
    with pa.output_stream(path / "c/0/0", compression="zstd") as stream:
        for _ in range(LARGE[1]):
            stream.write(bytes(8 * LARGE[0]))


def hdf5_chunk(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", LARGE, "f8", chunks=LARGE, compression="gzip")


def arrow_batch(compression):
    batch = pa.table(dict.fromkeys(map(str, range(LARGE[1])), pa.array(np.zeros(LARGE[0]))))
    return lambda path: pyarrow.feather.write_feather(batch, path, compression, chunksize=LARGE[0])


def wide_parquet(path):
    column = pa.array(np.random.default_rng(0).random(280_000, "f4"))
    pq.write_table(pa.table(dict.fromkeys(map(str, range(384)), column)), path)


CASES = {
    "wide.parquet": (wide_parquet, "280000 rows"),
    "zstd_chunk.zarr": (zstd_chunk, "1048576 rows"),
    "gzip_chunk.zarr": (zarr_chunk(compressors=zarr.codecs.GzipCodec()), "1,208 MB in one piece"),
    "gzip_chunk.h5": (hdf5_chunk, "limit is 300 MB"),
    "plain_batch.arrow": (arrow_batch("uncompressed"), "1048576 rows"),
    "lz4_batch.arrow": (arrow_batch("lz4"), "1,208 MB in one piece"),
    "far_cell.xlsx": (far_cell("BZ1048576"), "limit is 10,000,000 cells"),
    "near_cell.xlsx": (far_cell("K1048576"), "limit is 10,000,000 cells"),
    "one_line.csv.gz": (gigabyte_of(b"0"), "line 1 is longer than the limit of 4,194,304"),
    "late_line.csv.gz": (
        gigabyte_of(b"0", b"a,b\n" + b"1.5,2\n" * 5000),
        "line 5,002 is longer than the limit",
    ),
    "open_quote.csv.gz": (gigabyte_of(b"1,2\n", b'a,b\n1.5,"2\n'), "quote"),
    "many_columns.csv.gz": (gigabyte_of(b"10," * 1_000_000 + b"\n"), "limit is 65,536"),
    "large.npz": (large_npz, "1048576 rows"),
    "sparse.npz": (
        lambda path: scipy.sparse.save_npz(path, scipy.sparse.eye_array(20_000).tocsr()),
        "20000 rows",
    ),
    "pictures.parquet": (pictures, "7000 rows"),
}


@pytest.mark.parametrize("name", CASES)
def test_a_file_is_read_or_refused_under_a_gigabyte(tmp_path, name):
    write, expected = CASES[name]
    write(tmp_path / name)
    done = subprocess.run(
        [sys.executable, "-c", READ, tmp_path / name], capture_output=True, text=True, check=True
    )
    shutil.rmtree(tmp_path)
    outcome, kilobytes = done.stdout.splitlines()
    assert expected in outcome
    assert int(kilobytes) < 1_000_000
