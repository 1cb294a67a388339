"""How a store's pictures become features. The store records it, so that later pictures are treated alike."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, replace

import numpy as np

from bigclust.data.feature_store import FeatureGroup, Layout
from bigclust.errors import InputError
from bigclust.images.descriptors import COLUMNS, GROUPS, describe_pixels
from bigclust.images.encoders.networks import Encoder, load_encoder
from bigclust.images.pixels import reduced
from bigclust.options import Location
from bigclust.records import parse, plain

DESCRIPTORS = "descriptors"
MOST_DESCRIBED_PIXELS = 26_000_000  # A larger picture is reduced first, to stay within 1 GB.
_MOST_ENCODED_PIXELS = 1 << 22  # A network sees far fewer.


@dataclass(frozen=True)
class Recipe:
    """What `Layout.encoder` holds, as JSON."""

    encoder: str = DESCRIPTORS
    sha256: str | None = None
    bits: int = 0  # of the camera behind 16-bit files; 0 if there were none
    crops: bool = True  # to the mask

    @classmethod
    def of(cls, layout: Layout) -> Recipe:
        """Stores of format version 1 have none, and described whole frames with 65,535 as white."""
        return parse(cls, json.loads(layout.encoder)) if layout.encoder else cls(bits=16, crops=False)


@dataclass(frozen=True)
class Describer:
    recipe: Recipe = Recipe()
    encoder: Encoder | None = None

    @classmethod
    def new(cls, encoder: Location | None, bits: int = 0) -> Describer:
        if encoder in (None, DESCRIPTORS):
            return cls(Recipe(bits=bits))
        network = load_encoder(os.fspath(encoder or ""))
        return cls(Recipe(network.source, network.digest, bits), network)

    @classmethod
    def like(cls, layout: Layout, encoder: Location | None = None) -> Describer:
        """That of an earlier store. `encoder` may say where its weights are now."""
        recipe = Recipe.of(layout)
        found = cls.new(encoder or recipe.encoder)
        if found.recipe.sha256 != recipe.sha256:
            what = (
                "the descriptors"
                if recipe.sha256 is None
                else f"{recipe.encoder} (SHA-256 {recipe.sha256[:12]})"
            )
            raise InputError(
                f"The earlier images were described by {what}, and {found.recipe.encoder} would give other "
                "features. Use the same encoder, or describe all the images again."
            )
        return replace(found, recipe=recipe)

    @property
    def record(self) -> str:
        return json.dumps(plain(self.recipe))

    @property
    def columns(self) -> tuple[str, ...]:
        if self.encoder is None:
            return COLUMNS
        return tuple(f"{self.encoder.name}[{at}]" for at in range(self.encoder.width))

    def groups(self, first_column: int = 0) -> tuple[FeatureGroup, ...]:
        groups = GROUPS
        if self.encoder:
            groups = (FeatureGroup(self.encoder.name, "embedding", tuple(range(self.encoder.width))),)
        return tuple(replace(g, columns=tuple(first_column + at for at in g.columns)) for g in groups)

    def describe(
        self, pixels: np.ndarray, mask: np.ndarray | None = None, box: tuple[slice, slice] | None = None
    ) -> np.ndarray:
        """The values of `columns`. The defect is the mask, or else the box, or else all the pixels."""
        if self.encoder is None:
            return describe_pixels(*_at_most(MOST_DESCRIBED_PIXELS, pixels, mask))
        if mask is None and box is not None:
            mask = np.zeros(pixels.shape[:2], bool)
            mask[box] = True
        if mask is not None and not mask.any():
            mask = None
        return self.encoder.encode(*_at_most(_MOST_ENCODED_PIXELS, pixels, mask))


def _at_most(most: int, pixels: np.ndarray, mask: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
    if mask is not None and mask.size > most:
        mask = reduced(mask.view(np.uint8) * np.uint8(255), most) > 0
    return reduced(pixels, most), mask
