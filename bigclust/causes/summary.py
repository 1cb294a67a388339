"""The leads to each kind's causes, and its course in time, as `summary.json` holds them."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Range:
    column: str
    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class Pattern:
    """A set of rows, told by one column. `kind` is "value", "time", "position" or "period"."""

    kind: str
    column: str
    shape: str  # what sort of set it is, such as "burst", "lane" or "ring"; docs/causes.md lists them
    lead: str  # the same in words, to follow a subject: "goes with line L2"
    values_: list[str] | None = None  # of a value; for a period, the batches in which it was seen
    start: str | None = None
    end: str | None = None
    low: float | None = None
    high: float | None = None
    across: Range | None = None  # the other side of a zone
    period: float | None = None
    period_interval: tuple[float, float] | None = None


@dataclass(frozen=True, kw_only=True)
class Cause(Pattern):
    """A pattern that holds more of one cluster or class than of the other defects: a lead, not proof."""

    cluster: int | None = None
    class_: str | None = None
    new_group: int | None = None
    text: str
    effect: float  # the attributable fraction: how much of the kind would go if the pattern were as the rest
    interval: tuple[float, float]  # of the effect, at 95%
    share: float  # of the kind's rows that are in the pattern
    others: float  # the same share of all other rows
    also: list[Pattern] = field(default_factory=list)  # what goes with it, and says nothing more
    same_as_cluster: int | None = None  # a cluster of nearly this class's rows, which has this lead too


@dataclass(frozen=True, kw_only=True)
class Trend:
    """When a cluster or class was seen."""

    cluster: int | None = None
    class_: str | None = None
    first: str
    last: str
    counts: list[int]  # rows in each step of the timeline, estimated from the sample


@dataclass(frozen=True, kw_only=True)
class Timeline:
    column: str
    start: str
    step: int  # seconds
    trends: list[Trend]


@dataclass(frozen=True, kw_only=True)
class Causes:
    causes: list[Cause] = field(default_factory=list)
    timeline: Timeline | None = None
    notes: list[str] = field(default_factory=list)
