"""What a sweep found, as a run's summary holds it."""

from dataclasses import dataclass

from bigclust.validity.score import ClusterLine, Score


@dataclass(frozen=True, kw_only=True)
class SweepLine:
    k: int
    inertia: float
    indices: dict[str, Score]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SweepSummary:
    """`k`, `inertia`, `indices` and `clusters` are those of the chosen clustering."""

    k: int
    inertia: float
    indices: dict[str, Score]
    runners_up: tuple[int, ...]
    rule: str
    sweep: list[SweepLine]
    clusters: list[ClusterLine]
    notes: list[str]
