"""The results of an evaluation."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class Score:
    """`low` and `high` are a 95% interval for an estimate, and certain for bounds."""

    value: float
    low: float
    high: float
    kind: Literal["exact", "estimate", "bounds", "undefined"]
    note: str = ""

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

    def cluster_records(self) -> list[dict[str, Any]]:
        lines = zip(*(column.tolist() for column in self.columns.values()), strict=True)
        return [dict(zip(self.columns, line, strict=True)) for line in lines]

    def to_json(self) -> dict[str, Any]:
        return {name: vars(score) for name, score in self.items()}

    def __repr__(self) -> str:
        return "\n".join(
            f"{name:<24}{score!s:<20}{score.kind:<11}{score.note}".rstrip() for name, score in self.items()
        )

    def _repr_html_(self) -> str:
        return self.to_frame().to_html()
