"""What every clusterer shares: taking input, labelling new rows, saving."""

import numbers
import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self, cast

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from bigclust.data.block import Block
from bigclust.data.inputs import open_rows_input
from bigclust.data.model import Model, ModelSettings
from bigclust.data.preparation import Preparation, distance_from_squared, working_dtype
from bigclust.data.source import InMemory
from bigclust.engine.rows import Rows
from bigclust.engine.statistic import PerRow
from bigclust.errors import ClusteringWarning, InputError, whole_number
from bigclust.kernels.distances.tile import squared_distances
from bigclust.kmeans.centres import Centres
from bigclust.kmeans.fit import check_k
from bigclust.kmeans.lloyd import to_unit_length
from bigclust.kmeans.outcome import Clustering, Inertia
from bigclust.methods import method_named
from bigclust.methods.method import labelling_of


class Clusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator):
    method: ClassVar[str]
    n_clusters: int
    metric: str
    random_state: Any

    def predict(self, X: Any) -> Any:
        """Each row's cluster: a NumPy array if X is in memory, else a lazy Dask array."""
        rows = self._new_rows(X, keep=False)
        return per_row(rows, self._labelling(rows.dtype).labels, np.int32)

    def transform(self, X: Any) -> Any:
        """Each row's distance from each centre: a NumPy array if X is in memory, else a lazy Dask array."""
        rows = self._new_rows(X, keep=False)
        distances = partial(_distances, self.cluster_centers_.astype(rows.dtype), self.metric)
        return per_row(rows, distances, rows.dtype, len(self.cluster_centers_))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of X about the centres of the clusters that `predict` gives."""
        rows = self._new_rows(X, sample_weight, keep=False)
        return -rows.reduce("scoring", [Inertia(self._labelling(rows.dtype), self.metric)])[0].inertia

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model, as JSON and Zarr arrays, for `bigclust.load`."""
        check_is_fitted(self)
        given = {
            name: value for name, value in self.get_params().items() if isinstance(value, str | numbers.Real)
        }
        unset = {name: None for name, value in self.get_params().items() if value is None}
        # What the fit chose outranks None.
        settings = cast(ModelSettings, {**unset, **self.model_.settings, **given})
        replace(self.model_, centres=self.cluster_centers_, settings=settings).save(path)

    @classmethod
    def from_model(cls, model: Model) -> Self:
        known = cls().get_params()
        settings = {name: value for name, value in model.settings.items() if name in known}
        return cls(
            **settings | {"n_clusters": len(model.centres), "metric": model.preparation.metric}
        )._adopt(model)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _labelling(self, dtype: np.dtype) -> Clustering:
        return labelling_of(replace(self.model_, centres=self.cluster_centers_), dtype)

    def _adopt(self, model: Model) -> Self:
        self.model_ = model
        self.cluster_centers_, self.inertia_, self.n_iter_ = model.centres, model.inertia, model.n_iter
        self._n_features_out, self.n_features_in_ = model.centres.shape
        if model.preparation.names:
            self.feature_names_in_ = np.array(model.preparation.names, object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self

    def _seed(self) -> int:
        if isinstance(self.random_state, numbers.Integral):
            return whole_number("random_state", self.random_state, 0)
        return int(check_random_state(self.random_state).randint(2**31))

    def _training_rows(self, X: Any, sample_weight: Any) -> Rows:
        source, columns = open_rows_input(X, sample_weight)
        if self.n_clusters is not None or not method_named(self.method).chooses_k:
            check_k(whole_number("n_clusters", self.n_clusters, 1), source.n_rows)
        return Rows(
            source, Preparation(working_dtype(source.dtype), self.metric, names=source.names), columns
        )

    def _new_rows(self, X: Any, sample_weight: Any = None, keep: bool = True) -> Rows:
        check_is_fitted(self)
        source, columns = open_rows_input(X, sample_weight)
        if source.n_columns != self.n_features_in_ and not source.names:
            raise InputError(
                f"X has {source.n_columns} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return Rows(source, self.model_.preparation_for(source, "error"), columns, keep=keep)

    def _given_start(self, init: Any, rows: Rows) -> np.ndarray | None:
        if isinstance(init, str):
            if init != "k-means++":
                raise InputError(f"init is {init!r}. Pass 'k-means++' or an array of centres.")
            return None
        start = np.array(init, rows.dtype, order="C")
        if start.shape != (self.n_clusters, rows.n_columns):
            raise InputError(f"init has shape {start.shape}; it must be {(self.n_clusters, rows.n_columns)}.")
        try:
            start = Preparation(rows.dtype).apply(0, start, {}).values
        except InputError as error:
            raise InputError(f"In init: {error}") from None
        return to_unit_length(start, start) if self.metric == "cosine" else start

    def _conclude(
        self, rows: Rows, centres: Centres, n_iter: int, warn: bool = True, **arrays: np.ndarray
    ) -> Self:
        (inertia,) = self._label(rows, centres, warn)
        assert rows.preparation
        return self._adopt(Model(self.method, centres.points, rows.preparation, inertia, n_iter, {}, arrays))

    def _label(
        self, rows: Rows, labelling: Clustering, warn: bool = True, alongside: Sequence[Any] = ()
    ) -> list[Any]:
        """The last read: the inertia of this very clustering and, for data that fits in memory, `labels_`.

        Returns the inertia, and then the results of the statistics `alongside`.
        """
        in_memory = isinstance(rows.source, InMemory)
        wanted = [*alongside, Inertia(labelling, self.metric)]
        if in_memory or rows.are_here:
            wanted.append(PerRow(labelling.labels))
        results = rows.reduce("labelling", wanted)
        outcome, *labels = results[len(alongside) :]
        if not outcome.weights.any():
            raise InputError("All sample weights are zero, so there is nothing to cluster.")
        if warn and (complaint := outcome.complaint()):
            warnings.warn(complaint, ClusteringWarning, stacklevel=4)
        if labels and not in_memory:
            import dask.array

            labels = [dask.array.from_array(labels[0], (tuple(np.diff(rows.edges)),), name=False)]
        self.labels_ = labels[0] if labels else rows.lazily(labelling.labels, np.int32)
        return [outcome.inertia, *results[: len(alongside)]]


def per_row(rows: Rows, function: Callable[[Block], np.ndarray], dtype: Any, width: int | None = None) -> Any:
    if isinstance(rows.source, InMemory):
        return rows.reduce("labelling", [PerRow(function)])[0]
    return rows.lazily(function, dtype, width)


def _distances(centres: np.ndarray, metric: str, block: Block) -> np.ndarray:
    return distance_from_squared(squared_distances(block.values, centres), metric)
