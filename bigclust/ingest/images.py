"""The features of one image, as a store would hold them."""

import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bigclust.data.feature_store import Layout
from bigclust.errors import InputError
from bigclust.images.describer import Describer
from bigclust.images.describing import describe_frame
from bigclust.images.files import ImageFile
from bigclust.images.frames import Frame
from bigclust.options import Location


def describe(
    image: Location,
    mask: Location | None = None,
    *,
    like: Layout | None = None,
    encoder: Location | None = None,
) -> np.ndarray:
    """The features that a store would hold for this image.

    Parameters
    ----------
    image, mask
        Paths or URLs, which may lead into a zip or tar. The image may end in `#xywh=X,Y,W,H` for a box.
    like
        The layout of a store, whose encoder and bit depth are used.
    encoder
        As `--encoder`.
    """
    describer = Describer.like(like, encoder) if like else Describer.new(encoder)
    frame = replace(Frame.at(os.fspath(image)), mask=None if mask is None else ImageFile.at(mask))
    described = describe_frame(frame, describer)
    if problem := described.problems[0]:
        raise InputError(f"Cannot describe {frame.name}: {problem}.")
    return described.features[0]


def describe_as(image: Location, layout: Layout, columns: Sequence[str]) -> np.ndarray:
    """These of a store's features, for an image that is not in it."""
    positions = {name: at for at, name in enumerate(Describer.like(layout).columns)}
    if not columns or not set(columns) <= positions.keys():
        raise InputError(
            f"{os.fspath(image)!r} is an image, but the features are not bigclust's image descriptors or an "
            "encoder's alone. Name a row, or choose the pictures' --groups."
        )
    return describe(image, like=layout)[[positions[name] for name in columns]]
