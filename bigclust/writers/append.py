"""Adding a batch of lines to a table without holding any defect twice, or losing one.

The batch is written first, under its own digest, and then compared with the table's other lines by the
database. A refusal rolls it back.
"""

from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from bigclust.data.database import quote_identifier
from bigclust.errors import InputError
from bigclust.text import counted

BATCH_COLUMN, FINGERPRINT_COLUMN = "bigclust_batch", "bigclust_fingerprint"
_DISTINCT = 0.99  # of a batch's fingerprints, for them to stand for ids. Some tables hold a few rows twice.
_NO_COINCIDENCE = 10  # rows that one earlier batch has too, as in `ingest --append`
_ROWS_AT_ONE_TIME = 100  # Among so many, two defects may have equal values.
_REPLACE = "Pass --overwrite with --append to replace those lines alone."


@dataclass(frozen=True)
class OpenTable:
    """A table in a transaction. `name` has its schema's and its own."""

    cursor: Any
    name: tuple[str, str]

    def select(self, what: str, condition: str) -> str:
        return f"SELECT {what} FROM {quote_identifier(*self.name)} WHERE {condition}"

    def count(self, condition: str, what: str = "*") -> int:
        self.cursor.execute(self.select(f"count({what})", condition))
        return self.cursor.fetchall()[0][0]

    def count_by_batch(self, condition: str, what: str = "*") -> dict[str, int]:
        counts = self.select(f"{BATCH_COLUMN}, count({what})", condition)
        self.cursor.execute(f"{counts} GROUP BY {BATCH_COLUMN}")
        return dict(self.cursor.fetchall())

    def delete(self, condition: str) -> None:
        self.cursor.execute(f"DELETE FROM {quote_identifier(*self.name)} WHERE {condition}")

    def refusal(self, count: int, cause_and_remedy: str) -> InputError:
        lines = counted(count, "line")
        return InputError(f"The table {self.name[1]!r} already has {lines} {cause_and_remedy}")


@dataclass(frozen=True)
class Append:
    """Of rows with ids. People may have edited lines in the database, so none goes without `overwrite`."""

    batch: str  # hexadecimal, for `BATCH_COLUMN`; the same whenever the same rows are exported
    identifiers: tuple[str, ...] = ()  # the columns that name a defect in any batch, its id first

    def marked(self, rows: pa.Table) -> pa.Table:
        return rows.append_column(BATCH_COLUMN, pa.repeat(self.batch, len(rows)))

    def before_writing(self, table: OpenTable, overwrite: bool) -> None:
        if overwrite:
            table.delete(self._own)
        elif count := table.count(self._own):
            raise table.refusal(count, f"for these rows, so none was added. {_REPLACE}")

    def after_writing(self, table: OpenTable, overwrite: bool) -> None:
        if not self.identifiers:
            return
        # A blank id names no defect, so its line would be taken for that of any other.
        shared = f"{self._shared(table)} AND CAST({quote_identifier(self.identifiers[0])} AS text) <> ''"
        if overwrite:
            table.delete(shared)
        elif count := table.count(shared):
            raise table.refusal(
                count,
                f"for these rows, so none was added. {_REPLACE} If they are other defects with the same "
                "ids, keep a column that tells them apart, with --time or --by.",
            )

    @property
    def _own(self) -> str:
        return f"{BATCH_COLUMN} = '{self.batch}'"

    @property
    def _key(self) -> str:
        """Two blanks count as equal."""
        texts = [f"coalesce(CAST({quote_identifier(name)} AS text), '')" for name in self.identifiers]
        return " || ' ' || ".join(texts or ["''"])

    def _shared(self, table: OpenTable) -> str:
        """The condition for earlier lines that have the key of one in this batch."""
        keys = table.select(self._key, self._own)
        return f"coalesce({BATCH_COLUMN}, '') <> '{self.batch}' AND {self._key} IN ({keys})"


@dataclass(frozen=True, kw_only=True)
class AppendWithoutIds(Append):
    """Rows are known by `FINGERPRINT_COLUMN`, a hash of their values. But two defects may have equal ones.

    The `identifiers` are the column of times, or none.
    """

    prefix: str  # of the digests of all batches whose fingerprints are of the same columns
    ends: list[int] = field(default_factory=list)  # the first and last fingerprint written so far

    def marked(self, rows: pa.Table) -> pa.Table:
        if len(known := rows[FINGERPRINT_COLUMN].drop_null()):
            self.ends[:] = [self.ends[0] if self.ends else known[0].as_py(), known[-1].as_py()]
        return super().marked(rows)

    def before_writing(self, table: OpenTable, overwrite: bool) -> None:
        if count := table.count(f"coalesce({BATCH_COLUMN}, '') NOT LIKE '{self.prefix}%'"):
            raise table.refusal(
                count,
                "written without --append, or from other columns. These rows have no ids, so there is no "
                "telling whether they are among those. Append to a new table, or make the runs with --id.",
            )
        super().before_writing(table, overwrite)

    def after_writing(self, table: OpenTable, overwrite: bool) -> None:
        shared = self._shared(table)
        if not (counts := table.count_by_batch(shared)):
            return
        sizes = table.count_by_batch(f"{self._key} IS NOT NULL")
        held_whole = {batch for batch in counts if counts[batch] == sizes[batch]}
        are_distinct = table.count(self._own, f"DISTINCT {self._key}") >= _DISTINCT * sizes[self.batch]
        overlapping = set(counts) if self._has_exact_times(table) else self._beyond_chance(table)
        if are_distinct and not overlapping and not held_whole:
            return
        if not (are_distinct and overlapping and (self.identifiers or overlapping <= held_whole)):
            raise table.refusal(
                sum(counts.values()),
                "with the values of these rows, so none was added. The rows have no ids, so there is no "
                "telling whether those are the same defects or others with equal values. Make the runs with "
                "--id, or with a --time that tells defects apart, and append to a new table.",
            )
        batches = overlapping | held_whole
        if not overwrite:
            count = sum(counts[batch] for batch in batches)
            raise table.refusal(count, f"for these rows, so none was added. {_REPLACE}")
        texts = ", ".join("'" + batch.replace("'", "''") + "'" for batch in batches)
        table.delete(f"{BATCH_COLUMN} IN ({texts})" + (f" AND {shared}" if self.identifiers else ""))

    def _has_exact_times(self, table: OpenTable) -> bool:
        """Then equal rows are one defect. A mere date does not tell that."""
        if not self.identifiers:
            return False
        times = table.count(self._own, f"DISTINCT {quote_identifier(self.identifiers[0])}")
        return times * _ROWS_AT_ONE_TIME > table.count(self._own)

    def _beyond_chance(self, table: OpenTable) -> set[str]:
        """The earlier batches that have many of these rows, or the first or last, as a window would."""
        shared, (first, last) = self._shared(table), self.ends
        counts = table.count_by_batch(shared, f"DISTINCT {self._key}")
        at_an_end = table.count_by_batch(f"{shared} AND {self._key} IN ({first}, {last})")
        return {batch for batch, count in counts.items() if count >= _NO_COINCIDENCE or batch in at_an_end}

    @property
    def _key(self) -> str:
        return FINGERPRINT_COLUMN


@dataclass(frozen=True)
class AppendCounts(Append):
    """The `identifiers` are what was counted by. Counts do not say which rows they hold."""

    def after_writing(self, table: OpenTable, overwrite: bool) -> None:
        if count := table.count(self._shared(table)):
            raise table.refusal(
                count,
                "of counts for the same values, so none was added: they may count the same defects. If they "
                "do not, add a column that tells them apart to --count-by, such as day or hour. Or append "
                "the rows, and count them in the database.",
            )
