"""k-means, in full and by mini-batches."""

from typing import Any, Self

from bigclust.engine.rows import Rows
from bigclust.errors import InputError, number, whole_number
from bigclust.estimators.base import Clusterer
from bigclust.kmeans.centres import Centres
from bigclust.kmeans.fit import Settings, fit, refine
from bigclust.kmeans.lloyd import Descent, LloydStep
from bigclust.kmeans.minibatch import RunningMeans, Schedule, fit_minibatch, starting_at


class KMeans(Clusterer):
    """k-means on data of any size.

    By default it searches on a weighted sample of all the rows and ends with one Lloyd step over
    them all: three reads, the labels' included.

    Parameters
    ----------
    n_clusters : how many clusters to make.
    init : "k-means++", or centres from which to take plain Lloyd steps over all rows.
    n_init : how many searches to run on the sample; the best is kept.
    max_iter, tol : giving either asks for more steps over all rows: up to `max_iter` (300), until
        moving the centres gains no more than the share `tol` (1e-6) of the inertia. With `tol=0`
        they go on until no label changes.
    metric : "euclidean", or "cosine" for spherical k-means.
    random_state : the seed of all random choices.

    Attributes
    ----------
    cluster_centers_ : the centres, clusters by features.
    labels_ : each row's cluster: a NumPy array if X is in memory, else a Dask array.
    inertia_ : the sum of squared distances to the centres or, under cosine, of cosine distances.
    n_iter_ : the number of steps over all rows.

    Examples
    --------
    >>> X = [[0], [1], [10], [12]]
    >>> bigclust.KMeans(2).fit(X).inertia_
    2.5

    References
    ----------
    Lloyd (1982), Least squares quantization in PCM.
    Bachem, Lucic and Krause (2018), Scalable k-means clustering via lightweight coresets.
    """

    method = "kmeans"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = 1,
        max_iter: int | None = None,
        tol: float | None = None,
        metric: str = "euclidean",
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.tol = tol
        self.metric = metric
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster X: an array, a DataFrame, a Dask array or a Zarr store. y is ignored."""
        settings = Settings(
            self._seed(),
            None if self.tol is None else number("tol", self.tol, 0),
            None if self.max_iter is None else whole_number("max_iter", self.max_iter, 1),
            1 if self.n_init == "auto" else whole_number("n_init", self.n_init, 1),
        )
        rows = self._training_rows(X, sample_weight)
        if (start := self._given_start(self.init, rows)) is None:
            (descent,) = fit(rows, [self.n_clusters], settings)
        elif settings.n_init > 1:
            raise InputError(f"n_init is {self.n_init}, but given centres allow only one start.")
        else:
            descent = Descent(start, self.metric == "cosine")
            refine(rows, [descent], settings)
        return self._conclude(rows, descent.centres, descent.steps)


class MiniBatchKMeans(Clusterer):
    """k-means by small updates: quicker than `KMeans` and rougher, and able to follow a stream.

    Parameters
    ----------
    n_clusters, init, metric, random_state : as for `KMeans`.
    batch_size : rows in each update, drawn from all chunks. By default about 2,048: more for many
        clusters, and fewer for wide rows.
    max_iter : how many updates `fit` makes: by default 40 or, from 2,048 clusters of 256 columns,
        a few large ones that pass over the rows about once at most. If one batch holds all the rows, it
        stops once they settle.

    Examples
    --------
    >>> model = bigclust.MiniBatchKMeans(2, init=[[0], [10]]).partial_fit([[0], [10]])
    >>> model.partial_fit([[1], [12]]).cluster_centers_.ravel().tolist()
    [0.5, 11.0]

    References
    ----------
    Sculley (2010), Web-scale k-means clustering.
    """

    method = "minibatch"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        batch_size: int | None = None,
        max_iter: int | None = None,
        metric: str = "euclidean",
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.init = init
        self.batch_size = batch_size
        self.max_iter = max_iter
        self.metric = metric
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster X: an array, a DataFrame, a Dask array or a Zarr store. y is ignored."""
        rows = self._training_rows(X, sample_weight)
        state = self._learned(rows, self._given_start(self.init, rows))
        return self._conclude(rows, state.centres, state.updates, masses=state.masses)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """One update from all rows of X. `labels_` and `inertia_` then describe X alone."""
        spherical, updates = self.metric == "cosine", getattr(self, "n_iter_", 0)
        if updates:
            rows = self._new_rows(X, sample_weight)
            centres = Centres.at(self.cluster_centers_.astype(rows.dtype))
            state = RunningMeans(centres, self.model_.arrays["masses"], spherical)
        else:
            rows = self._training_rows(X, sample_weight)
            start = self._given_start(self.init, rows)
            state = starting_at(
                self._learned(rows, None).centres.points if start is None else start, spherical
            )
        state = state.updated(*rows.reduce("mini-batch", [LloydStep(state.centres, again=1)]))
        return self._conclude(rows, state.centres, updates + 1, warn=False, masses=state.masses)

    def _learned(self, rows: Rows, start: Any) -> RunningMeans:
        size = None if self.batch_size is None else whole_number("batch_size", self.batch_size, 1)
        updates = 0 if self.max_iter is None else whole_number("max_iter", self.max_iter, 1)
        schedule = Schedule(size, updates, self._seed())
        return fit_minibatch(rows, [self.n_clusters], schedule, start)[0]
