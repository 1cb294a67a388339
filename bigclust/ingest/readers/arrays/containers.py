"""The containers of arrays: NumPy's files, HDF5 and NetCDF, Zarr, and xarray. Each gives its `Variable`s."""

import shutil
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import zarr

from bigclust.data.inputs import open_array
from bigclust.data.locations import public_name
from bigclust.data.packing import NETCDF_FILLS, Packing, as_text
from bigclust.data.source import NpyFile
from bigclust.data.zarr_source import arrays_under, dimensions_of, from_array, packing_of
from bigclust.errors import InputError
from bigclust.ingest.readers.arrays import sparse
from bigclust.ingest.readers.arrays.variables import Variable, chosen, table_of_arrays
from bigclust.ingest.readers.table import ReadOptions, Table
from bigclust.ingest.sources.files import File
from bigclust.text import listed

_MOST_NPZ_BYTES_HELD = 64 << 20  # A larger archive is unpacked to a temporary folder, and read from there.
ZARR_OPTIONS = ("allow_absent_chunks",)


def read_array(array: Any, _: ReadOptions) -> Table:
    return table_of_arrays("the array", {"features": _variable_of(array)})


def _variable_of(array: Any) -> Variable:
    if hasattr(array, "tocsr"):
        return sparse.of_matrix(array)
    if hasattr(array, "fillvalue"):
        return _hdf5_variable(array)[0]
    return Variable.of(open_array(array) or array)


def read_xarray(data: Any, _: ReadOptions) -> Table:
    coordinates = {"coordinates": " ".join(map(str, data.coords))}
    variables = {
        str(name): replace(
            _variable_of(data[name]), dimensions=each.dims, attributes=each.attrs | coordinates
        )
        for name, each in data.variables.items()
    }
    return table_of_arrays("the Dataset", variables)


def read_npy(file: File, _: ReadOptions) -> Table:
    return table_of_arrays(str(file), {"features": Variable.of(NpyFile.at(file.local))})


def read_npz(file: File, options: ReadOptions) -> Table:
    with zipfile.ZipFile(file.local) as archive:
        members = {each.filename[:-4]: each for each in archive.infolist() if each.filename.endswith(".npy")}
        names = chosen(file, members, options.key)
        is_small = sum(members[name].file_size for name in names.values()) <= _MOST_NPZ_BYTES_HELD

        def variable(number: int, name: str) -> Variable:
            with archive.open(members[name]) as member:
                if b"|O" in member.peek(128)[:128]:  # type: ignore[attr-defined]
                    raise InputError(
                        f"{name!r} in {file} holds Python objects, which are unsafe to load. Save it with "
                        "astype(str) or astype(float), or choose the other arrays with --key."
                    )
                if is_small or members[name].file_size < 1024:
                    return Variable.of(np.lib.format.read_array(member))
                with (path := file.scratch / f"{number}.npy").open("wb") as copy:
                    shutil.copyfileobj(member, copy)
            return Variable.of(NpyFile.at(path))

        variables = {label: variable(at, name) for at, (label, name) in enumerate(names.items())}
    return table_of_arrays(str(file), sparse.with_matrices(str(file), variables, {}))


def read_hdf5(file: File, options: ReadOptions) -> Table:
    import h5py

    def walk(group: h5py.Group, prefix: str, above: tuple[h5py.Group, ...]) -> Iterator[tuple[str, Any]]:
        """Unlike h5py's own visit, this follows links."""
        for name in sorted(group):
            node = group.get(name)
            yield prefix + name, node
            if isinstance(node, h5py.Group) and node not in above:
                yield from walk(node, f"{prefix}{name}/", (*above, node))

    root = h5py.File(file.local, "r")
    nodes = {"": root} | dict(walk(root, "", (root,)))
    groups = {name: node.attrs for name, node in nodes.items() if isinstance(node, h5py.Group)}
    if any("pandas_type" in attributes for attributes in groups.values()):
        raise InputError(
            f"{file} is in pandas' own layout. Convert it: pandas.read_hdf(...).to_parquet(...)."
        )
    names = chosen(
        file, [name for name, node in nodes.items() if node is None or _holds_values(node)], options.key
    )
    if broken := [name for name in names.values() if nodes[name] is None]:
        raise InputError(
            f"In {file}, {listed(broken)} links to something that is gone. Put the linked file beside it, or "
            "choose the other arrays with --key."
        )
    # A dataset may have several names, and is still one column.
    labels = {nodes[name]: label for label, name in reversed(names.items())}
    variables, notes = {}, []
    for label, name in names.items():
        if labels[dataset := nodes[name]] != label:
            continue
        variables[label], absent = _hdf5_variable(dataset)
        if absent:
            notes.append(f"{file}: {name!r} is missing values, as {listed(absent)} cannot be found.")
    table = _table_of_group(str(file), variables, groups, options.key)
    return replace(table, notes=[*notes, *table.notes])


def _hdf5_variable(dataset: Any) -> tuple[Variable, list[str]]:
    """With the files that a virtual dataset lacks."""
    from bigclust.data.hdf5_values import Hdf5Values

    values = Hdf5Values(dataset)
    variable = Variable(
        dataset.shape, dataset.dtype, values.__getitem__, dataset.chunks, _scales(dataset), dataset.attrs
    )
    return variable, values.absent_files


def _holds_values(node: Any) -> bool:
    """NetCDF stores a dimension that has no coordinates as a dataset of zeros."""
    is_dimension = as_text(node.attrs.get("NAME", "")).startswith("This is a netCDF dimension")
    return getattr(node, "shape", None) is not None and not is_dimension


def _scales(dataset: Any) -> tuple[str, ...]:
    """The names of the axes: NetCDF's dimensions are HDF5's scales."""
    scales = [dataset] if dataset.is_scale else [axis[0] for axis in dataset.dims if len(axis)]
    names = tuple(scale.name.rpartition("/")[2] for scale in scales)
    return names if len(names) == dataset.ndim else ()


def read_netcdf3(file: File, options: ReadOptions) -> Table:
    from scipy.io import netcdf_file

    def read(name: str, packing: Packing | None, region: tuple[slice, ...]) -> np.ndarray:
        # Mapped anew each time, so that the pages already read leave memory.
        with netcdf_file(file.local) as data:
            values = np.array(data.variables[name].data[region])
        return packing.unpack(values) if packing else values

    def variable(name: str, stored: Any) -> Variable:
        dtype = stored.data.dtype
        packing = Packing.of(stored._attributes, dtype, NETCDF_FILLS.get(dtype.str[1:]))
        return Variable(
            stored.shape, dtype, partial(read, name, packing), None, stored.dimensions, stored._attributes
        )

    with netcdf_file(file.local) as data:
        variables = {
            name: variable(name, data.variables[name]) for name in chosen(file, data.variables, options.key)
        }
    return table_of_arrays(str(file), variables)


def read_zarr(node: zarr.Array | zarr.Group, options: ReadOptions) -> Table:
    source = public_name(str(node.store_path)).removeprefix("file://")
    if isinstance(node, zarr.Array):
        return table_of_arrays(source, {"features": _zarr_variable(node, options)})
    arrays = arrays_under(node)
    names = chosen(source, arrays, options.key)
    variables = {label: _zarr_variable(arrays[name], options) for label, name in names.items()}
    folders = {name.rpartition("/")[0] for name in names.values()}
    groups = {name: (node[name] if name else node).attrs for name in folders}
    return _table_of_group(source, variables, groups, options.key)


def _zarr_variable(array: zarr.Array, options: ReadOptions) -> Variable:
    packing, dimensions = packing_of(array), dimensions_of(array)
    # Zarr leaves out a chunk that is all fill value: as of sorted labels, or of xarray's missing values.
    fill = np.array([array.fill_value or 0], array.dtype) if array.dtype.kind in "iuf" else np.zeros(1)
    fill_is_missing = np.isnan(packing.unpack(fill) if packing else fill)[0]
    may_lack_chunks = array.ndim < 2 or bool(dimensions and fill_is_missing)
    strict = from_array(array, options.allow_absent_chunks or may_lack_chunks)

    def read(region: tuple[slice, ...]) -> np.ndarray:
        values = strict.read_region(region)
        return packing.unpack(values) if packing else values

    return Variable(array.shape, array.dtype, read, array.chunks, dimensions, array.attrs)


def _table_of_group(
    source: str, variables: Mapping[str, Variable], groups: Mapping[str, Mapping[str, Any]], key: str | None
) -> Table:
    """`groups` has the attributes of each group, by its full path."""
    path = (key or "").strip("/")
    below = {
        name.removeprefix(path).lstrip("/") if path in groups else name: each for name, each in groups.items()
    }
    below[""] = groups.get(path, groups.get("", {}))
    # xarray lists the coordinates that belong to no one variable in their group's attributes.
    shared = as_text(below[""].get("coordinates", "")).split()
    table = table_of_arrays(source, sparse.with_matrices(source, variables, below))
    # AnnData names the index of each of its tables.
    indexes = {
        f"{name}/{as_text(each['_index'])}".lstrip("/") for name, each in below.items() if "_index" in each
    }
    return replace(table, context=table.context | ({*shared, *indexes} & set(variables)))
