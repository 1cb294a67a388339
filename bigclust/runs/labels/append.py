"""Adding acts to a folder's `labels.json`: checked, stamped, and on disk before the call returns."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from bigclust.classes.labels import Act
from bigclust.classes.vote import UNKNOWN
from bigclust.errors import InputError
from bigclust.ingest.store.class_names import ClassNames
from bigclust.runs.finished_run import FinishedRun, identity_of
from bigclust.runs.folder.manifest import LABELS
from bigclust.runs.folder.update import Folder
from bigclust.runs.labels import log
from bigclust.text import listed

WAIT = 60.0  # seconds for another writer, which holds the folder for a few at most
NO_ANSWER = ("?", UNKNOWN)


def append_acts(
    run: FinishedRun,
    acts: Sequence[Act] | Callable[[FinishedRun], Sequence[Act]],
    source: str,
    by: str | None = None,
) -> FinishedRun:
    """Add the acts, all or none, after any that others have added since the folder was opened.

    Nothing is fitted and no report is written: `bigclust.api.reporting.refresh` does that.

    Parameters
    ----------
    acts : or a function that makes them from the folder as it is once it is locked.
    source : the file or program that the acts come from.
    by : who did them; by default, the user's login name.

    Returns
    -------
    The folder with the acts in force, at the end of its `acts`, and with the classifier that it had.
    """
    with Folder(run.location).locked(WAIT) as folder:
        folder.reopen([])
        if identity_of(run.location) != run.identity:
            raise InputError(f"{folder.name} holds another run by now. Open it again. No label was added.")
        logged = log.read_acts(folder / LABELS, run.acts)
        current = run if logged is run.acts else run.with_acts(logged, refit=False)
        acts = acts(current) if callable(acts) else acts
        later = run.with_acts([*current.acts, *stamped(current, acts, source, by)], refit=False)
        require_few_classes(later)
        folder.revise(None, {LABELS: log.to_bytes(later.acts)})
    return later


def stamped(run: FinishedRun, acts: Sequence[Act], source: str, by: str | None = None) -> list[Act]:
    """The acts as they are logged: checked, spelt as the known classes are, with ids, who and when."""
    spellings, time = ClassNames(run.classes), log.now()

    def spelt(names: list[str]) -> list[str]:
        names = [name.strip() for name in names]
        if bad := [
            name for name in set(names) if name not in run.classes and name.lower() in ("", *NO_ANSWER)
        ]:
            raise InputError(f"A class cannot be called {listed(bad)}. Choose another name.")
        return spellings.unify(pa.array(names, pa.string())).to_pylist()

    def complete(act: Act) -> Act:
        _check(run, act)
        is_respelling = act.kind == "rename" and spelt([act.name or ""])[0] in (act.classes or ())
        return replace(
            act,
            ids=act.ids or (None if act.rows is None else run.ids(np.array(act.rows, np.int64)).tolist()),
            labels=act.labels and spelt(act.labels),
            name=act.name if act.name is None or is_respelling else spelt([act.name])[0],
            source=act.source or source,
            by=act.by or (log.user() if by is None else by),
            time=act.time or time,
            data=run.summary.data_digest,
            clustering=run.sketch.digest,
        )

    return list(map(complete, acts))


def _check(run: FinishedRun, act: Act) -> None:
    parts, number = run.sketch.subclusters, [] if act.number is None else [act.number]
    things = {
        "cluster": ("cluster", number, int(parts.clusters[-1]) + 1),
        "group": ("new group", number, parts.n_new or 0),
        "part": ("subcluster", act.subclusters or [], len(parts)),
        "undo": ("act", number, len(run.acts)),
    }
    noun, numbers, count = things.get(act.kind, ("row", act.rows or [], run.n_rows))
    if wrong := [each for each in numbers if not 0 <= each < count]:
        known = f"They are numbered 0 to {count - 1}" if count else "This folder has none"
        raise InputError(f"There is no {noun} {wrong[0]}. {known}. No label was added.")
    if act.kind == "rows" and len(act.labels or ()) != len(numbers):
        raise InputError("Give one label for each row. No label was added.")
    if act.kind == "rename" and (absent := [name for name in act.classes or () if name not in run.classes]):
        raise InputError(f"There is no class {listed(absent)}. Choose from {listed(run.classes)}.")


def require_few_classes(run: FinishedRun) -> None:
    if len(run.classes) > run.sketch.most_classes:
        raise InputError(
            f"There would be {len(run.classes):,} classes, and the limit is {run.sketch.most_classes:,}. "
            "Check that the labels are classes. No label was added."
        )
