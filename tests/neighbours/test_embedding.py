import numpy as np
import pytest
from scipy.spatial import KDTree
from sklearn.datasets import load_digits

from bigclust.neighbours.embedding import Embedding


def test_digits_lie_apart_and_further_rows_land_among_their_own():
    values, classes = load_digits(return_X_y=True)
    embedding = Embedding.fit(values[::2])
    tree, known = KDTree(embedding.points), classes[::2]
    # The first two principal components give 0.57.
    assert np.mean(known[tree.query(embedding.points, 11)[1][:, 1:]] == known[:, None]) > 0.94
    assert np.mean(known[tree.query(embedding.place(values[1::2]), 5)[1]] == classes[1::2, None]) > 0.94
    assert np.array_equal(Embedding.fit(values[::2]).points, embedding.points)


@pytest.mark.parametrize("shape", [(1, 5), (2, 3), (11, 4), (40, 1), (40, 2), (40, 600)])
@pytest.mark.parametrize("scale", [0, 1e-200, 1e200])
def test_any_rows_get_finite_places(shape, scale):
    values = scale * np.random.default_rng(0).normal(size=shape)
    embedding = Embedding.fit(values)
    for points, count in ((embedding.points, shape[0]), (embedding.place(values[:1]), 1)):
        assert points.shape == (count, 2) and np.isfinite(points).all()
    assert embedding.place(values[:0]).shape == (0, 2)
