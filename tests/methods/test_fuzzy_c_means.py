import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import blobs, same_partition
from scipy.spatial.distance import cdist, pdist
from scipy.special import softmax
from sklearn.utils.estimator_checks import check_estimator

import bigclust
from bigclust import ClusteringWarning, FuzzyCMeans, InputError


def memberships(values, centres, m):
    return softmax(-np.log(cdist(values, centres, "sqeuclidean")) / (m - 1), axis=1)


def stepped(values, centres, m, steps, weights=1):
    for _ in range(steps):
        pulls = memberships(values, centres, m).T ** m * weights
        centres = pulls @ values / pulls.sum(axis=1, keepdims=True)
    return centres


@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_accepts_it():
    waived = {"check_sample_weight_equivalence_on_dense_data": "scikit-learn waives it for its own k-means"}
    check_estimator(FuzzyCMeans(2), expected_failed_checks=waived)


@given(
    rows=st.integers(50, 400),
    columns=st.integers(1, 20),
    k=st.integers(2, 19),
    m=st.sampled_from([1.1, 1.37, 2, 3.5]),
    weighted=st.booleans(),
)
@pytest.mark.filterwarnings("ignore::bigclust.ClusteringWarning")
def test_steps_and_figures_follow_the_definitions(small_blocks, rows, columns, k, m, weighted):
    random = np.random.default_rng(rows)
    values, weights = (
        random.normal(size=(rows, columns)),
        random.uniform(0.1, 3, rows) if weighted else np.ones(rows),
    )
    start = values[:k] + 0.01
    model = FuzzyCMeans(k, m=m, init=start, max_iter=3, tol=0)
    centres = model.fit(values, sample_weight=weights if weighted else None).cluster_centers_
    np.testing.assert_allclose(centres, stepped(values, start, m, 3, weights), atol=1e-10)
    with np.errstate(divide="ignore", invalid="ignore"):
        shares, squares = memberships(values, centres, m), cdist(values, centres, "sqeuclidean")
    on_a_centre = squares.min(axis=1) == 0
    shares[on_a_centre] = squares[on_a_centre] == 0
    np.testing.assert_allclose(model.predict_proba(values), shares, atol=1e-12)
    assert np.array_equal(model.labels_, shares.argmax(axis=1))
    objective = weights @ (shares**m * squares).sum(axis=1)
    assert model.objective_ == pytest.approx(objective)
    assert model.partition_coefficient_ == pytest.approx(np.average((shares**2).sum(axis=1), weights=weights))
    assert model.xie_beni_ == pytest.approx(objective / weights.sum() / pdist(centres, "sqeuclidean").min())


@pytest.mark.parametrize("m", [1.0001, 1.5, 2, 20])
def test_a_row_on_a_centre_belongs_to_it_alone(m):
    values = np.tile([[0.0], [4.0], [8.0]], (5, 1))
    model = FuzzyCMeans(3, m=m, init=values[:3]).fit(values)
    assert np.array_equal(model.predict_proba([[0], [4], [8]]), np.eye(3))
    assert (model.partition_coefficient_, model.xie_beni_) == (1, 0)
    assert model.predict_proba([[2]])[0, 0] == model.predict_proba([[2]])[0, 1]


@pytest.mark.parametrize(("dtype", "scale", "offset"), [("f8", 1, 0), ("f4", 1, 100_000), ("f4", 1e-4, 0)])
def test_the_default_fit_reaches_a_fixed_point(dtype, scale, offset):
    values, classes = blobs()
    values = (values * scale + offset).astype(dtype)
    model = FuzzyCMeans(4).fit(values)
    assert same_partition(model.labels_, classes)
    settled = stepped(values.astype(float), model.cluster_centers_, 2, 30)
    np.testing.assert_allclose(model.cluster_centers_, settled, rtol=1e-7, atol=1e-4 * scale)


@pytest.mark.filterwarnings("ignore:Only . clusters")
def test_a_collapse_is_reported_and_its_remedy_works():
    random = np.random.default_rng(0)
    classes = np.arange(600) % 6
    values = random.normal(0, 0.9, (6, 64))[classes] + random.normal(size=(600, 64))
    with pytest.warns(ClusteringWarning, match="collapsed.* only 1 place.* to 1.2"):
        assert FuzzyCMeans(6, m=2).fit(values).partition_coefficient_ == pytest.approx(1 / 6, abs=1e-3)
    assert same_partition(FuzzyCMeans(6, m=1.2).fit_predict(values), classes)


def test_the_default_fuzzifier_is_lowered_only_where_it_must_be_and_is_saved(tmp_path):
    random, classes = np.random.default_rng(0), np.arange(600) % 6
    values = random.normal(0, 0.9, (6, 64))[classes] + random.normal(size=(600, 64))
    model = FuzzyCMeans(6).fit(values)
    assert model.m_ < 2 and same_partition(model.labels_, classes)
    model.save(tmp_path / "model")
    assert np.array_equal(
        bigclust.load(tmp_path / "model").predict_proba(values), model.predict_proba(values)
    )
    assert FuzzyCMeans(4).fit(blobs()[0]).m_ == 2


def test_a_step_is_one_read_and_memberships_are_lazy(stored, counted, nothing_kept, tmp_path):
    values, _ = blobs()
    array = counted(stored(values, (500, 2)))
    model = FuzzyCMeans(4, m=1.5, init=values[::500], max_iter=4, tol=0).fit(array)
    model.save(tmp_path / "model")
    loaded = bigclust.load(tmp_path / "model")
    shares = loaded.predict_proba(array)
    assert array.store.chunks_read == (4 + 1) * 4
    assert np.array_equal(shares.compute(), model.predict_proba(values))
    assert (loaded.m, loaded.xie_beni_) == (1.5, model.xie_beni_)


@pytest.mark.parametrize("m", [1, 0.5, np.nan, np.inf, "2"])
def test_a_bad_fuzzifier_is_refused(m):
    with pytest.raises(InputError, match="above 1"):
        FuzzyCMeans(2, m=m).fit(blobs()[0])
