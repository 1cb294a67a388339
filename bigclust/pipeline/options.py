"""The options that commands and their Python functions share. docs/reference.md describes them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal, Self

from bigclust.errors import InputError, number

Names = str | Sequence[str]


@dataclass(frozen=True, kw_only=True, eq=False)
class Options:
    @classmethod
    def take(cls, keywords: dict[str, Any]) -> Self:
        """Remove this class's options from the keywords."""
        return cls(**{f.name: keywords.pop(f.name) for f in fields(cls) if f.name in keywords})


def split(keywords: dict[str, Any], *kinds: type[Options]) -> list[Any]:
    options = [kind.take(keywords) for kind in kinds]
    if keywords:
        raise InputError(f"There is no option {', '.join(map(repr, keywords))}.")
    return options


@dataclass(frozen=True, kw_only=True, eq=False)
class Reading(Options):
    """Which rows and columns there are."""

    id: str | None = None
    truth: Any = None
    by: Names = ()
    drop: Names = ()
    features: Names = ()
    group: Mapping[str, Names] | None = None
    na_values: Names = ()
    sample: int | None = None
    header: bool | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    key: str | None = None
    masks: str | None = None
    allow_absent_chunks: bool = False

    def given(self) -> set[str]:
        """The options that differ from their defaults."""

        def differs(value: Any, default: Any) -> bool:
            if isinstance(value, list | tuple | dict):
                return bool(value)
            return value is not None if default is None else value != default

        return {f.name for f in fields(self) if differs(getattr(self, f.name), f.default)}

    @staticmethod
    def refuse(names: set[str], what: str) -> None:
        if names:
            raise InputError(f"--{min(names).replace('_', '-')} does not apply to {what}. Omit it.")


@dataclass(frozen=True, kw_only=True, eq=False)
class Gaps(Options):
    """What becomes of rows with missing values."""

    missing: Literal["skip", "mean", "error"] = "skip"
    max_skipped: float = 0.05

    def __post_init__(self) -> None:
        _one_of("--missing", self.missing, ("skip", "mean", "error"))
        if number("--max-skipped", self.max_skipped, 0) > 1:
            raise InputError(f"--max-skipped is {self.max_skipped}. Give a share such as 0.2 or 20%.")


@dataclass(frozen=True, kw_only=True, eq=False)
class Space(Options):
    """The space in which distances are measured."""

    scale: str | None = None
    metric: str = "euclidean"
    groups: Names = ()
    weights: Mapping[str, float] | None = None

    def __post_init__(self) -> None:
        _one_of("--scale", self.scale or "none", ("standard", "robust", "none"))


@dataclass(frozen=True, kw_only=True, eq=False)
class Scoring(Options):
    indices: str | Iterable[str] | None = None
    exact: bool | None = None
    n_neighbors: int = 10
    precision: float | Mapping[str, float] | None = None


def _one_of(name: str, value: Any, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} is {value!r}. Choose one of {', '.join(choices)}.")
