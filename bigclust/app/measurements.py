"""A row's measurements against those of its cluster, which stand in for a picture.

They come from the coordinates that the folder keeps, so a page of them needs no read of the data.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bigclust.classes.arrays import evenly
from bigclust.classes.traits import in_own_units
from bigclust.data.inputs import open_features
from bigclust.errors import InputError
from bigclust.retrieval.lookup import entries_at
from bigclust.runs.features import features_location
from bigclust.runs.finished_run import FinishedRun
from bigclust.text import figure

ON_A_CARD, IN_DETAIL = 5, 48  # columns
_USUAL = (0.1, 0.5, 0.9)  # quantiles: a group's usual range, and its median
_SCALE = (0.001, 0.999)  # quantiles of all rows, which span a scale
_MEMBERS = 200  # give a usual range to within a few percent of the rows
_ROUNDING = 1e-6  # of a scale's span. A smaller value was zero before it was scaled.


@dataclass(frozen=True)
class Measurement:
    """`at`, `low` and `high` are places on a scale from 0 to 1: of the value, and of the usual range."""

    column: str
    value: str
    at: float
    low: float
    high: float


class Measurements:
    """Labels change nothing here, so one serves a whole session."""

    def __init__(self, run: FinishedRun) -> None:
        self._run = run
        self._usual: dict[int, np.ndarray] = {}

    @cached_property
    def _names(self) -> list[str]:
        summary = self._run.summary
        if summary.layout and len(summary.layout.columns) == summary.n_features:
            return list(summary.layout.columns)
        return [f"column {at + 1}" for at in range(summary.n_features)]

    @cached_property
    def _all(self) -> np.ndarray:
        """Each prepared column's lowest, highest, median and standard deviation."""
        sample = self._run.reference.features
        centres = self._run.model.centres  # A rare cluster may lie beyond all of the sample.
        low, high = np.quantile(sample, _SCALE, axis=0)
        low, high = np.minimum(low, centres.min(axis=0)), np.maximum(high, centres.max(axis=0))
        return np.array([low, high, np.median(sample, axis=0), sample.std(axis=0)])

    def usual(self, members: np.ndarray) -> np.ndarray:
        """The quantiles of these kept rows."""
        coordinates = self._run.sketch.kept.coordinates[members[evenly(len(members), _MEMBERS)]]
        return np.quantile(self._run.sketch.embedding.undo(coordinates), _USUAL, axis=0)

    def of_group(self, members: np.ndarray) -> list[Measurement]:
        """The medians of these kept rows, in the columns where they stand out most."""
        if not len(members) or self._run.is_first_release:
            return []
        usual = self.usual(members)
        return self._against(usual[1], self._texts(usual[1]), usual, ON_A_CARD)

    def of_rows(self, coordinates: np.ndarray, subclusters: np.ndarray) -> list[list[Measurement]]:
        if self._run.is_first_release:
            return [[] for _ in subclusters]
        values = self._run.sketch.embedding.undo(coordinates)
        return [
            self._against(own, self._texts(own), self._usual_for(place), ON_A_CARD) if place >= 0 else []
            for own, place in zip(values, subclusters.tolist(), strict=True)
        ]

    def in_detail(self, row: int) -> list[Measurement]:
        """With the values as the data has them, if it is still there."""
        located = self._run.located(np.array([row]))
        if self._run.is_first_release or located.subclusters[0] < 0:
            return []
        values = self._run.sketch.embedding.undo(located.coordinates)[0]
        try:
            texts = [figure(value, 5) for value in self._as_stored(row).tolist()]
        except (InputError, LookupError):
            texts = self._texts(values)
        return self._against(values, texts, self._usual_for(located.subclusters[0]), IN_DETAIL)

    def _as_stored(self, row: int) -> np.ndarray:
        """The row must still give its coordinates. To check all the data would take seconds."""
        run = self._run
        source = open_features(features_location(run), run.allows_absent_chunks)
        if row >= source.n_rows:
            raise LookupError(row)
        named = dict(zip(source.names or self._names, entries_at(source, [row])[0].ravel(), strict=False))
        stored = np.array([named[name] for name in self._names])
        how = replace(
            run.model.preparation, missing="skip" if run.model.preparation.means is None else "mean"
        )
        now = run.sketch.embedding.apply(how.apply(row, stored[None].copy(), {}).values)
        if not len(now) or run.differ_from(np.array([row]), now)[0]:
            raise LookupError(row)
        return stored

    def _usual_for(self, subcluster: int) -> np.ndarray:
        sketch = self._run.sketch
        family = int(sketch.subclusters.families[subcluster])
        if family not in self._usual:
            members = np.flatnonzero(sketch.subclusters.families[sketch.kept.subclusters] == family)
            centre = sketch.embedding.undo(sketch.subclusters.centres[[subcluster] * len(_USUAL)])
            self._usual[family] = self.usual(members) if len(members) else centre
        return self._usual[family]

    def _texts(self, values: np.ndarray) -> list[str]:
        """None for wide rows, whose coordinates give each value only roughly."""
        if self._run.sketch.embedding.axes is not None:
            return [""] * len(values)
        own, low, high = in_own_units(np.vstack([values, self._all[:2]]), self._run.model.preparation)
        is_single = self._run.sketch.embedding.stored_as == "float32"
        noise = (_ROUNDING if is_single else np.finfo(np.float16).eps) * (high - low)
        return [figure(value) for value in np.where(np.abs(own) < noise, 0, own).tolist()]

    def _against(
        self, values: np.ndarray, texts: list[str], usual: np.ndarray, most: int
    ) -> list[Measurement]:
        """In the columns where the group stands out most, in the data's order."""
        low, high, median, deviation = self._all
        apart = np.abs(usual[1] - median) / np.where(deviation > 0, deviation, np.inf)
        places = (np.array([values, usual[0], usual[2]]) - low) / np.where(high > low, high - low, np.inf)
        places = places.clip(0, 1).round(3)
        columns = np.sort(np.argsort(-apart, kind="stable")[:most]).tolist()
        return [Measurement(self._names[at], texts[at], *places[:, at].tolist()) for at in columns]
