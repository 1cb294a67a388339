"""k-means (Lloyd 1982): a search on a coreset, and a last step over all rows."""

from collections.abc import Sequence

from bigclust.data.model import Model
from bigclust.engine.rows import Rows
from bigclust.kmeans.fit import Settings, fit, refine
from bigclust.kmeans.lloyd import Descent
from bigclust.methods.method import Method, new_model

_REFIT_TOL = 1e-4  # A step that gains less of the inertia than this is not worth another read.


def _fit(rows: Rows, ks: Sequence[int], seed: int) -> list[Model]:
    descents = fit(rows, ks, Settings(seed), again=0)
    return [new_model("kmeans", rows, each.points, each.steps, seed) for each in descents]


def _refit(earlier: Model, rows: Rows, seed: int) -> list[Model]:
    descent = Descent(earlier.centres.astype(rows.dtype), rows.metric == "cosine")
    refine(rows, [descent], Settings(seed, tol=_REFIT_TOL))
    return [new_model("kmeans", rows, descent.points, descent.steps, seed)]


METHOD = Method(name="kmeans", fit=_fit, refit=_refit, reads=2, estimator="bigclust.estimators.kmeans:KMeans")
