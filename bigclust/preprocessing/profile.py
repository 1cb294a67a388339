"""What the columns are like before any scaling."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import comb

import numpy as np

from bigclust.data.block import Block
from bigclust.data.preparation import Preparation
from bigclust.engine.missingness import CountMissing, Missingness
from bigclust.engine.sampling import bernoulli
from bigclust.engine.statistic import Statistic, added, joined
from bigclust.errors import InputError
from bigclust.kernels.features.columns import add_powers


@dataclass
class PowerSums:
    """For each column, the sums of the powers 0 to 4 of its values' offsets from an origin."""

    origin: np.ndarray
    powers: np.ndarray

    def about(self, origin: np.ndarray) -> np.ndarray:
        step = self.origin - origin
        return np.array(
            [sum(comb(p, q) * step ** (p - q) * self.powers[q] for q in range(p + 1)) for p in range(5)]
        )

    @property
    def counts(self) -> np.ndarray:
        return self.powers[0]

    @property
    def means(self) -> np.ndarray:
        return self.origin + self.powers[1] / np.maximum(self.counts, 1)

    @property
    def variances(self) -> np.ndarray:
        return self.about(self.means)[2].clip(0) / np.maximum(self.counts, 1)

    @property
    def rows_behind_variance(self) -> np.ndarray:
        """Roughly how many rows each column's variance comes from."""
        central = self.about(self.means)
        return np.divide(central[2] ** 2, central[4], out=self.counts.copy(), where=central[4] > 0)


class ProfileColumns(Statistic[PowerSums]):
    """Missing values that a block still holds are passed over."""

    def measure(self, block: Block) -> PowerSums:
        # The origin is one of the column's own values, so a constant column's variance is exactly zero.
        profile = PowerSums(np.zeros(block.values.shape[1]), np.zeros((5, block.values.shape[1])))
        add_powers(block.values, profile.origin, profile.powers)
        return profile

    def merge(self, parts: Sequence[PowerSums]) -> PowerSums:
        counts, origins = np.array([part.counts for part in parts]), np.array([part.origin for part in parts])
        origin = origins[counts.argmax(axis=0), np.arange(counts.shape[1])]
        powers = PowerSums(origins, np.stack([part.powers for part in parts], axis=1)).about(origin)
        return PowerSums(origin, added(list(powers.swapaxes(0, 1))))


@dataclass
class Survey:
    sums: PowerSums
    sample: np.ndarray
    missingness: Missingness


@dataclass(frozen=True)
class SurveyColumns(Statistic[Survey | None]):
    """All that scaling needs, from blocks as they are stored.

    A value that cannot be prepared may yet prove to be a sentinel. So unless `strict`, it is no error, and
    the result is None.
    """

    preparation: Preparation
    rate: float  # of the sample
    seed: int
    strict: bool = False

    def measure(self, stored: Block) -> Survey | None:
        try:
            block = self.preparation.apply(stored.start, stored.values, {})
        except InputError:
            if self.strict:
                raise
            return None
        sample = block.values[bernoulli(block, self.rate, self.seed, "quartiles")]
        return Survey(ProfileColumns().measure(block), sample, CountMissing().measure(block))

    def merge(self, parts: Sequence[Survey | None]) -> Survey | None:
        if len(done := [part for part in parts if part]) < len(parts):
            return None
        sums = ProfileColumns().merge([part.sums for part in done])
        return Survey(
            sums, joined([part.sample for part in done]), added([part.missingness for part in done])
        )
