"""What a folder keeps beside its rows, so that `label`, `predict` and `--from` never read its data again."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bigclust.classes.classifier import Classifier, Training
from bigclust.classes.embedding import Embedding
from bigclust.classes.sampling import Picks
from bigclust.classes.similarity import Similarity
from bigclust.classes.subclusters import Located, Subclusters

SKETCH, REFERENCE, INHERITED = "sketch.npz", "reference.npz", "inherited.npz"
CLASSIFIER, CONTEXT, THUMBNAILS = "classifier.npz", "context.npz", "thumbnails.npz"
_MOST_CELLS = 1 << 22  # subclusters times classes
MOST_CLASSES = 1000  # More are ids or remarks, and no classes.


@dataclass
class KeptRows(Picks):
    """A priority sample, the examples, the audit's rows and some labelled rows, in the data's order."""

    subclusters: np.ndarray
    novelty: np.ndarray
    stands_for: np.ndarray  # how many rows; 0 outside the sample
    ids: np.ndarray

    @property
    def located(self) -> Located:
        return Located(self.coordinates, self.subclusters, self.novelty)

    def stored(self, array: str) -> np.ndarray | None:
        """Their entries in this array of `rows.zarr`, if those are at hand."""
        return {
            "id": self.ids,
            "cluster": self.clusters,
            "distance": self.distances,
            "known_class": self.truth,
            "coordinates": self.coordinates,
            "subcluster": self.subclusters,
            "novelty": self.novelty,
        }.get(array)

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """Where these rows are among the kept, or -1."""
        places = np.searchsorted(self.rows, rows)
        return np.where(np.append(self.rows, -2)[places] == rows, places, -1)


@dataclass(frozen=True, eq=False)
class Sketch:
    """The rows in brief, of a size that does not grow with them: subclusters, kernel and a sample."""

    embedding: Embedding
    subclusters: Subclusters
    similarity: Similarity
    sizes: np.ndarray  # of the subclusters
    kept: KeptRows
    context: dict[str, np.ndarray]  # of the kept rows
    audit: np.ndarray  # rows, in a random order
    truth_classes: list[str]
    truth_counts: np.ndarray  # labelled rows by class
    labels_by_cluster: np.ndarray  # of --truth

    @cached_property
    def digest(self) -> str:
        """The same for folders with the same subclusters, so that a name given to one holds in both."""
        parts = self.subclusters
        return hashlib.sha256(parts.centres.tobytes() + parts.clusters.tobytes()).hexdigest()[:16]

    def fit(self, training: Training, classes: list[str]) -> Classifier:
        return Classifier.fit(training, classes, self.subclusters, self.similarity)

    @property
    def most_classes(self) -> int:
        return min(MOST_CLASSES, _MOST_CELLS // len(self.subclusters))


@dataclass(frozen=True, eq=False)
class Reference:
    """The run's rows, as new rows are compared with them. A prediction keeps a copy of its run's."""

    features: np.ndarray  # of a uniform sample
    coordinates: np.ndarray  # of the priority sample
    shares: np.ndarray  # of all rows, that each of those stands for
    sizes: np.ndarray  # of the clusters
    spreads: np.ndarray  # their rows' mean distance from their centre
    usual_distance: float  # the median of that distance over all rows

    @classmethod
    def of(cls, features: np.ndarray, kept: KeptRows, sizes: np.ndarray) -> "Reference":
        sample = kept[kept.stands_for > 0]
        weights, clusters = sample.stands_for, sample.clusters
        totals = np.bincount(clusters, weights, len(sizes))
        spreads = np.bincount(clusters, weights * sample.distances, len(sizes)) / np.maximum(totals, 1)
        usual = float(np.quantile(sample.distances, 0.5, method="inverted_cdf", weights=weights))
        return cls(features, sample.coordinates, weights / weights.sum(), sizes, spreads, usual)


@dataclass(frozen=True, eq=False)
class Thumbnails:
    """JPEG files end to end, so that the report keeps its pictures when the images have moved."""

    references: list[str]
    ends: np.ndarray
    content: np.ndarray

    @classmethod
    def of(cls, pictures: Mapping[str, bytes]) -> "Thumbnails":
        ends = np.cumsum([len(jpeg) for jpeg in pictures.values()], dtype=np.int64)
        return cls(list(pictures), ends, np.frombuffer(b"".join(pictures.values()), np.uint8))

    def as_dict(self) -> dict[str, bytes]:
        pieces = np.split(self.content, self.ends)[:-1]
        return {reference: jpeg.tobytes() for reference, jpeg in zip(self.references, pieces, strict=True)}
