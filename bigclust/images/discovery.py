"""From sources, masks and annotations to the list of frames to describe. No picture is described here."""

import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from bigclust.errors import InputError
from bigclust.images.annotations import Annotated, read_annotations
from bigclust.images.files import ImageFile, as_text, shards_of
from bigclust.images.frames import FileList, FrameList, are_repeated, hashed
from bigclust.images.pairing import masks_among, nearest, pair
from bigclust.images.regions import Annotation
from bigclust.options import Location
from bigclust.text import and_more, counted

NAMED_IN_A_NOTE = 20


def note(what: str, names: Iterable[str]) -> list[str]:
    """One note that names the first few, or none if there are no names."""
    names = iter(names)
    first = list(itertools.islice(names, NAMED_IN_A_NOTE))
    total = len(first) + sum(1 for _ in names)
    return [f"{what}: {and_more(first, NAMED_IN_A_NOTE, total)}."] if first else []


def list_frames(
    sources: Sequence[Location],
    masks: Location | None = None,
    boxes: Location | None = None,
    whole: bool = False,
) -> tuple[FrameList, list[str]]:
    """The frames in their order, and notes on what was passed over.

    With `whole`, masks that lie among the images are not applied, though they are still no rows.
    """
    if masks is not None and boxes is not None:
        raise InputError("--masks and --boxes both say where the defects are. Give one of them.")
    if masks is not None and str(masks) in map(str, sources):
        masks = None  # They lie among the images, so they must be told apart.
    given_masks = [] if masks is None else list(FileList.of(masks).split()[0])
    frames, found_masks, others = _pictures(sources, {file.path for file in given_masks})
    notes = []
    if found_masks:
        notes.append(f"{counted(len(found_masks), 'file')} among the images are masks, and no rows.")
    annotation_files: set[str] = set()
    if boxes is not None:
        annotated, faulty_files, annotation_files = read_annotations(boxes)
        notes += note("Annotation files that cannot be read", faulty_files)
        frames = _with_annotations(frames, annotated, notes)
    elif masks is not None:
        frames = _with_masks(frames, {as_text(file.name): file for file in given_masks}, notes)
        if not frames.masks:
            raise InputError(
                f"No mask in {as_text(str(masks))} is named after an image, such as {frames[0].name!r}. "
                "Rename the masks."
            )
    elif found_masks and not whole:
        frames = _with_masks(frames, {mask.name: mask.file for mask in found_masks}, notes)
    unused = (as_text(file.name) for file in others if file.path not in annotation_files)
    notes += note("Files left out as they are not PNG, JPEG, TIFF or BMP", unused)
    if boxes is None and 2 * sum(f.name.endswith((".xml", ".json", ".txt")) for f in others) > len(frames):
        notes.append("If those files hold boxes, name them with --boxes to get a row for each defect.")
    return frames, notes


def _pictures(sources: Sequence[Location], skipped: set[str]) -> tuple[FrameList, FrameList, FileList]:
    """The pictures, the masks that lie among them, and the files that are no images."""
    if not sources:
        raise InputError("There is no source. Name a folder or zip of images.")
    roots = [root for source in sources for root in shards_of(source) or [os.fspath(source)]]
    parts = []
    for shard in roots:
        images, others = FileList.of(shard).split()
        if skipped:
            images = images.take([at for at, file in enumerate(images) if file.path not in skipped])
        if not images:
            raise InputError(f"{as_text(shard)} holds no PNG, JPEG, TIFF or BMP file. Check the path.")
        parts.append((images, others, masks_among(images)))
    of_images, of_others, of_masks = zip(*parts, strict=True)
    files, is_mask = FileList.joined(of_images), np.concatenate(of_masks)
    # Even a lone shard is named, so that its ids stay the same when the next one comes.
    every = FrameList(files, np.arange(len(files)), names_roots=roots != [os.fspath(sources[0])])
    if (is_repeated := are_repeated(hashed(every.names()))).any():
        name = every[int(is_repeated.argmax())].name
        raise InputError(f"Two images have the id {name!r}. Give each source once, under its own name.")
    pictures, masks = every.take(np.flatnonzero(~is_mask)), every.take(np.flatnonzero(is_mask))
    return pictures, masks, FileList.joined(of_others)


def _with_masks(frames: FrameList, masks: dict[str, ImageFile], notes: list[str]) -> FrameList:
    names, found = list(masks), dict[int, ImageFile]()
    pairs = pair(list(frames.names()), names)
    for mask, at in pairs.items():
        if other := found.get(position := int(frames.positions[at])):
            raise InputError(
                f"There are two masks for {frames[at].name!r}: {as_text(other.name)} and {names[mask]}. "
                "Keep one of them."
            )
        found[position] = masks[names[mask]]
    frames = replace(frames, masks=found)
    notes += note("Masks without an image", (name for at, name in enumerate(names) if at not in pairs))
    notes += note("Images without a mask, described whole", (each.name for each in frames if not each.mask))
    return frames


def _with_annotations(frames: FrameList, annotated: list[Annotated], notes: list[str]) -> FrameList:
    """Keeps only the frames that have boxes."""
    names, pairs = list(frames.names()), dict[int, int]()
    for choice in range(max(len(each.names) for each in annotated)):
        if waiting := [at for at, each in enumerate(annotated) if at not in pairs and each.names[choice:]]:
            found = pair(names, [annotated[at].names[choice] for at in waiting])
            pairs |= {waiting[position]: frame for position, frame in found.items()}
    if not pairs:
        raise InputError(
            f"The boxes are those of other images, such as {annotated[0].names[-1]!r}, while the first "
            f"image is {names[0]!r}. Check --boxes."
        )
    claims = defaultdict(list)
    for at, frame in sorted(pairs.items()):
        claims[frame].append(at)
    annotations, faulty, used = {}, [], set()
    for frame, rivals in claims.items():
        if len(rivals) > 1:
            rivals = _own(frames[frame].file, rivals, annotated)
        used.update(rivals)
        numbered = list(enumerate(_merged(annotated[at] for at in rivals), 1))
        annotations[int(frames.positions[frame])] = tuple((number, each) for number, each in numbered if each)
        faulty += [f"{names[frame]}#{number}" for number, each in numbered if not each]
    boxed = sorted(position for position, boxes in annotations.items() if boxes)
    if not boxed:
        raise InputError(f"No box has coordinates that can be read: {and_more(faulty, 3)}. Check --boxes.")
    frames = replace(frames, annotations=annotations)
    orphans = (as_text(each.names[-1]) for at, each in enumerate(annotated) if at not in used)
    notes += note("Boxes whose coordinates cannot be read, left out", faulty)
    notes += note("Annotations whose image is absent, or could be one of several, left out", orphans)
    notes += note("Images without a box, left out", (each.name for each in frames if not each.annotations))
    return replace(frames, positions=np.array(boxed))


def _own(picture: ImageFile, rivals: list[int], annotated: list[Annotated]) -> list[int]:
    """Of `train/1.txt` and `valid/1.txt`, the one in the picture's own part of the set."""
    own = [rivals[at] for at in nearest(picture.path, [annotated[at].names[0] for at in rivals])]
    first = annotated[own[0]]
    for other in (annotated[at] for at in own[1:]):
        if other.annotations != first.annotations and other.names[0] != first.names[0]:
            raise InputError(
                f"{as_text(first.names[0])} and {as_text(other.names[0])} both have boxes for "
                f"{as_text(picture.name)!r}. Give --boxes the file or folder that belongs to these images."
            )
    return own


def _merged(annotated: Iterable[Annotated]) -> list[Annotation | None]:
    """A set may list an image in two of its files, with the same boxes or with those of other classes."""
    distinct = dict.fromkeys(tuple(each.annotations) for each in annotated)
    return [annotation for annotations in distinct for annotation in annotations]
