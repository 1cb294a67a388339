"""The client's side of the page /bigclust: it notes a job's progress, and sends it to the scheduler."""

import json
import threading
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from bigclust.data.locations import public_name
from bigclust.deploy.dashboard_page import Job
from bigclust.deploy.dashboard_server import add_page
from bigclust.engine.progress import Watcher, watched_by, watcher
from bigclust.records import plain

if TYPE_CHECKING:
    from distributed import Client

_PACE = 1.0  # seconds
_MOST_STEPS = 1000
_LONGEST_REASON = 2000


class _Board(Watcher):
    """Notes what it is told, and passes it on."""

    def __init__(self, behind: Watcher, job: Job) -> None:
        self.behind, self.job = behind, job
        self._began, self._rows, self._coming = time.monotonic(), 0, ("", 0)

    def reading(self, stage: str, rows: int) -> None:
        self._coming = stage, rows
        self.behind.reading(stage, rows)

    def counted(self, stage: str, rows: int) -> None:
        if stage != self.job.stage:  # These first rows took an unknown time.
            self._began, self._rows = time.monotonic(), rows
        pace = (rows - self._rows) / self._elapsed()
        self.job = replace(self.job, stage=stage, fraction=None, rows_per_second=pace, seconds_left=None)
        self.behind.counted(stage, rows)

    def advance(self, stage: str, fraction: float) -> None:
        if stage != self.job.stage or fraction == 0:
            self._began, self._rows = time.monotonic(), self._coming[1] if self._coming[0] == stage else 0
        pace = fraction / self._elapsed()
        left = (1 - fraction) / pace if pace else None
        self.job = replace(
            self.job, stage=stage, fraction=fraction, rows_per_second=self._rows * pace, seconds_left=left
        )
        self.behind.advance(stage, fraction)

    def _elapsed(self) -> float:
        return max(time.monotonic() - self._began, 1e-3)

    def stepped(self, k: int, inertia: float) -> None:
        if self._coming[0] == self.job.stage:  # Otherwise the step was over a sample, in this process.
            sums = [*self.job.steps.get(str(k), ()), float(inertia)][-_MOST_STEPS:]
            self.job = replace(self.job, steps={**self.job.steps, str(k): sums})
        self.behind.stepped(k, inertia)

    def scored(self, sweep_lines: Sequence[Mapping[str, Any]]) -> None:
        self.job = replace(self.job, sweep=sweep_lines)
        self.behind.scored(sweep_lines)

    def say(self, message: str) -> None:
        self.behind.say(message)


def link_to_page(client: "Client") -> str:
    """The page's address, which works from now on."""
    prefix = ""
    with suppress(Exception):  # The scheduler lacks this bigclust, which the job's checks will say.
        prefix = client.run_on_scheduler(add_page)
    if client.cluster is None:
        root = client.dashboard_link.removesuffix("/status").removesuffix(prefix)
    else:  # Dask's link has the scheduler's address, at which a cluster of ours serves no dashboard.
        root = f"http://127.0.0.1:{client.scheduler_info()['services']['dashboard']}"
    return f"{root}{prefix}/bigclust"


@contextmanager
def shown_on(client: "Client", name: str, when_done: str) -> Iterator[None]:
    job = Job(key=uuid.uuid4().hex, client=client.id, name=name, started=time.strftime("%Y-%m-%d %H:%M:%S"))
    board, ended = _Board(watcher(), job), threading.Event()

    def publish(**changes: Any) -> None:
        with suppress(Exception):  # The page is never a reason for a job to fail.
            client.sync(client.scheduler.bigclust_job, job=json.dumps(plain(replace(board.job, **changes))))

    def keep_publishing() -> None:
        while not ended.wait(_PACE):
            publish()

    link_to_page(client)
    publish()
    publishing = threading.Thread(target=keep_publishing, daemon=True)
    publishing.start()
    status, message = "stopped", "It was interrupted. The same command goes on from its checkpoints."
    try:
        with watched_by(board):
            yield
        status, message = "finished", when_done
    except Exception as error:
        status, message = "failed", public_name(str(error) or repr(error))[:_LONGEST_REASON]
        raise
    finally:
        ended.set()
        publishing.join(5)
        if client.status == "running":
            publish(status=status, message=message)
