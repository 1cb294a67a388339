"""The outer boundaries of a mask's 8-connected regions, by Suzuki and Abe's border following."""

import math

import numpy as np

from bigclust.kernels.jit import kernel

# The eight steps, anticlockwise from east. Rows run down.
_RIGHT = np.array([1, 1, 0, -1, -1, -1, 0, 1])
_DOWN = np.array([0, -1, -1, -1, 0, 1, 1, 1])
_EAST, _WEST = 0, 4
_FRESH, _SEEN, _SEEN_FROM_EAST = 1, 2, -1


def outlines(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The steps round all regions, and where each region's end: region i has steps[ends[i] : ends[i + 1]]."""
    marks = np.zeros((mask.shape[0] + 2, mask.shape[1] + 2), np.int8)
    marks[1:-1, 1:-1] = mask.astype(bool, copy=False)
    return _follow_all(marks.ravel(), marks.shape[1], np.count_nonzero(marks))


@kernel
def _follow_all(marks: np.ndarray, width: int, area: int) -> tuple[np.ndarray, np.ndarray]:
    offsets = _DOWN * width + _RIGHT
    steps = np.empty(4 * area, np.uint8)  # borders pass a pixel at most once for each of its sides
    ends = np.zeros(area + 1, np.int64)
    regions = 0
    for at in range(1, marks.size - 1):
        if marks[at] == _FRESH and marks[at - 1] == 0:
            ends[regions + 1] = _follow(marks, offsets, at, _WEST, steps, ends[regions])
            regions += 1
        elif marks[at] > 0 and marks[at + 1] == 0:
            # A hole. Following it marks its far side, which would otherwise pass for a new region.
            _follow(marks, offsets, at, _EAST, steps, ends[regions])
    return steps[: ends[regions]], ends[: regions + 1]


@kernel
def _follow(
    marks: np.ndarray, offsets: np.ndarray, start: int, outside: int, steps: np.ndarray, end: int
) -> int:
    """Write one border's steps from `end` on, mark its pixels, and return the new end."""
    back = (outside - 1) & 7
    while marks[start + offsets[back]] == 0:
        if back == outside:
            marks[start] = _SEEN_FROM_EAST
            return end
        back = (back - 1) & 7
    last, at = start + offsets[back], start
    while True:
        turn = back + 1
        while marks[at + offsets[turn & 7]] == 0:
            turn += 1
        if turn > 8:  # The search went past east, and found it empty.
            marks[at] = _SEEN_FROM_EAST
        elif marks[at] == _FRESH:
            marks[at] = _SEEN
        steps[end] = turn & 7
        end += 1
        following = at + offsets[turn & 7]
        if at == last and following == start:
            return end
        at, back = following, (turn + 4) & 7


@kernel
def smoothed_outline(steps: np.ndarray) -> np.ndarray:
    """Rows x and y: each pixel summed with its two neighbours, which evens out the staircase of a slope."""
    points = np.empty((2, steps.size), np.int64)
    x = y = 0
    for i in range(steps.size):
        before, after = steps[i - 1], steps[i]
        points[0, i] = 3 * x - _RIGHT[before] + _RIGHT[after]
        points[1, i] = 3 * y - _DOWN[before] + _DOWN[after]
        x, y = x + _RIGHT[after], y + _DOWN[after]
    return points


@kernel
def hull_perimeter(points: np.ndarray) -> float:
    """The perimeter of the convex hull of integer points. Each row's two extremes need no sorting."""
    top = points[1].min()
    rows = points[1].max() - top + 1
    absent = np.iinfo(np.int64).min
    extremes = np.full((2, rows), absent)  # the largest x, and the largest -x
    for i in range(points.shape[1]):
        row = points[1, i] - top
        extremes[0, row] = max(extremes[0, row], points[0, i])
        extremes[1, row] = max(extremes[1, row], -points[0, i])
    perimeter = float(extremes[0, 0] + extremes[1, 0] + extremes[0, -1] + extremes[1, -1])
    chain = np.empty(rows, np.int64)
    for side in range(2):
        x, size = extremes[side], 0
        for row in range(rows):
            if x[row] == absent:
                continue
            while size > 1:
                a, b = chain[size - 2], chain[size - 1]
                if (x[b] - x[a]) * (row - a) > (x[row] - x[a]) * (b - a):
                    break
                size -= 1
            chain[size] = row
            size += 1
        for i in range(1, size):
            perimeter += math.sqrt((x[chain[i]] - x[chain[i - 1]]) ** 2 + (chain[i] - chain[i - 1]) ** 2)
    return perimeter
