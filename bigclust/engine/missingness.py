"""How many rows a job skips for their missing values, and how many it may."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bigclust.data.block import Block
from bigclust.data.source import Source
from bigclust.engine.statistic import Statistic
from bigclust.errors import InputError
from bigclust.text import and_more, quoted

_COLUMNS_NAMED = 10  # a line or two of a message


def name_columns(
    source: Source, positions: Sequence[int] | np.ndarray, counts: np.ndarray | None = None
) -> str:
    names = [quoted(source.names[at]) if source.names else f"column {at + 1}" for at in positions]
    if counts is not None:
        names = [f"{name} ({counts[at]:,})" for name, at in zip(names, positions, strict=True)]
    return and_more(names, _COLUMNS_NAMED)


@dataclass
class Missingness:
    skipped: int
    faults: np.ndarray  # missing values, by column

    def cause(self, source: Source) -> str:
        worst = np.argsort(-self.faults, kind="stable")[: np.count_nonzero(self.faults)]
        return (
            f"missing values in {name_columns(source, worst, self.faults)}"
            if len(worst)
            else "being all zeros"
        )

    def notes(self, source: Source) -> list[str]:
        if self.skipped:
            count = f"{self.skipped:,} of {source.n_rows:,} rows"
            return [f"{count} were set aside (cluster -1) for {self.cause(source)}."]
        return [f"The column's mean stands in for {self.cause(source)}."] if self.faults.any() else []


class CountMissing(Statistic[Missingness]):
    def measure(self, block: Block) -> Missingness:
        faults = np.zeros(block.values.shape[1], np.int64) if block.faults is None else block.faults
        return Missingness(block.stop - block.start - len(block), faults)


@dataclass(frozen=True)
class SkipLimit:
    share: float
    least_rows: int = 1  # that must be left

    def check(self, found: Missingness, source: Source) -> None:
        usable = source.n_rows - found.skipped
        if found.skipped > self.share * source.n_rows or not usable:
            remedy = (
                "--drop on those columns, --missing mean, or"
                if found.faults.any()
                else "--metric euclidean or"
            )
            raise InputError(
                f"{found.skipped:,} of {source.n_rows:,} rows would be skipped for {found.cause(source)}, "
                f"and the limit is {100 * self.share:g}%. Use {remedy} a higher --max-skipped. If a value "
                "like -9999 or 65535 there is a measurement, pass --keep-sentinels."
            )
        if usable < self.least_rows:
            raise InputError(
                f"Cannot make {self.least_rows:,} clusters from {usable:,} usable rows. Lower k."
            )
