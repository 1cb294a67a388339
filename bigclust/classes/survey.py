"""Everything that triage wants to know about the rows, from the read that writes their clusters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bigclust.classes.picks import Lowest, Picks, in_sample
from bigclust.classes.subclusters import Subclusters
from bigclust.classes.vote import LOTS
from bigclust.data.block import Block, Labelling
from bigclust.data.preparation import distance_from_squared
from bigclust.data.source import Stored
from bigclust.engine.statistic import Collection, Statistic, joined
from bigclust.kmeans.centres import Centres
from bigclust.kmeans.outcome import Clustering


@dataclass(frozen=True, eq=False)
class Survey:
    labelling: Clustering
    centres: Centres
    subclusters: Subclusters
    metric: str
    seed: int = 0
    truth: Labelling | None = None
    holdout_by: Stored | None = None

    def describe(self, block: Block) -> Picks:
        def compute() -> Picks:
            clusters, squares = self.labelling.nearest(block)
            return Picks(
                block.rows,
                block.values,
                clusters,
                distance_from_squared(squares, self.metric),
                *self.subclusters.locate(block.values, clusters),
                self.truth.labels(block) if self.truth else np.full(len(block), -1, np.int32),
                self._lots(block).astype(np.uint8),
            )

        return block.once(self, compute)

    def _lots(self, block: Block) -> np.ndarray:
        if self.holdout_by is None:
            return (self._luck(block) * (LOTS << 20)).astype(np.uint32) % np.uint32(LOTS)
        import pandas as pd

        codes, distinct = pd.factorize(text_of(self.holdout_by, block))
        return (pd.util.hash_array(f"{self.seed} " + distinct, categorize=False) % LOTS)[codes]

    def _luck(self, block: Block) -> np.ndarray:
        return block.uniform(self.seed, "triage sample")

    def entries(self, names: Sequence[str], block: Block) -> dict[str, np.ndarray]:
        """These columns of rows.zarr."""
        picks = self.describe(block)
        columns = {
            "subcluster": (picks.subclusters, -1),
            "unfamiliar": (picks.unfamiliar, False),
            "known_class": (picks.classes, -1),
            "lot": (picks.lots, 0),
        }
        return {name: block.spread(*columns[name]) for name in names}

    def examples(self, count: int) -> dict[str, Lowest]:
        keys = {"typical": self._near, "borderline": self._margin, "distant": self._far}
        return {kind: Lowest(self.describe, key, count, per_cluster=True) for kind, key in keys.items()}

    def labelled(self, count: int) -> Lowest:
        return Lowest(self.describe, self._luck_if_labelled, count, per_cluster=False)

    def farthest(self, count: int) -> Lowest:
        return Lowest(self.describe, self._far, count, per_cluster=False)

    def _near(self, block: Block) -> np.ndarray:
        return self.describe(block).distances

    def _far(self, block: Block) -> np.ndarray:
        return -self.describe(block).distances

    def _margin(self, block: Block) -> np.ndarray:
        """How much farther the next cluster's centre is than the row's own, as a ratio of squares."""
        if self.centres.n_clusters == 1:
            return np.full(len(block), np.inf)
        clusters, squares = self.labelling.nearest(block)
        rivals = self.centres.runners_up(block.values, clusters)
        with np.errstate(over="ignore"):
            return np.divide(rivals, squares, out=np.full_like(rivals, np.inf), where=squares > 0)

    def _luck_if_labelled(self, block: Block) -> np.ndarray:
        return np.where(self.describe(block).classes >= 0, self._luck(block), np.inf)


def text_of(column: Stored, block: Block) -> np.ndarray:
    return block.once(id(column), lambda: block.pick(column.read(block.start, block.stop)).astype(object))


class Sampled(Collection[Picks]):
    """The rows that `Draw` gave, described."""

    def __init__(self, survey: Survey, rate: float) -> None:
        self.survey, self.rate = survey, rate

    def pick(self, block: Block) -> Picks:
        return self.survey.describe(block)[in_sample(block, self.rate, self.survey.seed)]


@dataclass(frozen=True)
class Headcount(Statistic[np.ndarray]):
    """By subcluster, the rows and the unfamiliar ones."""

    survey: Survey

    def measure(self, block: Block) -> np.ndarray:
        picks, size = self.survey.describe(block), len(self.survey.subclusters.centres)
        return np.stack(
            [
                np.bincount(some, minlength=size)
                for some in (picks.subclusters, picks.subclusters[picks.unfamiliar])
            ]
        )


@dataclass
class Ballots:
    """How many labelled rows there are of each subcluster, class and lot."""

    subclusters: np.ndarray
    classes: np.ndarray
    lots: np.ndarray
    counts: np.ndarray


@dataclass(frozen=True)
class CountBallots(Statistic[Ballots]):
    survey: Survey

    def measure(self, block: Block) -> Ballots:
        picks = self.survey.describe(block)
        own = np.flatnonzero(picks.classes >= 0)
        cells, counts = np.unique(
            _cells(picks.subclusters[own], picks.classes[own], picks.lots[own]), return_counts=True
        )
        return _ballots(cells, counts)

    def merge(self, parts: Sequence[Ballots]) -> Ballots:
        whole = joined(parts)
        cells, where = np.unique(_cells(whole.subclusters, whole.classes, whole.lots), return_inverse=True)
        return _ballots(cells, np.bincount(where, whole.counts).astype(np.int64))


def _cells(subclusters: np.ndarray, classes: np.ndarray, lots: np.ndarray) -> np.ndarray:
    return subclusters.astype(np.int64) << 32 | classes << 8 | lots


def _ballots(cells: np.ndarray, counts: np.ndarray) -> Ballots:
    return Ballots(cells >> 32, cells >> 8 & 0xFFFFFF, cells & 0xFF, counts)
