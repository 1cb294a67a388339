"""What the page asks for, and the check that a request is well formed."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, is_dataclass
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np

from bigclust.errors import InputError
from bigclust.runs.finished_run import FinishedRun

_MALFORMED = "The server does not understand this request. Reload the page."


@dataclass(frozen=True)
class GroupKey:
    """A cluster or a prediction's group, by its number in `Subclusters.families`; or one of its `parts`."""

    family: int
    parts: int = 1
    part: int = 0


@dataclass(frozen=True)
class ColumnFilter:
    """On a column of the context. Times are milliseconds since 1970."""

    column: str
    equals: str | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Filter:
    """A row must meet all that is given."""

    group: GroupKey | None = None
    rows: list[int] | None = None  # of the sample, as a lasso takes them
    conditions: list[ColumnFilter] = field(default_factory=list)
    has_picture: bool = False
    class_: str | None = None
    confidence: list[float] | None = None  # from and to
    labelled: bool | None = None


@dataclass(frozen=True)
class Cursor:
    """Where a grid goes on: in which of its stretches, and after how many rows of that."""

    stretch: int = 0
    offset: int = 0


@dataclass(frozen=True)
class ActRequest:
    kind: Literal["label", "confirm", "exclude", "name", "rename", "serious", "undo", "redo"]
    rows: list[int] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)  # one for each row
    groups: list[GroupKey] = field(default_factory=list)
    name: str = ""
    class_: str = ""
    is_serious: bool = True
    numbers: list[int] = field(default_factory=list)  # of the acts to undo or redo
    by: str = ""


def arguments_for(function: Callable[..., object], sent: object) -> dict[str, object]:
    """From JSON that has exactly the types of its parameters. A `request` takes all of it."""
    parameters = inspect.signature(function).parameters
    if "request" in parameters:
        sent = {"request": sent}
    by_key = {name.removesuffix("_"): each for name, each in parameters.items()}
    required = {key for key, each in by_key.items() if each.default is each.empty}
    if not (isinstance(sent, dict) and required <= sent.keys() <= by_key.keys()):
        raise InputError(_MALFORMED)
    return {by_key[key].name: _converted(by_key[key].annotation, value) for key, value in sent.items()}


def _converted(kind: Any, sent: object) -> object:
    origin, inner = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):  # Each is something or None.
        return None if sent is None else _converted(inner[0], sent)
    if origin is list and isinstance(sent, list):
        return [_converted(inner[0], item) for item in sent]
    if isinstance(kind, type) and is_dataclass(kind):
        return kind(**arguments_for(kind, sent))
    if type(sent) is kind or (kind is float and type(sent) is int) or (origin is Literal and sent in inner):
        return sent
    raise InputError(_MALFORMED)


def existing(run: FinishedRun, rows: list[int]) -> np.ndarray:
    if wrong := [row for row in rows if not 0 <= row < run.n_rows]:
        raise InputError(f"There is no row {wrong[0]}. They are numbered 0 to {run.n_rows - 1}.")
    return np.array(rows, np.int64)
