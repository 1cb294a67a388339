"""Small pictures for the tests of images."""

import numpy as np
from PIL import Image


def noise(seed, size=(24, 32)):
    return np.random.default_rng(seed).integers(0, 256, size, np.uint8)


def defect(seed, kind="spot", side=64):
    """A noisy grey surface with a dark spot or scratch, and its mask."""
    random = np.random.default_rng(seed)
    down, across = np.indices((side, side)) - random.integers(side // 3, 2 * side // 3, (2, 1, 1))
    masks = {"spot": np.hypot(down, across) < 7, "scratch": (abs(down) < 2) & (abs(across) < 18)}
    mask = masks.get(kind, np.zeros((side, side), bool))
    return (150 + random.normal(0, 4, mask.shape) - 90 * mask).astype(np.uint8), mask


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.astype(np.uint8) * 255 if pixels.dtype == bool else pixels).save(path, **options)
    return path


def features(store):
    return store.features[: store.rows]
