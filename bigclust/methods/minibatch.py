"""Mini-batch k-means (Sculley 2010)."""

from collections.abc import Sequence

import numpy as np

from bigclust.data.model import Model
from bigclust.engine.rows import Rows
from bigclust.kmeans.minibatch import Schedule, fit_minibatch
from bigclust.methods.method import Method, new_model


def _fit(rows: Rows, ks: Sequence[int], seed: int, start: np.ndarray | None = None) -> list[Model]:
    return [
        new_model("minibatch", rows, state.centres.points, state.updates, seed, {"masses": state.masses})
        for state in fit_minibatch(rows, ks, Schedule(seed=seed), start)
    ]


def _refit(earlier: Model, rows: Rows, seed: int) -> list[Model]:
    return _fit(rows, [len(earlier.centres)], seed, earlier.centres.astype(rows.dtype))


METHOD = Method(
    name="minibatch", fit=_fit, refit=_refit, reads=1, estimator="bigclust.estimators.kmeans:MiniBatchKMeans"
)
