"""The steps of the method auto, each against a naive or an outside computation."""

import numpy as np
import pytest
from oracles import blobs, neighbours, same_partition
from scipy.sparse import block_diag, csr_array
from scipy.stats import multivariate_t, norm

from bigclust.data.axes import principal_axes
from bigclust.data.preparation import Preparation
from bigclust.data.source import in_memory
from bigclust.engine.rows import Rows
from bigclust.kernels.methods.valley import BANDWIDTH
from bigclust.kmeans.centres import Centres
from bigclust.methods.auto import graph, valley
from bigclust.methods.auto.mixture import fit_mixture
from bigclust.methods.auto.sampling import DrawStratified


def test_edges_weigh_the_jaccard_index_of_neighbourhoods():
    points = np.random.default_rng(0).normal(size=(90, 3))
    near = neighbours(points, graph.NEIGHBOURS)
    around, expected = [{row, *others} for row, others in enumerate(near)], np.zeros((90, 90))
    for row, others in enumerate(near):
        expected[row, others] = [len(around[row] & around[o]) / len(around[row] | around[o]) for o in others]
    assert np.allclose(graph.neighbour_graph(points).toarray(), expected + expected.T)


def test_communities_are_the_cliques_of_a_ring_of_cliques():
    edges = block_diag([1 - np.eye(6)] * 10).toarray()
    edges[np.arange(0, 60, 6), np.arange(-1, 59, 6)] = 1
    found = graph.communities(csr_array(np.maximum(edges, edges.T)), np.random.default_rng(0))
    assert same_partition(found, np.arange(60) // 6)


def test_discriminant_scores_are_those_of_leaving_each_row_out():
    random = np.random.default_rng(0)
    first, second = random.normal(size=(9, 4)), random.normal(1, 2, (14, 4))

    def scatter(*sides):
        return sum(len(side) * np.cov(side.T, ddof=0) for side in sides)

    ridge = np.trace(scatter(first, second)) * (valley._RIDGE / 4 + 1 / 23) * np.eye(4)

    def score(row, a, b):
        axis = np.linalg.solve(scatter(a, b) + ridge, b.mean(axis=0) - a.mean(axis=0))
        return (row - (a.mean(axis=0) + b.mean(axis=0)) / 2) @ axis

    left, right = valley.discriminant_scores(first, second)
    assert np.allclose(left, [score(row, np.delete(first, i, 0), second) for i, row in enumerate(first)])
    assert np.allclose(right, [score(row, first, np.delete(second, i, 0)) for i, row in enumerate(second)])


@pytest.mark.parametrize("gap", [3, 4, 6])
def test_the_valley_between_two_normals_is_as_deep_as_theory_says(gap):
    bell = norm.ppf((np.arange(1500) + 0.5) / 1500)
    points = np.r_[bell, bell + gap][:, None]
    found = valley.valley_between(points, np.ones(3000), np.arange(1500), np.arange(1500, 3000))
    smoothed = norm(scale=np.hypot(1, BANDWIDTH)).pdf
    assert found.ratio == pytest.approx(2 * smoothed(gap / 2) / (smoothed(0) + smoothed(gap)), abs=0.02)


def test_the_likeliest_component_is_scipys():
    values, classes = blobs(40)
    values = np.column_stack([values * (1 + classes[:, None]), values.prod(axis=1) % 3])
    mixture = fit_mixture(values, 1.0 + classes, classes)
    new = np.random.default_rng(1).uniform(-10, 50, (300, 3))
    densities = [
        share * multivariate_t(mean, np.linalg.inv(whitener.T @ whitener), df=8).pdf(new)
        for mean, whitener, share in zip(mixture.means, mixture.whiteners, mixture.shares, strict=True)
    ]
    assert np.array_equal(mixture.likeliest(new), np.argmax(densities, axis=0))


@pytest.mark.parametrize("columns", [20, 300])
def test_principal_axes_are_numpys(columns):
    values = np.random.default_rng(0).normal(size=(400, columns)) / np.arange(1, columns + 1)
    variances, axes = principal_axes(values, 5)
    _, singular, expected = np.linalg.svd(values, full_matrices=False)
    assert np.allclose(variances, singular[:5] ** 2 / 400)
    assert np.allclose(np.abs(expected[:5] @ axes), np.eye(5), atol=1e-4)


def test_the_sample_keeps_rare_and_far_rows_and_is_the_same_in_any_blocks(monkeypatch):
    values = np.random.default_rng(0).normal(size=(20_000, 2))
    values[::1000] += 50
    centres = np.array([[0.0, 0], [50, 50]])
    draw = DrawStratified(Centres.at(centres), 1000, seed=0, farthest=100)

    def drawn():
        return Rows(in_memory(values), Preparation(values.dtype)).reduce("sampling", [draw])[0]

    whole = drawn()
    monkeypatch.setattr("bigclust.data.source._BLOCK_BYTES", 1 << 14)
    assert np.array_equal(drawn().rows, whole.rows)
    farthest = np.argsort(-np.linalg.norm(values, axis=1))[:80]  # The rare rows are among them.
    assert set(farthest) <= set(whole.rows[whole.weights == 1])
    assert len(whole) < 1400
    assert whole.weights.sum() == pytest.approx(20_000, rel=0.1)
