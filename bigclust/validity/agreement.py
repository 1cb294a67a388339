"""Agreement with known classes, on the rows that have one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bigclust.data.block import Block, Labelling
from bigclust.engine.statistic import Statistic, joined
from bigclust.validity.score import exactly, undefined
from bigclust.validity.study import Finding, Plan, Study


@dataclass
class Table:
    """The filled cells of a table of clusters by classes."""

    clusters: np.ndarray
    classes: np.ndarray
    counts: np.ndarray

    def margins(self) -> tuple[np.ndarray, np.ndarray]:
        first, second = (
            np.bincount(side, self.counts).astype(np.int64) for side in (self.clusters, self.classes)
        )
        return first, second


@dataclass(frozen=True)
class CrossTabulate(Statistic[Table]):
    labelling: Labelling
    truth: Labelling

    def measure(self, block: Block) -> Table:
        clusters, classes = self.labelling.labels(block), self.truth.labels(block)
        both = (clusters >= 0) & (classes >= 0)
        return self.merge([Table(clusters[both], classes[both], np.ones(both.sum(), np.int64))])

    def merge(self, parts: Sequence[Table]) -> Table:
        whole = joined(parts)
        cells, where = np.unique(whole.clusters.astype(np.int64) << 32 | whole.classes, return_inverse=True)
        return Table(cells >> 32, cells & 0xFFFFFFFF, np.bincount(where, whole.counts).astype(np.int64))


def majority_share(table: Table) -> float:
    largest = np.zeros(table.clusters.max() + 1, np.int64)
    np.maximum.at(largest, table.clusters, table.counts)
    return largest.sum() / table.counts.sum()


def rand_adjusted(table: Table) -> float:
    both, first, second, every = (
        sum(count * (count - 1) // 2 for count in counts.tolist())  # Python's integers cannot overflow.
        for counts in (table.counts, *table.margins(), table.counts.sum(keepdims=True))
    )
    best = every * (first + second) - 2 * first * second
    return 2 * (every * both - first * second) / best if best else 1.0


def mutual_information_normalised(table: Table) -> float:
    shares = (counts[counts > 0] / table.counts.sum() for counts in (table.counts, *table.margins()))
    # An exact sum, so that renaming the classes changes no bit.
    both, first, second = (-math.fsum(share * np.log(share)) for share in shares)
    return float(np.clip(2 * (first + second - both) / (first + second), 0, 1)) if first + second else 1.0


def _index(formula: Callable[[Table], float]) -> Callable[[Study], Plan]:
    def plan(study: Study) -> Plan:
        assert study.truth
        tables = yield [CrossTabulate(labelling, study.truth) for labelling in study.labellings]
        if not (known := int(tables[0].counts.sum())):
            return [Finding(undefined("no clustered row has a known class")) for _ in tables]
        note = f"on the {known:,} rows with a known class" if known < study.n_rows else ""
        return [Finding(exactly(formula(table), note)) for table in tables]

    return plan


majority_vote = _index(majority_share)
adjusted_rand = _index(rand_adjusted)
normalized_mutual_info = _index(mutual_information_normalised)
