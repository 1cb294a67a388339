"""Turns one table's batches into rows of a store's layout."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from bigclust.data.feature_store import SOURCE_ROW
from bigclust.errors import InputError
from bigclust.ingest.columns.context import ContextReader, open_pictures
from bigclust.ingest.columns.features import dtype_of, find_features
from bigclust.ingest.columns.inference import guess_context
from bigclust.ingest.columns.roles import ColumnPlan
from bigclust.ingest.options import Reading, values_of
from bigclust.ingest.readers.batch_reader import BatchReader
from bigclust.ingest.readers.cells import na_numbers
from bigclust.ingest.readers.table import Field, Table, column_names
from bigclust.text import listed


@dataclass
class StoreRows:
    """A batch of rows in a store's layout."""

    numbers: np.ndarray  # each row's position in its source
    features: np.ndarray
    ids: pa.Array | None
    truth: pa.Array | None
    kept: dict[str, pa.Array]

    def __len__(self) -> int:
        return len(self.numbers)

    def where(self, wanted: np.ndarray) -> StoreRows:
        if wanted.all():
            return self
        ids, truth = (None if text is None else text.filter(wanted) for text in (self.ids, self.truth))
        kept = {name: values.filter(wanted) for name, values in self.kept.items()}
        return StoreRows(self.numbers[wanted], self.features[wanted], ids, truth, kept)


class Converter:
    """Matches a table's columns to a layout by name. Only the features and the id must be there."""

    def __init__(self, table: Table, plan: ColumnPlan, reading: Reading, store: Path) -> None:
        layout, roles = plan.layout, plan.layout.roles
        self.table, self.layout = table, layout
        self.na_values = na_values = (*roles.na_values, *values_of(reading.na_values))
        self._unlabelled = (*roles.unlabelled, *values_of(reading.unlabelled))

        def find(name: str) -> Field | None:
            return next(iter(table.named(name)), None)

        self._pictures = None
        if image := find(roles.image) if roles.image else None:
            # The pictures are described, unless the table has their features already, as a store has.
            recipe = (
                (reading.encoder, layout) if layout.encoder and not find(layout.columns[-1]) else (None, None)
            )
            self._pictures = open_pictures(table, image, store, *recipe)
        describer = self._pictures and self._pictures.describer
        theirs = {name: at for at, name in enumerate(describer.columns if describer else ())}
        self._described = {at: theirs[name] for at, name in enumerate(layout.columns) if name in theirs}
        own = [at for at in range(len(layout.columns)) if at not in self._described]
        self.features = find_features(table, [layout.columns[at] for at in own])
        self._fields = dict(zip(own, self.features, strict=True))
        self.id = None if roles.id is None else table.select([roles.id], "--id")[0]
        truth = () if roles.truth_is_external else roles.truth
        self.truth = table.select(truth, "--truth") if any(map(find, truth)) else []
        kept = {name: find(name) for name in layout.kept if name != SOURCE_ROW or find(name)}
        self._context = ContextReader(table, layout, kept, not plan.time_is_guessed, self._pictures, store)
        self._doubts = plan.doubts

        known = {*self.features, self.id, *self.truth, *kept.values()}
        known.update(each for name in roles.drop for each in table.named(name))
        for term in table.terms(reading.drop):
            with suppress(InputError):  # One of several files may lack it.
                known.update(table.select([term], "--drop"))
        extra = [each for each in table.fields if each not in known]
        self._refuse_extra(extra)
        absent = [name for name in [*truth, *kept] if not find(name)]
        self.notes = list(table.notes)
        if extra:
            names = listed(column_names(extra))
            self.notes.append(f"{table.name}: left out {names}, which the earlier data did not have.")
        if absent:
            self.notes.append(f"{table.name} lacks {listed(absent)}, so its rows have blanks there.")
        if (layout.dtype, dtype_of(table, self.features)) == ("float32", "float64"):
            self.notes.append(f"{table.name}: values are rounded to float32, the type of the store.")

        # The features that come from each list column, and under None those that are columns of their own.
        self._from: dict[int | None, list[int]] = defaultdict(list)
        for at, each in self._fields.items():
            self._from[None if each.element is None else each.column].append(at)
        self._na_numbers = na_numbers(na_values, table.decimal)

    def convert(self, batches: Iterator[BatchReader]) -> Iterator[StoreRows]:
        for cells in batches:
            self._doubts.check(cells, self.table)
            matrix, kept = self._matrix(cells), self._context.read(cells)
            if self._pictures and self._described:
                described = self._pictures.describe(kept[str(self.layout.roles.image)])
                matrix[:, list(self._described)] = described[:, list(self._described.values())]
            ids = cells.text(self.id) if self.id else None
            truth = cells.classes(self.truth, self._unlabelled) if self.layout.roles.truth else None
            yield StoreRows(cells.rows, matrix, ids, truth, kept)
        self.notes += self._pictures.notes() if self._pictures else []

    def _refuse_extra(self, extra: Sequence[Field]) -> None:
        table = self.table
        if extra and not table.has_header:
            raise InputError(
                f"{table.name} has no header and {len(extra)} column(s) more than the earlier data, so its "
                "columns cannot be matched. Export it with the same columns."
            )
        context = guess_context(table, extra, self.truth, self.na_values)
        if (
            numeric := [each for each in extra if each not in context]
        ) and not self.layout.roles.features_are_named:
            raise InputError(
                f"{table.name} has numbers in {listed(column_names(numeric))}, unlike the earlier data. "
                "Name that in --drop to go on without it, or ingest these rows to a store of their own."
            )

    def _matrix(self, cells: BatchReader) -> np.ndarray:
        matrix = np.empty((len(cells.batch), len(self.layout.columns)), self.layout.dtype)
        for column, places in self._from.items():
            fields = [self._fields[at] for at in places]
            try:
                with np.errstate(over="raise"):
                    if column is None:
                        values = np.array([cells.numbers(each) for each in fields], dtype=matrix.dtype).T
                    else:
                        values = cells.vectors(fields[0])[
                            :, _as_index([each.element or 0 for each in fields])
                        ]
                    matrix[:, _as_index(places)] = values
            except FloatingPointError:
                matrix[:, places] = np.array([self._in_float32(cells, each) for each in fields]).T
        if self._na_numbers:
            matrix[np.isin(matrix, self._na_numbers)] = np.nan
        return matrix

    def _in_float32(self, cells: BatchReader, field: Field) -> np.ndarray:
        values = cells.numbers(field)
        values = np.where(np.isin(values, self._na_numbers), np.nan, values)
        if (huge := np.isfinite(values) & (np.abs(values) > np.finfo(np.float32).max)).any():
            raise InputError(
                f"{cells.place(int(huge.argmax()))}: {values[huge][0]:g} in column {field.name!r} is too "
                "large for float32, the type of the earlier data. Give it to --na-values if it means that "
                "the value is missing, or ingest all the data again with this file first."
            )
        return values


def _as_index(places: list[int]) -> slice | list[int]:
    """A slice where one will do, since it copies several times faster."""
    run = range(places[0], places[-1] + 1)
    return slice(run.start, run.stop) if places == list(run) else places
