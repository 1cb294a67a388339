"""From sources, masks and annotations to the list of frames to describe. No picture is described here."""

from __future__ import annotations

import hashlib
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field

from bigclust.errors import InputError
from bigclust.images.annotations import read_annotations
from bigclust.images.files import ImageFile, as_text, list_files, shards_of
from bigclust.images.masks import masks_among
from bigclust.images.pairing import folder_classes, pair
from bigclust.images.regions import Annotation, parse_reference
from bigclust.options import Location
from bigclust.text import and_more, counted

NAMED_IN_A_NOTE = 20


@dataclass(slots=True)
class Frame:
    """An image file. It gives a row for each of its annotations or, if it has none, one row."""

    name: str
    file: ImageFile
    folder: str = ""
    mask: ImageFile | None = None
    annotations: tuple[tuple[int, Annotation], ...] = ()  # each with its number in the annotation file

    @classmethod
    def at(cls, reference: str) -> Frame:
        file, box = parse_reference(reference)
        if box is None:
            return cls(as_text(reference), file)
        corners = box.x, box.y, box.x + box.width, box.y + box.height
        return cls(as_text(reference), file, annotations=((1, Annotation("", corners)),))

    @property
    def ids(self) -> list[str]:
        return [f"{self.name}#{number}" for number, _ in self.annotations] or [self.name]

    def stamp(self) -> str:
        """Changes when anything that decides its rows does. Empty if that cannot be told."""
        stamps = [file.stamp() for file in (self.file, self.mask) if file]
        drawn = [(each.corners, each.polygons) for _, each in self.annotations]
        return (
            hashlib.blake2b(repr((stamps, drawn)).encode(), digest_size=8).hexdigest() if all(stamps) else ""
        )


@dataclass
class FrameList:
    frames: list[Frame] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def note(self, what: str, names: Sequence[str]) -> None:
        if names:
            self.notes.append(f"{what}: {and_more(names, NAMED_IN_A_NOTE)}.")


def list_frames(
    sources: Sequence[Location], masks: Location | None = None, boxes: Location | None = None
) -> FrameList:
    """The frames in their order, and notes on what was passed over."""
    if masks is not None and boxes is not None:
        raise InputError("--masks and --boxes both say where the defects are. Give one of them.")
    if masks is not None and str(masks) in map(str, sources):
        masks = None  # They lie among the images, so they must be told apart.
    listing = FrameList()
    given_masks = [] if masks is None else [file for file in list_files(masks) if file.is_image]
    found_masks, others = _add_pictures(listing, sources, {file.path for file in given_masks})
    for frame, folder in zip(listing.frames, folder_classes([f.name for f in listing.frames]), strict=True):
        frame.folder = folder
    if found_masks:
        listing.notes.append(f"{counted(len(found_masks), 'file')} among the images are masks, and no rows.")
    annotation_files: set[str] = set()
    if boxes is not None:
        annotation_files = _add_annotations(listing, boxes)
    elif masks is not None:
        if not _add_masks(listing, {as_text(file.name): file for file in given_masks}):
            first = listing.frames[0].name
            raise InputError(
                f"No mask in {as_text(str(masks))} is named after an image, such as {first!r}. "
                "Rename the masks."
            )
    elif found_masks:
        _add_masks(listing, found_masks)
    others = [file for file in others if file.path not in annotation_files]
    listing.note("Files left out as they are not PNG, JPEG, TIFF or BMP", [as_text(f.name) for f in others])
    if boxes is None and 2 * sum(f.name.endswith((".xml", ".json", ".txt")) for f in others) > len(
        listing.frames
    ):
        listing.notes.append(
            "If those files hold boxes, name them with --boxes to get a row for each defect."
        )
    return listing


def _add_pictures(
    listing: FrameList, sources: Sequence[Location], skipped: set[str]
) -> tuple[dict[str, ImageFile], list[ImageFile]]:
    """Returns the masks that lie among them, by name, and the files that are no images."""
    shards = [shard for source in sources for shard in shards_of(source)]
    if not shards:
        raise InputError("There is no source. Name a folder or zip of images.")
    names: set[str] = set()
    masks, others = {}, []
    for shard in shards:
        files = [file for file in list_files(shard) if file.path not in skipped]
        others += [file for file in files if not file.is_image]
        if not (images := [file for file in files if file.is_image]):
            raise InputError(f"{as_text(shard)} holds no PNG, JPEG, TIFF or BMP file. Check the path.")
        are_masks = masks_among(images)
        prefix = f"{posixpath.basename(as_text(images[0].root))}/" if len(shards) > 1 else ""
        for file in images:
            if (name := as_text(prefix + file.name)) in names:
                raise InputError(
                    f"Two images have the id {name!r}. Give each source once, under its own name."
                )
            names.add(name)
            if are_masks and file in are_masks:
                masks[name] = file
            else:
                listing.frames.append(Frame(name, file))
    return masks, others


def _add_masks(listing: FrameList, masks: dict[str, ImageFile]) -> bool:
    """Returns whether any mask has an image."""
    names, frames = list(masks), listing.frames
    pairs = pair([frame.name for frame in frames], names)
    for mask, at in pairs.items():
        if other := frames[at].mask:
            raise InputError(
                f"There are two masks for {frames[at].name!r}: {as_text(other.name)} and {names[mask]}. "
                "Keep one of them."
            )
        frames[at].mask = masks[names[mask]]
    listing.note("Masks without an image", [name for at, name in enumerate(names) if at not in pairs])
    listing.note("Images without a mask, described whole", [frame.name for frame in frames if not frame.mask])
    return bool(pairs)


def _add_annotations(listing: FrameList, source: Location) -> set[str]:
    """Keeps only the frames that have boxes. Returns the paths of the annotation files."""
    annotated, faulty_files, paths = read_annotations(source)
    frames, pairs = listing.frames, dict[int, int]()
    for choice in (0, -1):
        if waiting := [at for at in range(len(annotated)) if at not in pairs]:
            found = pair([frame.name for frame in frames], [annotated[at].names[choice] for at in waiting])
            pairs |= {waiting[position]: frame for position, frame in found.items()}
    if not pairs:
        raise InputError(
            f"The boxes are those of other images, such as {annotated[0].names[-1]!r}, while the first "
            f"image is {frames[0].name!r}. Check --boxes."
        )
    drawn: dict[int, list[Annotation | None]] = {}
    for at, frame in sorted(pairs.items()):
        if drawn.get(frame) != annotated[at].annotations:  # A set may list an image in two of its files.
            drawn.setdefault(frame, []).extend(annotated[at].annotations)
    faulty = []
    for at, boxes in drawn.items():
        numbered = list(enumerate(boxes, 1))
        frames[at].annotations = tuple((number, each) for number, each in numbered if each)
        faulty += [f"{frames[at].name}#{number}" for number, each in numbered if not each]
    listing.note("Annotation files that cannot be read", faulty_files)
    listing.note("Boxes whose coordinates cannot be read, left out", faulty)
    orphans = [as_text(each.names[-1]) for at, each in enumerate(annotated) if at not in pairs]
    listing.note("Annotations whose image is absent, or could be one of several, left out", orphans)
    listing.note("Images without a box, left out", [frame.name for frame in frames if not frame.annotations])
    listing.frames = [frame for frame in frames if frame.annotations]
    if not listing.frames:
        raise InputError(f"No box has coordinates that can be read: {and_more(faulty, 3)}. Check --boxes.")
    return paths
