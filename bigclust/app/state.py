"""What every view of the page shows: the folder, its classes and how good they are."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from bigclust.app.grid import as_numbers, is_sorted_whole
from bigclust.app.pictures import is_of_images
from bigclust.app.session import Session
from bigclust.data.locations import public_name
from bigclust.report.plots import PALETTE
from bigclust.runs.finished_run import FinishedRun
from bigclust.runs.labels.log import user

_SUGGESTED_VALUES = 200
_LEAST_AUDIT = 30  # rows. From fewer, the interval is wider than that of cross-validation.


@dataclass(frozen=True)
class FilterColumn:
    """Of the context. Its values and its range are those of the kept rows."""

    name: str
    kind: Literal["text", "number", "time"]
    zone: str | None = None
    values: list[str] | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class About:
    """What no act changes."""

    name: str
    data: str | None
    rows: int
    kept: int
    has_ids: bool
    is_sorted_whole: bool
    is_of_images: bool  # so that its columns describe pictures, and mean little to people
    has_pictures: bool
    lacks_pictures: bool
    columns: list[FilterColumn]
    user: str
    palette: tuple[str, ...]


@dataclass(frozen=True)
class ClassState:
    name: str
    is_serious: bool
    predicted: int | None  # None until the classifier has learnt of it


@dataclass(frozen=True)
class Accuracy:
    accuracy: float
    interval: tuple[float, float]
    rows: int
    is_audit: bool
    coverage: float = 1


@dataclass(frozen=True)
class State:
    n_acts: int
    n_learnt: int | None
    problem: str
    classes: list[ClassState]
    named: int  # rows, in clusters and parts that have a name
    labels: int
    unknown: int
    is_exact: bool
    accuracy: Accuracy | None


def about(run: FinishedRun) -> About:
    has_picture = run.images(run.sketch.kept.rows) != ""
    return About(
        name=public_name(run.location).rpartition("/")[2],
        data=run.summary.name,
        rows=run.sketch.sizes.sum(),
        kept=len(run.sketch.kept),
        has_ids=bool(run.id_name),
        is_sorted_whole=is_sorted_whole(run),
        is_of_images=is_of_images(run),
        has_pictures=has_picture.any(),
        lacks_pictures=not has_picture.all(),
        columns=[_column(run, name) for name in run.columns.titles if name != run.image_column],
        user=user(),
        palette=PALETTE,
    )


def _column(run: FinishedRun, name: str) -> FilterColumn:
    values = run.sketch.context[name]
    if values.dtype.kind in "OUT":
        return FilterColumn(name, "text", values=sorted(set(values.tolist()) - {""})[:_SUGGESTED_VALUES])
    numbers = as_numbers(values)
    low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    return FilterColumn(
        name, "time" if values.dtype.kind == "M" else "number", run.zones.get(name), None, low, high
    )


def state_of(session: Session) -> State:
    n_learnt, learnt, run = session.n_learnt, session.classification, session.run
    predicted = {line.class_: line.predicted for line in learnt.classes} if learnt else {}
    accuracy = None
    if learnt and (audit := learnt.audit) and audit.rows >= _LEAST_AUDIT:
        accuracy = Accuracy(audit.accuracy, audit.interval, audit.rows, True)
    elif learnt and (held := learnt.held_out):
        accuracy = Accuracy(held.accuracy, held.interval, held.rows, False, held.coverage)
    return State(
        n_acts=len(run.acts),
        n_learnt=n_learnt,
        problem=session.problem,
        classes=[ClassState(name, name in run.serious, predicted.get(name)) for name in _oldest_first(run)],
        named=run.sketch.sizes[run.labels.names != ""].sum(),
        labels=learnt.labels if learnt else 0,
        unknown=learnt.unknown if learnt else run.sketch.sizes.sum(),
        is_exact=learnt.exact if learnt else True,
        accuracy=accuracy,
    )


def _oldest_first(run: FinishedRun) -> list[str]:
    """A class keeps its key and its colour when others are added, and when it is renamed."""
    order = [*run.sketch.truth_classes, *sorted({*run.inheritance.points.classes, *run.inheritance.names})]
    for act in run.acts:
        for name in dict.fromkeys([act.name] if act.name else act.labels or ()):
            if name not in order:
                renamed = [order.index(old) for old in act.classes or () if old in order]
                order.insert(min(renamed, default=len(order)), name)
    return [name for name in dict.fromkeys([*order, *run.classes]) if name in run.classes]
