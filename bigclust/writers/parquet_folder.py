"""A folder of Parquet files, which the workers write side by side."""

import re
from collections.abc import Sequence
from functools import partial

import pyarrow.parquet

from bigclust.data import files, transaction
from bigclust.data.locations import is_remote, public_name, reaching
from bigclust.engine import worker_checks
from bigclust.engine.executor import current_executor
from bigclust.errors import InputError
from bigclust.writers.batches import Batches

_MARKER = "_SUCCESS"  # as Spark and Hadoop mark a whole folder
_PART = re.compile(r"rows-\d{6,}\.parquet")
_BATCHES_IN_A_PART = 4  # about a million rows


def write_parquet_folder(batches: Batches, location: str, overwrite: bool) -> int:
    """The parts' names sort in the order of the rows. Returns the number of rows."""
    ranges = batches.ranges()
    parts = [
        ranges[first : first + _BATCHES_IN_A_PART] for first in range(0, len(ranges), _BATCHES_IN_A_PART)
    ]
    with transaction.replacing(location, _MARKER, partial(_old_parts, location, overwrite)) as aside:
        files.write(f"{aside}/{_MARKER}", b"")
        worker_checks.require_output(aside, _MARKER)
        calls = [(f"{aside}/rows-{number:06d}.parquet", own) for number, own in enumerate(parts or [[]])]
        counts = current_executor().map("exporting", partial(_write_part, batches), calls)
        batches.confirm()
    return sum(counts)


def _old_parts(location: str, overwrite: bool) -> list[str]:
    with reaching(location):
        present = sorted(name for name in files.names_in(location) if not transaction.is_internal(name))
    if foreign := [name for name in present if name != _MARKER and not _PART.fullmatch(name)]:
        raise InputError(
            f"{public_name(location)} holds {foreign[0]!r}, which `export` did not write. Name an empty "
            "folder, or a file."
        )
    if present and not overwrite:
        raise InputError(f"{public_name(location)} holds rows. Choose another folder, or pass --overwrite.")
    return present


def _write_part(batches: Batches, location: str, ranges: Sequence[tuple[int, int]]) -> int:
    (filesystem, path), written = files.at(location), 0
    with filesystem.open(path, "wb") as file, pyarrow.parquet.ParquetWriter(file, batches.schema) as writer:
        for table in filter(len, (batches.read(*span) for span in ranges)):
            writer.write_table(table)
            written += len(table)
    if not is_remote(location):
        files.sync(path)  # on the machine that wrote it
    return written
