"""What sets a group apart, in an inspector's words."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from bigclust.causes.words import amount, name_and_unit
from bigclust.classes.summary import Trait
from bigclust.text import figure

_SLIGHT = 0.5  # standard deviations. A smaller difference is not one that anybody would see.
_EDGES = {"rising": "diagonal", "falling": "diagonal", "undirected": "ragged"}
_GREYS = ("black", "dark grey", "mid grey", "light grey", "white")
_HUES = ("red", "yellow", "green", "cyan", "blue", "purple")
_GRAINS = ("fine", "fine", "medium", "coarse", "coarse")
_OPPOSITES = {  # low, high
    "texture_mean": ("dark", "bright"),
    "texture_deviation": ("low contrast", "high contrast"),
    "shape_convexity": ("jagged outline", "smooth outline"),
    "shape_axis_ratio": ("long and thin", "as wide as long"),
    "shape_compactness": ("straggling", "compact"),
    "shape_circular_variance": ("round", "not round"),
    "shape_elliptic_variance": ("oval", "irregular"),
    "shape_angle_cos": ("runs up and down", "runs from side to side"),
    "shape_angle_sin": ("slanted", "slanted"),
}


@dataclass(frozen=True)
class PlainTrait:
    words: str
    figures: str = ""  # only for a measurement, whose unit people know


def plain_traits(traits: Sequence[Trait]) -> list[PlainTrait]:
    """Many descriptors of a picture speak of one thing, and may disagree. The strongest speaks for them."""
    plain: dict[str, PlainTrait] = {}
    for trait in traits:
        if not plain or abs(trait.deviations) >= _SLIGHT:
            plain.setdefault(_of_a_picture(trait.column, True) or trait.column, _plain(trait))
    return list(plain.values())


def has_words(column: str) -> bool:
    return _of_a_picture(column, True) is not None


def _plain(trait: Trait) -> PlainTrait:
    is_high = trait.deviations > 0
    if words := _of_a_picture(trait.column, is_high):
        return PlainTrait(words)
    figures = f"{amount(trait.centre, trait.column)} (all: {figure(trait.overall)})"
    return PlainTrait(f"{'high' if is_high else 'low'} {name_and_unit(trait.column)[0]}", figures)


def _of_a_picture(column: str, is_high: bool) -> str | None:
    """The columns are those of `images.descriptors`."""
    if column in _OPPOSITES:
        return _OPPOSITES[column][is_high]
    if found := re.fullmatch(r"edges_\w+_(vertical|horizontal|rising|falling|undirected)", column):
        return f"{'many' if is_high else 'few'} {_EDGES.get(found[1], found[1])} edges"
    if found := re.fullmatch(r"texture_(energy|spread)_scale([0-4])_\d+deg", column):
        degrees = ("weak", "strong") if found[1] == "energy" else ("even", "patchy")
        return f"{degrees[is_high]} {_GRAINS[int(found[2])]} texture"
    if found := re.fullmatch(r"colour_diff(\d+)_hue(\d+)_sum(\d+)", column):
        ring, hue, level = map(int, found.groups())
        if ring < 20:  # The two inner rings are greys, in 32 and in 8 levels.
            shade = _GREYS[min(4, 5 * level // (8 if ring else 32))]
        else:
            shade = _HUES[round(6 * (hue + 0.5) / 16) % 6]
        return f"{'much' if is_high else 'little'} {shade}"
    return None
