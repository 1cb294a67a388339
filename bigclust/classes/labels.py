"""What people have said about a folder's rows: a list of acts, and the labels that follow from it."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Literal

import numpy as np

from bigclust.classes.arrays import Columns
from bigclust.classes.subclusters import Regions, Subclusters
from bigclust.errors import InputError
from bigclust.options import Names

TRUTH = "--truth"  # the source of the labels that came with the data
Kind = Literal["rows", "cluster", "group", "part", "exclude", "rename", "serious", "undo"]


@dataclass(frozen=True, kw_only=True)
class Act:
    """One thing that a person did. The functions below make one, and the log adds who, when and where."""

    kind: Kind
    rows: list[int] | None = None
    ids: list[str] | None = None
    labels: list[str] | None = None  # one for each row
    name: str | None = None
    number: int | None = None  # of the cluster, the new group, or the act that is undone
    subclusters: list[int] | None = None
    classes: list[str] | None = None
    source: str = ""  # the file or program that it came from
    by: str = ""
    time: str = ""  # in UTC. The first release did not keep it.
    data: str = ""  # a digest of the rows that it is about
    clustering: str = ""  # and one of the subclusters

    @cached_property
    def encoded(self) -> bytes:
        """Its line in the log, which is kept so that adding an act encodes no other again."""
        given = {each.name: getattr(self, each.name) for each in fields(self)}
        return json.dumps({name: value for name, value in given.items() if value is not None}).encode()

    @classmethod
    def label_rows(cls, rows: Sequence[int], labels: str | Sequence[str]) -> "Act":
        each = [labels] * len(rows) if isinstance(labels, str) else list(labels)
        return cls(kind="rows", rows=[int(row) for row in rows], labels=each)

    @classmethod
    def name_cluster(cls, cluster: int, name: str) -> "Act":
        return cls(kind="cluster", number=int(cluster), name=name)

    @classmethod
    def name_new_group(cls, group: int, name: str) -> "Act":
        return cls(kind="group", number=int(group), name=name)

    @classmethod
    def name_part(cls, subclusters: Sequence[int], name: str) -> "Act":
        """`Subclusters.parts` splits a cluster into such parts."""
        return cls(kind="part", subclusters=[int(each) for each in subclusters], name=name)

    @classmethod
    def exclude(cls, rows: Sequence[int]) -> "Act":
        """The rows lose their own label, and the name of their cluster no longer covers them."""
        return cls(kind="exclude", rows=[int(row) for row in rows])

    @classmethod
    def rename(cls, classes: Sequence[str], name: str) -> "Act":
        """Several classes, or a name that is in use, make this a merge."""
        return cls(kind="rename", classes=list(classes), name=name)

    @classmethod
    def set_serious(cls, classes: Sequence[str]) -> "Act":
        """These classes are serious, and no others."""
        return cls(kind="serious", classes=list(classes))

    @classmethod
    def undo(cls, number: int) -> "Act":
        """`number` is the act's position in the list. Undoing an undo brings the act back."""
        return cls(kind="undo", number=int(number))


def undone(acts: Sequence[Act]) -> set[int]:
    """The positions of the acts that no longer count."""
    void: set[int] = set()
    for position in reversed(range(len(acts))):
        act = acts[position]
        if act.kind == "undo" and position not in void and act.number is not None:
            void.add(act.number)
    return void


@dataclass
class LabelledPoints(Columns):
    """Labels with their coordinates, which is all that a classifier in a later folder needs.

    A point whose row is -1 is the centre of a subcluster that was named.
    """

    coordinates: np.ndarray
    classes: np.ndarray
    data: np.ndarray  # the digest of the rows that it is one of
    rows: np.ndarray
    ids: np.ndarray
    sources: np.ndarray
    by: np.ndarray
    times: np.ndarray
    holdout_values: np.ndarray  # in the column of --holdout-by
    image_hashes: np.ndarray

    @classmethod
    def none(cls, width: int) -> "LabelledPoints":
        text = np.zeros(0, object)
        return cls(np.zeros((0, width), np.float32), text, text, np.zeros(0, np.int64), *[text] * 6)


@dataclass(frozen=True, eq=False)
class Inheritance:
    """What a folder starts from: the labels of the folders that it descends from, and its own options."""

    points: LabelledPoints
    groups: Regions  # new groups that have been given a class
    group_names: list[str]  # "" where only some rows were labelled
    names: list[str] = field(default_factory=list)  # of the run's own subclusters, if any has one
    renamed: dict[str, str] = field(default_factory=dict)
    serious: list[str] = field(default_factory=list)
    serious_since: int = 0  # Acts before this one do not change what is serious, since --serious came later.
    # When each of those names was given. Where two folders disagree, the later name holds.
    named_at: list[str] = field(default_factory=list)
    groups_named_at: list[str] = field(default_factory=list)

    @classmethod
    def none(cls, width: int) -> "Inheritance":
        return cls(LabelledPoints.none(width), Regions.none(width), [])


@dataclass
class Labels:
    """The labels in force in one folder."""

    of_rows: dict[int, str]  # given by acts or inherited, and not by --truth
    given_by: dict[int, Act]  # for those rows, unless the label is inherited
    excluded: set[int]
    names: np.ndarray  # of each subcluster, or ""
    named_at: np.ndarray  # when each of those names was given
    named_by: dict[int, Act]  # for those subclusters, unless the name is inherited
    renamed: dict[str, str]  # applies to --truth
    inherited: LabelledPoints
    serious: list[str]
    elsewhere: list[Act] = field(default_factory=list)  # acts about other data or other clusters

    @classmethod
    def replay(
        cls, acts: Sequence[Act], start: Inheritance, subclusters: Subclusters, data: str, clustering: str
    ) -> "Labels":
        (names, times), own = np.full((2, len(subclusters)), "", object), len(subclusters.clusters)
        names[: len(start.names)], times[: len(start.named_at)] = start.names, start.named_at
        names[own : subclusters.first_new] = start.group_names[: subclusters.first_new - own]
        times[own : subclusters.first_new] = start.groups_named_at[: subclusters.first_new - own]
        here = start.points[(start.points.data == data) & (start.points.rows >= 0)]
        of_rows = dict(zip(here.rows.tolist(), here.classes, strict=True))
        labels = cls(
            of_rows, {}, set(), names, times, {}, dict(start.renamed), start.points, list(start.serious)
        )
        void = undone(acts)
        for position, act in enumerate(acts):
            if position in void or act.kind == "undo":
                continue
            if act.kind == "serious":
                if position >= start.serious_since:
                    labels.serious = list(act.classes or ())
            elif act.kind == "rename":
                labels._rename(set(act.classes or ()), str(act.name))
            elif act.data != data or (act.name and act.clustering != clustering):
                labels.elsewhere.append(act)
            elif act.name:
                labels._name(act, subclusters)
            else:
                labels._label(act)
        return labels

    def _label(self, act: Act) -> None:
        rows = act.rows or []
        if act.kind == "exclude":
            self.excluded.update(rows)
            for row in rows:
                self.of_rows.pop(row, None)
                self.given_by.pop(row, None)
        else:
            self.excluded.difference_update(rows)
            self.of_rows.update(zip(rows, act.labels or (), strict=True))
            self.given_by.update(dict.fromkeys(rows, act))

    def _name(self, act: Act, subclusters: Subclusters) -> None:
        number, places = act.number or 0, act.subclusters or []
        if act.kind == "cluster":
            places = np.flatnonzero(subclusters.clusters == number).tolist()
        elif act.kind == "group":
            places = [subclusters.first_new + number]
        self.names[places], self.named_at[places] = act.name, act.time
        self.named_by.update(dict.fromkeys(places, act))

    def _rename(self, old: set[str], new: str) -> None:
        def renamed(names: Iterable[str]) -> list[str]:
            return [new if name in old else name for name in names]

        self.renamed = {name: name for name in old} | self.renamed
        for mapping in (self.of_rows, self.renamed):
            mapping.update(zip(list(mapping), renamed(mapping.values()), strict=True))  # type: ignore[arg-type]
        self.names[:] = renamed(self.names)
        self.inherited = replace(self.inherited, classes=np.array(renamed(self.inherited.classes), object))
        self.serious = list(dict.fromkeys(renamed(self.serious)))


def serious_classes(given: Names | None, classes: Sequence[str]) -> tuple[list[str], list[str]]:
    """Those that are among the classes, in any letter case, and the others."""
    entries = [given] if isinstance(given, str | int) else given or ()
    terms = [
        t.strip() for e in map(str, entries) for t in ([e] if e in classes else e.split(",")) if t.strip()
    ]
    spelt = {name.casefold(): name for name in classes} | {name: name for name in classes}
    names = list(dict.fromkeys(spelt.get(term) or spelt.get(term.casefold(), term) for term in terms))
    return [name for name in names if name in classes], [name for name in names if name not in classes]


def check_serious(given: Names | None, classes: Sequence[str]) -> None:
    if absent := serious_classes(given, classes)[1]:
        raise InputError(f"--serious: no row has the class {absent[0]!r}. Choose from {list(classes[:40])}.")
