"""The options that commands and their Python functions share. docs/reference.md describes them."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self

from bigclust.errors import InputError, number

Names = str | Sequence[str]
_OF_CONNECTED = {"scheduler", "cluster", "workers", "memory", "tls_ca_file", "tls_cert", "tls_key"}


@dataclass(frozen=True, kw_only=True, eq=False)
class Options:
    @classmethod
    def take(cls, keywords: dict[str, Any]) -> Self:
        """Remove this class's options from the keywords."""
        return cls(**{f.name: keywords.pop(f.name) for f in fields(cls) if f.name in keywords})


def split(keywords: dict[str, Any], *kinds: type[Options]) -> list[Any]:
    options = [kind.take(keywords) for kind in kinds]
    if keywords:
        name, known = min(keywords), sorted(f.name for kind in kinds for f in fields(kind))
        if name in _OF_CONNECTED:
            raise InputError(
                f"There is no option {name!r}. Make the call in `with bigclust.connected({name}=...)`."
            )
        close = difflib.get_close_matches(name, known, 1)
        remedy = (
            f"Did you mean {close[0]!r}?" if close else f"Beside the named ones there are {', '.join(known)}."
        )
        raise InputError(f"There is no option {name!r}. {remedy}")
    by_kind: dict[type, Any] = dict(zip(kinds, options, strict=True))
    if Gaps in by_kind and Space in by_kind:
        by_kind[Gaps].refuse_idle_limit(by_kind[Space].metric)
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
    def refuse(names: set[str], what: str, remedy: str = "Omit it.") -> None:
        if names:
            raise InputError(f"--{min(names).replace('_', '-')} does not apply to {what}. {remedy}")


@dataclass(frozen=True, kw_only=True, eq=False)
class Gaps(Options):
    """What becomes of rows with missing values."""

    missing: Literal["skip", "mean", "error"] = "skip"
    max_skipped: float = 0.05

    def __post_init__(self) -> None:
        _one_of("--missing", self.missing, ("skip", "mean", "error"))
        if number("--max-skipped", self.max_skipped, 0) > 1:
            raise InputError(f"--max-skipped is {self.max_skipped}. Give a share such as 0.2 or 20%.")

    def refuse_idle_limit(self, metric: str) -> None:
        """Under the cosine metric, a row of zeros is skipped even when gaps are filled in."""
        skips = self.missing == "skip" or (self.missing == "mean" and metric == "cosine")
        if not skips and self.max_skipped != Gaps.max_skipped:
            raise InputError(f"--missing {self.missing} skips no row, so --max-skipped has no use. Omit it.")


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

    def checked(self, row_isolation: bool = False) -> Self:
        """With the indices as a list, and no option that none of them would use."""
        from bigclust.validity.evaluate import chosen_indices, study_options  # `ingest` needs none of it.

        names = chosen_indices(self.indices, has_truth=True)
        if self.precision is not None and self.exact:
            raise InputError("--precision is for estimates, and --exact makes none. Omit one of them.")
        estimated = study_options(self.exact, self.n_neighbors, 0, self.precision)["precision"]
        if estimated and not set(estimated) & set(names):
            raise InputError(f"--precision is for {', '.join(estimated)}. Add one to --indices, or omit it.")
        if self.n_neighbors != Scoring.n_neighbors and "isolation" not in names and not row_isolation:
            raise InputError("--n-neighbors is for Isolation. Add isolation to --indices, or omit it.")
        return self if self.indices is None else replace(self, indices=names)


def _one_of(name: str, value: Any, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"{name} is {value!r}. Choose one of {', '.join(choices)}.")
