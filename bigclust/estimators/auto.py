"""Clusters, and their number, from the data."""

from dataclasses import replace
from typing import Any, Self

from sklearn.utils.validation import check_is_fitted

from bigclust.data.model import Model
from bigclust.errors import whole_number
from bigclust.estimators.base import Clusterer
from bigclust.methods.auto.fit import fit_auto
from bigclust.methods.auto.levels import levels_of, model_at, stability_of
from bigclust.methods.method import labelling_of


class AutoCluster(Clusterer):
    """Finds clusters of any shape and of very unequal sizes, without being told how many.

    A sample that keeps rare groups is cut into small communities of its neighbour graph. These merge until a
    valley in the density lies between any two clusters, so one cloud is one cluster. A mixture of Student's
    t then labels every row. The columns are not scaled: give them comparable units first.

    Parameters
    ----------
    n_clusters : the level of the tree to take, or None for the one that the data shows.
    n_resamples : how many subsamples are clustered to measure `stability_`. Each costs about one more fit.
    metric, random_state : as for `KMeans`.

    Attributes
    ----------
    n_clusters_ : the number of clusters. Cluster 0 is the largest.
    labels_, cluster_centers_, inertia_ : as for `KMeans`. A row's cluster need not have the nearest centre.
    linkage_ : SciPy's linkage matrix over the tree's leaves, of which there are tens to hundreds.
    leaf_sizes_ : the weight of the rows in each leaf.
    levels_ : the numbers of clusters that `cut` can give.
    stability_ : each cluster's mean Jaccard index with its best match in the subsamples. It is NaN without
        resamples, and at any level but the one that the data shows.

    Examples
    --------
    >>> model = bigclust.AutoCluster().fit(X)
    >>> model.n_clusters_, model.predict(X[:5])
    >>> finer = model.cut(model.n_clusters_ + 2).predict(X)

    References
    ----------
    Blondel et al. (2008), Fast unfolding of communities in large networks.
    Magland and Barnett (2015), Unimodal clustering using isotonic regression: ISO-SPLIT.
    """

    method = "auto"
    n_clusters: Any  # Here it may be None.

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        n_resamples: int = 0,
        metric: str = "euclidean",
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_resamples = n_resamples
        self.metric = metric
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the clusters of X, which may be larger than memory."""
        rows, resamples = (
            self._training_rows(X, sample_weight),
            whole_number("n_resamples", self.n_resamples, 0),
        )
        model = fit_auto(rows, [] if self.n_clusters is None else [self.n_clusters], self._seed(), resamples)[
            0
        ]
        (inertia,) = self._label(rows, labelling_of(model, rows.dtype))
        return self._adopt(replace(model, inertia=inertia))

    def cut(self, n_clusters: int) -> Self:
        """Another level of the same tree, as a new estimator that can `predict`. No data is read."""
        check_is_fitted(self)
        model = model_at(self.model_, whole_number("n_clusters", n_clusters, 1))
        return type(self)(**self.get_params() | {"n_clusters": n_clusters})._adopt(model)

    @classmethod
    def from_model(cls, model: Model) -> Self:
        estimator = super().from_model(model)
        if len(model.centres) == model.settings["chosen_k"]:
            estimator.n_clusters = model.settings.get("n_clusters")
        return estimator

    def _adopt(self, model: Model) -> Self:
        self.n_clusters_, self.levels_, self.stability_ = (
            len(model.centres),
            levels_of(model),
            stability_of(model),
        )
        self.linkage_, self.leaf_sizes_ = model.arrays["linkage"], model.arrays["leaf_sizes"]
        return super()._adopt(model)
