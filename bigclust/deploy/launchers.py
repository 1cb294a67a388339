"""The clusters that bigclust starts. A launcher's fields are the settings of its cluster file.

Each has its scheduler in this process, so that the workers end with it however it dies. Each makes
new keys for mutual TLS, and keeps the dashboards, which are plain HTTP, on loopback.
"""

import json
import logging
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Protocol

import dask
import distributed
from dask.utils import format_bytes, parse_bytes

from bigclust.data.locations import not_installed
from bigclust.deploy.keys import new_keys, new_keys_in
from bigclust.engine.memory import own_limit, threads_within, use_one_malloc_arena
from bigclust.engine.progress import Watcher, watched_by, watcher
from bigclust.errors import InputError

_LOOPBACK = "127.0.0.1:0"
_LEAST_MEMORY = 600 << 20
_PATIENCE = 120  # seconds for a worker to start


class Launcher(Protocol):
    def started(self) -> AbstractContextManager[Any]:
        """A Dask cluster, which ends with the block."""


@dataclass(frozen=True, kw_only=True)
class Local:
    """One worker with many threads, in this process.

    The kernels release the GIL, so threads lose nothing to processes, and the libraries are in
    memory once. (Dask's in-process transport would need no port, but it looks up a route to an
    outside address.)
    """

    workers: int | None = None
    memory: str | None = None

    @contextmanager
    def started(self) -> Iterator[Any]:
        limit = _bytes(self.memory) if self.memory else min(own_limit(), distributed.system.MEMORY_LIMIT)
        threads = self.workers or threads_within(limit)
        if self.memory:  # Many threads may then wait for each other, so this is only for a stated limit.
            use_one_malloc_arena()
        # Client and worker share the process, so pausing for memory could wait for ever. Rows plans it.
        hands_off = {f"distributed.worker.memory.{name}": False for name in ("target", "spill", "pause")}
        with (
            dask.config.set(hands_off | {"num_workers": threads}),
            _scheduler(
                "127.0.0.1", n_workers=1, threads_per_worker=threads, memory_limit=limit, processes=False
            ) as cluster,
        ):
            yield cluster


@dataclass(frozen=True, kw_only=True)
class Ssh:
    """A worker on each host, through the `ssh` command. Dask's own launcher would show the key in `ps`."""

    address: str
    hosts: list[str]
    python: str = sys.executable
    threads: int | None = None
    memory: str | None = None
    ssh_options: list[str] = field(default_factory=list)

    @contextmanager
    def started(self) -> Iterator[Any]:
        _require("ssh")
        limit = _bytes(self.memory) if self.memory else "auto"
        with ExitStack() as stack:
            cluster = stack.enter_context(_scheduler(self.address, n_workers=0))
            keys = cluster.security.get_tls_config_for_role("worker")
            sessions = {}
            for number, host in enumerate(map(str, self.hosts)):
                orders = {"scheduler": cluster.scheduler_address, "name": f"{host}-{number}", "tls": keys}
                orders |= {"threads": self.threads, "memory": limit}
                sessions[orders["name"]] = host, *stack.enter_context(self._session(host, orders))
            deadline = time.monotonic() + _PATIENCE
            while late := sessions.keys() - {
                worker.name for worker in list(cluster.scheduler.workers.values())
            }:
                for host, process, log in (sessions[name] for name in sorted(late)):
                    if process.poll() is not None or time.monotonic() > deadline:
                        log.seek(0)
                        said = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                        raise InputError(
                            f"No worker started on {host}: {said} Check that ssh needs no password there, "
                            f"that {self.python} has bigclust, and that the host reaches {self.address}."
                        )
                time.sleep(0.1)
            yield cluster

    @contextmanager
    def _session(self, host: str, orders: object) -> Iterator[tuple[Any, IO[bytes]]]:
        remote = f"{shlex.quote(self.python)} -m bigclust.deploy.ssh_worker"
        command = ["ssh", "-T", "-o", "BatchMode=yes", *map(str, self.ssh_options), "--", host, remote]
        with tempfile.TemporaryFile("a+b") as log:
            process = subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, stdout=log, stderr=log)
            assert process.stdin
            try:
                with suppress(BrokenPipeError):  # ssh has ended, and its log says why.
                    process.stdin.write(json.dumps(orders).encode() + b"\n")
                yield process, log
            finally:
                process.stdin.close()
                process.terminate()
                process.wait()


@dataclass(frozen=True, kw_only=True)
class Slurm:
    """One worker in each job, through dask-jobqueue. Work starts with the first job that runs."""

    jobs: int
    cores: int
    memory: str
    walltime: str
    partition: str | None = None
    account: str | None = None
    address: str | None = None
    interface: str | None = None
    python: str = sys.executable
    shared_folder: str = "~/.cache/bigclust"
    setup: list[str] = field(default_factory=list)
    sbatch_options: list[str] = field(default_factory=list)

    @contextmanager
    def started(self) -> Iterator[Any]:
        try:
            from dask_jobqueue import SLURMCluster
        except ImportError:
            raise not_installed("A SLURM cluster", "dask-jobqueue") from None
        _require("sbatch")
        _bytes(self.memory)
        shared = Path(self.shared_folder).expanduser().absolute()
        (shared / "logs").mkdir(parents=True, exist_ok=True)
        listening = {"host": self.address, "interface": None} if self.address else {}
        with (
            new_keys_in(shared) as security,
            SLURMCluster(
                job_name="bigclust",
                cores=self.cores,
                processes=1,
                memory=self.memory,
                walltime=self.walltime,
                queue=self.partition,
                account=self.account,
                interface=self.interface,
                python=self.python,
                job_script_prologue=self.setup,
                job_extra_directives=self.sbatch_options,
                log_directory=str(shared / "logs"),
                worker_extra_args=["--dashboard-address", _LOOPBACK],
                death_timeout=60,
                protocol="tls://",
                security=security,
                scheduler_options={"dashboard_address": _LOOPBACK, **listening},
                silence_logs="critical",
            ) as cluster,
        ):
            # Dask only logs a refusal, and then waits for the job for ever.
            trial = subprocess.run(
                ["sbatch", "--test-only"], input=cluster.job_script(), text=True, capture_output=True
            )
            if trial.returncode:
                raise InputError(
                    f"SLURM refuses the worker job: {trial.stderr.strip()}. Correct the cluster file."
                )
            watcher().say(f"Submitting {self.jobs} worker jobs. Their logs go to {shared / 'logs'}.")
            cluster.scale(jobs=self.jobs)
            cluster.adapt(minimum_jobs=self.jobs, maximum_jobs=self.jobs)  # Replaces a job that ends early.
            yield cluster


@contextmanager
def _scheduler(host: str, **workers: Any) -> Iterator[Any]:
    try:
        with watched_by(Watcher()):  # A worker in this process inherits it, and must not draw bars.
            cluster = distributed.LocalCluster(
                protocol="tls://",
                security=new_keys(),
                host=host,
                dashboard_address=_LOOPBACK,
                worker_dashboard_address=_LOOPBACK,
                silence_logs=logging.CRITICAL,
                **workers,
            )
    except RuntimeError as error:
        raise InputError(
            f"Cannot start a scheduler at {host}: {error}. Give an address of this machine."
        ) from None
    with cluster:
        yield cluster


def _require(program: str) -> None:
    if not shutil.which(program):
        raise InputError(f"This kind of cluster needs the command {program}, which is not on the PATH.")


def _bytes(memory: str) -> int:
    try:
        size = parse_bytes(memory)
    except ValueError:
        raise InputError(f"The memory is given as {memory!r}. Give a size such as 2GB.") from None
    if size < _LEAST_MEMORY:
        raise InputError(
            f"The memory is given as {memory}, and bigclust needs at least {format_bytes(_LEAST_MEMORY)}."
        )
    return size
