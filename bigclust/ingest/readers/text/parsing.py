"""Arrow parses the lines of data: blocks of them side by side or, where that fails, all in order."""

import codecs
from collections import deque
from collections.abc import Collection, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bigclust.ingest.readers.cells import is_text, to_text
from bigclust.ingest.readers.text.lines import MAX_LINE, Text

BLOCK_BYTES = 2 << 20  # Wide tables take larger ones, for enough rows a batch.
_MOST_THREADS = 4  # More would parse faster than one thread can write.
# A block of so many columns takes 50 MB or more once it is parsed, so fewer may be under way.
_WIDE, _VERY_WIDE = 250, 2000
_BLANKS = " \t\xa0"
# The commonest of MISSING_WORDS, as programs spell them. A block with another is parsed again, as text.
_MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "\\N", "?"]


@dataclass(frozen=True)
class Parser:
    """Its methods raise ArrowInvalid or UnicodeError at a faulty line, without saying which."""

    text: Text
    skipped: int  # the lines above the data
    width: int
    wordy: Sequence[int]  # the columns of text
    decimal: str

    def batches(self, numbers: Collection[int], threads: int) -> Iterator[pa.RecordBatch]:
        """The columns in `numbers` are floats wherever Arrow can read them so. All else is text."""
        if self.width >= _WIDE:
            threads = min(threads, 2 if self.width < _VERY_WIDE else 1)
        done, parsed = 0, self._side_by_side(numbers, min(threads, _MOST_THREADS))
        with suppress(pa.ArrowInvalid, UnicodeError), closing(parsed):
            for batch in parsed:
                done += len(batch)
                yield batch
            return
        for batch in self._in_order():
            yield batch[min(done, len(batch)) :]
            done = max(0, done - len(batch))

    def parse(self, lines: bytes, numbers: Collection[int]) -> pa.RecordBatch:
        """Lines of data from another file that is written the same way."""
        block = self._utf8(pa.BufferReader(lines)).read_buffer()
        return pa.concat_batches(self._parse_block(block, 0, numbers))

    def _side_by_side(self, numbers: Collection[int], threads: int) -> Generator[pa.RecordBatch]:
        coming: deque[Future[list[pa.RecordBatch]]] = deque()
        with ThreadPoolExecutor(threads) as pool:
            skipped = 0 if self.text.rewrite else self.skipped
            for block in self._blocks(BLOCK_BYTES * min(4, 1 + self.width // _WIDE)):
                coming.append(pool.submit(self._parse_block, block, skipped, numbers))
                skipped = 0
                if len(coming) > 2 * (threads - 1):
                    yield from coming.popleft().result()
            while coming:
                yield from coming.popleft().result()

    def _parse_block(self, block: pa.Buffer, skipped: int, numbers: Collection[int]) -> list[pa.RecordBatch]:
        options = self._options(len(block) + 1, skipped, numbers, _BLANKS)
        try:
            table = pyarrow.csv.read_csv(pa.BufferReader(block), *options)
        except pa.ArrowInvalid:
            if not numbers:
                raise
            return self._parse_block(block, skipped, ())
        if numbers and _has_row_without_numbers(table, numbers):  # Only as text is NA told from a blank.
            return self._parse_block(block, skipped, ())
        # A block that ends inside quotes has too few cells in its last row, or a line break at their end.
        if len(table) and str(table.column(self.width - 1)[-1].as_py()).endswith(("\n", "\r")):
            raise pa.ArrowInvalid("a value goes on in the next block")
        return list(map(self._checked, table.to_batches()))

    def _in_order(self) -> Iterator[pa.RecordBatch]:
        contents: Iterable[pa.NativeFile] = [self._utf8(self.text.stream())]
        if self.text.rewrite:
            contents = map(pa.BufferReader, self._blocks(MAX_LINE // 2))
        options = self._options(2 * MAX_LINE, 0 if self.text.rewrite else self.skipped, (), f'{_BLANKS}"')
        for content in contents:
            yield from map(self._checked, pyarrow.csv.open_csv(content, *options))

    def _blocks(self, size: int) -> Iterator[pa.Buffer]:
        """Whole lines, of about this size together. Lines that are rewritten begin at the data."""
        rest = b""
        if self.text.rewrite:
            lines = bytearray()
            for line in islice(self.text.lines(), self.skipped, None):
                lines += line.encode()
                if len(lines) > size:
                    yield pa.py_buffer(bytes(lines))
                    lines.clear()
            rest = bytes(lines)
        else:
            with self._utf8(self.text.stream()) as stream:
                while more := stream.read(size):
                    block = rest + more
                    if end := (block.rfind(b"\n") + 1 or block.rfind(b"\r") + 1):
                        yield pa.py_buffer(block)[:end]
                    if len(rest := block[end:]) > MAX_LINE:
                        raise pa.ArrowInvalid("a line is too long")
        if rest:
            yield pa.py_buffer(rest)

    def _utf8(self, stream: pa.NativeFile) -> pa.NativeFile:
        return pa.transcoding_input_stream(stream, codecs.lookup(self.text.encoding).name, "utf-8")

    def _options(self, block: int, skipped: int, numbers: Collection[int], blanks: str) -> tuple[Any, ...]:
        """A line of the wrong length is passed over if it has only separators and `blanks`."""
        names, filler = [str(at) for at in range(self.width)], self.text.separator + blanks
        read = pyarrow.csv.ReadOptions(
            use_threads=False, block_size=block, skip_rows=skipped, column_names=names
        )
        parse = pyarrow.csv.ParseOptions(
            delimiter=self.text.separator,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "error" if row.text.strip(filler) else "skip",
        )
        convert = pyarrow.csv.ConvertOptions(
            column_types={name: pa.float64() if int(name) in numbers else pa.string() for name in names},
            null_values=_MISSING if numbers else [""],
            strings_can_be_null=not numbers,
            decimal_point=self.decimal,
        )
        return read, parse, convert

    def _checked(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Raises if a quote that is never closed has taken in whole lines."""
        for cells in map(batch.column, self.wordy):
            if cells.type == pa.string() and b"\n" in bytes(cells.buffers()[2] or b""):
                multiline = cells.filter(pc.match_substring_regex(cells, r"(?s)\n(.*[^)\]])?$"))
                separators = pc.max(pc.count_substring(multiline, self.text.separator)).as_py() or 0
                if separators >= max(self.width - 1, 1):
                    raise pa.ArrowInvalid("a quote is not closed")
        return batch


def _has_row_without_numbers(table: pa.Table, numbers: Collection[int]) -> bool:
    if not all(table.column(at).null_count for at in numbers):
        return False
    return pc.any(reduce(pc.and_, (table.column(at).is_null() for at in numbers))).as_py()


def blank_rows(batch: pa.RecordBatch) -> np.ndarray:
    blank = pa.scalar(True)
    # Numbers first: they settle it without a look at any text.
    for column in sorted(batch.columns, key=lambda column: is_text(column.type)):
        blank = pc.and_(blank, pc.equal(to_text(column), "") if is_text(column.type) else column.is_null())
        if not blank.true_count:
            break
    return blank.to_numpy(zero_copy_only=False)
