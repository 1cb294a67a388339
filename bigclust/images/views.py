"""A row's picture as a JPEG, from its reference. Each function gives None if the picture is not there."""

import base64
import io

from PIL import Image, ImageDraw

from bigclust.data.locations import reaching
from bigclust.errors import InputError
from bigclust.images.pixels import as_image, decoded, reduced
from bigclust.images.regions import Box, parse_reference

THUMBNAIL_SIDE = 112
LARGE_SIDE = 1024
_BOX_COLOUR = (255, 64, 0)  # Stands out on grey surfaces.


def thumbnail(reference: str, side: int = THUMBNAIL_SIDE) -> bytes | None:
    """The defect with its margin, small enough for hundreds on a page."""
    return _view(reference, side, quality=75)


def large_view(reference: str) -> bytes | None:
    """The defect with its margin, at its own resolution up to `LARGE_SIDE` pixels."""
    return _view(reference, LARGE_SIDE, quality=92)


def frame_view(reference: str) -> bytes | None:
    """The whole frame, with the defect's box drawn on it."""
    return _view(reference, LARGE_SIDE, quality=85, whole_frame=True)


def has_frame(reference: str) -> bool:
    """Whether the picture is a part of a larger one."""
    return bool(reference) and parse_reference(reference)[1] is not None


def data_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


def _view(reference: str, side: int, quality: int, whole_frame: bool = False) -> bytes | None:
    if not reference:
        return None
    try:
        file, box = parse_reference(reference)
        with reaching(file.root), decoded(file) as pixels:
            shown = pixels if whole_frame or box is None else box.with_margin(pixels.shape).cut(pixels)
            if not shown.size:
                return None
            image = as_image(reduced(shown, 4 * LARGE_SIDE**2))
    except (InputError, OSError):
        return None
    image.thumbnail((side, side))
    if whole_frame and box:
        image = _with_box(image, box, image.width / pixels.shape[1])
    image.save(content := io.BytesIO(), "JPEG", quality=quality)
    return content.getvalue()


def _with_box(image: Image.Image, box: Box, scale: float) -> Image.Image:
    """The line runs outside the box, so that it hides none of the defect."""
    image, line = image.convert("RGB"), max(1, max(image.size) // 300)
    left, top, width, height = (scale * value for value in box)
    corners = left - line, top - line, left + width + line, top + height + line
    ImageDraw.Draw(image).rectangle(corners, outline=_BOX_COLOUR, width=line)
    return image
