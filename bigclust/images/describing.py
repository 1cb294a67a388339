"""Describing frames on the Dask workers. Each frame is decoded once, however many defects it has."""

import hashlib
import io
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bigclust.data.files import read, write
from bigclust.data.locations import is_remote, reaching
from bigclust.engine.executor import current_executor
from bigclust.engine.progress import Watcher, watched_by, watcher
from bigclust.errors import InputError
from bigclust.images.describer import Describer
from bigclust.images.duplicates import perceptual_hash
from bigclust.images.files import as_text
from bigclust.images.frames import Frame
from bigclust.images.pixels import CAMERA_DEPTHS, bits_used, decoded, read_mask
from bigclust.images.regions import Annotation, Box

STAGE, _DEPTH_STAGE = "describe images", "find the bit depth"
FRAMES_PER_TASK = 32  # Whatever the workers, so that a run that resumes on others finds its batches.
_TASKS_PER_THREAD = 16  # in one round, at whose end threads wait for the slowest
_DEPTH_SAMPLE = 64


class Described(NamedTuple):
    """The rows of some frames."""

    features: np.ndarray  # NaN if the picture cannot be read
    boxes: np.ndarray  # x, y, width and height; zeros for a whole frame
    hashes: np.ndarray
    problems: np.ndarray  # why the row has no features, or ""
    misplaced: np.ndarray  # whether the problem is that its box does not fit the image


class _Defect(NamedTuple):
    features: np.ndarray | float = np.nan
    box: Box | None = None
    hash: str = ""
    problem: str = ""
    misplaced: bool = False


@dataclass(frozen=True)
class _FrameBatch:
    """Dask would look inside a bare list for tasks."""

    frames: Sequence[Frame]
    roots_must_exist: bool = True


_Round = tuple[list[_FrameBatch], Watcher]


def describe_frames(
    frames: Sequence[Frame], describer: Describer, checkpoints: Path | None = None, listed: bool = True
) -> Iterator[tuple[Sequence[Frame], Described]]:
    """Batches of frames with their rows, in order. Those found in `checkpoints` are not described again.

    `listed` says that the files were found by listing their folders, which every worker must then see.
    """
    executor = current_executor()
    [held] = executor.put([describer])
    for some, progress in _rounds(frames, STAGE, listed):
        files = [_checkpoint(checkpoints, describer, batch) for batch in some]
        are_saved = [file is not None and file.exists() for file in files]
        calls = [(held, batch) for batch, is_saved in zip(some, are_saved, strict=True) if not is_saved]
        with watched_by(progress):
            fresh = iter(executor.map(STAGE, _describe_batch, calls) if calls else ())
        for batch, file, is_saved in zip(some, files, are_saved, strict=True):
            described = Described(**np.load(io.BytesIO(read(str(file))))) if is_saved else next(fresh)
            if file and not is_saved:
                np.savez(content := io.BytesIO(), **described._asdict())
                write(str(file), content.getvalue())
            yield batch.frames, described


def describe_frame(frame: Frame, describer: Describer) -> Described:
    return _describe_batch(describer, _FrameBatch([frame], roots_must_exist=False))


def camera_depth(frames: Sequence[Frame]) -> int:
    """The bits that the brightest 16-bit file uses, so that a dark one stays dark. 0 without such files."""
    depth = _deepest(_FrameBatch(frames[:: 1 + len(frames) // _DEPTH_SAMPLE]))
    if depth in (0, CAMERA_DEPTHS[-1]) or len(frames) < _DEPTH_SAMPLE:
        return depth
    for some, progress in _rounds(frames, _DEPTH_STAGE):
        with watched_by(progress):
            depth = max(depth, *current_executor().map(_DEPTH_STAGE, _deepest, zip(some)))
    return depth


def _rounds(frames: Sequence[Frame], step: str, listed: bool = True) -> Iterator[_Round]:
    """As many batches as the workers are given at one time, and the watcher of their progress."""
    size = FRAMES_PER_TASK * _TASKS_PER_THREAD * current_executor().threads
    for first in range(0, len(frames), size):
        some = frames[first : first + size]
        starts = range(0, len(some), FRAMES_PER_TASK)
        batches = [_FrameBatch(some[at : at + FRAMES_PER_TASK], listed) for at in starts]
        yield batches, _Share(watcher(), first / len(frames), len(some) / len(frames))
    watcher().advance(step, 1)


def _deepest(batch: _FrameBatch) -> int:
    return max((bits_used(frame.file) for frame in batch.frames), default=0)


class _Share(Watcher):
    """Reports one round's progress as its share of the whole."""

    def __init__(self, whole: Watcher, start: float, length: float) -> None:
        self._whole, self._start, self._length = whole, start, length

    def advance(self, stage: str, fraction: float) -> None:
        if (done := self._start + fraction * self._length) < 1 - 1e-9:
            self._whole.advance(stage, done)


def _describe_batch(describer: Describer, batch: _FrameBatch) -> Described:
    # A worker that lacks the files must stop the job, not call its share unreadable.
    for root in {file.root for frame in batch.frames for file in (frame.file, frame.mask) if file}:
        if batch.roots_must_exist and not is_remote(root) and not Path(root).exists():
            raise InputError(f"A worker cannot see {root}. Put the images where all workers reach them.")
    rows = list(itertools.chain.from_iterable(_rows(frame, describer) for frame in batch.frames))
    features = np.empty((len(rows), len(describer.columns)), np.float32)
    for position, row in enumerate(rows):
        features[position] = row.features
    _, boxes, *others = zip(*rows, strict=True)
    return Described(features, np.array([box or (0, 0, 0, 0) for box in boxes]), *map(np.array, others))


def _rows(frame: Frame, describer: Describer) -> list[_Defect]:
    with reaching(frame.file.root):
        try:
            mask = _mask(frame)
            with decoded(frame.file, describer.recipe.bits) as pixels:
                if frame.annotations:
                    return [_annotated_row(pixels, each, describer) for _, each in frame.annotations]
                return [_masked_row(pixels, mask, describer)]
        except (InputError, PermissionError) as error:
            return [_Defect(problem=as_text(str(error)))] * len(frame.ids)


def _mask(frame: Frame) -> np.ndarray | None:
    try:
        return None if frame.mask is None else read_mask(frame.mask)
    except InputError as error:
        raise InputError(f"its mask cannot be read: {error}") from None


def _masked_row(pixels: np.ndarray, mask: np.ndarray | None, describer: Describer) -> _Defect:
    if mask is not None and mask.shape != pixels.shape[:2]:
        raise InputError(f"its mask has shape {mask.shape} and the image {pixels.shape[:2]}")
    if mask is None or not describer.recipe.crops or (box := Box.around(mask)) is None:
        return _Defect(describer.describe(pixels, mask), None, perceptual_hash(pixels))
    crop = box.with_margin(pixels.shape)
    return _Defect(describer.describe(crop.cut(pixels), crop.cut(mask)), box, perceptual_hash(pixels))


def _annotated_row(pixels: np.ndarray, annotation: Annotation, describer: Describer) -> _Defect:
    try:
        box = annotation.box_in(pixels.shape)
    except InputError as error:
        return _Defect(problem=str(error), misplaced=True)
    crop = box.with_margin(pixels.shape)
    inside = Box(box.x - crop.x, box.y - crop.y, box.width, box.height).slices
    features = describer.describe(crop.cut(pixels), annotation.mask_in(crop, pixels.shape), inside)
    return _Defect(features, box, perceptual_hash(crop.cut(pixels)))


def _checkpoint(folder: Path | None, describer: Describer, batch: _FrameBatch) -> Path | None:
    """Named after all that decides its content, so that a stale one is never found."""
    if folder is None:
        return None
    known = [(frame.file.path, frame.stamp()) for frame in batch.frames]
    if not all(stamp for _, stamp in known):
        return None
    return folder / f"{hashlib.sha256(ascii((describer.record, known)).encode()).hexdigest()}.npz"
