import json
import pickle

import dask
import dask.array as da
import numpy as np
import oracles
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import blobs, same_partition
from scipy.spatial.distance import cdist
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import bigclust
from bigclust import KMeans, MiniBatchKMeans

both = pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])


def column(*values, dtype=float):
    return np.array(values, dtype)[:, None]


@both
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_accepts_it(kind):
    waived = {"check_sample_weight_equivalence_on_dense_data": "scikit-learn waives it for its own k-means"}
    check_estimator(kind(2), expected_failed_checks=waived)
    values, classes = blobs()
    assert same_partition(make_pipeline(StandardScaler(), kind(4)).fit_predict(values), classes)


@given(rows=st.integers(200, 600), columns=st.integers(1, 20), k=st.integers(1, 6), weighted=st.booleans())
def test_given_centres_take_plain_lloyd_steps(small_blocks, rows, columns, k, weighted):
    random = np.random.default_rng(rows)
    values, weights = random.normal(size=(rows, columns)), random.uniform(0.1, 3, rows) if weighted else None
    model = KMeans(k, init=values[:k], max_iter=3, tol=0).fit(values, sample_weight=weights)
    np.testing.assert_allclose(
        model.cluster_centers_, oracles.lloyd(values, values[:k], 3, weights), atol=1e-12
    )
    squares = cdist(values, model.cluster_centers_, "sqeuclidean")
    assert np.array_equal(model.labels_, squares.argmin(axis=1))
    assert model.inertia_ == pytest.approx(
        np.sum(squares.min(axis=1) * (weights if weighted else 1)), rel=1e-12
    )
    np.testing.assert_allclose(model.transform(values), squares**0.5, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize(("scale", "weight"), [(1e14, 1), (1, 1e14)])
def test_a_huge_row_that_changes_its_cluster_leaves_no_trace(scale, weight):
    random = np.random.default_rng(0)
    values = np.concatenate([random.normal(size=(200, 1)), scale * column(10, 13, 14, 14, 14)])
    weights = np.array([*np.ones(200), *[weight] * 4, 100 * weight])
    start = scale * column(0, 24)  # The row at 10 begins with the small ones.
    model = KMeans(2, init=start, max_iter=6, tol=0).fit(values, sample_weight=weights)
    expected = oracles.lloyd(values, start, model.n_iter_, weights)
    np.testing.assert_allclose(model.cluster_centers_, expected, rtol=1e-10)


def test_tol_zero_ends_where_no_label_changes():
    values = np.random.default_rng(0).random((5000, 3))
    model = KMeans(12, tol=0).fit(values)
    np.testing.assert_allclose(
        model.cluster_centers_, oracles.lloyd(values, model.cluster_centers_, 1), atol=1e-11
    )


@both
@pytest.mark.parametrize("change", [lambda x: (x + 100_000).astype("f4"), lambda x: x * 1e-4])
def test_offset_and_units_do_not_matter(kind, change):
    values, classes = blobs()
    model = kind(4).fit(change(values))
    assert same_partition(model.labels_, classes)
    assert np.array_equal(model.predict(change(values)), model.labels_)


@both
def test_class_order_does_no_harm(kind, stored, monkeypatch):
    monkeypatch.setattr("bigclust.data.source._BLOCK_BYTES", 400_000)
    values, classes = blobs(50_000)
    model = kind(4).fit(stored(values, (25_000, 2)))
    assert isinstance(model.labels_, da.Array)
    assert np.unique(model.labels_.compute() * 4 + classes, return_counts=True)[1].max() >= 49_999
    assert model.inertia_ == pytest.approx(2 * len(values), rel=0.01)


def test_mini_batches_stop_early_only_if_each_is_all_the_rows():
    assert MiniBatchKMeans(4).fit(blobs()[0]).n_iter_ < 5
    assert MiniBatchKMeans(4, batch_size=50).fit(blobs()[0]).n_iter_ == 40


def test_partial_fit_follows_a_stream_in_class_order():
    values, classes = blobs()
    model = MiniBatchKMeans(4)
    for part in np.split(values, 16):
        model.partial_fit(part)
    assert same_partition(model.predict(values), classes)
    assert model.model_.arrays["masses"].sum() == len(values)


def test_partial_fit_keeps_running_means_across_a_save(tmp_path):
    MiniBatchKMeans(2, init=column(0, 100)).partial_fit(column(1, 3, 98)).save(tmp_path / "model")
    assert bigclust.load(tmp_path / "model").partial_fit(column(5, 102)).cluster_centers_.tolist() == [
        [3],
        [100],
    ]


def test_small_exact_cases():
    assert sorted(KMeans(2).fit(column(0, 1, 250, 255, dtype="u1")).cluster_centers_.ravel()) == [0.5, 252.5]
    assert KMeans(2, init=column(0, 14), max_iter=1).fit(column(0, 4, 10, 14)).inertia_ == 16
    reseeded = KMeans(3, init=column(100, 110, 500)).fit(column(100, 101, 110, 111))
    assert (len(set(reseeded.labels_)), reseeded.inertia_) == (3, 0.5)


def test_twenty_million_float32_rows_sum_exactly():
    model = KMeans(1).fit(np.tile(column(1, 3, dtype="f4"), (10_000_000, 1)))
    assert (model.cluster_centers_.item(), model.inertia_) == (2, 20_000_000)


@both
def test_too_few_distinct_rows_are_reported(kind):
    with pytest.warns(bigclust.ClusteringWarning, match="Only 3 clusters exist"):
        model = kind(5).fit(np.repeat([[0.1, 7], [0.2, 1], [0.7, 3]], 100, axis=0))
    assert model.inertia_ == 0


def test_fifty_far_rows_among_a_million_get_a_cluster():
    values = np.concatenate([blobs(250_000)[0], 1000 + blobs(50)[0][:50]]).astype("f4")
    order = np.random.default_rng(0).permutation(len(values))
    labels = KMeans(5).fit(values[order]).labels_
    assert np.array_equal(labels == labels[order.argmax()], order >= 1_000_000)


def test_wide_rows_are_searched_along_their_leading_axes_without_loss(monkeypatch):
    random = np.random.default_rng(0)
    values = random.normal(size=(9_000, 520)) / np.arange(1, 521) + 1000
    values[:15, 519] += 30  # A rare group, along the axis that matters least to the others.
    values, taken, flattened = values.astype("f4"), [], bigclust.kmeans.fit.flattened
    monkeypatch.setattr("bigclust.kmeans.fit.flattened", lambda *given: taken.append(flattened(*given)))
    in_full = KMeans(33).fit(values)
    assert taken[0].values.shape == (9_000, 127)
    monkeypatch.undo()
    model = KMeans(33).fit(values)
    assert np.array_equal(model.labels_ == model.labels_[0], np.arange(9_000) < 15)
    assert model.inertia_ < 1.003 * in_full.inertia_


@both
def test_cosine_groups_by_direction(kind):
    random, classes = np.random.default_rng(0), np.arange(400) % 2
    values = (np.array([[1, 0.2], [0.6, 1]])[classes] + random.normal(0, 0.02, (400, 2))) * random.uniform(
        1, 1000, (400, 1)
    )
    model = kind(2, metric="cosine").fit(values)
    assert same_partition(model.labels_, classes)
    np.testing.assert_allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)
    np.testing.assert_allclose(
        model.transform(values), cdist(values, model.cluster_centers_, "cosine"), atol=1e-14
    )
    assert model.inertia_ == pytest.approx(model.transform(values).min(axis=1).sum())
    with pytest.raises(ValueError, match="Row 400 is all zeros"):
        model.fit(np.vstack([values, [0, 0]]))


@both
def test_weights_decide_the_centres(kind):
    values, classes = blobs(60_000)
    model = kind(2).fit(values, sample_weight=np.where(classes < 2, 5.0, 0))
    np.testing.assert_allclose(sorted(model.cluster_centers_.tolist(), key=sum), [[0, 0], [0, 10]], atol=0.05)


@pytest.mark.parametrize(
    ("model", "weights", "message"),
    [
        (KMeans(6), None, "6 clusters from 5 rows"),
        (KMeans(0), None, "n_clusters"),
        (KMeans(2, tol=-1), None, "tol"),
        (KMeans(2, metric="manhattan"), None, "cosine"),
        (KMeans(2, init=column(1, np.nan)), None, "init"),
        (KMeans(2), [1, 1, -1, 1, 1], "row 2"),
    ],
)
def test_bad_settings_are_refused(model, weights, message):
    with pytest.raises(bigclust.InputError, match=message):
        model.fit(column(*range(5)), sample_weight=weights)


def test_a_model_survives_saving(tmp_path):
    frame = pd.DataFrame(blobs()[0], columns=["width", "height"])
    model = KMeans(4, tol=0, random_state=3).fit(frame)
    for _ in range(2):
        model.save(tmp_path / "model")
    for copy in (bigclust.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert (copy.get_params(), copy.inertia_) == (model.get_params(), model.inertia_)
        assert np.array_equal(copy.predict(frame), model.labels_)
        with pytest.raises(bigclust.InputError, match="columns"):
            copy.predict(frame[["height", "width"]])
    with pytest.raises(bigclust.InputError, match="not a bigclust model"):
        model.save(tmp_path)


@both
def test_threads_and_memory_change_no_bit(kind, stored, request):
    path = stored(np.indices((450, 450), "f4").reshape(2, -1).T, (20_000, 2))
    results = set()
    for threads in (1, 2, 4):
        if threads == 4:
            request.getfixturevalue("nothing_kept")
        with dask.config.set(num_workers=threads):
            model = kind(20, max_iter=5).fit(path)
        results.add((model.cluster_centers_.tobytes(), model.labels_.compute().tobytes(), model.inertia_))
    assert len(results) == 1


def test_a_fit_with_labels_reads_four_times_at_most(stored, counted, nothing_kept):
    array = counted(stored(blobs(80_000)[0], (20_000, 2)))
    KMeans(8).fit(array).labels_.compute()
    assert array.store.chunks_read == 4 * 16


def test_distances_to_many_centres_come_in_small_chunks(stored, monkeypatch):
    monkeypatch.setattr("bigclust.engine.rows._OUTPUT_CHUNK_BYTES", 20_000)
    values = blobs()[0]
    model = KMeans(50).fit(values)
    for data in (stored(values, (300, 2)), da.from_array(values, (300, 2))):
        assert max(model.transform(data).chunks[0]) <= 50
        assert np.array_equal(model.transform(data).compute(), model.transform(values))


def test_a_store_that_fits_is_read_once(stored, counted):
    array = counted(stored(blobs(20_000)[0], (5_000, 2)))
    KMeans(8, tol=0).fit(array)
    assert array.store.chunks_read == 16


def test_lloyd_from_the_class_means_reaches_the_reference(shared_data):
    for name, reference in json.loads((shared_data / "reference.json").read_text())["sets"].items():
        data = np.load(shared_data / reference["file"])
        values, classes = data["X"].astype(float), data["labels"]
        means = [values[classes == c].mean(axis=0) for c in range(reference["k"])]
        model = KMeans(reference["k"], init=means, tol=0).fit(values)
        assert model.inertia_ == pytest.approx(reference["lloyd"]["sse"], rel=1e-9), name


@pytest.mark.parametrize("name", ["s1", "s3", "a1", "a2", "a3", "unbalance", "birch1"])
def test_the_default_fit_finds_the_best_known_optimum(shared_data, name):
    reference = json.loads((shared_data / "reference.json").read_text())["sets"][name]
    model = KMeans(reference["k"]).fit(np.load(shared_data / reference["file"])["X"])
    assert model.inertia_ <= 1.001 * reference["lowest_sse_seen"]["value"]


def test_a_rare_group_beside_a_small_one_is_found():
    values = oracles.seven_kinds(3000)
    inertias = [KMeans(7, random_state=seed).fit(values).inertia_ for seed in range(20)]
    assert max(inertias) < 1.001 * KMeans(7, n_init=10).fit(values).inertia_
