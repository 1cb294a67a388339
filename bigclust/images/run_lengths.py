"""COCO's run-length masks."""

from collections.abc import Sequence

import numpy as np


def run_lengths(counts: str | Sequence[int], width: int, height: int) -> tuple[int, ...]:
    """From either form of `counts`. Raises ValueError unless they fill the frame."""
    lengths = _decompressed(counts) if isinstance(counts, str) else list(map(int, counts))
    if min(lengths) < 0 or sum(lengths) != width * height:
        raise ValueError("the runs do not fill the frame")
    return tuple(lengths)


def corners_of(lengths: Sequence[int], height: int) -> tuple[int, int, int, int]:
    """The left, top, right and bottom of the mask. Raises ValueError if it is empty."""
    ends = np.cumsum(lengths)
    runs = np.array([ends[:-1:2], ends[1::2] - 1])  # the first and last pixel of each
    columns, rows = np.divmod(runs[:, runs[0] <= runs[1]], height)
    top, bottom = (0, height) if (columns[0] < columns[1]).any() else (rows.min(), rows.max() + 1)
    return int(columns.min()), int(top), int(columns.max() + 1), int(bottom)


def _decompressed(text: str) -> list[int]:
    """Signed numbers in digits of 5 bits, the lowest first, where a sixth bit says that more follow.

    From the fourth on, each is the difference from the last length of its own kind.
    """
    lengths: list[int] = []
    value = shift = 0
    for digit in (ord(character) - ord("0") for character in text):
        value, shift = value | (digit & 31) << shift, shift + 5
        if not digit & 32:
            if digit & 16:
                value -= 1 << shift
            lengths.append(value + lengths[-2] if len(lengths) > 2 else value)
            value = shift = 0
    return lengths
