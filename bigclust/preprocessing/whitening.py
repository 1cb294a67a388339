"""Half-whitening of wide embeddings (after Jegou and Chum 2012).

A few leading axes, such as brightness, hold most of an embedding's variance, and its hundreds of last axes
hold noise. Evening out the first and damping the last lets the kinds show.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bigclust.data.axes import principal_axes, serial_blas
from bigclust.data.scaling import Whitening

WIDE = 64  # columns
AXES = 32
_ROWS_PER_AXIS = 8  # With fewer, the last axes would be those of noise.
_MOST_ROWS = 8000
_DAMPING = 0.3  # of the other directions. They are not dropped, since a new kind may differ only there.
_LEAST_VARIANCE = 1e-4  # of the first axis's: an axis of rounding errors must not be raised


def find_whitening(
    sample: np.ndarray, groups: Sequence[Sequence[int]]
) -> tuple[Whitening | None, np.ndarray]:
    """For a centred sample: the whitening of these groups of columns, and the variances that it leaves.

    A network's embedding is a direction, so a lone group is then brought to one length. Several are left as
    they are: those are descriptors, whose lengths tell kinds apart.
    """
    sample = np.nan_to_num(sample[:: 1 + len(sample) // _MOST_ROWS], nan=0, posinf=0, neginf=0).astype(float)
    count, axes, gains = min(AXES, len(sample) // _ROWS_PER_AXIS), [], []
    for columns in groups if count else ():
        with serial_blas():
            variances, own = principal_axes(sample[:, columns], count)
        if len(variances):
            variances = variances.clip(_LEAST_VARIANCE * variances[0])
            gains.append((variances[-1] / variances) ** 0.25 / _DAMPING)
            axes.append(np.zeros((sample.shape[1], len(variances))))
            axes[-1][columns] = own
    if not axes:
        return None, np.zeros(0)
    whitening = Whitening(np.hstack(axes), np.concatenate(gains), np.zeros(0, int), np.zeros(1))
    variances = np.square(whitening.apply(sample)).mean(axis=0)
    if len(groups) == 1:
        length = np.sqrt(variances[groups[0]].sum(keepdims=True))
        whitening = replace(whitening, normalised=np.array(groups[0]), length=length)
    return whitening, variances
