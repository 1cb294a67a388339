"""`bigclust cut`: another level of a run's tree, or another k of its sweep, without fitting again."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np

from bigclust.api.clustering import ClusteringJob
from bigclust.api.options import CutOptions, RunOptions
from bigclust.classes.decisions import names_of
from bigclust.data.model import Model
from bigclust.errors import InputError
from bigclust.methods import method_named
from bigclust.options import takes
from bigclust.preprocessing.options import MissingValues
from bigclust.runs.contents.levels import LEVELS_FILE, load_levels
from bigclust.runs.features import features_of
from bigclust.runs.finished_run import FinishedRun
from bigclust.runs.previous_run import PreviousRun
from bigclust.runs.summaries.run_summary import RunSummary
from bigclust.text import span
from bigclust.validity.options import Scoring

_KEPT = (
    "method",
    "seed",
    "metric",
    *(field.name for group in (MissingValues, Scoring) for field in fields(group)),
)


@takes(CutOptions)
def cut(options: CutOptions) -> RunSummary:
    """Write the run's clustering with `k` clusters to `out`, scored and reported as a run is.

    The run's `levels` are the values that `k` may have. Its labels are inherited.

    Examples
    --------
    >>> bigclust.cut("out", k=12, out="finer")
    """
    previous = PreviousRun.open(options.run, options.out)
    summary, model, k = previous.summary, previous.model, options.k
    if not isinstance(summary, RunSummary):
        raise InputError("A prediction has no other levels. Cut the run that it was made with.")
    if k not in (levels := summary.levels or [summary.k]):
        raise InputError(
            f"The run has k = {span(levels)}, and not {k}. Choose one of those, or run with -k {k}."
        )
    if cut_at := method_named(model.method).cut:
        models: Sequence[Model] = [cut_at(model, k)]
    else:
        models = load_levels(f"{previous.location}/{LEVELS_FILE}", model) if levels[1:] else [model]
    settings = {name: summary.settings[name] for name in _KEPT}
    again = RunOptions(
        features_of(previous.run),
        options.out,
        [k],
        overwrite=options.overwrite,
        allow_absent_chunks=previous.run.allows_absent_chunks,
        keep_sentinels=summary.settings.get("keep_sentinels", True),  # The first release kept them.
        truth=_truth_beside_a_matrix(previous.run),
        holdout_by=summary.holdout_by,
        **settings,
    )
    return ClusteringJob(again, lambda *_: list(models), previous, is_cut=True).run()


def _truth_beside_a_matrix(run: FinishedRun) -> np.ndarray | None:
    """A store holds its own."""
    if run.summary.layout or not len(classes := run.sketch.truth_classes):
        return None
    return names_of(run.truth(slice(None)), classes, "")
