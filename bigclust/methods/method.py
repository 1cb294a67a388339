"""What a clustering method declares. The estimators, the sweep, the plan and refits all read it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Unpack

import numpy as np

from bigclust.data.model import Model, ModelSettings
from bigclust.engine.rows import Rows
from bigclust.errors import InputError
from bigclust.kmeans.centre_sets import centre_sets
from bigclust.kmeans.centres import FinalCentres
from bigclust.kmeans.outcome import Clustering
from bigclust.methods import NAMES, method_named
from bigclust.methods.options import MethodOptions

Fit = Callable[[Rows, Sequence[int], int], list[Model]]
"""From rows, values of k and a seed to a model for each k. Their inertia is measured afterwards."""


def by_nearest_centre(models: Sequence[Model], dtype: np.dtype) -> Sequence[Clustering]:
    centres = [model.centres.astype(dtype) for model in models]
    return [shared or FinalCentres.at(own) for own, shared in zip(centres, centre_sets(centres), strict=True)]


@dataclass(frozen=True, kw_only=True)
class Method:
    """One clustering method.

    Attributes
    ----------
    name : its key in `methods.TITLES`, which is also its module's name and `Model.method`.
    fit : a `Fit` that also takes the method's own options by name.
    estimator : its scikit-learn estimator, as "module:class".
    reads : how often `fit` usually reads the rows, or None if that depends on the data.
    labellings : how the models of one fit put rows of a type into clusters, sharing what work they can.
    options : for each of its own options, a function that checks a value and returns it.
    has_exact_form : `fit` takes `exact=True`.
    chooses_k : given no values of k, `fit` returns several levels, with the one that it chose first.
    refit : for `--from`: like `fit`, but from an earlier run's model, the rows and a seed.
    levels, cut : if a model holds a tree: the values of k that it can give, and its model for one of them.
    """

    name: str
    fit: Callable[..., list[Model]]
    estimator: str
    reads: int | None
    labellings: Callable[[Sequence[Model], np.dtype], Sequence[Clustering]] = by_nearest_centre
    options: Mapping[str, Callable[[Any], object]] = field(default_factory=dict)
    has_exact_form: bool = False
    chooses_k: bool = False
    refit: Callable[[Model, Rows, int], list[Model]] | None = None
    levels: Callable[[Model], list[int]] | None = None
    cut: Callable[[Model, int], Model] | None = None

    def with_options(self, exact: bool | None = None, **options: object) -> Fit:
        """The fit with these options, checked. None means not given."""
        checked: dict[str, object] = {"exact": True} if exact and self.has_exact_form else {}
        for option, value in options.items():
            if value is None and hasattr(MethodOptions, option):
                continue
            if option not in self.options:
                raise InputError(self._refusal(option))
            checked[option] = self.options[option](value)
        return partial(self.fit, **checked)

    def _refusal(self, option: str) -> str:
        if not hasattr(MethodOptions, option):
            return f"There is no option {option!r}. Leave it out."
        owner = next(name for name in reversed(NAMES) if option in method_named(name).options)
        return f"{option} belongs to the method {owner!r}, not to {self.name!r}. Leave it out."


def new_model(
    method: str,
    rows: Rows,
    centres: np.ndarray,
    n_iter: int,
    seed: int,
    arrays: Mapping[str, np.ndarray] | None = None,
    **settings: Unpack[ModelSettings],
) -> Model:
    """A model of the rows, whose inertia is still to be measured."""
    assert rows.preparation
    settings["random_state"] = seed
    return Model(method, centres, rows.preparation, np.nan, n_iter, settings, dict(arrays or {}))


def labelling_of(model: Model, dtype: np.dtype) -> Clustering:
    """How the model puts rows of this type into its clusters."""
    return labellings_of([model], dtype)[0]


def labellings_of(models: Sequence[Model], dtype: np.dtype) -> Sequence[Clustering]:
    """The same for the models of one fit."""
    return method_named(models[0].method).labellings(models, dtype)
