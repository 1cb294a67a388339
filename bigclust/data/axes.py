"""Principal axes of a sample, and linear algebra that gives the same bits on any number of threads."""

import functools
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

import numpy as np
from threadpoolctl import ThreadpoolController

from bigclust.data.randomness import generator

_EXACT_COLUMNS = 256  # Beyond, subspace iteration is quicker than the whole covariance matrix.
_SPARE_AXES, _ITERATIONS = 24, 4  # Enough for the leading axes of a slowly falling spectrum.
_NEGLIGIBLE = 1e-12  # as a share of the first axis's variance: what rounding leaves


class _SharedLimit:
    """The limit is the whole process's. It lasts until the last thread that wants it has finished."""

    def __init__(self) -> None:
        self._lock, self._holders, self._undo = threading.Lock(), 0, ExitStack()

    @contextmanager
    def held(self, libraries: ThreadpoolController) -> Iterator[None]:
        with self._lock:
            self._undo.enter_context(libraries.limit(limits=1, user_api="blas"))
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._undo.close()


_LIMIT = _SharedLimit()


def serial_blas(with_scipy: bool = False) -> AbstractContextManager[None]:
    """BLAS may round differently for each number of threads. `scipy.linalg` has a BLAS of its own."""
    return _LIMIT.held(_libraries(with_scipy))


@functools.cache
def _libraries(with_scipy: bool) -> ThreadpoolController:
    if with_scipy:
        import scipy.linalg  # noqa: F401 (a controller knows only the libraries that are loaded)
    return ThreadpoolController()


def principal_axes(centred: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to `count` variances, falling, and their axes as columns. Axes without variance are left out.

    Those of wide rows are approximate (Halko, Martinsson and Tropp 2011).
    """
    basis = np.eye(min(centred.shape[1], _EXACT_COLUMNS))
    if centred.shape[1] > _EXACT_COLUMNS:
        basis = generator(0, "principal axes").normal(size=(centred.shape[1], count + _SPARE_AXES))
        for _ in range(_ITERATIONS):
            basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    along = centred @ basis
    variances, turns = np.linalg.eigh(along.T @ along / len(along))
    kept = np.flatnonzero(variances > _NEGLIGIBLE * variances[-1])[::-1][:count]
    return variances[kept], basis @ turns[:, kept]
