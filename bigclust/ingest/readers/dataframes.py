"""Tables that a Python program holds: pandas and Dask DataFrames, and whatever offers an Arrow stream."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from bigclust.data.source import check_width
from bigclust.errors import InputError
from bigclust.ingest.readers.table import (
    HEAD_ROWS,
    ReadOptions,
    Spool,
    Table,
    in_batches,
    streamed,
    table_of,
)

if TYPE_CHECKING:
    import pandas as pd


def read_pandas(frame: pd.DataFrame | pd.Series, _: ReadOptions) -> Table:
    whole, context = _as_batch(frame)
    return replace(table_of("the DataFrame", lambda: [whole], len(whole)), context=context)


def read_dask(frame: Any, _: ReadOptions) -> Table:
    """One partition at a time."""
    parts = frame.to_delayed()
    first, context = _as_batch(next(filter(len, (part.compute() for part in parts)), frame._meta))

    def batches(_: object) -> Iterator[pa.RecordBatch]:
        for number, part in enumerate(parts):
            batch, _ = _as_batch(part.compute())
            if len(batch) and batch.schema.names != first.schema.names:
                raise InputError(
                    f"Partition {number} of the Dask DataFrame has other columns than the first. Give all "
                    "the same columns, in the same order."
                )
            yield from in_batches([batch])

    return Table("the Dask DataFrame", first[:HEAD_ROWS], batches, context=context)


def _as_batch(frame: pd.DataFrame | pd.Series) -> tuple[pa.RecordBatch, frozenset[str]]:
    """The columns and the index, unless that only counts rows, and the names of what is no measurement."""
    frame = frame if frame.ndim == 2 else frame.to_frame()
    check_width(frame.shape[1])
    names = [str(name) for name in frame.columns]
    columns = [from_pandas(frame.iloc[:, at]) for at in range(frame.shape[1])]
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        label = "index" if name is None else str(name)
        if label not in names and (name is not None or values.dtype.kind != "i"):
            names.append(label)
            columns.append(from_pandas(values.to_series()))
    indexes = {*names[frame.shape[1] :], *(str(name) for name in frame.index.names if name is not None)}
    categories = {str(name) for name, kind in frame.dtypes.items() if kind == "category"}
    return pa.RecordBatch.from_arrays(columns, names), frozenset(indexes | categories)


def from_pandas(series: pd.Series) -> pa.Array:
    try:
        values = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        # Words among numbers, or tensors: as text, they meet the same rules as in a CSV file.
        cells = (value.tolist() if hasattr(value, "tolist") else value for value in series)
        values = pa.array(list(map(str, cells)), pa.string(), mask=series.isna().to_numpy())
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def read_stream(source: Any, _: ReadOptions) -> Table:
    name = f"the {type(source).__name__}"
    source = source.to_frame() if hasattr(source, "to_frame") else source  # a Polars Series
    if isinstance(source, pa.Table | pa.RecordBatch) or hasattr(source, "estimated_size"):  # Arrow, Polars
        return table_of(name, lambda: streamed(source), len(source))
    # A stream may not give its rows twice, and ingest may need them so.
    if isinstance(source, pa.RecordBatchReader):
        spool = _spools[source] = _spools.get(source) or _spooled(source)
    else:
        spool = _spooled(source)
    return table_of(name, lambda: streamed(spool.open()), spool.rows)


def _spooled(source: object) -> Spool:
    batches = streamed(source)
    return Spool(chain([next(batches)], in_batches(batches)))


# A reader is empty once it has been read, so its rows are kept for as long as the caller keeps it.
_spools: weakref.WeakKeyDictionary[pa.RecordBatchReader, Spool] = weakref.WeakKeyDictionary()
