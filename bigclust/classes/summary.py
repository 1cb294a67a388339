"""What a summary says about the classes, the examples, and what is new."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Example:
    """A row that is shown to people."""

    id: str
    row: int
    cluster: int
    distance: float  # from its cluster's centre
    file: str | None = None  # its picture
    label: str | None = None
    predicted_class: str | None = None
    confidence: float | None = None
    seriousness: float | None = None


@dataclass(frozen=True, kw_only=True)
class Trait:
    """A column in which a group stands out. `centre` and `overall` are in the column's own unit."""

    column: str
    centre: float
    overall: float
    deviations: float


@dataclass(frozen=True, kw_only=True)
class Profile:
    cluster: int
    unfamiliar: int
    traits: list[Trait]
    examples: dict[str, list[Example]]  # typical, borderline, distant and, if it has such rows, serious


@dataclass(frozen=True, kw_only=True)
class FarGroup:
    """A few rows of a run that lie far from all others, without a cluster of their own."""

    size: int
    gap: float
    cluster: int
    members: list[Example]


@dataclass(frozen=True, kw_only=True)
class NewGroup:
    """Unfamiliar rows of a prediction that resemble each other."""

    new_group: int
    size: int
    examples: list[Example]
    traits: list[Trait]
    name: str | None = None  # the class that a person gave it


@dataclass(frozen=True, kw_only=True)
class ClassLine:
    class_: str
    serious: bool
    labels: int
    predicted: int
    examples: list[Example] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class ClassScore:
    class_: str
    recall: float
    precision: float


@dataclass(frozen=True, kw_only=True)
class PrecisionRecall:
    """Finding the serious rows by their seriousness. `share` is the precision of chance."""

    share: float
    average_precision: float
    threshold: list[float]
    precision: list[float]
    recall: list[float]


@dataclass(frozen=True, kw_only=True)
class Baselines:
    """The held-out accuracy of simpler methods, in the same folds."""

    largest_class: float
    majority_vote: float | None = None
    nearest_neighbour: float | None = None
    svm: float | None = None


@dataclass(frozen=True, kw_only=True)
class HeldOut:
    """Cross-validation on `rows` labelled rows.

    `accuracy`, its 95% `interval` and the `baselines` count each cluster by its rows, not by its labels, so
    that labelling much of one kind does not tilt them. `coverage` is the share of the rows whose cluster has
    a label, and so is spoken for.
    """

    folds: int
    rows: int = 0
    accuracy: float
    interval: tuple[float, float]
    coverage: float = 1.0
    classes: list[ClassScore]
    confusion: list[list[int]]  # the true class down, the predicted across; the last column is unknown
    baselines: Baselines
    serious: PrecisionRecall | None


@dataclass(frozen=True, kw_only=True)
class Audit:
    """The accuracy on all rows, with its 95% interval, from `rows` that were drawn at random."""

    rows: int
    accuracy: float
    interval: tuple[float, float]


@dataclass(frozen=True, kw_only=True)
class SuspectLabel:
    """A label that the other labels contradict."""

    id: str
    row: int
    label: str
    likelier_class: str
    confidence: float  # of the likelier class


@dataclass(frozen=True, kw_only=True)
class Classification:
    labels: int  # all of them; a name of a cluster is one
    from_expert: int  # given in this folder, and not by --truth
    inherited: int = 0
    classes: list[ClassLine]
    unknown: int
    serious_rows: int | None = None  # predicted to be of a serious class, if there is such a class
    exact: bool = True  # or else the counts of predicted rows are estimates from a sample
    never_predicted: list[str]
    holdout_by: str | None
    held_out: HeldOut | None  # None with a single class, or too few labels
    audit: Audit | None = None
    suspects: list[SuspectLabel] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class ReviewFile:
    file: str
    rows: int


@dataclass(frozen=True, kw_only=True)
class LabelsAdded:
    """What the last call of `label` did."""

    added: int
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class Transition:
    before: str
    after: str
    rows: int


@dataclass(frozen=True, kw_only=True)
class ClassChanges:
    """The earlier run's `rows`, classified again by a refit. Lists hold the first of what is counted."""

    rows: int
    changed: int
    exact: bool  # or else the counts are estimates from a sample
    transitions: list[Transition]  # the commonest first
    became_serious: int
    ceased_to_be_serious: int
    became_serious_ids: list[str]
    ceased_to_be_serious_ids: list[str]
