"""Colour structure: for each of 256 colours, the share of 8 x 8 windows in which it appears."""

import math

import numpy as np

from bigclust.kernels.jit import kernel

WINDOW = 8
BINS = 256
# MPEG-7 cuts HMMD space into five rings by max - min, and each ring by hue and by (max + min) / 2.
RING_STARTS = (0, 6, 20, 60, 110)
HUES = (1, 4, 16, 16, 16)
SUMS = (32, 8, 4, 4, 4)
FIRST_BINS = (0, 32, 64, 128, 192)

COLUMNS = tuple(
    f"diff{start}_hue{hue}_sum{level}"
    for start, hues, sums in zip(RING_STARTS, HUES, SUMS, strict=True)
    for hue in range(hues)
    for level in range(sums)
)
_GREY_BINS = np.minimum(np.arange(256) * SUMS[0] // 255, SUMS[0] - 1).astype(np.uint8)


def colour_structure(colour: np.ndarray) -> np.ndarray:
    """Square roots of the shares, for uint8 pixels with a last axis of one channel or three."""
    step = 2 ** max(0, math.floor(math.log2(colour.shape[0] * colour.shape[1]) / 2 - 7.5))
    sampled = np.ascontiguousarray(colour[::step, ::step])
    bins = _GREY_BINS.take(sampled[..., 0]) if sampled.shape[2] == 1 else _hmmd_bins(sampled)
    return np.sqrt(_window_shares(bins))


@kernel
def _hmmd_bins(rgb: np.ndarray) -> np.ndarray:
    flat = rgb.reshape(-1)
    bins = np.empty(flat.size // 3, np.uint8)
    for i in range(bins.size):
        red, green, blue = np.int32(flat[3 * i]), np.int32(flat[3 * i + 1]), np.int32(flat[3 * i + 2])
        high, low = max(red, green, blue), min(red, green, blue)
        difference, middle = high - low, (high + low + 1) >> 1
        if difference < RING_STARTS[1]:
            bins[i] = _GREY_BINS[middle]
            continue
        ring = 1 + (difference >= RING_STARTS[2]) + (difference >= RING_STARTS[3])
        ring += difference >= RING_STARTS[4]
        if high == red:
            sixths = green - blue + 6 * difference
        else:
            sixths = blue - red + 2 * difference if high == green else red - green + 4 * difference
        degrees = int(60 * sixths / difference + 0.5) % 360
        start, sums = RING_STARTS[ring], SUMS[ring]
        level = min(int((middle - start / 2) * sums / (255 - start)), sums - 1)
        bins[i] = FIRST_BINS[ring] + degrees * HUES[ring] // 360 * sums + level
    return bins.reshape(rgb.shape[:2])


@kernel
def _window_shares(bins: np.ndarray) -> np.ndarray:
    """Eight colours at a time are the bits of a byte, so a window's colours are the OR of its pixels."""
    height, width = bins.shape
    tall, wide = min(WINDOW, height), min(WINDOW, width)
    rows, columns = height - tall + 1, width - wide + 1
    flat = bins.reshape(-1)
    occurs = np.zeros(BINS // 8, np.bool_)
    for value in flat:
        occurs[value >> 3] = True
    shares = np.zeros(BINS)
    for octet in np.flatnonzero(occurs):
        bits, first = np.zeros(-(-flat.size // 8) * 8, np.uint8), np.uint8(8 * octet)
        for i in range(flat.size):
            place = np.uint8(flat[i] - first)
            bits[i] = np.uint8(1 << (place & 7)) if place < 8 else np.uint8(0)
        windows = _or_ahead(_or_ahead(bits, wide, 1), tall, width)
        windows[rows * width :] = 0
        for row in range(rows):
            windows[row * width + columns : (row + 1) * width] = 0
        for bit in range(8):
            shares[8 * octet + bit] = _count_bytes_with(bit, windows.view(np.int64)) / (rows * columns)
    return shares


@kernel
def _count_bytes_with(bit: int, words: np.ndarray) -> int:
    """The eight bytes of a word count side by side, and are emptied before they can overflow."""
    count = 0
    for start in range(0, words.size, 112):
        run, counters = words[start : start + 112], 0
        for i in range(run.size):
            counters += (run[i] >> bit) & 0x0101010101010101
        for shift in range(0, 64, 8):
            count += (counters >> shift) & 255
    return count


@kernel
def _or_ahead(bits: np.ndarray, length: int, stride: int) -> np.ndarray:
    """Each element ORed with those that follow it at this stride, `length` in all, by doubling."""
    covered = 1
    while covered < length:
        reach = min(covered, length - covered)
        ahead, merged = bits[reach * stride :], bits.copy()
        for i in range(ahead.size):
            merged[i] |= ahead[i]
        bits, covered = merged, covered + reach
    return bits
