"""One file, which is built under a name of its own and appears only when it is whole."""

import errno
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from bigclust.data import files, locks
from bigclust.data.locations import is_remote, public_name, reaching
from bigclust.data.spreadsheets import spreadsheet_safe
from bigclust.errors import InputError
from bigclust.writers.batches import Batches
from bigclust.writers.workbook import write_workbook


def _write_csv(batches: Batches, file: BinaryIO) -> int:
    def encoded(table: pa.Table, header: bool = False) -> tuple[int, pa.Buffer]:
        text = pa.BufferOutputStream()
        pyarrow.csv.write_csv(spreadsheet_safe(table), text, pyarrow.csv.WriteOptions(include_header=header))
        return len(table), text.getvalue()

    file.write(encoded(batches.schema.empty_table(), header=True)[1])
    written = 0
    for count, text in batches.map(encoded):
        file.write(text)
        written += count
    return written


def _write_parquet(batches: Batches, file: BinaryIO) -> int:
    written = 0
    with pyarrow.parquet.ParquetWriter(file, batches.schema) as writer:
        for table in filter(len, batches):
            writer.write_table(table)
            written += len(table)
    return written


FORMATS: dict[str, Callable[[Batches, BinaryIO], int]] = {
    ".csv": _write_csv,
    ".parquet": _write_parquet,
    ".xlsx": write_workbook,
}


def write_file(batches: Batches, location: str, overwrite: bool) -> int:
    """In the format that its suffix names. Returns the number of rows."""
    with reaching(location):
        if files.exists(location) and not overwrite:
            if not is_remote(location):  # The export that made it may have been killed at its last step.
                _remove_abandoned(Path(location).resolve())
            raise _exists(location)
    building = _uploading(location) if is_remote(location) else beside(Path(location).resolve(), overwrite)
    with files.explaining(location), building as file:
        return FORMATS[Path(location).suffix.lower()](batches, file)


def _exists(location: object) -> InputError:
    return InputError(f"{public_name(str(location))} exists. Choose another name, or pass --overwrite.")


@contextmanager
def _uploading(location: str) -> Iterator[BinaryIO]:
    with tempfile.TemporaryDirectory(prefix="bigclust-") as scratch:
        with (path := Path(scratch, "rows")).open("wb") as file:
            yield file
        with reaching(location):
            filesystem, target = files.at(location)
            filesystem.put_file(str(path), target)


@contextmanager
def beside(path: Path, overwrite: bool) -> Iterator[BinaryIO]:
    """The temporary file is locked while it is written, so that one left by a kill can be told from it."""
    files.make_folder(path.parent)
    _remove_abandoned(path)
    partial = path.with_name(f"{_prefix(path)}{uuid.uuid4().hex}{files.PARTIAL}")
    try:
        with partial.open("xb") as file:
            with suppress(OSError):  # On a disk without locks, nobody can lock it to remove it either.
                locks.try_flock(file)
            with suppress(OSError):  # A file that was private stays so.
                shutil.copymode(path, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
            _publish(partial, path, overwrite)
        files.sync(path.parent)
    finally:
        partial.unlink(missing_ok=True)


def _prefix(path: Path) -> str:
    return f".{path.name[:50]}."


def _remove_abandoned(path: Path) -> None:
    pattern = re.compile(rf"{re.escape(_prefix(path))}[0-9a-f]{{32}}{files.PARTIAL}")
    for other in path.parent.iterdir():
        if pattern.fullmatch(other.name):
            with suppress(OSError), other.open("r+b") as file:
                if locks.try_flock(file):
                    other.unlink()


def _publish(partial: Path, path: Path, overwrite: bool) -> None:
    """A link, unlike a rename, fails if someone has taken the name meanwhile."""
    if not overwrite:
        try:
            return os.link(partial, path)
        except OSError as error:
            if path.exists():
                raise _exists(path) from None
            if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):  # a disk without links
                raise
    partial.replace(path)
