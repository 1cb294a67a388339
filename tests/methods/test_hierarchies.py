import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import blobs, same_partition
from scipy.cluster.hierarchy import fcluster, is_valid_linkage, linkage
from scipy.spatial.distance import cdist, pdist
from sklearn.utils.estimator_checks import check_estimator

import bigclust
from bigclust import ClusteringWarning, InputError, SingleLink, Ward
from bigclust.engine.executor import Executor
from bigclust.methods.hierarchy import ward

both = pytest.mark.parametrize("kind", [Ward, SingleLink])
pytestmark = pytest.mark.filterwarnings("ignore:All but:bigclust.ClusteringWarning")


def rings(each, noise=0.03):
    random = np.random.default_rng(0)
    angles, classes = random.uniform(0, 2 * np.pi, 2 * each), random.permutation(2 * each) % 2
    sines = np.sin(angles)
    values = np.column_stack([np.cos(angles) + classes, sines * (1 - classes), sines * classes])
    return values + random.normal(0, noise, values.shape), classes


def assert_each_merge_is_a_cheapest(values, tree):
    """Ward's definition, which holds however ties are broken."""
    members = {i: [i] for i in range(len(values))}
    for step, (a, b, height, size) in enumerate(tree):
        names = list(members)
        means = np.array([values[members[name]].mean(axis=0) for name in names])
        light = 1 / np.array([len(members[name]) for name in names])
        costs = cdist(means, means, "sqeuclidean") * 2 / (light + light[:, None])
        np.fill_diagonal(costs, np.inf)
        assert height**2 == pytest.approx(costs.min(), abs=1e-9)
        assert height**2 == pytest.approx(costs[names.index(a), names.index(b)], abs=1e-9)
        members[len(values) + step] = members.pop(a) + members.pop(b)
        assert size == len(members[len(values) + step])


@both
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_accepts_it(kind):
    check_estimator(kind(2))


@both
@given(
    rows=st.integers(2, 400),
    columns=st.integers(1, 20),
    k=st.integers(1, 9),
    dtype=st.sampled_from(["f4", "f8"]),
    offset=st.sampled_from([0, 100]),
)
def test_the_tree_and_its_cut_are_scipys(kind, rows, columns, k, dtype, offset):
    values = (np.random.default_rng(rows).normal(size=(rows, columns)) + offset).astype(dtype)
    values = np.random.default_rng(0).permutation(np.unique(values, axis=0))
    model, expected = kind(min(k, len(values))).fit(values), linkage(values, kind.method)
    assert model.exact_ and is_valid_linkage(model.linkage_)
    np.testing.assert_allclose(model.linkage_[:, 2], expected[:, 2], rtol=1e-9)
    if len(np.unique(expected[:, 2].round(9))) == len(expected):
        np.testing.assert_array_equal(model.linkage_[:, [0, 1, 3]], expected[:, [0, 1, 3]])
    assert same_partition(
        model.labels_, fcluster(expected, k, "maxclust") if k < len(values) else range(k)[: len(values)]
    )
    means = np.array([values[model.labels_ == c].mean(axis=0, dtype=float) for c in range(model.n_clusters)])
    np.testing.assert_allclose(model.cluster_centers_, means, rtol=1e-6, atol=1e-7)
    assert model.inertia_ == pytest.approx(np.square(values - means[model.labels_]).sum(), rel=1e-5)
    assert (np.diff(np.bincount(model.labels_)) <= 0).all()


@given(rows=st.integers(2, 50), columns=st.integers(1, 4), levels=st.integers(1, 4))
def test_ties_and_duplicates_give_a_right_tree(rows, columns, levels):
    values = np.random.default_rng(rows).integers(levels, size=(rows, columns)).astype(float)
    assert_each_merge_is_a_cheapest(values, Ward(1).fit(values).linkage_)
    np.testing.assert_allclose(SingleLink(1).fit(values).linkage_[:, 2], linkage(pdist(values))[:, 2])


@pytest.mark.parametrize("values", [np.zeros((2000, 2)), np.arange(2000.0)[:, None], np.eye(200)])
def test_ties_do_not_multiply_wards_searches(monkeypatch, values):
    asked, choices = [], ward.choices
    monkeypatch.setattr(ward, "choices", lambda *given: asked.append(len(given[2])) or choices(*given))
    ward.ward_tree(values, np.ones(len(values)), Executor())
    assert sum(asked) < 6 * len(values) and len(asked) < 100


@both
@pytest.mark.parametrize("name", ["wdbc", "steel_plates_zscore", "neu_hist48", "a1"])
def test_public_sets_agree_with_scipy(shared_data, kind, name):
    data = np.load(shared_data / f"{name}.npz")
    values, k = data["X"], data["labels"].max() + 1
    model, expected = kind(k).fit(values), linkage(values, kind.method)
    np.testing.assert_allclose(model.linkage_[-200:, 2], expected[-200:, 2], rtol=1e-9)
    assert same_partition(model.labels_, fcluster(expected, k, "maxclust"))


@both
def test_new_rows_go_with_the_nearest_training_row(kind, tmp_path):
    values, new = np.split(np.random.default_rng(1).random((900, 3)), [600])
    model = kind(7).fit(values)
    expected = model.labels_[cdist(new, values).argmin(axis=1)]
    model.save(tmp_path / "model")
    for each in model, bigclust.load(tmp_path / "model"):
        assert type(each) is kind and np.array_equal(each.linkage_, model.linkage_)
        assert np.array_equal(each.predict(new), expected)
        assert np.array_equal(each.predict(values[::-1]), model.labels_[::-1])


@both
def test_too_few_distinct_rows(kind):
    with pytest.warns(ClusteringWarning, match="Only 3 clusters exist"):
        model = kind(5).fit(np.tile([[0.1], [1.3], [5.7]], (100, 1)))
    assert model.inertia_ == 0 and same_partition(model.labels_, np.arange(300) % 3)


@both
def test_one_row(kind, tmp_path):
    kind(1).fit([[3.0, 4.0]]).save(tmp_path / "model")
    assert bigclust.load(tmp_path / "model").predict([[0, 0]]).tolist() == [0]


def test_wards_weights_are_repeated_rows():
    random = np.random.default_rng(0)
    values, weights = random.normal(size=(200, 4)), random.integers(4, size=200)
    weighted, repeated = (
        Ward(6).fit(values, sample_weight=weights),
        Ward(6).fit(values.repeat(weights, axis=0)),
    )
    np.testing.assert_allclose(weighted.linkage_[-100:, 2], repeated.linkage_[-100:, 2])
    np.testing.assert_allclose(weighted.cluster_centers_, repeated.cluster_centers_)
    assert weighted.inertia_ == pytest.approx(repeated.inertia_)


def test_cosine_heights_are_cosine_distances():
    values = np.random.default_rng(0).normal(size=(100, 5))
    model = SingleLink(3, metric="cosine").fit(values * np.arange(1, 101)[:, None])
    np.testing.assert_allclose(model.linkage_[:, 2], linkage(values, "single", "cosine")[:, 2])
    np.testing.assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)


@pytest.mark.parametrize("exact", [True, False])
def test_min_cluster_size_leaves_outliers_with_their_neighbours(exact):
    values, classes = blobs(600)
    values = np.vstack([values, [[-40, -30], [60, 50], [-30, 70], [-31, 70]]])
    with pytest.warns(ClusteringWarning, match="All but 4 rows.*min_cluster_size"):
        SingleLink(4, exact=exact).fit(values)
    model = SingleLink(4, min_cluster_size=20, exact=exact).fit(values)
    assert same_partition(model.labels_, [*classes, 0, 3, 1, 1])
    branches = np.bincount(fcluster(model.linkage_, 4, "maxclust") - 1, model.leaf_sizes_)
    assert sorted(branches) == [600, 601, 601, 602]
    with pytest.warns(ClusteringWarning) as caught:
        SingleLink(5, min_cluster_size=400, exact=exact).fit(values)
    assert any("only 4 branches of 400 rows" in str(each.message) for each in caught)


def test_micro_clusters_are_about_as_good_and_say_so(monkeypatch, stored, counted, nothing_kept):
    monkeypatch.setattr("bigclust.methods.hierarchy.gather.EXACT_ROWS", 3000)
    monkeypatch.setattr("bigclust.methods.ward.MICRO_CLUSTERS", 512)
    values = np.random.default_rng(0).normal(size=(6000, 4)) * [1, 2, 3, 4]
    array = counted(stored(values, (1000, 4)))
    with pytest.warns(ClusteringWarning, match="approximate: it merges 512 .* 3,000 rows"):
        model = Ward(10).fit(array)
    assert array.store.chunks_read == 3 * 6
    assert not model.exact_ and is_valid_linkage(model.linkage_) and model.leaf_sizes_.sum() == 6000
    assert model.inertia_ < 1.02 * Ward(10, exact=True).fit(values).inertia_
    labels = model.labels_.compute()
    np.testing.assert_allclose(model.cluster_centers_, [values[labels == c].mean(axis=0) for c in range(10)])


def test_a_size_chosen_from_the_data_keeps_rings_and_a_rare_group():
    values, classes = rings(500)
    rare = np.random.default_rng(0).normal(20, 0.1, (15, values.shape[1]))
    model = SingleLink(3, min_cluster_size=None).fit(np.vstack([values, rare, rare[:1] + 30]))
    assert same_partition(model.labels_, [*classes, *[2] * 16])


@given(rows=st.integers(1, 40), levels=st.integers(1, 30), k=st.integers(1, 9))
@pytest.mark.filterwarnings("ignore::bigclust.ClusteringWarning")
def test_a_chosen_size_never_leaves_a_cluster_empty(rows, levels, k):
    values, k = np.random.default_rng(rows).integers(levels, size=(rows, 1)) ** 2.0, min(k, rows)
    labels = SingleLink(k, min_cluster_size=None).fit_predict(values)
    assert len(set(labels)) == min(k, len(np.unique(values)))


def test_the_neighbour_graph_finds_both_rings():
    values, classes = rings(4000)
    model, exact = SingleLink(2, exact=False).fit(values), SingleLink(2).fit(values)
    assert same_partition(model.labels_, classes) and same_partition(
        model.predict(rings(500)[0]), rings(500)[1]
    )
    assert not model.exact_ and "approximate" in model.notes_[0]
    assert is_valid_linkage(model.linkage_) and model.leaf_sizes_.sum() == 8000
    assert len(model.model_.arrays["points"]) < 3000
    np.testing.assert_allclose(model.linkage_[-20:, 2], exact.linkage_[-20:, 2])


def test_a_graph_in_many_parts_is_joined_up(monkeypatch):
    monkeypatch.setattr("bigclust.methods.hierarchy.graph.exact_limit", lambda _: 300)
    places = np.random.default_rng(0).random((600, 2))
    model = SingleLink(30, exact=False).fit(places.repeat(12, axis=0))
    expected = linkage(places, "single")
    np.testing.assert_allclose(model.linkage_[-29:, 2], expected[-29:, 2])
    assert same_partition(model.labels_, fcluster(expected, 30, "maxclust").repeat(12))


@both
@pytest.mark.parametrize("exact", [True, False])
def test_threads_change_nothing(monkeypatch, kind, exact):
    import dask

    monkeypatch.setattr("bigclust.methods.ward.MICRO_CLUSTERS", 256)
    values, found = np.random.default_rng(0).integers(70, size=(4500, 2)).astype("f4"), set()
    for threads in 1, 3:
        with dask.config.set(num_workers=threads):
            model = kind(9, exact=exact).fit(values)
        found.add((model.linkage_.tobytes(), model.labels_.tobytes(), model.cluster_centers_.tobytes()))
    assert len(found) == 1


@pytest.mark.parametrize(
    ("model", "rows", "message"),
    [
        (Ward(6), 5, "6 clusters from 5 rows"),
        (Ward(2, exact="yes"), 5, "exact is 'yes'"),
        (Ward(2, exact=True), 500_001, "limit is 500,000"),
        (SingleLink(2), 50_000_001, "limit is 50,000,000"),
        (SingleLink(2, min_cluster_size=0), 5, "min_cluster_size is 0"),
        (SingleLink(2, min_cluster_size=3), 5, "2 clusters of 3 rows or more from 5"),
    ],
)
def test_refusals(model, rows, message):
    with pytest.raises(InputError, match=message):
        model.fit(np.broadcast_to(1.0, (rows, 2)))
