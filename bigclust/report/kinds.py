"""All that a summary says of each cluster and each class, gathered for its card or its line."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from bigclust.causes.summary import Cause, Trend
from bigclust.classes.summary import Example, Profile
from bigclust.report.findings import name_of
from bigclust.report.traits import PlainTrait, has_words, plain_traits
from bigclust.runs.summaries.run_summary import ClassedCluster, FolderSummary

_COURSES = {"new": "new", "rise": "rising", "fall": "falling", "burst": "burst"}
_FACE = 3  # pictures side by side on a card
_SOME_SERIOUS, _PURE = 0.05, 0.9


@dataclass(frozen=True, kw_only=True)
class Kind:
    anchor: str  # of its card
    cluster: int | None = None  # None for a class
    name: str | None  # its class
    size: int
    is_serious: bool
    seriousness: float | None = None
    examples: dict[str, list[Example]]
    traits: list[PlainTrait] = field(default_factory=list)
    causes: list[Cause]  # the leading one first
    trend: Trend | None
    line: ClassedCluster | None = None

    @property
    def course(self) -> str | None:
        """In a word, how it changed over time, if it clearly did."""
        return next((_COURSES[cause.shape] for cause in self.causes if cause.shape in _COURSES), None)

    @property
    def is_eventful(self) -> bool:
        """Whether it changed over time or since the run, or names a roll."""
        has_period = any(cause.period for cause in self.causes)
        return bool(self.course or has_period or (self.line and self.line.shifted))

    def face(self, pictures: Collection[str]) -> list[Example]:
        """What shows without a click: serious rows if it has a fair share, then typical pictures."""
        serious = self.examples.get("serious", []) if (self.seriousness or 0) >= _SOME_SERIOUS else []
        typical = [each for each in self.examples.get("typical", []) if each.file in pictures]
        if self.line and (self.line.purity or 0) >= _PURE:  # A stray would give a false idea of it.
            typical = [each for each in typical if each.predicted_class == self.line.class_]
        first = serious[: _FACE - 1 if self.is_serious else 1]
        return list(dict.fromkeys([*first, *typical, *serious]))[:_FACE]


_Key = tuple[int | None, str | None]


def _by_kind(summary: FolderSummary) -> tuple[dict[_Key, list[Cause]], dict[_Key, Trend]]:
    causes = defaultdict(list)
    # A period leads, since it names a roll, where a set of coils only says where to look.
    for cause in sorted(summary.causes, key=lambda cause: (cause.period is None, -cause.effect)):
        causes[cause.cluster, cause.class_].append(cause)
    trends = summary.timeline.trends if summary.timeline else []
    return causes, {(trend.cluster, trend.class_): trend for trend in trends}


def _traits(profile: Profile, unnamed: Collection[str]) -> list[PlainTrait]:
    """A network's 37th feature means nothing to people, so where there are pictures they speak alone."""
    has_pictures = any(each.file for each in profile.examples.get("typical", []))
    traits = [
        t for t in profile.traits if not (has_pictures and t.column in unnamed and not has_words(t.column))
    ]
    return plain_traits(traits)


def kinds_of(summary: FolderSummary) -> list[Kind]:
    """The clusters: the serious ones first, and then the largest."""
    (causes, trends), profiles = _by_kind(summary), {each.cluster: each for each in summary.profiles}
    layout = summary.layout
    embedded = [group for group in layout.groups if group.kind == "embedding"] if layout else []
    unnamed = {layout.columns[at] for group in embedded for at in group.columns} if layout else set()
    kinds = [
        Kind(
            anchor=f"cluster-{line.cluster}",
            cluster=line.cluster,
            name=name_of(line),
            size=line.size,
            is_serious=(line.seriousness or 0) >= 0.5,
            seriousness=line.seriousness,
            examples=profiles[line.cluster].examples if line.cluster in profiles else {},
            traits=_traits(profiles[line.cluster], unnamed) if line.cluster in profiles else [],
            causes=causes[line.cluster, None],
            trend=trends.get((line.cluster, None)),
            line=line,
        )
        for line in summary.clusters
        if line.size
    ]
    return sorted(kinds, key=_serious_then_large)


def _serious_then_large(kind: Kind) -> tuple[bool, int]:
    return not kind.is_serious, -kind.size


def classes_of(summary: FolderSummary) -> list[Kind]:
    """In the same order. A class's anchor has its position in the summary, as its name may be anything."""
    causes, trends = _by_kind(summary)
    kinds = [
        Kind(
            anchor=f"class-{at}",
            name=line.class_,
            size=line.predicted,
            is_serious=line.serious,
            examples={"typical": line.examples},
            causes=causes[None, line.class_],
            trend=trends.get((None, line.class_)),
        )
        for at, line in enumerate(summary.classification.classes if summary.classification else [])
    ]
    return sorted(kinds, key=_serious_then_large)
