"""The overview: clusters, a prediction's new groups, and the parts that a cluster splits into."""

from dataclasses import dataclass

import numpy as np

from bigclust.app.measurements import Measurement, Measurements
from bigclust.app.pictures import is_of_images
from bigclust.app.requests import GroupKey
from bigclust.classes.arrays import evenly
from bigclust.classes.decisions import names_of
from bigclust.errors import InputError
from bigclust.report.kinds import Kind, kinds_of
from bigclust.report.traits import has_words, plain_traits
from bigclust.runs.finished_run import FinishedRun

_GROUPS_ON_A_PAGE = 24
_STRIP = 10  # pictures
_JUDGED_ROWS = 150  # give a class's share of a group within 8 points at worst
_MOST_PARTS = 12


@dataclass(frozen=True)
class Share:
    class_: str | None
    share: float


@dataclass(frozen=True)
class Group:
    key: GroupKey
    title: str
    size: int
    is_new: bool  # a prediction's new group, or a cluster that first appeared during the run's time
    can_split: bool
    traits: list[str]
    lead: str | None  # the first to its cause, as "goes with line L2"
    name: str | None  # the class that a person gave all of it
    classes: list[Share]  # the commonest first, from a sample
    confidence: float  # the mean over that sample
    pictures: list[int]  # rows, from typical to odd
    measurements: list[Measurement]


@dataclass(frozen=True)
class Overview:
    groups: list[Group]
    total: int


def subclusters_of(run: FinishedRun, key: GroupKey) -> np.ndarray:
    subclusters = run.sketch.subclusters
    parts = [np.flatnonzero(subclusters.families == key.family)]
    if len(parts[0]) > 1 and 1 < key.parts <= _MOST_PARTS:
        parts = subclusters.parts(key.family, key.parts)
    if not 0 <= key.part < len(parts) or not len(parts[0]) or not 0 < key.parts <= _MOST_PARTS:
        raise InputError("There is no such cluster, or it cannot be split so.")
    return parts[key.part]


def title_of(run: FinishedRun, key: GroupKey) -> str:
    subclusters, first = run.sketch.subclusters, subclusters_of(run, key)[0]
    if first >= subclusters.first_new:
        return f"New group {first - subclusters.first_new}"
    if first >= len(subclusters.clusters):
        return f"Earlier group {first - len(subclusters.clusters)}"
    return f"Cluster {key.family}" + (f", part {key.part + 1}" if key.parts > 1 else "")


def overview_of(
    run: FinishedRun, offset: int, whole: GroupKey | None, measurements: Measurements
) -> Overview:
    """A page of all groups, the new ones first; or the parts of a `whole` one."""
    subclusters, kinds = run.sketch.subclusters, {kind.cluster: kind for kind in kinds_of(run.summary)}
    new = subclusters.families[subclusters.first_new :].tolist()
    new += [cluster for cluster, kind in kinds.items() if kind.course == "new"]
    if whole:
        is_divisible = len(subclusters_of(run, GroupKey(whole.family))) > 1
        count = len(subclusters.parts(whole.family, min(whole.parts, _MOST_PARTS))) if is_divisible else 1
        keys = [GroupKey(whole.family, whole.parts, part) for part in range(count)]
    else:
        present = np.flatnonzero(np.bincount(subclusters.families, run.sketch.sizes))
        families = dict.fromkeys([*(family for family in new if family in present), *present.tolist()])
        keys = [GroupKey(family) for family in families]
    shown = keys[offset : offset + _GROUPS_ON_A_PAGE]
    groups = [_group(run, key, measurements, kinds.get(key.family), key.family in new) for key in shown]
    return Overview(groups, len(keys))


def _group(
    run: FinishedRun, key: GroupKey, measurements: Measurements, kind: Kind | None, is_new: bool
) -> Group:
    kept, own = run.sketch.kept, subclusters_of(run, key)
    members = np.flatnonzero(np.isin(kept.subclusters, own))
    members = members[np.argsort(kept.distances[members], kind="stable")]
    typical_to_odd = _by_weight(run, members, _JUDGED_ROWS)
    names, (classes, confidence) = set(run.labels.names[own]), _classes(run, kept.rows[typical_to_odd])
    return Group(
        key=key,
        title=title_of(run, key),
        size=run.sketch.sizes[own].sum(),
        is_new=is_new,
        can_split=len(own) > 1,
        traits=_traits(run, key, own[0]),
        lead=kind.causes[0].lead if kind and kind.causes and key.parts == 1 else None,
        name=(names.pop() or None) if len(names) == 1 else None,
        classes=classes,
        confidence=confidence,
        pictures=_strip(run, members, typical_to_odd),
        measurements=[] if is_of_images(run) else measurements.of_group(typical_to_odd),
    )


def _strip(run: FinishedRun, members: np.ndarray, sample: np.ndarray) -> list[int]:
    """It is empty if only the odder half of the group has pictures, since strays would misname it."""
    kept = run.sketch.kept
    shown = members[run.images(kept.rows[members]) != ""]
    if not len(shown) or kept.distances[shown[0]] > np.median(kept.distances[sample]):
        return []
    return kept.rows[shown[evenly(len(shown), _STRIP)]].tolist()


def _by_weight(run: FinishedRun, members: np.ndarray, count: int) -> np.ndarray:
    """A systematic sample of these kept rows in which each stands for as many rows. Some may repeat."""
    weights = run.sketch.kept.stands_for[members]
    if not weights.any() or (len(members) <= count and (weights == 1).all()):
        return members[:count]
    ends = np.cumsum(weights)
    return members[np.searchsorted(ends, (np.arange(count) + 0.5) / count * ends[-1])]


def _classes(run: FinishedRun, rows: np.ndarray) -> tuple[list[Share], float]:
    if not run.decider or not len(rows):
        return [], np.nan
    decided = run.decide(rows)
    codes, counts = np.unique(decided.classes, return_counts=True)
    names = names_of(codes, run.decider.classes, None)
    shares = [Share(names[at], counts[at] / len(rows)) for at in np.argsort(-counts, kind="stable")]
    return shares, np.nan_to_num(decided.confidence).mean()


def _traits(run: FinishedRun, key: GroupKey, subcluster: int) -> list[str]:
    new_group = subcluster - run.sketch.subclusters.first_new
    found = [each.traits for each in run.summary.profiles if each.cluster == key.family and key.parts == 1]
    found += [each.traits for each in getattr(run.summary, "new_groups", ()) if each.new_group == new_group]
    if is_of_images(run):  # A network's columns have no meaning to tell.
        found = [[trait for trait in traits if has_words(trait.column)] for traits in found]
    return [trait.words for traits in found for trait in plain_traits(traits)]
