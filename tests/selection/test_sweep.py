import numpy as np
import oracles
import pytest
from oracles import blobs, same_partition

import bigclust
from bigclust.selection.sweep import values_of_k


@pytest.mark.parametrize("method", ["kmeans", "minibatch"])
@pytest.mark.filterwarnings("error")
def test_it_finds_four_blobs_and_scores_each_k_as_evaluate_would(method):
    values, classes = blobs(100)
    result = bigclust.sweep(values, range(1, 8), method=method, truth=classes)
    assert (result.best_k, result.notes, len(result.runners_up)) == (4, (), 3)
    assert same_partition(result.models[4].predict(values), classes)
    assert result.scores[4]["adjusted_rand"].value == 1
    assert result.scores[1]["dunn"].kind == "undefined"
    for k in (2, 7):
        expected = oracles.indices(values, result.models[k].predict(values))
        expected["inertia"] = -result.models[k].score(values)
        assert result.to_frame().loc[k, list(expected)].to_dict() == pytest.approx(expected, rel=1e-9)


def test_it_says_when_the_best_k_is_at_the_edge():
    values = np.repeat(10 * np.indices((4, 3)).reshape(2, -1).T, 100, axis=0) + np.random.default_rng(
        0
    ).normal(size=(1200, 2))
    with pytest.warns(bigclust.ClusteringWarning, match="the best k is at the edge of the range"):
        result = bigclust.sweep(values, range(4, 12))
    assert (result.best_k, len(result.notes)) == (11, 1)


@pytest.mark.parametrize("columns", [1, 2, 5, 30])
@pytest.mark.parametrize("law", ["uniform", "normal"])
@pytest.mark.filterwarnings("ignore")
def test_it_says_when_there_is_only_noise(columns, law):
    values = getattr(np.random.default_rng(columns), law)(size=(1000, columns))
    assert any("no clear structure" in note for note in bigclust.sweep(values, range(2, 9)).notes)


@pytest.mark.filterwarnings("ignore")
def test_a_k_without_scores_is_never_picked():
    assert bigclust.sweep(np.repeat([[0.0], [1], [5]], 20, axis=0), range(1, 6)).best_k == 3
    assert bigclust.sweep(np.array([[0.0], [1], [10], [11]]), range(1, 9)).best_k == 2
    assert "no clear structure" in bigclust.sweep(np.ones((30, 2)), range(2, 5)).notes[0]


@pytest.mark.parametrize(("name", "k"), [("s1", 15), ("a1", 20), ("a2", 35), ("a3", 50), ("unbalance", 8)])
@pytest.mark.filterwarnings("error")
def test_it_finds_the_true_k_of_benchmark_sets(shared_data, name, k):
    indices = "silhouette,davies_bouldin,calinski_harabasz"
    result = bigclust.sweep(np.load(shared_data / f"{name}.npz")["X"], range(2, k + 11), indices=indices)
    assert k == result.best_k or (name == "unbalance" and k in result.runners_up)


def test_values_of_k():
    assert [values_of_k(k) for k in ("8", "2:4", "16, 4,8", 3)] == [[8], [2, 3, 4], [4, 8, 16], [3]]
    for bad in ("5:2", "two", "0", "2:1000000000000", 70_000, 2.5):
        with pytest.raises(bigclust.InputError, match="k is"):
            values_of_k(bad)


@pytest.mark.filterwarnings("ignore")
def test_many_groups_are_structure_whatever_k_was_tried():
    values = np.repeat(6 * np.eye(30), 50, axis=0) + np.random.default_rng(0).normal(size=(1500, 30))
    result = bigclust.sweep(values, range(2, 6), indices="davies_bouldin")
    assert result.has_structure
    assert any("about 30 separate groups" in note for note in result.notes)


def test_known_classes_do_not_choose_k():
    values, classes = blobs(30)
    result = bigclust.sweep(values, range(2, 6), truth=classes // 2, indices="majority_vote,adjusted_rand")
    assert (result.best_k, result.choice.rule) == (4, "the best median rank by davies_bouldin")
    assert list(result.scores[4]) == ["majority_vote", "adjusted_rand", "davies_bouldin"]
    assert list(bigclust.sweep(values, 4, truth=classes, indices="majority_vote").scores[4]) == [
        "majority_vote"
    ]


def test_each_cluster_of_a_tree_says_how_far_its_nearest_is():
    classes = np.repeat(np.arange(3), [900, 700, 500])
    values = np.random.default_rng(0).normal(size=(2100, 4))
    values[:, 0] += np.array([0, 5, 17])[classes]
    result = bigclust.sweep(values, range(2, 6), method="auto", indices="davies_bouldin")
    assert (result.best_k, result.has_structure) == (3, True)
    assert [line.nearest for line in result.separation] == [1, 0, 1]
    assert [line.separation for line in result.separation] == pytest.approx([5, 5, 12], rel=0.08)
    assert min(line.stability for line in result.separation) > 0.95


def test_the_inertia_counts_the_weights():
    values, weights = blobs(50)[0], np.random.default_rng(0).random(200)
    result = bigclust.sweep(values, [3, 4, 5], sample_weight=weights, indices="davies_bouldin")
    for model in result.fitted.values():
        assert model.inertia == pytest.approx(weights @ oracles.cdist(values, model.centres).min(axis=1) ** 2)


@pytest.mark.slow
def test_a_trees_levels_are_scored_from_the_means_of_its_leaves(monkeypatch):
    monkeypatch.setattr("bigclust.selection.sweep.MeasureMoments", None)
    values = (1000 + blobs(100)[0]).astype("f4")
    result = bigclust.sweep(values, range(2, 7), method="auto")
    for k, model in result.fitted.items():
        labels = result.models[k].predict(values)
        expected = oracles.indices(values, labels)
        expected["inertia"] = np.square(values.astype(float) - model.centres[labels]).sum()
        assert result.to_frame().loc[k, list(expected)].to_dict() == pytest.approx(expected, rel=1e-9)
