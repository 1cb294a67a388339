"""What a comparison finds out about one set of feature groups. docs/search.md defines each figure."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Figures:
    accuracy: float
    precision: float
    average_precision: float
    precision_at_recall: list[float]
    recall: list[float]  # after each round of feedback
    recall_without_feedback: list[float]


@dataclass(frozen=True, kw_only=True)
class ClassFigures(Figures):
    """A class of one row has no curves, and NaN in their place."""

    rows: int


@dataclass(frozen=True, kw_only=True)
class SetFigures(Figures):
    groups: list[str]
    columns: int
    errors: Figures  # the half-widths of 95% intervals
    p_value: float
    significantly_worse: bool
    easiest: str
    hardest: str
    classes: dict[str, ClassFigures]
