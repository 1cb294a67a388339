"""How well each set of feature groups classifies and retrieves, and the smallest set that will do."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from bigclust.data.block import Block, Labelling
from bigclust.engine.rows import Rows
from bigclust.engine.statistic import PerRow
from bigclust.errors import InputError
from bigclust.retrieval.curves import RESULTS, Curves, trace_curves
from bigclust.retrieval.figures import ClassFigures, Figures, SetFigures
from bigclust.retrieval.queries import ColumnSpace, DrawQueries, NeighbourClasses
from bigclust.validity.labels import StoredLabels
from bigclust.validity.sampling import Z95, StratumSums

POOL_ROWS = 5000  # All their pairs take 100 MB in float32.
SAMPLED_QUERIES = 2000  # They give an accuracy within about 0.02 at worst.
MOST_GROUPS_IN_FULL = 5  # 31 combinations
SIGNIFICANCE = 0.05  # the usual level
_QUERIES_PER_READ = 8000  # Every task holds their neighbours for each combination.

Groups = tuple[str, ...]


class Comparison:
    """Every set of groups meets the same queries, so their results are paired.

    `duplicates` has a number for each row, which copies of one picture share. Only one of them takes part,
    since finding a copy of the query says nothing about the features.
    """

    def __init__(
        self,
        rows: Rows,
        classes: StoredLabels,
        groups: Mapping[str, Sequence[int]],
        queries: int | None,
        trials: int,
        seed: int,
        duplicates: np.ndarray | None = None,
    ) -> None:
        self.rows, self.groups, self.everything = rows, groups, tuple(groups)
        self.classes: Labelling = classes
        self.names, self.duplicates_left_out = list(map(str, classes.names)), 0
        if duplicates is not None:
            self.classes = distinct = _Deduplicated.read(rows, classes, duplicates)
            self.duplicates_left_out = distinct.removed
        draw = DrawQueries(self.classes, max(queries or 0, POOL_ROWS), seed)
        ((sample, self.sizes),) = rows.reduce("drawing queries", [draw])
        if np.count_nonzero(self.sizes) < 2 or self.sizes.max() < 2:
            raise InputError(
                f"The {self.sizes.sum():,} usable labelled row(s) are in {np.count_nonzero(self.sizes):,} "
                "class(es). A comparison needs 2 classes, one of them with 2 rows. Check --truth."
            )
        queries = queries or (POOL_ROWS if self.sizes.sum() <= POOL_ROWS else SAMPLED_QUERIES)
        self.queries = sample[sample.stratified(queries, len(self.sizes))]
        self.pool = sample[sample.stratified(POOL_ROWS, len(self.sizes))]
        self.trials = self.pool.stratified(trials, len(self.sizes))
        self.figures: dict[Groups, SetFigures] = {}
        self._right: dict[Groups, np.ndarray] = {}

    def smallest_sufficient(self) -> Groups:
        """Measures every combination or, if there are too many, adds the most helpful group in turn."""
        names = self.everything
        if len(names) <= MOST_GROUPS_IN_FULL:
            sizes = range(1, len(names) + 1)
            self._measure([some for size in sizes for some in itertools.combinations(names, size)])
        else:
            self._measure([*zip(names), names])
            for size in range(1, len(names) - 1):
                best = max((some for some in self.figures if len(some) == size), key=self._merit)
                if any(len(some) == size for some in self._sufficient()):
                    break
                self._measure(
                    [tuple(n for n in names if n in (*best, new)) for new in names if new not in best]
                )
        return max(self._sufficient(), key=lambda some: (-len(some), self._merit(some)))

    def _sufficient(self) -> list[Groups]:
        return [some for some, figures in self.figures.items() if not figures.significantly_worse]

    def _merit(self, some: Groups) -> tuple[float, float]:
        return self.figures[some].accuracy, self.figures[some].precision

    def _measure(self, sets: Sequence[Groups]) -> None:
        subspaces = [
            ColumnSpace(tuple(at for name in some for at in self.groups[name]), self.rows.metric)
            for some in sets
        ]
        count, reads = min(RESULTS, int(self.sizes.sum()) - 1), []
        for first in range(0, len(self.queries), _QUERIES_PER_READ):
            queries = self.queries[first : first + _QUERIES_PER_READ]
            scans = [NeighbourClasses(queries, self.classes, subspace, count) for subspace in subspaces]
            reads.append(
                [found == queries.labels[:, None] for found in self.rows.reduce("neighbours", scans)]
            )
        matches = [np.concatenate(parts) for parts in zip(*reads, strict=True)]
        self._right.update({some: match[:, 0] for some, match in zip(sets, matches, strict=True)})
        (pool,) = self.rows.executor.put([self.pool])
        calls = [(pool, self.trials, self.sizes, subspace) for subspace in subspaces]
        traced = self.rows.executor.map("feedback", trace_curves, calls)
        for some, match, curves in zip(sets, matches, traced, strict=True):
            self.figures[some] = self._describe(some, match, curves)

    def _describe(self, some: Groups, match: np.ndarray, curves: Curves) -> SetFigures:
        asked, pooled, sizes = self.queries.labels, self.pool.labels, self.sizes
        findable = np.where(sizes > 1, sizes, 0)
        tried, findable_in_pool = pooled[self.trials], np.bincount(pooled, minlength=len(sizes)) * (sizes > 1)
        means = {
            "accuracy": _Mean(match[:, 0], asked, sizes),
            "precision": _Mean(match.mean(axis=1), asked, sizes),
            "average_precision": _Mean(curves.average_precision, pooled, findable),
            "precision_at_recall": _Mean(curves.precision, pooled, findable),
            "recall": _Mean(curves.recall, tried, findable_in_pool),
            "recall_without_feedback": _Mean(curves.recall_without_feedback, tried, findable_in_pool),
        }
        weights = (sizes / np.maximum(np.bincount(asked, minlength=len(sizes)), 1))[asked]
        p_value = chance_of_loss(self._right[self.everything], match[:, 0], weights)
        names, ease = self.names, means["average_precision"].by_class
        classes = {
            names[c]: ClassFigures(
                rows=int(sizes[c]), **{name: mean.by_class[c].tolist() for name, mean in means.items()}
            )
            for c in np.flatnonzero(sizes)
        }
        return SetFigures(
            groups=list(some),
            columns=sum(len(self.groups[name]) for name in some),
            **{name: mean.value.tolist() for name, mean in means.items()},
            errors=Figures(**{name: mean.error.tolist() for name, mean in means.items()}),
            p_value=p_value,
            significantly_worse=p_value < SIGNIFICANCE,
            easiest=names[np.nanargmax(ease)],
            hardest=names[np.nanargmin(ease)],
            classes=classes,
        )


@dataclass(frozen=True, eq=False)
class _Deduplicated:
    """The classes, with only the first labelled row of each group of duplicates left in its class."""

    codes: np.ndarray  # for every row
    n_clusters: int
    removed: int

    @classmethod
    def read(cls, rows: Rows, classes: Labelling, duplicates: np.ndarray) -> "_Deduplicated":
        (codes,) = rows.reduce("classes", [PerRow(partial(_for_every_row, classes))])
        labelled = np.flatnonzero(codes >= 0)
        repeats = np.delete(labelled, np.unique(duplicates[labelled], return_index=True)[1])
        codes[repeats] = -1
        return cls(codes, classes.n_clusters, len(repeats))

    def labels(self, block: Block) -> np.ndarray:
        return self.codes[block.rows]


def _for_every_row(classes: Labelling, block: Block) -> np.ndarray:
    return block.spread(classes.labels(block), -1)


class _Mean:
    """Of a figure or a curve, over the rows that the queries stand for. `error` is its 95% half-width."""

    def __init__(self, values: np.ndarray, labels: np.ndarray, sizes: np.ndarray) -> None:
        shape, kept = values.shape[1:], sizes[labels] > 0
        columns = values.reshape(len(values), -1)[kept].astype(float).T
        strata = [StratumSums.of(column, labels[kept], len(sizes)) for column in columns]
        means, variances = np.array([stratum.estimate(sizes) for stratum in strata]).T
        self.value, self.error = means.reshape(shape), (Z95 * np.sqrt(variances)).reshape(shape)
        by_class = np.array([np.where(sizes > 0, stratum.means, np.nan) for stratum in strata])
        self.by_class = by_class.T.reshape(len(sizes), *shape)


def chance_of_loss(before: np.ndarray, after: np.ndarray, weights: np.ndarray) -> float:
    """The one-sided p-value of McNemar's test, with continuity correction, for weighted queries."""
    losses = (weights * (before.astype(int) - after))[before != after]
    if not len(losses):
        return 1.0
    z = (losses.sum() - np.abs(losses).mean()) / np.linalg.norm(losses)
    return math.erfc(z / math.sqrt(2)) / 2
