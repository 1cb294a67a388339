"""The options of classes and labels."""

from dataclasses import dataclass
from typing import Annotated

from bigclust.options import Names, Option, Options


@dataclass(frozen=True, kw_only=True, eq=False)
class Seriousness(Options):
    heading = "Classes"

    serious: Annotated[Names | None, Option("The classes that count as serious defects.", "CLASSES")] = None


@dataclass(frozen=True, kw_only=True, eq=False)
class ClassOptions(Seriousness):
    """Those of `run`."""

    heading = "Classes"

    holdout_by: Annotated[
        str | None, Option("Hold rows out together if they share this column's value.", "COLUMN")
    ] = None


@dataclass(frozen=True, kw_only=True, eq=False)
class LabelFiles(Seriousness):
    """Those of `label`."""

    correct: Annotated[bool, Option("Let a new label hold over an earlier one, which stays on record.")] = (
        False
    )
    encoding: Annotated[str, Option("The encoding of a text file.", "NAME")] = "utf-8"
