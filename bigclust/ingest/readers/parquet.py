"""Parquet and Delta Lake: stored tables whose columns have types."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from bigclust.data.locations import not_installed, public_name
from bigclust.errors import InputError
from bigclust.ingest.readers.table import (
    HEAD_ROWS,
    ReadOptions,
    Spool,
    Table,
    batch_rows,
    fields_of,
    no_rows,
    saved_context,
    streamed,
    table_of,
)
from bigclust.ingest.sources.files import Address, File

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
# Without a buffer size, Arrow reads a whole row group's column at once, however large.
_STREAMING = {"buffer_size": 1 << 20, "pre_buffer": False, "page_checksum_verification": True}
_PROBED_ROWS = 16  # enough to see how large a row is, and few enough if each holds a picture
# Arrow holds a buffer, a dictionary and a page for each column that it reads: over 3 MB, in a large row
# group. Such a group of more columns is read a band of them at a time, into temporary files.
_BAND_COLUMNS, _BAND_BYTES = 140, 200 << 20


def read_parquet(file: File, _: ReadOptions) -> Table:
    """Folders named like line=A on the way to the file are text columns, as Hive and Spark write them."""
    import pyarrow.parquet as pq

    with file.stream() as content:
        parquet = pq.ParquetFile(content)
        empty, metadata = no_rows(schema := parquet.schema_arrow), parquet.metadata
    partitions = {name: value for name, value in _partitions(file).items() if name not in schema.names}

    groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
    bands: Sequence[list[str] | None] = [None]
    if len(schema) > _BAND_COLUMNS and any(group.total_byte_size > _BAND_BYTES for group in groups):
        bands = [schema.names[at : at + _BAND_COLUMNS] for at in range(0, len(schema), _BAND_COLUMNS)]

    def read(step: int, band: list[str] | None, group: int | None = None) -> Iterator[pa.RecordBatch]:
        with file.stream() as content:
            parquet = pq.ParquetFile(content, metadata=metadata, **_STREAMING)
            yield from parquet.iter_batches(step, None if group is None else [group], band, use_threads=False)

    def joined(parts: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
        batch = parts[0]
        if len(parts) > 1:
            batch = pa.record_batch([column for part in parts for column in part.columns], schema=schema)
        for name, value in partitions.items():
            batch = batch.append_column(name, pa.repeat(value, len(batch)).dictionary_encode())
        return batch

    def first(rows: int) -> pa.RecordBatch:
        parts = [next(read(rows, band)) for band in bands] if metadata.num_rows else [empty]
        return joined([part[: min(map(len, parts))] for part in parts])  # Some end with their row group.

    def batches(_: object) -> Iterator[pa.RecordBatch]:
        if len(bands) == 1:
            yield from (joined([batch]) for batch in read(step, None))
            return
        for group in range(len(groups)):
            spools = [Spool(read(step, band, group)) for band in bands]
            yield from map(joined, zip(*(spool.open() for spool in spools), strict=True))
            del spools

    stored = max((group.total_byte_size // max(group.num_rows, 1) for group in groups), default=0)
    probe = first(_PROBED_ROWS)
    row_bytes = max(stored, probe.nbytes // max(len(probe), 1))
    head = first(min(HEAD_ROWS, 4 * batch_rows(row_bytes // 8)))
    step = batch_rows(max(len(fields_of(head)), row_bytes // 8))
    return Table(str(file), head, batches, metadata.num_rows, context=saved_context(schema))


def _partitions(file: File) -> dict[str, str]:
    partitions: dict[str, str] = {}
    for folder in file.path.parents:
        name, equals, value = map(unquote, folder.name.partition("="))
        if not equals:
            break
        partitions = {name: "" if value == _HIVE_NULL else value} | partitions
    return partitions


def read_delta(address: Address, _: ReadOptions) -> Table:
    """The rows of the version that is current when the table is opened."""
    name = public_name(str(address))
    try:
        import deltalake
    except ImportError:
        raise not_installed(f"The Delta table {name}", "deltalake") from None

    @contextmanager
    def blaming() -> Iterator[None]:
        try:
            yield
        except deltalake.exceptions.DeltaError as error:
            raise InputError(f"Cannot read the Delta table {name}: {public_name(str(error))}") from None

    with blaming():
        delta: Any = deltalake.DeltaTable(address)

    def read() -> Iterator[pa.RecordBatch]:
        with blaming():  # With one partition the rows come in the same order every time.
            yield from streamed(delta.scan(session_config={"datafusion.execution.target_partitions": 1}))

    return replace(table_of(name, read), context=frozenset(delta.metadata().partition_columns), is_live=True)
