"""Parses small files as one, since examining a file takes far longer than parsing a hundred rows.

One of them has been examined. If any other differs from it in a way that could change how that file is read,
or get it refused, they are not joined.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigclust.errors import InputError
from bigclust.ingest.readers.cells import BadCell, looks_numeric, to_numbers, to_text
from bigclust.ingest.readers.table import FEWEST_HEAD_ROWS, Joined
from bigclust.ingest.readers.text.decimals import mark_of
from bigclust.ingest.readers.text.parsing import Parser, blank_rows
from bigclust.ingest.readers.text.totals import refuse_totals_of_each


def join(parser: Parser, is_told_decimal: bool, paths: Sequence[Path], numbers: Collection[int]) -> Joined:
    """`parser` is that of one of the files, whose header is its first line and whose data follows at once."""
    with suppress(OSError, UnicodeError, pa.ArrowInvalid, BadCell, InputError):
        files = [path.read_bytes().splitlines() for path in paths]
        if not all(lines and lines[0] == files[0][0] for lines in files):
            return None
        bodies = [list(filter(None, lines[1:])) for lines in files]
        batch, lengths = parser.parse(b"\n".join(chain(*bodies, [b""])), numbers), list(map(len, bodies))
        # With a row for each line, no quote reaches from one file into the next.
        if len(batch) != sum(lengths) or blank_rows(batch).any():
            return None
        edges = np.unique(np.cumsum([0, *lengths]))
        if not _are_measurements(batch.take(edges[:-1]), numbers, parser.decimal):
            return None
        if not is_told_decimal and not _have_the_same_decimal_mark(parser, batch, bodies):
            return None
        refuse_totals_of_each(batch, edges, sorted(numbers), parser.decimal)
        return batch, lengths
    return None


def _are_measurements(first_rows: pa.RecordBatch, numbers: Collection[int], decimal: str) -> bool:
    """Whether each has a number, unlike a row of dashes or of units. A unit may be 1."""
    has_number = np.zeros(len(first_rows), bool)
    for at in numbers:
        values = to_numbers(first_rows.column(at), decimal)
        has_number |= ~np.isnan(values) & (values != 1)
        if has_number.all():
            return True
    return False


def _have_the_same_decimal_mark(parser: Parser, batch: pa.RecordBatch, bodies: Sequence[list[bytes]]) -> bool:
    decimal, separator = parser.decimal, parser.text.separator
    for cells in (column for column in batch.columns if column.type == pa.string()):
        with_other_mark = cells.filter(pc.match_substring(cells, "," if decimal == "." else "."))
        if any(map(looks_numeric, to_text(with_other_mark.unique()).to_pylist())):
            return False

    def shows_the_mark(lines: list[bytes]) -> bool:
        rows = (line.decode(parser.text.encoding).split(separator) for line in lines[:FEWEST_HEAD_ROWS])
        is_shown = any(mark_of(cell.strip('" ')) == decimal for row in rows for cell in row)
        return is_shown or decimal.encode() not in b"".join(lines)

    # Elsewhere a number like 1.250 is no cause for doubt.
    return (decimal == "." and separator != ";") or all(map(shows_the_mark, bodies))
