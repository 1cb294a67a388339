"""Homogeneous texture: the mean and deviation of the response of 30 Gabor channels.

A channel passes a narrow band, so its magnitude varies slowly and a coarse grid of samples is enough.
Folding the filtered spectrum onto a small array and transforming that gives those samples directly.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np
import scipy  # It loads scipy.fft on first use, so a run on a table does not.

from bigclust.images.descriptors.picture import levelled
from bigclust.kernels.jit import kernel

SCALES, DIRECTIONS = 5, 6
CHANNELS = SCALES * DIRECTIONS
FINEST_FREQUENCY, FINEST_BANDWIDTH = 0.375, 0.25  # cycles a pixel; both halve from scale to scale
SMALLEST_GAIN = 1e-3
FLOOR = 0.01  # grey levels, added before the logarithm; below the noise of rounding to 8 bits
LARGEST_TILE = 512
# Runs of scales (first, past the last) with the pixels between their samples.
_SAMPLINGS = ((0, 1, 2), (1, 2, 4), (2, SCALES, 8))
_FEWEST_SAMPLES = 24

COLUMNS = (
    "mean",
    "deviation",
    *(
        f"{measure}_scale{scale}_{180 // DIRECTIONS * direction}deg"
        for measure in ("energy", "spread")
        for scale in range(SCALES)
        for direction in range(DIRECTIONS)
    ),
)


@dataclass(frozen=True)
class _Fold:
    """Some channels' gains, and where each product with the spectrum lands among their grids."""

    shape: tuple[int, int, int]
    sources: np.ndarray
    targets: np.ndarray
    gains: np.ndarray


def homogeneous_texture(grey: np.ndarray) -> np.ndarray:
    """A large image is pooled over equal tiles, so that a channel means the same at every image size."""
    down, across = (math.ceil(side / LARGEST_TILE) for side in grey.shape)
    height, width = grey.shape[0] // down, grey.shape[1] // across
    moments = np.zeros((CHANNELS, 2))
    for top in range(0, down * height, height):
        for left in range(0, across * width, width):
            moments += _tile_moments(np.ascontiguousarray(grey[top : top + height, left : left + width]))
    mean, square = moments.T / (down * across)
    spread = np.sqrt(np.maximum(square - mean * mean, 0))
    return np.concatenate([_mean_and_deviation(grey), np.log(mean + FLOOR), np.log(spread + FLOOR)])


def _tile_moments(tile: np.ndarray) -> np.ndarray:
    spectrum = scipy.fft.fft2(levelled(tile)).ravel()
    moments = []
    for fold in _folds(*tile.shape):
        folded = np.zeros(fold.shape, np.complex64)
        _filter_and_fold(spectrum, fold.sources, fold.targets, fold.gains, folded.ravel())
        responses = scipy.fft.ifft2(folded, norm="forward", overwrite_x=True)
        moments.append(_magnitude_moments(responses.view(np.float32)))
    return np.concatenate(moments)


@functools.lru_cache(maxsize=4)
def _folds(height: int, width: int) -> list[_Fold]:
    folds = []
    for first, last, step in _SAMPLINGS:
        rows, columns = (
            min(side, scipy.fft.next_fast_len(max(math.ceil(side / step), _FEWEST_SAMPLES), real=True))
            for side in (height, width)
        )
        entries = _bank_entries(height, width, first, last, rows, columns)
        folds.append(_Fold(((last - first) * DIRECTIONS, rows, columns), *entries))
    return folds


@kernel
def _bank_entries(
    height: int, width: int, first: int, last: int, rows: int, columns: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A gain is 2^(-4 d^2), where d is the polar distance from the channel's centre in bandwidths."""
    reach = -math.log2(SMALLEST_GAIN) / 4
    most = height * width * (last - first) * math.ceil(2 * math.sqrt(reach))
    sources, targets, gains = np.empty(most, np.uint32), np.empty(most, np.uint32), np.empty(most, np.float32)
    count = 0
    for source in range(1, height * width):
        v = (source // width + height // 2) % height - height // 2
        u = (source % width + width // 2) % width - width // 2
        frequency = math.sqrt((u / width) ** 2 + (v / height) ** 2)
        for scale in range(first, last):
            radial = ((frequency * (1 << scale) - FINEST_FREQUENCY) / FINEST_BANDWIDTH) ** 2
            if radial > reach:
                continue
            angle = math.atan2(-v / height, u / width) * DIRECTIONS / math.pi
            place = v % rows * columns + u % columns
            for direction in range(DIRECTIONS):
                turn = abs(angle - direction)
                distance = radial + min(turn, 2 * DIRECTIONS - turn) ** 2
                if distance <= reach:
                    sources[count] = source
                    targets[count] = ((scale - first) * DIRECTIONS + direction) * rows * columns + place
                    gains[count] = math.exp(-4 * math.log(2) * distance) / (height * width)
                    count += 1
    return sources[:count].copy(), targets[:count].copy(), gains[:count].copy()


@kernel
def _filter_and_fold(
    spectrum: np.ndarray, sources: np.ndarray, targets: np.ndarray, gains: np.ndarray, folded: np.ndarray
) -> None:
    for i in range(gains.size):
        value = spectrum[sources[i]]
        folded[targets[i]] += complex(value.real * gains[i], value.imag * gains[i])


@kernel
def _magnitude_moments(responses: np.ndarray) -> np.ndarray:
    """Each channel's mean magnitude and mean square. Real and imaginary parts alternate along a row."""
    channels, rows, columns = responses.shape[0], responses.shape[1], responses.shape[2] // 2
    moments = np.empty((channels, 2))
    for channel in range(channels):
        sums, squares = np.zeros(columns), np.zeros(columns)
        for row in range(rows):
            parts = responses[channel, row]
            for column in range(columns):
                magnitude = np.float64(np.sqrt(parts[2 * column] ** 2 + parts[2 * column + 1] ** 2))
                sums[column] += magnitude
                squares[column] += magnitude * magnitude
        moments[channel, 0] = sums.sum() / (rows * columns)
        moments[channel, 1] = squares.sum() / (rows * columns)
    return moments


@kernel
def _mean_and_deviation(grey: np.ndarray) -> tuple[float, float]:
    sums, squares = np.zeros(grey.shape[1]), np.zeros(grey.shape[1])
    for row in range(grey.shape[0]):
        for column in range(grey.shape[1]):
            value = np.float64(grey[row, column])
            sums[column] += value
            squares[column] += value * value
    mean = sums.sum() / grey.size
    return mean, math.sqrt(max(squares.sum() / grey.size - mean * mean, 0.0))
