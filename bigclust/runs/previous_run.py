"""The finished folder that `predict`, `--from` or `cut` starts from, and what has changed since."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from bigclust.causes.drift import ColumnShift, column_shifts, share_shifts
from bigclust.classes.decisions import names_of
from bigclust.classes.summary import ClassChanges, Transition
from bigclust.classes.traits import in_own_units
from bigclust.data import files
from bigclust.data.feature_store import Layout
from bigclust.data.locations import output_location
from bigclust.data.model import Model
from bigclust.data.preparation import distance_from_squared
from bigclust.engine.rows import Rows
from bigclust.engine.sampling import RowSample
from bigclust.errors import InputError
from bigclust.methods import NAMES, method_named
from bigclust.methods.method import labelling_of
from bigclust.options import Location
from bigclust.preprocessing.options import MissingValues
from bigclust.runs.classification.rows import batches_to_classify, stands_for
from bigclust.runs.contents.sketch import INHERITED
from bigclust.runs.finished_run import FinishedRun
from bigclust.runs.folder.fingerprint import fingerprint
from bigclust.runs.folder.manifest import LABELS, MODEL
from bigclust.runs.summaries.run_summary import ClusterMove, FolderSummary, Moves
from bigclust.text import and_more

Given = TypeVar("Given", bound=MissingValues)
_FIXED = {"scale", "metric", "groups", "weights", "features", "group"}
_LISTED = 100  # ids of rows that became serious or ceased to be, and sorts of change


@dataclass(frozen=True)
class PreviousRun:
    """A run or prediction that new rows are measured against."""

    run: FinishedRun

    @classmethod
    def open(cls, run: Location, out: Location | None) -> "PreviousRun":
        if out is not None and output_location(run) == output_location(out):
            raise InputError("The output is the run's own folder. Choose another.")
        finished = FinishedRun.open(run)
        _ = finished.sketch  # What is missing is named before any work is done.
        return cls(finished)

    @property
    def location(self) -> str:
        return self.run.location

    @property
    def summary(self) -> FolderSummary:
        return self.run.summary

    @property
    def model(self) -> Model:
        return self.run.model

    @property
    def layout(self) -> Layout | None:
        return self.summary.layout

    @property
    def fingerprint(self) -> object:
        """It changes with the model and with the labels."""
        paths = [f"{self.location}/{name}" for name in (MODEL, LABELS, INHERITED)]
        return fingerprint(list(filter(files.exists, paths)))

    def completing(self, options: Given, *names: str) -> Given:
        """The options, and else the run's own: its treatment of missing values, and those named."""
        skips = "missing" not in options.named() or options.missing == "skip"
        inherited = ("missing", "max_skipped", *names) if skips else ("missing", *names)
        own = {
            "metric": self.model.preparation.metric,
            "holdout_by": self.summary.holdout_by,
            **self.summary.settings,
        }
        return options.defaulting_to({name: own[name] for name in inherited})

    def check(self, missing_values: MissingValues) -> None:
        missing_values.refuse_idle_limit(self.model.preparation.metric)
        if missing_values.missing == "mean" and self.model.preparation.means is None:
            raise InputError(
                "--missing mean needs the columns' means, which this run did not keep. Use skip."
            )

    def check_refit(self, ks: Sequence[int], method: str, named: set[str]) -> None:
        old, k = self.model.method, len(self.model.centres)
        for name in (old, method):
            if method_named(name).refit is None:
                able = and_more([each for each in NAMES if method_named(each).refit])
                raise InputError(f"--from applies to {able}, not to {name}. Make a fresh run.")
        if method != old and (method_named(old).chooses_k or method_named(method).chooses_k):
            raise InputError(
                f"--from keeps the earlier run's method, {old}, and cannot use {method}. Omit --method."
            )
        if list(ks) not in ([], [k]):
            raise InputError(f"--from keeps the earlier run's {k} clusters. Omit -k.")
        if fixed := _FIXED & named:
            raise InputError(f"--from keeps the earlier run's columns and scaling. Omit --{min(fixed)}.")

    def refit(self, method: str, rows: Rows, _: Sequence[int], seed: int) -> list[Model]:
        refit = method_named(method).refit
        assert refit
        return refit(self.model, rows, seed)

    def shares(self, sizes: np.ndarray) -> list[tuple[float, float, bool]]:
        """From the clusters' sizes now: each one's share then and now, and whether it has shifted."""
        before = self.run.reference.sizes
        return share_shifts(np.pad(before, (0, len(sizes) - len(before))), sizes)

    def columns(self, sample: np.ndarray, names: Sequence[str]) -> list[ColumnShift]:
        old, new = (
            in_own_units(each, self.model.preparation) for each in (self.run.reference.features, sample)
        )
        return column_shifts(old, new, names)

    def moves(self, model: Model, sizes: np.ndarray, sample: RowSample, names: Sequence[str]) -> Moves:
        """A refit's clusters beside these. It may have more."""
        known, dtype = len(self.model.centres), sample.values.dtype
        steps, spreads = model.centres[:known] - self.model.centres, self.run.reference.spreads.tolist()
        lengths = distance_from_squared(np.square(steps).sum(axis=1), model.preparation.metric).tolist()
        clusters = [
            ClusterMove(
                cluster=c,
                size=int(sizes[c]),
                share_before=before,
                share=share,
                shifted=shifted,
                distance=lengths[c] if c < known else np.nan,
                moved=lengths[c] / spreads[c] if c < known and spreads[c] else np.nan,
                mostly_in=names[np.abs(steps[c]).argmax()] if c < known and lengths[c] else None,
            )
            for c, (before, share, shifted) in enumerate(self.shares(sizes))
        ]
        then, now = (labelling_of(each, dtype).labels(sample.as_block()) for each in (self.model, model))
        columns = self.columns(sample.values, names)
        return Moves(
            clusters=clusters,
            reassigned=float((then != now).mean()),
            sample_rows=len(sample),
            columns=columns,
        )

    def class_changes(self, refit: FinishedRun) -> ClassChanges | None:
        """These rows as they were classified, and as the refit would classify them."""
        old = self.run
        if not (old.decider and refit.classifier):
            return None
        new, counts = refit.decider_of(refit.classifier), Counter[tuple[str, str]]()
        became: list[int] = []
        ceased: list[int] = []
        were, are = old.serious, refit.serious
        totals = np.zeros(3)
        for batch in batches_to_classify(old, len(new.classifier.points)):
            located = old.located(batch)
            usable = located.subclusters >= 0
            rows, decided = old.numbers(batch)[usable], old.decide(batch)[usable]
            guesses = new.guess(refit.sketch.subclusters.locate(located.coordinates[usable]))
            before = names_of(decided.classes, old.decider.classes)
            after = np.where(decided.labels >= 0, before, names_of(guesses.classes, new.classes))
            weights = stands_for(old, batch)[usable]
            for at in np.flatnonzero(before != after):
                counts[before[at], after[at]] += weights[at]
            was, now = np.isin(before, were), np.isin(after, are)
            totals += weights.sum(), weights[now & ~was].sum(), weights[was & ~now].sum()
            became += rows[now & ~was][:_LISTED].tolist()
            ceased += rows[was & ~now][:_LISTED].tolist()
        return ClassChanges(
            rows=round(totals[0]),
            changed=round(counts.total()),
            exact=bool((weights == 1).all()),
            transitions=[
                Transition(before=a, after=b, rows=round(n)) for (a, b), n in counts.most_common(_LISTED)
            ],
            became_serious=round(totals[1]),
            ceased_to_be_serious=round(totals[2]),
            became_serious_ids=old.ids(np.array(became[:_LISTED], np.int64)).tolist(),
            ceased_to_be_serious_ids=old.ids(np.array(ceased[:_LISTED], np.int64)).tolist(),
        )
