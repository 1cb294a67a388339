"""Pixels as a network takes them."""

import numpy as np
from PIL import Image

from bigclust.images.pixels import as_image

IMAGENET_MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)
IMAGENET_DEVIATION = 255 * np.array([0.229, 0.224, 0.225], np.float32)
MIDDLE_GREY = 114  # the mean of those means
_CONTRAST = 40  # The standard deviation that pictures are given. Three of them fit on either side.
_NOISE = 1  # grey level added to a picture's own deviation, so that a blank one is not divided by 0


def resized(pixels: np.ndarray, width: int, height: int) -> Image.Image:
    """Stretched rather than cut, so that the ends of a long defect stay in view."""
    return as_image(pixels).resize((width, height), Image.Resampling.BICUBIC)


def standardised(pixels: np.ndarray, side: int) -> np.ndarray:
    """A square of one brightness and contrast, since those follow the lamp and exposure, not the defect."""
    levels = np.linspace(0, 255, np.iinfo(pixels.dtype).max + 1)
    shares = _histogram(pixels) / pixels.size
    levels -= (levels * shares).sum()
    deviation = (levels**2 * shares).sum() ** 0.5
    table = np.rint(levels * _CONTRAST / (deviation + _NOISE) + MIDDLE_GREY).clip(0, 255)
    return np.atleast_3d(np.asarray(resized(table.astype(np.uint8).take(pixels), side, side)))


def _histogram(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint16:
        return np.bincount(pixels.ravel(), minlength=1 << 16)
    # Pillow counts bytes as they are, where NumPy first widens each to eight.
    return np.array(Image.fromarray(pixels.reshape(len(pixels), -1)).histogram())


def coverage(region: np.ndarray | None, cells: int) -> np.ndarray:
    """Weights for a square grid over the picture, by how much of each cell is the defect."""
    shares = np.ones((cells, cells), np.float32)
    if region is not None:
        image = Image.fromarray(region.astype(np.float32))
        shares = np.asarray(image.resize((cells, cells), Image.Resampling.BOX)) + np.float32(1e-3)
    return shares / shares.sum()
