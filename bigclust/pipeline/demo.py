"""A generated defect database, for trying bigclust without data."""

import os
from typing import Any

import numpy as np

from bigclust.pipeline.run import run

_ROWS_PER_CHUNK, _COLUMNS = 50_000, 24
_SHARES = (0.34, 0.24, 0.17, 0.11, 0.08, 0.04, 0.02)


def generated_defects(n_rows: int) -> Any:
    """A Dask array of seven kinds of defect, from common to rare. It is made as it is read."""
    import dask.array

    numbers = dask.array.arange(n_rows, chunks=_ROWS_PER_CHUNK)
    return numbers.map_blocks(
        _chunk, new_axis=1, chunks=(numbers.chunks[0], _COLUMNS), meta=np.empty((0, 0), "f4")
    )


def _chunk(numbers: np.ndarray) -> np.ndarray:
    kinds, random = np.random.default_rng(7), np.random.default_rng((7, 1, int(numbers[0])))
    means, spreads = (
        kinds.normal(0, 1.8, (len(_SHARES), _COLUMNS)),
        kinds.uniform(0.6, 1.3, (len(_SHARES), _COLUMNS)),
    )
    which = random.choice(len(_SHARES), len(numbers), p=_SHARES)
    return (means[which] + spreads[which] * random.standard_normal((len(numbers), _COLUMNS))).astype("f4")


def demo(out: str | os.PathLike[str], rows: int = 200_000, **options: Any) -> dict[str, Any]:
    return run(generated_defects(rows), out, range(2, 13), **options)
