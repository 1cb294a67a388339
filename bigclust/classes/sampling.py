"""The rows that a folder keeps at hand, and how the last read picks them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bigclust.classes.arrays import Columns
from bigclust.classes.embedding import Embedding
from bigclust.data.block import Block, Labelling
from bigclust.data.preparation import distance_from_squared
from bigclust.engine.rows import Rows
from bigclust.engine.sampling import bottom_k, bottom_k_by_group
from bigclust.engine.statistic import Statistic, joined
from bigclust.kmeans.centres import Centres
from bigclust.kmeans.outcome import Clustering

_FARTHEST_FAVOURED = 4.0  # times the median distance; without a limit a few outliers would fill the sample
_RAREST_FAVOURED = 1e-4  # as a cluster's share of the rows
_EXAMPLES, _MOST_EXAMPLES = 3, 6000  # of each sort for a cluster, and for all clusters
_FARTHEST_ROWS = 400
_TRIED_AS_BORDERLINE = 50_000  # rows of a cluster, about. Each is compared with every centre.
AUDIT_ROWS = 400  # give the accuracy within 5 points at worst
_LABELLED_ROWS, _LABELLED_OF_RARE_CLASSES = 2000, 500  # what the classifier fits in about a second
# Enough for a thousand subclusters of a dozen rows, and little enough to pass between workers.
_SAMPLE_ROWS, _SAMPLE_BYTES = 16_000, 16 << 20


@dataclass
class Picks(Columns):
    """Rows with what the last read knows of them. `truth` is a class's position, or -1."""

    rows: np.ndarray
    coordinates: np.ndarray
    clusters: np.ndarray
    distances: np.ndarray
    truth: np.ndarray


@dataclass
class Ranked:
    picks: Picks
    keys: np.ndarray


def sample_rows() -> int:
    return _SAMPLE_ROWS


def sampling_rate(rows: Rows, usable: int) -> float:
    return min(_SAMPLE_ROWS, max(1000, _SAMPLE_BYTES // (8 * rows.n_columns))) / usable


@dataclass(frozen=True)
class Lowest(Statistic[Ranked]):
    """The `count` rows with the lowest finite keys, in order. Ties go to the first.

    With `within`, so many for each value of that field of the picks. Else keys above `most` are passed over.
    """

    describe: Callable[[Block], Picks]
    key: Callable[[Block], np.ndarray]
    count: int
    within: str | None = None
    most: float = np.inf

    def measure(self, block: Block) -> Ranked:
        return self._lowest(self.describe(block), self.key(block))

    def merge(self, parts: Sequence[Ranked]) -> Ranked:
        return self._lowest(joined([part.picks for part in parts]), joined([part.keys for part in parts]))

    def _lowest(self, picks: Picks, keys: np.ndarray) -> Ranked:
        if self.within:
            chosen = bottom_k_by_group(keys, np.maximum(getattr(picks, self.within), 0), self.count)
        else:
            low = np.flatnonzero(keys <= self.most)
            chosen = low[bottom_k(keys[low], self.count)]
        return Ranked(picks[chosen], keys[chosen])


def united(parts: Sequence[Picks]) -> Picks:
    """Each row once, in order."""
    whole = joined(parts)
    return whole[np.unique(whole.rows, return_index=True)[1]]


@dataclass(frozen=True, eq=False)
class Sampler:
    """`shares` of the clusters and `usual_distance` from a centre are as expected before the read."""

    labelling: Clustering
    centres: Centres
    embedding: Embedding
    metric: str
    shares: np.ndarray
    usual_distance: float
    seed: int
    truth: Labelling | None
    usable: int = 1  # at least so many rows

    def statistics(self) -> dict[str, Lowest]:
        each = max(1, min(_EXAMPLES, _MOST_EXAMPLES // self.centres.n_clusters))
        rows = sample_rows()
        # No priority is above its uniform key, and the chance that too few of those lie below is under 1e-30.
        most = (1.25 * rows + 200) / self.usable
        wanted = {
            "sample": Lowest(self.describe, self._priority, rows + 1, most=most),
            "audit": Lowest(self.describe, self._audit_key, min(AUDIT_ROWS, rows)),
            "farthest": Lowest(self.describe, self._far, min(_FARTHEST_ROWS, rows)),
            "typical": Lowest(self.describe, self._near, each, "clusters"),
            "borderline": Lowest(self.describe, self._margin, each, "clusters"),
            "distant": Lowest(self.describe, self._far, each, "clusters"),
        }
        if self.truth:
            of_each = max(2, _LABELLED_OF_RARE_CLASSES // self.truth.n_clusters)
            wanted["labelled"] = Lowest(self.describe, self._key_if_labelled, min(_LABELLED_ROWS, rows))
            wanted["of each class"] = Lowest(self.describe, self._key_if_labelled, of_each, "truth")
        return wanted

    def stored_coordinates(self, block: Block) -> np.ndarray:
        return block.once(self.embedding, lambda: self.embedding.apply(block.values))

    def describe(self, block: Block) -> Picks:
        def compute() -> Picks:
            clusters, squares = self.labelling.nearest(block)
            truth = self.truth.labels(block) if self.truth else np.full(len(block), -1, np.int32)
            distances = distance_from_squared(squares, self.metric)
            return Picks(block.rows, self.stored_coordinates(block), clusters, distances, truth)

        return block.once(self, compute)

    def weighed(self, sample: Ranked) -> tuple[Picks, np.ndarray]:
        """The priority sample (Duffield, Lund and Thorup 2007), and how many rows each row stands for."""
        if len(sample.keys) <= sample_rows():
            return sample.picks, np.ones(len(sample.keys))
        picks = sample.picks[:-1]
        return picks, np.maximum(1, 1 / (self._favour(picks) * sample.keys[-1]))

    def _favour(self, picks: Picks) -> np.ndarray:
        """Small clusters and rows far from their centre are favoured, so that rare kinds stay whole."""
        by_cluster = 1 + 1 / (len(self.shares) * np.maximum(self.shares, _RAREST_FAVOURED))
        far = np.minimum(picks.distances / (self.usual_distance or np.inf), _FARTHEST_FAVOURED)
        return by_cluster.take(picks.clusters) * (1 + np.square(np.square(far)))

    def _priority(self, block: Block) -> np.ndarray:
        return block.uniform(self.seed, "priority sample") / self._favour(self.describe(block))

    def _audit_key(self, block: Block) -> np.ndarray:
        return block.uniform(self.seed, "audit")

    def _key_if_labelled(self, block: Block) -> np.ndarray:
        return np.where(self.describe(block).truth >= 0, self._audit_key(block), np.inf)

    def _near(self, block: Block) -> np.ndarray:
        return self.describe(block).distances

    def _far(self, block: Block) -> np.ndarray:
        return -self.describe(block).distances

    def _margin(self, block: Block) -> np.ndarray:
        """How much farther the next cluster's centre is than the row's own, as a ratio of squares."""
        if self.centres.n_clusters == 1:
            return np.full(len(block), np.inf)
        clusters, squares = self.labelling.nearest(block)
        chances = _TRIED_AS_BORDERLINE / np.maximum(self.shares * self.usable, 1)
        tried = np.flatnonzero((self._audit_key(block) <= chances.take(clusters)) & (squares > 0))
        margins = np.full_like(squares, np.inf)
        with np.errstate(over="ignore"):
            margins[tried] = self.centres.runners_up(block.values[tried], clusters[tried]) / squares[tried]
        return margins
