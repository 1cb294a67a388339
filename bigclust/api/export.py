"""`bigclust export`: one line for each input row, in order, under the user's ids."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from bigclust.api.export_append import Fingerprints, plan_append
from bigclust.api.export_options import ExportOptions
from bigclust.data import files
from bigclust.data.axes import serial_blas
from bigclust.data.database import Database
from bigclust.data.locations import is_remote, output_location, public_name
from bigclust.errors import InputError
from bigclust.ingest.store.where import Condition
from bigclust.options import Names, takes
from bigclust.runs.export_columns import RunColumns
from bigclust.runs.finished_run import FinishedRun
from bigclust.runs.folder.manifest import MANIFEST, ROWS, Manifest
from bigclust.runs.job import supervised
from bigclust.runs.summaries.run_summary import FolderSummary
from bigclust.writers.append import FINGERPRINT_COLUMN
from bigclust.writers.batches import Batches
from bigclust.writers.counts import count_rows, keys_named
from bigclust.writers.parquet_folder import write_parquet_folder
from bigclust.writers.single_file import FORMATS, write_file
from bigclust.writers.sql import write_table

if TYPE_CHECKING:
    import pandas as pd


@takes(ExportOptions)
def export(options: ExportOptions) -> "int | pd.DataFrame":
    """The results of a run or prediction, row by row: in a file, a database table or a DataFrame.

    Whatever is written appears whole or not at all.

    Returns
    -------
    The number of lines written or, without `out`, a DataFrame of them.

    Examples
    --------
    >>> bigclust.export("out", where="unfamiliar")
    >>> bigclust.export("out", "by-coil.xlsx", count_by="coil")
    """
    location = output_location(options.run)
    manifest, run = Manifest.read(location) or Manifest(), FinishedRun.open(location)
    write = _writer(options, run, manifest)
    _spare_the_input(run.summary, options)
    columns, fingerprints = run.columns, None
    condition = None if options.where is None else Condition(options.where, columns.names)
    keys = keys_named(_split(options.count_by, columns.names), columns.names, columns.time)
    if options.append:
        append, fingerprints = plan_append(options, run, manifest, keys)
        write = partial(write, append=append)
    names = list(dict.fromkeys(key.column for key in keys)) or columns.names
    read = partial(_read, columns, names, condition, fingerprints)
    confirm = partial(_confirm, location, manifest)
    batches = Batches(read(0, 0).schema, columns.n_rows, read, condition is not None, confirm)
    try:
        # Batches are classified side by side, and BLAS's own threads would halve the pace.
        with serial_blas():
            return write(Batches.of(count_rows(batches, keys)) if keys else batches)
    except Exception:
        confirm()  # If the run was replaced, that is the cause.
        raise


def _split(given: Names, names: Sequence[str]) -> list[str]:
    """A column's own name may hold a comma."""
    entries = [given] if isinstance(given, str) else given
    return [name.strip() for entry in entries for name in ([entry] if entry in names else entry.split(","))]


def _read(
    columns: RunColumns,
    names: Sequence[str],
    condition: Condition | None,
    fingerprints: Fingerprints | None,
    start: int,
    stop: int,
) -> pa.Table:
    whole = columns.read(
        start, stop, list(dict.fromkeys([*names, *(condition.columns if condition else ())]))
    )
    table = whole.select(names)
    if fingerprints:
        table = table.append_column(FINGERPRINT_COLUMN, fingerprints.read(start, stop))
    return table.filter(condition.holds(whole)) if condition else table


def _confirm(location: str, opened: Manifest) -> None:
    """Labels may be added meanwhile, as they were read at the start. The rows must be the same."""
    now = Manifest.read(location) or Manifest()
    if now.entries.get(ROWS) != opened.entries.get(ROWS):
        raise InputError(f"{public_name(location)} was replaced while it was exported. Export it again.")


def _spare_the_input(summary: FolderSummary, options: ExportOptions) -> None:
    """Results lack the measurements, so they never take the place of the file or table that held them."""
    if options.out is None or summary.data is None:
        return
    if database := Database.at(options.out):
        tables = (options.table, summary.settings.get("table"))
        if len({str(name).lower().removeprefix("public.").removeprefix("main.") for name in tables}) > 1:
            return
        if database.kind == "postgresql":
            is_input = database.name == summary.data
        else:
            is_input = _are_one_file(database.address, summary.data)
    else:
        is_input = _are_one_file(output_location(options.out), summary.data)
    if is_input:
        name = f"The table {options.table!r}" if database else public_name(os.fspath(options.out))
        raise InputError(f"{name} is the data that the run was made from. Choose another name.")


def _are_one_file(first: str, second: str) -> bool:
    if is_remote(first) or is_remote(second):
        return first == second
    return Path(first).exists() and Path(second).exists() and Path(first).samefile(second)


def _writer(
    options: ExportOptions, run: FinishedRun, manifest: Manifest
) -> Callable[..., "int | pd.DataFrame"]:
    out, overwrite = options.out, options.overwrite
    if out is None:
        options.refuse(
            options.given() & {"table", "append", "overwrite"}, "a DataFrame", "Name an output, or omit it."
        )
        return _as_frame
    if database := Database.at(out):
        if not options.table:
            raise InputError(f"{database.name} is a database. Name the table to write with --table.")
        return partial(write_table, database=database, name=options.table, overwrite=overwrite)
    options.refuse(
        options.given() & {"table", "append"}, "a file", "Name a PostgreSQL URL, a .sqlite or a .duckdb file."
    )
    location = output_location(out)
    if files.first_inside([location], [f"{run.location}/{name}" for name in (MANIFEST, *manifest.entries)]):
        raise InputError(f"{public_name(location)} is one of the run's own files. Choose another name.")
    if options.is_for_workers:
        return partial(_on_the_workers, location, overwrite)
    if Path(location).suffix.lower() not in FORMATS:
        raise InputError(
            f"Cannot tell the format of {public_name(location)}. End its name in {', '.join(FORMATS)}, "
            ".sqlite or .duckdb, or in / for a folder of Parquet files."
        )
    return partial(write_file, location=location, overwrite=overwrite)


def _on_the_workers(location: str, overwrite: bool, batches: Batches) -> int:
    with supervised(public_name(location)):
        return write_parquet_folder(batches, location, overwrite)


def _as_frame(batches: Batches) -> "pd.DataFrame":
    return pa.concat_tables([batches.schema.empty_table(), *batches]).to_pandas(date_as_object=False)
