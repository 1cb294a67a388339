"""The classifier: kernel ridge regression on the labelled points."""

from dataclasses import dataclass

import numpy as np

from bigclust.classes.picks import Columns
from bigclust.classes.subclusters import Located, Subclusters
from bigclust.kernels.tile import squared_distances

MOST_POINTS = 2500  # The fit takes their cube, and each row is compared with them all.


@dataclass
class Training(Columns):
    """`classes` are positions in a list. A point that `is_name` is a named subcluster's centre."""

    coordinates: np.ndarray
    subclusters: np.ndarray
    novelty: np.ndarray
    classes: np.ndarray
    is_name: np.ndarray

    @property
    def located(self) -> Located:
        return Located(self.coordinates, self.subclusters, self.novelty)


@dataclass(frozen=True, eq=False)
class Classifier:
    classes: list[str]
    points: np.ndarray
    coefficients: np.ndarray
    reach: np.ndarray
    majority: np.ndarray

    @classmethod
    def fit(cls, training: Training, classes: list[str], subclusters: Subclusters) -> "Classifier":
        points = np.ascontiguousarray(training.coordinates)
        gram = np.exp(-np.sqrt(squared_distances(points, points), dtype=float))
        targets = np.eye(len(classes))[training.classes]
        coefficients = np.linalg.solve(gram + 0.1 * np.eye(len(gram)), targets)
        has_label = np.isin(subclusters.families, subclusters.families[training.subclusters])
        return cls(
            classes,
            points,
            coefficients.astype(np.float32),
            np.where(has_label, np.inf, 0.25),
            np.full(len(subclusters), -1),
        )

    def probabilities(self, rows: Located) -> tuple[np.ndarray, np.ndarray]:
        """Each row's chance of each class, and whether the row is like nothing labelled."""
        squares = squared_distances(rows.coordinates, self.points)
        scores = 8 * np.exp(-np.sqrt(squares)) @ self.coefficients
        chances = np.exp(scores - scores.max(axis=1, keepdims=True))
        return chances / chances.sum(axis=1, keepdims=True), squares.min(axis=1) > self.reach[
            rows.subclusters
        ]
