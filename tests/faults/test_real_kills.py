"""After a kill, what was stored is whole, no half result passes for one, and the same command finishes."""

import os
import shutil
import signal
from functools import partial

import pytest
from child_processes import KILLED, in_child, killed_at_byte, killed_at_change, on_each_change
from scenarios import spread

import bigclust

pytestmark = pytest.mark.slow
_COMMIT_CHANGES = 40  # about the last so many are the review lists and the commit


def test_a_kill_between_two_changes(trial):
    last = trial.n_changes - 1
    for number in {*spread(last + 1), *(last - back for back in spread(min(last + 1, _COMMIT_CHANGES)))}:
        assert trial.run(partial(killed_at_change, number)).status in KILLED
        trial.check(f"change {number}")


def test_a_kill_in_the_middle_of_a_file(trial):
    largest = max(trial.sizes.values(), default=1 << 20)
    for size in (round(1024 * (largest / 1024) ** (percent / 100)) for percent in spread(100)[::2]):
        assert trial.run(partial(killed_at_byte, size)).status in (0, *KILLED)
        trial.check(f"byte {size}")


def test_a_database_can_be_read_after_a_kill_in_its_commit(inputs, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    database = shutil.copy(inputs / "mill.sqlite", disk)
    words = ["export", "run", "-o", database, "--table", "more"]
    assert in_child(words, disk, partial(killed_at_byte, (inputs / "mill.sqlite").stat().st_size)).status
    assert (disk / "mill.sqlite-journal").exists()
    options = {"features": "distance,novelty", "id": "defect", "indices": "davies_bouldin"}
    assert bigclust.run(database, tmp_path / "out", 2, **options).rows == 400


def test_only_a_review_list_that_was_edited_after_the_kill_gets_a_second(inputs, trials):
    trial, out = trials("cut"), trials("cut").disk / "out"

    def kill(_):
        if (out / "review.csv").exists() and (out / "audit.csv").exists():
            os.kill(os.getpid(), signal.SIGKILL)

    assert trial.run(partial(on_each_change, kill)).status in KILLED
    (out / "review.csv").write_text("an hour of work")
    bigclust.cut("run", 3, out)
    assert (out / "review.csv").read_text() == "an hour of work"
    assert [path.name for path in out.glob("*-2.csv")] == ["review-2.csv"]
