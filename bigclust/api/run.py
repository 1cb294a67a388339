"""The main job: read, scale, cluster, score, choose, label every row, and report."""

from dataclasses import replace
from functools import partial

from bigclust.api.assignment import keeping_holdout_column
from bigclust.api.clustering import ClusteringJob
from bigclust.api.options import RunOptions
from bigclust.api.plan import plan
from bigclust.errors import InputError
from bigclust.methods import method_named
from bigclust.methods.options import MethodOptions
from bigclust.options import takes
from bigclust.records import plain
from bigclust.report import plan_text
from bigclust.runs.previous_run import PreviousRun
from bigclust.runs.summaries.plan import Plan
from bigclust.runs.summaries.run_summary import RunSummary
from bigclust.selection.sweep import values_of_k
from bigclust.validity.evaluate import checked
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
    if previous:
        fit = partial(previous.refit, str(options.method))
    job = ClusteringJob(options, fit, previous)
    if options.dry_run:
        planned = plan(options, plain(job.settings))
        return planned.shown_as(plan_text.of_plan(planned))
    if options.out is None:
        raise InputError("Name the folder for the results with -o, or pass --dry-run.")
    return job.run()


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
