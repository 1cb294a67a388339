"""Any reader's columns as single values and flat vectors, however their writer wrapped them."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigclust.data.source import check_width
from bigclust.errors import InputError
from bigclust.ingest.readers.cells import BadCell, holds_numbers, is_list, is_text, tidy
from bigclust.ingest.readers.table import Table, batch_rows, fields_of
from bigclust.ingest.readers.text.vectors import looks_like_vectors, parse_vectors
from bigclust.ingest.readers.types import UNITS_A_SECOND

Step = Callable[[pa.Array], pa.Array]

_SPARK_VECTOR = ["type", "size", "indices", "values"]
# Polars and Delta Lake give views, which few of Arrow's functions take.
_UNVIEWED = {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}


@dataclass(frozen=True)
class _Column:
    name: str
    origin: int  # the reader's column
    steps: tuple[Step, ...] = ()

    def of(self, batch: pa.RecordBatch) -> pa.Array:
        values = batch.column(self.origin)
        for step in self.steps:
            values = step(values)
        return values


def with_plain_columns(table: Table, named: Collection[str]) -> Table:
    """`named` are the columns that the user gave another role, whose text is never taken for a vector."""
    named, head = {tidy(name).casefold() for name in named}, table.head
    columns = []
    for at, name in enumerate(head.schema.names):
        is_named = tidy(name).casefold() in named or tidy(name) in table.context
        columns += _plan(_Column(name, at), head.column(at), is_named)
    if not any(column.steps for column in columns):
        return table

    def convert(batch: pa.RecordBatch, start: int, needed: Collection[int]) -> pa.RecordBatch:
        arrays = []
        for at, column in enumerate(columns):
            try:
                arrays.append(column.of(batch))
            except BadCell as bad:
                if at in needed:
                    raise InputError(
                        f"{table.place(start + bad.row)}: {bad.value[:80]!r} in the vector {column.name!r} "
                        "is not a number. Correct it, or --drop the column."
                    ) from None
                rest = pa.nulls(len(batch) - bad.row, pa.large_list(pa.float64()))
                arrays.append(pa.concat_arrays([column.of(batch[: bad.row]), rest]))
        return pa.RecordBatch.from_arrays(arrays, [column.name for column in columns])

    # A sparse vector grows when it is made dense, so one row shows first how many may be taken at once.
    step = batch_rows(len(fields_of(convert(head[:1], 0, ()))))
    head = convert(head[: 4 * step], 0, ())

    def batches(numbers: Collection[int]) -> Iterator[pa.RecordBatch]:
        start = 0
        for batch in table.batches({columns[at].origin for at in numbers if not columns[at].steps}):
            for at in range(0, len(batch), step):
                yield convert(batch[at : at + step], start + at, numbers)
            start += len(batch)

    return replace(table, fields=fields_of(head), head=head, batches=batches, join=None)


def _plan(column: _Column, values: pa.Array, is_named: bool) -> list[_Column]:
    """The plain columns that come of this one, judged by its first values."""
    kind, types = values.type, pa.types

    def then(step: Step, name: str = column.name) -> list[_Column]:
        return _plan(_Column(name, column.origin, (*column.steps, step)), step(values), is_named)

    if isinstance(kind, pa.Bool8Type):
        return then(lambda each: each.storage.cast(pa.bool_()))
    if isinstance(kind, pa.BaseExtensionType) and kind.extension_name.startswith("pandas."):  # periods, bins
        return then(lambda each: pa.array(each.to_pandas().astype("string")).dictionary_encode())
    if isinstance(kind, pa.BaseExtensionType):
        return [column] if isinstance(kind, pa.UuidType) else then(lambda each: each.storage)
    if kind in _UNVIEWED:
        return then(lambda each: each.cast(_UNVIEWED[kind]))
    if types.is_dictionary(kind) and kind.value_type in _UNVIEWED:
        return then(lambda each: each.cast(pa.dictionary(pa.int32(), _UNVIEWED[kind.value_type])))
    if types.is_dictionary(kind) and types.is_floating(kind.value_type) and not is_named:
        return then(lambda each: each.dictionary_decode())
    if types.is_run_end_encoded(kind):
        return then(pc.run_end_decode)
    if types.is_duration(kind) or types.is_interval(kind):
        return then(_seconds)
    if types.is_struct(kind) and not is_named:
        members = [member.name for member in kind]
        if members == _SPARK_VECTOR:
            return [replace(column, steps=(*column.steps, _dense))]
        if members == ["bytes", "path"]:  # a picture, as Hugging Face saves one
            return then(partial(pc.struct_field, indices=0))
        names = [f"{column.name}.{member}" for member in members]
        plans = (then(partial(pc.struct_field, indices=at), name) for at, name in enumerate(names))
        return list(chain.from_iterable(plans))
    if types.is_list_view(kind) or types.is_large_list_view(kind):
        return then(lambda each: _lists(each, each.flatten()))
    if is_list(kind) and is_list(kind.value_type) and holds_numbers(kind) and values.null_count < len(values):
        return then(_flattened)
    is_words = is_list(kind) and kind.value_type in (pa.string(), pa.large_string())
    if is_words and not is_named and looks_like_vectors(_joined(values)):
        return then(_joined)
    if is_text(kind) and not is_named and looks_like_vectors(values):
        if pc.match_substring(values.cast(pa.string()), "...").true_count:
            raise InputError(
                f"The vectors in the column {column.name!r} were saved with '...' in place of most of their "
                "numbers. Save them as lists, or in Parquet, or --drop the column."
            )
        return [replace(column, steps=(*column.steps, parse_vectors))]
    return [column]


def _seconds(values: pa.Array) -> pa.Array:
    if pa.types.is_duration(values.type):
        counts = values.cast(pa.int64()).cast(pa.float64(), safe=False)
        return pc.divide(counts, UNITS_A_SECOND[values.type.unit])
    parts = np.frombuffer(values.buffers()[1], "i4,i4,i8", values.offset + len(values))[values.offset :]
    # A month has 30 days, as PostgreSQL and DuckDB count it.
    seconds = (parts["f0"] * 30.0 + parts["f1"]) * 86400 + parts["f2"] / 1e9
    return pa.array(seconds, mask=values.is_null().to_numpy(zero_copy_only=False))


def _lengths(lists: pa.Array) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy()


def _offsets(lists: pa.Array) -> np.ndarray:
    return np.append(0, np.cumsum(_lengths(lists)))


def _lists(like: pa.Array, values: pa.Array) -> pa.Array:
    return pa.LargeListArray.from_arrays(_offsets(like), values)


def _joined(words: pa.Array) -> pa.Array:
    return pc.binary_join(_lists(words, words.flatten().cast(pa.string()).fill_null("nan")), " ")


def _flattened(matrices: pa.Array) -> pa.Array:
    """Lists of lists as lists, row by row."""
    inner = matrices.flatten()
    return pa.LargeListArray.from_arrays(_offsets(inner)[_offsets(matrices)], inner.flatten())


def _dense(vectors: pa.Array) -> pa.Array:
    """Spark's vectors, each of which is sparse (type 0) or dense (type 1)."""
    kind, size, indices, values = vectors.flatten()
    is_sparse, counts = pc.equal(kind, 0).fill_null(False).to_numpy(zero_copy_only=False), _lengths(values)
    widths = np.where(is_sparse, size.fill_null(0).to_numpy(), counts)
    check_width(int(widths.max(initial=0)))
    starts = np.append(0, np.cumsum(widths))
    places = np.arange(counts.sum()) - np.repeat(_offsets(values)[:-1], counts)
    places[np.repeat(is_sparse, counts)] = indices.filter(is_sparse).flatten().to_numpy(zero_copy_only=False)
    if (outside := (places < 0) | (places >= np.repeat(widths, counts))).any():
        raise BadCell(
            int(np.repeat(np.arange(len(vectors)), counts)[outside.argmax()]), "an index past its size"
        )
    dense = np.zeros(starts[-1])
    dense[np.repeat(starts[:-1], counts) + places] = values.flatten().to_numpy(zero_copy_only=False)
    return pa.LargeListArray.from_arrays(starts, dense)
