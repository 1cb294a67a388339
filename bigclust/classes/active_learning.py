"""The rows whose labels would teach most: MaxHerding (Bae et al. 2024), weighted by doubt."""

import heapq

import numpy as np

from bigclust.classes.classifier import Classifier
from bigclust.classes.similarity import Similarity, of_rows, rows_share
from bigclust.classes.subclusters import Located, Subclusters
from bigclust.data.axes import serial_blas

_DOUBT_DECAY = 4.0  # with the margin between the two best scores; accuracy is flat from 2 to 6


def most_informative(
    candidates: Located,
    classifier: Classifier | None,
    subclusters: Subclusters,
    similarity: Similarity,
    count: int,
) -> np.ndarray:
    """Positions among the candidates, the best first.

    Each is the one that adds most to the similarity of all candidates to their most similar labelled row,
    with each candidate weighted by the classifier's doubt. Gains only fall, so few are computed again.
    """

    def alike(points: np.ndarray, places: np.ndarray) -> np.ndarray:
        scales = similarity.whitening, similarity.city_block_scale, rows_share(0)
        by_subcluster = similarity.of_subclusters(candidates.subclusters, places, subclusters.families, 0)
        # Squared, it rewards a row for those that are very like it more than for many that are somewhat so.
        return np.square(of_rows(candidates.coordinates, points, *scales)[0] + by_subcluster)

    with serial_blas():
        similar = alike(candidates.coordinates, candidates.subclusters)
        covered, doubt = np.zeros(len(similar), np.float32), np.ones(len(similar), np.float32)
        if classifier:
            covered = alike(classifier.points, classifier.places).max(axis=1)
            scores = np.sort(np.pad(classifier.scores(candidates)[0], ((0, 0), (0, 1))), axis=1)
            doubt = np.exp(-_DOUBT_DECAY * (scores[:, -1] - scores[:, -2]))
        queue = [(-gain, at) for at, gain in enumerate((np.maximum(similar - covered, 0) @ doubt).tolist())]
        heapq.heapify(queue)
        picks: list[int] = []
        while queue and len(picks) < count:
            _, at = heapq.heappop(queue)
            gain = float(np.maximum(similar[at] - covered, 0) @ doubt)
            if queue and gain < -queue[0][0]:
                heapq.heappush(queue, (-gain, at))
            else:
                picks.append(at)
                covered = np.maximum(covered, similar[at])
    return np.array(picks, int)
