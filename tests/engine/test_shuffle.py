import pickle

import dask
import numpy as np
import pytest

from bigclust.engine.executor import Threads
from bigclust.engine.shuffle import as_parts, exchanged, gathered, located_column


class AsIfRemote(Threads):
    remote = True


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
        received = exchanged(executor, graph, [send(sender, 11, on_disk) for sender in range(10)], 11)
        results = executor.run(graph, [graph.add("gather", gathered, parts) for parts in received])
    for receiver, (keys, pairs, nothing) in enumerate(results):
        assert keys.tolist() == list(range(receiver, 500, 11))
        assert np.array_equal(pairs, np.c_[keys, -keys])
        assert nothing.shape == (len(keys), 0)


def test_tasks_are_far_fewer_than_senders_times_receivers(monkeypatch):
    monkeypatch.setattr("bigclust.engine.shuffle._FAN", 8)
    graph = (executor := AsIfRemote()).graph("shuffling")
    exchanged(executor, graph, [[]] * 64, 64)
    assert len(graph.tasks) < 64 * 64 / 3


def test_a_part_on_disk_travels_whole_and_leaves_no_file(tmp_path):
    with dask.config.set(temporary_directory=str(tmp_path)):
        message = pickle.dumps(send(0, 2, True)[1])
        assert not list(tmp_path.iterdir())
        part = pickle.loads(message)
    assert len(list(tmp_path.iterdir())) == 1
    assert gathered([part])[0].tolist() == list(range(1, 50, 2))
    del part
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("changed", [False, True])
def test_only_slices_of_one_array_stay_where_they_are(changed):
    whole = np.random.default_rng(0).random(60).reshape(20, 3)
    blocks = whole[2:8], whole[8:] + 1 if changed else whole[8:]
    parts = [as_parts((block,), [np.array([1, 4])], False)[0] for block in blocks]
    array, positions = located_column(parts, 0)
    assert np.shares_memory(array, whole) != changed
    assert np.array_equal(array[positions], gathered(parts)[0])
