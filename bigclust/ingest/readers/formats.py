"""Every format, declared once: how it is recognised, which options it takes, and its reader."""

import csv
import os
import re
import struct
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pyarrow as pa

from bigclust.data.database import Database
from bigclust.data.feature_store import FeatureStore, is_feature_store
from bigclust.data.locations import is_remote, public_name, reaching
from bigclust.data.source import NpyFile, absolute, is_path
from bigclust.data.zarr_source import is_lone_array, open_node
from bigclust.errors import InputError
from bigclust.ingest.readers import arrow_files, dataframes, parquet, sql
from bigclust.ingest.readers.arrays import containers
from bigclust.ingest.readers.feature_store import open_store
from bigclust.ingest.readers.nested import with_plain_columns
from bigclust.ingest.readers.table import ReadOptions, Table
from bigclust.ingest.readers.text import delimited, klarf, workbook
from bigclust.ingest.sources.discovery import Source, name_of
from bigclust.ingest.sources.files import PARQUET_SUFFIXES, File, is_delta, is_zarr


@dataclass(frozen=True)
class Format:
    read: Callable[[Any, ReadOptions], Table]
    options: tuple[str, ...] = ()  # those of FileFormat that it has a use for
    start: bytes = rb"(?!)"  # a pattern for the first bytes of its files
    suffixes: tuple[str, ...] = ()  # which stand in where the first bytes tell nothing, as in a damaged file


def _unread(name: str, start: bytes, remedy: str = "Export the table to CSV or Parquet") -> Format:
    def refuse(file: File, _: ReadOptions) -> Table:
        raise InputError(f"{file} is {name}, which bigclust does not read. {remedy}.")

    return Format(refuse, start=start)


_DAMAGE = (OSError, EOFError, ValueError, pa.ArrowException, csv.Error, struct.error, BadZipFile, zlib.error)
_UNPACK = "Unpack it, and name the table inside"
_SAVE_SPARSE = "Load it, and save it with scipy.sparse.save_npz"

_TEXT = Format(delimited.read, ("header", "decimal", "encoding"))
_WORKBOOK = Format(workbook.read, ("key", "header"), rb"PK|\xd0\xcf")
_DATABASE = Format(sql.read, ("table", "query"), rb"SQLite format 3\0|.{8}DUCK.{0,3}\0")
_ZARR_ARRAY = Format(containers.read_zarr, containers.ZARR_OPTIONS)
_ZARR_GROUP = Format(containers.read_zarr, (*_ZARR_ARRAY.options, "key"))
_ARRAY = Format(containers.read_array)

# Many formats are zip archives or compound files inside, so these need both their suffix and their start.
_ARCHIVES = dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), _WORKBOOK)
_ARCHIVES[".npz"] = Format(containers.read_npz, ("key",), rb"PK")

_FILES = (
    Format(parquet.read_parquet, (), rb"PAR1(?![ -~\t\r\n])", PARQUET_SUFFIXES),
    Format(arrow_files.read, (), rb"ARROW1|\xff\xff\xff\xff", (".arrow", ".arrows", ".feather")),
    Format(containers.read_npy, (), rb"\x93NUMPY", (".npy",)),
    Format(containers.read_hdf5, ("key",), rb"\x89HDF", (".h5", ".hdf5")),
    Format(containers.read_netcdf3, ("key",), rb"CDF[\x01\x02]"),
    Format(klarf.read, ("encoding",), rb"(\xef\xbb\xbf)?\s*(FileVersion\s+\d|Record\s+FileRecord)"),
    _DATABASE,
    _unread("a MATLAB file", rb"MATLAB \d\.\d MAT-file", "Save it with writetable or parquetwrite"),
    _unread("a zip archive", rb"PK\x03\x04", f"{_UNPACK} or, if it is a workbook, give it its suffix"),
    _unread("an archive", rb"7z\xbc\xaf|Rar!\x1a|\xfd7zXZ|.{257}ustar *\0", _UNPACK),
    _unread("a Python pickle", rb"\x80[\x02-\x05]", "If you trust it, load it and save it as Parquet"),
    _unread("JSON", rb'(\xef\xbb\xbf)?\s*((\[\s*)?\{\s*"|\[\s*\[)'),
    _unread("a Matrix Market file", rb"%%MatrixMarket", _SAVE_SPARSE),
    _unread("a LIBSVM file", rb"(#[^\n]*\n)*[-+\d.,]+( qid:\d+)?( [1-9]?\d+:[-+\d.e]+){3}\s", _SAVE_SPARSE),
    _unread("XML or HTML", rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)"),
    _unread("a PDF", rb"%PDF-"),
    _unread("an Access database", rb".{4}Standard (Jet|ACE) DB"),
    _unread("an old or encrypted Office file", rb"\xd0\xcf\x11\xe0"),
    _unread("an R data file", rb"RD[XA][23]\n|X\n\0\0\0"),
    _unread("an SPSS, Stata or SAS file", rb"\$FL[23]|<stata_dta>|\0{12}\xc2\xea\x81\x60"),
    _unread("an Avro or ORC file", rb"Obj\x01|ORC[\0-\x08\x0a\x0e-\x1f]"),
    _unread("an HDF4 or CDF-5 file", rb"\x0e\x03\x13\x01|CDF\x05", "Convert it to HDF5 or NetCDF-4"),
    _unread("a Feather 1 file", rb"FEA1[^ -~]"),
    _unread("a TDMS file", rb"TDSm"),
    _unread("a PostgreSQL dump", rb"PGDMP", "Restore it, and give the database's URL"),
    _unread("a Git LFS pointer", rb"version https://git-lfs", "Fetch the file with `git lfs pull`"),
)


def recognise(source: Any) -> tuple[Format, Any]:
    """The format of one of the sources that `expand` gives, and what its reader takes."""
    if not is_path(source):
        return _format_of_object(source), source
    if database := Database.at(source):
        return _DATABASE, database
    if is_zarr(source):
        if is_feature_store(source):
            return Format(lambda store, _: open_store(store)), FeatureStore.open(source)
        node = open_node(absolute(source))
        return _format_of_object(node), node
    if is_delta(source):
        return Format(parquet.read_delta), source
    file = File(source)
    if isinstance(source, Path) and not source.is_file():
        raise InputError(f"{file} is a pipe or a device, which can be read only once. Save it to a file.")
    suffix = file.path.suffix.lower()
    candidates = (_ARCHIVES[suffix], *_FILES) if suffix in _ARCHIVES else _FILES
    by_start = (each for each in candidates if re.match(each.start, file.start, re.DOTALL))
    by_suffix = (each for each in _FILES if suffix in each.suffixes)
    return next(by_start, None) or next(by_suffix, _TEXT), file


def _format_of_object(source: Any) -> Format:
    if hasattr(source, "store_path"):
        return _ZARR_GROUP if hasattr(source, "members") else _ZARR_ARRAY
    if hasattr(source, "iloc") or hasattr(source, "to_dask_array"):
        return Format(dataframes.read_dask if hasattr(source, "to_dask_array") else dataframes.read_pandas)
    if hasattr(source, "dims") and hasattr(source, "coords"):
        return Format(containers.read_xarray) if hasattr(source, "data_vars") else _ARRAY
    if hasattr(type(source), "__arrow_c_stream__"):
        return Format(dataframes.read_stream)
    if hasattr(source, "shape"):
        return _ARRAY
    remedy = "Collect it first" if hasattr(source, "collect") else "Give a path, a DataFrame or an array"
    raise InputError(f"Cannot ingest the {type(source).__name__}. {remedy}.")


def refuse_idle_options(sources: Iterable[Source], given: set[str]) -> None:
    """Refuse an option of `FileFormat` that none of these sources, as `expand` gives them, has a use for."""
    for source in sources:
        with _blaming(source):
            given = given.difference(recognise(source)[0].options)
    ReadOptions.refuse(given, name_of(source))


def is_matrix(data: Any) -> bool:
    """Whether this is a bare array, which `open_features` reads where it lies."""
    if not is_path(data):
        is_array = hasattr(data, "dtype") and recognise(data)[0] in (_ARRAY, _ZARR_ARRAY)
        return is_array and not hasattr(data, "tocsr") and not getattr(data.dtype, "names", None)
    name = os.fspath(data)
    if is_remote(name):
        return not Database.at(name) and is_zarr(name) and is_lone_array(name)
    path = Path(absolute(name))
    if path.suffix.lower() == ".npy":
        return path.is_file() and not NpyFile.at(path).dtype.names
    return is_zarr(path) and is_lone_array(str(path))


def open_table(source: Source, options: ReadOptions) -> Table:
    """Read the first rows of one of the sources that `expand` gives."""
    with _blaming(source):
        form, opened = recognise(source)
        table = with_plain_columns(form.read(opened, options), options.expected)

    def batches(numbers: Collection[int], _: object = opened) -> Iterator[pa.RecordBatch]:
        """Holds on to what was opened, since a file's temporary copy lasts only as long."""
        with _blaming(source):
            yield from table.batches(numbers)

    return replace(table, batches=batches)


@contextmanager
def _blaming(source: Source) -> Iterator[None]:
    """What the libraries raise for a damaged file, as an error that names the file."""
    with reaching(str(source) if is_path(source) else ""):
        try:
            yield
        except (InputError, MemoryError):
            raise
        except _DAMAGE as error:
            cause = public_name(str(error)).rstrip(".")
            raise InputError(
                f"Cannot read {name_of(source)}: {cause}. Check that it is whole, or export it again."
            ) from None
