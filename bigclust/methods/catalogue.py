"""The clustering methods, each as one function from rows and values of k to models."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bigclust.data.model import Model
from bigclust.engine.rows import Rows
from bigclust.errors import InputError, whole_number
from bigclust.kmeans.centres import FinalCentres
from bigclust.kmeans.fit import Settings, fit
from bigclust.kmeans.fuzzy import DEFAULT_M, FuzzyCentres, fit_fuzzy, fuzzifier
from bigclust.kmeans.minibatch import Schedule, fit_minibatch
from bigclust.kmeans.outcome import Clustering
from bigclust.methods.hierarchy.fit import fit_single_link, fit_ward
from bigclust.methods.hierarchy.labelling import cuts_of

Method = Callable[[Rows, Sequence[int], int], list[Model]]
"""Takes the seed last. The models' inertia is measured afterwards."""


def _model(
    method: str, rows: Rows, centres: np.ndarray, n_iter: int, seed: int, **arrays: np.ndarray
) -> Model:
    assert rows.preparation
    return Model(method, centres, rows.preparation, np.nan, n_iter, {"random_state": seed}, arrays)


def _kmeans(rows: Rows, ks: Sequence[int], seed: int) -> list[Model]:
    return [
        _model("kmeans", rows, each.points, each.steps, seed)
        for each in fit(rows, ks, Settings(seed), again=0)
    ]


def _minibatch(rows: Rows, ks: Sequence[int], seed: int) -> list[Model]:
    return [
        _model("minibatch", rows, state.centres.points, state.updates, seed, masses=state.masses)
        for state in fit_minibatch(rows, ks, Schedule(seed=seed))
    ]


def _fuzzy(rows: Rows, ks: Sequence[int], seed: int, m: float = DEFAULT_M) -> list[Model]:
    return [
        replace(
            _model("fuzzy", rows, each.centres.points, each.steps, seed),
            settings={"random_state": seed, "m": m},
        )
        for each in fit_fuzzy(rows, ks, m, seed)
    ]


METHODS: dict[str, Method] = {
    "kmeans": _kmeans,
    "minibatch": _minibatch,
    "fuzzy": _fuzzy,
    "ward": fit_ward,
    "single": fit_single_link,
}
_TREES = ("ward", "single")
_OPTIONS: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "m": ("fuzzy", fuzzifier),
    "min_cluster_size": ("single", partial(whole_number, "min_cluster_size", least=1)),
}


def method_named(name: str | None, exact: bool | None = None, **options: Any) -> Method:
    """The method with its own options: `m` for fuzzy, `min_cluster_size` for single. None means not given."""
    if name is None or name not in METHODS:
        raise InputError(f"There is no method {name!r}. Choose one of {', '.join(METHODS)}.")
    checked: dict[str, Any] = {"exact": True} if exact and name in _TREES else {}
    for option, value in options.items():
        if option not in _OPTIONS:
            raise InputError(f"There is no option {option!r}. The methods' own are {' and '.join(_OPTIONS)}.")
        owner, check = _OPTIONS[option]
        if value is None:
            continue
        if owner != name:
            raise InputError(f"{option} belongs to the method {owner!r}, not to {name!r}. Leave it out.")
        checked[option] = check(value)
    return partial(METHODS[name], **checked)


def labelling_of(model: Model, dtype: np.dtype) -> Clustering:
    """How the model puts rows of this type into its clusters."""
    return labellings_of([model], dtype)[0]


def labellings_of(models: Sequence[Model], dtype: np.dtype) -> Sequence[Clustering]:
    """The same for the models of one fit, which share what work they can."""
    if models[0].method in _TREES:
        return cuts_of(models, dtype)
    if models[0].method == "fuzzy":
        return [FuzzyCentres(model.centres.astype(dtype), model.settings["m"]) for model in models]
    return [FinalCentres.at(model.centres.astype(dtype)) for model in models]
