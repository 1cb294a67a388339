"""The first half of a run or a cut: open, scale, fit and score."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from bigclust.api.assignment import label_and_report
from bigclust.api.options import RunOptions
from bigclust.api.plan import ks_for, preflight, reads_by_stage
from bigclust.api.reporting import OUTPUTS
from bigclust.classes.options import ClassOptions
from bigclust.classes.sampling import sampling_rate
from bigclust.data.model import Model
from bigclust.data.source import InMemory
from bigclust.engine.missingness import Missingness, SkipLimit
from bigclust.engine.progress import Stage, watcher
from bigclust.engine.rows import Rows
from bigclust.engine.sampling import DrawBernoulli, RowSample
from bigclust.ingest.dataset import Dataset
from bigclust.ingest.options import Reading
from bigclust.methods import method_named
from bigclust.methods.options import MethodOptions
from bigclust.preprocessing.context import set_context_aside
from bigclust.preprocessing.options import Preprocessing
from bigclust.preprocessing.scaling import Scaled, decide_scaling, survey_for, unscaled
from bigclust.records import plain
from bigclust.report import text
from bigclust.runs.contents.levels import LEVELS_FILE, save_levels
from bigclust.runs.features import MATRIX, keep_matrix
from bigclust.runs.folder.manifest import FEATURES
from bigclust.runs.folder.staging import JobFolder
from bigclust.runs.inputs import open_data
from bigclust.runs.job import carry_out, settings_of
from bigclust.runs.previous_run import PreviousRun
from bigclust.runs.summaries.run_summary import ClusteringSummary, RunSummary
from bigclust.runs.summaries.summary import Provenance, Shape
from bigclust.selection.summary import SweepSummary
from bigclust.selection.sweep import judge
from bigclust.validity.evaluate import index_options
from bigclust.validity.indices import chosen_indices
from bigclust.validity.options import Scoring


@dataclass(frozen=True)
class ClusteringJob:
    """Each long stage ends in a checkpoint, and later stages see only what that holds."""

    options: RunOptions
    fit: Callable[..., list[Model]]  # a `Fit`. One that chooses k also takes a `uniform` sample.
    previous: PreviousRun | None
    is_cut: bool = False  # Then `fit` gives the previous run's models, and only that for `k` is used.

    @cached_property
    def settings(self) -> dict[str, object]:
        options, previous = self.options, self.previous
        return {
            **{name: getattr(options, name) for name in ("k", "method", "seed", "row_isolation")},
            "from": previous and previous.fingerprint,
            **settings_of(*map(options.part, (MethodOptions, Reading, Preprocessing, Scoring, ClassOptions))),
        }

    def run(self) -> RunSummary:
        options, outputs = self.options, (*OUTPUTS, LEVELS_FILE, MATRIX)
        summary = carry_out(
            RunSummary, options.out, options.X, self.settings, outputs, options.overwrite, self._work
        )
        return summary.shown_as(text.of_run(summary, options.out), options.out)

    def _work(self, folder: JobFolder) -> RunSummary:
        """The stages in order. `carry_out` calls this once the folder is locked."""
        options = self.options
        watcher().planned(dict.fromkeys(Stage))
        dataset = self._opened(folder)
        indices = chosen_indices(options.indices, "truth" in dataset.columns)
        ks = ks_for(options, dataset.source.n_rows)
        preflight(Rows(dataset.source, unscaled(dataset, options), dataset.columns), ks, folder)
        watcher().planned(reads_by_stage(options, dataset))

        scaled = self._scaled(folder, dataset)
        limit = SkipLimit(options.max_skipped, least_rows=min(ks, default=1))
        rows = Rows(dataset.source, scaled.preparation, dataset.columns, limit=limit)
        watcher().entered(Stage.CLUSTERING)
        fitted, missingness = folder.checkpointed(
            "clustering", partial(self._fitted, rows, ks, scaled.sample), rows
        )
        rows.missingness = missingness
        # Two copies of the scaling's sample, of up to 64 MB, would otherwise stay through the indices.
        dataset, scaled = replace(dataset, surveyed=None), replace(scaled, sample=None)
        models = [model for model in fitted if len(model.centres) in ks] if self.is_cut else fitted
        rate = sampling_rate(rows, rows.n_rows - missingness.skipped)
        watcher().entered(Stage.SCORING)
        sweep, sample = folder.checkpointed(
            "scoring", partial(self._score, rows, models, indices, rate), rows
        )
        watcher().scored(plain(sweep.sweep))

        model = next(model for model in models if len(model.centres) == sweep.k)
        if self.is_cut:
            assert self.previous and isinstance(self.previous.summary, RunSummary)
            sweep = replace(sweep, levels=self.previous.summary.levels, rule="the level that was asked for")
        if fitted[1:] and not method_named(options.method).cut:
            save_levels(folder.claim(LEVELS_FILE), fitted, model)
        if isinstance(dataset.source, InMemory):
            keep_matrix(folder.claim(MATRIX), dataset.source)
        summary = ClusteringSummary.joining(
            Shape.of(dataset),
            Provenance.of_job(options.X, self.settings),
            sweep,
            groups=scaled.groups,
            rows_skipped=missingness.skipped,
            notes=[*dataset.notes, *scaled.notes, *missingness.notes(dataset.source), *sweep.notes],
            passes=dataset.reads + scaled.reads,
        )
        model = replace(model, inertia=sweep.inertia)
        return label_and_report(
            folder, options, dataset, rows, model, sample, summary, self.previous, not self.is_cut
        )

    @property
    def _chooses_k(self) -> bool:
        return method_named(self.options.method).chooses_k

    def _opened(self, folder: JobFolder) -> Dataset:
        options, previous = self.options, self.previous
        watcher().entered(Stage.OPENING)
        with folder.journal("opening"):
            dataset = open_data(
                options.X,
                options.part(Reading),
                options.seed,
                partial(folder.claim, FEATURES),
                like=previous.layout if previous else None,
                alongside=lambda whole: (
                    [] if previous else survey_for(whole, options, options.seed, self._chooses_k)
                ),
            )
            return set_context_aside(dataset.with_groups(options.groups))

    def _scaled(self, folder: JobFolder, dataset: Dataset) -> Scaled:
        options = self.options
        watcher().entered(Stage.SCALING)
        if self.previous is None:
            decide = partial(decide_scaling, dataset, options, options.seed, self._chooses_k)
            return folder.checkpointed("scaling", decide)
        self.previous.check(options)
        preparation = self.previous.model.preparation_for(dataset.source, options.missing)
        return Scaled(preparation, self.previous.summary.groups, [])

    def _fitted(
        self, rows: Rows, ks: list[int], uniform: np.ndarray | None
    ) -> tuple[list[Model], Missingness]:
        fit = self.fit if uniform is None else partial(self.fit, uniform=uniform)
        return fit(rows, ks, self.options.seed), rows.counted()

    def _score(
        self, rows: Rows, models: list[Model], indices: list[str], rate: float
    ) -> tuple[SweepSummary, RowSample]:
        """Its first read also draws the sample from which the subclusters are made."""
        options = self.options
        study = index_options(options.exact, options.n_neighbors, options.seed, options.precision)
        sweep, (sample,) = judge(
            rows, models, indices, study, alongside=[DrawBernoulli(rate, options.seed, "triage sample")]
        )
        return sweep.summary(), sample
