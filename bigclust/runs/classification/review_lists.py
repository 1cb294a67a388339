"""The rows to look at next, for each purpose, and the files that ask for their labels."""

import io
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.csv

from bigclust.classes.active_learning import most_informative
from bigclust.classes.arrays import evenly, nearest
from bigclust.classes.decisions import Decisions, names_of
from bigclust.data.spreadsheets import spreadsheet_safe
from bigclust.engine.sampling import bottom_k, bottom_k_by_group
from bigclust.runs.classification.rows import ClassifiedRows
from bigclust.runs.classification.serious_list import likeliest_serious
from bigclust.runs.finished_run import FinishedRun
from bigclust.runs.labels.log import key_of

Purpose = Literal["teach", "serious", "new", "audit"]
REVIEW_ROWS = 100  # about a quarter of an hour's work
OWN_COLUMNS = (
    "label",
    "cluster",
    "new_group",
    "present_label",
    "predicted_class",
    "confidence",
    "seriousness",
    "stands_for",
    "image",
    "key",
)
_CANDIDATES = 2400  # They are compared in pairs.


@dataclass(frozen=True)
class ReviewList:
    rows: np.ndarray  # the most valuable first
    stands_for: np.ndarray | None = None  # how many rows each would speak for
    shows_labels: bool = False  # The rows have labels, which are in doubt.


@dataclass(frozen=True, eq=False)
class ReviewLists:
    """No list holds a row that has a label.

    Examples
    --------
    >>> run.columns.take(ReviewLists(run).of("serious", 20).rows)
    """

    run: FinishedRun

    def of(self, purpose: Purpose, count: int = REVIEW_ROWS) -> ReviewList:
        lists = {"teach": self._teach, "serious": self._serious, "new": self._new, "audit": self._audit}
        return lists[purpose](count)

    @cached_property
    def classified(self) -> ClassifiedRows:
        return ClassifiedRows.of(self.run, self.of_kept)

    @cached_property
    def of_kept(self) -> Decisions:
        """The decisions for the rows that the folder keeps at hand."""
        return self.run.decide(self.run.sketch.kept.rows)

    @cached_property
    def _is_open(self) -> np.ndarray:
        kept = self.run.sketch.kept
        return (kept.truth < 0) & ~np.isin(kept.rows, list(self.run.labels.of_rows))

    def _teach(self, count: int) -> ReviewList:
        """Typical rows of the regions where the classifier knows least."""
        run, kept = self.run, self.run.sketch.kept
        sample = np.flatnonzero(self._is_open & (kept.stands_for > 0))
        if not len(sample):
            return ReviewList(sample, sample)
        families = run.sketch.subclusters.families[kept.subclusters]
        # However small a cluster is, its most typical rows are candidates.
        typical = bottom_k_by_group(kept.novelty[sample], families[sample], 3)[:_CANDIDATES]
        pool = sample[np.union1d(evenly(len(sample), _CANDIDATES), typical)]
        subclusters, similarity = run.sketch.subclusters, run.sketch.similarity
        picks = pool[most_informative(kept.located[pool], run.classifier, subclusters, similarity, count)]
        closest = nearest(kept.coordinates[sample], kept.coordinates[picks], 1)[0][:, 0]
        stands_for = np.bincount(closest, kept.stands_for[sample], len(picks))
        return ReviewList(kept.rows[picks], stands_for.round().astype(np.int64))

    def _serious(self, count: int) -> ReviewList:
        """The likeliest to be of a serious class."""
        if not self.run.decider.serious.any():
            return ReviewList(np.zeros(0, np.int64))
        return ReviewList(likeliest_serious(self.run, self.classified, count))

    def _new(self, count: int) -> ReviewList:
        """Some of each new group, and then the most novel of the rest."""
        sketch, kept = self.run.sketch, self.run.sketch.kept
        odd = np.flatnonzero(self._is_open & (kept.novelty > 1))
        groups = sketch.subclusters.new_groups(kept.subclusters[odd])
        inside = odd[groups >= 0]
        offsets = sketch.subclusters.regions.novelty(kept.coordinates[inside], kept.subclusters[inside])
        each = max(1, count // 2 // (sketch.subclusters.n_new or 1))
        typical = inside[bottom_k_by_group(offsets, groups[groups >= 0], each)]
        rest = odd[groups < 0]
        return ReviewList(kept.rows[np.append(typical, rest[bottom_k(-kept.novelty[rest], count)])[:count]])

    def _audit(self, count: int) -> ReviewList:
        """Rows drawn at random from all, in the order in which they are to be labelled."""
        sketch = self.run.sketch
        return ReviewList(sketch.audit[self._is_open[sketch.kept.positions(sketch.audit)]][:count])


def id_title(name: str | None) -> str:
    return f"{name}_id" if name and name.casefold() in OWN_COLUMNS else name or "row"


def review_file(run: FinishedRun, listed: ReviewList) -> bytes:
    """A CSV file with an empty column `label`, the present guess, the picture and the context."""
    rows, ids = listed.rows, run.ids(listed.rows)
    columns = {
        id_title(run.id_name): pa.array(ids, pa.string()),
        "label": pa.nulls(len(rows), pa.string()),
        "cluster": pa.array(run.entries("cluster", rows)),
    }
    if run.sketch.subclusters.n_new:
        columns["new_group"] = pa.array(run.sketch.subclusters.new_groups(run.entries("subcluster", rows)))
    if listed.stands_for is not None:
        columns["stands_for"] = pa.array(listed.stands_for)
    if run.decider:
        decided = run.decide(rows)
        if listed.shows_labels and run.classifier:
            columns["present_label"] = pa.array(names_of(decided.labels, run.classes), pa.string())
            decided = run.decider_of(run.classifier).guess(run.located(rows)) if len(rows) else decided
        columns["predicted_class"] = pa.array(names_of(decided.classes, run.decider.classes), pa.string())
        columns["confidence"] = pa.array(decided.confidence.round(2), from_pandas=True)
        if run.decider.serious.any():
            columns["seriousness"] = pa.array(decided.seriousness.round(2), from_pandas=True)
    if run.image_column:
        columns["image"] = pa.array(run.images(rows), pa.string())
    shown = [title for name, title in run.columns.titles.items() if name != run.image_column]
    for title, values in zip(shown, run.columns.take(rows, shown).columns, strict=True):
        is_taken = title.casefold() in OWN_COLUMNS or title in columns
        columns[f"{title}_input" if is_taken else title] = _without_fractions(values)
    keys = [key_of(row, id, run.summary.data_digest) for row, id in zip(rows.tolist(), ids, strict=True)]
    content = io.BytesIO()
    content.write(b"\xef\xbb\xbf")  # Excel takes a file for UTF-8 only with this mark.
    pyarrow.csv.write_csv(spreadsheet_safe(pa.table(columns | {"key": pa.array(keys, pa.string())})), content)
    return content.getvalue()


def _without_fractions(values: pa.ChunkedArray) -> pa.ChunkedArray:
    is_time = pa.types.is_timestamp(values.type)
    return values.cast(pa.timestamp("s", values.type.tz), safe=False) if is_time else values
