"""Notes on the rows that are written: blank or repeated ids, values spelt in two ways, and labels of -1."""

from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bigclust.ingest.store.class_names import minus_one_notes, normalised
from bigclust.ingest.store.convert import StoreRows
from bigclust.ingest.store.hashes import HashSet, hashes
from bigclust.text import listed

MOST_IDS = 10_000_000  # The ids of one ingest that are compared with each other: 80 MB of hashes.
_MOST_VALUES = 200  # A column with more holds names or paths, not a few places or products.


class RowChecks:
    def __init__(self, stored_ids: HashSet | None) -> None:
        """`stored_ids` are those of the store and of earlier files."""
        self._stored_ids, self._count, self._minus_ones, self._labelled = stored_ids, 0, 0, 0
        self._hashes = np.empty(MOST_IDS, np.uint64)  # Pages that are never written take no memory.
        self._are_stored = np.zeros(MOST_IDS, bool)
        self._values: dict[str, dict[str, None]] = defaultdict(dict)

    def add(self, rows: StoreRows) -> None:
        if rows.ids is not None:
            span = slice(self._count, min(self._count + len(rows), MOST_IDS))
            self._hashes[span], self._count = hashes(rows.ids[: span.stop - span.start]), span.stop
            if self._stored_ids:
                self._are_stored[span] = self._stored_ids.holds(self._hashes[span])
        if rows.truth is not None:
            self._minus_ones += pc.equal(rows.truth, "-1").true_count
            self._labelled += pc.not_equal(rows.truth, "").true_count
        for name, values in rows.kept.items():
            if values.type == pa.string() and len(self._values[name]) <= _MOST_VALUES:
                self._values[name] |= dict.fromkeys(values.unique()[: _MOST_VALUES + 1].to_pylist())

    def notes(self, id_at: Callable[[int], str]) -> Iterator[str]:
        """`id_at` counts the rows as they were added here."""
        for name, seen in self._values.items():  # They are exported as they came, so they stay apart.
            first: dict[str, str] = {}
            others = [value for value in seen if first.setdefault(normalised(value), value) != value]
            if others and len(seen) <= _MOST_VALUES:
                pair = f"{first[normalised(others[0])][:80]!r} and {others[0][:80]!r}"
                yield f"{name!r} has values that differ only in spelling, like {pair}. They are kept apart."
        yield from minus_one_notes(self._minus_ones, self._labelled)
        ordered = np.sort(new := self._hashes[: self._count])
        if blank := np.count_nonzero(new == 0):
            yield f"At least {blank:,} row(s) have a blank id, so they cannot be found by it. Check --id."
        repeated = ordered[1:][(ordered[1:] == ordered[:-1]) & (ordered[1:] > 0)]  # A blank is no repeat.
        if len(rows := np.flatnonzero(np.isin(new, repeated) | self._are_stored[: self._count])):
            some = listed(dict.fromkeys(map(id_at, rows[:3].tolist())))
            yield (
                f"At least {len(rows):,} row(s) share their id with another, such as {some}. "
                "All are kept: check that no defect is listed twice."
            )
