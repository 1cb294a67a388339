"""Classification by the commonest class in each cluster."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from bigclust.classes.vote import UNKNOWN, vote
from bigclust.data.inputs import open_array, open_column, open_features
from bigclust.engine.crosstab import CrossTabulate
from bigclust.engine.executor import current_executor
from bigclust.engine.rows import Rows
from bigclust.errors import InputError
from bigclust.estimators.kmeans import KMeans
from bigclust.validity.labels import StoredLabels


class MajorityVoteClassifier(ClassifierMixin, BaseEstimator):
    """Clusters all rows, and gives each cluster the commonest class among its labelled rows.

    In y, None and NaN mean unlabelled. A tie goes to the class that is larger overall.

    Parameters
    ----------
    clusterer : any estimator with `labels_` and `predict`, by default `KMeans`.
    n_clusters, random_state : replace the clusterer's own, if given.
    unknown : what a cluster without labelled rows predicts.

    Attributes
    ----------
    clusterer_, classes_ : the fitted clusterer, and the classes in order.
    counts_ : the labelled rows, clusters by classes.
    cluster_classes_, cluster_shares_ : each cluster's class, and that class's share of its labels.

    Examples
    --------
    >>> model = bigclust.MajorityVoteClassifier(n_clusters=2)
    >>> model.fit([[0], [1], [10], [12]], ["dent", None, None, "pit"]).predict([[2], [9]]).tolist()
    ['dent', 'pit']
    """

    def __init__(
        self,
        clusterer: Any = None,
        *,
        n_clusters: int | None = None,
        unknown: Any = UNKNOWN,
        random_state: Any = None,
    ) -> None:
        self.clusterer = clusterer
        self.n_clusters = n_clusters
        self.unknown = unknown
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        if y is None:
            raise InputError("MajorityVoteClassifier requires y to be passed, but the target y is None.")
        n_rows, executor = open_features(X).n_rows, current_executor()
        if open_array(y) is None and np.asarray(y).ndim == 2:
            y = column_or_1d(y, warn=True)
        column = open_column(y, n_rows, "y")
        names = np.sort(StoredLabels.read("y", column, executor).names)
        if not len(names):
            raise InputError("No row of y has a class: all are None, NaN or blank. Label some rows.")
        if names.dtype == object and not isinstance(names[0], str):
            names = np.array(names.tolist())
        check_classification_targets(names.repeat(3))  # It warns of classes that have a single row.
        given = {name: getattr(self, name) for name in ("n_clusters", "random_state")}
        clusterer = KMeans(min(8, n_rows)) if self.clusterer is None else clone(self.clusterer)
        clusterer.set_params(**{name: value for name, value in given.items() if value is not None}).fit(X)
        labels = open_column(clusterer.labels_, n_rows, "labels_")
        k = getattr(clusterer, "n_clusters", None) or int(clusterer.labels_.max()) + 1
        crossing = CrossTabulate(StoredLabels("labels", np.arange(k)).labels, StoredLabels("y", names).labels)
        (table,) = Rows(labels, None, {"labels": labels, "y": column}, keep=False).reduce(
            "voting", [crossing]
        )
        self.counts_ = table.dense(k, len(names))
        votes = vote(self.counts_)
        self.clusterer_, self.classes_, self.cluster_shares_ = clusterer, names, votes.shares
        self.cluster_classes_ = names[votes.winners]
        if (votes.winners < 0).any():
            same_kind = names.dtype.kind in "iuf" and isinstance(self.unknown, int | float)
            known = self.cluster_classes_ if same_kind else self.cluster_classes_.astype(object)
            self.cluster_classes_ = np.where(votes.winners < 0, self.unknown, known)
        return self

    @property
    def n_features_in_(self) -> int:
        return self.clusterer_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.clusterer_.feature_names_in_

    def predict(self, X: Any) -> Any:
        """Each row's class: a NumPy array if X is in memory, else a lazy Dask array."""
        check_is_fitted(self)
        return self._by_cluster(self.cluster_classes_, X)

    def confidence(self, X: Any) -> Any:
        """The winning class's share of the labels in each row's cluster, or NaN."""
        check_is_fitted(self)
        return self._by_cluster(self.cluster_shares_, X)

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the labels in each row's cluster or, if that has none, of all labels."""
        check_is_fitted(self)
        counts = np.where(self.counts_.any(axis=1, keepdims=True), self.counts_, self.counts_.sum(axis=0))
        shares = counts / counts.sum(axis=1, keepdims=True)
        # The least possible nudge makes the largest share that of the class which won a tie.
        won = np.arange(len(shares)), vote(self.counts_).winners
        tied = ((shares == shares[won][:, None]).sum(axis=1) > 1) & (won[1] >= 0)
        shares[won] = np.where(tied, np.nextafter(shares[won], 1), shares[won])
        return self._by_cluster(shares, X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the labelled rows, for data that fits in memory. Unknown counts as wrong."""
        import pandas as pd

        truth = np.asarray(y, object).ravel()
        known = ~pd.isna(truth)
        known[known] = truth[known] != ""
        right = np.asarray(self.predict(X)).astype(object)[known] == truth[known]
        return float(
            np.average(right, weights=None if sample_weight is None else np.asarray(sample_weight)[known])
        )

    def _by_cluster(self, table: np.ndarray, X: Any) -> Any:
        clusters = self.clusterer_.predict(X)
        if isinstance(clusters, np.ndarray):
            return table[clusters]
        chunks, axes = (clusters.chunks[0], *table.shape[1:]), list(range(1, table.ndim))
        return clusters.map_blocks(table.__getitem__, chunks=chunks, new_axis=axes, meta=table[:0])
