"""Folders and zips of images into a feature store."""

from __future__ import annotations

import itertools
import os
import posixpath
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bigclust.data.feature_store import FeatureStore, Layout, Location, Roles, is_feature_store
from bigclust.engine.executor import current_executor
from bigclust.errors import InputError
from bigclust.images.descriptors import COLUMNS, GROUPS, describe_pixels
from bigclust.images.files import ImageFile, list_files
from bigclust.images.pixels import read_mask, read_pixels
from bigclust.ingest.writer import check_destination, write_store

IMAGES_PER_TASK = 128
NAMED_IN_A_NOTE = 20


@dataclass(frozen=True)
class _Row:
    id: str
    image: ImageFile
    mask: ImageFile | None
    truth: str


def describe(image: Location, mask: Location | None = None) -> np.ndarray:
    """The row that `ingest_images` would store for this image. A path may lead into a zip."""
    try:
        return _describe(ImageFile.at(image), None if mask is None else ImageFile.at(mask))
    except InputError as error:
        raise InputError(f"Cannot describe {image}: {error}") from None


def holds_images(source: Location) -> bool:
    """Whether this is a folder or zip with an image in it. A Zarr store is not searched."""
    path = Path(source).expanduser()
    if path.is_dir():
        searchable = not any((path / name).exists() for name in ("zarr.json", ".zarray", ".zgroup"))
    else:
        searchable = path.is_file() and path.suffix.lower() == ".zip"
    return searchable and any(file.is_image for file in list_files(path))


def ingest_images(
    sources: Location | Sequence[Location],
    out: Location,
    *,
    truth: str | None = None,
    masks: Location | None = None,
    append: bool = False,
    overwrite: bool = False,
) -> FeatureStore:
    """Describe every image in these folders or zips, on the current Dask client or on Dask's threads.

    An image that cannot be read is a row of NaN, with the reason in the store's `kept["unreadable"]`.
    `kept["file"]` holds each image's full path, for `ImageFile.at`.
    """
    if truth not in (None, "folder"):
        raise InputError(f"Images have no column {truth!r}. Use --truth folder for their folders' names.")
    path = check_destination(out, append=append, overwrite=overwrite)
    sources = [sources] if isinstance(sources, str | os.PathLike) else sources
    rows, notes = _plan(sources, masks)
    if truth and not any(row.truth for row in rows):
        raise InputError("--truth folder found no class folders. Put each class's images in its own folder.")

    old = FeatureStore.open(path) if append and is_feature_store(path) else None
    truth = "folder" if old and old.roles.truth else truth
    roles = Roles(id="path", truth=(truth,) if truth else ())
    layout = Layout(COLUMNS, GROUPS, "float32", roles, kept=("file", "unreadable"))
    executor = current_executor()
    size = min(IMAGES_PER_TASK, -(-len(rows) // (8 * executor.threads)))
    batches = [rows[first : first + size] for first in range(0, len(rows), size)]
    with write_store(path, layout, append=append, overwrite=overwrite) as writer:
        stored = _StoredRows(old)
        rows_before, unreadable = writer.rows, []
        results = executor.stream("describe images", _describe_batch, map(_Batch, batches))
        for batch, (features, problems) in zip(batches, results, strict=True):
            is_new = stored.lacks([row.id for row in batch], features)
            new, problems = list(itertools.compress(batch, is_new)), problems[is_new]
            writer.write(
                features[is_new],
                ids=[row.id for row in new],
                truth=[row.truth for row in new] if truth else None,
                kept={"file": [_as_text(row.image.path) for row in new], "unreadable": problems},
            )
            unreadable += [f"{row.id} ({why})" for row, why in zip(new, problems, strict=True) if why]
        if len(unreadable) == len(rows):
            raise InputError(f"None of the images can be read: {_some(unreadable)}. Check the files.")
        if unreadable:
            notes.append(f"Unreadable images, kept as rows of NaN: {_some(unreadable)}.")
        if repeated := len(rows) - (writer.rows - rows_before):
            notes.append(f"Images that the store already held, not added again: {repeated:,}.")
        writer.notes += [note for note in notes if note not in writer.notes]
    return FeatureStore.open(path)


def _describe(image: ImageFile, mask: ImageFile | None) -> np.ndarray:
    pixels = read_pixels(image)
    try:
        region = None if mask is None else read_mask(mask)
    except InputError as error:
        raise InputError(f"its mask cannot be read: {error}") from None
    return describe_pixels(pixels, region)


@dataclass(frozen=True)
class _Batch:
    """Dask would look inside a bare list for tasks."""

    rows: list[_Row]


def _describe_batch(batch: _Batch) -> tuple[np.ndarray, np.ndarray]:
    # A worker that lacks the files must stop the job, not call its share unreadable.
    for root in {file.root for row in batch.rows for file in (row.image, row.mask) if file}:
        if not Path(root).exists():
            raise InputError(f"A worker cannot see {root}. Put the images where all workers reach them.")
    features = np.full((len(batch.rows), len(COLUMNS)), np.nan, np.float32)
    problems = np.full(len(batch.rows), "", object)
    for position, row in enumerate(batch.rows):
        try:
            features[position] = _describe(row.image, row.mask)
        except InputError as error:
            problems[position] = _as_text(str(error))
    return features, problems


class _StoredRows:
    """What a store holds before an append, so that a folder that has grown can be appended again."""

    def __init__(self, store: FeatureStore | None) -> None:
        self.rows: dict[str, int] = {}
        if store and store.ids is not None:
            self.features = store.features
            self.rows = {name: row for row, name in enumerate(np.asarray(store.ids[: store.rows]).tolist())}

    def lacks(self, ids: list[str], features: np.ndarray) -> np.ndarray:
        is_new = np.array([name not in self.rows for name in ids])
        if known := [name for name in ids if name in self.rows]:
            before = self.features.oindex[np.array([self.rows[name] for name in known]), :]
            same = np.isclose(before, features[~is_new], atol=1e-3, equal_nan=True).all(axis=1)
            if not same.all():
                raise InputError(
                    f"The store already has another image under the id {known[same.argmin()]!r}. "
                    "Rename the new image or its folder, or ingest everything again with --overwrite."
                )
        return is_new


def _plan(sources: Sequence[Location], masks: Location | None) -> tuple[list[_Row], list[str]]:
    """The rows in their order, and notes on what was passed over."""
    mask_files = [] if masks is None else [file for file in list_files(masks) if file.is_image]
    mask_paths = {file.path for file in mask_files}  # They may lie inside the folder of images.
    images: dict[str, ImageFile] = {}
    others = []
    for source in sources:
        files = [file for file in list_files(source) if file.path not in mask_paths]
        others += [_as_text(file.name) for file in files if not file.is_image]
        if not any(file.is_image for file in files):
            raise InputError(f"{source} holds no PNG, JPEG, TIFF or BMP file. Check the path.")
        for file in (file for file in files if file.is_image):
            name = _as_text(f"{Path(file.root).name}/{file.name}" if len(sources) > 1 else file.name)
            if name in images:
                raise InputError(
                    f"Two images have the id {name!r}. Give each source once, under its own name."
                )
            images[name] = file
    if not images:
        raise InputError("There is no source. Name a folder or zip of images.")

    ids = list(images)
    notes = [f"Files left out as they are not PNG, JPEG, TIFF or BMP: {_some(others)}."] if others else []
    matched = {} if masks is None else _match_masks(ids, mask_files)
    if masks is not None and not matched:
        raise InputError(f"No mask in {masks} is named after an image, such as {ids[0]!r}. Rename the masks.")
    if matched and (unmasked := [name for name in ids if name not in matched]):
        notes.append(f"Images without a mask, whose shape comes from a threshold: {_some(unmasked)}.")
    classes = _folder_classes(ids)
    return [_Row(name, images[name], matched.get(name), classes[name]) for name in ids], notes


def _folder_classes(ids: list[str]) -> dict[str, str]:
    """The folder that holds each image. Images that lie beside the class folders are unlabelled."""
    folders = {posixpath.dirname(name.lstrip("/")) for name in ids}
    top = posixpath.commonpath(folders) if len(folders) > 1 else ""
    classes = {folder: "" if folder == top else posixpath.basename(folder) for folder in folders}
    return {name: classes[posixpath.dirname(name.lstrip("/"))] for name in ids}


def _match_masks(ids: list[str], masks: list[ImageFile]) -> dict[str, ImageFile]:
    """Match by file name, and by as many folders above it as are needed to tell the files apart."""

    def parts(name: str) -> tuple[str, ...]:
        return tuple(posixpath.splitext(name)[0].casefold().removesuffix("_mask").split("/"))

    wanted, offered = [parts(name) for name in ids], [parts(_as_text(mask.name)) for mask in masks]
    depth = 1
    while any(len({path[-depth:] for path in paths}) < len(set(paths)) for paths in (wanted, offered)):
        depth += 1
    if twice := [path for path, count in Counter(offered).items() if count > 1]:
        raise InputError(f"There are two masks for {'/'.join(twice[0])!r}. Keep one of them.")
    by_key = {path[-depth:]: mask for path, mask in zip(offered, masks, strict=True)}
    keys = zip(ids, (path[-depth:] for path in wanted), strict=True)
    return {name: by_key[key] for name, key in keys if key in by_key}


def _as_text(name: str) -> str:
    """File names may hold bytes that are not UTF-8, which a store's text cannot."""
    return name.encode(errors="backslashreplace").decode()


def _some(names: list[str]) -> str:
    more = len(names) - NAMED_IN_A_NOTE
    return ", ".join(names[:NAMED_IN_A_NOTE]) + (f" and {more:,} more" if more > 0 else "")
