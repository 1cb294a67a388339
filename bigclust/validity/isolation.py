"""Isolation: the share of a row's nearest neighbours that are in its own cluster."""

import numpy as np

from bigclust.neighbours.exact import Found, Nearest
from bigclust.neighbours.scan import Points
from bigclust.validity.isolation_estimate import estimate_isolation
from bigclust.validity.score import exactly, undefined
from bigclust.validity.validation import Computation, IndexResult, Validation


class _SharesByCluster(Nearest):
    def __init__(self, count: int, starts: np.ndarray) -> None:
        super().__init__(count)
        self.starts = starts

    def finalise(self, queries: Points, findings: Found) -> np.ndarray:
        matches = (findings.labels == queries.labels[:, None, :]).sum(axis=1)
        return np.bincount(
            (queries.labels + self.starts[:-1]).ravel(), matches.ravel(), self.starts[-1]
        ).astype(float)


def isolation(validation: Validation) -> Computation:
    count, all_sizes = validation.options.n_neighbors, [moments.sizes for moments in validation.moments]
    if validation.n_rows <= count:
        return [
            IndexResult(undefined(f"{count} neighbours need more than {validation.n_rows} rows"))
            for _ in all_sizes
        ]
    if not validation.is_exact:
        return (yield from estimate_isolation(validation))
    starts = validation.distance_sums.starts
    (matches,) = yield [_SharesByCluster(count, starts)]
    return [
        IndexResult(exactly(own.sum() / (count * validation.n_rows)), own / (count * np.maximum(sizes, 1)))
        for own, sizes in zip(np.split(matches, starts[1:-1]), all_sizes, strict=True)
    ]
