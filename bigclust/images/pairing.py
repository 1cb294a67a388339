"""Which files are masks, which picture a mask or annotation file belongs to, and a folder's class."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from bigclust.errors import InputError
from bigclust.images.files import SUFFIXES
from bigclust.images.frames import FileList, are_repeated, hashed
from bigclust.images.pixels import decoded

Parts = tuple[str, ...]

_MASK_WORD = r"masks?|labels?|gt|ground[_ -]?truths?|seg|segmentations?|annotations?|anno?"
_MASK_FOLDER = re.compile(rf"(?:^|[_ -])(?:{_MASK_WORD})(?:$|[_ -]|class|object)", re.IGNORECASE)
_MASK_AFFIX = re.compile(rf"[_. -](?:{_MASK_WORD})$|^(?:{_MASK_WORD})[_ -]", re.IGNORECASE)
_PICTURE_FOLDERS = {"img", "imgs", "image", "images", "jpegimages", "pictures", "photos"}
_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation"}
_KNOWN_SUFFIXES = (*SUFFIXES, ".xml", ".txt", ".json")
_FILES_LOOKED_AT = 9  # of each naming pattern
_PIXELS_LOOKED_AT = 1 << 16
_FEW_LEVELS = 12  # A mask may number its classes. Sensor noise alone gives a photograph more levels.
_FLAT_SHARE = 0.85  # A mask that was resized or saved as JPEG has other levels, but only along its edges.
_RIPPLE = 8  # grey levels that JPEG adds to a flat area


def stem(name: str) -> str:
    """Without the extension. A dot may also be part of a name that was written without one."""
    return name.rpartition(".")[0] if name.lower().endswith(_KNOWN_SUFFIXES) else name


def mask_sign(name: str) -> str:
    """What in a path suggests a mask, such as `ground_truth/` or `_mask`; empty if nothing does."""
    *folders, file = stem(name).casefold().split("/")
    return "/".join([*filter(_MASK_FOLDER.search, folders), *_MASK_AFFIX.findall(file)])


def pair(pictures: Sequence[str], companions: Sequence[str]) -> dict[int, int]:
    """For each companion that has one, the position of its picture.

    Their file names agree, and as many folders above them as are needed to tell the pictures apart. Words
    such as `images`, `masks` and `_mask` do not count, nor `train` and `test` if only one side has them.
    """
    found: dict[int, int] = {}
    for form in (_exact, _plain, _without_splits):
        if len(found) < len(companions):
            waiting = {at: form(name) for at, name in enumerate(companions) if at not in found}
            found |= _pair_by_endings(list(map(form, pictures)), waiting)
    return found


def nearest(picture: str, companions: Sequence[str]) -> list[int]:
    """The companions whose folders share the most names with the picture's."""
    own = set(_plain(picture)[:-1])
    shared = [len(own.intersection(_plain(name)[:-1])) for name in companions]
    return [at for at, count in enumerate(shared) if count == max(shared)]


def folder_of(name: str) -> str:
    return posixpath.dirname(name.lstrip("/"))


def folder_classes(names: Iterable[str]) -> dict[str, str]:
    """For each folder that holds images, its name, or the one above if it is only called `images` or alike.

    Images that lie beside the class folders are unlabelled.
    """
    folders = {holder: holder for holder in map(folder_of, names)}
    while _last_folder_says_nothing(set(folders.values())):
        folders = {holder: posixpath.dirname(folder) for holder, folder in folders.items()}
    top = posixpath.commonpath(set(folders.values())) if len(folders) > 1 else ""
    return {holder: "" if folder == top else posixpath.basename(folder) for holder, folder in folders.items()}


def _last_folder_says_nothing(folders: set[str]) -> bool:
    last = {posixpath.basename(folder).casefold() for folder in folders}
    if last <= _PICTURE_FOLDERS:
        return True
    above = {posixpath.basename(posixpath.dirname(folder)).casefold() for folder in folders}
    return len(last) == 1 and len(above) > 1 and not above & (_SPLITS | {""})


def _pair_by_endings(pictures: list[Parts], waiting: dict[int, Parts]) -> dict[int, int]:
    folders = {folder for parts in pictures for folder in parts[:-1]}
    found = {}
    for depth in range(min(_longest(pictures), _longest(waiting.values())), 0, -1):
        endings = [parts[-depth:] for parts in pictures]
        counts = Counter(endings)
        only = {ending: at for at, ending in enumerate(endings) if counts[ending] == 1}
        for at, parts in waiting.items():
            if at not in found and (picture := only.get(parts[-depth:])) is not None:
                # The mask scratch/5 is not that of good/5, even if scratch/5 itself is gone.
                differs = (
                    len(parts) > depth and len(pictures[picture]) > depth and parts[-depth - 1] in folders
                )
                if not differs:
                    found[at] = picture
        if len(found) == len(waiting):
            break
    return found


def _longest(paths: Iterable[Parts]) -> int:
    return max(map(len, paths), default=0)


def _exact(name: str) -> Parts:
    """With an image's extension, since `1.jpg` and `1.png` may both be pictures."""
    return tuple(name.replace("\\", "/").split("/"))


def _plain(name: str) -> Parts:
    *folders, file = stem(name.replace("\\", "/")).casefold().split("/")
    kept = (each for each in folders if each not in _PICTURE_FOLDERS and not _MASK_FOLDER.search(each))
    return (*kept, _MASK_AFFIX.sub("", file))


def _without_splits(name: str) -> Parts:
    *folders, file = _plain(name)
    return (*(each for each in folders if each not in _SPLITS), file)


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
    for file in files.take(range(0, len(files), -(-len(files) // _FILES_LOOKED_AT))):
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
