"""Ward's method and single link."""

import warnings
from dataclasses import replace
from typing import Any, Self

from bigclust.data.model import Model
from bigclust.engine.rows import Rows
from bigclust.errors import ClusteringWarning
from bigclust.estimators.base import Clusterer
from bigclust.methods.method import labelling_of
from bigclust.methods.single import fit_single_link
from bigclust.methods.ward import fit_ward


class _Hierarchy(Clusterer):
    exact: bool | None

    def _finish(self, rows: Rows, model: Model) -> Self:
        (inertia,) = self._label(rows, labelling_of(model, rows.dtype))
        self._adopt(replace(model, inertia=inertia))
        notes = self.notes_
        if self.exact is False and not self.exact_:
            notes = notes[1:]  # The first says that the tree is approximate, which is what was asked for.
        for note in notes:
            warnings.warn(note, ClusteringWarning, stacklevel=3)
        return self

    def _adopt(self, model: Model) -> Self:
        self.linkage_, self.leaf_sizes_ = model.arrays["linkage"], model.arrays["leaf_sizes"]
        self.exact_, self.notes_ = not model.settings["approximate"], tuple(model.settings["notes"])
        return super()._adopt(model)


class Ward(_Hierarchy):
    """Ward's hierarchy: each merge adds the least to the sum of squares. Cluster 0 is the largest.

    Up to 50,000 rows and 64 MB it is exact, and `predict` goes by the nearest training row. Beyond,
    it merges 2,048 k-means micro-clusters, and `predict` goes by the nearest of those.

    Parameters
    ----------
    n_clusters, metric, random_state : as for `KMeans`. Under cosine, rows are merged at unit length.
    exact : True for the exact tree up to 500,000 rows; False for micro-clusters from 2,049 rows.

    Attributes
    ----------
    linkage_ : SciPy's linkage matrix, over the rows that have weight or over micro-clusters.
    leaf_sizes_ : the weight of the rows in each of its leaves.
    exact_, notes_ : whether the tree is exact, and what there is to say about it.

    Examples
    --------
    >>> bigclust.Ward(2).fit_predict([[0], [1], [3], [12]]).tolist()
    [0, 0, 0, 1]

    References
    ----------
    Ward (1963), Hierarchical grouping to optimize an objective function.
    """

    method = "ward"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        exact: bool | None = None,
        metric: str = "euclidean",
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.exact = exact
        self.metric = metric
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster X: an array, a DataFrame, a Dask array or a Zarr store. y is ignored."""
        rows = self._training_rows(X, sample_weight)
        return self._finish(rows, *fit_ward(rows, [self.n_clusters], self._seed(), self.exact))


class SingleLink(_Hierarchy):
    """Single link: the minimum spanning tree without its longest edges. Cluster 0 is the largest.

    Up to 50,000 rows and 64 MB it is exact, and `predict` goes by the nearest training row. Beyond,
    the tree comes from the approximate neighbour graph, and `predict` goes by the nearest of some
    thousands of training rows, chosen to give all the others their clusters.

    Parameters
    ----------
    n_clusters, metric, random_state : as for `KMeans`.
    min_cluster_size : a smaller group is never split off. It stays with the row that it hangs on.
        1 gives SciPy's single link. None chooses it from the data, as runs and sweeps do.
    exact : True for the exact tree up to 500,000 rows; False for the graph from 2,049 rows.

    Attributes
    ----------
    linkage_ : SciPy's linkage matrix over the rows. If the tree is approximate or `min_cluster_size`
        is above 1, it has only the last 255 merges that a cut may undo.
    leaf_sizes_, exact_, notes_ : as for `Ward`.

    Examples
    --------
    >>> X = [[0], [1], [10], [12]]
    >>> bigclust.SingleLink(2).fit(X).linkage_[:, 2].tolist()
    [1.0, 2.0, 9.0]

    References
    ----------
    Gower and Ross (1969), Minimum spanning trees and single linkage cluster analysis.
    """

    method = "single"

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        min_cluster_size: int | None = 1,
        exact: bool | None = None,
        metric: str = "euclidean",
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.min_cluster_size = min_cluster_size
        self.exact = exact
        self.metric = metric
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster X: an array, a DataFrame, a Dask array or a Zarr store. y is ignored."""
        rows = self._training_rows(X, None)
        models = fit_single_link(rows, [self.n_clusters], self._seed(), self.min_cluster_size, self.exact)
        return self._finish(rows, *models)
