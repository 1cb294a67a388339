"""Fuzzy c-means (Bezdek 1981)."""

from collections.abc import Sequence

import numpy as np

from bigclust.data.model import Model
from bigclust.engine.rows import Rows
from bigclust.kmeans.fuzzy import FuzzyCentres, fit_fuzzy, fuzzifier
from bigclust.methods.method import Method, new_model


def _fit(rows: Rows, ks: Sequence[int], seed: int, m: float | None = None) -> list[Model]:
    return [
        new_model("fuzzy", rows, each.centres.points, each.steps, seed, m=each.centres.m)
        for each in fit_fuzzy(rows, ks, m, seed)
    ]


def _labellings(models: Sequence[Model], dtype: np.dtype) -> list[FuzzyCentres]:
    return [FuzzyCentres(model.centres.astype(dtype), model.settings["m"]) for model in models]


METHOD = Method(
    name="fuzzy",
    fit=_fit,
    labellings=_labellings,
    options={"m": fuzzifier},
    reads=4,
    estimator="bigclust.estimators.fuzzy:FuzzyCMeans",
)
