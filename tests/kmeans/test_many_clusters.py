from types import SimpleNamespace

import dask
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from bigclust import KMeans, MiniBatchKMeans
from bigclust.data.block import Block
from bigclust.engine.executor import Executor
from bigclust.engine.sampling import Sample
from bigclust.kmeans.cells import partition_by_cells
from bigclust.kmeans.centres import Centres
from bigclust.kmeans.local_search import Partition
from bigclust.kmeans.minibatch import DrawFresh, Schedule, _with_a_row_each
from bigclust.kmeans.nearby import nearby_clusters


def test_a_partition_by_cells_is_what_it_says():
    random = np.random.default_rng(0)
    sample = Sample(random.normal(size=(6000, 3)), random.uniform(0.5, 2, 6000))
    found = partition_by_cells(sample, 600, random, Executor())
    members = np.eye(600)[found.labels].T * sample.weights
    np.testing.assert_allclose(found.masses, members.sum(axis=1))
    np.testing.assert_allclose(found.means, members @ sample.values / found.masses[:, None], atol=1e-12)
    squares = np.square(sample.values - found.means[found.labels]).sum(axis=1)
    assert found.inertia == pytest.approx(squares @ sample.weights)


def test_seeds_go_where_the_error_is():
    random = np.random.default_rng(0)
    values = np.vstack([np.zeros((5000, 2)), 100 + random.normal(size=(5000, 2))])
    found = partition_by_cells(Sample(values, np.ones(10_000)), 1024, random, Executor())
    assert len(np.unique(found.labels)) == 1024 and len(np.unique(found.labels[:5000])) == 1


@pytest.mark.parametrize(("columns", "apart", "slack"), [(5, 0, 1e-5), (130, 0, 0.02), (130, 1e4, 1e-5)])
def test_nearby_clusters_are_the_cheapest(columns, apart, slack):
    random = np.random.default_rng(0)
    points = (random.normal(size=(530, columns)) + apart * (np.arange(530) % 3)[:, None]).astype("f4")
    variances, discounts = random.uniform(0.5, 1, (2, 530)).astype("f4")
    numbers, spans = nearby_clusters(points, variances, discounts, 7)
    squares = cdist(points, points, "sqeuclidean") + np.diag(np.full(530, np.inf))
    costs = (squares + variances[:, None]) * discounts
    np.testing.assert_allclose(spans, np.take_along_axis(squares, numbers, 1), rtol=1e-5)
    np.testing.assert_allclose(
        np.sort(np.take_along_axis(costs, numbers, 1)), np.sort(costs)[:, :7], rtol=slack
    )
    assert (spans[:, 1:] >= spans[:, :-1] * (1 - slack)).all()


def test_a_cluster_of_leftovers_keeps_a_row():
    sample, labels = (
        Sample(np.array([[0.0], [1], [2], [8], [9], [10]]), np.ones(6)),
        np.array([0, 0, 1, 1, 2, 2]),
    )
    means = np.array([[0.5], [5], [9.5]])
    found = Partition(
        sample, labels, means, np.full(3, 2.0), 19, np.square(sample.values - means[labels])[:, 0]
    )
    assert set(Centres.at(means).labels(sample.as_block())) == {0, 2}
    centres = _with_a_row_each(Centres.at(means), found, Executor())
    assert centres.labels(sample.as_block()).tolist() == [0, 0, 1, 2, 2, 2]


def test_fresh_draws_take_every_row_once():
    block = Block(0, 1000, np.arange(1000.0)[:, None], {})
    drawn = [DrawFresh(250, before, 1000, seed=0).pick(block).values for before in range(0, 1000, 250)]
    assert np.array_equal(np.sort(np.concatenate(drawn), axis=0), block.values)


@pytest.mark.parametrize(
    ("asked", "k", "shape", "planned"),
    [
        (Schedule(), 2047, (10**6, 384), Schedule(None, 40)),
        (Schedule(), 4096, (10**6, 255), Schedule(None, 40)),
        (Schedule(1000), 4096, (10**6, 384), Schedule(1000, 40)),
        (Schedule(), 4096, (10**9, 384), Schedule(65_536, 8)),
        (Schedule(), 4096, (100_000, 384), Schedule(100_000, 1)),
        (Schedule(updates=5), 4096, (100_000, 384), Schedule(100_000, 5)),
    ],
)
def test_only_many_wide_centres_get_a_few_large_batches(asked, k, shape, planned):
    rows = SimpleNamespace(n_rows=shape[0], n_columns=shape[1], row_bytes=4 * shape[1])
    assert asked.completed([k], rows) == planned


def test_a_large_batch_of_all_rows_stops_once_they_settle(monkeypatch):
    monkeypatch.setattr("bigclust.kmeans.minibatch.SAMPLE_BYTES", 1000)
    values = np.random.default_rng(0).normal(size=(300, 2)) + 50 * (np.arange(300) % 3)[:, None]
    assert MiniBatchKMeans(3, max_iter=40).fit(values.astype("f4")).n_iter_ < 5


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "excess"), [(KMeans, 1.02), (MiniBatchKMeans, 1.1)])
def test_many_clusters_fill_a_square_with_the_same_bits_on_any_threads(kind, excess):
    values = np.random.default_rng(0).random((250_000, 2), "f4")
    fits = []
    for threads in (1, 3):
        with dask.config.set(num_workers=threads):
            fits.append(kind(2048).fit(values))
    assert fits[0].cluster_centers_.tobytes() == fits[1].cluster_centers_.tobytes()
    hexagons = 5 / (18 * np.sqrt(3)) / 2048  # the mean square of the best tiling (Fejes Tóth)
    assert fits[0].inertia_ < excess * hexagons * len(values)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Only")
@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])
def test_many_clusters_of_few_distinct_rows(kind):
    values = np.random.default_rng(0).integers(4, size=(3000, 3)).astype("f4")
    assert kind(2100).fit(values).inertia_ == 0
