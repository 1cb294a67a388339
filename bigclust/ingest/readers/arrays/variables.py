"""Named arrays as one table: each has a value, a vector or a record for every row.

A lone 2-D array is a bare matrix, whose columns go by position.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from bigclust.data.packing import as_text, unmasked
from bigclust.data.source import InMemory, Lazy, Stored, check_width
from bigclust.errors import MAX_COLUMNS, InputError
from bigclust.ingest.readers.cells import is_numeric
from bigclust.ingest.readers.dataframes import from_pandas
from bigclust.ingest.readers.table import HEAD_ROWS, Field, Table, batch_rows, fields_of, positions
from bigclust.text import listed

_MOST_VALUES_A_READ = 1 << 23  # 64 MB of floats: past that, a chunk is decoded twice rather than held whole
_MOST_SETTINGS = 100  # A smaller array of another length is a list of classes or settings, and no column.
_SPLIT = re.compile(r"(train)(?:ing)?|(test)(?:ing)?|(val)(?:id(?:ation)?)?", re.IGNORECASE)


@dataclass(frozen=True)
class Variable:
    """An array in a container, which is read when it is needed."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[tuple[slice, ...]], Any]  # takes slices of the first axes; fill values come as NaN
    chunks: tuple[int, ...] | None = None
    dimensions: tuple[str, ...] = ()  # where the format names the axes
    attributes: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, array: Any) -> Variable:
        """Of a source, or of anything that is sliced like a NumPy array."""
        if isinstance(array, Stored):
            edges = array.chunk_edges()
            chunks = None if edges is None or len(edges) < 2 else (int(edges[1]),)
            return cls(array.shape, array.dtype, lambda at: array.read(at[0].start, at[0].stop), chunks)
        if isinstance(array, Lazy):
            return cls(array.shape, array.dtype, lambda at: array.array[at].compute(), array.array.chunksize)
        array = array.array if isinstance(array, InMemory) else array
        dtype = array.dtype if isinstance(array.dtype, np.dtype) else np.asarray(array[:0]).dtype  # PyTorch's
        return cls(tuple(array.shape), dtype, array.__getitem__)

    @property
    def width(self) -> int:
        return math.prod(self.shape[1:])

    def along(self, dimension: str) -> Variable:
        """With this axis first."""
        axis = self.dimensions.index(dimension)

        def moved(each: Any) -> Any:
            return each and (each[axis], *each[:axis], *each[axis + 1 :])

        def read(region: tuple[slice, ...]) -> np.ndarray:
            return np.moveaxis(unmasked(self.read((*[slice(None)] * axis, region[0]))), axis, 0)

        if axis == 0:
            return self
        return Variable(
            moved(self.shape), self.dtype, read, moved(self.chunks), moved(self.dimensions), self.attributes
        )


def table_of_arrays(source: str, variables: Mapping[str, Variable]) -> Table:
    """The largest array says how many rows there are. Coordinates are kept, and are no features."""
    variables = {name: each for name, each in variables.items() if each.shape}
    coordinates = _coordinates(variables)
    data = {name: each for name, each in variables.items() if name not in coordinates} or variables
    largest = max(data.values(), key=lambda each: (not _is_text(each), math.prod(each.shape)), default=None)
    if largest is None or (len(variables) == 1 and sum(size > 1 for size in largest.shape[1:]) > 1):
        shapes = listed(f"{name} {each.shape}" for name, each in variables.items()) or "nothing"
        raise InputError(f"{source} holds {shapes}. Give a 2-D array with one row for each defect.")
    notes = []
    if largest.dimensions:
        row = _row_dimension(largest, variables)
        if row != largest.dimensions[0]:
            notes.append(f"{source}: a row is one entry along {row!r}, the dimension that its arrays share.")
        columns = {
            name: each.along(row)
            for name, each in variables.items()
            if row in each.dimensions
            or (not each.dimensions and each.shape[0] == largest.along(row).shape[0])
        }
        # NetCDF stores only as much of an unlimited dimension as was written to each variable.
        rows = max(each.shape[0] for each in columns.values())
    else:
        rows = largest.shape[0]
        columns = {name: each for name, each in variables.items() if each.shape[0] == rows}
    others = {name: each for name, each in data.items() if name not in columns}
    _refuse_other_lengths(source, others, columns, rows)
    others |= {name: each for name, each in columns.items() if name in coordinates and _is_vector(each)}
    if others:
        notes.append(f"{source}: left out {listed(others)}, without one value or vector for each row.")
    columns = {name: each for name, each in columns.items() if name not in others}
    _refuse_splits(source, columns)
    table = replace(_stream(source, columns, rows), notes=notes, context=frozenset(coordinates & {*columns}))
    if len(columns) == 1 and not largest.dtype.names and table.fields[0].kind == "embedding":
        fields = [
            Field(name, 0, at, "matrix", "matrix") for at, name in enumerate(positions(len(table.fields)))
        ]
        return replace(table, fields=fields, has_header=False)
    return table


def _is_text(variable: Variable) -> bool:
    """HDF5's lists of numbers are Python objects too, and their type says so."""
    holds_lists = isinstance(dict(variable.dtype.metadata or {}).get("vlen"), np.dtype)
    return variable.dtype.kind in "OSTU" and not holds_lists


def _is_vector(variable: Variable) -> bool:
    return len(variable.shape) > 1 and variable.dtype.kind != "S"


def _coordinates(variables: Mapping[str, Variable]) -> set[str]:
    """The arrays that, by the CF conventions, say where or when a value is, or are flags."""
    own = {
        name
        for name, each in variables.items()
        if each.dimensions == (_leaf(name),) or {"cf_role", "flag_meanings"} & set(each.attributes)
    }
    lists = (each.attributes.get(key, "") for each in variables.values() for key in ("coordinates", "bounds"))
    named = {_leaf(word) for words in lists for word in as_text(words).split()}
    return own | {name for name in variables if _leaf(name) in named}


def _leaf(path: str) -> str:
    return path.rpartition("/")[2]


def _row_dimension(largest: Variable, variables: Mapping[str, Variable]) -> str:
    """The largest array's first axis, unless more of the other arrays lie along a longer one."""

    def sharers(dimension: str) -> int:
        return sum(
            dimension in each.dimensions for name, each in variables.items() if _leaf(name) != dimension
        )

    sizes = zip(largest.dimensions, largest.shape, strict=True)
    return max((dimension for dimension, size in sizes if size >= largest.shape[0]), key=sharers)


def _refuse_other_lengths(
    source: str, others: Mapping[str, Variable], columns: Mapping[str, Variable], rows: int
) -> None:
    widths = {size for each in columns.values() for size in each.shape[1:]}

    def is_data(variable: Variable) -> bool:
        if _is_text(variable) or set(variable.shape) <= widths:
            return False
        is_as_wide = not widths.isdisjoint(variable.shape[1:])
        return is_as_wide or math.prod(variable.shape) > min(_MOST_SETTINGS, rows // 2)

    if rivals := [f"{name} {each.shape}" for name, each in others.items() if is_data(each)]:
        raise InputError(
            f"The arrays in {source} differ in length: {listed(rivals)} should have {rows:,} rows. "
            "Choose arrays or a group with --key, as in --key features,labels."
        )


def _refuse_splits(source: str, columns: Mapping[str, Variable]) -> None:
    """X_train and X_test hold different defects, even if equally many. Beside a plain X they are flags."""
    widest = max((each.width for each in columns.values()), default=0)
    names = [name for name, each in columns.items() if each.width == widest and not _is_text(each)]
    splits = {name: found.lastindex for name in names if (found := _SPLIT.search(name))}
    first: dict[str, str] = {}
    for name in splits if len(splits) == len(names) else ():
        if splits[other := first.setdefault(_SPLIT.sub("", name), name)] != splits[name]:
            raise InputError(
                f"{listed([other, name])} in {source} are sets of different rows, not columns of the same. "
                "Choose the arrays or the group of one set with --key, and add the other with --append."
            )


def chosen(source: object, names: Collection[str], key: str | None) -> dict[str, str]:
    """The full names of the arrays at or under `key`, by their names below it. Commas separate several."""
    if not key:
        return {name: name for name in names}
    path = key.strip().strip("/")
    if path in names:
        return {_leaf(path): path}
    if below := {name.removeprefix(f"{path}/"): name for name in names if name.startswith(f"{path}/")}:
        return below
    if "," in path:
        paths = [
            name
            for each in filter(str.strip, path.split(","))
            for name in chosen(source, names, each).values()
        ]
        return {name: name for name in paths}
    raise InputError(f"--key: {source} has no {path!r}. It holds {listed(names)}.")


def _stream(source: str, variables: Mapping[str, Variable], rows: int) -> Table:
    # Pictures beside the features are too wide to be features. They are not read, and may be dropped.
    unread = {name for name, each in variables.items() if len(each.shape) > 2 and each.width > MAX_COLUMNS}

    def read(start: int, stop: int) -> pa.RecordBatch:
        columns, count = {}, min(stop, rows) - start
        for name, variable in variables.items():
            if name in unread:
                columns[name] = pa.nulls(count, pa.list_(pa.list_(pa.float64())))
                continue
            end = min(stop, rows, variable.shape[0])
            block = _with_times(unmasked(variable.read((slice(min(start, end), end),))), variable.attributes)
            for member in block.dtype.names or [None]:
                column = _to_arrow(source, name, block[member] if member else block)
                label = name if member is None else member if len(variables) == 1 else f"{name}/{member}"
                padding = pa.nulls(count - len(column), column.type)
                columns[label] = pa.concat_arrays([column, padding]) if len(padding) else column
        return pa.record_batch(columns)

    in_use = [each for name, each in variables.items() if name not in unread]
    check_width(width := sum(each.width if _is_vector(each) else 1 for each in in_use))
    head = read(0, min(HEAD_ROWS, batch_rows(width)))
    fields = fields_of(head)
    step = batch_rows(len(fields))
    if in_use and (chunks := max(in_use, key=lambda each: each.width).chunks):
        step = min(math.ceil(step / chunks[0]) * chunks[0], max(step, _MOST_VALUES_A_READ // len(fields)))

    def batches(_: object) -> Iterator[pa.RecordBatch]:
        return (read(start, start + step) for start in range(0, rows, step))

    return Table(source, head, batches, rows)


def _with_times(block: np.ndarray, attributes: Mapping[str, Any]) -> np.ndarray:
    """Numbers in units like "days since 2024-01-01" are times."""
    units, calendar = (as_text(attributes.get(key, "")) for key in ("units", "calendar"))
    is_usual = calendar.lower() in ("", "standard", "gregorian", "proleptic_gregorian")
    if " since " not in units or not is_usual or block.dtype.kind not in "iuf" or block.ndim > 1:
        return block
    from xarray.coding.times import decode_cf_datetime

    if not len(block) or np.isnan(block).all():
        return np.full(len(block), "NaT", "M8[ns]")
    try:
        return decode_cf_datetime(block, units, calendar or None, use_cftime=False)
    except (ValueError, OverflowError):  # such as "metres since the weld"
        return block


def _to_arrow(source: str, name: str, block: np.ndarray) -> pa.Array:
    if block.dtype == "S1" and block.ndim == 2 and block.shape[1]:  # NetCDF's text, a character at a time
        block = np.ascontiguousarray(block).view(f"S{block.shape[1]}")[:, 0]
    kind, width = block.dtype.kind, math.prod(block.shape[1:])
    refusal = f"{name!r} in {source} holds {block.dtype}, not real numbers. Convert or remove it."
    if kind in "cV" or not width:
        raise InputError(refusal)
    if kind in "OTmM":
        import pandas as pd

        flat = block.ravel()
        values = from_pandas(
            pd.Series(flat) if kind in "mM" else pd.Series(flat.astype(object), dtype=object)
        )
    else:
        dtype = np.float64 if block.dtype == np.longdouble else block.dtype.newbyteorder("=")
        values = pa.array(np.ascontiguousarray(block, dtype).ravel())
    if pa.types.is_binary(values.type):
        values = values.cast(pa.string())
    if block.ndim == 1 or (width == 1 and kind not in "biuf"):
        return values
    if kind not in "biuf" and not is_numeric(values.type):
        raise InputError(refusal)
    return pa.FixedSizeListArray.from_arrays(values, width)
