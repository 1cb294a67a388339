"""Small copies of the examples' images."""

import base64
import io

import numpy as np

from bigclust.errors import InputError

_SIDE = 112


def thumbnail(path: str) -> str | None:
    """A data URL, or None if the image is no longer there."""
    from PIL import Image

    from bigclust.images.files import ImageFile

    try:
        pixels = ImageFile.at(path).pixels()
    except (InputError, OSError):
        return None
    if pixels.dtype == np.uint16:  # Cameras seldom use all 16 bits.
        pixels = (pixels * (255 / max(255, int(pixels.max())))).astype(np.uint8)
    image, content = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((_SIDE, _SIDE))
    image.save(content, "JPEG", quality=75)
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"
