"""The page /bigclust of a scheduler's dashboard. The client leaves its state in the scheduler's metadata."""

import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from bigclust.engine.progress import Watcher, watched_by, watcher
from bigclust.records import plain

if TYPE_CHECKING:
    from distributed import Client

_PACE = 1.0  # seconds
_MOST_STEPS = 1000
_MOST_ENDED_JOBS = 3


class _Board(Watcher):
    """Notes what it is told, and passes it on."""

    def __init__(self, behind: Watcher) -> None:
        self.behind, self.started = behind, time.strftime("%Y-%m-%d %H:%M:%S")
        self.stage, self.fraction, self.began, self.latest = "starting", 0.0, time.monotonic(), 0.0
        self.rows, self.coming = 0, ("", 0)
        self.steps: dict[int, list[float]] = {}
        self.sweep: Sequence[Mapping[str, Any]] = []

    def reading(self, stage: str, rows: int) -> None:
        self.coming = stage, rows
        self.behind.reading(stage, rows)

    def counted(self, stage: str, rows: int) -> None:
        self.stage = stage
        self.behind.counted(stage, rows)

    def advance(self, stage: str, fraction: float) -> None:
        if stage != self.stage or fraction == 0:
            self.stage, self.began = stage, time.monotonic()
            self.rows = self.coming[1] if self.coming[0] == stage else 0
        self.fraction, self.latest = fraction, time.monotonic()
        self.behind.advance(stage, fraction)

    def stepped(self, k: int, inertia: float) -> None:
        if self.coming[0] == self.stage:  # Otherwise the step was over a sample, in this process.
            self.steps = self.steps | {k: [*self.steps.get(k, ()), inertia][-_MOST_STEPS:]}
        self.behind.stepped(k, inertia)

    def scored(self, sweep_lines: Sequence[Mapping[str, Any]]) -> None:
        self.sweep = sweep_lines
        self.behind.scored(sweep_lines)

    def say(self, message: str) -> None:
        self.behind.say(message)

    def state(self, status: str) -> dict[str, Any]:
        pace = self.fraction / max(self.latest - self.began, 1e-3)
        return plain(
            {
                "status": status,
                "started": self.started,
                "stage": self.stage,
                "fraction": self.fraction,
                "rows_per_second": self.rows * pace or None,
                "seconds_left": (1 - self.fraction) / pace if pace else None,
                "steps": self.steps,
                "sweep": self.sweep,
            }
        )


@contextmanager
def shown_on(client: "Client | None") -> Iterator[None]:
    if client is None:
        yield
        return
    board, ended, status = _Board(watcher()), threading.Event(), "stopped"

    def publish(status: str) -> None:
        with suppress(Exception):  # The page is never a reason for a job to fail.
            client.set_metadata(["bigclust", client.id], board.state(status))

    def keep_publishing() -> None:
        while not ended.wait(_PACE):
            publish("running")

    client.run_on_scheduler(_make_room)
    publish("running")
    publishing = threading.Thread(target=keep_publishing, daemon=True)
    publishing.start()
    try:
        with watched_by(board):
            yield
        status = "finished"
    finally:
        ended.set()
        publishing.join(5)
        if client.status == "running":
            publish(status)


def _make_room(dask_scheduler: Any) -> None:
    jobs = dask_scheduler.get_metadata(["bigclust"], None)
    if jobs is None:
        _add_page(dask_scheduler)
        jobs = {}
    gone = [name for name in jobs if name not in dask_scheduler.clients][:-_MOST_ENDED_JOBS]
    dask_scheduler.set_metadata(["bigclust"], {name: job for name, job in jobs.items() if name not in gone})


def _add_page(scheduler: Any) -> None:
    from tornado.web import RequestHandler

    class Page(RequestHandler):
        def get(self) -> None:
            from bigclust.deploy.dashboard_page import render

            jobs = [
                job | {"status": "stopped"}
                if job["status"] == "running" and name not in scheduler.clients
                else job
                for name, job in scheduler.get_metadata(["bigclust"], {}).items()
            ]
            self.write(
                render(sorted(jobs, key=lambda job: job["started"], reverse=True), len(scheduler.workers))
            )

    scheduler.http_application.add_handlers(".*$", [("/bigclust", Page)])
