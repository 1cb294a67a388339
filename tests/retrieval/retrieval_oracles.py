"""Search and its measures, straight from their definitions."""

import numpy as np
from scipy.spatial.distance import cdist


def best_rows(values, liked, unliked, hidden, count, metric="sqeuclidean"):
    key = cdist(values, values[liked], metric).min(axis=1)
    if len(unliked):
        other = cdist(values, values[unliked], metric).min(axis=1)
        with np.errstate(all="ignore"):
            key = np.where(key == other, 1, key / other)
    barred = {*liked, *unliked, *hidden}
    return [row for row in np.argsort(key, kind="stable").tolist() if row not in barred][:count]


def matches(values, labels, metric="sqeuclidean"):
    """For each row, whether each other row, nearest first, is of its class."""
    distances = cdist(values, values, metric)
    np.fill_diagonal(distances, np.inf)
    return labels[np.argsort(distances, axis=1, kind="stable")[:, :-1]] == labels[:, None]


def recall_with_feedback(values, labels, query, rounds):
    liked, unliked, recall = [query], [], []
    for _ in range(rounds):
        for row in best_rows(values, liked, unliked, [], 20):
            (liked if labels[row] == labels[query] else unliked).append(row)
        recall.append((len(liked) - 1) / ((labels == labels[query]).sum() - 1))
    return recall
