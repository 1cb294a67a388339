"""`summary.json` of a run and of a prediction."""

from dataclasses import dataclass
from typing import Any

from bigclust.preprocessing.scaling import GroupScaling
from bigclust.runs.summary import Provenance, Summary
from bigclust.selection.summary import SweepSummary


@dataclass(frozen=True, kw_only=True)
class RowIsolation:
    kind: str
    recall: Any


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Clustered(Summary, SweepSummary, Provenance):
    """A run before its rows are written."""

    groups: list[GroupScaling]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RunSummary(Clustered):
    name: str | None
    id: str | None
    data_digest: str  # the same for runs that have the same rows
    serious: Any
    holdout_by: str | None
    clusters: list[Any]
    profiles: list[Any]
    far_groups: list[Any]
    unfamiliar: int
    moves: Any
    classification: Any
    review: Any
    findings: list[str]
    row_isolation: RowIsolation | None = None
    labelling: Any = None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PredictionSummary(Summary, Provenance):
    k: int
    inertia: float
    clusters: list[Any]
    unfamiliar: int
    columns: list[Any]
    findings: list[str]
    classes: list[Any] | None = None
