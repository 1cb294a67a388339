"""The options of the validity indices."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated

from bigclust.options import Option, Options
from bigclust.validity.indices import EXTERNAL, INTERNAL


@dataclass(frozen=True, kw_only=True, eq=False)
class Scoring(Options):
    heading = "Indices"

    indices: Annotated[
        str | Iterable[str] | None,
        Option(
            f"Some of {', '.join(INTERNAL)} and, with --truth, {', '.join(EXTERNAL)}; separated by commas.",
            "NAMES",
            "all",
        ),
    ] = None
    exact: Annotated[bool | None, Option("No estimates or approximations, whatever it costs.")] = None
    precision: Annotated[
        float | Mapping[str, float] | None,
        Option("The half-width of the 95% intervals, for the estimates above 20,000 rows.", "WIDTH"),
    ] = None
    n_neighbors: Annotated[int, Option("Isolation's neighbours.", "N", least=1)] = 10
