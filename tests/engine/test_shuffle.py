import errno
import pickle
from pathlib import Path
from types import SimpleNamespace

import dask
import numpy as np
import psutil
import pytest

from bigclust.engine import spill
from bigclust.engine.executor import Threads
from bigclust.engine.shuffle import as_parts, gathered, located_column, shuffled


class AsIfRemote(Threads):
    remote = True


def open_in(folder):
    """The sizes of this process's files there, which have no names."""
    links = [link for link in Path("/proc/self/fd").iterdir() if link.exists()]
    return [link.stat().st_size for link in links if link.readlink().parent == folder]


def send(sender, n_receivers, on_disk):
    keys = np.arange(50 * sender, 50 * sender + 50)
    each = (np.flatnonzero(keys % n_receivers == receiver) for receiver in range(n_receivers))
    return as_parts((keys, np.c_[keys, -keys], np.empty((50, 0))), each, on_disk)


@pytest.mark.parametrize("on_disk", [False, True])
@pytest.mark.parametrize(("executor", "fan"), [(Threads, 64), (AsIfRemote, 64), (AsIfRemote, 3)])
def test_each_receiver_gets_its_rows_in_order(monkeypatch, tmp_path, executor, fan, on_disk):
    monkeypatch.setattr("bigclust.engine.shuffle._FAN", fan)
    with dask.config.set(temporary_directory=str(tmp_path)):
        graph = (executor := executor()).graph("shuffling")
        received = shuffled(executor, graph, [graph.add("send", send, n, 11, on_disk) for n in range(10)], 11)
    results = [gathered(parts) for parts in received]
    for receiver, (keys, pairs, nothing) in enumerate(results):
        assert keys.tolist() == list(range(receiver, 500, 11))
        assert np.array_equal(pairs, np.c_[keys, -keys])
        assert nothing.shape == (len(keys), 0)


def test_tasks_are_far_fewer_than_senders_times_receivers(monkeypatch):
    monkeypatch.setattr("bigclust.engine.shuffle._FAN", 8)
    graph = (executor := AsIfRemote()).graph("shuffling")
    shuffled(executor, graph, [send(0, 64, False)] * 64, 64)
    assert len(graph.tasks) < 64 * 64 / 3


def test_a_part_on_disk_travels_whole_and_leaves_no_file(tmp_path):
    with dask.config.set(temporary_directory=str(tmp_path)):
        message = pickle.dumps(send(0, 2, True)[1])
        assert not open_in(tmp_path)
        part = pickle.loads(message)
    assert open_in(tmp_path) == [25 * 3 * 8]
    assert not list(tmp_path.iterdir())  # So a kill leaves nothing, and nobody else can open it.
    assert gathered([part])[0].tolist() == list(range(1, 50, 2))
    del part
    assert not open_in(tmp_path)


def test_many_parts_keep_few_files_open(tmp_path, monkeypatch):
    monkeypatch.setattr(spill, "_FILE_BYTES", 50 * 1200)
    with dask.config.set(temporary_directory=str(tmp_path)):
        parts = [part for sender in range(100) for part in send(sender, 1, True)]
    assert open_in(tmp_path) == [50 * 1200] * 2
    assert gathered(parts)[0].tolist() == list(range(5000))


def test_a_full_disk_is_named_with_the_remedy(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(spill.os, "pwrite", full)
    message = f"{tmp_path}: No space.*TMPDIR"
    with dask.config.set(temporary_directory=str(tmp_path)), pytest.raises(OSError, match=message):
        send(0, 2, True)


@pytest.mark.parametrize(("kind", "expected"), [("ext4", "/tmp"), ("tmpfs", "/var/tmp")])
def test_nothing_spills_into_memory_unasked(monkeypatch, kind, expected):
    monkeypatch.delenv("TMPDIR", raising=False)
    monkeypatch.setattr("tempfile.tempdir", "/tmp")
    monkeypatch.setattr(
        psutil, "disk_partitions", lambda **_: [SimpleNamespace(mountpoint="/tmp", fstype=kind)]
    )
    with dask.config.set(temporary_directory=None):
        assert spill.spill_folder() == expected


@pytest.mark.parametrize("changed", [False, True])
def test_only_slices_of_one_array_stay_where_they_are(changed):
    whole = np.random.default_rng(0).random(60).reshape(20, 3)
    blocks = whole[2:8], whole[8:] + 1 if changed else whole[8:]
    parts = [as_parts((block,), [np.array([1, 4])], False)[0] for block in blocks]
    array, positions = located_column(parts, 0)
    assert np.shares_memory(array, whole) != changed
    assert np.array_equal(array[positions], gathered(parts)[0])
