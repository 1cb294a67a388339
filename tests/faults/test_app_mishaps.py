"""A label that the review app has confirmed is never lost, and one that it refused can be given again."""

import http.client
import json
import re
import signal
import threading
import time
from contextlib import closing, contextmanager
from functools import partial

import pytest
from child_processes import (
    KILLED,
    counting_changes,
    in_child,
    killed_at_change,
    leave_room,
    on_a_small_disk,
)
from scenarios import TRIALS, Scenario, spread

import bigclust
from bigclust.app.session import Session
from bigclust.runs.folder.manifest import read_summary

pytestmark = pytest.mark.slow
REVIEW, ROWS = Scenario("review OUT --no-browser", earlier="run"), [100, 101, 102]


@contextmanager
def with_an_expert(disk, mishap, makes_room=False):
    """In the app's process: label each of the rows over HTTP, print the answers, and stop the app."""

    def label(port, secret, row):
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as app:
            app.request(
                "POST", f"/{secret}/api/act", json.dumps({"kind": "label", "rows": [row], "labels": ["dent"]})
            )
            answer = app.getresponse()
            print(f"saved {row}" if answer.status == 200 else f"refused: {answer.read().decode()}")
            return answer.status == 200

    def work():
        while not (link := re.search(r":(\d+)/(\S+)/", disk.with_name("stdout").read_text())):
            time.sleep(0.01)
        for row in ROWS:
            if not label(int(link[1]), link[2], row) and makes_room:
                leave_room(disk, 100 << 20)
                label(int(link[1]), link[2], row)
        time.sleep(0.1)  # Python misses a signal that comes just as its main thread begins to wait.
        signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)

    with mishap():
        threading.Thread(target=work, daemon=True).start()
        yield


@pytest.fixture
def review(inputs, tmp_path):
    """Runs the app under a mishap, checks the folder, and returns the outcome and the rows saved."""

    def run(mishap, makes_room=False):
        REVIEW.reset(inputs, disk := tmp_path / "disk")
        outcome = in_child(REVIEW.command(disk), disk, partial(with_an_expert, disk, mishap, makes_room))
        confirmed = list(map(int, re.findall(r"saved (\d+)", outcome.stdout)))
        labels = bigclust.export(disk / "out").label
        saved = labels.index[labels == "dent"].tolist()
        assert saved == confirmed or (outcome.status in KILLED and saved == ROWS[: len(confirmed) + 1])
        assert labels[:20].equals(bigclust.export(inputs / "run").label[:20])
        with Session(disk / "out") as session:  # The next start brings the report up to date.
            assert session.run.acts
        assert read_summary(disk / "out")["n_acts"] == len(session.run.acts)
        return outcome, saved

    return run


def test_a_kill_while_labels_are_saved(review):
    outcome, saved = review(counting_changes)
    assert (outcome.status, saved) == (0, ROWS)
    for number in spread(outcome.stderr.count("a change"), 4 * TRIALS):
        assert review(partial(killed_at_change, number))[0].status in KILLED


@pytest.mark.usefixtures("mounts")
@pytest.mark.parametrize("makes_room", [False, True])
def test_a_full_disk_while_labels_are_saved(review, tmp_path, makes_room):
    for room in (0, *spread(60_000)):
        outcome, saved = review(partial(on_a_small_disk, tmp_path / "disk", room), makes_room)
        assert room or "refused: The disk is full" in outcome.stdout, outcome.stderr
        assert saved == ROWS or not makes_room
        assert outcome.status == 0 or "Error: The disk is full" in outcome.stderr
        assert "Traceback" not in outcome.stderr
