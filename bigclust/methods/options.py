"""The choice of a method, and the methods' own options."""

from dataclasses import dataclass
from typing import Annotated

from bigclust.methods import NAMES, TITLES
from bigclust.options import Option, Options


@dataclass(frozen=True, kw_only=True, eq=False)
class MethodOptions(Options):
    """Each belongs to one method, and None means not given."""

    heading = "Method"

    m: Annotated[
        float | None,
        Option("For --method fuzzy: the fuzzifier, above 1.", "M", "2, or lower if that loses clusters"),
    ] = None
    min_cluster_size: Annotated[
        int | None, Option("For --method single: the fewest rows of a cluster.", "N", "from the data")
    ] = None


@dataclass(frozen=True, kw_only=True, eq=False)
class MethodChoice(MethodOptions):
    heading = "Method"

    method: Annotated[
        str | None,
        Option(
            "; ".join(f"{name}: {title}" for name, title in TITLES.items()) + ".",
            default="auto, or kmeans with -k",
            choices=NAMES,
        ),
    ] = None
