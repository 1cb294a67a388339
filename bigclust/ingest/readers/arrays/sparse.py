"""Sparse matrices, as SciPy, AnnData and h5sparse save them, read as dense rows a batch at a time."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bigclust.data.packing import as_text
from bigclust.errors import InputError
from bigclust.ingest.readers.arrays.variables import Variable

# Only CSR can be read by rows. Another layout is converted in memory, at about 30 bytes a value.
MAX_CONVERTED_VALUES = 15_000_000

_PARTS = {"data", "indices", "indptr", "row", "col", "coords", "offsets", "shape", "format", "_is_array"}


def of_matrix(matrix: Any) -> Variable:
    rows = matrix.tocsr()
    return Variable(rows.shape, rows.dtype, lambda region: rows[region[0]].toarray())


def with_matrices(
    source: str, variables: Mapping[str, Variable], groups: Mapping[str, Mapping[str, Any]]
) -> dict[str, Variable]:
    """One variable in place of the parts of each sparse matrix. `groups` has the attributes of each group."""
    joined = dict(variables)
    for group in dict.fromkeys(name.rpartition("/")[0] for name in variables):
        paths = {part: f"{group}/{part}".lstrip("/") for part in _PARTS}
        parts = {part: variables[path] for part, path in paths.items() if path in variables}
        if "data" in parts and ({"indices", "indptr"} <= set(parts) or ("shape" in parts and len(parts) > 3)):
            joined = {name: each for name, each in joined.items() if name not in paths.values()}
            name = group or "features"
            joined[name] = _matrix(f"The sparse matrix {name!r} in {source}", parts, groups.get(group, {}))
    return joined


def _matrix(what: str, parts: Mapping[str, Variable], attributes: Mapping[str, Any]) -> Variable:
    import scipy.sparse

    def read(part: str, start: int = 0, stop: int | None = None) -> np.ndarray:
        shape = parts[part].shape
        return np.asarray(
            parts[part].read((slice(start, shape[0] if stop is None else stop),) if shape else ())
        )

    def declared(part: str, *keys: str) -> Any:
        return (
            read(part)[()] if part in parts else next((attributes[k] for k in keys if k in attributes), None)
        )

    layout = as_text(declared("format", "encoding-type", "h5sparse_format", "format"))[:3]
    shape = declared("shape", "shape", "h5sparse_shape")
    if layout not in ("csr", "csc", "coo") or shape is None or len(shape) != 2:
        raise InputError(
            f"{what} is not declared as CSR, CSC or COO. Save it with scipy.sparse.save_npz(csr)."
        )
    shape = tuple(map(int, shape))

    def read_rows(region: tuple[slice, ...]) -> np.ndarray:
        edges = read("indptr", region[0].start, region[0].stop + 1)
        values, columns = (read(part, int(edges[0]), int(edges[-1])) for part in ("data", "indices"))
        rows = scipy.sparse.csr_array(
            (values, columns, edges - edges[0]), (region[0].stop - region[0].start, shape[1])
        )
        rows.check_format()  # SciPy would follow a damaged index out of its array.
        return rows.toarray()

    if layout == "csr":
        return Variable(shape, parts["data"].dtype, read_rows)
    if parts["data"].shape[0] > MAX_CONVERTED_VALUES:
        raise InputError(
            f"{what} is {layout.upper()}, for which the limit is {MAX_CONVERTED_VALUES:,} values. "
            "Save it as CSR."
        )
    if layout == "coo":
        places = tuple(read("coords")) if "coords" in parts else (read("row"), read("col"))
        return of_matrix(scipy.sparse.coo_array((read("data"), places), shape))
    matrix = scipy.sparse.csc_array((read("data"), read("indices"), read("indptr")), shape)
    matrix.check_format()
    return of_matrix(matrix)
