"""The folder's protocol under a kill or a failure at every step, with a job that only writes files."""

import errno
import json
import os
import threading
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest
from faults import before_each_step, contents, crashes, failures, restore

from bigclust import InputError
from bigclust.data import files, locks
from bigclust.records import Result
from bigclust.runs.folder.manifest import read_summary
from bigclust.runs.folder.update import Folder
from bigclust.runs.job import carry_out


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Made(Result):
    format_version: int = 1
    k: int


def job(out, k, overwrite=False, computed=None, meanwhile=lambda: None):
    def work(folder):
        folder.checkpointed("fit", lambda: computed is not None and computed.append(k))
        with folder.writing("rows.zarr") as rows:
            for name in ("zarr.json", f"only{k}/c/0"):
                files.write(f"{rows}/{name}", b"%d" % k)
        meanwhile()
        for name in ("review.csv", f"only{k}.svg"):
            files.write(folder.claim(name), b"%d" % k)
        return Made(k=k)

    return carry_out(Made, out, [0], {"k": k}, ["rows.zarr"], overwrite, work)


def relabel(out, text=b"[2]"):
    with Folder(out).locked() as folder:
        folder.reopen(["summary.json"])
        folder.revise(
            {"format_version": 1, "k": 3, "labels": 2}, {"labels.json": text, "review.csv": b"next"}
        )


def visible(out):
    return {name: content for name, content in contents(out).items() if not name.startswith(".")}


def made_by(out, action):
    before = contents(out)
    action()
    after = contents(out)
    restore(out, before)
    return after


@pytest.mark.parametrize("faults", [crashes, pytest.param(failures, marks=pytest.mark.slow)])
def test_the_old_run_stays_whole_until_the_new_one_is(out, faults):
    job(out, 3)
    relabel(out)
    files.write(f"{out}/notes.txt", b"mine")
    replace = partial(job, out, 4, overwrite=True)
    old, new, seen = contents(out), made_by(out, replace), set()
    assert (new["labels.json"], new["notes.txt"]) == (b"[2]", b"mine")
    assert not [name for name in new if "only3" in name or name.startswith(".")]
    for state in faults(out, replace):
        if "summary.json" in (found := visible(out)):  # Other programs go by this file alone.
            assert found in (old, new), state.step
        k = read_summary(out)["k"]
        assert visible(out) == {3: old, 4: new}[k], state.step
        assert state.error or faults is crashes or k == 4, state.step
        seen.add(k)
        replace()
        assert contents(out) == new, state.step
    assert seen == {3, 4}


@pytest.mark.parametrize("faults", [crashes, pytest.param(failures, marks=pytest.mark.slow)])
def test_a_new_run_is_finished_or_goes_on(out, faults):
    whole = made_by(out, partial(job, out, 3))
    for state in faults(out, partial(job, out, 3)):
        is_fitted, computed = {"checkpoints/fit.npz", "summary.json"} & contents(out).keys(), []
        job(out, 3, computed=computed)
        assert visible(out) == whole, state.step
        assert computed == ([] if is_fitted else [3]), state.step


def interrupt():
    raise KeyboardInterrupt


def refuse():
    raise InputError("a typo")


def test_an_interrupted_replacement_goes_on_even_after_a_typo(out):
    job(out, 3)
    with pytest.raises(KeyboardInterrupt):
        job(out, 4, overwrite=True, meanwhile=interrupt)
    before = contents(out)
    with pytest.raises(InputError, match="a typo"):
        job(out, 5, overwrite=True, meanwhile=refuse)
    assert contents(out) == before
    assert job(out, 4, overwrite=True, computed=(computed := [])).k == 4
    assert not computed


def test_a_job_that_was_half_removed_is_never_resumed(out):
    def refused():
        with pytest.raises(InputError):
            job(out, 3, meanwhile=refuse)

    whole = made_by(out, partial(job, out, 3))
    for state in crashes(out, refused):
        job(out, 3)
        assert visible(out) == whole, state.step


@pytest.mark.parametrize("faults", [crashes, failures])
def test_a_revision_happens_wholly_or_not_at_all(out, faults):
    job(out, 3)
    old, new = contents(out), made_by(out, partial(relabel, out))
    for state in faults(out, partial(relabel, out)):
        is_new = "labels" in read_summary(out)
        assert visible(out) == (new if is_new else old), state.step


@pytest.mark.parametrize(
    "change",
    [relabel, pytest.param(partial(job, k=4, overwrite=True), marks=pytest.mark.slow)],
    ids=["label", "overwrite"],
)
def test_a_review_that_is_filled_in_after_a_kill_is_never_lost(out, change):
    job(out, 3)
    for state in crashes(out, partial(change, out), only=lambda step: "checkpoints" not in step):
        files.write(f"{out}/review.csv", b"an hour of work")
        change(out)
        assert contents(out)["review.csv"] == b"an hour of work", state.step


def test_edits_to_the_old_run_while_the_new_one_is_built_are_kept(out):
    def edit():
        for name in ("review.csv", "summary.json", "only3.svg"):
            files.write(f"{out}/{name}", b"edit of " + name.encode())

    job(out, 3)
    job(out, 4, overwrite=True, meanwhile=edit)
    found = contents(out)
    assert json.loads(found["summary.json"])["k"] == 4
    assert {b"edit of review.csv", b"edit of summary.json", b"edit of only3.svg"} < set(found.values())
    assert (found["review.csv"], found["review-2.csv"]) == (b"edit of review.csv", b"4")


def test_labels_outlast_a_lost_summary(out):
    job(out, 3)
    relabel(out)
    files.remove(f"{out}/summary.json")
    job(out, 3)
    assert contents(out)["labels.json"] == b"[2]"


def test_denied_deletes_are_an_error_before_any_work(out):
    def deny(step):
        if step.startswith(("os.remove", "rm_file")) and "partial" not in step:
            raise PermissionError(errno.EACCES, "Access Denied")

    job(out, 3)
    old, computed = contents(out), []
    with before_each_step(out, deny), pytest.raises(OSError, match="right to write and to delete"):
        job(out, 4, overwrite=True, computed=computed)
    assert (visible(out), computed) == (old, [])
    assert job(out, 4, overwrite=True).k == 4


@pytest.mark.parametrize(
    ("code", "cause"), [(errno.ENOSPC, "disk is full"), (errno.EROFS, "Access was denied")]
)
def test_a_full_or_read_only_disk_is_explained(tmp_path, code, cause):
    job(tmp_path, 3)
    state = next(failures(tmp_path, partial(relabel, tmp_path), code=code))
    assert cause in str(state.error)


@pytest.mark.parametrize("replacing", [False, True])
def test_everything_is_synced_before_it_counts(tmp_path, monkeypatch, replacing):
    def work(folder):
        (rows := Path(folder.claim("rows.zarr"))).mkdir()
        (rows / "chunk").write_text("as Zarr writes it, unsynced")
        written.extend([rows.stat().st_ino, (rows / "chunk").stat().st_ino])
        return Made(k=4)

    def check(step):
        if step.startswith(("os.rename /summary.json.", "os.rename /.commit.json.")):
            verdicts.append(set(written) <= synced)

    if replacing:
        job(tmp_path, 3)
    written, synced, verdicts = [], set(), []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    with before_each_step(tmp_path, check):
        carry_out(Made, tmp_path, [0], {}, ["rows.zarr"], True, work)
    assert verdicts == [True]


def test_writers_that_wait_take_turns(tmp_path):
    def add():
        for _ in range(5):
            with locks.locked(str(tmp_path), wait=60):
                counter.write_text(str(int(counter.read_text()) + 1))

    (counter := tmp_path / "counter").write_text("0")
    threads = [threading.Thread(target=add) for _ in range(6)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert counter.read_text() == "30"


def test_a_disk_without_flock_has_a_lease(tmp_path, monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", unsupported)
    monkeypatch.setattr(locks, "BEAT", 0.05)
    monkeypatch.setattr(locks, "_SILENT_BEATS", 200)
    with Folder(tmp_path).locked(), pytest.raises(InputError, match="Another run"):
        job(tmp_path, 3)
    assert job(tmp_path, 3).k == 3
    assert not (tmp_path / ".lock").exists()


def test_an_output_may_be_a_file_url_and_odd_ones_are_explained(tmp_path):
    job((tmp_path / "a b[1]").as_uri(), 3)
    assert read_summary(tmp_path / "a b[1]")["k"] == 3
    (tmp_path / "file").touch()
    for odd, cause in [
        (tmp_path / "a::b", "Choose a path without it"),
        ("memory://bucket/out?sig=secret", "^The folder memory://bucket/out has a query"),
        (tmp_path / "file/out", "file is a file"),
        ("", "name is empty"),
    ]:
        with pytest.raises(InputError, match=cause):
            job(odd, 3)


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_person_s_own_folder_of_checkpoints_stays(out, overwrite):
    job(out, 3)
    files.write(f"{out}/checkpoints/network.pt", b"mine")
    job(out, 3, overwrite=overwrite)
    assert contents(out)["checkpoints/network.pt"] == b"mine"


def test_what_a_desktop_leaves_is_no_edit(tmp_path):
    (tmp_path / ".DS_Store").touch()
    job(tmp_path, 3)
    for name in (".DS_Store", "._zarr.json", "only3/Thumbs.db"):
        (tmp_path / "rows.zarr" / name).write_text("a view's settings")
    assert job(tmp_path, 4, overwrite=True).k == 4
