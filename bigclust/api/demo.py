"""A generated defect database, for trying bigclust without data."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from bigclust.api.options import DemoOptions
from bigclust.api.run import run
from bigclust.options import takes

_ROWS_PER_CHUNK, _COLUMNS = 50_000, 24
_SHARES = (0.34, 0.24, 0.17, 0.11, 0.08, 0.04, 0.02)
_KINDS = np.array(["stain", "scale", "scratch", "pit", "dent", "inclusion", "crack"])
_LABELLED_ROWS = 500


def generated_defects(n_rows: int, seed: int = 0) -> Any:
    """A Dask array of seven kinds of defect, from common to rare. It is made as it is read."""
    return _lazily(n_rows, partial(_features, seed), np.empty((0, _COLUMNS), "f4"))


def _lazily(n_rows: int, chunk: Callable[[np.ndarray], np.ndarray], like: np.ndarray) -> Any:
    import dask.array

    numbers = dask.array.arange(n_rows, chunks=_ROWS_PER_CHUNK)
    chunks, axes = (numbers.chunks[0], *like.shape[1:]), list(range(1, like.ndim))
    return numbers.map_blocks(chunk, new_axis=axes, chunks=chunks, meta=like)


def _draw(seed: int, numbers: np.ndarray) -> tuple[np.ndarray, np.random.Generator]:
    random = np.random.default_rng((7, 1 + seed, int(numbers[0])))
    return random.choice(len(_SHARES), len(numbers), p=_SHARES), random


def _features(seed: int, numbers: np.ndarray) -> np.ndarray:
    kinds, shape = np.random.default_rng(7), (len(_SHARES), _COLUMNS)
    means, spreads = kinds.normal(0, 1.8, shape), kinds.uniform(0.6, 1.3, shape)
    which, random = _draw(seed, numbers)
    return (means[which] + spreads[which] * random.standard_normal((len(numbers), _COLUMNS))).astype("f4")


def _truth(seed: int, numbers: np.ndarray) -> np.ndarray:
    """Only the first rows have a class."""
    classes = np.full(len(numbers), "", object)
    if numbers[0] == 0:
        classes[:_LABELLED_ROWS] = _KINDS[_draw(seed, numbers)[0][:_LABELLED_ROWS]].tolist()
    return classes


@takes(DemoOptions)
def demo(options: DemoOptions) -> Any:
    """The main job on a generated database of `rows` defects. Returns the run's summary."""
    out, rows, seed, overwrite = options.out, options.rows, options.seed, options.overwrite
    values, truth = generated_defects(rows, seed), _lazily(rows, partial(_truth, seed), np.empty(0, object))
    serious = ("inclusion", "dent")
    return run(values, out, range(2, 13), truth=truth, serious=serious, seed=seed, overwrite=overwrite)
