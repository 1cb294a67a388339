"""The way in: from what users name to single sources, and from each of those to a `Table`."""

from __future__ import annotations

import csv
import os
import struct
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import pyarrow as pa

from bigclust.data.database import Database
from bigclust.data.locations import is_remote, public_name, reaching
from bigclust.data.source import NpyFile, absolute, is_path
from bigclust.data.zarr_source import is_lone_array
from bigclust.errors import InputError
from bigclust.ingest.formats import ARRAY, ZARR_ARRAY, recognise
from bigclust.ingest.places import is_zarr, places_named
from bigclust.ingest.readers.plain_columns import with_plain_columns
from bigclust.ingest.table import ReadOptions, Table

Source = Any  # a path, a URL, a DataFrame, an Arrow stream or an array

_DAMAGE = (OSError, EOFError, ValueError, pa.ArrowException, csv.Error, struct.error, BadZipFile, zlib.error)


def expand(sources: Source | list[Source]) -> list[Source]:
    """One entry for each file, database or object. A file on a disk is a Path, and a URL is a str."""
    found: list[Source] = []
    for source in sources if isinstance(sources, list | tuple) else [sources]:
        is_single = not is_path(source) or (Database.at(source) and "://" in str(source))
        found += [source] if is_single else places_named(source)
    if not found:
        raise InputError("There is nothing to ingest. Give at least one source.")
    named = Counter(each.resolve() if isinstance(each, Path) else each for each in filter(is_path, found))
    if twice := [place for place, count in named.items() if count > 1]:
        raise InputError(f"{name_of(twice[0])} is among the sources twice. Name it once.")
    return found


def name_of(source: Source) -> str:
    """What messages and notes call a source. It holds no password."""
    if not is_path(source):
        return f"the {type(source).__name__}"
    database = "://" in str(source) and Database.at(source)
    return database.name if database else public_name(os.fspath(source))


def options_of(source: Source) -> set[str]:
    """The options of `FileFormat` that this source, one of those that `expand` gives, has a use for."""
    with _blaming(source):
        return set(recognise(source)[0].options)


def is_matrix(data: Any) -> bool:
    """Whether this is a bare array, which `open_features` reads where it lies."""
    if not is_path(data):
        is_array = hasattr(data, "dtype") and recognise(data)[0] in (ARRAY, ZARR_ARRAY)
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
        choices = options.given() & {"key", "table", "query"}
        options.refuse(choices.difference(form.options), f"{name_of(source)}, which is {form.name}")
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
