"""Small copies of the examples' images."""

import io

import numpy as np

from bigclust.errors import InputError
from bigclust.report.plots import data_url

_SIDE = 112


def thumbnail(path: str) -> str | None:
    """None if the image is no longer there."""
    from PIL import Image

    from bigclust.ingest.descriptors.files import ImageFile

    try:
        pixels = ImageFile.at(path).pixels()
    except (InputError, OSError):
        return None
    if pixels.dtype == np.uint16:  # Cameras seldom use all 16 bits.
        pixels = (pixels * (255 / max(255, int(pixels.max())))).astype(np.uint8)
    image, content = Image.fromarray(pixels), io.BytesIO()
    image.thumbnail((_SIDE, _SIDE))
    image.save(content, "JPEG", quality=75)
    return data_url(content.getvalue(), "jpeg")
