"""How large a pattern's effect on one kind is, and whether chance could give it.

The kind is compared with all other defects, since a table of defects does not say how much was inspected.
A batch's rows are not independent, so likelihood ratios are divided by a design effect (Rao and Scott 1981).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from bigclust.causes.context import LEAST_BATCHES, spread_within
from bigclust.causes.serial import WINDOWS, least_excess, overdispersion, serial_design_effect
from bigclust.causes.unnamed_batches import is_beyond_batches

LEAST_RATIO = 1.5  # of the odds. With 100,000 rows, differences that nobody would act on are significant.
LEAST_EFFECT = 0.05  # A pattern must account for a twentieth of the kind.
_LEAST_SIDE = 0.25  # of a side's overall share. A stratum almost wholly on one side cannot test a pattern.
_REMAINS = 0.25  # of a pattern's effect. Less is what leaks past the rough ends of another pattern.
_LEAST_ROWS = 50  # of a kind, for its course in time to show more than counting
_LEAST_OTHERS = 3  # kinds, so that one with a cause of its own is not the median
_Z = 1.96


@dataclass(frozen=True, eq=False)
class Groups:
    """The sample's rows by cluster or by class."""

    codes: np.ndarray
    count: int
    weights: np.ndarray

    def table(self, bins: np.ndarray, n_bins: int) -> np.ndarray:
        """Estimated rows, by group and bin. Rows in bin -1 are left out."""
        cells = self.codes.astype(np.int64) * (n_bins + 1) + bins + 1
        return np.bincount(cells, self.weights, self.count * (n_bins + 1)).reshape(self.count, -1)[:, 1:]

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes, self.weights, self.count)

    @cached_property
    def design_weights(self) -> np.ndarray:
        """By Kish's formula, the rows that make one effective row: of each group, and of all the others."""
        squares = np.bincount(self.codes, self.weights**2, self.count)
        sums = np.array([self.sizes, self.sizes.sum() - self.sizes])
        return np.maximum(1, np.array([squares, squares.sum() - squares]) / np.maximum(sums, 1))


def log_likelihood_ratio(a: np.ndarray, b: np.ndarray, c: np.ndarray, d: np.ndarray) -> np.ndarray:
    """From a kind's rows inside (a) and outside (b) and the others' (c, d). Negative for a lack."""
    a, b, c, d = (np.maximum(cell, 0) for cell in (a, b, c, d))
    cells, margins = (a, b, c, d, a + b + c + d), (a + b, c + d, a + c, b + d)
    ratio = sum(special.xlogy(n, n) for n in cells) - sum(special.xlogy(n, n) for n in margins)
    return np.maximum(ratio, 0) * np.sign(a * d - b * c)


def stands_out(group: int, inside: np.ndarray, totals: np.ndarray) -> bool:
    """From each group's rows inside a pattern and in all: whether its odds are well above the others'.

    They must also be above the median group's. When water drops crowd one line, every other kind has a
    larger share of the other lines, and that is no cause of theirs.
    """
    others = (np.arange(len(totals)) != group) & (totals > 0)
    if not others.any() or not totals[group]:
        return False
    share, pooled = inside[group] / totals[group], inside[others].sum() / totals[others].sum()
    # Ten rows' worth of the pooled share steadies the smallest groups.
    median = np.quantile((inside[others] + 10 * pooled) / (totals[others] + 10), 0.5, method="higher")
    usual = max(pooled, median)
    return bool(
        share * (1 - usual) > LEAST_RATIO * usual * (1 - share)
        and share - pooled >= LEAST_EFFECT * (1 - pooled)
    )


class Contrast:
    """One group against the other rows, inside and outside a pattern. `inside` is NaN where it is unknown."""

    def __init__(self, groups: Groups, group: int, inside: np.ndarray, units: Sequence[np.ndarray]) -> None:
        self.own, self.inside, self.units = groups.codes == group, inside == 1, units
        self.weights = np.where(np.isnan(inside), 0, groups.weights)
        self._groups, self._group = groups, group
        self._design_weights = groups.design_weights[:, group]
        self._cells = 2 * ~self.own + ~self.inside
        self._counts = self._effective_counts()[:, 0]
        a, b, c, d = self._counts
        self.share, self.others = float(a / (a + b)), float(c / (c + d))

    def _effective_counts(self, strata: np.ndarray | int = 0) -> np.ndarray:
        cells = np.bincount(4 * strata + self._cells, self.weights, 4 * (int(np.max(strata)) + 1))
        return cells.reshape(-1, 4).T / np.repeat(self._design_weights, 2)[:, None]

    @property
    def effect(self) -> float:
        """Levin's attributable fraction, with the other defects as the measure of exposure."""
        return 1 - (1 - self.share) / (1 - self.others)

    @cached_property
    def _scores(self) -> np.ndarray:
        """Each row's part in the score of the test."""
        own, inside = (np.average(each, weights=self.weights) for each in (self.own, self.inside))
        return self.weights * (self.own - own) * (self.inside - inside)

    @cached_property
    def _design_effects(self) -> list[float]:
        scores = self._scores
        return [max(1, np.square(np.bincount(u, scores)).sum() / np.square(scores).sum()) for u in self.units]

    def log_p_in_time(self, blocks: np.ndarray, is_range: bool) -> float:
        """As `log_p`, where no column tells the batches. `blocks` number the rows' short runs of time."""
        sides = self.inside.astype(int)
        rates = np.bincount(sides, self.weights * self.own) / np.bincount(sides, self.weights)
        residuals = self.weights * (self.own - rates[sides])
        inflation = overdispersion(residuals, blocks)
        if is_range:
            return float(special.log_ndtr(-np.sqrt(2 * self._ratio / inflation)))
        centred = sides - np.average(sides, weights=self.weights)
        inflation = max(inflation, serial_design_effect(residuals, centred, blocks))
        return float(np.log(special.stdtr(WINDOWS - 1, -np.sqrt(2 * self._ratio / inflation)) + 1e-300))

    def is_beyond_unnamed_batches(self, blocks: np.ndarray) -> bool:
        """Whether batches that no column names could not give it. `blocks` are as in `log_p_in_time`."""
        groups, count = self._groups, blocks.max() + 1
        cells = np.where(self.weights > 0, 2 * blocks + self.inside, -1)
        table = groups.table(cells, 2 * count).reshape(-1, count, 2)  # by kind, block and side
        outside, inside = table.sum(axis=0).T
        shares = np.divide(
            inside, inside + outside, out=np.full(count, self.others), where=inside + outside > 0
        )
        table /= groups.design_weights[0, :, None, None]
        is_used = (table.sum(axis=(1, 2)) >= _LEAST_ROWS) & (np.arange(groups.count) != self._group)
        if not is_used.any():
            return True
        if is_used.sum() >= _LEAST_OTHERS:
            logs = np.diff(np.log(table.sum(axis=1) + 0.5)).ravel()
            excess = logs[self._group] - np.median(logs[is_used])
            if excess <= least_excess(table[is_used].sum(axis=2), shares):
                return False
        is_within_batches = spread_within(self.inside, blocks) > 0.5  # as a lane is
        return is_within_batches or is_beyond_batches(table[self._group], table[is_used])

    @cached_property
    def _ratio(self) -> float:
        return max(0, float(log_likelihood_ratio(*self._counts)))

    def log_p(self) -> float:
        """The logarithm of the chance of so large an excess, under the least favourable units."""
        ratio = self._ratio
        chances = [special.log_ndtr(-np.sqrt(2 * ratio))]
        for units, design_effect in zip(self.units, self._design_effects, strict=True):
            chance = special.log_ndtr(-np.sqrt(2 * ratio / design_effect))
            if spread_within(self.inside, units) > 0.5:
                if units.max() + 1 < LEAST_BATCHES:  # A lane is a finding even on one coil.
                    continue
                # Each batch has both sides, so a few that agree are evidence: a t test across them.
                batches = np.bincount(units, self.weights * self.own)
                freedom = batches.sum() ** 2 / np.square(batches).sum() - 1
                z = np.sqrt(2 * ratio / self._scatter(self.own, self.share, units))
                if freedom >= 1:
                    # With one place in each of n batches, all are inside with a chance of others^n.
                    least = max(self.others ** (freedom + 1), 1e-300)
                    chance = np.log(2) + min(chance, np.log(max(special.stdtr(freedom, -z), least)))
            chances.append(chance)
        return float(max(chances))

    def _scatter(self, side: np.ndarray, share: float, units: np.ndarray) -> float:
        """The design effect of one side's share. A share of none or all counts each unit as one row."""
        weights = self.weights * side
        residuals = weights * (self.inside - share) if 0 < share < 1 else weights
        return max(1, np.square(np.bincount(units, residuals)).sum() / np.square(residuals).sum())

    def adds_to(self, others: Sequence["Contrast"]) -> bool:
        """Whether the excess remains among rows that are alike in these other patterns."""
        strata = 1 + sum(other.inside << at for at, other in enumerate(others))
        is_known = np.all([other.weights > 0 for other in others], axis=0)
        a, b, c, d = self._effective_counts(np.where(is_known, strata, 0))[:, 1:]
        tells = (d > 0) & (np.minimum(c, d) >= _LEAST_SIDE * min(self.others, 1 - self.others) * (c + d))
        a, b, c, d = a[tells], b[tells], c[tells], d[tells]
        total = a + b + c + d
        is_large = (a * d / total).sum() > LEAST_RATIO * (b * c / total).sum()  # Mantel and Haenszel's odds
        excess = (a - b * c / d).sum() / self._counts[:2].sum()
        # The pattern has passed the strict test already, so about one in a thousand will do for each stratum.
        is_clear = log_likelihood_ratio(a, b, c, d).sum() / max(self._design_effects, default=1) > 4 + len(a)
        return bool(is_large and is_clear and excess >= max(LEAST_EFFECT, _REMAINS * self.effect))

    def interval(self) -> tuple[float, float]:
        """Of the effect, and the widest that any units give."""
        intervals = np.array([self._interval(units) for units in self.units or [np.arange(len(self.own))]])
        return float(max(0, intervals[:, 0].min())), float(min(1, intervals[:, 1].max()))

    def _interval(self, units: np.ndarray) -> tuple[float, float]:
        """Wilson's intervals of the two shares, joined as in Zou and Donner (2008)."""
        below, above, residuals = [], [], []
        ratio = 1 - self.effect
        sides = ((self.own, self.share, self._counts[:2]), (~self.own, self.others, self._counts[2:]))
        for side, share, counts in sides:
            rows = counts.sum() / self._scatter(side, share, units)
            centre = (share * rows + _Z**2 / 2) / (rows + _Z**2)
            half = _Z * np.sqrt(share * (1 - share) * rows + _Z**2 / 4) / (rows + _Z**2)
            below.append(share - centre + half)
            above.append(centre + half - share)
            residuals.append(np.bincount(units, self.weights * side * (self.inside - share)))
        own, others = residuals
        correlation = own @ others / (np.sqrt((own @ own) * (others @ others)) or 1)
        down, up = (
            np.sqrt(max(0, a**2 + b**2 - 2 * correlation * a * b)) / (1 - self.others)
            for a, b in ((below[0], ratio * above[1]), (above[0], ratio * below[1]))
        )
        return self.effect - down, self.effect + up
