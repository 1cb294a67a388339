import numpy as np
import pytest

from bigclust.data.source import in_memory
from bigclust.engine.progress import Stage, watched_by
from bigclust.engine.rows import Rows
from bigclust.engine.tracker import Tracker


class Job:
    """Its reads take ten seconds on a clock of its own."""

    def __init__(self):
        self.now = 0.0
        self.tracker = Tracker(clock=lambda: self.now)

    def read(self, step, until=1.0, seconds=10):
        self.tracker.reading(step, 1000)
        self.tracker.advance(step, 0)
        self.now += seconds * until
        self.tracker.advance(step, until)


def test_the_time_left_covers_the_planned_reads_of_later_stages():
    tracker = (job := Job()).tracker
    tracker.planned(dict.fromkeys([Stage.CLUSTERING, Stage.SCORING, Stage.LABELLING]))
    tracker.entered(Stage.CLUSTERING)
    job.read("sampling")
    assert tracker.status().seconds_left is None
    tracker.planned({Stage.CLUSTERING: 1, Stage.SCORING: 2, Stage.LABELLING: 1})
    tracker.entered(Stage.SCORING)
    job.read("indices", until=0.4)
    status = tracker.status()
    assert (status.seconds_left, status.fraction, status.rows_per_second) == pytest.approx((46, 14 / 60, 100))
    assert str(status) == "Stage 2 of 3: scoring the clusters (14 seconds spent, about 46 seconds left)"


def test_the_long_last_read_of_the_scoring_does_not_set_the_pace_of_the_rest():
    tracker = (job := Job()).tracker
    tracker.planned({Stage.SCORING: 2, Stage.LABELLING: 2})
    tracker.entered(Stage.SCORING)
    job.read("cluster means")
    job.read("indices", seconds=30)
    tracker.entered(Stage.LABELLING)
    assert tracker.status().seconds_left == pytest.approx(20)


def test_reads_beyond_the_plan_still_count():
    tracker = (job := Job()).tracker
    tracker.planned({Stage.CLUSTERING: 1, Stage.LABELLING: 1})
    tracker.entered(Stage.CLUSTERING)
    for until in (1, 1, 0.5):
        job.read("Lloyd step", until)
    assert tracker.status().seconds_left == pytest.approx(15)


def test_a_job_without_stages_shows_its_step():
    (job := Job()).read("exporting", until=0.2)
    assert str(job.tracker.status()) == "exporting (2 seconds spent, about 8 seconds left)"


def test_the_first_read_of_an_array_in_memory_sets_the_pace(small_blocks):
    with watched_by(tracker := Tracker()):
        tracker.planned({Stage.CLUSTERING: 2})
        tracker.entered(Stage.CLUSTERING)
        Rows(in_memory(np.ones((1000, 2))), None).counted()
    assert tracker.status().seconds_left > 0
