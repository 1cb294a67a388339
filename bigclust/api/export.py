"""`bigclust export`: one line for each input row, in order, under the user's ids."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import zarr

from bigclust.api.export_options import ExportOptions
from bigclust.data.source import absolute
from bigclust.data.zarr_source import from_array
from bigclust.errors import InputError
from bigclust.options import takes
from bigclust.runs.folder import read_summary
from bigclust.runs.spreadsheets import spreadsheet_safe
from bigclust.runs.votes import Decisions

_ORDER = ("id", "cluster", "distance", "predicted_class", "confidence", "seriousness", "unfamiliar")
_INTERNAL = {"subcluster", "lot", "known_class"}
_BATCH_ROWS = 1 << 18


@takes(ExportOptions)
def export(options: ExportOptions) -> int:
    """Write a CSV or Parquet file, as the name of `out` says, and return the number of rows."""
    run, overwrite = options.run, options.overwrite
    n_rows, path = read_summary(run)["rows"], Path(options.out)
    writers = {".csv": pyarrow.csv.CSVWriter, ".parquet": pyarrow.parquet.ParquetWriter}
    if (suffix := path.suffix.lower()) not in writers:
        raise InputError(f"Cannot tell the format of {path}. End its name in .csv or .parquet.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another name, or pass --overwrite.")
    tables = _tables(
        zarr.open_group(f"{absolute(run)}/rows.zarr", mode="r"), n_rows, Decisions.load(absolute(run))
    )
    tables = map(spreadsheet_safe, tables) if suffix == ".csv" else tables
    path.parent.mkdir(parents=True, exist_ok=True)
    partial, first = path.with_name(f"{path.name}.partial"), next(tables)
    try:
        with writers[suffix](partial, first.schema) as writer:
            writer.write_table(first)
            for table in tables:
                writer.write_table(table)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    return n_rows


def _tables(group: zarr.Group, n_rows: int, decisions: Decisions | None) -> Iterator[pa.Table]:
    record: Any = group.attrs["bigclust_rows"]
    arrays = {name: from_array(array, allow_absent_chunks=False) for name, array in group.arrays()}
    present = {*arrays, *(decisions.of_rows(np.zeros(0, int)) if decisions else ())} - _INTERNAL
    names = [name for name in _ORDER if name in present] + sorted(present - set(_ORDER))
    id_name = f"{record['id']}_id" if record["id"] in names[1:] else record["id"] or "row"
    for start in range(0, n_rows, _BATCH_ROWS):
        stop = min(start + _BATCH_ROWS, n_rows)
        columns = {id_name: pa.array(np.arange(start, stop))}
        decided = decisions.of_rows(arrays["subcluster"].read(start, stop)) if decisions else {}
        for name in names:
            values = decided[name] if name in decided else arrays[name].read(start, stop)
            title = id_name if name == "id" else name
            values = values.astype(object) if values.dtype.kind == "T" else values
            parts = (
                {title: values}
                if values.ndim == 1
                else {f"{title}_{i}": part for i, part in enumerate(values.T)}
            )
            columns |= {title: pa.array(part, from_pandas=True) for title, part in parts.items()}
        yield pa.table(columns)
