"""The rows that meet a filter, a page at a time, with the same work for a page whatever the folder's size.

A small folder is one stretch of rows, sorted as a whole. A long one starts with the sample that it keeps at
hand, and goes on through the rest a chunk at a time, each sorted on its own.
"""

import numpy as np

from bigclust.app.overview import subclusters_of
from bigclust.app.requests import ColumnFilter, Cursor, Filter
from bigclust.classes.decisions import codes_of
from bigclust.errors import InputError
from bigclust.runs.finished_run import FinishedRun, Selection
from bigclust.text import quoted

PAGE_ROWS = 120
# A page ends early at either limit, and the page's cursor goes on from there.
_STRETCHES_FOR_A_PAGE, _DECIDED_FOR_A_PAGE = 3, 4000


def page_of(
    run: FinishedRun, wanted: Filter, odd_first: bool, cursor: Cursor
) -> tuple[np.ndarray, Cursor | None, float]:
    """The rows, where the next page starts, and the share of all rows that has been searched by then."""
    stretches, stretch, offset = _stretches(run, wanted), cursor.stretch, cursor.offset
    if not 0 <= stretch < len(stretches) or offset < 0:
        raise InputError("The grid has no such page. Reload it.")
    found, last = np.zeros(0, np.int64), min(len(stretches), stretch + _STRETCHES_FOR_A_PAGE)
    while stretch < last and len(found) < PAGE_ROWS:
        rows, room = _in_order(run, stretches[stretch], wanted, odd_first), PAGE_ROWS - len(found)
        if stretch > 0:
            rows = rows[run.sketch.kept.positions(rows) < 0]
        tried = rows[offset : offset + (_DECIDED_FOR_A_PAGE if _asks_for_classes(wanted) else room)]
        hits = np.flatnonzero(meets_classes(run, tried, wanted))[:room]
        found = np.append(found, tried[hits])
        offset += int(hits[-1]) + 1 if len(hits) == room else len(tried)
        if offset < len(rows):
            break
        stretch, offset = stretch + 1, 0
        if _asks_for_classes(wanted) and len(tried):
            break
    if stretch == len(stretches):
        return found, None, 1
    return found, Cursor(stretch, offset), max(0, stretch - 1) / max(1, len(stretches) - 1)


def is_sorted_whole(run: FinishedRun) -> bool:
    return len(run.store["subcluster"].chunk_edges()) <= 2


def _stretches(run: FinishedRun, wanted: Filter) -> list[Selection]:
    kept = run.sketch.kept.rows
    if wanted.rows is not None:
        return [kept[np.isin(kept, wanted.rows)]]
    if len(kept) == run.sketch.sizes.sum():
        return [kept]
    edges = run.store["subcluster"].chunk_edges().tolist()
    chunks = list(map(slice, edges, edges[1:]))
    return [*chunks] if is_sorted_whole(run) else [kept, *chunks]


def _in_order(run: FinishedRun, stretch: Selection, wanted: Filter, odd_first: bool) -> np.ndarray:
    """Labels have no say in this order, so a cursor stays true while they come in."""
    at = np.flatnonzero(meets_context(run, stretch, wanted))
    distances = run.entries("distance", stretch)[at]
    return run.numbers(stretch)[at[np.argsort(-distances if odd_first else distances)]]


def meets_context(run: FinishedRun, rows: Selection, wanted: Filter) -> np.ndarray:
    """The part of a filter that labels do not change. Skipped rows meet none."""
    places = run.entries("subcluster", rows)
    meets = np.isin(places, subclusters_of(run, wanted.group)) if wanted.group else places >= 0
    if wanted.has_picture and meets.any():
        meets &= run.images(rows) != ""
    for condition in wanted.conditions:
        if condition.column not in run.context:
            raise InputError(f"There is no column {quoted(condition.column)}.")
        if meets.any():
            meets &= _holds(condition, run.context_entries(condition.column, rows))
    return meets


def as_numbers(values: np.ndarray) -> np.ndarray:
    """Times as milliseconds. What is missing is NaN."""
    if values.dtype.kind == "M":
        return (values - np.datetime64(0, "ms")) / np.timedelta64(1, "ms")
    return values.astype(float)


def _holds(condition: ColumnFilter, values: np.ndarray) -> np.ndarray:
    if values.dtype.kind in "OUT":
        return np.ones(len(values), bool) if condition.equals is None else values == condition.equals
    if condition.low is condition.high is None:
        return np.ones(len(values), bool)
    numbers = as_numbers(values)
    # A float32 column holds 0.1 as a slightly different number than the one that was typed.
    as_stored = values.dtype.type if values.dtype.kind == "f" else float
    low = -np.inf if condition.low is None else as_stored(condition.low)
    high = np.inf if condition.high is None else as_stored(condition.high)
    return (low <= numbers) & (numbers <= high)


def _asks_for_classes(wanted: Filter) -> bool:
    return not (wanted.class_ is wanted.confidence is wanted.labelled is None)


def meets_classes(run: FinishedRun, rows: np.ndarray, wanted: Filter) -> np.ndarray:
    """The rest of a filter. A row of no class has a confidence of 0, and "" asks for those."""
    meets = np.ones(len(rows), bool)
    if not len(rows) or not _asks_for_classes(wanted):
        return meets
    decided = run.decide(rows)
    if wanted.class_ is not None:
        code = codes_of([wanted.class_], run.decider.classes)[0]
        meets &= (decided.classes == code) & (code >= 0 or not wanted.class_)
    if wanted.confidence:
        confidence = np.nan_to_num(decided.confidence)
        meets &= (wanted.confidence[0] <= confidence) & (confidence <= wanted.confidence[-1])
    if wanted.labelled is not None:
        meets &= (decided.labels >= 0) == wanted.labelled
    return meets
