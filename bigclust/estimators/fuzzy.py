"""Fuzzy c-means."""

import warnings
from typing import Any, Self

import numpy as np

from bigclust.data.model import Model
from bigclust.errors import ClusteringWarning, number, whole_number
from bigclust.estimators.base import Clusterer, per_row
from bigclust.kmeans.fuzzy import (
    FUZZIFIERS,
    MOST_STEPS,
    TOL,
    FuzzyCentres,
    FuzzyDescent,
    MeasureFuzziness,
    fit_fuzzy,
    fuzzifier,
    settle,
)


class FuzzyCMeans(Clusterer):
    """Fuzzy c-means on data of any size. A row's label is the cluster of its highest membership.

    By default it settles on a weighted sample of the rows, and ends with up to three steps over them all.

    Parameters
    ----------
    n_clusters, metric, random_state : as for `KMeans`.
    m : the fuzzifier, above 1. Near 1 the memberships are almost 0 or 1. By default it is 2, or
        lower if 2 would lose clusters that k-means finds, as on wide data. With given centres it is 2.
    init : "k-means++", or centres from which to take plain steps over all rows.
    max_iter, tol : giving either asks for more steps over all rows: up to `max_iter` (300), until no
        centre moves more than `tol` (1e-4) times the root mean square distance of its rows.

    Attributes
    ----------
    m_ : the fuzzifier that was used.
    objective_ : the sum of squared distances, each weighted by the membership to the power m.
    partition_coefficient_ : the mean sum of a row's squared memberships, from 1 / k (no partition) to 1.
    xie_beni_ : the objective per row, over the least squared distance between centres. Low is good.

    Examples
    --------
    >>> X = [[0], [1], [10], [12]]
    >>> bigclust.FuzzyCMeans(2).fit(X).predict_proba([[5.75]]).round(1).tolist()
    [[0.5, 0.5]]

    References
    ----------
    Bezdek (1981), Pattern recognition with fuzzy objective function algorithms.
    """

    method = "fuzzy"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        m: float | None = None,
        init: Any = "k-means++",
        max_iter: int | None = None,
        tol: float | None = None,
        metric: str = "euclidean",
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.m = m
        self.init = init
        self.max_iter = max_iter
        self.tol = tol
        self.metric = metric
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster X: an array, a DataFrame, a Dask array or a Zarr store. y is ignored."""
        m, seed = None if self.m is None else fuzzifier(self.m), self._seed()
        max_iter = None if self.max_iter is None else whole_number("max_iter", self.max_iter, 1)
        tol = None if self.tol is None else number("tol", self.tol, 0)
        rows = self._training_rows(X, sample_weight)
        if (start := self._given_start(self.init, rows)) is None:
            (descent,) = fit_fuzzy(rows, [self.n_clusters], m, seed, max_iter, tol)
        else:
            descent = FuzzyDescent(start, m or FUZZIFIERS[0], self.metric == "cosine")
            settle(rows, [descent], max_iter or MOST_STEPS, TOL if tol is None else tol)
        inertia, found = self._label(rows, descent.centres, alongside=[MeasureFuzziness(descent.centres)])
        if found.complaint:
            warnings.warn(found.complaint, ClusteringWarning, stacklevel=2)
        assert rows.preparation
        settings = found.figures() | {"m": descent.centres.m}
        return self._adopt(
            Model(self.method, descent.centres.points, rows.preparation, inertia, descent.steps, settings)
        )

    def predict_proba(self, X: Any) -> Any:
        """Each row's memberships, which add up to 1: NumPy if X is in memory, else a lazy Dask array."""
        rows = self._new_rows(X, keep=False)
        centres = FuzzyCentres(self.cluster_centers_.astype(rows.dtype), self.m_)
        return per_row(rows, centres.memberships, rows.dtype, centres.n_clusters)

    def _adopt(self, model: Model) -> Self:
        names = ("objective", "partition_coefficient", "xie_beni")
        figures = np.array([model.settings.get(name) for name in names], float)  # None becomes NaN.
        self.objective_, self.partition_coefficient_, self.xie_beni_ = figures.tolist()
        self.m_ = model.settings["m"]
        return super()._adopt(model)
