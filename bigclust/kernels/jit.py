"""The one place where Numba's options are set."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba

from bigclust.kernels.cache import KernelCache

# Serial and free of the GIL, because Dask supplies the threads. No fastmath: kernels must see NaN.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, and keep the machine code on disk."""
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # No cache folder is writable.
        compiled._cache = KernelCache(function)
    return compiled


def inlined(function: Callable[..., Any]) -> Any:
    """A step of a kernel, which LLVM must inline so that its vectors stay in registers.

    It may not allocate: reference counting is off, as that would cost more than the step itself.
    """
    options: dict[str, Any] = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True, "_nrt": False}
    return numba.njit(**options)(function)
