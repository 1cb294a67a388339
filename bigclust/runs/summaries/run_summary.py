"""`summary.json` of a run and of a prediction."""

from dataclasses import dataclass, field

from bigclust.causes.drift import ColumnShift
from bigclust.causes.summary import Cause, Timeline
from bigclust.classes.summary import (
    ClassChanges,
    Classification,
    FarGroup,
    LabelsAdded,
    NewGroup,
    Profile,
    ReviewFile,
)
from bigclust.neighbours.graph import Recall
from bigclust.preprocessing.scaling import GroupScaling
from bigclust.runs.summaries.summary import Provenance, Summary
from bigclust.selection.summary import SweepSummary
from bigclust.validity.score import ClusterLine


def _null() -> None:
    """As a field's default, it keeps the key in the JSON, where a plain None would leave it out."""


@dataclass(frozen=True, kw_only=True)
class ClassedCluster(ClusterLine):
    """With what the classes say of the cluster and, in a prediction, how its share has changed."""

    spread: float | None = None  # type: ignore[assignment]
    class_: str | None = None  # the commonest predicted class
    share: float | None = None  # in a run, that class's share of its rows; in a prediction, its share of all
    purity: float | None = None  # that class's share of its rows
    labels: int | None = None
    name: str | None = None  # the class that a person gave the whole cluster
    seriousness: float | None = None  # the mean over its rows that have a class
    unfamiliar: int | None = None
    share_before: float | None = None
    shifted: bool | None = None


@dataclass(frozen=True, kw_only=True)
class RowIsolation:
    kind: str
    recall: Recall | None


@dataclass(frozen=True, kw_only=True)
class ClusterMove:
    """`moved` is how far the centre went, over its rows' earlier mean distance from it."""

    cluster: int
    size: int
    share_before: float
    share: float
    shifted: bool
    distance: float  # NaN for a cluster that is new
    moved: float | None
    mostly_in: str | None


@dataclass(frozen=True, kw_only=True)
class Moves:
    """How a refit differs from the run that it started from."""

    clusters: list[ClusterMove]
    reassigned: float  # the share of a sample that the earlier run would put in another cluster
    sample_rows: int
    columns: list[ColumnShift]
    classes: ClassChanges | None = None


@dataclass(frozen=True, kw_only=True)
class PredictedClass:
    class_: str
    predicted: int


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class FolderSummary(Summary, Provenance):
    """What every finished folder reports, be it a run or a prediction."""

    k: int
    inertia: float
    clusters: list[ClassedCluster]
    unfamiliar: int
    groups: list[GroupScaling] = field(default_factory=list)
    name: str | None = field(default_factory=_null)  # of the data's file
    id: str | None = field(default_factory=_null)
    data_digest: str = ""  # the same for folders that have the same rows
    serious: list[str] = field(default_factory=list)
    image: str | None = None  # the context column of pictures
    holdout_by: str | None = field(default_factory=_null)
    profiles: list[Profile] = field(default_factory=list)
    classification: Classification | None = field(default_factory=_null)
    review: ReviewFile | None = None  # the rows that teach most
    other_reviews: dict[str, ReviewFile] = field(default_factory=dict)  # serious, new, audit, suspects
    labelling: LabelsAdded | None = None
    n_acts: int | None = None  # how many of those in labels.json this takes into account
    causes: list[Cause] = field(default_factory=list)
    timeline: Timeline | None = None
    remarks: list[str] = field(default_factory=list)  # about the labels; the findings end with them
    findings: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ClusteringSummary(Summary, SweepSummary, Provenance):
    """A run before its rows are written."""

    groups: list[GroupScaling]


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RunSummary(FolderSummary, ClusteringSummary):
    clusters: list[ClassedCluster]  # type: ignore[assignment]
    far_groups: list[FarGroup]
    moves: Moves | None
    row_isolation: RowIsolation | None = None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PredictionSummary(FolderSummary):
    columns: list[ColumnShift]
    new_groups: list[NewGroup] = field(default_factory=list)
    new_group_causes: list[Cause] = field(default_factory=list)
    classes: list[PredictedClass] | None = None  # those that have rows, `unknown` too
