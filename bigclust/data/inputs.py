"""What users pass as features, weights and labels, checked and turned into sources."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from bigclust.data.packing import NETCDF_FILLS, Packing, float_type, unmasked
from bigclust.data.source import Lazy, NpyFile, Source, Unpacked, check_width, in_memory, is_path
from bigclust.errors import InputError

# How Dask names the steps that read, choose or move values, and change none.
_SELECTIONS = ("original-", "from-zarr-", "array-", "getitem-", "rechunk-", "concatenate-", "transpose-")


def open_features(data: Any, allow_absent_chunks: bool = False) -> Source:
    """Open a feature matrix, without reading it if it is stored.

    Masked entries and the format's fill values are missing, and are read as NaN.

    Parameters
    ----------
    data : path, URL, array or DataFrame
        A .npy file, a Zarr array, a feature store, or a NumPy, Dask, xarray or HDF5 array.
    allow_absent_chunks : bool, default=False
        Read absent Zarr chunks as the fill value, for a sparse store.

    Returns
    -------
    Source
        What every estimator and index takes as `X`.
    """
    source = open_array(data, allow_absent_chunks) or _matrix_in_memory(data)
    if len(source.shape) != 2 or 0 in source.shape:
        raise InputError(
            f"The features have shape {source.shape}. They must be rows by columns, and not empty."
        )
    if source.dtype.kind not in "biuf":
        raise InputError(f"The features have type {source.dtype}. They must be real numbers.")
    check_width(source.n_columns)
    return source


def open_array(data: Any, allow_absent_chunks: bool = False) -> Source | None:
    """The source for whatever is stored, lazy, or has its own way to mark missing values. Else None."""
    if isinstance(data, Source):
        return data
    if is_path(data) and os.fspath(data).lower().endswith(".npy"):
        return NpyFile.at(data)
    package = type(data).__module__.partition(".")[0]
    if is_path(data) or package == "zarr":
        from bigclust.data.zarr_source import open_zarr, packing_of

        stored = open_zarr(data, allow_absent_chunks)
        if packing := packing_of(stored.array):
            return Unpacked(stored.shape, packing.dtype(stored.dtype), stored.names, stored, packing)
        return stored
    if package == "xarray" and hasattr(data, "data"):
        return open_array(values := _unpacked_by_attributes(data)) or in_memory(values)
    if package == "h5py" and hasattr(data, "shape"):
        from bigclust.data.hdf5_values import Hdf5Values

        return in_memory(Hdf5Values(data)[slice(None),])
    if np.ma.isMaskedArray(data) or package == "netCDF4":
        return in_memory(unmasked(data[:]))
    if hasattr(data, "to_dask_array"):
        return _dask_frame(data)
    if not hasattr(data, "compute_chunk_sizes"):
        return None
    return _dask_array(_unpacked(data, _packing_behind(data)))


def _packing_behind(array: Any) -> Packing | None:
    """That of the Zarr or HDF5 arrays which a Dask array reads, if it leaves their numbers as they are."""
    layers = array.dask.layers
    if not all(name.startswith(_SELECTIONS) for name in layers):
        return None
    found = {_packing_of(layers[name].get(name)) for name in layers if name.startswith("original-")}
    return found.pop() if len(found) == 1 else None


def _packing_of(stored: Any) -> Packing | None:
    if hasattr(stored, "store_path"):
        from bigclust.data.zarr_source import packing_of

        return packing_of(stored)
    return Packing.of(stored.attrs, stored.dtype, stored.fillvalue) if hasattr(stored, "fillvalue") else None


def _unpacked(values: Any, packing: Packing | None) -> Any:
    if packing and hasattr(values, "map_blocks"):
        return values.map_blocks(packing.unpack, dtype=packing.dtype(values.dtype))
    return packing.unpack(values) if packing else values


def _unpacked_by_attributes(array: Any) -> Any:
    """xarray leaves NetCDF's default fill alone, and all attributes of an array that it has not decoded."""
    # It keeps a valid range, which is in stored units, even when it has scaled the values.
    attributes = {name: value for name, value in array.attrs.items() if not str(name).startswith("valid_")}
    fill = NETCDF_FILLS.get(array.dtype.str[1:]) if "source" in array.encoding else None
    return _unpacked(array.data, Packing.of(attributes, array.dtype, fill))


def _dask_frame(frame: Any) -> Source:
    if frame.ndim == 1:
        return _dask_array(frame.to_dask_array(lengths=True))
    nullable = [name for name, kind in frame.dtypes.items() if not isinstance(kind, np.dtype)]
    frame = frame.astype({name: float for name in nullable if frame.dtypes[name].kind in "biuf"})
    return replace(_dask_array(frame.to_dask_array(lengths=True)), names=tuple(map(str, frame.columns)))


def _dask_array(array: Any) -> Lazy:
    if np.isnan(array.shape).any():
        array = array.copy().compute_chunk_sizes()
    # Dask does not always know that its chunks are masked, as when netCDF4 reads them.
    if array.dtype.kind == "f" or (np.ma.isMaskedArray(array._meta) and array.dtype.kind in "biu"):
        dtype = float_type(array.dtype) if np.ma.isMaskedArray(array._meta) else array.dtype
        array = array.map_blocks(_filled, dtype, meta=np.empty((0,) * array.ndim, dtype))
    return Lazy(array.shape, array.dtype, None, array)


def _filled(block: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return unmasked(block).astype(dtype, copy=False)


def _matrix_in_memory(data: Any) -> Source:
    if type(data) is np.ndarray and data.dtype.kind in "biuf" and data.ndim == 2 and data.size:
        return in_memory(data)
    from sklearn.utils import check_array

    names = getattr(data, "columns", None)
    if names is not None and hasattr(data, "select_dtypes"):
        others = data.select_dtypes(exclude=["number", "bool", "object"]).columns
        if len(others):
            raise InputError(f"The columns {list(others)} are not numbers. Leave them out of the features.")
    if hasattr(data, "tocsr"):
        raise InputError("The features are a sparse matrix, which is not supported. Pass a dense array.")
    try:
        array = check_array(data, ensure_all_finite=False)
    except ValueError as error:
        raise InputError(f"{error}{_naming_text_columns(data)}") from None
    named = names is not None and all(isinstance(name, str) for name in names)
    return in_memory(array, names if named else None)


def _naming_text_columns(data: Any) -> str:
    names = list(data.select_dtypes(include="object").columns) if hasattr(data, "select_dtypes") else []
    return f". Leave those of the columns {names} that are not numbers out of the features." if names else ""


def open_column(data: Any, n_rows: int, what: str) -> Source:
    """One value for each row. Absent chunks are allowed: sorted labels often have them."""
    source = open_array(data, allow_absent_chunks=True)
    if source is None:
        array = np.asarray(data)
        if array.dtype.kind == "U" and isinstance(data, list | tuple):  # Keep a NaN among strings a NaN.
            array = np.array(data, object)
        source = in_memory(array)
    if source.shape != (n_rows,):
        raise InputError(
            f"The shape of {what} is {source.shape}, but the features' rows call for ({n_rows},)."
        )
    return source


def open_rows_input(data: Any, weights: Any = None) -> tuple[Source, dict[str, Source]]:
    """The features, and the columns that go with them."""
    source = open_features(data)
    return source, {} if weights is None else {"weight": open_column(weights, source.n_rows, "sample_weight")}
