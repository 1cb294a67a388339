"""Graphs stay in proportion to the work, however many blocks and threads there are."""

import numpy as np
import pytest
from oracles import blobs

import bigclust
from bigclust.data.preparation import Preparation
from bigclust.engine.executor import Threads
from bigclust.engine.merge_tree import blocks_in_a_task
from bigclust.engine.pairs import PairStatistic, reduce_pairs
from bigclust.engine.rows import Rows
from bigclust.engine.statistic import PerRow, Statistic


class Recording(Threads):
    """Poses as a cluster of `threads`, and notes each graph's size and what is fetched."""

    remote = can_grow = True

    def __init__(self, threads):
        self.threads, self.sizes, self.fetched = threads, [], 0

    def run(self, graph, outputs):
        self.sizes.append(len(graph.tasks))
        self.blocks = len(graph.milestones)
        return Threads().run(graph, outputs)

    def fetch(self, held):
        self.fetched += len(held)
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
