"""From what users name (files, folders, globs, objects in memory) to the reader of each."""

from __future__ import annotations

import codecs
import csv
import glob
import os
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from bigclust.data.feature_store import FeatureStore, is_feature_store
from bigclust.data.locations import public_name
from bigclust.data.source import absolute, is_path
from bigclust.data.zarr_source import is_lone_array
from bigclust.errors import InputError
from bigclust.ingest.readers import arrays
from bigclust.ingest.readers.columnar import open_frame, open_parquet
from bigclust.ingest.readers.delimited import open_delimited
from bigclust.ingest.table import ReadOptions, Table

Source = Any  # a path, a DataFrame or an array

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}


def expand(sources: Source | list[Source]) -> list[Source]:
    """One entry for each file. Those of a folder or glob come in natural order: part-2 before part-10."""
    found: list[Source] = []
    for source in sources if isinstance(sources, list | tuple) else [sources]:
        if not isinstance(source, str | os.PathLike) or "://" in str(source):
            found.append(source)
            continue
        name = os.fspath(Path(source).expanduser())
        matches = [name] if Path(name).exists() else glob.glob(name, recursive=True)  # noqa: PTH207
        if not matches:
            raise InputError(f"There is no file {name}. Check the path.")
        for path in sorted(map(Path, matches), key=_natural):
            found += _parquet_files(path) if path.is_dir() and not _is_zarr(path) else [path]
    if not found:
        raise InputError("There is nothing to ingest. Give at least one source.")
    files = [source.resolve() for source in found if isinstance(source, Path)]
    if len(set(files)) < len(files):
        twice = next(file for file in files if files.count(file) > 1)
        raise InputError(f"{twice} is among the sources twice. Name it once.")
    return found


def options_of(source: Source) -> set[str]:
    """The options of `FileFormat` that this source, one of those that `expand` gives, has a use for."""
    if not is_path(source):
        return {"allow_absent_chunks"} if hasattr(source, "store_path") else set()
    if "://" not in str(source) and not Path(source).is_dir():
        return {"header", "decimal", "encoding", "key"}
    return {"allow_absent_chunks", "key"}


def is_matrix(data: Any) -> bool:
    """Whether this is a bare matrix that `open_features` can read where it lies."""
    if not is_path(data):
        is_table = hasattr(data, "columns") or hasattr(data, "__arrow_c_stream__")
        return not is_table and hasattr(data, "shape") and not data.dtype.names
    return os.fspath(data).lower().endswith(".npy") or is_lone_array(absolute(data))


def open_table(source: Source, reading: ReadOptions) -> Table:
    try:
        codecs.lookup(reading.encoding)
    except LookupError:
        raise InputError(f"--encoding {reading.encoding!r} is unknown. Try utf-8 or cp1252.") from None
    label = str(source) if isinstance(source, str | Path) else f"the {type(source).__name__}"
    with _blaming(label):
        table = _open(source, label, reading)

    def batches(numbers: Collection[int]) -> Iterator[pa.RecordBatch]:
        with _blaming(label):
            yield from table.batches(numbers)

    # The name and the notes are stored, and a URL may hold a password.
    notes = list(map(public_name, table.notes))
    return replace(table, name=public_name(table.name), notes=notes, batches=batches)


def _open(source: Source, label: str, reading: ReadOptions) -> Table:
    def without_key(table: Table) -> Table:
        if reading.key:
            raise InputError(f"--key chooses a sheet, an array or a group, and {label} has none. Omit it.")
        return table

    if hasattr(source, "iloc"):
        return without_key(open_frame(source if source.ndim == 2 else source.to_frame()))
    if not isinstance(source, str | Path):
        if not hasattr(source, "shape"):
            raise InputError(f"Cannot ingest {label}. Give a path, a DataFrame or an array.")
        return without_key(arrays.open_array("the array", source, reading.allow_absent_chunks))
    if isinstance(source, str) or source.is_dir():
        if is_feature_store(source):
            return without_key(arrays.open_store(FeatureStore.open(source)))
        return arrays.open_zarr(label, reading.key, reading.allow_absent_chunks)
    if not source.is_file():
        raise InputError(f"{label} is a pipe or a device, which can be read only once. Save it to a file.")
    with source.open("rb") as file:
        magic = file.read(4)
    if source.suffix.lower() in _WORKBOOKS and magic.startswith((b"PK", b"\xd0\xcf")):
        from bigclust.ingest.readers.spreadsheet import open_spreadsheet

        return open_spreadsheet(source, reading)
    if magic == b"\x89HDF" or source.suffix.lower() in (".h5", ".hdf5"):
        return arrays.open_hdf5(source, reading.key)
    if magic == b"PK\3\4":
        if source.suffix.lower() != ".npz":
            raise InputError(f"{label} is a zip archive. Unpack it, and name the table inside.")
        return arrays.open_npz(source, reading.key)
    if magic == b"\x93NUM":
        return without_key(arrays.open_array(label, np.load(source, mmap_mode="r")))
    if magic == b"PAR1":
        return without_key(open_parquet(source))
    return without_key(open_delimited(source, reading, gzipped=magic.startswith(b"\x1f\x8b")))


@contextmanager
def _blaming(source: str) -> Iterator[None]:
    """What the readers raise for a damaged file, as an error that names the file."""
    try:
        yield
    except InputError:
        raise
    except (OSError, EOFError, ValueError, csv.Error, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"Cannot read {source}: {error}. Check that it is whole, or export it again."
        ) from error


def _is_zarr(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def _parquet_files(folder: Path) -> list[Path]:
    def is_data(path: Path) -> bool:
        hidden = any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
        return path.is_file() and not hidden and path.suffix.lower() in (".parquet", ".parq", ".pq", "")

    if files := sorted(filter(is_data, folder.rglob("*")), key=_natural):
        return files
    raise InputError(f"{folder} holds no Parquet files. For other files give a glob, like '{folder}/*.csv'.")


def _natural(path: Path) -> list[int | str]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", str(path)))]
