"""An image in the forms that the descriptors read."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from bigclust.errors import InputError
from bigclust.kernels.jit import kernel


@dataclass(frozen=True)
class Picture:
    colour: np.ndarray  # uint8; rows, columns, and one channel or three
    grey: np.ndarray  # float32 from 0 to 255, with all the precision of 16 bits
    mask: np.ndarray | None

    @classmethod
    def of(cls, pixels: np.ndarray, mask: np.ndarray | None = None) -> Picture:
        if pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,)) or pixels.size == 0:
            raise InputError(f"Pixels have shape {pixels.shape}. Give (rows, columns) or (rows, columns, 3).")
        if pixels.dtype.kind != "u" or pixels.itemsize > 2:
            raise InputError(f"Pixels have type {pixels.dtype}. Convert them to uint8 or uint16.")
        if mask is not None and mask.shape != pixels.shape[:2]:
            raise InputError(
                f"The mask has shape {mask.shape} and the image {pixels.shape[:2]}. Give them one size."
            )
        channels = np.ascontiguousarray(np.atleast_3d(pixels), dtype=pixels.dtype.newbyteorder("="))
        grey = _luma(channels) if channels.shape[2] == 3 else channels[..., 0].astype(np.float32)
        if channels.itemsize == 2:
            grey /= 257
            channels = (channels >> 8).astype(np.uint8)
        return cls(channels, grey, mask)


@kernel
def _luma(rgb: np.ndarray) -> np.ndarray:
    """BT.601 weights, summed as integers so that a grey image saved as RGB keeps its very values."""
    flat = rgb.reshape(-1)
    grey = np.empty(flat.size // 3, np.float32)
    for i in range(grey.size):
        grey[i] = np.int32(299 * flat[3 * i] + 587 * flat[3 * i + 1] + 114 * flat[3 * i + 2]) / 1000
    return grey.reshape(rgb.shape[:2])


@kernel
def levelled(grey: np.ndarray) -> np.ndarray:
    """The image less its least-squares plane, which stands for uneven lighting."""
    height, width = grey.shape
    x, y = np.arange(width) - (width - 1) / 2, np.arange(height) - (height - 1) / 2
    sums, moments = np.zeros(width), np.zeros(width)
    for row in range(height):
        for column in range(width):
            sums[column] += grey[row, column]
            moments[column] += grey[row, column] * y[row]
    across = (sums * x).sum() / (height * (x * x).sum()) if width > 1 else 0.0
    down = moments.sum() / (width * (y * y).sum()) if height > 1 else 0.0
    middle_row = sums.sum() / grey.size + across * x
    result = np.empty((height, width), np.float32)
    for row in range(height):
        for column in range(width):
            result[row, column] = grey[row, column] - middle_row[column] - down * y[row]
    return result
