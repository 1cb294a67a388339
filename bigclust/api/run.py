"""The main job: read, scale, cluster, score, choose, label every row, and report."""

from dataclasses import dataclass, replace
from functools import partial

from bigclust.api.conclude import OUTPUTS, conclude_run, keeping_holdout_column
from bigclust.api.options import RunOptions
from bigclust.api.plan import ks_for, plan, preflight
from bigclust.classes.options import ClassOptions
from bigclust.classes.picks import sampling_rate
from bigclust.data.model import Model
from bigclust.engine.census import SkipLimit
from bigclust.engine.progress import watcher
from bigclust.engine.rows import Rows
from bigclust.engine.sampling import DrawBernoulli, RowSample
from bigclust.errors import InputError
from bigclust.ingest.dataset import Dataset, open_dataset
from bigclust.ingest.options import Reading
from bigclust.methods import method_named
from bigclust.methods.method import Fit
from bigclust.methods.options import MethodOptions
from bigclust.options import takes
from bigclust.preprocessing.context import set_context_aside
from bigclust.preprocessing.options import Preprocessing
from bigclust.preprocessing.scaling import Scaled, decide_scaling, unscaled
from bigclust.records import plain
from bigclust.report import plan_text, text
from bigclust.runs.job import FEATURES, carry_out, settings_of
from bigclust.runs.job_folder import JobFolder
from bigclust.runs.plan import Plan
from bigclust.runs.previous import PreviousRun
from bigclust.runs.run_summary import Clustered, RunSummary
from bigclust.runs.summary import Provenance, Shape
from bigclust.selection.summary import SweepSummary
from bigclust.selection.sweep import judge, values_of_k
from bigclust.validity.evaluate import checked, study_options
from bigclust.validity.indices import chosen_indices
from bigclust.validity.options import Scoring

_USUAL_KS = range(2, 21)  # for a method that cannot choose k itself


@takes(RunOptions)
def run(options: RunOptions) -> RunSummary | Plan:
    """Cluster X, score the clusters, label every row, and write the results and a report to `out`.

    The work runs on the current Dask client if there is one, else on Dask's threads.

    Returns
    -------
    The run's summary or, with `dry_run`, its plan.

    Examples
    --------
    >>> summary = bigclust.run("defects.csv", "out", id="defect")
    >>> summary.k, summary.indices["davies_bouldin"]
    """
    previous = None if options.from_run is None else PreviousRun.open(options.from_run, options.out)
    options = _completed(options, previous)
    fit = method_named(options.method).with_options(options.exact, **vars(options.part(MethodOptions)))
    settings = {
        **{name: getattr(options, name) for name in ("k", "method", "seed", "row_isolation")},
        "from": previous and previous.fingerprint,
        **settings_of(*map(options.part, (MethodOptions, Reading, Preprocessing, Scoring, ClassOptions))),
    }
    if options.dry_run:
        planned = plan(options, plain(settings))
        return planned.shown_as(plan_text.of_plan(planned))
    if options.out is None:
        raise InputError("Name the folder for the results with -o, or pass --dry-run.")
    if previous:
        fit = partial(previous.refit, str(options.method))
    job = _Run(options, fit, previous, Provenance.of_job(options.X, settings))
    summary = carry_out(RunSummary, options.out, options.X, settings, OUTPUTS, options.overwrite, job.work)
    return summary.shown_as(text.of_run(summary, options.out))


def _completed(options: RunOptions, previous: PreviousRun | None) -> RunOptions:
    """With the method, the values of k, and what else the user left to the defaults or to `--from`."""
    method = options.method or (
        previous.model.method if previous else "auto" if options.k is None else "kmeans"
    )
    if options.k is not None:
        ks = values_of_k(options.k)
    elif method_named(method).chooses_k:
        ks = []
    else:
        ks = [len(previous.model.centres)] if previous else values_of_k(_USUAL_KS)
    if previous:
        previous.check_refit(ks, method, options.named())
        options = previous.completing(options, "metric", "holdout_by")
    indices = checked(options.part(Scoring), options.row_isolation).indices
    return replace(keeping_holdout_column(options), k=ks, method=method, indices=indices)


@dataclass(frozen=True)
class _Run:
    """Each long stage ends in a checkpoint, and later stages see only what that holds."""

    options: RunOptions
    fit: Fit
    previous: PreviousRun | None
    provenance: Provenance

    def work(self, folder: JobFolder) -> RunSummary:
        options, like = self.options, self.previous.layout if self.previous else None
        dataset = open_dataset(
            options.X, options.part(Reading), options.seed, lambda: folder.claim(FEATURES), like=like
        ).with_groups(options.groups)
        dataset = set_context_aside(dataset)
        indices = chosen_indices(options.indices, "truth" in dataset.columns)
        ks = ks_for(options, dataset.source.n_rows)
        preflight(Rows(dataset.source, unscaled(dataset, options), dataset.columns), ks, folder)

        scaled = self._scaled(folder, dataset)
        limit = SkipLimit(options.max_skipped, least_rows=min(ks, default=1))
        rows = Rows(dataset.source, scaled.preparation, dataset.columns, limit=limit)
        models, census = folder.checkpointed(
            "clustering", lambda: (self.fit(rows, ks, options.seed), rows.counted()), rows
        )
        rows.census = census
        rate = sampling_rate(rows, rows.n_rows - census.skipped)
        sweep, sample = folder.checkpointed(
            "scoring", partial(self._score, rows, models, indices, rate), rows
        )
        watcher().scored(plain(sweep.sweep))

        model = next(model for model in models if len(model.centres) == sweep.k)
        summary = Clustered.joining(
            Shape.of(dataset),
            self.provenance,
            sweep,
            groups=scaled.groups,
            rows_skipped=census.skipped,
            notes=[*dataset.notes, *scaled.notes, *census.notes(dataset.source), *sweep.notes],
            passes=scaled.reads,
        )
        model = replace(model, inertia=sweep.inertia)
        return conclude_run(folder, options, dataset, rows, model, sample, rate, summary, self.previous)

    def _scaled(self, folder: JobFolder, dataset: Dataset) -> Scaled:
        options = self.options
        if self.previous is None:
            tames = method_named(options.method).chooses_k
            decide = partial(decide_scaling, dataset, options, options.seed, tame_matrices=tames)
            return folder.checkpointed("scaling", decide)
        self.previous.check(options)
        preparation = self.previous.model.preparation_for(dataset.source, options.missing)
        return Scaled(preparation, self.previous.summary.groups, [])

    def _score(
        self, rows: Rows, models: list[Model], indices: list[str], rate: float
    ) -> tuple[SweepSummary, RowSample]:
        """Its first read also draws the sample from which the subclusters are made."""
        options = self.options
        study = study_options(options.exact, options.n_neighbors, options.seed, options.precision)
        sweep, (sample,) = judge(
            rows, models, indices, study, alongside=[DrawBernoulli(rate, options.seed, "triage sample")]
        )
        return sweep.summary(), sample
