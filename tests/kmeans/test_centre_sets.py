import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bigclust.data.block import Block, BlockCache
from bigclust.kmeans.centre_sets import centre_sets
from bigclust.kmeans.centres import Centres


@given(
    rows=st.integers(0, 150),
    columns=st.integers(1, 40),
    ks=st.lists(st.integers(1, 40), min_size=2, max_size=5),
    dtype=st.sampled_from(["f4", "f8"]),
    ties=st.booleans(),
)
def test_each_set_has_the_labels_and_sums_that_it_has_alone(rows, columns, ks, dtype, ties):
    random = np.random.default_rng(rows)

    def points(count):  # Thirds tie but for rounding.
        values = random.normal(size=(count, columns))
        return (values.round() / 3 if ties else values).astype(dtype)

    values, weights, centres = points(rows), random.random(rows), [points(k) for k in ks]
    cache = BlockCache(10**6)
    for _ in range(2):  # The second visit finds the labels in the cache.
        block = Block(0, rows, values, {"weight": weights}, cache=cache)
        for own, shared in zip(centres, centre_sets(centres), strict=True):
            labels, squares = Centres.at(own).nearest(block)
            assert np.array_equal(shared.labels(block), labels)
            sums, members = shared.sums(block, False), (labels == np.arange(len(own))[:, None]) * weights
            assert sums.weights == pytest.approx(members.sum(axis=1))
            assert sums.squares == pytest.approx(members @ squares, rel=1e-5)
            assert sums.offsets[:, :columns] == pytest.approx(members @ (values.astype(float) - own[labels]))


def test_a_large_set_and_a_lone_one_share_nothing():
    small, large = np.zeros((3, 2)), np.zeros((500, 2))
    assert [each is None for each in centre_sets([small, large, small])] == [False, True, False]
    assert centre_sets([small, large]) == [None, None]
