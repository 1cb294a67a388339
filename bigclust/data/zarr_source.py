"""Reading Zarr arrays strictly: a chunk that is absent or damaged is an error that names it."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import zarr
from zarr.storage import StorePath, WrapperStore

from bigclust.data.feature_store import RECORD, FeatureStore
from bigclust.data.locations import public_name
from bigclust.data.plain_chunks import PlainChunks
from bigclust.data.source import Stored, absolute, is_path
from bigclust.errors import ChunkError, InputError

_CF_ENCODINGS = ("scale_factor", "add_offset", "missing_value", "_FillValue")


@dataclass(frozen=True)
class ZarrArray(Stored):
    array: zarr.Array
    allow_absent_chunks: bool

    def chunk_edges(self) -> np.ndarray:
        return np.append(np.arange(0, self.n_rows, self.array.chunks[0]), self.n_rows)

    def values_decoded(self, start: int, stop: int) -> int:
        height = self.array.chunks[0]
        return (min(stop + -stop % height, self.n_rows) - (start - start % height)) * self.n_columns

    def read(self, start: int, stop: int) -> np.ndarray:
        if plain := PlainChunks.of(self.array):
            values = np.empty((min(stop, self.n_rows) - start, *self.shape[1:]), self.dtype)
            with suppress(OSError, ValueError, RuntimeError):
                plain.fill(values, start, self._chunks(start, start + len(values)))
                return values
        try:
            values = np.asarray(self.array[start:stop])
            if not self.allow_absent_chunks:
                self._refuse_absent_chunks(values, start, stop)
            return values
        except (MemoryError, ChunkError):
            raise
        except Exception:
            for chunk, region in self._chunks(start, stop):
                try:
                    self.array[region]
                except Exception as error:
                    cause = f"cannot be read ({type(error).__name__}: {public_name(str(error))})"
                    raise self._fault(
                        chunk, region, f"{cause}. Restore it or write the array again"
                    ) from None
            raise

    def _refuse_absent_chunks(self, values: np.ndarray, start: int, stop: int) -> None:
        """A chunk is absent if its content follows the fill value. This holds inside shards too."""
        is_text = self.dtype.kind in "OTU"
        fill = self.array.fill_value or ("" if is_text else 0)
        for chunk, region in self._chunks(start, stop):
            corner = tuple(part.start for part in region)
            value = values[(corner[0] - start, *corner[1:])]
            if value == fill or (value != value and fill != fill):
                other = f"{fill}?" if is_text else self.dtype.type(fill != 1).item()
                if _reopened(self.array, fill_value=other)[corner] == other:
                    raise self._fault(
                        chunk,
                        region,
                        "is absent. Restore it or, if the store is sparse and absent chunks stand for its "
                        "fill value, pass --allow-absent-chunks (bigclust.open_features(..., "
                        "allow_absent_chunks=True) in Python)",
                    )

    def _chunks(self, start: int, stop: int) -> Iterator[tuple[tuple[int, ...], tuple[slice, ...]]]:
        spans = [(start, stop), *((0, size) for size in self.shape[1:])]
        axes = [
            [
                (i, slice(max(low, i * size), min(high, (i + 1) * size)))
                for i in range(low // size, -(-high // size))
            ]
            for (low, high), size in zip(spans, self.array.chunks, strict=True)
        ]
        for cell in itertools.product(*axes):
            yield tuple(i for i, _ in cell), tuple(part for _, part in cell)

    def _fault(self, chunk: tuple[int, ...], region: tuple[slice, ...], problem: str) -> ChunkError:
        files = self.array.shards or self.array.chunks
        key = self.array.metadata.encode_chunk_key(
            tuple(p.start // s for p, s in zip(region, files, strict=True))
        )
        name = f"{chunk} in shard {key}" if self.array.shards else key
        place = public_name(str(self.array.store_path)).removeprefix("wrapping-").removeprefix("file://")
        return ChunkError(
            f"Chunk {name} of {place} (rows {region[0].start} to {region[0].stop - 1}) {problem}."
        )


class _WholeBlosc(WrapperStore):
    """Blosc decodes a truncated, incompressible chunk into garbage. Its header knows the true length."""

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        chunk = await super().get(key, prototype, byte_range)
        if chunk is not None and int.from_bytes(chunk[12:16].to_bytes(), "little") > len(chunk):
            raise ValueError("it is cut short")
        return chunk


def _reopened(array: zarr.Array, store: Any = None, **changes: Any) -> zarr.Array:
    metadata = {**array.metadata.to_dict(), **changes}
    return zarr.Array.from_dict(StorePath(store or array.store, array.path), metadata)


def open_zarr(data: Any, allow_absent_chunks: bool) -> ZarrArray:
    node = _open(absolute(data)) if is_path(data) else data
    if isinstance(node, zarr.Group) and RECORD in node.attrs:
        store = FeatureStore.open(data if is_path(data) else str(node.store_path).removeprefix("file://"))
        return from_array(store.features, allow_absent_chunks, store.rows, store.columns)
    array = node if isinstance(node, zarr.Array) else _only_matrix(node)
    if encodings := [name for name in _CF_ENCODINGS if _is_encoded(array, name)]:
        raise InputError(
            f"{public_name(str(array.store_path))} holds encoded values ({', '.join(encodings)}). "
            "Decode them with `bigclust ingest` on its group, or pass the array that xarray gives."
        )
    return from_array(array, allow_absent_chunks)


def _is_encoded(array: zarr.Array, name: str) -> bool:
    # xarray marks every float array with a NaN fill value (in base64), which needs no decoding.
    return array.attrs.get(name) not in (None, "NaN", "AAAAAAAA+H8=")


def from_array(
    array: zarr.Array,
    allow_absent_chunks: bool,
    rows: int | None = None,
    names: tuple[str, ...] | None = None,
) -> ZarrArray:
    store = array.store
    if isinstance(store, zarr.storage.LocalStore) and not store.root.is_absolute():
        array = _reopened(array, zarr.storage.LocalStore(store.root.absolute(), read_only=True))
    if not array.shards and any("blosc" in type(codec).__name__.lower() for codec in array.compressors[-1:]):
        array = _reopened(array, _WholeBlosc(array.store))
    shape = array.shape if rows is None else (rows, *array.shape[1:])
    return ZarrArray(shape, array.dtype, names, array, allow_absent_chunks)


def _open(path: str) -> zarr.Array | zarr.Group:
    try:
        try:
            return zarr.open_array(path, mode="r")
        except (FileNotFoundError, ValueError):
            # Consolidated metadata can be stale.
            return zarr.open_group(path, mode="r", use_consolidated=False)
    except (OSError, ValueError) as error:
        problem = "there is none" if isinstance(error, FileNotFoundError) else public_name(str(error))
        raise InputError(
            f"Cannot open a Zarr store at {public_name(path)}: {problem}. Check the path."
        ) from None


def _only_matrix(group: zarr.Group) -> zarr.Array:
    arrays = dict(group.arrays())
    matrices = [array for array in arrays.values() if array.ndim == 2]
    if len(matrices) != 1:
        raise InputError(
            f"{public_name(str(group.store_path))} is a group with the arrays {sorted(arrays)}. "
            "Add the name of the one that you mean to the path."
        )
    return matrices[0]


def read_whole(location: str) -> np.ndarray:
    source = open_zarr(location, allow_absent_chunks=False)
    return source.read(0, source.n_rows)


def is_lone_array(location: str) -> bool:
    """Whether this is a Zarr array, or a group of just one, that needs no decoding."""
    try:
        node = _open(location)
    except InputError:
        return False
    arrays = [node] if isinstance(node, zarr.Array) else list(node.array_values())
    return len(arrays) == 1 and not any(_is_encoded(arrays[0], name) for name in _CF_ENCODINGS)
