"""Large pieces that are picked from blocks are copied once."""

import numpy as np

from bigclust.engine.statistic import PerRow


def test_many_small_pieces_are_joined_early_and_large_ones_only_at_the_end():
    small, large = np.zeros(10), np.zeros(100_000)
    (together,) = PerRow(len).merge([[small] * 40] * 2)
    assert len(together) == 800
    assert [piece is large for piece in PerRow(len).merge([[large] * 40] * 2)] == [True] * 80
