"""Seven points worked out by hand, and generated data against scikit-learn."""

import doctest

import numpy as np
import pytest
from oracles import same_partition
from sklearn import cluster, datasets, metrics, neighbors

import bigclust

SEVEN = np.array([0, 2, 6, 9, 13, 14, 30.0])[:, None]
VALUES, CLASSES = datasets.make_blobs(500, 5, centers=4, cluster_std=3, random_state=0)


def test_k_means_of_seven_points():
    model = bigclust.KMeans(3).fit(SEVEN)
    assert sorted(model.cluster_centers_[:, 0]) == pytest.approx([8 / 3, 12, 30])
    assert model.inertia_ == pytest.approx(56 / 3 + 14)


def test_single_link_of_seven_points_merges_at_their_gaps():
    assert bigclust.SingleLink(1).fit(SEVEN).linkage_[:, 2].tolist() == [1, 2, 3, 4, 4, 16]


def test_ward_of_seven_points():
    # {13, 14}, {0, 2}, {6, 9}, then {6, 9} with {13, 14}, those with {0, 2}, and last 30.
    added_squares = np.array([1 / 2, 2, 9 / 2, 6**2, 4 / 3 * 9.5**2, 6 / 7 * (30 - 44 / 6) ** 2])
    assert bigclust.Ward(1).fit(SEVEN).linkage_[:, 2] == pytest.approx(np.sqrt(2 * added_squares))


def test_a_fuzzy_step_on_three_points():
    # The middle row's squared distances are 1 and 4, so its memberships are 4/5 and 1/5.
    model = bigclust.FuzzyCMeans(2, m=2, init=[[0], [3]], max_iter=1).fit([[0], [1], [3.0]])
    assert model.cluster_centers_[:, 0] == pytest.approx([16 / 41, 76 / 26])


def test_lloyd_reaches_scikit_learns_centres():
    theirs = cluster.KMeans(4, init=VALUES[:4], tol=0).fit(VALUES)
    ours = bigclust.KMeans(4, init=VALUES[:4], tol=0).fit(VALUES)
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, rtol=1e-10)
    assert same_partition(ours.labels_, theirs.labels_) and ours.inertia_ == pytest.approx(theirs.inertia_)


@pytest.mark.parametrize("index", ["silhouette", "davies_bouldin", "calinski_harabasz"])
def test_an_index_is_scikit_learns(index):
    expected = getattr(metrics, f"{index}_score")(VALUES, CLASSES)
    assert bigclust.evaluate(VALUES, CLASSES, index)[index].value == pytest.approx(expected, rel=1e-8)


def test_neighbours_are_scikit_learns():
    distances, rows = neighbors.NearestNeighbors(n_neighbors=10).fit(VALUES).kneighbors()
    found = bigclust.neighbors(VALUES)
    assert np.array_equal(found.rows, rows)
    np.testing.assert_allclose(found.distances, distances)


@pytest.mark.parametrize(
    "name",
    [
        "KMeans",
        "MiniBatchKMeans",
        "FuzzyCMeans",
        "Ward",
        "SingleLink",
        "MajorityVoteClassifier",
        "evaluate",
        "neighbors",
        "Score",
    ],
)
def test_a_docstrings_example_gives_what_it_shows(name):
    (example,) = doctest.DocTestFinder(recurse=False).find(
        getattr(bigclust, name), globs={"bigclust": bigclust}
    )
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted and not failed
