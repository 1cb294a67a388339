"""Agreement with known classes, on the rows that have one."""

import math
from collections.abc import Callable

import numpy as np

from bigclust.engine.crosstab import CrossTable, CrossTabulate
from bigclust.validity.score import exactly, undefined
from bigclust.validity.validation import Computation, IndexResult, Validation


def majority_share(table: CrossTable) -> float:
    clusters = table.codes[0]
    largest = np.zeros(clusters.max() + 1, np.int64)
    np.maximum.at(largest, clusters, table.counts)
    return largest.sum() / table.counts.sum()


def rand_adjusted(table: CrossTable) -> float:
    both, first, second, every = (
        sum(count * (count - 1) // 2 for count in counts.tolist())  # Python's integers cannot overflow.
        for counts in (table.counts, *table.margins(), table.counts.sum(keepdims=True))
    )
    best = every * (first + second) - 2 * first * second
    return 2 * (every * both - first * second) / best if best else 1.0


def mutual_information_normalised(table: CrossTable) -> float:
    shares = (counts[counts > 0] / table.counts.sum() for counts in (table.counts, *table.margins()))
    # An exact sum, so that renaming the classes changes no bit.
    both, first, second = (-math.fsum(share * np.log(share)) for share in shares)
    return float(np.clip(2 * (first + second - both) / (first + second), 0, 1)) if first + second else 1.0


def _index(formula: Callable[[CrossTable], float]) -> Callable[[Validation], Computation]:
    def compute(validation: Validation) -> Computation:
        assert validation.truth
        tables = yield [
            CrossTabulate(labelling.labels, validation.truth.labels) for labelling in validation.labellings
        ]
        if not (known := int(tables[0].counts.sum())):
            return [IndexResult(undefined("no clustered row has a known class")) for _ in tables]
        note = f"on the {known:,} rows with a known class" if known < validation.n_rows else ""
        return [IndexResult(exactly(formula(table), note)) for table in tables]

    return compute


majority_vote = _index(majority_share)
adjusted_rand = _index(rand_adjusted)
normalized_mutual_info = _index(mutual_information_normalised)
