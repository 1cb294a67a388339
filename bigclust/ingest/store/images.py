"""Copies folders and archives of images into a store, as the features that describe them."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from bigclust.data.feature_store import ColumnType, FeatureStore, Layout, Roles
from bigclust.errors import InputError
from bigclust.images.describer import Describer
from bigclust.images.describing import Described, camera_depth, describe_frames
from bigclust.images.discovery import list_frames, note
from bigclust.images.duplicates import HASH_COLUMN, duplicate_groups
from bigclust.images.frames import Frame, FrameList
from bigclust.images.options import ImageOptions
from bigclust.images.pairing import folder_classes, folder_of
from bigclust.images.regions import Box, reference
from bigclust.ingest.options import Reading
from bigclust.ingest.store.destination import Destination
from bigclust.ingest.store.image_append import STAMP_COLUMN, without_stored
from bigclust.ingest.store.writer import StoreWriter, writing
from bigclust.options import Location
from bigclust.text import and_more

_WHOLE = "whole"  # as --boxes
_BOX_COLUMNS = ("box_x", "box_y", "box_width", "box_height")
_NAMED_DUPLICATES = 3  # Each takes two paths, and the note is printed.
_ENCODER_ADVICE = "A pretrained network separates kinds of defect much better: try --encoder resnet18."


def copy_images(
    sources: Sequence[Location],
    destination: Destination,
    reading: Reading,
    like: Layout | None,
    check_ids: Callable[[list[str]], None] | None,
) -> list[str]:
    """Describe every defect, on the current Dask client or on Dask's threads. Returns the store's notes.

    An image that cannot be read is a row of NaN, with the reason in the store's `kept["unreadable"]`.
    `kept["file"]` holds each row's reference, for `bigclust.images.views`.
    """
    old, is_cut_out = destination.old, reading.boxes == _WHOLE
    like, boxes = old.layout if old else like, None if is_cut_out else reading.boxes
    truth = checked_truth(reading, like, old)
    had_regions = like is not None and _BOX_COLUMNS[0] in like.kept
    frames, notes = list_frames(sources, reading.masks, boxes, is_cut_out or bool(like and not had_regions))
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

    encoder = reading.encoder
    describer = Describer.like(like, encoder) if like else Describer.new(encoder, camera_depth(frames))
    if old:
        frames, held = without_stored(frames, old, describer)
        notes += [f"Images that the store already held, not added again: {held:,}."] if held else []
    checkpoints = destination.path.with_name(f".{destination.path.name}.bigclust-described")
    try:
        with writing(destination, _layout(describer, truth, has_regions)) as writer:
            notes += _write(writer, frames, classes, describer, checkpoints)
            writer.notes += [each for each in notes if each not in writer.notes]
            if not like and encoder is None:
                writer.notes.append(_ENCODER_ADVICE)
            if not like and 0 < (bits := describer.recipe.bits) < 16:
                white = (1 << bits) - 1
                writer.notes.append(
                    f"The 16-bit images use only {bits} bits, so {white:,} is taken as white."
                )
    except InputError:  # After any other failure, the same command goes on.
        shutil.rmtree(checkpoints, ignore_errors=True)
        raise
    shutil.rmtree(checkpoints, ignore_errors=True)
    return writer.notes


def checked_truth(reading: Reading, like: Layout | None, old: FeatureStore | None) -> str | None:
    """Where the classes come from, if the options suit images and the earlier data."""
    given, afterwards = reading.given(), "Run `bigclust ingest` on them first, and use it on that store."
    reading.refuse(given & {"sample", "features", "drop", "group"}, "images", afterwards)
    reading.refuse(given - {"truth"} - reading.part(ImageOptions).given(), "images")
    truth = next(iter(old.roles.truth), None) if old else reading.truth
    if old and reading.truth not in (None, truth):
        raise InputError(
            f"{old.path} was not made with --truth {reading.truth}. Omit it, or write a new store."
        )
    if truth not in (None, "folder", "boxes"):
        raise InputError(
            f"Images have no column {truth!r}. Use --truth folder for their folders' names, or --truth boxes."
        )
    if truth == "boxes" and reading.boxes in (None, _WHOLE):
        raise InputError("The classes are to be those of the boxes, and there are none. Add --boxes PATH.")
    if old and old.roles.image != "file":
        raise InputError(f"{old.path} was made from a table. Write the images to a new store.")
    if like and not like.encoder and not set(like.columns) <= set(Describer().columns):
        raise InputError("The run was made from other columns than the features of images. Give a table.")
    return truth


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
            faults = misplaced if described.misplaced[at] else unreadable
            faults.append(f"{names[at]} ({described.problems[at]})")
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
        faults = unreadable + misplaced
        raise InputError(f"None of the images can be read: {and_more(faults)}. Check the files.")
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
