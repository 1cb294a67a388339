"""Guesses from a table's first rows that its later rows may prove wrong."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigclust.errors import InputError
from bigclust.ingest.columns.inference import FLAGS, head_cells
from bigclust.ingest.readers.batch_reader import BatchReader
from bigclust.ingest.readers.cells import MISSING_WORDS, content_of
from bigclust.ingest.readers.table import Field, Table
from bigclust.ingest.readers.text.vectors import looks_like_vectors

_UNSET = sorted({*MISSING_WORDS, *(text for text, flag in FLAGS.items() if not flag)})


class LateNumbers(Exception):
    """These columns are features after all, so the ingest starts again."""

    def __init__(self, names: list[str]) -> None:
        self.names = names


@dataclass(frozen=True)
class Doubts:
    empty: tuple[str, ...] = ()  # They may yet hold numbers.
    flags: tuple[str, ...] = ()  # the columns that were taken for one-hot classes
    unset: tuple[str, ...] = ()  # those of them that held only zeros, and may count something rare
    flags_a_row: int = 0  # the most that were set together

    @classmethod
    def of(
        cls, table: Table, empty: Sequence[Field], flags: Sequence[Field], wanted: Collection[Field]
    ) -> Doubts:
        """Only the `wanted` fields could become features."""
        are_set = {each: _are_set(pa.array(head_cells(table, each))) for each in flags}
        return cls(
            tuple(each.name for each in empty if each in wanted),
            tuple(each.name for each in flags),
            tuple(each.name for each in flags if each in wanted and not are_set[each].any()),
            int(np.max(sum(are_set.values()))),
        )

    def check(self, cells: BatchReader, table: Table) -> None:
        """Raises `LateNumbers` if this batch disproves a guess."""

        def texts(names: Sequence[str]) -> dict[str, pa.Array]:
            return {name: cells.text(each) for name in names for each in table.named(name)[:1]}

        late = []
        for name, text in texts(self.empty).items():
            if content_of(text.unique().to_pylist(), cells.na_values) == "numbers":
                late.append(name)
            elif looks_like_vectors(text):
                raise InputError(
                    f"{name!r} in {cells.table.name} holds vectors, but none in its first rows. Put a row "
                    "that has one first, or --drop the column."
                )
        are_set = {name: _are_set(text) for name, text in texts(self.flags if self.unset else ()).items()}
        crowded = sum(are_set.values()) > self.flags_a_row
        late += [
            name
            for name, rows in are_set.items()
            if name in self.unset and 2 * (rows & crowded).sum() > rows.sum()
        ]
        if late:
            raise LateNumbers(late)


def _are_set(text: pa.Array) -> np.ndarray:
    return ~pc.is_in(pc.ascii_lower(text), pa.array(_UNSET)).to_numpy(zero_copy_only=False)
