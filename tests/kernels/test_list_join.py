import numpy as np
import oracles
from hypothesis import given
from hypothesis import strategies as st

from bigclust.kernels.neighbours.list_assignment import inverted
from bigclust.kernels.neighbours.list_join import nearest_in_lists


@given(
    rows=st.integers(2, 400),
    columns=st.integers(1, 40),
    count=st.sampled_from([1, 10, 16, 17, 31, 40]),
    levels=st.sampled_from([2, 50]),
    offset=st.sampled_from([0, 3000]),
)
def test_each_row_gets_the_nearest_that_share_a_list(rows, columns, count, levels, offset):
    random = np.random.default_rng(rows)
    values = random.integers(levels, size=(rows, columns)).astype("f4")  # Their squares are exact.
    lists, order = random.integers(-1, 4, size=(rows, 2), dtype="i4"), random.permutation(rows)
    lists[0] = 0
    centres = np.full((4, columns), offset, "f4")
    best = nearest_in_lists(values[order], np.argsort(order), *inverted(lists, 0, 4), centres, count)

    joined = (lists[:, :, None] == np.arange(4)).any(axis=1)
    squares = np.where(joined @ joined.T, np.rint(oracles.cdist(values, values) ** 2), np.inf)
    np.fill_diagonal(squares, np.inf)
    squares = np.pad(squares, ((0, 0), (0, count)), constant_values=np.inf)
    nearest = np.argsort(squares, axis=1, kind="stable")[:, :count]
    assert np.array_equal(best.squares, np.take_along_axis(squares, nearest, 1))
    assert np.array_equal(best.numbers, np.where(np.isinf(best.squares), -1, nearest))
