"""What a finished clustering amounts to over all rows."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bigclust.data.block import Block, Labelling
from bigclust.engine.statistic import Statistic
from bigclust.kmeans.centres import Centres


class Clustering(Labelling, Protocol):
    """A labelling whose clusters have centres."""

    @property
    def points(self) -> np.ndarray:
        """The centres."""

    def nearest(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        """Each row's cluster, and its squared distance from that cluster's centre."""


@dataclass
class Outcome:
    inertia: float
    weights: np.ndarray

    def complaint(self) -> str | None:
        """What to tell the user if some clusters are empty."""
        used, k = np.count_nonzero(self.weights), len(self.weights)
        if used == k:
            return None
        cause = f": the data has only {used} distinct rows" if self.inertia == 0 else ""
        return f"Only {used} clusters exist, of the {k} asked for{cause}."


class Inertia(Statistic[Outcome]):
    """The weighted sum of squared distances to the centres or, under cosine, of cosine distances."""

    def __init__(self, centres: Clustering, metric: str) -> None:
        self.centres, self.factor = centres, 0.5 if metric == "cosine" else 1.0
        if isinstance(centres, Centres):
            _ = centres.layout  # Prepared once here, not by every task.

    def measure(self, block: Block) -> Outcome:
        labels, squares = self.centres.nearest(block)
        weights = np.bincount(labels, block.weights if len(block.weights) else None, self.centres.n_clusters)
        return Outcome(self.factor * float(block.weigh(squares).sum(dtype=float)), weights.astype(float))
