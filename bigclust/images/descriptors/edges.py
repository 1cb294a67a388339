"""Edge histogram: the share of small blocks that hold each of five kinds of edge, in parts of the image."""

import math

import numpy as np

from bigclust.kernels.jit import kernel

KINDS = ("vertical", "horizontal", "rising", "falling", "undirected")
WANTED_BLOCKS = 1100
THRESHOLD = 11
WHOLE_WEIGHT = 5

# Each part is a range of rows and of columns in the 4 x 4 grid of sub-images.
_PARTS: dict[str, tuple[int | slice, int | slice]] = {
    **{f"cell{row}{column}": np.s_[row, column] for row in range(4) for column in range(4)},
    **{f"row{row}": np.s_[row, :] for row in range(4)},
    **{f"column{column}": np.s_[:, column] for column in range(4)},
    "top_left": np.s_[:2, :2],
    "top_right": np.s_[:2, 2:],
    "bottom_left": np.s_[2:, :2],
    "bottom_right": np.s_[2:, 2:],
    "centre": np.s_[1:3, 1:3],
    "whole": np.s_[:, :],
}
_AVERAGES = np.array([np.eye(16).reshape(4, 4, 16)[part].reshape(-1, 16).mean(0) for part in _PARTS.values()])

COLUMNS = tuple(f"{part}_{kind}" for part in _PARTS for kind in KINDS)


def edge_histogram(grey: np.ndarray) -> np.ndarray:
    """Square roots of the shares."""
    if min(grey.shape) == 1:
        grey = np.pad(grey, [(0, side == 1) for side in grey.shape], mode="edge")
    half_block = max(1, min(int(math.sqrt(grey.size / WANTED_BLOCKS) / 2), min(grey.shape) // 8))
    roots = np.sqrt(_AVERAGES @ _cell_shares(_edge_kinds(grey, half_block)))
    roots[-1] *= WHOLE_WEIGHT
    return roots.ravel()


@kernel
def _edge_kinds(grey: np.ndarray, half: int) -> np.ndarray:
    """Each block's strongest kind of edge, or len(KINDS) if it has none."""
    rows, columns = grey.shape[0] // (2 * half), grey.shape[1] // (2 * half)
    kinds = np.full((rows, columns), len(KINDS), np.uint8)
    for row in range(rows):
        upper, lower = np.zeros(grey.shape[1]), np.zeros(grey.shape[1])
        for y in range(2 * row * half, (2 * row + 1) * half):
            upper += grey[y]
            lower += grey[y + half]
        for column in range(columns):
            a = b = c = d = 0.0  # the block's quarters, in reading order
            for x in range(2 * column * half, (2 * column + 1) * half):
                a, b, c, d = a + upper[x], b + upper[x + half], c + lower[x], d + lower[x + half]
            responses = (
                a - b + c - d,
                a + b - c - d,
                2**0.5 * (a - d),
                2**0.5 * (b - c),
                2 * (a - b - c + d),
            )
            strongest, best = 0.0, 0
            for kind, response in enumerate(responses):
                if abs(response) > strongest:
                    strongest, best = abs(response), kind
            if strongest >= THRESHOLD * half * half:
                kinds[row, column] = best
    return kinds


@kernel
def _cell_shares(kinds: np.ndarray) -> np.ndarray:
    """With fewer than four blocks along a side, neighbouring cells share a block."""
    rows, columns = kinds.shape
    shares = np.empty((16, len(KINDS)))
    for cell in range(16):
        top, left = cell // 4 * rows // 4, cell % 4 * columns // 4
        bottom = max((cell // 4 + 1) * rows // 4, top + 1)
        right = max((cell % 4 + 1) * columns // 4, left + 1)
        counts = np.zeros(len(KINDS) + 1)
        for row in range(top, bottom):
            for column in range(left, right):
                counts[kinds[row, column]] += 1
        for kind in range(len(KINDS)):
            shares[cell, kind] = counts[kind] / counts.sum()
    return shares
