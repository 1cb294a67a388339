"""The options of images."""

from dataclasses import dataclass
from typing import Annotated

from bigclust.options import Option, Options


@dataclass(frozen=True, kw_only=True, eq=False)
class ImageOptions(Options):
    heading = "Images"

    masks: Annotated[str | None, Option("A folder or zip of the defects' masks.", "PATH")] = None
