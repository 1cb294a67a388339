"""Each row's class: a person's label first, then the name of its cluster, then the classifier."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bigclust.classes.arrays import Columns
from bigclust.classes.classifier import Classifier
from bigclust.classes.subclusters import Located
from bigclust.classes.vote import UNKNOWN
from bigclust.engine.statistic import joined

_BATCH_ENTRIES = 1 << 19  # rows times points, which then stay in the processor's cache
_DECIMALS = 4  # More would show only the order of a sum.


@dataclass
class Decisions(Columns):
    """Classes are positions in a list of names. -1 is no label, or the class `unknown`."""

    labels: np.ndarray
    classes: np.ndarray
    confidence: np.ndarray
    seriousness: np.ndarray

    @classmethod
    def unknown(cls, count: int) -> "Decisions":
        return cls(np.full(count, -1), np.full(count, -1), np.full(count, np.nan), np.full(count, np.nan))


def codes_of(names: Sequence[str] | np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """The position of each name among the classes, or -1."""
    positions = {name: code for code, name in enumerate(classes)}
    return np.array([positions.get(name, -1) for name in names], np.int64)


def names_of(codes: np.ndarray, classes: Sequence[str], otherwise: str | None = UNKNOWN) -> np.ndarray:
    return np.array([*classes, otherwise], object)[codes]


@dataclass(frozen=True, eq=False)
class RowLabels:
    """The labels that people gave to single rows."""

    rows: np.ndarray  # ascending
    classes: np.ndarray
    of_truth: np.ndarray  # the class of each position in --truth's own list

    @classmethod
    def of(cls, given: Mapping[int, str], truth: Sequence[str], classes: Sequence[str]) -> "RowLabels":
        rows = sorted(given)
        return cls(
            np.array(rows, np.int64),
            codes_of([given[row] for row in rows], classes),
            codes_of(truth, classes),
        )

    def at(self, rows: np.ndarray, truth: np.ndarray) -> np.ndarray:
        labels = np.append(self.of_truth, -1)[truth]
        given = np.isin(rows, self.rows)
        labels[given] = self.classes[np.searchsorted(self.rows, rows[given])]
        return labels


@dataclass(frozen=True, eq=False)
class Decider:
    """It gives rows their classes. This one has none to give, and is false."""

    classes: list[str]
    serious: np.ndarray  # which of the classes are
    labels: RowLabels

    def __bool__(self) -> bool:
        return bool(self.classes)

    def decide(self, rows: np.ndarray, located: Located, truth: np.ndarray) -> Decisions:
        """`truth` is a position in the classes of --truth, or -1. A skipped row has no subcluster."""
        return Decisions.unknown(len(rows))


NO_CLASSES = Decider([], np.zeros(0, bool), RowLabels.of({}, [], []))


@dataclass(frozen=True, eq=False)
class RowClassifier(Decider):
    """The classifier may lag behind the labels, which stand all the same."""

    classifier: Classifier
    translation: np.ndarray  # from the classifier's classes to these
    names: np.ndarray  # the class that each subcluster was named as, or -1
    inherited: np.ndarray  # which of those names were given for other rows, and so cover no unknown row
    excluded: np.ndarray

    def decide(self, rows: np.ndarray, located: Located, truth: np.ndarray) -> Decisions:
        decisions, usable = Decisions.unknown(len(rows)), np.flatnonzero(located.subclusters >= 0)
        if len(usable):
            decisions[usable] = self.guess(located[usable], np.isin(rows[usable], self.excluded))
        decisions.labels = self.labels.at(rows, truth)
        given = decisions.labels >= 0
        decisions.classes[given], decisions.confidence[given] = decisions.labels[given], 1
        decisions.seriousness[given] = self.serious[decisions.labels[given]]
        return decisions

    def guess(self, rows: Located, excluded: np.ndarray | None = None) -> Decisions:
        """Without regard to the rows' own labels."""
        names = self.names[rows.subclusters]
        excluded = np.zeros(len(rows), bool) if excluded is None else excluded
        height = max(64, _BATCH_ENTRIES // max(len(self.classifier.points), len(self.classes)))
        batches = [slice(start, start + height) for start in range(0, len(rows), height)]
        return joined([self._guess(rows[batch], names[batch], excluded[batch]) for batch in batches])

    def _guess(self, rows: Located, names: np.ndarray, excluded: np.ndarray) -> Decisions:
        chances, unknown = self.classifier.probabilities(rows)
        if not np.array_equal(self.translation, np.arange(len(self.classes))):
            merged = np.zeros((len(rows), len(self.classes) + 1), chances.dtype)
            np.add.at(merged.T, self.translation, chances.T)
            chances = merged[:, :-1]
        # Excluded rows are anything but what their cluster is called.
        strays = np.flatnonzero(excluded & (names >= 0))
        chances[strays] /= np.maximum(1 - chances[strays, names[strays]], 1e-6)[:, None]
        chances[strays, names[strays]] = 0
        unknown[strays] |= chances[strays].max(axis=1) <= 0.5
        named = np.flatnonzero((names >= 0) & ~excluded & ~(unknown & self.inherited[rows.subclusters]))
        # The name counts as much as all that the classifier knows, so it wins, and doubt still shows.
        chances[named] /= 2
        chances[named, names[named]] += 0.5
        classes = chances.argmax(axis=1)
        classes[named], unknown[named] = names[named], False
        confidence = chances[np.arange(len(rows)), classes].astype(float).clip(max=1)
        seriousness = chances[:, self.serious].sum(axis=1, dtype=float).clip(max=1)
        base_rate = self.classifier.shares[np.append(self.serious, False)[self.translation]].sum()
        classes[unknown], confidence[unknown], seriousness[unknown] = -1, np.nan, base_rate
        return Decisions(
            np.full(len(rows), -1), classes, confidence.round(_DECIMALS), seriousness.round(_DECIMALS)
        )
