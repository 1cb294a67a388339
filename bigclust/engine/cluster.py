"""Starting a cluster on this machine, or joining one."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from bigclust.data.locations import public_name
from bigclust.engine.progress import watcher
from bigclust.errors import InputError

_LEAST_MEMORY = 600 << 20


@contextmanager
def connected(
    scheduler: str | None = None, workers: int | None = None, memory: str | None = None
) -> Iterator[None]:
    """Make a Dask client the current one."""
    import distributed

    with ExitStack() as stack:
        if scheduler is None:
            cluster = _local_cluster(workers, memory, distributed.Security.temporary())
            client = distributed.Client(stack.enter_context(cluster))
        elif workers or memory:
            raise InputError(
                "--workers and --memory size a cluster on this machine. Omit them with --scheduler."
            )
        else:
            try:
                client = distributed.Client(scheduler, timeout=15)
            except (OSError, ValueError) as error:
                raise InputError(
                    f"Cannot reach a Dask scheduler at {public_name(scheduler)}: {error}. Check the address."
                ) from None
        stack.enter_context(client)
        watcher().say(f"Dashboard: {client.dashboard_link}")
        if not client.nthreads():
            watcher().say("Waiting for a worker to join the scheduler.")
            client.wait_for_workers(1)
        yield


@contextmanager
def _local_cluster(threads: int | None, memory: str | None, security: Any) -> Iterator[object]:
    """One worker with many threads, in this process.

    The kernels release the GIL, so threads lose nothing to processes, and the libraries are in
    memory once. Only this process has the TLS key, so no other user can submit work. (Dask's
    in-process transport would need no port, but it looks up a route to an outside address.)
    """
    import dask
    import distributed
    from dask.system import CPU_COUNT

    # Client and worker share the process, so pausing for memory could wait for ever. Rows plans it instead.
    hands_off = {f"distributed.worker.memory.{name}": False for name in ("target", "spill", "pause")}
    with (
        dask.config.set(hands_off | {"num_workers": threads or CPU_COUNT}),
        distributed.LocalCluster(
            n_workers=1,
            threads_per_worker=threads or CPU_COUNT,
            memory_limit=_bytes(memory) if memory else distributed.system.MEMORY_LIMIT,
            processes=False,
            protocol="tls://",
            security=security,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            silence_logs=logging.CRITICAL,
        ) as cluster,
    ):
        yield cluster


def _bytes(memory: str) -> int:
    from dask.utils import format_bytes, parse_bytes

    try:
        size = parse_bytes(memory)
    except ValueError:
        raise InputError(f"--memory is {memory!r}. Give a size such as 2GB.") from None
    if size < _LEAST_MEMORY:
        raise InputError(f"--memory is {memory}, and bigclust needs at least {format_bytes(_LEAST_MEMORY)}.")
    return size
