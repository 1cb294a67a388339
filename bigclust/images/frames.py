"""An image file with its mask or annotations, from which rows are made."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

from bigclust.images.files import ImageFile, as_text
from bigclust.images.regions import Annotation, parse_reference

Numbered = tuple[tuple[int, Annotation], ...]  # each with its number in the annotation file


@dataclass(slots=True)
class Frame:
    """An image file. It gives a row for each of its annotations or, if it has none, one row."""

    name: str
    file: ImageFile
    mask: ImageFile | None = None
    annotations: Numbered = ()

    @classmethod
    def at(cls, reference: str) -> Frame:
        file, box = parse_reference(reference)
        if box is None:
            return cls(as_text(reference), file)
        corners = box.x, box.y, box.x + box.width, box.y + box.height
        return cls(as_text(reference), file, annotations=((1, Annotation("", corners)),))

    @property
    def ids(self) -> list[str]:
        return [f"{self.name}#{number}" for number, _ in self.annotations] or [self.name]

    def stamp(self) -> str:
        """Changes when anything that decides its rows does. Empty if that cannot be told."""
        stamps = [file.stamp() for file in (self.file, self.mask) if file]
        drawn = [(each.corners, each.polygons, each.run_lengths) for _, each in self.annotations]
        return (
            hashlib.blake2b(repr((stamps, drawn)).encode(), digest_size=8).hexdigest() if all(stamps) else ""
        )
