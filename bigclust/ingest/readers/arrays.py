"""Arrays as tables: .npy, .npz, HDF5, Zarr, and feature stores themselves.

In a file of several arrays, each 1-D array is a column and each 2-D array an embedding. A lone 2-D array is
a bare matrix, whose columns go by position.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import zarr

from bigclust.data.feature_store import FeatureStore, Roles, check_width
from bigclust.data.zarr_source import from_array
from bigclust.errors import InputError
from bigclust.ingest.cells import to_text
from bigclust.ingest.readers.columnar import from_pandas
from bigclust.ingest.table import HEAD_ROWS, Field, Table, batch_rows, fields_of, positions
from bigclust.text import listed

Arrays = Mapping[str, Any]  # anything with a shape and a dtype, whose rows can be sliced

_MOST_VALUES_A_READ = 1 << 24


class _Strict:
    """A Zarr array whose absent or damaged chunks are errors."""

    def __init__(self, array: zarr.Array, allow_absent_chunks: bool) -> None:
        self.shape, self.dtype, self.chunks = array.shape, array.dtype, array.chunks
        self._source = from_array(array, allow_absent_chunks)

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self._source.read(rows.start, rows.stop)


def _foreign(array: Any, allow_absent_chunks: bool) -> Any:
    """A lone column may be sorted labels, whose chunks of zeros Zarr leaves out by default."""
    return _Strict(array, allow_absent_chunks or array.ndim == 1) if isinstance(array, zarr.Array) else array


def open_array(source: str, array: Any, allow_absent_chunks: bool = False) -> Table:
    return _table(source, {"features": _foreign(array, allow_absent_chunks)})


def open_npz(path: Path, key: str | None) -> Table:
    with np.load(path) as archive:
        chosen = _chosen(path, archive.files, key)
        return _table(str(path), {label: archive[name] for label, name in chosen.items()})


def open_hdf5(path: Path, key: str | None) -> Table:
    import h5py

    file = h5py.File(path, "r")
    nodes: dict[str, Any] = {}
    file.visititems(nodes.__setitem__)
    if any("pandas_type" in node.attrs for node in nodes.values()):
        raise InputError(
            f"{path} is in pandas' own layout. Convert it: pandas.read_hdf(...).to_parquet(...)."
        )
    names = [name for name, node in nodes.items() if isinstance(node, h5py.Dataset) and node.shape]
    arrays = {label: nodes[name] for label, name in _chosen(path, names, key).items()}
    for name, array in arrays.items():
        packed = {"scale_factor", "add_offset"} & set(array.attrs)
        if packed or not np.isnan(array.attrs.get("_FillValue", np.nan)).all():
            raise InputError(
                f"{name!r} in {path} is packed NetCDF. Convert it: xarray.open_dataset(...).to_zarr(...)."
            )
    return _table(str(path), arrays)


def open_zarr(location: str, key: str | None, allow_absent_chunks: bool) -> Table:
    root = zarr.open(location, mode="r")
    if isinstance(root, zarr.Array):
        return open_array(location, root, allow_absent_chunks)
    root = zarr.open_group(location, mode="r", use_consolidated=False)
    nodes = {name: node for name, node in root.members(max_depth=None) if isinstance(node, zarr.Array)}
    chosen = _chosen(location, sorted(nodes), key)
    folders = {name.rpartition("/")[0] for name in chosen.values()}
    if len(folders) != 1 or not all(_names_its_dimensions(nodes[name]) for name in chosen.values()):
        arrays = {label: _foreign(nodes[name], allow_absent_chunks) for label, name in chosen.items()}
        return _table(location, arrays)
    for node in (nodes[name] for name in chosen.values()):
        # xarray reads for itself. Where the fill value is NaN, an absent chunk shows as missing values.
        if node.ndim == 2 and node.fill_value == node.fill_value and node.nchunks_initialized < node.nchunks:
            for start in range(0, node.shape[0], node.chunks[0]):
                _Strict(node, allow_absent_chunks)[start : start + 1]

    import xarray as xr

    data = xr.open_zarr(location, group=folders.pop() or None, chunks=None, consolidated=False)
    variables = {name: data.variables[name] for name in chosen}
    row = max(variables.values(), key=lambda variable: (variable.ndim in (1, 2), variable.size)).dims[:1]
    arrays = {
        str(name): each.transpose(*row, ...) for name, each in variables.items() if set(row) & set(each.dims)
    }
    return _table(location, arrays, labels=[str(name) for name in data.coords])


def open_store(store: FeatureStore) -> Table:
    """A store read again, to be sampled, joined to others, or cut down to a model's columns."""
    roles, texts = store.roles, store.kept
    truth = roles.truth if len(roles.truth) < 2 and not roles.truth_is_external else ("truth",)
    if roles.id is not None and store.ids is not None:
        texts[roles.id] = store.ids
    if store.truth is not None:
        texts[truth[0]] = store.truth
    groups = {at: group for group in store.groups for at in group.columns}
    fields = [Field(name, 0, at, groups[at].name, groups[at].kind) for at, name in enumerate(store.columns)]
    fields += [Field(name, at + 1) for at, name in enumerate(texts)]
    arrays = {name: _Strict(array, False) for name, array in {"": store.features, **texts}.items()}
    table = _stream(store.path, arrays, store.rows, texts)
    return replace(table, fields=fields, roles=Roles(roles.id, truth, roles.by))


def _names_its_dimensions(array: zarr.Array) -> bool:
    named = getattr(array.metadata, "dimension_names", None) or "_ARRAY_DIMENSIONS" in array.attrs
    return bool(named) or not array.ndim


def _chosen(source: object, names: Collection[str], key: str | None) -> dict[str, str]:
    """The full names of the arrays at or under `key`, by their names below it."""
    if not key:
        return {name: name for name in names}
    key = key.strip("/")
    if key in names:
        return {key.rpartition("/")[2]: key}
    if below := {name.removeprefix(f"{key}/"): name for name in names if name.startswith(f"{key}/")}:
        return below
    raise InputError(f"--key: {source} has no {key!r}. It holds {listed(names)}.")


def _table(source: str, arrays: Arrays, labels: Collection[str] = ()) -> Table:
    """The largest array says how many rows there are. `labels` are arrays that are never features."""
    usable = {name: array for name, array in arrays.items() if len(array.shape) in (1, 2)}
    if not usable:
        shapes = listed(f"{name} {array.shape}" for name, array in arrays.items()) or "nothing"
        raise InputError(f"{source} holds {shapes}. Give a 2-D array with one row for each defect.")
    rows = max(usable.values(), key=lambda array: math.prod(array.shape)).shape[0]
    others = [name for name in arrays if name not in usable or usable[name].shape[0] != rows]
    if rivals := [name for name in others if name in usable and len(usable[name].shape) == 2]:
        raise InputError(
            f"The matrices in {source} differ in length: {listed(rivals)} should have {rows:,} rows. "
            "Choose an array or a group with --key."
        )
    usable = {name: array for name, array in usable.items() if name not in others}
    table = _stream(source, usable, rows, labels)
    if others:
        table.notes.append(f"{source}: left out {listed(others)}, without one value or vector for each row.")
    first = next(iter(usable.values()))
    if len(usable) == 1 and not first.dtype.names and table.fields[0].kind == "embedding":
        names = positions(len(table.fields))
        fields = [Field(name, 0, at, "matrix", "matrix") for at, name in enumerate(names)]
        return replace(table, fields=fields, has_header=False)
    return table


def _stream(source: str, arrays: Arrays, rows: int, labels: Collection[str]) -> Table:
    def read(start: int, stop: int) -> pa.RecordBatch:
        columns = {}
        for name, array in arrays.items():
            block = array[start : min(stop, rows)]
            is_masked = np.ma.isMaskedArray(block) and block.dtype.kind in "biuf"
            block = np.where(block.mask, np.float32(np.nan), block.data) if is_masked else np.asarray(block)
            for member in block.dtype.names or [None]:
                column = _to_arrow(source, name, block[member] if member else block)
                label = name if member is None else member if len(arrays) == 1 else f"{name}/{member}"
                columns[label] = to_text(column).dictionary_encode() if name in labels else column
        return pa.record_batch(columns)

    widest = max(arrays.values(), key=lambda array: math.prod(array.shape[1:]))
    check_width(math.prod(widest.shape[1:]))
    head = read(0, min(HEAD_ROWS, batch_rows(math.prod(widest.shape[1:]))))
    fields = fields_of(head)
    step = batch_rows(len(fields))
    # Whole chunks, so that none is decoded twice.
    chunks = getattr(widest, "chunks", None) or getattr(widest, "encoding", {}).get("chunks") or (1,)
    if isinstance(chunks[0], int):
        step = min(math.ceil(step / chunks[0]) * chunks[0], max(step, _MOST_VALUES_A_READ // len(fields)))

    def batches(_: object) -> Iterator[pa.RecordBatch]:
        return (read(start, start + step) for start in range(0, rows, step))

    return Table(source, fields, head, batches, rows)


def _to_arrow(source: str, name: str, block: np.ndarray) -> pa.Array:
    kind = block.dtype.kind
    if kind in "cV" or (block.ndim > 1 and (kind not in "biuf" or not block.shape[1] or block.ndim > 2)):
        raise InputError(f"{name!r} in {source} holds {block.dtype}, not real numbers. Convert or remove it.")
    if kind in "OT":
        import pandas as pd

        values = from_pandas(pd.Series(block.astype(object), dtype=object))
    else:
        values = pa.array(np.ascontiguousarray(block, block.dtype.newbyteorder("=")).ravel())
    if pa.types.is_binary(values.type):
        return values.cast(pa.string())
    return pa.FixedSizeListArray.from_arrays(values, block.shape[1]) if block.ndim == 2 else values
