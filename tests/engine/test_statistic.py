"""Pieces that are picked from blocks come out in order, and large ones are copied once."""

from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bigclust.engine import statistic
from bigclust.engine.sampling import Sample
from bigclust.engine.statistic import PerRow, joined


@given(st.lists(st.tuples(st.integers(0, 5), st.sampled_from(["f4", "f4", "f8"]), st.booleans()), min_size=1))
def test_threads_join_arrays_as_numpy_does(kinds):
    random = np.random.default_rng(0)
    parts = [
        random.random((n, 3)).astype(dtype, order="F" if by_column else "C") for n, dtype, by_column in kinds
    ]
    with mock.patch.object(statistic, "_WORTH_THREADS", 0):
        whole = joined([Sample(part, part[:, 0].copy()) for part in parts])
    expected = np.concatenate(parts)
    assert whole.values.dtype == expected.dtype
    assert np.array_equal(whole.values, expected)
    assert np.array_equal(whole.weights, expected[:, 0])


def test_many_small_pieces_are_joined_early_and_large_ones_only_at_the_end():
    small, large = np.zeros(10), np.zeros(100_000)
    (together,) = PerRow(len).merge([[small] * 40] * 2)
    assert len(together) == 800
    assert [piece is large for piece in PerRow(len).merge([[large] * 40] * 2)] == [True] * 80
