"""Folders and archives of images into a feature store."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bigclust.data.feature_store import ColumnType, FeatureStore, Layout, Location, Roles, is_feature_store
from bigclust.errors import InputError
from bigclust.images.describer import Describer
from bigclust.images.describing import Described, camera_depth, describe_frame, describe_frames
from bigclust.images.discovery import list_frames, note
from bigclust.images.duplicates import HASH_COLUMN, duplicate_groups
from bigclust.images.files import ImageFile, holds_images
from bigclust.images.frames import Frame
from bigclust.images.listing import FrameList
from bigclust.images.pairing import folder_classes, folder_of
from bigclust.images.regions import Box, reference
from bigclust.ingest.store.destination import check_destination, refuse_own_input
from bigclust.ingest.store.image_append import STAMP_COLUMN, without_stored
from bigclust.ingest.store.writer import StoreWriter, write_store
from bigclust.text import and_more

__all__ = ["describe", "describe_as", "holds_images", "ingest_images"]

_WHOLE = "whole"  # as --boxes
_BOX_COLUMNS = ("box_x", "box_y", "box_width", "box_height")
_NAMED_DUPLICATES = 3  # Each takes two paths, and the note is printed.
_ENCODER_ADVICE = "A pretrained network separates kinds of defect much better: try --encoder resnet18."


def describe(
    image: Location,
    mask: Location | None = None,
    *,
    like: Layout | None = None,
    encoder: Location | None = None,
) -> np.ndarray:
    """The features that a store would hold for this image.

    Parameters
    ----------
    image, mask
        Paths or URLs, which may lead into a zip or tar. The image may end in `#xywh=X,Y,W,H` for a box.
    like
        The layout of a store, whose encoder and bit depth are used.
    encoder
        As `--encoder`.
    """
    describer = Describer.like(like, encoder) if like else Describer.new(encoder)
    frame = replace(Frame.at(os.fspath(image)), mask=None if mask is None else ImageFile.at(mask))
    described = describe_frame(frame, describer)
    if problem := described.problems[0]:
        raise InputError(f"Cannot describe {frame.name}: {problem}.")
    return described.features[0]


def describe_as(image: Location, layout: Layout, columns: Sequence[str]) -> np.ndarray:
    """These of a store's features, for an image that is not in it."""
    positions = {name: at for at, name in enumerate(Describer.like(layout).columns)}
    if not columns or not set(columns) <= positions.keys():
        raise InputError(
            f"{os.fspath(image)!r} is an image, but the features are not bigclust's image descriptors or an "
            "encoder's alone. Name a row, or choose the pictures' --groups."
        )
    return describe(image, like=layout)[[positions[name] for name in columns]]


def ingest_images(
    sources: Location | Sequence[Location],
    out: Location,
    *,
    truth: str | None = None,
    masks: Location | None = None,
    boxes: Location | None = None,
    encoder: Location | None = None,
    like: Layout | None = None,
    check_ids: Callable[[list[str]], None] | None = None,
    append: bool = False,
    overwrite: bool = False,
) -> FeatureStore:
    """Describe every defect in these folders or archives, on the current Dask client or on Dask's threads.

    An image that cannot be read is a row of NaN, with the reason in the store's `kept["unreadable"]`.
    `kept["file"]` holds each row's reference, for `bigclust.images.views`. `like` is the layout of an earlier
    store, whose encoder is used. `check_ids` may refuse the rows' ids before any image is described.
    """
    sources = [sources] if isinstance(sources, str | os.PathLike) else sources
    if is_cut_out := boxes == _WHOLE:
        boxes = None
    refuse_own_input(out, [*sources, masks, boxes, encoder])
    path = check_destination(out, append=append, overwrite=overwrite)
    old = FeatureStore.open(path) if append and is_feature_store(path) else None
    if old:
        truth, like = _truth_of(old, truth), old.layout
    _check_options(truth, boxes, like, old)
    had_regions = like is not None and _BOX_COLUMNS[0] in like.kept
    frames, notes = list_frames(sources, masks, boxes, whole=is_cut_out or bool(like and not had_regions))
    has_regions = bool(frames.masks or frames.annotations)
    if had_regions and not has_regions and not is_cut_out:
        raise InputError(
            "The earlier defects were cut out of their frames by masks or boxes, and these images have none. "
            "Give --masks or --boxes or, if each image is one defect that is already cut out, --boxes whole."
        )
    classes = folder_classes(frames.names()) if truth == "folder" else {}
    if truth == "folder" and not old and not any(classes.values()):
        raise InputError("--truth folder found no class folders. Put each class's images in its own folder.")
    if check_ids:
        check_ids([name for frame in frames for name in frame.ids])

    describer = Describer.like(like, encoder) if like else Describer.new(encoder, camera_depth(frames))
    layout = old.layout if old else _layout(describer, truth, has_regions)

    checkpoints = path.with_name(f".{path.name}.bigclust-described")
    try:
        with write_store(path, layout, append=append, overwrite=overwrite) as writer:
            if old:
                frames, held = without_stored(frames, old, describer)
                notes += [f"Images that the store already held, not added again: {held:,}."] if held else []
            notes += _write(writer, frames, classes, describer, checkpoints)
            writer.notes += [each for each in notes if each not in writer.notes]
            if not like:
                writer.notes += _notes_on(describer, suggest=encoder is None)
    except InputError as error:
        if not isinstance(error.__cause__, OSError):  # After a full disk, the same command goes on.
            shutil.rmtree(checkpoints, ignore_errors=True)
        raise
    shutil.rmtree(checkpoints, ignore_errors=True)
    return FeatureStore.open(path)


def _check_options(
    truth: str | None, boxes: Location | None, like: Layout | None, old: FeatureStore | None
) -> None:
    if truth not in (None, "folder", "boxes"):
        raise InputError(
            f"Images have no column {truth!r}. Use --truth folder for their folders' names, or --truth boxes."
        )
    if truth == "boxes" and boxes is None:
        raise InputError("The classes are to be those of the boxes, and there are none. Add --boxes PATH.")
    if old and old.roles.image != "file":
        raise InputError(f"{old.path} was made from a table. Write the images to a new store.")
    if like and not like.encoder and not set(like.columns) <= set(Describer().columns):
        raise InputError("The run was made from other columns than the features of images. Give a table.")


def _truth_of(store: FeatureStore, given: str | None) -> str | None:
    own = store.roles.truth[0] if store.roles.truth else None
    if given not in (None, own):
        raise InputError(f"{store.path} was not made with --truth {given}. Omit it, or write a new store.")
    return own


def _notes_on(describer: Describer, suggest: bool) -> list[str]:
    notes = [_ENCODER_ADVICE] if suggest else []
    if 0 < (bits := describer.recipe.bits) < 16:
        notes.append(f"The 16-bit images use only {bits} bits, so {(1 << bits) - 1:,} is taken as white.")
    return notes


def _layout(describer: Describer, truth: str | None, has_regions: bool) -> Layout:
    types = dict.fromkeys(_BOX_COLUMNS if has_regions else (), ColumnType("float64"))
    roles = Roles(id="path", truth=(truth,) if truth else (), image="file")
    kept = ("file", "unreadable", HASH_COLUMN, STAMP_COLUMN, *types)
    return Layout(describer.columns, describer.groups(), "float32", roles, kept, types, describer.record)


def _write(
    writer: StoreWriter,
    listed: FrameList,
    classes: Mapping[str, str],
    describer: Describer,
    checkpoints: Path,
) -> list[str]:
    """Returns notes on the rows."""
    first_row, hashes, unreadable, misplaced = writer.rows, [], list[str](), list[str]()
    for frames, described in describe_frames(listed, describer, checkpoints):
        names = np.array([name for frame in frames for name in frame.ids], object)
        for at in np.flatnonzero(described.problems != ""):
            (misplaced if described.misplaced[at] else unreadable).append(
                f"{names[at]} ({described.problems[at]})"
            )
        fits = ~described.misplaced
        columns = _context(frames, described)
        truth = writer.layout.roles.truth
        writer.write(
            described.features[fits],
            ids=names[fits],
            truth=_classes(frames, truth[0], classes)[fits] if truth else None,
            kept={name: columns[name][fits] for name in writer.layout.kept},
        )
        hashes.append(described.hashes[fits].astype(bytes))
    if len(unreadable) == writer.rows and not first_row:
        raise InputError(
            f"None of the images can be read: {and_more(unreadable + misplaced)}. Check the files."
        )
    groups = duplicate_groups(each.decode() for batch in hashes for each in batch)
    return [
        *note("Unreadable images, kept as rows of NaN", unreadable),
        *note("Boxes that do not fit their image, left out", misplaced),
        *_duplicates_note(writer, groups, first_row),
    ]


def _duplicates_note(writer: StoreWriter, groups: np.ndarray, first_row: int) -> list[str]:
    if not len(copies := np.flatnonzero(groups != np.arange(len(groups)))):
        return []
    named = [
        f"{writer.id_at(first_row + row)} of {writer.id_at(first_row + int(groups[row]))}"
        for row in copies[:_NAMED_DUPLICATES].tolist()
    ]
    return [
        f"Near duplicates of an earlier image ({len(copies):,}), which are held out with it: "
        f"{and_more(named, _NAMED_DUPLICATES, len(copies))}."
    ]


def _context(frames: Sequence[Frame], described: Described) -> dict[str, np.ndarray]:
    counts = [len(frame.ids) for frame in frames]
    files = [frame.file for frame in frames for _ in frame.ids]
    boxes = [Box(*box) if any(box) else None for box in described.boxes.tolist()]
    places = np.where(described.boxes.any(axis=1, keepdims=True), described.boxes, np.nan)
    return {
        "file": np.array(list(map(reference, files, boxes)), object),
        "unreadable": described.problems,
        HASH_COLUMN: described.hashes,
        STAMP_COLUMN: np.repeat([frame.stamp() for frame in frames], counts),
        **dict(zip(_BOX_COLUMNS, places.T, strict=True)),
    }


def _classes(frames: Sequence[Frame], truth: str, of_folder: Mapping[str, str]) -> np.ndarray:
    if truth == "boxes":
        return np.array([each.label for frame in frames for _, each in frame.annotations], object)
    return np.array([of_folder[folder_of(frame.name)] for frame in frames for _ in frame.ids], object)
