"""Tells which rows to be appended the store already holds."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from bigclust.data.feature_store import SOURCE_ROW, TEXT, FeatureStore
from bigclust.data.zarr_source import from_array
from bigclust.errors import InputError
from bigclust.ingest.readers.cells import with_nulls
from bigclust.ingest.readers.feature_store import context_of, features_of
from bigclust.ingest.readers.types import cast, from_numpy
from bigclust.ingest.store.chunk_files import text_chunks
from bigclust.ingest.store.convert import StoreRows
from bigclust.ingest.store.hashes import HashSet, hashes, mixed, row_hashes
from bigclust.ingest.store.parts import Part
from bigclust.text import listed

RUN_ROWS = 1 << 22  # 32 MB of hashes are sorted at a time.
_NO_COINCIDENCE = 10  # So many more matches than chance would give are the same rows.
_FALSE_MATCH, _LONGEST_WINDOW = 1e-12, 32  # A window is as long as makes a chance match this rare.
_RARE = 1e-3  # Rows that repeat more often than this cannot be known by their values alone.
_UNLIKELY = 0.01  # for a match that a file has only one occasion for
_KEYS = np.dtype([("id", np.uint64), ("features", np.uint64), ("all", np.uint64)])
_NOTES = (
    "row(s) are already in the store, and were passed over.",
    "row(s) equal stored ones, but lie amid new rows, so were added as other defects. A store that is made "
    "with --id can tell.",
    "of those have another class or context by now. The store keeps each row as it first came: to take in "
    "the edits, ingest all again with --overwrite.",
)


class StoredRows:
    """The hashes of a store's rows, which are kept in `folder`.

    A row is known by its id and values. Without ids two defects may have the same values, so where the store
    shows that they do, a row is known only within a window of neighbours that are stored in the same order.

    With ids, only those are read at first. Whole rows are read from the end, as far back as new ones overlap.
    """

    def __init__(self, store: FeatureStore | None, image: str | None, folder: Path) -> None:
        self._image, self._file, self._length = image, folder / "keys", 1
        self.ids, self._features, self._rows, self._windows = (
            HashSet(folder / name, RUN_ROWS) for name in ("ids", "features", "rows", "windows")
        )
        self._last = np.zeros(0, np.uint64)  # the hashes of the last stored rows
        self._file.write_bytes(b"")
        self._unread: Iterator[StoreRows] = iter(())
        if store is None:
            return
        spans = list(pairwise(features_of(store).block_edges().tolist()))
        if store.ids is not None:
            chunks = map(hashes, text_chunks(store.ids, store.rows))
            # In long runs, since an id that repeats is noticed only within one.
            while run := list(islice(chunks, max(1, RUN_ROWS // store.ids.chunks[0]))):
                ids = np.concatenate(run)
                self.ids.add(ids[ids > 0])
        if self.ids.size:
            self._unread, spans = _rows_of(store, spans[-2::-1]), spans[-1:]
        for rows in _rows_of(store, spans):
            keys = _keys(rows, self._image)
            keys["id"] = 0  # They have been counted.
            self._note(keys)
        self._take_in()

    def _note(self, keys: np.ndarray) -> None:
        with self._file.open("ab") as file:
            file.write(keys.tobytes())

    def _take_in(self) -> None:
        """Add the rows that were noted since the last time."""
        is_first, count = not self._rows.size, self._file.stat().st_size // _KEYS.itemsize

        def runs(overlap: int = 0) -> Iterator[np.ndarray]:
            for start in range(0, count, RUN_ROWS):
                yield np.fromfile(self._file, _KEYS, RUN_ROWS + overlap, offset=start * _KEYS.itemsize)

        for keys in runs():
            self.ids.add(keys["id"][keys["id"] > 0])
            self._features.add(keys["features"])
            self._rows.add(keys["all"])
            self._last = np.append(self._last, keys["all"][-_LONGEST_WINDOW:])[-_LONGEST_WINDOW:]
        if is_first and self._rows.chance and not self.ids.size:
            needed = math.log(_FALSE_MATCH) / math.log(min(self._rows.chance, 0.99))
            self._length = min(_LONGEST_WINDOW, math.ceil(needed))
        for keys in runs(self._length - 1) if self._length > 1 else ():
            self._windows.add(_windows(keys["all"], self._length))
        self._file.write_bytes(b"")

    def _read_back_to(self, keys: np.ndarray) -> None:
        """Until each of these rows has been found, or has an id that the store lacks."""
        sought = keys[(keys["id"] == 0) | self.ids.holds(keys["id"])]
        # A row without an id is judged by how often all the stored rows repeat.
        while len(sought := sought[(sought["id"] == 0) | ~self._rows.holds(sought["all"])]):
            if (rows := next(self._unread, None)) is None:
                return
            stored = _keys(rows, self._image)
            self._features.add(stored["features"])
            self._rows.add(stored["all"])

    def holds_ids(self, ids: pa.Array) -> np.ndarray:
        return self.ids.holds(hashes(ids))

    def without(self, batches: Iterable[StoreRows], part: Part, notes: list[str]) -> Iterator[StoreRows]:
        """The rows of one table that are not stored. Raises if it holds edited forms of stored ones.

        The rows that were given of earlier tables count as stored.
        """
        self._take_in()
        passed_over = edits = doubtful = 0
        for rows, keys, around, first in self._with_neighbours(batches):
            self._read_back_to(keys)
            known, held = self._known(around)[first : first + len(rows)], self._rows.holds(keys["all"])
            if not first:
                known[: self._overlap_with_the_end(around)] = True
            known = np.where(keys["id"] > 0, held, known)
            has_features = self._features.holds(keys["features"]) & ~known
            if part.is_live:  # Rows of a database are edited in the normal course of things.
                edited = has_features & (keys["id"] > 0)
                edits += int(edited.sum())
                known, has_features = known | edited, has_features & ~edited
            self._refuse_edits(rows, keys, known, has_features, part.name)
            passed_over += int(known.sum())
            doubtful += int((held & ~known).sum()) if self._rows.chance < _UNLIKELY else 0
            self._note(keys[~known])
            yield rows.where(~known)
        counts = passed_over, doubtful, edits
        notes += [
            f"{part.name}: {count:,} {note}" for count, note in zip(counts, _NOTES, strict=True) if count
        ]

    def _with_neighbours(
        self, batches: Iterable[StoreRows]
    ) -> Iterator[tuple[StoreRows, np.ndarray, np.ndarray, int]]:
        """Each batch, its keys, the hashes of its rows and of those around it, and where its own begin."""
        reach, before = _LONGEST_WINDOW, np.zeros(0, np.uint64)
        waiting: deque[tuple[StoreRows, np.ndarray]] = deque()
        stream = filter(len, batches)
        while True:
            while sum(len(rows) for rows, _ in list(waiting)[1:]) < reach and (rows := next(stream, None)):
                waiting.append((rows, _keys(rows, self._image)))
            if not waiting:
                return
            rows, keys = waiting.popleft()
            so_far = np.concatenate([before, keys["all"]])
            after = (later["all"][:reach] for _, later in waiting)
            yield rows, keys, np.concatenate([so_far, *after]), len(before)
            before = so_far[-reach:]

    def _known(self, sequence: np.ndarray) -> np.ndarray:
        held, length = self._rows.holds(sequence), self._length
        if length == 1:
            # The stored rows are distinct. So matches are chance if they repeat, or are a few amid new rows.
            is_overlap = held.sum() >= _NO_COINCIDENCE or held[0] or held[-1]
            return held & (is_overlap and _are_distinct(sequence[held]) and self._rows.chance < _RARE)
        if len(sequence) < length:
            return held & (held.all() and self._rows.chance ** len(sequence) < _UNLIKELY)
        matched = self._windows.holds(_windows(sequence, length))
        # Sorted rows with few distinct values match by chance, so a stretch needs one varied window.
        changes = np.convolve(sequence[1:] != sequence[:-1], np.ones(length - 1, int), "valid")
        stretch = np.cumsum(~matched)
        matched &= np.isin(stretch, stretch[matched & (4 * changes >= length - 1)])
        return np.convolve(matched, np.ones(length, int)) > 0

    def _overlap_with_the_end(self, sequence: np.ndarray) -> int:
        """How many of a table's first rows are the store's last, as when two exports share a minute."""
        for length in range(min(len(sequence), len(self._last)), 0, -1):
            if np.array_equal(sequence[:length], self._last[-length:]):
                return length if self._rows.chance**length < _UNLIKELY else 0
        return 0

    def _refuse_edits(
        self, rows: StoreRows, keys: np.ndarray, known: np.ndarray, has_features: np.ndarray, table: str
    ) -> None:
        remedy = "Append only the new rows or, to take in the edits, ingest all again with --overwrite."
        if rows.ids is not None:
            clashes = has_features if self.ids.repeats else self.ids.holds(keys["id"]) & ~known
            if (clashes := clashes & (keys["id"] > 0)).any():
                raise InputError(
                    f"The store already holds the ids of at least {clashes.sum():,} row(s) of {table}, such "
                    f"as {listed(rows.ids.filter(clashes)[:3].to_pylist())}, with other values, so nothing "
                    f"was added. {remedy} If ids start afresh in each file, make the store with that column "
                    "in --by, not in --id."
                )
        chance = self._features.chance
        amid_stored = np.maximum.accumulate(known) & np.maximum.accumulate(known[::-1])[::-1]
        count, expected = int(has_features.sum()), chance * (~known).sum()
        are_many = count >= _NO_COINCIDENCE + 3 * expected and _are_distinct(keys["features"][has_features])
        if are_many or (not chance and (has_features & amid_stored).any()):
            raise InputError(
                f"The store already holds the features of at least {count:,} row(s) of {table}, with other "
                f"values beside them or in another order, so nothing was added. {remedy}"
            )


def _keys(rows: StoreRows, image: str | None) -> np.ndarray:
    """The reference to a row's picture is left out, as it changes when the table moves."""
    keys = np.zeros(len(rows), _KEYS)
    if rows.ids is not None:
        keys["id"] = hashes(rows.ids)
    keys["features"] = whole = mixed(row_hashes(rows.features), keys["id"])
    context = [values for name, values in sorted(rows.kept.items()) if name not in (SOURCE_ROW, image)]
    for values in context if rows.truth is None else [rows.truth, *context]:
        if values.type == pa.string():  # NA is a gap among numbers, and a word once its column is text.
            values = with_nulls(values)
        if pa.types.is_timestamp(values.type):
            values = values.cast(pa.timestamp("us", values.type.tz), safe=False).cast(pa.int64())
        whole = mixed(whole, hashes(cast(values, TEXT)))  # As text, 7 and 7.0 are the same.
    keys["all"] = whole
    return keys


def _are_distinct(values: np.ndarray) -> bool:
    """Nearly all, since a file may list a defect twice."""
    return len(np.unique(values)) >= 0.9 * len(values)


def _windows(sequence: np.ndarray, length: int) -> np.ndarray:
    count = max(0, len(sequence) - length + 1)
    result = np.zeros(count, np.uint64)
    for offset in range(length):
        result = mixed(result, sequence[offset : offset + count])
    return result


def _rows_of(store: FeatureStore, spans: Iterable[tuple[int, int]]) -> Iterator[StoreRows]:
    features, context = features_of(store), context_of(store)
    texts = [None if array is None else from_array(array) for array in (store.ids, store.truth)]
    for start, stop in spans:
        ids, truth = (text and from_numpy(text.read(start, stop)) for text in texts)
        kept = {
            name: from_numpy(column.read(start, stop), store.layout.type_of(name))
            for name, column in context.items()
        }
        yield StoreRows(np.arange(start, stop), features.read(start, stop), ids, truth, kept)
