import numpy as np
import pytest
from scipy.spatial import KDTree
from sklearn.datasets import load_digits

from bigclust.neighbours.neighbour_map import NeighbourMap


def test_digits_lie_apart_and_further_rows_land_among_their_own():
    values, classes = load_digits(return_X_y=True)
    drawn = NeighbourMap.fit(values[::2])
    tree, known = KDTree(drawn.points), classes[::2]
    # The first two principal components give 0.57.
    assert np.mean(known[tree.query(drawn.points, 11)[1][:, 1:]] == known[:, None]) > 0.94
    assert np.mean(known[tree.query(drawn.place(values[1::2]), 5)[1]] == classes[1::2, None]) > 0.94
    assert np.array_equal(NeighbourMap.fit(values[::2]).points, drawn.points)


@pytest.mark.parametrize("shape", [(1, 5), (2, 3), (11, 4), (40, 1), (40, 2), (40, 600)])
@pytest.mark.parametrize("scale", [0, 1e-200, 1e200])
def test_any_rows_get_finite_places(shape, scale):
    values = scale * np.random.default_rng(0).normal(size=shape)
    drawn = NeighbourMap.fit(values)
    for points, count in ((drawn.points, shape[0]), (drawn.place(values[:1]), 1)):
        assert points.shape == (count, 2) and np.isfinite(points).all()
    assert drawn.place(values[:0]).shape == (0, 2)
