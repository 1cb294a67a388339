"""Which of the listed images a store lacks, so that a folder that has grown can be appended again."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import zarr

from bigclust.data.feature_store import FeatureStore
from bigclust.errors import InputError
from bigclust.images.describer import Describer
from bigclust.images.describing import describe_frames
from bigclust.images.frames import FrameList, hashed
from bigclust.ingest.store.hashes import positions_in
from bigclust.ingest.store.writer import TEXT_CHUNK_ROWS

STAMP_COLUMN = "image_stamp"
_AT_ONCE = 1 << 13  # frames; each comparison of features reads whole chunks of the store


class _Index:
    """Finds a store's rows by the hashes of their values."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._order = np.argsort(keys := hashed(texts), kind="stable")
        self._sorted = keys[self._order]

    def rows(self, texts: Iterable[str]) -> np.ndarray:
        """-1 for those that are absent."""
        at = positions_in(self._sorted, hashed(texts))
        return np.where(at < 0, -1, self._order[at])


def without_stored(frames: FrameList, store: FeatureStore, describer: Describer) -> tuple[FrameList, int]:
    """The frames and boxes that are new, and the number of rows that the store already holds."""
    assert store.ids is not None
    by_id = _Index(_texts(store.ids, store.rows))
    by_path = _Index(map(_place, _texts(store.kept["file"], store.rows), _texts(store.ids, store.rows)))
    column = store.kept.get(STAMP_COLUMN)
    stamps = np.zeros(store.rows, np.int64) if column is None else hashed(_texts(column, store.rows))
    is_new, annotations, held = np.zeros(len(frames), bool), dict(frames.annotations), 0
    for first in range(0, len(frames), _AT_ONCE):
        some = frames[first : first + _AT_ONCE]
        rows = by_id.rows(name for frame in some for name in frame.ids)
        # A file's id changes if a second source is named, or the folder above it.
        moved = by_path.rows(_place(frame.file.path, name) for frame in some for name in frame.ids)
        remaining = iter(np.where(rows < 0, moved, rows).tolist())
        touched, touched_rows = [], []
        for at, frame in enumerate(some, first):
            own = [next(remaining) for _ in frame.ids]
            is_new[at], held = min(own) < 0, held + len(own) - own.count(-1)
            if max(own) < 0:
                continue
            if not (stamp := frame.stamp()) or hash(stamp) != stamps[max(own)]:
                touched.append(at)
                touched_rows += own
            if is_new[at]:
                boxes = tuple(box for box, row in zip(frame.annotations, own, strict=True) if row < 0)
                annotations[int(frames.positions[at])] = boxes
        if touched:
            _refuse_changed(frames.take(touched), np.array(touched_rows), store, describer)
    return replace(frames.take(np.flatnonzero(is_new)), annotations=annotations), held


def _place(reference: str, row_id: str) -> str:
    """The file's path and, for a box, its number."""
    number = row_id.rpartition("#")[2]
    return f"{reference.partition('#xywh=')[0]}#{number if number.isdecimal() else ''}"


def _texts(column: zarr.Array, rows: int) -> Iterator[str]:
    for first in range(0, rows, TEXT_CHUNK_ROWS):
        yield from np.asarray(column[first : min(first + TEXT_CHUNK_ROWS, rows)]).tolist()


def _refuse_changed(frames: FrameList, rows: np.ndarray, store: FeatureStore, describer: Describer) -> None:
    """A file that was copied has a new time, so only its features can tell whether it is the same picture."""
    features = np.vstack([described.features for _, described in describe_frames(frames, describer)])
    known = np.flatnonzero(rows >= 0)
    before = np.asarray(store.features.oindex[rows[known], :])
    same = np.isclose(before, features[known], atol=1e-3, equal_nan=True).all(axis=1)
    if not same.all():
        name = [name for frame in frames for name in frame.ids][known[same.argmin()]]
        raise InputError(
            f"The store already has another image under the id {name!r}. "
            "Rename the new image or its folder, or ingest everything again with --overwrite."
        )
