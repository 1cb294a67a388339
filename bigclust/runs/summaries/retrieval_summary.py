"""The results of `search` and `compare`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from bigclust.preprocessing.scaling import GroupScaling
from bigclust.records import Result
from bigclust.retrieval.curves import RESULTS, ROUNDS
from bigclust.retrieval.figures import SetFigures
from bigclust.runs.summaries.summary import FORMAT_VERSION, Summary


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SearchSummary(Result):
    format_version: int = FORMAT_VERSION
    rows: int
    n_features: int
    id_column: str | None
    rows_skipped: int
    groups: list[GroupScaling]
    results: list[Mapping[str, Any]]  # a line for each row, under the names of the DataFrame's columns
    notes: list[str]
    passes: float


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ComparisonSummary(Summary):
    rows_labelled: int
    queries: int
    pool: int
    trials: int
    rounds: int = ROUNDS
    results: int = RESULTS
    recall_levels: list[float]
    scaling: list[GroupScaling]
    groups: dict[str, SetFigures]
    combinations: dict[str, SetFigures]
    smallest_sufficient: list[str]
    # With a folder:
    plots: tuple[str, ...] | None = None
    data: str | None = None
    settings: Mapping[str, Any] | None = None
