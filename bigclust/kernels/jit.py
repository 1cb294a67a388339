"""The one place where Numba's options are set."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from bigclust.kernels.cache import KernelCache

# Serial and free of the GIL, because Dask supplies the threads. No fastmath: kernels must see NaN.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, and keep the machine code on disk."""
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # No cache folder is writable.
        compiled._cache = KernelCache(function)
    return compiled


class _StepLibrary(JITCodeLibrary):
    """Keeps a step as plain IR for its callers.

    Numba would optimise every step and make machine code of it, and again within each step that calls it.
    That took a third of the compiling. These are Numba's internals, so pyproject.toml limits its version.
    """

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for module, linkage in (
            (self._shared_module, "linkonce_odr"),
            (self._final_module, "available_externally"),
        ):
            for function in module.functions:
                if not function.is_declaration and function.linkage.name in ("external", "linkonce_odr"):
                    function.linkage = linkage


class _StepCompiler(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = _StepLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A step of a kernel, which LLVM must inline so that its vectors stay in registers.

    It may not allocate: reference counting is off, as that would cost more than the step itself.
    """
    options: dict[str, Any] = _OPTIONS | {"forceinline": True, "no_cpython_wrapper": True, "_nrt": False}
    return numba.njit(pipeline_class=_StepCompiler, **options)(function)
