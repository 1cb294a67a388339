"""Compiled kernels on disk.

Numba's own cache follows only the file of the kernel, and not those of its steps. It also numbers its files
through an index without a lock, so two processes can give one name to code for different CPUs. Here a file
is named by a digest of everything that its code depends on, and there is no index.
"""

import functools
import hashlib
import inspect
import pickle
import re
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

_IMPORT = re.compile(rb"^from (\w[\w.]*) import (\([^)]*|.*)", re.MULTILINE)
_COMPILED = re.compile(rb"numba|kernels\.jit")


class KernelCache(FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        module = Path(inspect.getfile(function))
        root = module.parents[function.__module__.count(".") + (module.stem == "__init__")]
        name = f"{module.stem}.{function.__name__}.{sys.implementation.cache_tag}"
        self._cache_file = _Files(Path(self.cache_path), name, _source_digest(module, root))

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own first imports the whole compiler, though finished code needs only the runtime."""
        rtsys.initialize(context)
        return self._load_overload(signature, context)


class _Files:
    """What Numba asks of its index. Its `key` has the types of the arguments, the CPU and its features."""

    def __init__(self, folder: Path, name: str, source: str) -> None:
        self.folder, self.name, self.source = folder, name, source

    def _path(self, key: Any) -> Path:
        variant = _digest(repr((key, numba.__version__, llvmlite.__version__)).encode())
        return self.folder / f"{self.name}.{self.source}.{variant}.nbc"

    def load(self, key: Any) -> Any:
        try:
            return pickle.loads(self._path(key).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None

    def save(self, key: Any, code: Any) -> None:
        partial = self.folder / f"{uuid.uuid4().hex}.partial"
        with suppress(OSError):  # On a full disk the kernel still runs.
            try:
                partial.write_bytes(dumps(code))
                partial.replace(self._path(key))
            finally:
                partial.unlink(missing_ok=True)
            self.flush(keeping=self.source)

    def flush(self, keeping: str | None = None) -> None:
        for file in self.folder.glob(f"{self.name}.*.nbc"):
            if file.name.split(".")[-3] != keeping:
                file.unlink(missing_ok=True)


@functools.cache
def _source_digest(module: Path, root: Path) -> str:
    """Of the module and what it imports from its own package, and so on through any compiled code."""
    sources, waiting = {}, [module]
    while waiting:
        if (file := waiting.pop()) not in sources and file != Path(__file__):
            sources[file], imports = _source_and_imports(file, root)
            waiting += imports
    return _digest(b"\0".join(sorted(sources.values())))


@functools.cache
def _source_and_imports(file: Path, root: Path) -> tuple[bytes, list[Path]]:
    source, own_package, found = file.read_bytes(), file.relative_to(root).parts[0], []
    for origin, names in _IMPORT.findall(source) if _COMPILED.search(source) else ():
        parts = origin.decode().split(".")
        if parts[0] == own_package:
            place = root.joinpath(*parts)
            found.append(place.with_suffix(".py"))
            if place.is_dir():
                found += [place / f"{name}.py" for name in re.findall(r"\w+", names.decode())]
    return source, [each for each in found if each.is_file()]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:20]
