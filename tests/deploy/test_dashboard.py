"""The page, on a scheduler in this process, on loopback."""

import http.client
import json
import re
import time
import urllib.parse
from contextlib import closing, suppress
from functools import partial

import distributed
import pytest
from oracles import blobs

import bigclust
from bigclust import InputError
from bigclust.deploy import dashboard
from bigclust.deploy.connect import connected
from bigclust.deploy.dashboard_page import Job, render
from bigclust.engine.progress import Stage, Watcher, watched_by, watcher
from bigclust.engine.tracker import Status
from bigclust.runs.job import supervised


def opened(link):
    parts = urllib.parse.urlsplit(link)
    assert parts.hostname == "127.0.0.1"
    connection = http.client.HTTPConnection(parts.netloc, timeout=30)
    connection.request("GET", parts.path)
    return connection


def fetched(link):
    with closing(opened(link)) as connection:
        response = connection.getresponse()
        assert response.status == 200
        return response.read().decode()


def statuses(page):
    return re.findall(r'>([^<>]*): <span class="status">([^<]*)', page)


def test_the_page_keeps_text_as_text_and_shows_odd_numbers():
    def score(value, kind):
        return {"value": value, "low": value, "high": value, "kind": kind, "note": ""}

    indices = {"a": score(None, "undefined"), "b": score(None, "exact"), "c": score(0.00012, "estimate")}
    texts = dict.fromkeys(["key", "client", "name", "started", "message"], "<img>")
    sweep, steps = [{"k": 2, "inertia": 3.0, "indices": indices}], {"2": [float("nan"), 3.0]}
    progress = Status(stage="<img>", number=2, stages=6, seconds_left=600, rows_per_second=1e6)
    page = render([Job(**texts, progress=progress, steps=steps, sweep=sweep)], 2)
    assert "<img>" not in page
    for text in (
        "&lt;img&gt;",
        "1,000,000",
        "2 of 6",
        "10 minutes",
        ">undefined",
        ">inf",
        ">0.00012 ",
        "<polyline",
    ):
        assert text in page


@pytest.mark.slow
def test_the_link_works_at_once_under_a_prefix_and_every_job_tells_its_end(monkeypatch):
    monkeypatch.setattr(dashboard, "_PACE", 0.02)
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}
    with (
        distributed.LocalCluster(
            n_workers=0, processes=False, scheduler_kwargs={"http_prefix": "mill"}, **local
        ) as cluster,
        distributed.Client(cluster.scheduler_address) as client,
    ):
        link = dashboard.link_to_page(client)
        assert link.endswith("/mill/bigclust")
        assert "Waiting for a worker" in fetched(link)
        with supervised("first", "See first/report.html."):
            for rows in (1000, 2000):
                watcher().counted("reading rows", rows)
            time.sleep(0.3)
            assert statuses(page := fetched(link)) == [("first", "waiting for a worker")]
            assert '"rate">-<' in page
        with suppress(InputError), supervised("second"):
            raise InputError("s3://me:secret@bucket/a changed")
        with suppress(KeyboardInterrupt), supervised("third"):
            raise KeyboardInterrupt
        page = fetched(link)
    assert statuses(page) == [("third", "stopped"), ("second", "failed"), ("first", "finished")]
    assert "s3://bucket/a changed" in page
    assert "See first/report.html." in page


@pytest.mark.slow
def test_an_open_page_gets_the_end_of_a_job_before_its_cluster_goes():
    with connected(workers=1) as client:
        connection = opened(f"{dashboard.link_to_page(client)}/events")
        events = connection.getresponse()
        with suppress(InputError), supervised("out"):
            raise InputError("The data changed.")
    last = ""
    with closing(connection), suppress(http.client.IncompleteRead):
        while "failed" not in last and (line := events.readline()):
            last = json.loads(line[6:]) if line.startswith(b"data: ") else last
    assert statuses(last) == [("out", "failed")]
    assert "The data changed." in last


@pytest.mark.slow
def test_a_resumed_run_shows_the_sse_of_its_earlier_steps(stored, tmp_path):
    class Interrupting(Watcher):
        def entered(self, stage):
            if stage == Stage.LABELLING:
                raise KeyboardInterrupt

    run = partial(bigclust.run, stored(blobs(2000)[0], (2500, 2)), tmp_path / "out", 4, indices="dunn")
    with connected(workers=1) as client:
        with watched_by(Interrupting()), pytest.raises(KeyboardInterrupt):
            run()
        run()
        resumed, stopped = client.run_on_scheduler(
            lambda dask_scheduler: dask_scheduler.handlers["bigclust_job"].__self__.now()[0]
        )
    assert (resumed.status, stopped.status) == ("finished", "stopped")
    assert resumed.steps["4"] == stopped.steps["4"]
