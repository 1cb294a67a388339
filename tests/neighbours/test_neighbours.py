import numpy as np
import oracles
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st

import bigclust


@given(
    rows=st.integers(12, 400),
    columns=st.integers(1, 20),
    count=st.integers(1, 11),
    dtype=st.sampled_from(["u1", "f8"]),
)
def test_exact_neighbours_follow_the_tie_rule(monkeypatch, rows, columns, count, dtype):
    monkeypatch.setattr("bigclust.data.source._BLOCK_BYTES", 500 * columns)
    values = np.random.default_rng(rows).integers(4, size=(rows, columns)).astype(dtype)
    distances, numbers = result = bigclust.neighbors(values, count)
    matrix = oracles.cdist(values, values)
    assert np.array_equal(numbers, oracles.neighbours(values, count))
    assert np.array_equal(distances, np.take_along_axis(matrix, numbers, 1))
    assert result.recall is None
    asked = bigclust.neighbors(values, count, queries=values[:5])
    assert np.array_equal(asked.rows, np.argsort(matrix[:5], axis=1, kind="stable")[:, :count])


def test_cosine_neighbours():
    values = np.random.default_rng(0).normal(size=(200, 5))
    distances, rows = bigclust.neighbors(values, 3, metric="cosine")
    assert np.array_equal(rows, oracles.neighbours(values, 3, "cosine"))
    np.testing.assert_allclose(
        distances, np.take_along_axis(oracles.cdist(values, values, "cosine"), rows, 1)
    )


@pytest.mark.parametrize("wanted", [0.8, 0.97])
def test_the_graph_reports_its_true_recall(tmp_path, stored, wanted, monkeypatch):
    monkeypatch.setattr("bigclust.data.source._BLOCK_BYTES", 1 << 19)
    values = np.random.default_rng(0).normal(size=(30_000, 12)).astype("f4")
    truth = bigclust.neighbors(values, exact=True).rows
    result = bigclust.neighbors(stored(values, (4000, 12)), recall=wanted, out=tmp_path / "graph.zarr")
    graph = xarray.open_zarr(tmp_path / "graph.zarr", consolidated=False)
    rows = graph["rows"].values
    recall = (rows[:, :, None] == truth[:, None, :]).any(axis=2).mean()
    assert wanted <= recall < 1
    assert abs(recall - result.recall.value) <= result.recall.high - result.recall.low < 0.03
    assert np.array_equal(result.rows.compute(), rows)
    np.testing.assert_allclose(
        graph["distances"], np.linalg.norm(values[rows] - values[:, None], axis=2), rtol=1e-5
    )
    for taken in "graph.zarr", "graph.zarr/zarr.json":
        with pytest.raises(bigclust.InputError, match="exists"):
            bigclust.neighbors(values, out=tmp_path / taken)


def test_the_graph_fills_every_place_among_duplicates_and_outliers():
    values = np.repeat(np.random.default_rng(0).standard_cauchy((2500, 6)), [2000] + [1] * 2499, axis=0)
    distances, rows = bigclust.neighbors(values, 5, exact=False)
    assert np.isfinite(distances).all()
    assert (rows != np.arange(len(values))[:, None]).all()
    assert rows[7].tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-3, 1e3), (1e-25, 0), (1e25, 0)])
def test_codes_only_filter_the_exact_search(monkeypatch, scale, offset):
    monkeypatch.setattr("bigclust.neighbours.exact._FEWEST_CODED_PAIRS", 0)
    random = np.random.default_rng(0)
    values = scale * random.integers(4, size=(700, 14)) + offset * random.integers(2, size=(700, 1))
    distances, rows = bigclust.neighbors(values, 6)
    everyone, matrix = np.arange(700)[:, None], oracles.cdist(values, values)
    truth = oracles.neighbours(values, 6)
    np.testing.assert_allclose(distances, matrix[everyone, truth], rtol=1e-12)
    assert scale != 1 or np.array_equal(rows, truth)


def test_too_many_neighbours_are_refused():
    with pytest.raises(bigclust.InputError, match="only 4 rows"):
        bigclust.neighbors(np.eye(5), 5)


@given(rows=st.integers(400, 900), columns=st.integers(1, 5), levels=st.sampled_from([2, 9, 10**6]))
def test_trees_find_the_true_distances(monkeypatch, small_blocks, rows, columns, levels):
    monkeypatch.setattr("bigclust.neighbours.graph._BLOCK_BYTES", 5000)
    values = np.random.default_rng(rows).integers(levels, size=(rows, columns)).astype(float)
    distances, found = bigclust.neighbors(values, 7, exact=False)
    all_pairs, everyone = oracles.cdist(values, values), np.arange(rows)[:, None]
    np.testing.assert_allclose(distances, all_pairs[everyone, oracles.neighbours(values, 7)], rtol=1e-12)
    np.testing.assert_allclose(distances, all_pairs[everyone, found], rtol=1e-12)
    assert all(len({row, *others}) == 8 for row, others in enumerate(found.tolist()))
