"""Arrow's own file and stream formats. Feather 2 is the first.

A batch is as large as its writer made it. The file is mapped, so a plain batch is read a part at a time. A
compressed one can only be decoded whole, and PyArrow does not tell its size before that. Its metadata does.
"""

import mmap
import struct
from collections.abc import Iterator

import pyarrow as pa

from bigclust.data.source import check_chunk_size
from bigclust.ingest.readers.table import ReadOptions, Table, in_batches, no_rows, table_of
from bigclust.ingest.sources.files import File

# The positions of fields in the tables of Arrow's File.fbs and Message.fbs.
_FOOTER_BATCHES, _MESSAGE_HEADER, _BATCH_BUFFERS, _BATCH_COMPRESSION = 3, 2, 2, 3
_FILE_MARK = b"ARROW1"
_REMEDY = "Write it again in smaller batches (chunksize in write_feather), uncompressed, or as Parquet"


def read(file: File, _: ReadOptions) -> Table:
    return table_of(str(file), lambda: _batches(file))


def _batches(file: File) -> Iterator[pa.RecordBatch]:
    with file.local.open("rb") as opened:
        mapped = mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ)
    content = pa.py_buffer(mapped)
    if file.start.startswith(_FILE_MARK):
        reader, messages = pa.ipc.open_file(content), _listed_messages(content)
        whole: Iterator[pa.RecordBatch] = map(reader.get_batch, range(reader.num_record_batches))
    else:
        whole = reader = pa.ipc.open_stream(content)
        messages = (each for each in pa.ipc.MessageReader.open_stream(content) if each.type == "record batch")
    yield no_rows(reader.schema)
    for message in messages:
        check_chunk_size(str(file), _decoded_bytes(message), _REMEDY)
        for part in in_batches([next(whole)]):
            yield pa.concat_batches([part])  # A copy, which does not keep its whole batch in memory.
            mapped.madvise(mmap.MADV_DONTNEED)
            del part  # Else the last part would, while the next batch is decoded.


def _listed_messages(content: pa.Buffer) -> Iterator[pa.ipc.Message]:
    end = len(content) - len(_FILE_MARK) - 4
    footer = content[end - _integer(content, end) : end]
    for offset, _, _ in _records(footer, _field(footer, _integer(footer, 0), _FOOTER_BATCHES), "<qi4xq"):
        yield pa.ipc.read_message(content[offset:])


def _decoded_bytes(message: pa.ipc.Message) -> int:
    """0 if the batch is not compressed. Else each of its buffers begins with its decoded length."""
    metadata = message.metadata
    batch = _field(metadata, _integer(metadata, 0), _MESSAGE_HEADER)
    if not _field(metadata, batch, _BATCH_COMPRESSION):
        return 0
    buffers = _records(metadata, _field(metadata, batch, _BATCH_BUFFERS), "<qq")
    return sum(_integer(message.body, offset, "<q") for offset, length in buffers if length)


def _field(flatbuffer: pa.Buffer, table: int, position: int) -> int:
    """Where the table or vector in this field of a table begins, or 0 if the field is absent."""
    vtable, entry = table - _integer(flatbuffer, table), 4 + 2 * position
    offset = _integer(flatbuffer, vtable + entry, "<H") if entry < _integer(flatbuffer, vtable, "<H") else 0
    return offset and table + offset + _integer(flatbuffer, table + offset)


def _records(flatbuffer: pa.Buffer, vector: int, layout: str) -> Iterator[tuple[int, ...]]:
    size = _integer(flatbuffer, vector) * struct.calcsize(layout) if vector else 0
    return struct.iter_unpack(layout, flatbuffer[vector + 4 : vector + 4 + size])


def _integer(buffer: pa.Buffer, at: int, layout: str = "<i") -> int:
    return struct.unpack_from(layout, buffer, at)[0]
