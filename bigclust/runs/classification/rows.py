"""The classes of all of a folder's rows or, where classifying them would take long, of a sample."""

from dataclasses import dataclass

import numpy as np

from bigclust.classes.decisions import Decisions
from bigclust.engine.statistic import joined
from bigclust.runs.finished_run import FinishedRun, Selection

# A month of a mill's defects is counted exactly, which takes a core a few seconds at most.
_MOST_ROWS, _MOST_OPERATIONS = 350_000, 8_000_000_000
_OVERHEAD = 16  # of comparing a row with a point, beside one operation for each coordinate
_BATCH_ROWS = 1 << 17  # whose coordinates take 25 MB at most


@dataclass(frozen=True)
class ClassifiedRows:
    """Skipped rows are left out."""

    rows: np.ndarray
    stands_for: np.ndarray
    clusters: np.ndarray
    subclusters: np.ndarray
    decisions: Decisions
    is_exact: bool

    @classmethod
    def of(cls, run: FinishedRun, of_kept: Decisions) -> "ClassifiedRows":
        parts = []
        for batch in batches_to_classify(run, _comparisons(run)):
            is_kept = not isinstance(batch, slice)
            decisions = (
                of_kept[run.sketch.kept.positions(run.numbers(batch))] if is_kept else run.decide(batch)
            )
            clusters, places = run.entries("cluster", batch), run.entries("subcluster", batch)
            parts.append((run.numbers(batch), stands_for(run, batch), clusters, places, decisions))
        rows, weights, clusters, places, decisions = (joined(each) for each in zip(*parts, strict=True))
        usable = places >= 0
        is_exact = bool(usable.sum() == run.sketch.sizes.sum())
        return cls(
            rows[usable], weights[usable], clusters[usable], places[usable], decisions[usable], is_exact
        )

    def table(self, groups: np.ndarray, n_groups: int, n_classes: int) -> np.ndarray:
        """Rows by group and class. The last column is the unknown."""
        cells = groups.astype(np.int64) * (n_classes + 1) + self.decisions.classes % (n_classes + 1)
        return np.bincount(cells, self.stands_for, n_groups * (n_classes + 1)).reshape(n_groups, -1)

    def classes_at(self, rows: np.ndarray, subclusters: np.ndarray, n_classes: int) -> np.ndarray:
        """Of these rows. From a sample, each takes the commonest class of its subcluster."""
        if self.is_exact:
            return self.decisions.classes[np.searchsorted(self.rows, rows)]
        table = self.table(self.subclusters, max(self.subclusters.max(), subclusters.max()) + 1, n_classes)
        commonest = table.argmax(axis=1)
        return np.where(table.any(axis=1) & (commonest < n_classes), commonest, -1)[subclusters]


def _comparisons(run: FinishedRun) -> int:
    """That classifying a row takes."""
    return len(run.classifier.points) + 5 * len(run.classes) if run.classifier else 1


def _affordable_rows(run: FinishedRun, comparisons: int) -> int:
    return min(_MOST_ROWS, _MOST_OPERATIONS // (comparisons * (run.sketch.embedding.width + _OVERHEAD)))


def _all_rows(run: FinishedRun) -> list[Selection]:
    return [slice(start, start + _BATCH_ROWS) for start in range(0, run.n_rows, _BATCH_ROWS)]


def rows_in(run: FinishedRun, subclusters: np.ndarray) -> np.ndarray:
    """The rows of the first of these subclusters: as many as can be classified in a moment."""
    room = _affordable_rows(run, _comparisons(run))
    fitting = np.searchsorted(np.cumsum(run.sketch.sizes[subclusters]), room, side="right")
    is_wanted, found = np.zeros(len(run.sketch.sizes) + 1, bool), [np.zeros(0, np.int64)]
    is_wanted[subclusters[: max(1, fitting)]] = True
    for batch in _all_rows(run) if len(subclusters) else []:
        found.append(run.numbers(batch)[is_wanted[run.entries("subcluster", batch)]][:room])
        if not (room := room - len(found[-1])):
            break
    return np.concatenate(found)


def batches_to_classify(run: FinishedRun, comparisons: int) -> list[Selection]:
    """All rows, if classifying one takes few enough `comparisons`, and else the sample."""
    kept = run.sketch.kept
    if len(kept) < run.sketch.sizes.sum() and run.n_rows <= _affordable_rows(run, comparisons):
        return _all_rows(run)
    return [kept.rows if len(kept) == run.sketch.sizes.sum() else kept.rows[kept.stands_for > 0]]


def stands_for(run: FinishedRun, batch: Selection) -> np.ndarray:
    """For the rows of such a batch. A sample is scaled to the known sizes of the subclusters."""
    if isinstance(batch, slice) or len(batch) == run.sketch.sizes.sum():
        return np.ones(len(run.numbers(batch)))
    sample = run.sketch.kept[run.sketch.kept.positions(batch)]
    places = sample.subclusters
    return sample.stands_for * run.sketch.sizes[places] / np.bincount(places, sample.stands_for)[places]
