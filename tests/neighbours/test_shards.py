import os
import signal

import dask
import numpy as np
import oracles
import pytest

import bigclust
from bigclust.data.preparation import Preparation
from bigclust.data.source import in_memory
from bigclust.engine import checkpoints
from bigclust.engine.executor import Executor
from bigclust.engine.rows import Rows
from bigclust.engine.statistic import Reduction, joined
from bigclust.kmeans.centres import Centres
from bigclust.neighbours import shards
from bigclust.neighbours.graph import all_neighbours

VALUES = np.random.default_rng(0).normal(size=(3000, 8)).astype("f4")
VALUES[500:900] = VALUES[7]


@pytest.fixture
def little_memory(monkeypatch):
    def restrict():
        monkeypatch.setattr(Executor, "spare_memory", lambda _: 0)
        monkeypatch.setattr(shards, "_SHARD_BYTES", 100_000)
        monkeypatch.setattr(shards, "_PIECE_ENTRIES", 3000)

    return restrict


def test_the_graph_does_not_depend_on_memory_or_threads(stored, tmp_path, monkeypatch, little_memory):
    monkeypatch.setattr("bigclust.data.source._BLOCK_BYTES", 1 << 15)
    path, sizes, join = stored(VALUES, (500, 8)), [], shards.nearest_in_lists
    with dask.config.set(num_workers=1):
        whole = bigclust.neighbors(path, exact=False)
    little_memory()
    monkeypatch.setattr(shards, "nearest_in_lists", lambda *a: sizes.append(len(a[0])) or join(*a))
    (scratch := tmp_path / "scratch").mkdir()
    with dask.config.set(num_workers=3, temporary_directory=str(scratch)):
        in_shards = bigclust.neighbors(path, exact=False)
    assert len(sizes) > 10
    assert max(sizes) < len(VALUES) / 2
    assert np.array_equal(whole.rows, in_shards.rows)
    assert np.array_equal(whole.distances, in_shards.distances)
    assert whole.rows[899].tolist() == [7, *range(500, 509)]
    assert not list(scratch.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("fate", ["retires", "is killed"])
def test_worker_processes_give_the_same_graph(stored, tmp_path, monkeypatch, little_memory, fate):
    from distributed import Client, LocalCluster

    monkeypatch.setattr("bigclust.data.source._BLOCK_BYTES", 1 << 14)
    alone = bigclust.neighbors(path := stored(VALUES, (500, 8)), exact=False)
    little_memory()
    monkeypatch.setattr("bigclust.engine.executor.Cluster.spare_memory", lambda _: 0)
    monkeypatch.setattr("bigclust.engine.shuffle._FAN", 4)
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }

    def after_the_join(*arguments, join=shards._joined):
        received = join(*arguments)
        address = client.who_has(received[:1])[received[0].key][0]
        if fate == "retires":
            assert address in client.retire_workers([address])
        else:
            os.kill(client.run(os.getpid)[address], signal.SIGKILL)
        return received

    monkeypatch.setattr(shards, "_joined", after_the_join)
    with (
        dask.config.set(temporary_directory=str(scratch := tmp_path / "scratch")),
        LocalCluster(**options) as cluster,
        Client(cluster) as client,
    ):
        found = bigclust.neighbors(path, exact=False)
    assert not [file for file in scratch.iterdir() if file.is_file()]
    assert np.array_equal(found.rows, alone.rows)
    assert np.array_equal(found.distances, alone.distances)


def test_joined_shards_are_not_joined_again(stored, tmp_path, monkeypatch, little_memory):
    monkeypatch.setattr(checkpoints, "WORTH_SAVING", 0)
    little_memory()
    path = stored(VALUES, (500, 8))
    with checkpoints.kept_in(str(tmp_path / "journal")):
        first = bigclust.neighbors(path, exact=False)
    monkeypatch.setattr(shards, "nearest_in_lists", lambda *_: pytest.fail("joined again"))
    with checkpoints.kept_in(str(tmp_path / "journal")):
        assert np.array_equal(bigclust.neighbors(path, exact=False).rows, first.rows)


def test_the_reads_do_not_grow_with_the_blocks(stored, monkeypatch, little_memory):
    from bigclust.data.zarr_source import ZarrArray

    monkeypatch.setattr("bigclust.data.source._BLOCK_BYTES", 100 * 32)
    little_memory()
    rows, read = [], ZarrArray.read
    monkeypatch.setattr(ZarrArray, "read", lambda self, a, b: rows.append(b - a) or read(self, a, b))
    bigclust.neighbors(stored(VALUES, (100, 8)), exact=False)
    assert sum(rows) == 5 * len(VALUES)


def test_places_that_the_lists_leave_empty_are_filled(monkeypatch):
    monkeypatch.setattr("bigclust.neighbours.calibration._LIST_ROWS", 2)
    distances, rows = bigclust.neighbors(VALUES, 20, exact=False, recall=0.1)
    everyone = np.arange(len(VALUES))[:, None]
    np.testing.assert_allclose(distances, oracles.cdist(VALUES, VALUES)[everyone, rows], rtol=1e-5)
    assert (np.diff(distances) >= 0).all()
    assert all(len({row, *others}) == 21 for row, others in enumerate(rows.tolist()))


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("gap", [3, 1e4])
def test_groups_of_centres_in_wide_rows(monkeypatch, gap, dtype):
    """Far groups are beyond the precision of codes about one origin."""
    monkeypatch.setattr("bigclust.neighbours.quantiser._SEARCHED_WHOLE", 20)
    random = np.random.default_rng(0)
    values = random.normal(size=(12_000, 7)) @ random.normal(size=(7, 50))
    values = (values + gap * random.normal(size=(3, 50))[np.arange(12_000) % 3]).astype(dtype)
    found, truth = bigclust.neighbors(values, exact=False), bigclust.neighbors(values, exact=True)
    recall = (found.rows[:, :, None] == truth.rows[:, None, :]).any(axis=2).mean()
    assert 0.95 <= recall < 0.98
    assert abs(recall - found.recall.value) < found.recall.high - found.recall.low


@pytest.mark.slow
@pytest.mark.parametrize("columns", [6, 65])
@pytest.mark.parametrize("flaw", ["outliers", "offset", "tiny", "constant", "tight"])
def test_awkward_rows_get_true_distances_and_an_honest_recall(flaw, columns):
    random = np.random.default_rng(0)
    plain, numbers = random.normal(size=(4000, 6)) @ random.normal(size=(6, columns)), np.c_[:4000]
    values = {
        "outliers": np.where(numbers % 300, plain, plain * 1e16),
        "offset": plain + 1e6,
        "tiny": plain * 1e-18,
        "constant": np.where(numbers % 4, 3, plain),
        "tight": np.where(numbers % 2, plain, 1 + plain * 1e-6),
    }[flaw].astype("f4")
    found, distances = bigclust.neighbors(values, exact=False), oracles.cdist(values, values)
    np.fill_diagonal(distances, np.inf)
    true = distances[numbers, found.rows]
    np.testing.assert_allclose(found.distances, true, rtol=1e-4)
    assert (true <= np.partition(distances, 9)[:, 9:10] * (1 + 1e-7)).mean() >= max(0.95, found.recall.low)


def test_recall_is_given_even_if_no_lists_reach_the_aim(monkeypatch):
    monkeypatch.setattr("bigclust.neighbours.calibration._MOST_JOINED", 1)
    found = bigclust.neighbors(VALUES, exact=False, recall=0.999)
    assert found.recall.value == 1
    assert np.array_equal(found.rows, bigclust.neighbors(VALUES, exact=True).rows)


def test_unusable_rows_are_left_out_and_labels_travel_with_the_rest(monkeypatch, little_memory):
    monkeypatch.setattr("bigclust.data.source._BLOCK_BYTES", 1 << 14)
    little_memory()
    values = VALUES.copy()
    values[900:1900, 0] = values[::17, 3] = np.nan
    usable, centres = np.flatnonzero(np.isfinite(values).all(axis=1)), Centres.at(VALUES[:5])
    rows = Rows(in_memory(values), Preparation(values.dtype, missing="skip"))
    pieces, _ = all_neighbours(rows, 10, lambda _, found: (found,), Reduction(), 0.95, False, 0, [centres])
    found = joined(pieces)
    truth = usable[oracles.neighbours(values[usable], 10)]
    assert (found.rows[:, :, None] == truth[:, None, :]).any(axis=2).mean() > 0.95
    assert np.array_equal(found.labels[:, :, 0], oracles.cdist(VALUES, VALUES[:5]).argmin(axis=1)[found.rows])
