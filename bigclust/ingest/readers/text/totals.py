"""Refuses a table that ends in a row of totals, which would become a cluster of its own."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from bigclust.errors import InputError
from bigclust.ingest.readers.cells import BadCell, to_numbers, to_text
from bigclust.ingest.readers.table import head_rows

_LABEL = re.compile(r"(grand )?(totals?|totale|sum|summe|gesamt|mean|average|合计|合計):?", re.IGNORECASE)
_SUMMED_COLUMNS = 8  # enough to know a row of totals, at no cost to speak of
_ROUNDING = 1e-3  # A sheet rounds what it shows, so its totals are off by up to this share.
_NO_COINCIDENCE = 1e-6  # A real defect must never be refused, so one that might match this often is kept.
_IN_PROPORTION = 0.01  # Columns whose shares agree so closely may be one measurement in two units.


def refusing_totals(
    source: str, batches: Iterator[pa.RecordBatch], numeric: Sequence[int], decimal: str
) -> Iterator[pa.RecordBatch]:
    """Pass the batches on, and raise at their end if the last row is a summary."""
    sums, tail = dict.fromkeys(numeric[:_SUMMED_COLUMNS], 0.0), list[pa.RecordBatch]()
    for batch in filter(len, batches):
        for column in sums:
            with suppress(BadCell), np.errstate(all="ignore"):  # A bad cell is named where it is converted.
                sums[column] += np.nansum(to_numbers(batch.column(column), decimal))
        rows = head_rows(batch.num_columns)
        tail.append(batch[-rows:])
        while sum(map(len, tail[1:])) >= rows:
            del tail[0]
        yield batch
    if not tail:
        return
    if label := _label(tail):
        raise InputError(f"The last row of {source} is a summary ({label!r}), not a defect. Delete it.")
    with suppress(BadCell), np.errstate(all="ignore"):
        columns = [np.concatenate([to_numbers(each.column(at), decimal) for each in tail]) for at in sums]
        chance = chance_of_totals(columns, list(sums.values()))
        if chance < 1 and chance * _chance_of_blanks(tail) < _NO_COINCIDENCE:
            raise InputError(
                f"The last row of {source} is the sum of those above it. Delete it or, if it is a defect, "
                "move it up."
            )


def refuse_totals_of_each(
    batch: pa.RecordBatch, edges: np.ndarray, numeric: Sequence[int], decimal: str
) -> None:
    """The same for the tables between these edges. A look at them all at once clears nearly every one."""
    last_rows, are_suspect = edges[1:] - 1, np.zeros(len(edges) - 1, bool)
    for cells in (column for column in batch.columns if column.type == pa.string()):
        are_suspect |= [bool(_LABEL.fullmatch(cell)) for cell in to_text(cells.take(last_rows)).to_pylist()]
    for column in numeric[:_SUMMED_COLUMNS]:
        values = to_numbers(batch.column(column), decimal)
        with np.errstate(all="ignore"):
            sums, last = np.add.reduceat(np.where(np.isnan(values), 0, values), edges[:-1]), values[last_rows]
            are_suspect |= np.abs(sums - 2 * last) < 2 * _ROUNDING * np.abs(last)
    for start, stop in zip(edges[:-1][are_suspect], edges[1:][are_suspect], strict=True):
        list(refusing_totals("one of the files", iter([batch[start:stop]]), numeric, decimal))


def chance_of_totals(columns: Sequence[np.ndarray], sums: Sequence[float]) -> float:
    """That a real defect comes as close to the sums of the rows above it as the last row does.

    `columns` hold the last rows, and `sums` are over all rows. The worst case is assumed: the rows are
    sorted by a heavy-tailed size, which exceeds x times the next largest with a chance of 1 / x.
    """
    chances = {}
    for values, total in zip(columns, sums, strict=True):
        last, above = values[-1], values[:-1][np.isfinite(values[:-1])]
        error = abs(total - 2 * last)
        if error < _ROUNDING * abs(last) and len(above := np.unique(above)) > 1:
            # Counts match exactly far more often than values with many decimals do.
            resolution, largest = np.diff(above).min(), np.abs(above).max()
            scale = max(abs(last), largest)
            chances[largest / abs(last)] = max(2 * error, resolution) / scale * largest / scale
    chance, previous = 1.0, 0.0
    for share in sorted(chances):
        if share > previous * (1 + _IN_PROPORTION):
            chance *= chances[share]
        previous = share
    return chance


def _cells(tail: Sequence[pa.RecordBatch], column: int) -> list[str]:
    return [cell for batch in tail for cell in to_text(batch.column(column)).to_pylist()]


def _label(tail: Sequence[pa.RecordBatch]) -> str | None:
    """The last row's first filled cell, if that is a word like "Total" which no row above has."""
    for column in range(tail[-1].num_columns) if tail[-1].num_columns > 1 else ():
        *others, cell = _cells(tail, column)
        if cell:
            return cell if _LABEL.fullmatch(cell) and cell not in others else None
    return None


def _chance_of_blanks(tail: Sequence[pa.RecordBatch]) -> float:
    """A row of totals leaves cells blank that every defect fills, such as its id."""
    for column in range(tail[-1].num_columns):
        if not any(_cells([tail[-1][-1:]], column)) and all(others := _cells(tail, column)[:-1]):
            return 1 / (len(others) + 1)
    return 1.0
