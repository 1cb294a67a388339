"""Writing JSON and checksummed arrays, to a folder or a URL."""

import itertools
import json
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import zarr
from zarr.abc.buffer import Buffer
from zarr.codecs import Crc32cCodec

from bigclust.data import files
from bigclust.data.locations import is_remote, public_name, reaching
from bigclust.errors import InputError
from bigclust.records import parse, plain

T = TypeVar("T")
_SMALL_CHUNK_ROWS = 1 << 16


def create_array(
    group: zarr.Group,
    name: str,
    shape: tuple[int, ...],
    dtype: Any,
    rows_per_chunk: int,
    dimensions: list[str],
) -> zarr.Array:
    """It must be new. Zarr's own `overwrite` would delete by pattern on S3."""
    return group.create_array(
        name,
        shape=shape,
        dtype=dtype,
        chunks=tuple(max(1, size) for size in (min(rows_per_chunk, shape[0]), *shape[1:])),
        compressors=[Crc32cCodec()],
        dimension_names=dimensions,
    )


def write(array: zarr.Array, start: int, values: np.ndarray) -> None:
    """Chunks that hold only the fill value are written too, so that an absent one is always a fault."""
    array.with_config({"write_empty_chunks": True})[start : start + len(values)] = values
    # Of several chunks, a checkpoint may say that these are done. A power cut must not undo that.
    if isinstance(array.store, zarr.storage.LocalStore) and array.nchunks > 1:
        height, others = array.chunks[0], map(range, array.cdata_shape[1:])
        for chunk in itertools.product(range(start // height, -(-(start + len(values)) // height)), *others):
            files.sync(array.store.root / array.path / array.metadata.encode_chunk_key(chunk))


def write_arrays(location: str, arrays: Mapping[str, np.ndarray]) -> None:
    """A group of arrays that fit in memory, in place of whatever an interrupted attempt left there."""
    files.remove(location)
    # Built in memory, since on a disk Zarr hands each of its many checks to another thread.
    contents: dict[str, Buffer] = {}
    group = zarr.create_group(zarr.storage.MemoryStore(contents), zarr_format=3)
    for name, values in arrays.items():
        dtype = str if values.dtype.kind in "OUT" else values.dtype
        axes = [f"{name}_{axis}" for axis in range(values.ndim)]
        write(create_array(group, name, values.shape, dtype, _SMALL_CHUNK_ROWS, axes), 0, values)
    filesystem, root = files.at(location)
    for key, content in contents.items():
        if not is_remote(location):
            Path(root, key).parent.mkdir(parents=True, exist_ok=True)
        filesystem.pipe_file(f"{root}/{key}", content.to_bytes())


@contextmanager
def staged(location: str) -> Iterator[str]:
    """A folder on this machine in which to build a Zarr store, which then moves to the URL `location`."""
    with reaching(location):
        filesystem, path = files.at(location)
        if filesystem.exists(f"{path}/zarr.json"):
            raise InputError(f"{public_name(location)} is already a store. Choose another URL.")
    with tempfile.TemporaryDirectory(prefix="bigclust-") as scratch:
        store = Path(scratch, "store")
        yield str(store)

        def upload(file: Path) -> None:
            filesystem.put_file(str(file), f"{path}/{file.relative_to(store).as_posix()}")

        root = store / "zarr.json"
        files.each(upload, [file for file in store.rglob("*") if file.is_file() and file != root])
        upload(root)  # It comes last, because it marks the store as whole.


def to_json(content: Any) -> bytes:
    return (json.dumps(plain(content), indent=1, allow_nan=False) + "\n").encode()


def write_json(location: str, content: Any) -> None:
    files.write(location, to_json(content))


def damaged(location: str) -> InputError:
    return InputError(
        f"{public_name(location)} is damaged, or bigclust did not write it. Restore it from a copy, or "
        "make it again."
    )


def read_json(location: str, version: int) -> Any:
    """One of bigclust's JSON files, of this format version or an earlier one, or None if there is none."""
    with reaching(location):
        try:
            content = files.read(location)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            return None
    try:
        record = json.loads(content)
        is_later = record["format_version"] > version
    except (ValueError, KeyError, TypeError):
        raise damaged(location) from None
    if is_later:
        raise InputError(
            f"{public_name(location)} has format version {record['format_version']} and this bigclust reads "
            f"version {version}. Upgrade bigclust."
        )
    return record


def read_as(kind: type[T], location: str, version: int) -> T | None:
    """Such a file as the dataclass `kind`."""
    record = read_json(location, version)
    try:
        return None if record is None else parse(kind, record)
    except (KeyError, TypeError):
        raise damaged(location) from None
