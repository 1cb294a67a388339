"""What users pass as features, weights and labels, checked and turned into sources."""

from typing import Any

import numpy as np

from bigclust.data.source import Source, in_memory, out_of_core
from bigclust.errors import MAX_COLUMNS, InputError


def open_features(data: Any, allow_absent_chunks: bool = False) -> Source:
    """A feature matrix from a path or URL, a Zarr, Dask or NumPy array, or a DataFrame."""
    source = out_of_core(data, allow_absent_chunks) or _matrix_in_memory(data)
    if len(source.shape) != 2 or 0 in source.shape:
        raise InputError(
            f"The features have shape {source.shape}. They must be rows by columns, and not empty."
        )
    if source.dtype.kind not in "biuf":
        raise InputError(f"The features have type {source.dtype}. They must be real numbers.")
    if source.n_columns > MAX_COLUMNS:
        raise InputError(
            f"There are {source.n_columns:,} columns and the limit is {MAX_COLUMNS:,}. "
            "Transpose the data if each defect is a column."
        )
    return source


def _matrix_in_memory(data: Any) -> Source:
    if type(data) is np.ndarray and data.dtype.kind in "biuf" and data.ndim == 2 and data.size:
        return in_memory(data)
    from sklearn.utils import check_array

    if isinstance(data, np.ma.MaskedArray):
        data = np.where(data.mask, np.float32(np.nan), data.data)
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
    return f". Leave those of the columns {names} that are not numbers out of the features." * bool(names)


def open_column(data: Any, n_rows: int, what: str) -> Source:
    """One value for each row. Absent chunks are allowed: sorted labels often have them."""
    source = out_of_core(data, allow_absent_chunks=True)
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
