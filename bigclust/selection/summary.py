"""What a sweep found, as a run's summary holds it."""

import math
from dataclasses import dataclass, field

from bigclust.validity.score import ClusterLine, Score


@dataclass(frozen=True, kw_only=True)
class SweepLine:
    k: int
    inertia: float
    indices: dict[str, Score]


@dataclass(frozen=True, kw_only=True)
class Separation:
    """How far a cluster stands from its nearest, along the axis that tells the two apart best."""

    cluster: int
    nearest: int | None = None
    separation: float = math.nan  # the gap between their means, in pooled standard deviations
    overlap: float = math.nan  # the mean share of each that lies on the other's side
    stability: float = math.nan  # its mean Jaccard index with its best match in a subsample's clusters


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
    levels: list[int] = field(default_factory=list)  # the values of k that `cut` can give
    has_structure: bool | None = None  # unknown if the user fixed k
    separation: list[Separation] = field(default_factory=list)  # of each cluster of the method auto
