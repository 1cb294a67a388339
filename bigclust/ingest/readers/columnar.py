"""Parquet files and DataFrames: tables whose columns have types."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote

import pyarrow as pa

from bigclust.data.feature_store import check_width
from bigclust.ingest.cells import to_text
from bigclust.ingest.table import HEAD_ROWS, Table, batch_rows, fields_of

if TYPE_CHECKING:
    import pandas as pd

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def open_parquet(path: Path) -> Table:
    """Folders named like line=A on the way to the file are text columns, as Hive and Spark write them."""
    import pyarrow.parquet as pq

    def open_file() -> pq.ParquetFile:
        # Without a buffer size, Arrow reads a whole row group's column at once, however large.
        return pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)

    with open_file() as file:
        schema, rows = file.schema_arrow, file.metadata.num_rows
    check_width(len(schema))
    partitions: dict[str, str] = {}
    for folder in path.absolute().parents:
        name, equals, value = map(unquote, folder.name.partition("="))
        if not equals:
            break
        if name not in schema.names:
            partitions = {name: "" if value == _HIVE_NULL else value} | partitions

    def read(step: int) -> Iterator[pa.RecordBatch]:
        with open_file() as file:
            empty = [pa.RecordBatch.from_pylist([], schema)]
            for batch in file.iter_batches(step, use_threads=False) if rows else empty:
                for name, value in partitions.items():
                    batch = batch.append_column(name, pa.repeat(value, len(batch)).dictionary_encode())
                yield batch

    head = next(read(HEAD_ROWS))
    fields = fields_of(head)
    return Table(str(path), fields, head, lambda _: read(batch_rows(len(fields))), rows)


def open_frame(frame: pd.DataFrame) -> Table:
    """An index that has a name, or holds text or dates, is a text column."""
    check_width(frame.shape[1])
    names = [str(name) for name in frame.columns]
    columns = [from_pandas(frame.iloc[:, at]) for at in range(frame.shape[1])]
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        label = "index" if name is None else str(name)
        if label not in names and (name is not None or values.dtype.kind != "i"):
            names.append(label)
            columns.append(to_text(from_pandas(values.to_series())).dictionary_encode())
    whole = pa.RecordBatch.from_arrays(columns, names)
    fields = fields_of(whole[:HEAD_ROWS])
    step = batch_rows(len(fields))

    def batches(_: object) -> Iterator[pa.RecordBatch]:
        return (whole[start : start + step] for start in range(0, len(whole), step))

    return Table("the DataFrame", fields, whole[:HEAD_ROWS], batches, len(whole))


def from_pandas(series: pd.Series) -> pa.Array:
    try:
        values = pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        # Words among numbers: as text, they meet the same rules as in a CSV file.
        values = pa.array([str(value) for value in series], pa.string(), mask=series.isna().to_numpy())
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
