"""The options of missing values and of distances."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

from bigclust.errors import InputError, number
from bigclust.options import Names, Option, Options


def _share(text: str) -> float:
    try:
        return float(text.rstrip("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        raise ValueError(f"{text!r} is not a share such as 0.2 or 20%.") from None


def _weights(text: str) -> dict[str, float]:
    try:
        return {name.strip(): float(weight) for name, weight in (e.rsplit("=", 1) for e in text.split(","))}
    except ValueError:
        raise ValueError("write GROUP=WEIGHT, as in texture=2,shape=1.") from None


@dataclass(frozen=True, kw_only=True, eq=False)
class MissingValues(Options):
    heading = "Missing values"

    missing: Annotated[
        Literal["skip", "mean", "error"],
        Option(
            "Set rows with missing values aside (cluster -1), fill in the column's mean, or stop.",
            choices=("skip", "mean", "error"),
        ),
    ] = "skip"
    max_skipped: Annotated[float, Option("Stop if more rows are skipped.", "SHARE", "5%", parse=_share)] = (
        0.05
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if number("--max-skipped", self.max_skipped, 0) > 1:
            raise InputError(f"--max-skipped is {self.max_skipped}. Give a share such as 0.2 or 20%.")

    def refuse_idle_limit(self, metric: str) -> None:
        """Under the cosine metric, a row of zeros is skipped even when missing values are filled in."""
        skips = self.missing == "skip" or (self.missing == "mean" and metric == "cosine")
        if not skips and self.max_skipped != MissingValues.max_skipped:
            raise InputError(f"--missing {self.missing} skips no row, so --max-skipped has no use. Omit it.")


@dataclass(frozen=True, kw_only=True, eq=False)
class Distances(Options):
    heading = "Distances"

    scale: Annotated[
        str | None,
        Option(
            "Scale each column by its standard deviation after taming heavy tails (auto), by that alone, "
            "by its quartiles, or not at all.",
            default="auto; none for a bare matrix, unless the method is auto",
            choices=("auto", "standard", "robust", "none"),
        ),
    ] = None
    metric: Annotated[
        str, Option("Cosine goes by the rows' directions alone.", choices=("euclidean", "cosine"))
    ] = "euclidean"
    groups: Annotated[Names, Option("The feature groups to use.", "NAMES", "all")] = ()
    weights: Annotated[
        Mapping[str, float] | None,
        Option(
            "The groups' shares of the variance, like texture=2,shape=1.",
            "GROUP=W,...",
            "equal",
            parse=_weights,
        ),
    ] = None


@dataclass(frozen=True, kw_only=True, eq=False)
class Preprocessing(Distances, MissingValues):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.refuse_idle_limit(self.metric)
