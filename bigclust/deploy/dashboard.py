"""The client's side of the page /bigclust: it sends a job's progress to the scheduler."""

import json
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from bigclust.data.locations import public_name
from bigclust.deploy.dashboard_page import Job
from bigclust.deploy.dashboard_server import add_page
from bigclust.engine.tracker import Tracker, repeating
from bigclust.records import plain

if TYPE_CHECKING:
    from distributed import Client

_PACE = 1.0  # seconds
_LONGEST_REASON = 2000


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
def shown_on(client: "Client", tracker: Tracker, name: str, when_done: str) -> Iterator[None]:
    job = Job(key=uuid.uuid4().hex, client=client.id, name=name, started=time.strftime("%Y-%m-%d %H:%M:%S"))

    def publish(status: str = "running", message: str = "") -> None:
        figures = replace(job, progress=tracker.status(), steps=tracker.inertias, sweep=tracker.sweep)
        with suppress(Exception):  # The page is never a reason for a job to fail.
            state = json.dumps(plain(replace(figures, status=status, message=message)))
            client.sync(client.scheduler.bigclust_job, job=state)

    link_to_page(client)
    publish()
    status, message = "stopped", "It was interrupted. The same command goes on from its checkpoints."
    try:
        with repeating(publish, _PACE):
            yield
        status, message = "finished", when_done
    except Exception as error:
        status, message = "failed", public_name(str(error) or repr(error))[:_LONGEST_REASON]
        raise
    finally:
        if client.status == "running":
            publish(status, message)
