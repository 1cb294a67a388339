"""Where a defect lies in its frame, and the reference by which a row names its picture."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from bigclust.errors import InputError
from bigclust.images.files import ImageFile, as_text

# A defect is told by its contrast with what surrounds it, so a crop adds on each side this share of the
# box and these pixels. The pixels give the smallest defects some surface too.
MARGIN_SHARE, MARGIN_PIXELS = 0.2, 6
_FRAGMENT = re.compile(r"#xywh=(\d+),(\d+),(\d+),(\d+)$")  # W3C Media Fragments


class Box(NamedTuple):
    """In pixels, from the frame's top left corner."""

    x: int
    y: int
    width: int
    height: int

    @classmethod
    def around(cls, mask: np.ndarray) -> Box | None:
        rows, columns = (np.flatnonzero(mask.any(axis=axis)).tolist() for axis in (1, 0))
        if not rows:
            return None
        return cls(columns[0], rows[0], columns[-1] + 1 - columns[0], rows[-1] + 1 - rows[0])

    def with_margin(self, shape: tuple[int, ...]) -> Box:
        across, down = (round(MARGIN_SHARE * side) + MARGIN_PIXELS for side in (self.width, self.height))
        left, top = max(0, self.x - across), max(0, self.y - down)
        right, bottom = (
            min(shape[1], self.x + self.width + across),
            min(shape[0], self.y + self.height + down),
        )
        return Box(left, top, right - left, bottom - top)

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.y, self.y + self.height), slice(self.x, self.x + self.width)

    def cut(self, pixels: np.ndarray) -> np.ndarray:
        return pixels[self.slices]


@dataclass(frozen=True, slots=True)
class Annotation:
    """A box, polygons or a mask, as an annotation file gives them."""

    label: str
    corners: tuple[float, float, float, float]  # left, top, right and bottom
    polygons: tuple[tuple[float, ...], ...] = ()  # x and y in turn
    frame_size: tuple[int, int] | None = None  # the width and height that the file states
    is_relative: bool = False  # in shares of the frame's width and height
    run_lengths: tuple[int, ...] = ()  # of a mask, down the frame's columns: background and defect in turn

    def box_in(self, shape: tuple[int, ...]) -> Box:
        """The part that lies in a frame of this shape. Raises InputError if there is none."""
        height, width = shape[:2]
        if self.frame_size not in (None, (width, height)):
            drawn_on = " x ".join(map(str, self.frame_size or ()))
            raise InputError(f"it was drawn on {drawn_on} pixels and its image has {width} x {height}")
        # Rounded twice, so that a half stays a half through the six decimals of a relative coordinate.
        left, top, right, bottom = (
            np.floor(self._in_pixels(self.corners, shape).round(2) + 0.5).ravel().tolist()
        )
        right, bottom = min(max(right, left + 1), width), min(max(bottom, top + 1), height)
        left, top = max(left, 0), max(top, 0)
        if left >= right or top >= bottom:
            raise InputError(f"it lies outside its image of {width} x {height} pixels")
        return Box(int(left), int(top), int(right - left), int(bottom - top))

    def mask_in(self, crop: Box, shape: tuple[int, ...]) -> np.ndarray | None:
        """None for a box, and for a polygon that only repeats its box, as many exporters write."""
        if self.run_lengths:
            return self._runs_in(crop, shape[0])
        outlines = [self._in_pixels(polygon, shape) - crop[:2] for polygon in self.polygons]
        if not outlines or (len(outlines) == 1 and _is_upright_rectangle(outlines[0])):
            return None
        canvas = Image.new("1", crop[2:])
        for outline in outlines:
            ImageDraw.Draw(canvas).polygon(outline.ravel().tolist(), fill=1)
        return np.array(canvas.convert("L")) > 0

    def _runs_in(self, crop: Box, height: int) -> np.ndarray:
        ends = np.cumsum([0, *self.run_lengths]).clip(crop.x * height, (crop.x + crop.width) * height)
        columns = np.repeat(np.arange(len(self.run_lengths)) % 2 == 1, np.diff(ends)).reshape(-1, height)
        return np.ascontiguousarray(columns.T[crop.slices[0]])

    def _in_pixels(self, coordinates: tuple[float, ...], shape: tuple[int, ...]) -> np.ndarray:
        points = np.reshape(coordinates, (-1, 2))
        return points * (shape[1], shape[0]) if self.is_relative else points


def reference(file: ImageFile, box: Box | None = None) -> str:
    """The text by which a row names its picture: a path or URL, and the box in it."""
    return as_text(file.path) + ("" if box is None else "#xywh=" + ",".join(map(str, box)))


def parse_reference(text: str) -> tuple[ImageFile, Box | None]:
    if match := _FRAGMENT.search(text):
        return ImageFile.at(text[: match.start()]), Box(*map(int, match.groups()))
    return ImageFile.at(text), None


def _is_upright_rectangle(points: np.ndarray) -> bool:
    return len(np.unique(points, axis=0)) == 4 and all(len(np.unique(axis)) == 2 for axis in points.T)
