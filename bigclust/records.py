"""Dataclasses as JSON and back, and results that are both.

A field's key is its name without a final underscore, so `class_` is "class". A field whose default is None
is left out while it is None. JSON has no NaN or infinity: they become null, and null comes back as NaN where
a float is due. A class that needs more has its own `from_json`.
"""

import functools
import math
from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from pkgutil import resolve_name
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, Self, TypeVar, Union, get_args, get_origin, get_type_hints

if TYPE_CHECKING:
    import pandas

T = TypeVar("T")
_hints: Any = functools.cache(get_type_hints)


def plain(value: Any) -> Any:
    """The value in JSON's own types."""
    if type(value) in (str, int, bool, NoneType):  # Most are, and the tests below are slow.
        return value
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    return _as_json(value) if is_dataclass(value) else value


def _as_json(record: Any) -> dict[str, Any]:
    pairs = ((field, getattr(record, field.name)) for field in fields(record))
    return {
        field.name.removesuffix("_"): plain(value)
        for field, value in pairs
        if value is not None or field.default is not None
    }


def parse(kind: type[T], saved: Any) -> T:
    """What `plain` wrote, as the dataclass `kind`. Keys that it does not know are passed over."""
    given, hints = {}, _hints(kind)
    for field in fields(kind):  # type: ignore[arg-type]
        key = field.name.removesuffix("_")
        if key in saved or (field.default is MISSING and field.default_factory is MISSING):
            hint = hints[field.name]
            was_nan = saved[key] is None and field.default is None and float in get_args(hint)
            given[field.name] = math.nan if was_nan else _parsed(hint, saved[key])
    return kind(**given)


def _parsed(kind: Any, saved: Any) -> Any:
    origin, inner = get_origin(kind), get_args(kind)
    if saved is None:
        return math.nan if kind is float else None
    if origin in (UnionType, Union):
        others = [each for each in inner if each is not NoneType]
        return _parsed(others[0], saved) if len(others) == 1 else saved
    if origin is None:
        if hasattr(kind, "from_json"):
            return kind.from_json(saved)
        return parse(kind, saved) if isinstance(kind, type) and is_dataclass(kind) else saved
    if isinstance(saved, dict):
        return {key: _parsed(inner[1], item) for key, item in saved.items()}
    if isinstance(saved, list):
        items = [_parsed(inner[0], item) for item in saved]
        return tuple(items) if origin is tuple else items
    return saved


class Result(dict[str, Any]):
    """What a command returns: a dataclass that is also the dictionary that `--json` prints.

    `result.clusters[0].size` is typed, and `result["clusters"][0]["size"]` is JSON. Subclasses are declared
    with `@dataclass(frozen=True, kw_only=True, eq=False, repr=False)`.
    """

    def __post_init__(self) -> None:
        self.update(_as_json(self))

    @classmethod
    def joining(cls, *parts: Any, **more: Any) -> Self:
        """From the dataclasses that this one inherits from, and its own fields. Later ones hold."""
        given: Mapping[str, Any] = {f.name: getattr(part, f.name) for part in parts for f in fields(part)}
        return cls(**{**given, **more})

    def shown_as(self, text: str, folder: object = None) -> Self:
        """The result, which from now on prints as its command does. `folder` has its pictures."""
        vars(self).update(_text=text, _folder=folder and str(folder))
        return self

    @property
    def folder(self) -> str | None:
        """Where a run or prediction was written."""
        return vars(self).get("_folder")

    def to_frame(self, key: str | None = None) -> "pandas.DataFrame":
        """The main table, or that under `key`, such as "causes". `bigclust.export` gives a run's rows.

        The main table has a run's or prediction's clusters, a score's indices, a search's results or a
        comparison's sets of features.
        """
        return resolve_name("bigclust.report.notebook:frame_of")(self, key)

    def __repr__(self) -> str:
        return vars(self).get("_text") or super().__repr__()

    def _repr_html_(self) -> str:
        # By name, since the report is a higher layer, and only a notebook needs it.
        return resolve_name("bigclust.report.notebook:html_of")(self)
