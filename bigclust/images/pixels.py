"""Decoding an image file: the right way up, at its camera's bit depth, and in bounded memory."""

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import numpy as np
from PIL import Image, ImageOps, TiffImagePlugin, UnidentifiedImageError
from PIL import ImageFile as PillowFile

from bigclust.errors import InputError
from bigclust.images.files import JPEG_SUFFIXES, ImageFile

MOST_PIXELS = 70_000_000  # Above a frame of 8,192 x 8,192 or 65 megapixels, and decoded within 1 GB.
CAMERA_DEPTHS = (8, 10, 12, 14, 16)
_PIXELS_AT_ONCE = 24_000_000  # over all threads; describing one takes up to 20 bytes
_BAND_PIXELS = 1 << 20
_PHOTOMETRIC, _WHITE_IS_ZERO = 262, 0

# Pillow knows 16-bit WhiteIsZero only in little-endian files.
TiffImagePlugin.OPEN_INFO.setdefault((TiffImagePlugin.MM, 0, (1,), 1, (16,), ()), ("I;16B", "I;16B"))
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # Our own limit is lower.


class _Budget:
    """Makes threads wait while others hold many pixels. A picture larger than the budget goes alone."""

    def __init__(self) -> None:
        self._held, self._changed = 0, threading.Condition()

    @contextmanager
    def holding(self, pixels: int) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: not self._held or self._held + pixels <= _PIXELS_AT_ONCE)
            self._held += pixels
        try:
            yield
        finally:
            with self._changed:
                self._held -= pixels
                self._changed.notify_all()


_budget = _Budget()


@contextmanager
def decoded(file: ImageFile, bits: int = 0) -> Iterator[np.ndarray]:
    """Grey or RGB pixels that span uint8 or uint16. Raises InputError with the reason if there are none.

    `bits` is the depth of the camera behind 16-bit files. An image that needs more is given what it needs.
    """
    with _stored_values(file) as (values, is_negative):
        if values.dtype == np.uint16:
            top = (1 << max(bits, _depth(values))) - 1
            levels = np.rint(np.arange(top + 1) * (65535 / top)).astype(np.uint16)
            for band in _bands(values):
                values[band] = (levels[::-1] if is_negative else levels)[values[band]]
        yield values


def read_mask(file: ImageFile) -> np.ndarray:
    """True where the image is not black; for JPEG, which leaves ripples, in its brighter half."""
    with decoded(file) as pixels:
        grey = pixels if pixels.ndim == 2 else pixels.max(axis=2)
        return grey > (grey.max() // 2 if file.member.lower().endswith(JPEG_SUFFIXES) else 0)


def bits_used(file: ImageFile) -> int:
    """The least camera depth that holds a 16-bit file's values. 0 for any other, which is not decoded."""
    try:
        with file.open() as stream, _opened(stream) as image:
            if image.mode[0] != "I" and not _is_deep_colour(image):
                return 0
        with _stored_values(file) as (values, _):
            return _depth(values)
    except InputError:
        return 0


def as_image(pixels: np.ndarray) -> Image.Image:
    """In 8 bits, for Pillow to resize."""
    return Image.fromarray((pixels >> 8).astype(np.uint8) if pixels.dtype == np.uint16 else pixels)


def reduced(pixels: np.ndarray, most: int) -> np.ndarray:
    """Averaged over the smallest squares that leave at most so many pixels."""
    height, width = pixels.shape[:2]
    if height * width <= most:
        return pixels
    step = int(np.ceil((height * width / most) ** 0.5))
    across = min(-(-step * step // min(step, height)), width)
    down = min(-(-step * step // across), height)
    height, width = height - height % down, width - width % across
    total = np.zeros((height // down, width // across, *pixels.shape[2:]), np.uint32)
    for row, column in np.ndindex(down, across):
        total += pixels[row:height:down, column:width:across]
    total //= down * across
    return total.astype(pixels.dtype)


@contextmanager
def _stored_values(file: ImageFile) -> Iterator[tuple[np.ndarray, bool]]:
    """The values, and whether 0 stands for white."""
    with file.open() as stream:
        image = _opened(stream)
        is_deep_colour, count = _is_deep_colour(image), image.width * image.height
        if count > (limit := MOST_PIXELS // 2 if is_deep_colour else MOST_PIXELS):
            raise InputError(f"it has {count:,} pixels and the limit is {limit:,}; cut it into tiles")
        # Pillow turns such a TIFF into a positive only if it has 8 bits or fewer.
        is_negative = (
            image.mode[0] == "I" and getattr(image, "tag_v2", {}).get(_PHOTOMETRIC) == _WHITE_IS_ZERO
        )
        with _budget.holding(count):
            values = _array(image)
            del image
            if is_deep_colour:
                values = values.astype(np.uint16)
                values <<= 8
                values |= _array(_low_bytes(stream))
            stream.close()
            values = _without_idle_colour(values)
            if is_negative and values.min() >= 65536 - (1 << 14):  # A shallow camera, counted from 65,535.
                values, is_negative = np.invert(values, out=values), False
            yield values, is_negative


def _opened(stream: BinaryIO) -> PillowFile.ImageFile:
    """Given a path, Pillow maps a plain TIFF into memory, and scrambles one that is stored turned."""
    with _decoding():
        return Image.open(stream, formats=("JPEG", "PNG", "TIFF", "BMP"))


@contextmanager
def _decoding() -> Iterator[None]:
    try:
        yield
    except (MemoryError, InputError):
        raise
    except UnidentifiedImageError:
        raise InputError("it is not a PNG, JPEG, TIFF or BMP image") from None
    except Image.DecompressionBombError:
        raise InputError(f"it has more pixels than the limit of {MOST_PIXELS:,}; cut it into tiles") from None
    except Exception as error:  # Damaged data makes decoders raise errors of many types.
        raise InputError(str(error) or type(error).__name__) from None


def _array(image: Image.Image) -> np.ndarray:
    """Copied in bands, since a conversion of the whole would hold the picture three times."""
    with _decoding():
        ImageOps.exif_transpose(image, in_place=True)
        is_deep = image.mode[0] in "IF"
        is_grey = is_deep or image.mode in ("1", "L", "LA")
        if image.mode in ("L", "RGB") and image.height * image.width <= _BAND_PIXELS:
            return np.asarray(image)
        shape = (image.height, image.width) if is_grey else (image.height, image.width, 3)
        values = np.empty(shape, np.uint16 if is_deep else np.uint8)
        for band in _bands(values):
            part = image.crop((0, band.start, image.width, band.stop))
            if is_deep:
                values[band] = _whole_numbers(np.asarray(part))
            elif image.mode in ("L", "RGB"):
                values[band] = np.asarray(part)
            elif is_grey:
                values[band] = np.asarray(part.convert("L"))
            else:
                values[band] = np.asarray(part.convert("RGBA"))[..., :3]
        return values


def _without_idle_colour(values: np.ndarray) -> np.ndarray:
    """Grey pictures are often saved as RGB, which would triple the work."""
    if values.ndim == 3 and all(np.array_equal(values[..., 0], values[..., other]) for other in (1, 2)):
        return np.ascontiguousarray(values[..., 0])
    return values


def _whole_numbers(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "f" or values.min() < 0 or values.max() > 65535:
        raise InputError("its pixels are not whole numbers from 0 to 65,535; save it with 8 or 16 bits")
    return values


def _bands(values: np.ndarray) -> Iterator[slice]:
    rows = max(1, _BAND_PIXELS // values.shape[1])
    return (slice(top, min(top + rows, len(values))) for top in range(0, len(values), rows))


def _depth(values: np.ndarray) -> int:
    needed = int(values.max()).bit_length()
    return next(bits for bits in CAMERA_DEPTHS if bits >= needed)


def _raw_mode(arguments: object) -> str:
    return str(arguments[0] if isinstance(arguments, tuple) else arguments)


def _is_deep_colour(image: PillowFile.ImageFile) -> bool:
    return bool(image.tile) and _raw_mode(image.tile[0].args)[:-1] in ("RGB;16", "RGBA;16", "RGBX;16")


def _low_bytes(stream: BinaryIO) -> Image.Image:
    """Of 16-bit colour Pillow keeps the high bytes. Told the opposite byte order, it keeps the low ones."""
    image = _opened(stream)
    mode = _raw_mode(image.tile[0].args)
    is_big = mode[-1] == "B" or (mode[-1] == "N" and sys.byteorder == "big")
    opposite = mode[:-1] + ("L" if is_big else "B")
    image.tile = [
        tile._replace(args=(opposite, *tile.args[1:]) if isinstance(tile.args, tuple) else opposite)
        for tile in image.tile
    ]
    return image
