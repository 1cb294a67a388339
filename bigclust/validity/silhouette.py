"""The silhouette.

An estimate has two parts. A cheap stand-in, from the clusters' means and variances, is averaged
over many rows. The true silhouette of a few rows, each measured against all rows, then corrects
it. The sum is unbiased, and needs far fewer of the dear rows than they would alone.
"""

from collections.abc import Sequence

import numpy as np

from bigclust.data.block import Block
from bigclust.engine.statistic import Statistic, added
from bigclust.kernels.tile import pack, tiles
from bigclust.neighbours.scan import Points
from bigclust.validity.distance_sums import DistanceSums, silhouettes
from bigclust.validity.moments import Moments, Spread
from bigclust.validity.sampling import FEWEST_QUERIES, Z95, Draw, Drawn, Tally, growth, scanned
from bigclust.validity.score import estimated, exactly, undefined
from bigclust.validity.study import ALL_EQUAL, ONE_CLUSTER, Finding, Plan, Study

PRECISION = 0.005
_STAND_INS_PER_QUERY = 128


class _OfEachQuery(DistanceSums):
    def close(self, queries: Points, findings: np.ndarray) -> np.ndarray:
        return self.of_each_query(queries, findings)


class _StandIn:
    """The silhouette if a mean distance were the root of the mean squared distance."""

    def __init__(self, moments: Moments, spread: Spread, metric: str) -> None:
        self.means, self.sizes, self.metric = moments.means, moments.sizes, metric
        self.variances = spread.squares / np.maximum(moments.sizes, 1)

    def __call__(self, values: np.ndarray, labels: np.ndarray) -> np.ndarray:
        result = np.empty(len(values))
        for some, squares in tiles(values, pack(self.means.astype(values.dtype))):
            means = squares[:, : len(self.sizes)] + self.variances.astype(values.dtype)
            result[some] = silhouettes(
                means if self.metric == "cosine" else np.sqrt(means), labels[some], self.sizes
            )
        return result


class _TallyStandIns(Statistic[list[Tally]]):
    def __init__(self, draw: Draw, stand_ins: Sequence[_StandIn]) -> None:
        self.draw, self.stand_ins = draw, stand_ins

    def measure(self, block: Block) -> list[Tally]:
        drawn = self.draw.pick(block)
        return [
            Tally.of_sample(stand_in(drawn.values, drawn.labels[:, n]), drawn, n, len(stand_in.sizes))
            for n, stand_in in enumerate(self.stand_ins)
        ]

    def merge(self, parts: Sequence[list[Tally]]) -> list[Tally]:
        return [added(own) for own in zip(*parts, strict=True)]


class _DrawQueries(Draw):
    def finish(self, whole: list[Drawn]) -> Drawn:
        return super().finish(whole).thinned(self.rate)


def silhouette(study: Study) -> Plan:
    findings = yield from _exact(study) if study.is_exact else _estimate(study)
    for number, (moments, spread) in enumerate(zip(study.moments, (yield study.spreads), strict=True)):
        if len(moments.used) < 2:
            findings[number] = Finding(ONE_CLUSTER)
        elif not moments.between and not spread.squares.any():
            findings[number] = Finding(undefined(ALL_EQUAL))
    return findings


def _exact(study: Study) -> Plan:
    (sums,) = yield [study.distance_sums]
    return [
        Finding(exactly(own.sum() / study.n_rows), own / np.maximum(moments.sizes, 1))
        for own, moments in zip(
            np.split(sums.silhouettes, study.distance_sums.starts[1:-1]), study.moments, strict=True
        )
    ]


def _estimate(study: Study) -> Plan:
    precision = study.precision.get("silhouette", PRECISION)
    probe, size = (
        _OfEachQuery(study.distance_sums.sizes),
        FEWEST_QUERIES * max(1, (PRECISION / precision) ** 2 / 2),
    )
    while True:
        queries, *spreads = yield [_DrawQueries(study, "silhouette", 1.25 * size), *study.spreads]
        stand_ins = [_StandIn(*pair, study.rows.metric) for pair in zip(study.moments, spreads, strict=True)]
        many = _TallyStandIns(Draw(study, "stand-ins", _STAND_INS_PER_QUERY * size), stand_ins)
        true, (rough_tallies,) = yield from scanned(study, probe, queries, probe.most_given_queries, [many])
        findings, variances = [], []
        for n, (stand_in, rough) in enumerate(zip(stand_ins, rough_tallies, strict=True)):
            errors = true[:, n] - stand_in(queries.values, queries.labels[:, n])
            fine = Tally.of_sample(errors, queries, n, len(stand_in.sizes))
            value, variance = np.add(rough.estimate(stand_in.sizes), fine.estimate(stand_in.sizes))
            note = f"from {len(queries):,} sampled rows, each measured against all"
            findings.append(
                Finding(
                    estimated(value, Z95 * variance**0.5, -1, note), (rough.means + fine.means).clip(-1, 1)
                )
            )
            variances.append(variance)
        if (factor := growth(variances, precision)) <= 1:
            return findings
        size *= 1.3 * factor
