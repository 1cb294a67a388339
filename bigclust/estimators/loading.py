"""From a model to its estimator."""

import os

from bigclust.data.model import Model
from bigclust.errors import InputError
from bigclust.estimators.base import Clusterer
from bigclust.estimators.fuzzy import FuzzyCMeans
from bigclust.estimators.hierarchy import SingleLink, Ward
from bigclust.estimators.kmeans import KMeans, MiniBatchKMeans

_ESTIMATORS = {kind.method: kind for kind in (KMeans, MiniBatchKMeans, FuzzyCMeans, Ward, SingleLink)}


def estimator_for(model: Model) -> Clusterer:
    if model.method not in _ESTIMATORS:
        raise InputError(f"The model's method, {model.method!r}, is unknown here. Upgrade bigclust.")
    return _ESTIMATORS[model.method].from_model(model)


def load(path: str | os.PathLike[str]) -> Clusterer:
    """The estimator that `save` or a run wrote. A run's model applies the run's scaling to new rows."""
    return estimator_for(Model.load(path))
