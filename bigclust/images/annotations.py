"""Boxes and polygons from COCO, Pascal VOC, YOLO and labelme files.

A faulty file or box is named and the rest go on, and the files may lie in an archive or an object store.
"""

import json
import math
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any
from xml.etree import ElementTree

import numpy as np
import yaml

from bigclust.errors import InputError
from bigclust.images.files import ImageFile, as_text
from bigclust.images.frames import FileList
from bigclust.images.pairing import stem
from bigclust.images.regions import Annotation
from bigclust.options import Location
from bigclust.text import and_more

Json = Any
LARGEST_ANNOTATION_FILE = 64 << 20  # Parsed, JSON and XML take ten times their size.
_CLASS_LISTS = ("classes.txt", "labels.txt", ".names", ".labels", ".yaml", ".yml")
_MALFORMED = (ValueError, KeyError, TypeError, IndexError, AttributeError, SyntaxError, RecursionError)
_CIRCLE_CORNERS = 32
_SPLIT_IN_NAME = re.compile(r"(?<![a-z])(?:train|val|test)[a-z\d]*", re.IGNORECASE)
_NUMBER = re.compile(r"[-+.\deE]+")


@dataclass
class Annotated:
    """One image's annotations."""

    format: str
    names: tuple[str, ...]  # by which its image may be found, the likeliest first
    annotations: list[Annotation | None] = field(default_factory=list)  # None keeps a faulty one's number


def read_annotations(source: Location) -> tuple[list[Annotated], list[str], set[str]]:
    """The annotations in a file, folder or archive, the files that could not be read, and all their paths."""
    files = FileList.of(source).split()[1]
    lists = [file for file in files if file.name.lower().endswith(_CLASS_LISTS)]
    # labelImg writes a list into each folder, in the order in which it met that folder's classes.
    by_folder = {
        posixpath.dirname(file.name): names for file in reversed(lists) if (names := _class_names([file]))
    }
    otherwise = _class_names([*lists, *_class_lists_above(files)])
    found: list[Annotated] = []
    faulty, used = [], {file.path for file in lists}
    for file in files:
        suffix = posixpath.splitext(file.name)[1].lower()
        if suffix not in (".json", ".xml", ".txt") or file.path in used:
            continue
        used.add(file.path)
        try:
            found += _parse(file, suffix, _nearest_above(file.name, by_folder) or otherwise)
        except (InputError, *_MALFORMED) as error:
            faulty.append(as_text(f"{file.name} ({error})"))
    found = [each for each in found if each.annotations]
    if not found:
        reasons = f" Cannot read {and_more(faulty, 3)}." if faulty else ""
        raise InputError(
            f"{as_text(str(source))} holds no COCO, Pascal VOC, YOLO or labelme boxes.{reasons} "
            "Check --boxes."
        )
    if len(formats := sorted({each.format for each in found})) > 1:
        raise InputError(
            f"{as_text(str(source))} holds boxes as {' and as '.join(formats)}, which may be the same ones. "
            "Give --boxes the file or folder of one format."
        )
    return found, faulty, used


def _nearest_above(name: str, by_folder: Mapping[str, dict[int, str]]) -> dict[int, str] | None:
    while name.strip("/"):
        if (name := posixpath.dirname(name)) in by_folder:
            return by_folder[name]
    return None


def _parse(file: ImageFile, suffix: str, classes: Mapping[int, str]) -> Iterable[Annotated]:
    content = file.read()
    if len(content) > LARGEST_ANNOTATION_FILE:
        raise InputError(f"it is larger than the limit of {LARGEST_ANNOTATION_FILE >> 20} MB; split it")
    if suffix == ".xml":
        return [_voc(file.name, ElementTree.fromstring(content))]
    if suffix == ".txt":
        return [_yolo(file.name, content.decode("utf-8-sig", errors="replace"), classes)]
    document = json.loads(content)
    if "shapes" in document:
        return [_labelme(file.name, document)]
    return list(_coco(file.name, document)) if "annotations" in document else []


def _voc(name: str, root: ElementTree.Element) -> Annotated:
    size = _size(root.findtext("size/width"), root.findtext("size/height"))

    def annotation(element: ElementTree.Element) -> Annotation:
        corners = [element.findtext(f"bndbox/{edge}", "") for edge in ("xmin", "ymin", "xmax", "ymax")]
        return Annotation(element.findtext("name", "").strip(), _bounds(corners), (), size)

    names = _names(name, root.findtext("filename"))
    return Annotated("Pascal VOC", names, _each(annotation, root.findall("object")))


def _yolo(name: str, text: str, classes: Mapping[int, str]) -> Annotated:
    def annotation(words: list[str]) -> Annotation:
        number, *values = map(float, words)
        label = classes.get(int(number), str(int(number)))
        if len(values) in (4, 5):  # A detector adds its confidence.
            x, y, width, height = values[:4]
            corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
            return Annotation(label, _bounds(corners), is_relative=True)
        polygon = _polygon(values[: len(values) // 2 * 2])
        return Annotation(label, _bounds(polygon), (polygon,), is_relative=True)

    lines = [line.split() for line in text.splitlines() if line.strip()]
    # Sets also hold prose, and Pascal VOC lists of images with lines such as "000005 -1".
    is_yolo = any(len(words) >= 5 and all(map(_NUMBER.fullmatch, words)) for words in lines)
    return Annotated("YOLO", (name,), _each(annotation, lines) if is_yolo else [])


def _labelme(name: str, document: Json) -> Annotated:
    size = _size(document.get("imageWidth"), document.get("imageHeight"))

    def annotation(shape: Json) -> Annotation:
        points, kind = shape["points"], shape.get("shape_type") or "polygon"
        if kind == "circle":
            (x, y), radius = points[0], math.dist(*points)
            angles = (2 * math.pi * corner / _CIRCLE_CORNERS for corner in range(_CIRCLE_CORNERS))
            points = [(x + radius * math.cos(angle), y + radius * math.sin(angle)) for angle in angles]
        flat = [value for point in points for value in point]
        polygons = (_polygon(flat),) if kind in ("polygon", "circle") else ()
        return Annotation(str(shape["label"]), _bounds(flat), polygons, size)

    return Annotated(
        "labelme", _names(name, document.get("imagePath")), _each(annotation, document["shapes"])
    )


def _coco(name: str, document: Json) -> Iterator[Annotated]:
    classes = {each["id"]: str(each["name"]) for each in document.get("categories", ())}
    images = {str(each["id"]): each for each in document["images"]}
    entries = defaultdict(list)
    for entry in document["annotations"]:
        entries[str(entry.get("image_id"))].append(entry)

    def annotation(entry: Json) -> Annotation:
        outlines, image = entry.get("segmentation"), images.get(str(entry["image_id"]), {})
        size, lengths = _size(image.get("width"), image.get("height")), tuple[int, ...]()
        polygons: tuple[tuple[float, ...], ...] = ()
        if isinstance(outlines, list):
            polygons = tuple(_polygon(each) for each in outlines if len(each) >= 6)
        elif outlines and outlines.get("counts"):
            rows, columns = map(int, outlines["size"])
            size, lengths = (columns, rows), _run_lengths(outlines["counts"], columns, rows)
        if box := entry.get("bbox"):
            x, y, width, height = map(float, box)
            corners = _bounds((x, y, x + width, y + height))
        elif lengths:
            corners = _corners_of(lengths, rows)
        else:
            corners = _bounds([value for polygon in polygons for value in polygon])
        label = classes.get(entry.get("category_id"), str(entry.get("category_id", "")))
        return Annotation(label, corners, polygons, size, run_lengths=lengths)

    # The images of `instances_val.json` lie in `val/`, and those of another split may have the same names.
    split = "".join(_SPLIT_IN_NAME.findall(posixpath.basename(name))[-1:])
    for image_id, its_entries in entries.items():
        file = images[image_id]["file_name"] if image_id in images else f"image {image_id}"
        names = (posixpath.join(posixpath.dirname(name), "" if "/" in file else split, file), file)
        yield Annotated("COCO", names, _each(annotation, its_entries))


def _each(parse: Callable[[Any], Annotation], entries: Iterable[Any]) -> list[Annotation | None]:
    annotations: list[Annotation | None] = []
    for entry in entries:
        try:
            annotations.append(parse(entry))
        except (*_MALFORMED, OverflowError):
            annotations.append(None)
    return annotations


def _names(own: str, stated: str | None) -> tuple[str, ...]:
    """The file's own name comes first, since renaming both files leaves the stated one stale."""
    return (stem(own), stated.strip()) if stated else (stem(own),)


def _size(width: str | float | None, height: str | float | None) -> tuple[int, int] | None:
    size = int(float(width or 0)), int(float(height or 0))
    return size if min(size) > 0 else None


def _polygon(coordinates: Sequence[float]) -> tuple[float, ...]:
    if len(coordinates) < 6 or len(coordinates) % 2:
        raise ValueError("a polygon needs three points")
    _bounds(coordinates)
    return tuple(map(float, coordinates))


def _bounds(coordinates: Sequence[float | str]) -> tuple[float, float, float, float]:
    values = list(map(float, coordinates))
    if not all(map(math.isfinite, values)):
        raise ValueError("a coordinate is not a number")
    return min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])


def _class_lists_above(files: FileList) -> list[ImageFile]:
    """YOLO's list of classes often lies one or two folders above the labels."""
    labels = (file for file in islice(files, 100) if file.name.endswith(".txt") and not file.in_archive)
    if (first := next(labels, None)) is None:
        return []
    above = [parent := posixpath.dirname(first.root), posixpath.dirname(parent)]
    return [ImageFile(root, name) for root in above for name in ("data.yaml", "dataset.yaml", "classes.txt")]


def _class_names(lists: Iterable[ImageFile]) -> dict[int, str]:
    for file in lists:
        try:
            text = file.read().decode("utf-8-sig")
            names = yaml.safe_load(text)["names"] if file.name.endswith("ml") else text.strip().splitlines()
            pairs = names.items() if isinstance(names, dict) else enumerate(names)
            return {int(number): str(name).strip() for number, name in pairs}
        except (InputError, OSError, yaml.YAMLError, *_MALFORMED):
            continue
    return {}


def _run_lengths(counts: str | Sequence[int], width: int, height: int) -> tuple[int, ...]:
    """COCO's, from either form of `counts`. Raises ValueError unless they fill the frame."""
    lengths = _decompressed(counts) if isinstance(counts, str) else list(map(int, counts))
    if min(lengths) < 0 or sum(lengths) != width * height:
        raise ValueError("the runs do not fill the frame")
    return tuple(lengths)


def _corners_of(lengths: Sequence[int], height: int) -> tuple[int, int, int, int]:
    """The left, top, right and bottom of the mask. Raises ValueError if it is empty."""
    ends = np.cumsum(lengths)
    runs = np.array([ends[:-1:2], ends[1::2] - 1])  # the first and last pixel of each
    columns, rows = np.divmod(runs[:, runs[0] <= runs[1]], height)
    top, bottom = (0, height) if (columns[0] < columns[1]).any() else (rows.min(), rows.max() + 1)
    return int(columns.min()), int(top), int(columns.max() + 1), int(bottom)


def _decompressed(text: str) -> list[int]:
    """Signed numbers in digits of 5 bits, the lowest first, where a sixth bit says that more follow.

    From the fourth on, each is the difference from the last length of its own kind.
    """
    lengths: list[int] = []
    value = shift = 0
    for digit in (ord(character) - ord("0") for character in text):
        value, shift = value | (digit & 31) << shift, shift + 5
        if not digit & 32:
            if digit & 16:
                value -= 1 << shift
            lengths.append(value + lengths[-2] if len(lengths) > 2 else value)
            value = shift = 0
    return lengths
