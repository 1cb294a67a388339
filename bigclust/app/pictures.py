"""The rows' pictures, as the page asks for them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from bigclust.app.requests import existing
from bigclust.images import views
from bigclust.images.duplicates import HASH_COLUMN
from bigclust.runs.contents.pictures import resolved
from bigclust.runs.finished_run import FinishedRun

_SMALL_SIDE = 224  # pixels: a card, on a dense screen
VIEWS: dict[str, Callable[[str], bytes | None]] = {
    "small": partial(views.thumbnail, side=_SMALL_SIDE),
    "large": views.large_view,
    "frame": views.frame_view,
}
_REMEMBERED = 10_000  # rows: many pages, from several tabs


def is_of_images(run: FinishedRun) -> bool:
    """Whether the features were computed from pictures."""
    return HASH_COLUMN in run.context or (run.is_first_release and bool(run.image_column))


class Pictures:
    """It remembers the references of rows that were shown lately, whose pictures are asked for next."""

    def __init__(self, run: FinishedRun) -> None:
        self._run = run
        self._known: dict[int, str] = {}

    def references(self, rows: np.ndarray) -> list[str]:
        known = self._known
        if len(unknown := rows[[row not in known for row in rows.tolist()]]):
            # Replaced and never changed, since threads share it.
            known = known | dict(zip(unknown.tolist(), self._run.images(unknown), strict=True))
            self._known = dict(list(known.items())[-_REMEMBERED:])
        return [known[row] for row in rows.tolist()]

    def jpeg(self, row: int, view: str) -> bytes | None:
        """The page names a row and never a file, so it gets only the run's own pictures."""
        (reference,) = self.references(existing(self._run, [row]))
        (located,) = resolved(np.array([reference], object), self._run.location)
        # The folder has the report's thumbnails even when the images have moved.
        return VIEWS[view](located) or self._run.thumbnails.get(reference)
