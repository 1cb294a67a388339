"""Shape: simple measures of the outlines of a mask's regions, and a threshold for images without a mask."""

import math

import numpy as np

from bigclust.images.descriptors.outlines import hull_perimeter, outlines, smoothed_outline
from bigclust.images.descriptors.picture import levelled
from bigclust.kernels.jit import kernel

COLUMNS = (
    "convexity",
    "axis_ratio",
    "compactness",
    "circular_variance",
    "elliptic_variance",
    "angle_cos",
    "angle_sin",
)
DOT = (1.0, 1.0, 1.0, 0.0, 0.0, 0.0, 0.0)
SHORTEST_OUTLINE = 16  # steps; below this the pixel grid decides the shape
FAINTEST = 1e-3  # grey levels; above float32's rounding and below one step of 16 bits


def threshold(grey: np.ndarray) -> np.ndarray:
    """The pixels that stand out from the surface, whether darker or lighter."""
    return _stand_out(_box_sums(levelled(grey)))


def shape_measures(mask: np.ndarray) -> np.ndarray:
    """The mean over regions, by length of outline. Specks count only when there is nothing larger."""
    steps, ends = outlines(mask)
    return _mean_measures(steps, ends)


@kernel
def _box_sums(image: np.ndarray) -> np.ndarray:
    """Sums over 3 x 3 pixels, with the border repeated."""
    height, width = image.shape
    result, tall = np.empty_like(image), np.empty(width + 2, np.float32)
    for row in range(height):
        above, below = image[max(row - 1, 0)], image[min(row + 1, height - 1)]
        for column in range(width):
            tall[column + 1] = above[column] + image[row, column] + below[column]
        tall[0], tall[-1] = tall[1], tall[-2]
        for column in range(width):
            result[row, column] = tall[column] + tall[column + 1] + tall[column + 2]
    return result


@kernel
def _stand_out(sums: np.ndarray) -> np.ndarray:
    """Otsu's threshold on the distance from the median, in 256 levels over the image's range."""
    lows, highs = sums[0].copy(), sums[0].copy()
    for row in range(sums.shape[0]):
        for column in range(sums.shape[1]):
            lows[column] = min(lows[column], sums[row, column])
            highs[column] = max(highs[column], sums[row, column])
    low, span = lows.min(), highs.max() - lows.min()
    mask = np.zeros(sums.size, np.bool_)
    if span < FAINTEST:
        return mask.reshape(sums.shape)
    flat, levels, stretch = sums.reshape(-1), np.empty(sums.size, np.uint8), np.float32(255 / span)
    for i in range(flat.size):
        levels[i] = np.int32((flat[i] - low) * stretch + np.float32(0.5))
    counts = np.zeros(256, np.int64)
    for value in levels:
        counts[value] += 1
    median, below = 0, counts[0]
    while 2 * below < levels.size:
        median += 1
        below += counts[median]
    distances = np.zeros(256)
    for level in range(256):
        distances[abs(level - median)] += counts[level]
    cut = _otsu(distances)
    for i in range(levels.size):
        mask[i] = (levels[i] > median + cut) | (levels[i] < median - cut)
    return mask.reshape(sums.shape)


@kernel
def _otsu(counts: np.ndarray) -> int:
    """The last level of the lower class, in the split with the largest variance between classes."""
    size, total = counts.sum(), (counts * np.arange(counts.size)).sum()
    cut, best, lower_size, lower_total = 0, 0.0, 0.0, 0.0
    for level in range(counts.size):
        lower_size += counts[level]
        lower_total += counts[level] * level
        if 0 < lower_size < size:
            between = (total * lower_size - lower_total * size) ** 2 / (lower_size * (size - lower_size))
            if between > best:
                cut, best = level, between
    return cut


@kernel
def _mean_measures(steps: np.ndarray, ends: np.ndarray) -> np.ndarray:
    longest = 0
    for region in range(ends.size - 1):
        longest = max(longest, ends[region + 1] - ends[region])
    shortest = SHORTEST_OUTLINE if longest >= SHORTEST_OUTLINE else 4  # smoothing leaves less as a dot
    totals, length = np.zeros(len(DOT)), 0
    for region in range(ends.size - 1):
        outline = steps[ends[region] : ends[region + 1]]
        if outline.size >= shortest:
            for column, value in enumerate(_measures(smoothed_outline(outline))):
                totals[column] += outline.size * value
            length += outline.size
    return totals / length if length else np.array(DOT)


@kernel
def _measures(points: np.ndarray) -> tuple[float, ...]:
    """The values of COLUMNS for one polygon, in thirds of a pixel. A corner weighs half of its two sides."""
    x, y, count = points[0], points[1], points.shape[1]
    weights = np.zeros(count)
    perimeter = area = centre_x = centre_y = 0.0
    for i in range(count):
        side = math.sqrt((x[i] - x[i - 1]) ** 2 + (y[i] - y[i - 1]) ** 2)
        weights[i - 1] += side / 2
        weights[i] += side / 2
        perimeter += side
        area += (x[i - 1] * y[i] - x[i] * y[i - 1]) / 2
        centre_x += side * (x[i] + x[i - 1]) / 2
        centre_y += side * (y[i] + y[i - 1]) / 2
    weights /= perimeter
    centre_x, centre_y = centre_x / perimeter, centre_y / perimeter

    xx = yy = 9 / 12  # a pixel's own variance, so that a line one pixel wide still has two axes
    xy = 0.0
    for i in range(count):
        dx, dy = x[i] - centre_x, y[i] - centre_y
        xx, xy, yy = xx + weights[i] * dx * dx, xy + weights[i] * dx * dy, yy + weights[i] * dy * dy

    radius = radius_squared = elliptic = elliptic_squared = 0.0
    for i in range(count):
        dx, dy = x[i] - centre_x, y[i] - centre_y
        plain = dx * dx + dy * dy
        whitened = max(yy * dx * dx - 2 * xy * dx * dy + xx * dy * dy, 0.0)  # Mahalanobis, up to a factor
        radius += weights[i] * math.sqrt(plain)
        radius_squared += weights[i] * plain
        elliptic += weights[i] * math.sqrt(whitened)
        elliptic_squared += weights[i] * whitened

    trace, gap = xx + yy, math.hypot(xx - yy, 2 * xy)
    return (
        hull_perimeter(points) / perimeter,
        math.sqrt((trace - gap) / (trace + gap)),
        2 * math.sqrt(math.pi * abs(area)) / perimeter,
        radius_squared / radius**2 - 1,
        elliptic_squared / elliptic**2 - 1,
        (xx - yy) / (2 * trace),
        -xy / trace,  # rows run down, and angles turn anticlockwise
    )
