"""Making sure that every worker has the client's versions, and reaches the data and the output.

Dask only warns about versions, Zarr reads a path that a worker cannot see as fill values, and a
worker that lacks the shared folder would write its rows to a disk of its own.
"""

import asyncio
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from bigclust.data.locations import public_name
from bigclust.data.source import Source, Stored
from bigclust.errors import InputError

if TYPE_CHECKING:
    from distributed import Client

T = TypeVar("T")
PROBE = ".probe-"
_PACKAGES = ("bigclust", "numpy", "numba", "scipy", "dask", "distributed", "zarr")
_REMEDY = (
    "Put it where all workers reach it by the same path. `score`, `search` and `compare` first copy a table "
    "to a temporary folder: set TMPDIR to a shared one, or pass a store from `bigclust ingest`."
)


def in_one_process(client: "Client") -> bool:
    return getattr(client.cluster, "processes", True) is False


class _Checks:
    def __init__(self, client: "Client") -> None:
        self.client = client
        self.demands: list[Callable[[], object]] = []
        self.passed: set[str] = set()

    def run(self) -> None:
        new = sorted(set(self.client.nthreads()) - self.passed)
        answers = self._ask(new, _reporter_of_versions())
        for worker, theirs in answers.items():
            _compare(f"The worker {worker}", theirs)
        faults = self._ask(list(answers), partial(_first_fault, self.demands))
        for worker, fault in faults.items():
            if fault:
                raise InputError(f"The worker {worker} {fault}")
        self.passed.update(faults)

    def _ask(self, workers: list[str], function: Callable[[], T]) -> dict[str, T]:
        """A worker that does not answer is about to be dropped by the scheduler, or is asked again later."""
        answers = self.client.run(function, workers=workers, on_error="return") if workers else {}
        for worker, answer in answers.items():
            if isinstance(answer, Exception) and not isinstance(answer, OSError):
                raise InputError(f"The worker {worker} cannot run bigclust: {answer!r}. Install it anew.")
        return {worker: answer for worker, answer in answers.items() if not isinstance(answer, OSError)}


_current: ContextVar[_Checks | None] = ContextVar("worker checks", default=None)


@contextmanager
def checking(client: "Client | None") -> Iterator[None]:
    """Check the versions now. Workers that join later are checked before their work is accepted."""
    checks = None if client is None or in_one_process(client) else _Checks(client)
    token = _current.set(checks)
    try:
        if checks:
            _compare("The scheduler", checks.client.run_on_scheduler(_reporter_of_versions()))
            checks.run()
        yield
    finally:
        _current.reset(token)


def check_newcomers() -> None:
    if checks := _current.get():
        checks.run()


def _demand(demand: Callable[[], object]) -> None:
    if checks := _current.get():
        checks.demands.append(demand)
        checks.passed.clear()
        checks.run()


def require_output(folder: str, marker: str) -> None:
    """The file `marker`, which the client has made in the folder, tells it from others of its name."""
    _demand(partial(_write_probe, folder, marker))


def require_data(sources: Iterable[Source]) -> None:
    stored = [source for source in sources if isinstance(source, Stored)]
    try:
        _demand(partial(_read_probe, stored))
    except InputError:
        for source in stored:
            source.read(0, 1)  # If this fails too, the data is at fault and not the worker.
        raise


def _reporter_of_versions() -> Callable[[], dict[str, str]]:
    packages = _PACKAGES

    def versions() -> dict[str, str]:  # Nested, so that it travels whole to where bigclust is missing.
        import importlib.metadata
        import sys

        found = {"python": f"{sys.version_info.major}.{sys.version_info.minor}"}
        for name in packages:
            found[name] = next((each.version for each in importlib.metadata.distributions(name=name)), "none")
        return found

    return versions


def _compare(who: str, theirs: dict[str, str]) -> None:
    ours = _reporter_of_versions()()
    if odd := [f"{name} {theirs[name]} (here {ours[name]})" for name in ours if theirs[name] != ours[name]]:
        raise InputError(f"{who} has {', '.join(odd)}. Install the same versions everywhere.")


async def _first_fault(demands: list[Callable[[], object]]) -> object:
    for demand in demands:
        if fault := await asyncio.to_thread(demand):  # A slow store must not stop the worker's heartbeat.
            return public_name(str(fault))
    return None


def _write_probe(folder: str, marker: str) -> str | None:
    import fsspec

    try:
        files, path = fsspec.url_to_fs(folder)
        files.invalidate_cache()
        files.info(f"{path}/{marker}")
        files.pipe_file(probe := f"{path}/{PROBE}{uuid.uuid4().hex}", b"")
        files.rm_file(probe)
    except Exception as error:
        return (
            f"cannot write to the output {folder} ({type(error).__name__}: {error}). Choose a folder or URL "
            "that all workers reach by the same path, and give them its credentials."
        )
    return None


def _read_probe(sources: list[Stored]) -> str | None:
    for source in sources:
        try:
            store = getattr(getattr(getattr(source, "whole", source), "array", None), "store", None)
            if root := getattr(store, "root", None):
                root.stat()  # Where absent chunks are allowed, reading would not tell.
            source.read(0, 1)
        except Exception as error:
            return f"cannot read the data ({type(error).__name__}: {error}). {_REMEDY}"
    return None
