"""`bigclust export`: one line for each input row, in order, under the user's ids."""

from pathlib import Path

import pyarrow.csv
import pyarrow.parquet

from bigclust.api.export_options import ExportOptions
from bigclust.errors import InputError
from bigclust.options import takes
from bigclust.runs.finished import FinishedRun
from bigclust.runs.folder import read_summary
from bigclust.runs.spreadsheets import spreadsheet_safe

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
    columns = FinishedRun.open(run).columns
    tables = (columns.read(start, start + _BATCH_ROWS) for start in range(0, n_rows, _BATCH_ROWS))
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
