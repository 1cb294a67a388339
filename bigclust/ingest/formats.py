"""Every format, declared once: how it is recognised, which options it takes, and its reader."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bigclust.data.database import Database
from bigclust.data.feature_store import FeatureStore, is_feature_store
from bigclust.data.source import absolute, is_path
from bigclust.data.zarr_source import open_node
from bigclust.errors import InputError
from bigclust.ingest.places import PARQUET_SUFFIXES, File, is_delta, is_zarr
from bigclust.ingest.readers import (
    arrow_files,
    columnar,
    containers,
    delimited,
    frames,
    klarf,
    spreadsheet,
    sql,
)
from bigclust.ingest.stored import open_store
from bigclust.ingest.table import ReadOptions, Table


@dataclass(frozen=True)
class Format:
    name: str
    read: Callable[[Any, ReadOptions], Table]
    options: tuple[str, ...] = ()  # those of FileFormat that it has a use for
    start: bytes = rb"(?!)"  # a pattern for the first bytes of its files
    suffixes: tuple[str, ...] = ()  # which stand in where the first bytes tell nothing, as in a damaged file


def _unread(name: str, start: bytes, remedy: str = "Export the table to CSV or Parquet") -> Format:
    def refuse(file: File, _: ReadOptions) -> Table:
        raise InputError(f"{file} is {name}, which bigclust does not read. {remedy}.")

    return Format(name, refuse, start=start)


_UNPACK = "Unpack it, and name the table inside"
_SAVE_SPARSE = "Load it, and save it with scipy.sparse.save_npz"
_ZARR_OPTIONS = ("key", "allow_absent_chunks")

TEXT = Format("delimited text", delimited.read, ("header", "decimal", "encoding"))
WORKBOOK = Format("a workbook", spreadsheet.read, ("key", "header"), rb"PK|\xd0\xcf")
NPZ = Format("NumPy arrays", containers.read_npz, ("key",), rb"PK")
DATABASE = Format("a database", sql.read, ("table", "query"))
DELTA = Format("a Delta table", columnar.read_delta)
STORE = Format("a feature store", lambda place, _: open_store(FeatureStore.open(place)))
ZARR_GROUP = Format("a Zarr group", containers.read_zarr, _ZARR_OPTIONS)
ZARR_ARRAY = Format("a Zarr array", containers.read_zarr, _ZARR_OPTIONS[1:])
DATAFRAME = Format("a DataFrame", frames.read_pandas)
DASK_DATAFRAME = Format("a Dask DataFrame", frames.read_dask)
ARROW_STREAM = Format("an Arrow stream", frames.read_stream)
XARRAY = Format("an xarray Dataset", containers.read_xarray)
ARRAY = Format("an array", containers.read_array)

# Many formats are zip archives or compound files inside, so these need both their suffix and their start.
_ARCHIVES = {".npz": NPZ, **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), WORKBOOK)}

_FILES = (
    Format("Parquet", columnar.read_parquet, (), rb"PAR1(?![ -~\t\r\n])", PARQUET_SUFFIXES),
    Format("Arrow", arrow_files.read, (), rb"ARROW1|\xff\xff\xff\xff", (".arrow", ".arrows", ".feather")),
    Format("a NumPy array", containers.read_npy, (), rb"\x93NUMPY", (".npy",)),
    Format("HDF5", containers.read_hdf5, ("key",), rb"\x89HDF", (".h5", ".hdf5")),
    Format("classic NetCDF", containers.read_netcdf3, ("key",), rb"CDF[\x01\x02]"),
    Format("KLARF", klarf.read, ("encoding",), rb"(\xef\xbb\xbf)?\s*(FileVersion\s+\d|Record\s+FileRecord)"),
    Format("a database's file", sql.read, DATABASE.options, rb"SQLite format 3\0|.{8}DUCK.{0,3}\0"),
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
        return DATABASE, database
    if is_zarr(source):
        if is_feature_store(source):
            return STORE, source
        node = open_node(absolute(source))
        return _format_of_object(node), node
    if is_delta(source):
        return DELTA, source
    file = File(source)
    if isinstance(source, Path) and not source.is_file():
        raise InputError(f"{file} is a pipe or a device, which can be read only once. Save it to a file.")
    suffix = file.path.suffix.lower()
    candidates = (_ARCHIVES[suffix], *_FILES) if suffix in _ARCHIVES else _FILES
    by_start = (each for each in candidates if re.match(each.start, file.start, re.DOTALL))
    by_suffix = (each for each in _FILES if suffix in each.suffixes)
    return next(by_start, None) or next(by_suffix, TEXT), file


def _format_of_object(source: Any) -> Format:
    if hasattr(source, "store_path"):
        return ZARR_GROUP if hasattr(source, "members") else ZARR_ARRAY
    if hasattr(source, "iloc") or hasattr(source, "to_dask_array"):
        return DASK_DATAFRAME if hasattr(source, "to_dask_array") else DATAFRAME
    if hasattr(source, "dims") and hasattr(source, "coords"):
        return XARRAY if hasattr(source, "data_vars") else ARRAY
    if hasattr(type(source), "__arrow_c_stream__"):
        return ARROW_STREAM
    if hasattr(source, "shape"):
        return ARRAY
    remedy = "Collect it first" if hasattr(source, "collect") else "Give a path, a DataFrame or an array"
    raise InputError(f"Cannot ingest the {type(source).__name__}. {remedy}.")
