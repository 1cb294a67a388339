import numpy as np
import pytest
import xarray
from oracles import blobs, same_partition
from scipy.cluster.hierarchy import fcluster, linkage

import bigclust
from bigclust import InputError
from bigclust.kmeans import centres
from bigclust.methods import method_named


def rows_of(folder):
    return xarray.open_zarr(folder / "rows.zarr", consolidated=False).load()


@pytest.mark.parametrize(("method", "options"), [("ward", {}), ("single", {"min_cluster_size": 1})])
@pytest.mark.filterwarnings("ignore::bigclust.ClusteringWarning")
def test_one_tree_serves_every_k(method, options):
    values = np.random.default_rng(0).random((300, 2))
    result, tree = bigclust.sweep(values, range(2, 9), method=method, **options), linkage(values, method)
    for k, model in result.models.items():
        labels = model.predict(values)
        assert same_partition(labels, fcluster(tree, k, "maxclust"))
        assert result.scores[k]["dunn"].value == pytest.approx(
            bigclust.evaluate(values, labels, "dunn")["dunn"].value
        )
        assert model.linkage_ is result.models[2].linkage_


def test_every_k_shares_the_search_for_micro_clusters(monkeypatch):
    monkeypatch.setattr("bigclust.methods.hierarchy.gather.EXACT_ROWS", 0)
    monkeypatch.setattr("bigclust.methods.ward.MICRO_CLUSTERS", 128)
    searches, visit, counts = [], centres.Centres.visit, []
    monkeypatch.setattr(
        centres.Centres,
        "visit",
        lambda self, *a, **b: searches.append(self.n_clusters) or visit(self, *a, **b),
    )
    for ks in [3, 4, 5], range(2, 9):
        searches.clear()
        with pytest.warns(bigclust.ClusteringWarning, match="approximate"):
            assert bigclust.sweep(blobs(600)[0], ks, method="ward", indices="davies_bouldin").best_k == 4
        counts.append(searches.count(128))
    assert counts[0] == counts[1] > 0


@pytest.mark.parametrize(
    ("method", "large"),
    [("fuzzy", False), ("ward", False), ("single", False), ("ward", True), ("single", True)],
)
def test_a_run_and_its_prediction(monkeypatch, tmp_path, method, large):
    monkeypatch.setattr("bigclust.methods.hierarchy.gather.EXACT_ROWS", 0)
    monkeypatch.setattr("bigclust.methods.ward.MICRO_CLUSTERS", 128)
    values, classes = blobs(600 if large else 100)
    values[[0, 7], 1], classes[[0, 7]] = np.nan, -1
    summary = bigclust.run(values, tmp_path / "out", k="3:5", method=method, indices=["calinski_harabasz"])
    rows, model = rows_of(tmp_path / "out"), bigclust.load(tmp_path / "out")
    labels, usable = rows["cluster"].values, classes >= 0
    assert summary["k"] == 4 and same_partition(labels, classes) and labels[0] == -1
    assert any("approximate" in note for note in summary["notes"]) == large
    distances = np.linalg.norm(values - model.cluster_centers_[labels], axis=1)
    np.testing.assert_allclose(rows["distance"], distances)
    assert summary["inertia"] == pytest.approx(np.nansum(distances**2))
    bigclust.predict(tmp_path / "out", values[::-1], tmp_path / "new")
    assert np.array_equal(rows_of(tmp_path / "new")["cluster"], labels[::-1])
    if method == "fuzzy":
        shares = rows["membership"].values
        assert (
            np.array_equal(shares[usable], model.predict_proba(values[usable])) and np.isnan(shares[0]).all()
        )
        assert summary["indices"]["partition_coefficient"]["value"] == pytest.approx(
            np.nanmean((shares**2).sum(axis=1))
        )
    else:
        assert model.leaf_sizes_.sum() == usable.sum() and len(model.linkage_) == len(model.leaf_sizes_) - 1


def test_a_collapse_reaches_the_sweeps_notes():
    values = np.random.default_rng(0).normal(size=(200, 40))
    with pytest.warns(bigclust.ClusteringWarning, match="collapsed"):
        result = bigclust.sweep(values, 3, method="fuzzy", indices="davies_bouldin", m=2)
    assert result.scores[3]["xie_beni"].value == result.models[3].xie_beni_ > 1000
    assert not bigclust.sweep(values, 3, method="fuzzy", indices="davies_bouldin", m=1.02).notes


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("ward", {"m": 2}, "m belongs to the method 'fuzzy'"),
        ("fuzzy", {"min_cluster_size": 2}, "belongs to the method 'single'"),
        ("fuzzy", {"m": 1}, "above 1"),
        ("single", {"min_cluster_size": 0.5}, "whole number"),
        ("kmeans", {"colour": None}, "no option 'colour'"),
    ],
)
def test_an_option_of_another_method_is_refused(name, options, message):
    with pytest.raises(InputError, match=message):
        method_named(name).with_options(**options)


def test_single_link_refuses_weights():
    with pytest.raises(InputError, match="no sample weights"):
        bigclust.sweep(blobs()[0], 4, method="single", sample_weight=np.ones(2000))


@pytest.mark.parametrize("k", [5, range(2, 9)])
@pytest.mark.parametrize("method", ["fuzzy", "single"])
def test_the_defaults_find_the_groups_of_wide_rows(method, k):
    random, classes = np.random.default_rng(0), np.arange(600) % 5
    values = random.normal(0, 0.9, (5, 64))[classes] + random.normal(size=(600, 64))
    values[:3] *= 2  # Outliers, which plain single link would split off first.
    result = bigclust.sweep(values, k, method=method, indices="calinski_harabasz")
    assert result.best_k == 5 and not result.notes
    assert same_partition(result.models[5].predict(values), classes)


def test_single_link_counts_the_rows_that_it_skips(monkeypatch, tmp_path):
    monkeypatch.setattr("bigclust.methods.hierarchy.gather.EXACT_ROWS", 0)
    values, classes = blobs(600)
    values[::50, 0], classes[::50] = np.nan, -1
    values[1] -= 30
    summary = bigclust.run(values, tmp_path, 4, method="single", indices="davies_bouldin")
    assert summary["rows_skipped"] == 48
    assert same_partition(rows_of(tmp_path)["cluster"].values, classes)
