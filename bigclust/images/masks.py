"""Telling masks from pictures where they lie in one folder."""

from collections import defaultdict

import numpy as np

from bigclust.errors import InputError
from bigclust.images.listing import FileList, are_repeated, hashed
from bigclust.images.pairing import mask_sign, pair, stem
from bigclust.images.pixels import decoded

_FILES_LOOKED_AT = 9  # of each naming pattern
_PIXELS_LOOKED_AT = 1 << 16
_FEW_LEVELS = 12  # A mask may number its classes. Sensor noise alone gives a photograph more levels.
_FLAT_SHARE = 0.85  # A mask that was resized or saved as JPEG has other levels, but only along its edges.
_RIPPLE = 8  # grey levels that JPEG adds to a flat area


def masks_among(files: FileList) -> np.ndarray:
    """Whether each file is named as the mask of another, and its pixels bear that out.

    A class of photographs may be called `label`, and binary pictures may be the data, so both are needed.
    """
    shares_stem = are_repeated(hashed(stem(file.name) for file in files))
    patterns = defaultdict(list)
    for at, file in enumerate(files):
        # With the extension, since pictures and masks may share a folder such as `segmentation`.
        if (sign := mask_sign(file.name)) or shares_stem[at]:
            patterns[sign, file.name.rpartition(".")[2].lower()].append(at)
    is_mask = np.zeros(len(files), bool)
    if flat := [group for group in patterns.values() if _mostly_masks(files.take(group))]:
        is_mask[np.concatenate(flat)] = True
        pictures = [file.name for file in files.take(np.flatnonzero(~is_mask))]
        for group in flat:
            is_mask[group] = bool(pair(pictures, [file.name for file in files.take(group)]))
    return is_mask


def _mostly_masks(files: FileList) -> bool:
    verdicts = []
    for file in files[:: -(-len(files) // _FILES_LOOKED_AT)]:
        try:
            with decoded(file) as pixels:
                verdicts.append(_is_flat(pixels))
        except InputError:
            continue
    return 2 * sum(verdicts) > len(verdicts)


def _is_flat(pixels: np.ndarray) -> bool:
    step = 1 + int((pixels.shape[0] * pixels.shape[1] / _PIXELS_LOOKED_AT) ** 0.5)
    grey = np.atleast_3d(pixels[::step, ::step]).max(axis=2).astype(int)
    if grey.min() > _RIPPLE and grey.min() < grey.max():
        return False
    at_the_ends = (grey <= _RIPPLE) | (grey >= grey.max() - _RIPPLE)
    is_mostly_black_or_white = (
        at_the_ends.mean() >= _FLAT_SHARE and np.bincount(grey.ravel()).max() > grey.size / 3
    )
    return len(np.unique(grey)) <= _FEW_LEVELS or bool(is_mostly_black_or_white)
