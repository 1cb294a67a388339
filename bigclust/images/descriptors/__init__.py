"""Four descriptors of a defect's image. docs/images.md defines them."""

import numpy as np

from bigclust.data.feature_store import FeatureGroup, GroupKind
from bigclust.images.descriptors import colour, edges, shape, texture
from bigclust.images.descriptors.picture import Picture

# Only texture mixes units. Standardising a histogram would blow its nearly empty bins up into noise.
_GROUPS: tuple[tuple[str, GroupKind, tuple[str, ...]], ...] = (
    ("colour", "embedding", colour.COLUMNS),
    ("edges", "embedding", edges.COLUMNS),
    ("texture", "scalars", texture.COLUMNS),
    ("shape", "embedding", shape.COLUMNS),
)
COLUMNS = tuple(f"{name}_{column}" for name, _, columns in _GROUPS for column in columns)
GROUPS = tuple(
    FeatureGroup(name, kind, tuple(i for i, column in enumerate(COLUMNS) if column.startswith(name)))
    for name, kind, _ in _GROUPS
)


def describe_pixels(pixels: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    """The values of COLUMNS for grey or RGB pixels of 8 or 16 bits. A mask is nonzero on the defect."""
    picture = Picture.of(pixels, mask)
    parts = (
        colour.colour_structure(picture.colour),
        edges.edge_histogram(picture.grey),
        texture.homogeneous_texture(picture.grey),
        shape.shape_measures(shape.threshold(picture.grey) if picture.mask is None else picture.mask),
    )
    return np.concatenate(parts, dtype=np.float32)
