"""`run --from`: start from an earlier run's centres and scaling, and say what moved."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from bigclust.causes.drift import column_shifts, share_shifts
from bigclust.classes.picks import Drawn, Picks
from bigclust.classes.traits import in_own_units
from bigclust.data.feature_store import Layout
from bigclust.data.model import Model
from bigclust.data.preparation import distance_from_squared
from bigclust.data.source import absolute
from bigclust.engine.rows import Rows
from bigclust.errors import InputError
from bigclust.kmeans.centres import Centres
from bigclust.kmeans.fit import Settings, refine
from bigclust.kmeans.lloyd import Descent
from bigclust.kmeans.minibatch import Schedule, fit_minibatch
from bigclust.preprocessing.options import MissingValues
from bigclust.records import parse
from bigclust.runs.evidence import Evidence
from bigclust.runs.folder import read_summary
from bigclust.runs.run_summary import RunSummary

Given = TypeVar("Given", bound=MissingValues)
_METHODS = ("kmeans", "minibatch")
_FIXED = {"scale", "metric", "groups", "weights", "features", "group"}
_SETTLED = 1e-4  # A step that gains less of the inertia than this is not worth another read.


@dataclass(frozen=True)
class PreviousRun:
    """A finished run that new rows are measured against."""

    location: str
    summary: RunSummary
    model: Model
    evidence: Evidence

    @classmethod
    def open(cls, run: Any, out: Any) -> "PreviousRun":
        location = absolute(run).rstrip("/")
        if out is not None and location == absolute(out).rstrip("/"):
            raise InputError("The output is the run's own folder. Choose another.")
        saved, model, evidence = read_summary(run), Model.load(run), Evidence.load(location)
        summary = parse(RunSummary, saved)
        return cls(location, summary, model, evidence)

    @property
    def layout(self) -> Layout | None:
        return self.summary.layout

    def completing(self, options: Given, *names: str) -> Given:
        """The options, and else the run's own: its treatment of missing values, and those named."""
        skips = "missing" not in options.named() or options.missing == "skip"
        inherited = ("missing", "max_skipped", *names) if skips else ("missing", *names)
        return options.defaulting_to({name: self.summary.settings[name] for name in inherited})

    def check(self, gaps: MissingValues) -> None:
        gaps.refuse_idle_limit(self.model.preparation.metric)
        if gaps.missing == "mean" and self.model.preparation.means is None:
            raise InputError(
                "--missing mean needs the columns' means, which this run did not keep. Use skip."
            )

    def check_refit(self, ks: Sequence[int], method: str, named: set[str]) -> None:
        if name := min({self.model.method, method}.difference(_METHODS), default=None):
            raise InputError(f"--from applies to {' and '.join(_METHODS)}, not to {name}. Make a fresh run.")
        if list(ks) != [k := len(self.model.centres)]:
            raise InputError(f"--from keeps the earlier run's {k} clusters. Omit -k.")
        if name := min(_FIXED & named, default=None):
            raise InputError(f"--from keeps the earlier run's columns and scaling. Omit --{name}.")

    def refit(self, method: str, rows: Rows, _: Sequence[int], seed: int) -> list[Model]:
        start = self.model.centres.astype(rows.dtype)
        assert rows.preparation
        model = Model(method, start, rows.preparation, np.nan, 0, {"random_state": seed})
        if method == "minibatch":
            (state,) = fit_minibatch(rows, [len(start)], Schedule(seed=seed), start)
            return [
                replace(
                    model,
                    centres=state.centres.points,
                    n_iter=state.updates,
                    arrays={"masses": state.masses},
                )
            ]
        refine(rows, [descent := Descent(start, rows.metric == "cosine")], Settings(seed, tol=_SETTLED))
        return [replace(model, centres=descent.points, n_iter=descent.steps)]

    def shares(self, sizes: np.ndarray) -> list[dict[str, Any]]:
        """A line for each cluster, from its size now."""
        before = np.bincount(self.evidence.subclusters.levels[0], self.evidence.sizes)
        return [
            {"cluster": c, "size": int(sizes[c]), **line}
            for c, line in enumerate(share_shifts(before, sizes))
        ]

    def columns(self, sample: Drawn, names: Sequence[str]) -> list[dict[str, Any]]:
        old, new = (
            in_own_units(each.values, self.model.preparation) for each in (self.evidence.sample, sample)
        )
        return column_shifts(old, new, names)

    def moves(self, model: Model, evidence: Evidence, names: Sequence[str]) -> dict[str, Any]:
        """`moved` is how far a centre went, over its rows' earlier mean distance from it."""
        old, sample = self.model.centres.astype(model.centres.dtype), evidence.sample
        steps = model.centres - old
        lengths = distance_from_squared(np.square(steps).sum(axis=1), model.preparation.metric)
        spreads = _mean_distances(self.evidence.sample, len(old))
        sizes = np.bincount(evidence.subclusters.levels[0], evidence.sizes)
        lines = zip(self.shares(sizes), lengths, spreads, np.abs(steps).argmax(axis=1), strict=True)
        return {
            "clusters": [
                line
                | {
                    "distance": length,
                    "moved": length / spread if spread else None,
                    "mostly_in": names[at] if length else None,
                }
                for line, length, spread, at in lines
            ],
            "reassigned": (Centres.at(old).labels(sample.as_block()) != sample.clusters).mean(),
            "sample_rows": len(sample),
            "columns": self.columns(sample, names),
        }


def _mean_distances(sample: Picks, k: int) -> np.ndarray:
    return np.bincount(sample.clusters, sample.distances, k) / np.maximum(
        np.bincount(sample.clusters, minlength=k), 1
    )
