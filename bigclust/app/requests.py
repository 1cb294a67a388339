"""What the page asks for, and the check that a request is one of these."""

from dataclasses import MISSING, dataclass, field, fields, is_dataclass
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from bigclust.errors import InputError
from bigclust.records import parse

T = TypeVar("T")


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
class GridRequest:
    filter: Filter = Filter()
    odd_first: bool = False
    cursor: Cursor = Cursor()


@dataclass(frozen=True)
class GroupsRequest:
    """Some of all groups or, with `of`, all the parts of one."""

    offset: int = 0
    of: GroupKey | None = None


@dataclass(frozen=True)
class QueueRequest:
    purpose: Literal["teach", "doubt", "serious", "new", "audit", "suspects"]


@dataclass(frozen=True)
class RowsRequest:
    rows: list[int]


@dataclass(frozen=True)
class SearchRequest:
    liked: list[int]
    unliked: list[int] = field(default_factory=list)
    outside: str | None = None  # a class: rows that a name has already given to it are passed over


@dataclass(frozen=True)
class Numbered:
    number: int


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


@dataclass(frozen=True)
class Nothing:
    pass


def checked(kind: type[T], sent: object) -> T:
    """The request, from JSON that has exactly its types."""
    if not _is_a(kind, sent):
        raise InputError(f"This is not a {kind.__name__}. Reload the page.")
    return parse(kind, sent)


def _is_a(kind: Any, sent: object) -> bool:
    origin, inner = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return any(_is_a(each, sent) for each in inner)
    if origin is Literal:
        return sent in inner
    if origin is list:
        return isinstance(sent, list) and all(_is_a(inner[0], item) for item in sent)
    if not is_dataclass(kind):
        return type(sent) is kind or (kind is float and type(sent) is int)
    hints, own = get_type_hints(kind), {each.name.removesuffix("_"): each for each in fields(kind)}
    required = {key for key, each in own.items() if each.default is each.default_factory is MISSING}
    return (
        isinstance(sent, dict)
        and required <= sent.keys() <= own.keys()
        and all(_is_a(hints[own[key].name], value) for key, value in sent.items())
    )
