"""The options of the validity indices."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated

from bigclust.options import Option, Options


@dataclass(frozen=True, kw_only=True, eq=False)
class Scoring(Options):
    heading = "Indices"

    indices: Annotated[
        str | Iterable[str] | None,
        Option(
            "Some of davies_bouldin, dunn, c_index, isolation, silhouette, calinski_harabasz, "
            "generalized_dunn and, with --truth, majority_vote, adjusted_rand, normalized_mutual_info; "
            "separated by commas.",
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
