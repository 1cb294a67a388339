"""The scheduler's side of the page /bigclust.

Changes are pushed to the browser as server-sent events. So it has a job's last state even when the
scheduler ends with that job.
"""

import asyncio
import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tornado.iostream import StreamClosedError
from tornado.web import RequestHandler

from bigclust.deploy.dashboard_page import Job, render, render_jobs
from bigclust.records import parse

_MOST_ENDED_JOBS = 20
_PACE = 2.0  # seconds; workers and clients come and go without a word


class _Page:
    def __init__(self, scheduler: Any) -> None:
        self.scheduler = scheduler
        self.jobs: dict[str, Job] = {}
        self.streams: set[_Events] = set()

    def now(self) -> tuple[list[Job], int]:
        """The jobs, the latest first, and the number of workers."""
        workers = len(self.scheduler.workers)
        return [self._as_seen(job, workers) for job in reversed(self.jobs.values())], workers

    async def receive(self, job: str) -> None:
        """Take a job's state, as JSON, and pass it on to the open pages."""
        state = parse(Job, json.loads(job))
        self.jobs[state.key] = state
        for old in [each for each in self.now()[0] if each.has_ended][_MOST_ENDED_JOBS:]:
            del self.jobs[old.key]
        await asyncio.gather(*(stream.send() for stream in list(self.streams)))

    def _as_seen(self, job: Job, workers: int) -> Job:
        if job.status == "running" and job.client not in self.scheduler.clients:
            return replace(job, status="stopped", message="Its command has ended without a word.")
        if job.status == "running" and not workers:
            return replace(job, status="waiting for a worker")
        return job


class _Html(RequestHandler):
    def initialize(self, page: _Page) -> None:
        self.page = page

    def get(self) -> None:
        self.write(render(*self.page.now()))


class _Events(RequestHandler):
    def initialize(self, page: _Page) -> None:
        self.page, self.sent = page, ""

    async def get(self) -> None:
        self.set_header("Content-Type", "text/event-stream")
        self.set_header("X-Accel-Buffering", "no")  # for nginx
        self.page.streams.add(self)
        while self in self.page.streams:
            await self.send()
            await asyncio.sleep(_PACE)

    async def send(self) -> None:
        if (html := render_jobs(*self.page.now())) != self.sent:
            self.sent = html
            self.write(f"data: {json.dumps(html)}\n\n")
            with suppress(StreamClosedError, TimeoutError):  # No job waits for a browser.
                await asyncio.wait_for(asyncio.shield(self.flush()), _PACE)

    def on_connection_close(self) -> None:
        self.page.streams.discard(self)


def add_page(dask_scheduler: Any) -> str:
    """Returns the scheduler's `--dashboard-prefix`, as "/name" or ""."""
    site = dask_scheduler.http_application
    prefix = next((each.prefix for each in site.applications if hasattr(each, "prefix")), "")
    if "bigclust_job" not in dask_scheduler.handlers:
        page = _Page(dask_scheduler)
        dask_scheduler.handlers["bigclust_job"] = page.receive
        routes = [(f"{prefix}/bigclust", _Html), (f"{prefix}/bigclust/events", _Events)]
        site.add_handlers(".*$", [(path, handler, {"page": page}) for path, handler in routes])
    return prefix
