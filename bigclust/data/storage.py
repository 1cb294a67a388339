"""Writing JSON and checksummed arrays, to a folder or a URL."""

import json
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import fsspec
import numpy as np
import zarr
from fsspec.implementations.local import LocalFileSystem
from zarr.codecs import Crc32cCodec

from bigclust.data.locations import public_name, reaching
from bigclust.errors import InputError
from bigclust.records import plain

PARTIAL = ".partial"


def create_array(
    group: zarr.Group,
    name: str,
    shape: tuple[int, ...],
    dtype: Any,
    rows_per_chunk: int,
    dimensions: list[str],
) -> zarr.Array:
    return group.create_array(
        name,
        shape=shape,
        dtype=dtype,
        chunks=tuple(max(1, size) for size in (min(rows_per_chunk, shape[0]), *shape[1:])),
        compressors=[Crc32cCodec()],
        dimension_names=dimensions,
        overwrite=True,
    )


def write(array: zarr.Array, start: int, values: np.ndarray) -> None:
    """Chunks that hold only the fill value are written too, so that an absent one is always a fault."""
    array.with_config({"write_empty_chunks": True})[start : start + len(values)] = values


def write_bytes(location: str, content: bytes) -> None:
    """The file is whole or absent, whenever the process or the machine dies."""
    filesystem, path = fsspec.url_to_fs(location)
    if not isinstance(filesystem, LocalFileSystem):
        return filesystem.pipe_file(path, content)
    partial = Path(f"{path}.{uuid.uuid4().hex}{PARTIAL}")
    partial.parent.mkdir(parents=True, exist_ok=True)
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_bytes(location: str) -> bytes:
    filesystem, path = fsspec.url_to_fs(location)
    return filesystem.cat_file(path)


@contextmanager
def staged(location: str) -> Iterator[str]:
    """A folder on this machine in which to build a Zarr store, which then moves to the URL `location`."""
    with reaching(location):
        filesystem, path = fsspec.url_to_fs(location)
        if filesystem.exists(f"{path}/zarr.json"):
            raise InputError(f"{public_name(location)} is already a store. Choose another URL.")
    with tempfile.TemporaryDirectory(prefix="bigclust-") as scratch:
        store = Path(scratch, "store")
        yield str(store)
        root = store / "zarr.json"
        files = [file for file in store.rglob("*") if file.is_file() and file != root]
        for some in (files, [root]):  # The root comes last, because it marks the store as whole.
            filesystem.put(list(map(str, some)), [f"{path}/{f.relative_to(store).as_posix()}" for f in some])


def to_json(content: Any) -> bytes:
    return (json.dumps(plain(content), indent=1, allow_nan=False) + "\n").encode()


def write_json(location: str, content: Any) -> None:
    write_bytes(location, to_json(content))


def read_record(location: str, version: int) -> dict[str, Any] | None:
    """One of bigclust's JSON files, or None if there is none."""
    with reaching(location):
        try:
            content = read_bytes(location)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return None
    try:
        record = json.loads(content)
        found = record["format_version"]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{public_name(location)} is damaged, or bigclust did not write it.") from None
    if found != version:
        raise InputError(
            f"{public_name(location)} has format version {found} and this bigclust reads version {version}. "
            "Upgrade bigclust."
        )
    return record
