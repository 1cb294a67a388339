"""The rows whose labels would teach the classifier most."""

import heapq

import numpy as np

from bigclust.kernels.tile import squared_distances


def most_informative(
    candidates: np.ndarray, doubt: np.ndarray, labelled: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Positions among the candidates, the best first, and the pick that each candidate is nearest to."""
    similar = np.exp(-np.sqrt(squared_distances(candidates, candidates)))
    covered = np.zeros(len(candidates), np.float32)
    if len(labelled):
        covered = np.exp(-np.sqrt(squared_distances(candidates, labelled).min(axis=1)))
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
    return np.array(picks, int), similar[picks].argmax(axis=0)
