"""Single rows of a long folder, quickly: their ids and their pictures."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bigclust.errors import InputError
from bigclust.images import views
from bigclust.images.duplicates import HASH_COLUMN
from bigclust.retrieval.lookup import TextColumn
from bigclust.runs.classification.review_lists import images_of
from bigclust.runs.contents.pictures import resolved
from bigclust.runs.finished_run import FinishedRun

_SMALL_SIDE = 224  # pixels: a card, on a dense screen
VIEWS: dict[str, Callable[[str], bytes | None]] = {
    "small": partial(views.thumbnail, side=_SMALL_SIDE),
    "large": views.large_view,
    "frame": views.frame_view,
}
_REMEMBERED = 10_000  # rows: many pages, from several tabs


def existing(run: FinishedRun, rows: list[int]) -> np.ndarray:
    if wrong := [row for row in rows if not 0 <= row < run.n_rows]:
        raise InputError(f"There is no row {wrong[0]}. They are numbered 0 to {run.n_rows - 1}.")
    return np.array(rows, np.int64)


def is_of_images(run: FinishedRun) -> bool:
    """Whether the features were computed from pictures."""
    return HASH_COLUMN in run.context or (run.is_first_release and bool(run.image_column))


def ids_of(run: FinishedRun, rows: np.ndarray) -> list[str]:
    if run.is_first_release or not run.id_name:
        return run.ids(rows).tolist()
    return _texts(run, "id", rows, run.sketch.kept.ids)


def references_of(run: FinishedRun, rows: np.ndarray) -> list[str]:
    """To each row's picture, or ""."""
    if run.is_first_release or not run.image_column:
        return images_of(run, rows).tolist()
    array = run.store.record.context[run.image_column].array
    return _texts(run, array, rows, run.sketch.context[run.image_column])


class Pictures:
    """It remembers the references of rows that were shown lately, whose pictures are asked for next."""

    def __init__(self, run: FinishedRun) -> None:
        self._run = run
        self._known: dict[int, str] = {}

    def references(self, rows: np.ndarray) -> list[str]:
        known = self._known
        if len(unknown := rows[[row not in known for row in rows.tolist()]]):
            # Replaced and never changed, since threads share it.
            known = known | dict(zip(unknown.tolist(), references_of(self._run, unknown), strict=True))
            self._known = dict(list(known.items())[-_REMEMBERED:])
        return [known[row] for row in rows.tolist()]

    def jpeg(self, row: int, view: str) -> bytes | None:
        """The page names a row and never a file, so it gets only the run's own pictures."""
        (reference,) = self.references(existing(self._run, [row]))
        (located,) = resolved(np.array([reference], object), self._run.location)
        # The folder has the report's thumbnails even when the images have moved.
        return VIEWS[view](located) or self._run.thumbnails.get(reference)


def _texts(run: FinishedRun, array: str, rows: np.ndarray, at_hand: np.ndarray) -> list[str]:
    """As `FinishedRun.entries`, which would decode a quarter of a million strings for each row."""
    places = run.sketch.kept.positions(rows)
    found = at_hand[places].astype(object)
    if len(others := rows[places < 0]):
        column = TextColumn(run.store[array], f"{run.store.location}/{array}")
        found[places < 0] = column.take(others.tolist())
    return found.tolist()
