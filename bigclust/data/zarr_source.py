"""Reading Zarr arrays strictly: a chunk that is absent or damaged is an error that names it."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import zarr
from zarr.storage import StorePath, WrapperStore

from bigclust.data.feature_store import RECORD, FeatureStore
from bigclust.data.locations import is_web, public_name
from bigclust.data.packing import Packing
from bigclust.data.plain_chunks import LARGE_CHUNK_BYTES, PlainChunks, chunk_bytes
from bigclust.data.source import Stored, absolute, check_chunk_size, is_path
from bigclust.errors import ChunkError, InputError

_IRREGULAR = "{} has chunks of unequal sizes (rectilinear). Write it again with chunks of one size."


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
            if not plain.can_stream:
                check_chunk_size(self._place, chunk_bytes(self.array))
            values = np.empty((min(stop, self.n_rows) - start, *self.shape[1:]), self.dtype)
            with suppress(OSError, ValueError, RuntimeError):
                plain.fill(values, start, self._chunks((slice(start, stop),)))
                return values
        return self._read_by_zarr((slice(start, min(stop, self.n_rows)),))

    def read_region(self, region: tuple[slice, ...]) -> np.ndarray:
        """`region` has a slice for each of the first axes."""
        return (
            self.read(*region[0].indices(self.n_rows)[:2]) if len(region) == 1 else self._read_by_zarr(region)
        )

    def _read_by_zarr(self, wanted: tuple[slice, ...]) -> np.ndarray:
        try:
            values = self._decoded(wanted)
            if not self.allow_absent_chunks and values.size:
                self._refuse_absent_chunks(values, wanted)
            return values
        except (MemoryError, InputError):
            raise
        except Exception:
            for chunk, region in self._chunks(wanted):
                try:
                    self.array[region]
                except Exception as error:
                    cause = f"cannot be read ({type(error).__name__}: {public_name(str(error))})"
                    raise self._fault(
                        chunk, region, f"{cause}. Restore it or write the array again"
                    ) from None
            raise

    def _decoded(self, wanted: tuple[slice, ...]) -> np.ndarray:
        if chunk_bytes(self.array) <= LARGE_CHUNK_BYTES:
            return np.asarray(self.array[wanted])
        check_chunk_size(self._place, chunk_bytes(self.array))
        # Zarr would decode ten at once.
        spans = self._spans(wanted)
        values = np.empty([high - low for low, high in spans], self.dtype)
        for _, region in self._chunks(wanted):
            within = (slice(p.start - low, p.stop - low) for p, (low, _) in zip(region, spans, strict=True))
            values[*within] = self.array[region]
        return values

    @property
    def _place(self) -> str:
        return public_name(str(self.array.store_path)).removeprefix("wrapping-").removeprefix("file://")

    def _refuse_absent_chunks(self, values: np.ndarray, wanted: tuple[slice, ...]) -> None:
        """A chunk is absent if its content follows the fill value. This holds inside shards too."""
        is_text = self.dtype.kind in "OTU"
        fill = self.array.fill_value or ("" if is_text else 0)
        origin = [low for low, _ in self._spans(wanted)]
        for chunk, region in self._chunks(wanted):
            corner = tuple(part.start for part in region)
            value = values[*np.subtract(corner, origin)]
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

    def _spans(self, wanted: tuple[slice, ...]) -> list[tuple[int, int]]:
        parts = [*wanted, *[slice(None)] * (len(self.shape) - len(wanted))]
        return [part.indices(size)[:2] for part, size in zip(parts, self.shape, strict=True)]

    def _chunks(self, wanted: tuple[slice, ...]) -> Iterator[tuple[tuple[int, ...], tuple[slice, ...]]]:
        axes = [
            [
                (i, slice(max(low, i * size), min(high, (i + 1) * size)))
                for i in range(low // size, -(-high // size))
            ]
            for (low, high), size in zip(self._spans(wanted), self.array.chunks, strict=True)
        ]
        for cell in itertools.product(*axes):
            yield tuple(i for i, _ in cell), tuple(part for _, part in cell)

    def _fault(self, chunk: tuple[int, ...], region: tuple[slice, ...], problem: str) -> ChunkError:
        files = self.array.shards or self.array.chunks
        key = self.array.metadata.encode_chunk_key(
            tuple(p.start // s for p, s in zip(region, files, strict=True))
        )
        name = f"{chunk} in shard {key}" if self.array.shards else key
        return ChunkError(
            f"Chunk {name} of {self._place} (rows {region[0].start} to {region[0].stop - 1}) {problem}."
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


def open_zarr(data: Any, allow_absent_chunks: bool = False) -> ZarrArray:
    """The stored numbers of an array, of a group's only matrix, or of a feature store."""
    node = open_node(absolute(data)) if is_path(data) else data
    if isinstance(node, zarr.Group) and RECORD in node.attrs:
        store = FeatureStore.open(data if is_path(data) else str(node.store_path).removeprefix("file://"))
        return from_array(store.features, allow_absent_chunks, store.rows, store.columns)
    return from_array(node if isinstance(node, zarr.Array) else _only_matrix(node), allow_absent_chunks)


def dimensions_of(array: zarr.Array) -> tuple[str, ...]:
    """The names of the axes, as xarray writes them in Zarr's formats 3 and 2, or none."""
    names: Any = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS", ())
    return tuple(names) if all(names) else ()


def packing_of(array: zarr.Array) -> Packing | None:
    attributes = dict(array.attrs)
    if array.metadata.zarr_format == 2 and dimensions_of(array) and array.metadata.fill_value is not None:
        attributes.setdefault("_FillValue", array.fill_value)  # That is where xarray keeps it.
    # A lone column may be labels, among which a fill of -1 is a value like any other.
    return Packing.of(attributes, array.dtype, array.fill_value if array.ndim > 1 else None)


def from_array(
    array: zarr.Array,
    allow_absent_chunks: bool = False,
    rows: int | None = None,
    names: tuple[str, ...] | None = None,
) -> ZarrArray:
    try:
        store, _ = array.store, array.chunks
    except NotImplementedError:
        raise InputError(_IRREGULAR.format(public_name(str(array.store_path)))) from None
    if isinstance(store, zarr.storage.LocalStore) and not store.root.is_absolute():
        array = _reopened(array, zarr.storage.LocalStore(store.root.absolute(), read_only=True))
    if not array.shards and any("blosc" in type(codec).__name__.lower() for codec in array.compressors[-1:]):
        array = _reopened(array, _WholeBlosc(array.store))
    shape = array.shape if rows is None else (rows, *array.shape[1:])
    return ZarrArray(shape, array.dtype, names, array, allow_absent_chunks)


def open_node(path: str) -> zarr.Array | zarr.Group:
    if is_web(path) and "?" in path:
        raise InputError(
            f"{public_name(path)} has a query, which signs one file, and a Zarr store is many. Give the "
            "store's own URL, like s3://..., with credentials in the environment, or download it."
        )
    with _opening(path):
        try:
            return zarr.open_array(path, mode="r")
        except (FileNotFoundError, zarr.errors.NodeTypeValidationError, zarr.errors.ContainsGroupError):
            # Consolidated metadata can be stale.
            return zarr.open_group(path, mode="r", use_consolidated=False)


def arrays_under(group: zarr.Group) -> dict[str, zarr.Array]:
    """By their paths below the group, in order."""
    with _opening(str(group.store_path)):
        members = sorted(group.members(max_depth=None), key=lambda member: member[0])
    return {name: node for name, node in members if isinstance(node, zarr.Array)}


@contextmanager
def _opening(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        if "rectilinear" in str(error).lower():
            raise InputError(_IRREGULAR.format(public_name(path))) from None
        problem = "there is none" if isinstance(error, FileNotFoundError) else public_name(str(error))
        raise InputError(
            f"Cannot open a Zarr store at {public_name(path)}: {problem}. Check the path."
        ) from None


def _only_matrix(group: zarr.Group) -> zarr.Array:
    arrays = {name: array for name, array in arrays_under(group).items() if "/" not in name}
    matrices = [array for array in arrays.values() if array.ndim == 2]
    if len(matrices) != 1:
        raise InputError(
            f"{public_name(str(group.store_path))} is a group with the arrays {sorted(arrays)}. "
            "Add the name of the one that you mean to the path."
        )
    return matrices[0]


def read_whole(location: str) -> np.ndarray:
    source = open_zarr(location)
    return source.read(0, source.n_rows)


def is_lone_array(location: str) -> bool:
    """Whether this is a Zarr array of plain values, or a group of just one."""
    try:
        node = open_node(location)
        arrays = {"": node} if isinstance(node, zarr.Array) else arrays_under(node)
    except InputError:
        return False
    return len(arrays) == 1 and all("/" not in name and not each.dtype.names for name, each in arrays.items())
