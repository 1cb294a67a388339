"""The results of an evaluation."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class Score:
    """The value of an index, and how sure it is. `str` formats it for people, and `float` gives the value.

    Attributes
    ----------
    value : NaN if the index is undefined.
    low, high : a 95% interval for an estimate, certain for bounds, and else the value.
    kind : "exact", "estimate", "bounds" or "undefined".
    note : what was sampled or left out, or why there is no value.

    Examples
    --------
    >>> print(bigclust.Score(0.5, 0.49, 0.51, "estimate"))
    0.5000 ±0.0100
    """

    value: float
    low: float
    high: float
    kind: Literal["exact", "estimate", "bounds", "undefined"]
    note: str = ""

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Score":
        """JSON has null both for what is infinite and for what is undefined."""
        blank = math.nan if saved["kind"] == "undefined" else math.inf
        value, low, high = (
            blank if saved[name] is None else saved[name] for name in ("value", "low", "high")
        )
        return cls(value, low, high, saved["kind"], saved["note"])

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        if self.kind == "estimate":
            return f"{self.value:.4f} ±{max(self.high - self.value, self.value - self.low):.4f}"
        if self.kind == "bounds":
            return f"{self.low:.3g} to {self.high:.3g}"
        if self.kind == "undefined":
            return "undefined"
        return f"{self.value:,.0f}" if 1e4 <= self.value < 1e12 else f"{self.value:.4g}"


def exactly(value: float, note: str = "") -> Score:
    return Score(float(value), float(value), float(value), "exact", note)


def undefined(reason: str) -> Score:
    return Score(math.nan, math.nan, math.nan, "undefined", reason)


def quotient(top: float, bottom: float, if_both_zero: str) -> Score:
    if bottom == 0:
        return exactly(math.inf) if top else undefined(if_both_zero)
    return exactly(top / bottom)


def estimated(value: float, half_width: float, least: float, note: str) -> Score:
    """For an index that lies between `least` and 1."""
    low, value, high = np.clip([value - half_width, value, value + half_width], least, 1).tolist()
    return Score(value, low, high, "estimate", note)


@dataclass(frozen=True, kw_only=True)
class ClusterLine:
    """What is known about one cluster. None marks what was not computed."""

    cluster: Any  # its number or, for labels from elsewhere, its label
    size: int
    spread: float  # its rows' mean distance from their mean
    nearest: Any = None  # the cluster with the nearest mean
    isolation: float | None = None
    silhouette: float | None = None


@dataclass(frozen=True, eq=False)
class Scores(Mapping[str, Score]):
    """Each index by name. `clusters` is a table with a line for each cluster."""

    indices: dict[str, Score]
    rows: int
    rows_left_out: int
    columns: dict[str, np.ndarray] = field(repr=False)

    def __getitem__(self, name: str) -> Score:
        return self.indices[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.indices)

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def clusters(self) -> "pandas.DataFrame":
        """Size, spread, nearest cluster and, where they were computed, silhouette and Isolation."""
        import pandas

        return pandas.DataFrame(self.columns).set_index("cluster")

    def to_frame(self) -> "pandas.DataFrame":
        import pandas

        return pandas.DataFrame.from_dict(self.to_json(), orient="index")

    def cluster_lines(self) -> "list[ClusterLine]":
        lines = zip(*(column.tolist() for column in self.columns.values()), strict=True)
        return [ClusterLine(**dict(zip(self.columns, line, strict=True))) for line in lines]

    def to_json(self) -> dict[str, dict[str, float | str]]:
        return {name: vars(score) for name, score in self.items()}

    def __repr__(self) -> str:
        return "\n".join(
            f"{name:<24}{score!s:<20}{score.kind:<11}{score.note}".rstrip() for name, score in self.items()
        )

    def _repr_html_(self) -> str:
        return resolve_name("bigclust.report.notebook:html_of")(self)  # by name, as it is a higher layer
