"""Graphs stay in proportion to the work, however many blocks and threads there are."""

import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from unittest import mock

import cloudpickle
import dask
import distributed
import numpy as np
import pandas as pd
import pytest
from oracles import blobs

import bigclust
from bigclust.data.preparation import Preparation
from bigclust.data.source import Source
from bigclust.data.zarr_source import ZarrArray
from bigclust.engine.executor import Cluster, Threads, current_executor
from bigclust.engine.merge_tree import blocks_in_a_task
from bigclust.engine.pairs import PairStatistic, reduce_pairs
from bigclust.engine.rows import Rows
from bigclust.engine.statistic import PerRow, Statistic
from bigclust.ingest.options import Reading
from bigclust.ingest.pipeline import ingest
from bigclust.runs.inputs import open_data


class Recording(Threads):
    """Poses as a cluster of `threads`, and notes each graph's size and what is fetched."""

    remote = can_grow = True

    def __init__(self, threads):
        self.threads, self.sizes, self.fetched, self.bytes_fetched = threads, [], 0, 0
        self.is_running = False

    def run(self, graph, outputs):
        self.sizes.append(len(graph.tasks))
        self.blocks, self.last, self.is_running = len(graph.milestones), graph, True
        held, self.is_running = Threads().run(graph, outputs), False
        return held

    @property
    def bytes_sent(self):
        """In the last graph. A scheduler sends each task on its own."""
        return sum(len(cloudpickle.dumps(task)) for task in self.last.tasks.values())

    def fetch(self, held):
        self.fetched += len(held)
        self.bytes_fetched += len(pickle.dumps(held))
        return list(held)


class Sums(Statistic):
    def measure(self, block):
        return block.values.sum(axis=0)


class CountPairs(PairStatistic):
    piece_rows = 8

    def prepare_queries(self, piece):
        return len(piece)

    prepare_block = prepare_queries

    def update(self, piece, block, state):
        return (state or 0) + piece * block

    def finalise(self, piece, state):
        return state


def rows_on(executor, path):
    return Rows(bigclust.open_features(path), Preparation(np.dtype(float)), executor=executor, keep=False)


@pytest.fixture
def tiny_blocks(monkeypatch):
    monkeypatch.setattr("bigclust.data.source._BLOCK_BYTES", 128)


def test_tasks_take_several_blocks_where_threads_are_few_and_no_bit_changes(tiny_blocks, tmp_path):
    np.save(path := tmp_path / "x.npy", np.random.default_rng(0).lognormal(0, 9, (4096, 2)))
    executors = [Recording(threads) for threads in (100, 10, 6, 3, 1)]
    results = [rows_on(each, path).reduce("summing", [Sums()])[0].tobytes() for each in executors]
    assert len(set(results)) == 1
    assert [each.blocks for each in executors] == [512, 64, 32, 16, 8]
    assert [each.sizes[-1] - each.blocks for each in executors] == [2 + 64 + 8 + 1, *[3 + 8 + 1] * 4]


@pytest.mark.parametrize("rows", [4096 - 8 * 7, 4096 - 8 * 55, 4096 + 3])
def test_a_ragged_last_branch_changes_no_bit_and_picks_stay_in_order(tiny_blocks, tmp_path, rows):
    np.save(path := tmp_path / "x.npy", values := np.random.default_rng(0).lognormal(0, 9, (rows, 2)))
    results = set()
    for threads in (100, 5, 1):
        blocks = rows_on(Recording(threads), path)
        blocks.edges = [*range(0, rows, 8), rows]
        sums, picked = blocks.reduce("summing", [Sums(), PerRow(lambda block: block.values)])
        assert np.array_equal(picked, values)
        results.add(sums.tobytes())
    assert len(results) == 1


def test_ten_billion_rows_give_each_of_1600_threads_three_tasks():
    assert blocks_in_a_task(76_294, 1600) == 16


def test_a_batch_of_pairs_grows_with_the_threads_and_merges_on_the_workers(tiny_blocks, tmp_path):
    np.save(path := tmp_path / "x.npy", np.ones((512, 2)))
    few, many = Recording(2), Recording(8)
    for executor in (few, many):
        assert reduce_pairs(rows_on(executor, path), "pairs", CountPairs()) == 512**2
        assert executor.fetched == 1
    assert max(many.sizes) <= 4 * max(few.sizes)


def test_a_few_blocks_are_prepared_once_for_all_the_batches_of_pairs(tmp_path, monkeypatch):
    np.save(path := tmp_path / "x.npy", np.ones((512, 2)))
    rows, prepared = rows_on(Recording(1), path), []
    rows.edges = [0, 200, 512]
    monkeypatch.setattr(
        CountPairs, "prepare_block", lambda _, block: prepared.append(block.start) or len(block)
    )
    assert reduce_pairs(rows, "pairs", CountPairs()) == 512**2
    assert sorted(prepared) == [0, 200]


def test_workers_that_join_get_pairs(tiny_blocks, tmp_path):
    np.save(path := tmp_path / "x.npy", np.ones((512, 2)))
    fixed, growing = Recording(1), Recording(1)
    counts = iter([1, 7])
    growing.count_threads = lambda: next(counts)
    for executor in (fixed, growing):
        reduce_pairs(rows_on(executor, path), "pairs", CountPairs())
    assert len(growing.sizes) < len(fixed.sizes) / 3


def test_few_labelled_rows_are_scored_in_two_reads(stored, counted, nothing_kept, small_blocks):
    values, classes = blobs(1000)
    labels = np.where(np.arange(len(values)) % 40 == 0, classes, -1)
    array = counted(stored(values, (500, 2)))
    scores = bigclust.evaluate(array, labels)
    alone = bigclust.evaluate(values[labels >= 0], labels[labels >= 0])
    assert {n: s.value for n, s in scores.items()} == {n: s.value for n, s in alone.items()}
    assert scores.rows_left_out == 3900
    assert array.store.chunks_read == 2 * 8


@pytest.fixture(scope="module")
def feature_store(tmp_path_factory):
    table = pd.DataFrame(np.random.default_rng(0).random((20_000, 3)), columns=["a1", "a2", "b"])
    path = tmp_path_factory.mktemp("store") / "features.zarr"
    ingest(table.assign(key=[f"d{row}" for row in table.index]), path, id="key", group={"a": "a*"})
    return path


def with_truth(store, labelled, tmp_path):
    (labels := tmp_path / "labels.csv").write_text("key,label\n" + "".join(f"d{n},pit\n" for n in labelled))
    return open_data(store, Reading(truth=labels), 0, None, dry_run=True)


def in_blocks(count, dataset, executor):
    edges = np.linspace(0, dataset.source.n_rows, count + 1, dtype=int)
    with mock.patch.object(Source, "block_edges", return_value=edges):
        return Rows(dataset.source, Preparation(np.dtype(float)), dataset.columns, executor, keep=False)


def test_the_workers_match_the_ids_of_a_truth_and_send_only_the_matches(feature_store, tmp_path, monkeypatch):
    cluster, on_the_client, read = Recording(4), [], ZarrArray.read

    def noting(source, start, stop):
        on_the_client.append(not cluster.is_running)
        return read(source, start, stop)

    monkeypatch.setattr(ZarrArray, "read", noting)
    monkeypatch.setattr("bigclust.ingest.store.labels.current_executor", lambda: cluster)
    monkeypatch.setattr("bigclust.ingest.store.labels._ROWS_A_TASK", 5000)
    truth = with_truth(feature_store, [7, 12_345], tmp_path).columns["truth"]
    assert np.flatnonzero(truth.read(0, 20_000)).tolist() == [7, 12_345]
    assert (cluster.sizes, on_the_client) == ([4], [False] * 4)
    assert cluster.bytes_fetched < 1000


def test_a_task_is_sent_the_labels_of_its_own_rows_only(feature_store, tmp_path):
    sent = {}
    for count in (1, 20_000):
        rows = in_blocks(20, with_truth(feature_store, range(count), tmp_path), cluster := Recording(100))
        (truth,) = rows.reduce("collecting", [PerRow(lambda block: block.columns["truth"])])
        assert truth.tolist() == ["pit"] * count + [""] * (20_000 - count)
        sent[count] = cluster.bytes_sent
    assert sent[20_000] - sent[1] < 4 * 20_000  # A label and its row take 3 bytes.


def test_a_block_of_some_groups_costs_the_same_however_many_blocks_there_are(feature_store, monkeypatch):
    dataset = open_data(feature_store, Reading(), 0, None, dry_run=True).with_groups("a")
    few, many = (in_blocks(count, dataset, Recording(100)) for count in (8, 64))
    for name in ("block_edges", "chunk_edges"):  # Each goes through all the chunks.
        for kind in (Source, ZarrArray):
            monkeypatch.setattr(kind, name, lambda _: pytest.fail("The edges were worked out again."))
    for rows in (few, many):
        assert rows.reduce("summing", [Sums()])[0] == pytest.approx([10_000] * 2, rel=0.02)
    assert (few.executor.sizes, many.executor.sizes) == ([8 + 1 + 2], [64 + 8 + 1 + 2])
    assert many.executor.bytes_sent < 8.1 * few.executor.bytes_sent


@pytest.mark.slow
@pytest.mark.filterwarnings("error:Sending large graph")
def test_a_large_model_is_sent_without_a_warning():
    with distributed.Client(processes=False, n_workers=1, dashboard_address=None):
        executor = current_executor()
        graph = executor.graph("counting")
        length = graph.add("length", len, graph.share(np.random.default_rng(0).random(2_000_000)))
        assert executor.fetch(executor.run(graph, [length])) == [2_000_000]


def test_threads_that_submit_at_once_leave_dasks_settings_as_they_were():
    setting, both_inside = "distributed.admin.large-graph-warning-threshold", threading.Barrier(2)
    first_inside, first_done = threading.Event(), threading.Event()

    def get(*_, **__):
        is_second = first_inside.is_set()
        first_inside.set()
        with suppress(threading.BrokenBarrierError):  # It breaks if they take turns.
            both_inside.wait(0.2)
        if is_second:
            first_done.wait()
        return [None]

    with mock.patch("bigclust.engine.worker_checks.in_one_process", return_value=False):
        executor = Cluster(mock.Mock(get=get, nthreads=dict))
    with dask.config.set({setting: "7MB"}), ThreadPoolExecutor(2) as pool:
        pool.submit(executor.put, [1]).add_done_callback(lambda _: first_done.set())
        first_inside.wait()
        pool.submit(executor.put, [2]).result()
        assert dask.config.get(setting) == "7MB"
