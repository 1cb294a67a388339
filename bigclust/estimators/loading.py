"""From a model to its estimator."""

import os
from pkgutil import resolve_name

from bigclust.data.model import Model
from bigclust.errors import InputError
from bigclust.estimators.base import Clusterer
from bigclust.methods import NAMES, method_named


def estimator_for(model: Model) -> Clusterer:
    if model.method not in NAMES:
        raise InputError(f"The model's method, {model.method!r}, is unknown here. Upgrade bigclust.")
    return resolve_name(method_named(model.method).estimator).from_model(model)


def load(path: str | os.PathLike[str]) -> Clusterer:
    """The fitted estimator that `save` or a run wrote.

    Parameters
    ----------
    path : a model's folder, or a run's. A run's model applies the run's scaling to new rows.

    Examples
    --------
    >>> bigclust.load("out").predict(new_rows)
    """
    return estimator_for(Model.load(path))
