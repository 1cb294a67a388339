"""The clustering methods, each as one function from rows and values of k to models."""

from collections.abc import Callable, Sequence

import numpy as np

from bigclust.data.model import Model
from bigclust.engine.rows import Rows
from bigclust.errors import InputError
from bigclust.kmeans.centres import Centres
from bigclust.kmeans.fit import Settings, fit
from bigclust.kmeans.minibatch import Schedule, fit_minibatch

Method = Callable[[Rows, Sequence[int], int], list[Model]]
"""Takes the seed last. The models' inertia is measured afterwards."""


def _model(
    method: str, rows: Rows, centres: np.ndarray, n_iter: int, seed: int, **arrays: np.ndarray
) -> Model:
    assert rows.preparation
    return Model(method, centres, rows.preparation, np.nan, n_iter, {"random_state": seed}, arrays)


def _kmeans(rows: Rows, ks: Sequence[int], seed: int) -> list[Model]:
    return [_model("kmeans", rows, each.points, each.steps, seed) for each in fit(rows, ks, Settings(seed))]


def _minibatch(rows: Rows, ks: Sequence[int], seed: int) -> list[Model]:
    schedule = Schedule(seed=seed)
    return [
        _model("minibatch", rows, state.centres.points, schedule.updates, seed, masses=state.masses)
        for state in fit_minibatch(rows, ks, schedule)
    ]


METHODS: dict[str, Method] = {"kmeans": _kmeans, "minibatch": _minibatch}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise InputError(f"There is no method {name!r}. Choose one of {', '.join(METHODS)}.")
    return METHODS[name]


def labelling_of(model: Model, dtype: np.dtype) -> Centres:
    """How the model puts rows of this type into its clusters."""
    return Centres.at(model.centres.astype(dtype))
