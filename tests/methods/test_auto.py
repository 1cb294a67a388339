import numpy as np
import pytest
from oracles import blobs, same_partition
from scipy.cluster.hierarchy import cut_tree, is_monotonic, is_valid_linkage
from scipy.spatial.distance import pdist
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score
from sklearn.utils.estimator_checks import check_estimator

import bigclust
from bigclust import AutoCluster
from bigclust.data.preparation import Preparation
from bigclust.data.source import in_memory
from bigclust.engine.rows import Rows
from bigclust.methods.auto.fit import refit_auto
from bigclust.methods.auto.gaps import vast_gaps


def groups(sizes, columns, gap=10, seed=0):
    """Normal groups of unit spread, each `gap` from every other."""
    classes = np.repeat(np.arange(len(sizes)), sizes)
    noise = np.random.default_rng(seed).normal(size=(len(classes), columns))
    return np.eye(columns)[classes] * gap / 2**0.5 + noise, classes


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_accepts_it():
    excused = {"check_sample_weight_equivalence_on_dense_data": "a weight is no evidence, as a copy is none"}
    check_estimator(AutoCluster(), expected_failed_checks=excused)


@pytest.mark.parametrize(
    "data",
    [
        make_moons(800, noise=0.05, random_state=0),
        make_circles(1500, noise=0.05, factor=0.5, random_state=0),
        groups([2000, 200, 20], 6),
        groups([10, 10, 10], 3, gap=14),
        groups([100] * 3, 500, gap=16),
        (np.repeat([[0.0, 0], [0, 10], [10, 0]], 50, axis=0), np.repeat([0, 1, 2], 50)),
    ],
    ids=["moons", "rings", "unequal", "tiny", "wide", "three distinct rows"],
)
def test_it_finds_the_groups(data):
    values, classes = data
    assert same_partition(AutoCluster().fit(values).labels_, classes)


def test_thirty_groups_that_touch():
    values, classes = groups([80] * 30, 30, gap=7)
    model = AutoCluster().fit(values)
    assert model.n_clusters_ == 30
    assert adjusted_rand_score(classes, model.labels_) > 0.95


def scattered_groups(count, size, columns, spread):
    """Normal groups of unit spread, whose centres have this spread in every column."""
    random = np.random.default_rng(0)
    classes = np.repeat(np.arange(count), size)
    centres = random.normal(0, spread, (count, columns))
    return centres[classes] + random.normal(size=(len(classes), columns)), classes


@pytest.mark.parametrize(
    "shape", [(30, 50, 64, 0.6), pytest.param((100, 100, 128, 0.48), marks=pytest.mark.slow)]
)
def test_many_groups_that_noise_links_do_not_run_together(shape):
    values, classes = scattered_groups(*shape)
    model = AutoCluster().fit(values)
    assert model.n_clusters_ == pytest.approx(shape[0], rel=0.1)
    assert adjusted_mutual_info_score(classes, model.labels_) > 0.75


def test_copies_codes_constants_and_a_stray_row_make_no_clusters():
    values, classes = groups([150] * 3, 3)
    codes = np.random.default_rng(1).integers(4, size=len(values))
    values = np.column_stack([values, codes, np.ones(len(values))])
    labels = AutoCluster().fit(np.vstack([np.repeat(values, 15, axis=0), [1e9, 0, 0, 0, 1]])).labels_
    assert same_partition(labels[:-1], np.repeat(classes, 15))


def test_one_row_repeated_far_from_the_others_is_a_cluster():
    values, classes = groups([200, 200], 6)
    labels = AutoCluster().fit(np.vstack([values + 5, np.zeros((150, 6))])).labels_
    assert same_partition(labels, np.r_[classes, [2] * 150])


@pytest.mark.parametrize("far", [1e8, -1e13])
def test_groups_stay_apart_beside_a_vast_gap(far, tmp_path):
    (values, classes), (new, _) = groups([200] * 5, 5), groups([200] * 5, 5, seed=1)
    shifts = np.outer(classes >= 3, [0, 0, 0, far, 0])
    model = AutoCluster().fit(values + shifts)
    assert same_partition(model.labels_, classes)
    model.save(tmp_path / "model")
    assert np.array_equal(bigclust.load(tmp_path / "model").predict(new + shifts), model.labels_)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_huge_code_in_one_column_makes_one_cluster_more(dtype):
    values, classes = groups([200] * 3, 4)
    values[:100, 3], classes[:100] = -1e15, 3
    assert same_partition(AutoCluster().fit(values.astype(dtype)).labels_, classes)


@pytest.mark.parametrize("highest", [1e5, 1e9])
def test_wild_values_in_one_column_do_not_join_the_other_rows_clusters(highest):
    values, classes = groups([300] * 3, 4)
    is_wild = np.arange(len(values)) % 33 == 0
    values[is_wild, 3] = np.random.default_rng(0).uniform(0, highest, is_wild.sum())
    assert same_partition(AutoCluster().fit(values).labels_[~is_wild], classes[~is_wild])


def test_two_huge_codes_make_two_clusters_more():
    values, classes = groups([200] * 3, 4)
    values[:100, 3], classes[:100] = np.repeat([-1e30, -1e20], 50), np.repeat([3, 4], 50)
    assert same_partition(AutoCluster().fit(values).labels_, classes)


@pytest.mark.parametrize(("middle", "nearer"), [(1e4, 0), (19e4, 2)])
def test_the_nearer_side_of_a_vast_gap_stays_the_nearer(middle, nearer):
    places = np.outer([0, middle, 20e4], [1, 0, 0])
    model = AutoCluster().fit(np.random.default_rng(0).normal(size=(600, 3)) + np.tile(places, (200, 1)))
    between = np.array([[0.8, 0.2, 0], [0.2, 0.8, 0], [0, 0.8, 0.2], [0, 0.2, 0.8]]) @ places
    assert np.array_equal(model.predict(between), model.labels_[[0, 1, 1, 2]])
    coarser = model.cut(2).predict(places)
    assert coarser[1] == coarser[nearer]


def test_the_spaces_between_near_copies_are_no_vast_gaps():
    values = groups([200] * 3, 4)[0].repeat(3, axis=0)
    assert not len(vast_gaps(values + np.random.default_rng(0).normal(0, 1e-9, values.shape)))


def test_parallel_streaks_that_touch_at_their_tips_stay_apart():
    random = np.random.default_rng(1)
    classes = random.integers(3, size=3000)
    values = np.column_stack([random.normal(0, 15, 3000), random.normal(7 * classes)])
    assert adjusted_rand_score(classes, AutoCluster(random_state=1).fit(values).labels_) > 0.97


def test_scattered_rows_do_not_join_clusters():
    values, classes = blobs(400)
    scattered = np.random.default_rng(1).uniform(-4, 14, (160, 2))
    assert same_partition(AutoCluster().fit(np.vstack([values, scattered])).labels_[:1600], classes)


def test_scattered_rows_do_not_join_clusters_that_also_touch():
    random = np.random.default_rng(2)
    classes, centres = np.repeat(np.arange(5), 900), random.normal(size=(5, 2))
    values = 9 * centres[classes] / pdist(centres).min() + random.normal(size=(4500, 2))
    scattered = random.uniform(values.min(axis=0), values.max(axis=0), (450, 2))
    values = np.vstack([values, scattered])
    for seed in range(2):
        labels = AutoCluster(random_state=seed).fit(values).labels_
        assert adjusted_rand_score(classes, labels[:4500]) > 0.99


@pytest.mark.parametrize("columns", [2, 10, 100])
@pytest.mark.parametrize("law", ["normal", "uniform", "lognormal", "poisson"])
def test_one_cloud_is_one_cluster(law, columns):
    values = getattr(np.random.default_rng(columns), law)(size=(600, columns))
    assert AutoCluster().fit(values).n_clusters_ == 1


@pytest.mark.parametrize("values", [np.ones((1, 3)), np.ones((40, 2)), np.eye(2)])
def test_next_to_no_data_is_one_cluster(values):
    assert AutoCluster().fit(values).labels_.tolist() == [0] * len(values)


def test_the_levels_are_scipys_cuts_of_the_linkage():
    values, _ = groups([300, 200, 100], 4)
    model = AutoCluster().fit(values)
    assert is_valid_linkage(model.linkage_)
    assert is_monotonic(model.linkage_)
    assert np.bincount(model.labels_).tolist() == [300, 200, 100]
    leaves = model.cut(model.levels_[-1])
    of_rows = np.argsort(leaves.model_.arrays["clusters"])[leaves.predict(values)]
    assert np.bincount(of_rows).tolist() == model.leaf_sizes_.tolist()
    for k in (1, 2, 3, 7):
        level = model.cut(k)
        labels = level.predict(values)
        assert same_partition(labels, cut_tree(model.linkage_, k)[of_rows, 0])
        assert np.allclose(level.cluster_centers_, [values[labels == c].mean(axis=0) for c in range(k)])
    assert np.array_equal(AutoCluster(7).fit(values).labels_, labels)


def test_more_clusters_than_communities():
    assert len(np.unique(AutoCluster(60).fit(blobs(50)[0]).labels_)) == 60


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: AutoCluster(5).fit(np.repeat(np.eye(3), 9, axis=0)), "Cannot make 5 clusters"),
        (lambda: AutoCluster(600).fit(blobs(200)[0]), "at most 500"),
        (lambda: AutoCluster().fit(blobs(20)[0]).cut(70), "none of 70"),
        (lambda: AutoCluster().fit(np.eye(4), sample_weight=np.zeros(4)), "weights are zero"),
    ],
)
def test_refusals(attempt, message):
    with pytest.raises(bigclust.InputError, match=message):
        attempt()


def test_a_saved_model_predicts_and_cuts_as_before(tmp_path):
    (values, _), (new, _) = blobs(100), blobs(30, seed=1)
    model = AutoCluster(n_resamples=2).fit(values)
    model.save(tmp_path / "model")
    loaded = bigclust.load(tmp_path / "model")
    assert loaded.get_params() == model.get_params()
    assert np.array_equal(loaded.predict(values), model.labels_)
    assert np.array_equal(loaded.cut(9).predict(new), model.cut(9).predict(new))
    assert loaded.stability_.tolist() == [1, 1, 1, 1]


def test_cosine_goes_by_direction_alone():
    values, classes = groups([150] * 3, 5, gap=20)
    values *= np.random.default_rng(1).choice([1, 100], (len(values), 1))
    model = AutoCluster(metric="cosine").fit(values)
    assert same_partition(model.labels_, classes)
    assert np.allclose(np.linalg.norm(model.cluster_centers_, axis=1), 1)


def test_rows_without_weight_make_no_cluster():
    values, classes = blobs(100)
    assert AutoCluster().fit(values, sample_weight=classes > 0).n_clusters_ == 3


def test_a_rare_kind_is_found_out_of_core_in_four_reads(monkeypatch, stored, counted, nothing_kept):
    monkeypatch.setattr("bigclust.methods.auto.sampling.SAMPLE_ROWS", 4000)
    monkeypatch.setattr("bigclust.data.source._BLOCK_BYTES", 1 << 20)
    values, classes = groups([150_000, 49_960, 40], 6, gap=12)
    order = np.random.default_rng(1).permutation(len(values))
    array = counted(stored(values[order], (20_000, 6)))
    model = AutoCluster().fit(array)
    assert array.store.chunks_read == 4 * 10
    assert model.model_.settings["sample_rows"] < 5000
    assert np.array_equal(model.labels_.compute(), classes[order])


@pytest.mark.slow
def test_the_same_bits_on_a_cluster(monkeypatch, stored):
    from distributed import Client

    monkeypatch.setattr("bigclust.data.source._BLOCK_BYTES", 1 << 20)
    path = stored(groups([20_000, 5000, 100], 48)[0], (3000, 48))
    here = AutoCluster(n_resamples=1).fit(path).model_
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        there = AutoCluster(n_resamples=1).fit(path).model_
    assert len(here.centres) == 3
    assert {n: a.tobytes() for n, a in here.arrays.items()} == {
        n: a.tobytes() for n, a in there.arrays.items()
    }


def refitted(model, values):
    rows = Rows(in_memory(values), Preparation(values.dtype))
    (new, *_) = refit_auto(model, rows, 0)
    return new, AutoCluster.from_model(new).predict(values)


def test_a_refit_keeps_numbers_through_absence_and_gives_a_new_kind_the_next():
    first = AutoCluster().fit(groups([400, 200, 100, 0], 5)[0]).model_
    values, classes = groups([60, 0, 300, 500], 5, seed=1)
    second, labels = refitted(first, values)
    assert np.array_equal(labels, classes)
    assert np.allclose(second.centres[1], first.centres[1])
    values, classes = groups([100, 100, 3, 100], 5, seed=2)
    assert np.array_equal(refitted(second, values)[1], classes)


def test_a_refit_keeps_a_level_that_was_cut():
    level, new = AutoCluster(6).fit(blobs(100)[0]), blobs(150, seed=1)[0]
    model, labels = refitted(level.model_, new)
    assert np.array_equal(labels, level.predict(new))
    assert np.allclose(model.centres, [new[labels == c].mean(axis=0) for c in range(6)])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["s1", "a1", "a2", "a3", "birch1", "unbalance"])
def test_it_finds_the_true_k_of_benchmark_sets(shared_data, name):
    data = np.load(shared_data / f"{name}.npz")
    model = AutoCluster().fit(data["X"])
    assert model.n_clusters_ == pytest.approx(data["labels"].max() + 1, rel=0.05)
    assert adjusted_mutual_info_score(data["labels"], model.labels_) > 0.93


@pytest.mark.slow
def test_round_groups_that_overlap_are_not_chained(shared_data):
    data = np.load(shared_data / "s3.npz")
    assert min(AutoCluster(random_state=seed).fit(data["X"]).n_clusters_ for seed in range(5)) >= 13
