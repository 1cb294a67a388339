"""The page in Chromium, on a scheduler in this process, on loopback."""

import time

import distributed
import pytest

from bigclust.deploy import dashboard
from bigclust.engine.progress import watcher
from bigclust.runs.job import supervised
from bigclust.validity.indices import INDICES

pytestmark = pytest.mark.slow
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp://"}


class Page:
    def __init__(self, browser):
        self.browser, self.run = browser, browser.execute_script

    def text(self, selector):
        return self.run("return document.querySelector(arguments[0])?.innerText ?? ''", selector)

    def wait_for(self, selector, condition):
        deadline = time.monotonic() + 60
        while not condition(self.text(selector)):
            assert time.monotonic() < deadline, self.text("body")
            time.sleep(0.05)


@pytest.fixture
def cluster():
    settings = {"n_workers": 1, "processes": False, "scheduler_kwargs": {"http_prefix": "mill"}}
    with distributed.LocalCluster(**settings, **LOOPBACK) as cluster:
        yield cluster


@pytest.fixture
def page(chromium, cluster, monkeypatch):
    """Of a job that is running. It was opened first, so it has all its figures from events."""
    monkeypatch.setattr(dashboard, "_PACE", 0.05)
    with distributed.Client(cluster.scheduler_address) as client:
        chromium.set_window_size(600, 800)
        chromium.get(dashboard.link_to_page(client))
        with supervised("coils" * 40):
            for rows in (1000, 2000):
                watcher().counted("reading rows", rows)
            (page := Page(chromium)).wait_for(".rate", lambda rate: rate[:1].isdigit())
            yield page


def test_under_a_prefix_the_link_to_dasks_page_works(page):
    assert page.browser.current_url.endswith("/mill/bigclust")
    page.browser.find_element("css selector", "main a").click()
    assert page.browser.current_url.endswith("/mill/status")
    assert page.run("return performance.getEntriesByType('navigation')[0].responseStatus") == 200


def test_a_job_whose_only_worker_is_gone_waits_and_has_no_rate(page, cluster):
    assert page.text(".status") == "running"
    cluster.scale(0)
    page.wait_for(".status", "waiting for a worker".__eq__)
    assert page.text(".rate") == page.text(".left") == "-"
    cluster.scale(1)
    page.wait_for(".status", "running".__eq__)


def test_a_wide_table_scrolls_and_a_refresh_keeps_its_place_and_the_selection(page):
    score = {"value": 123456.789, "low": 1, "high": 1e6, "kind": "estimate", "note": ""}
    lines = [{"k": k, "inertia": 1e9, "indices": dict.fromkeys(INDICES, score)} for k in (2, 3)]
    watcher().scored(lines[:1])
    page.wait_for(".indices", bool)
    assert page.run("return document.documentElement.scrollWidth <= innerWidth")
    page.run("const table = document.querySelector('.indices'); table.scrollLeft = 200")
    page.run("getSelection().selectAllChildren(document.querySelector('.indices td + td'))")
    selected = page.run("return String(getSelection())")
    watcher().scored(lines)
    watcher().counted("reading rows", 7777)
    page.wait_for("main", lambda text: "7,777" in text)
    assert page.run("return document.querySelector('.indices').rows.length") == 3
    assert page.run("return String(getSelection())") == selected != ""
    assert page.run("return document.querySelector('.indices').scrollLeft") == 200
