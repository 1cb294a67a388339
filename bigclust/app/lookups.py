"""Single rows of a long folder, quickly: their ids and their pictures."""

import numpy as np

from bigclust.errors import InputError
from bigclust.images.duplicates import HASH_COLUMN
from bigclust.retrieval.lookup import TextColumn
from bigclust.runs.finished import FinishedRun
from bigclust.runs.review_lists import images_of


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
    return _texts(run, "id", rows, run.triage.kept.ids)


def references_of(run: FinishedRun, rows: np.ndarray) -> list[str]:
    """To each row's picture, or ""."""
    if run.is_first_release or not run.image_column:
        return images_of(run, rows).tolist()
    array = run.store.record.context[run.image_column].array
    return _texts(run, array, rows, run.triage.context[run.image_column])


def _texts(run: FinishedRun, array: str, rows: np.ndarray, at_hand: np.ndarray) -> list[str]:
    """As `FinishedRun.entries`, which would decode a quarter of a million strings for each row."""
    places = run.triage.kept.positions(rows)
    found = at_hand[places].astype(object)
    if len(others := rows[places < 0]):
        found[places < 0] = TextColumn(run.store[array], f"{run.store.location}/{array}").take(
            others.tolist()
        )
    return found.tolist()
