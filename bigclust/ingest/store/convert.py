"""Turns one table's batches into rows of a store's layout."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from bigclust.data.feature_store import SOURCE_ROW, TEXT
from bigclust.errors import InputError
from bigclust.images.describer import Describer
from bigclust.ingest.columns.features import dtype_of, extra_positions, find_features
from bigclust.ingest.columns.inference import find_padding, guess_context
from bigclust.ingest.columns.pictures import open_pictures
from bigclust.ingest.columns.plan import ColumnPlan
from bigclust.ingest.options import Reading
from bigclust.ingest.readers.batch_reader import BatchReader
from bigclust.ingest.readers.table import Field, Table, column_names
from bigclust.ingest.readers.types import arrow_type, type_of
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

    def where(self, wanted: np.ndarray) -> Self:
        if wanted.all():
            return self
        ids, truth = (None if text is None else text.filter(wanted) for text in (self.ids, self.truth))
        kept = {name: values.filter(wanted) for name, values in self.kept.items()}
        return type(self)(self.numbers[wanted], self.features[wanted], ids, truth, kept)

    def between(self, start: int, stop: int) -> Self:
        """These rows, numbered as a source of their own."""
        ids, truth = (None if text is None else text[start:stop] for text in (self.ids, self.truth))
        kept = {name: values[start:stop] for name, values in self.kept.items()}
        return type(self)(np.arange(stop - start), self.features[start:stop], ids, truth, kept)


class Converter:
    """Matches a table's columns to a layout by name. Only the features and the id must be there."""

    def __init__(self, table: Table, plan: ColumnPlan, reading: Reading, store: Path) -> None:
        self._table, self._plan, self._layout, roles = table, plan, plan.layout, plan.layout.roles
        columns, image = plan.layout.columns, table.all_named(roles.image)
        self._pictures = open_pictures(table, image[0], store) if image else None
        # The pictures are described, unless the table has their features already, as a store has.
        must_describe = image and plan.layout.encoder and not table.named(columns[-1])
        self._describer = Describer.like(plan.layout, reading.encoder) if must_describe else None
        theirs = {name: at for at, name in enumerate(self._describer.columns if self._describer else ())}
        self._described = {at: theirs[name] for at, name in enumerate(columns) if name in theirs}
        own = [at for at in range(len(columns)) if at not in self._described]
        self.features = find_features(table, [columns[at] for at in own])
        self.numeric_columns = {each.column for each in self.features}
        # The features that come from each list column, and under None those that are columns of their own.
        self._from: dict[int | None, dict[int, Field]] = defaultdict(dict)
        for at, each in zip(own, self.features, strict=True):
            self._from[None if each.element is None else each.column][at] = each

        self._id = None if roles.id is None else table.select([roles.id], "--id")[0]
        truth = () if roles.truth_is_external else roles.truth
        self._truth = table.select(truth, "--truth") if table.all_named(*truth) else []
        kept = [name for name in plan.layout.kept if name != SOURCE_ROW or table.named(name)]
        self._types = {name: plan.layout.type_of(name) for name in kept}
        extra = self._extra([*truth, *kept], reading)
        self._padding = find_padding(table, extra)
        extra = [each for each in extra if each not in self._padding]
        self._notes = list(self._differences(extra, [*truth, *kept]))

    def convert(self, cells: BatchReader) -> StoreRows:
        roles = self._layout.roles
        self._plan.assumptions.check(cells)
        if filled := list(filter(cells.has_values, self._padding)):
            self._padding = [each for each in self._padding if each not in filled]
            self._notes.append(self._left_out(filled))
        matrix, kept = self._matrix(cells), {name: self._context(cells, name) for name in self._types}
        if self._pictures and self._describer and self._described:
            described = self._pictures.describe(kept[str(roles.image)], self._describer)
            matrix[:, list(self._described)] = described[:, list(self._described.values())]
        ids = cells.text(self._id) if self._id else None
        truth = cells.classes(self._truth, roles.unlabelled) if roles.truth else None
        return StoreRows(cells.rows, matrix, ids, truth, kept)

    def has_widened(self, rows: StoreRows) -> bool:
        """Whether context has left its type, other than whole numbers for floats, which changes no value."""
        types = {name: arrow_type(self._layout.type_of(name)) for name in rows.kept}
        return any(values.type not in (types[name], pa.float64()) for name, values in rows.kept.items())

    def notes(self) -> list[str]:
        """Once all the rows have been converted."""
        return [*self._table.notes, *self._notes, *(self._pictures.notes() if self._pictures else ())]

    def _extra(self, context: Sequence[str], reading: Reading) -> list[Field]:
        """The fields that the earlier data did not have."""
        table, unused = self._table, (*self._layout.roles.drop, *self._plan.assumptions.padding)
        known = {*self.features, self._id, *table.all_named(*context, *unused)}
        for term in table.terms(reading.drop):
            with suppress(InputError):  # One of several files may lack it.
                known.update(table.select([term], "--drop"))
        return [each for each in table.fields if each not in known]

    def _left_out(self, fields: Sequence[Field]) -> str:
        names = listed(column_names(fields))
        return f"{self._table.name}: left out {names}, which the earlier data did not have."

    def _differences(self, extra: Sequence[Field], context: Sequence[str]) -> Iterator[str]:
        """Notes on how the table differs from the earlier data. Raises if it has more measurements."""
        table, roles = self._table, self._layout.roles
        if extra:
            if not table.has_header:
                raise extra_positions(table, extra)
            others = guess_context(table, extra, self._truth)
            if (numeric := [each for each in extra if each not in others]) and not roles.features_are_named:
                raise InputError(
                    f"{table.name} has numbers in {listed(column_names(numeric))}, unlike the earlier data. "
                    "Name that in --drop to go on without it, or ingest these rows to a store of their own."
                )
            yield self._left_out(extra)
        if absent := [name for name in context if not table.named(name)]:
            yield f"{table.name} lacks {listed(absent)}, so its rows have blanks there."
        if self._narrows(table.head):
            yield f"{table.name}: values are rounded to float32, the type of the store."

    def _narrows(self, batch: pa.RecordBatch) -> bool:
        return self._layout.dtype == "float32" and dtype_of(batch, self.features) == "float64"

    def _matrix(self, cells: BatchReader) -> np.ndarray:
        columns, narrows = self._layout.columns, self._narrows(cells.batch)
        matrix = np.empty((len(cells.batch), len(columns)), "float64" if narrows else self._layout.dtype)
        matrix[:, list(self._described)] = np.nan
        for origin, at in self._from.items():
            fields = list(at.values())
            if origin is None:
                values = np.array([cells.numbers(each) for each in fields], dtype=matrix.dtype).T
            else:
                values = cells.vectors(fields[0])[:, _as_index([each.element or 0 for each in fields])]
            matrix[:, _as_index(list(at))] = values
        if missing := cells.table.cell_format.na_numbers:
            matrix[np.isin(matrix, missing)] = np.nan
        if narrows and (huge := np.isfinite(matrix) & (np.abs(matrix) > np.finfo(np.float32).max)).any():
            row, column = np.argwhere(huge)[0].tolist()
            raise InputError(
                f"{cells.place(row)}: {matrix[row, column]:g} in column {columns[column]!r} is too large for "
                "float32, the type of the earlier data. Give it to --na-values if it means that the value is "
                "missing, or ingest all the data again with this file first."
            )
        return matrix.astype(self._layout.dtype, copy=False)

    def _context(self, cells: BatchReader, name: str) -> pa.Array:
        """The column in the layout's type, or in a wider one where that would lose something."""
        table, roles, kind = self._table, self._layout.roles, self._types[name]
        if (field := next(iter(table.named(name)), None)) is None:
            return table.cell_format.convert(cells.text(None), kind)
        if name == roles.image and self._pictures:
            references = self._pictures.references(cells.batch.column(field.column))
            return self._pictures.with_own_copies(references) if table.layout else references
        values = table.cell_format.convert(cells.values(field), kind)
        if type_of(values) != TEXT or kind == TEXT:
            return values
        if name in roles.position or (name == roles.time and not kind.time_unit):
            return pa.array(cells.numbers(field), from_pandas=True)
        if name == roles.time and not self._plan.time_is_guessed:
            raise cells.no_time(field, kind)
        self._types[name] = TEXT
        return values


def _as_index(places: list[int]) -> slice | list[int]:
    """A slice where one will do, since it copies several times faster."""
    run = range(places[0], places[-1] + 1)
    return slice(run.start, run.stop) if places == list(run) else places
