"""The definitions, written as plainly as possible, and inputs that many tests share."""

import numpy as np
from scipy.spatial.distance import cdist


def blobs(each=500, seed=0):
    """Points of unit spread around each corner of a square of side 10, in class order."""
    classes = np.repeat(np.arange(4), each)
    corners = np.array([[0, 0], [0, 10], [10, 0], [10, 10]])
    return corners[classes] + np.random.default_rng(seed).normal(size=(4 * each, 2)), classes


def same_partition(a, b):
    pairs = set(zip(np.asarray(a).tolist(), np.asarray(b).tolist(), strict=True))
    return len(pairs) == len({x for x, _ in pairs}) == len({y for _, y in pairs})


def neighbours(values, count, metric="sqeuclidean"):
    distances = cdist(values, values, metric)
    np.fill_diagonal(distances, np.inf)
    return np.argsort(distances, axis=1, kind="stable")[:, :count]


def lloyd(values, centres, steps, weights=None):
    values, weights = values.astype(float), np.ones(len(values)) if weights is None else weights
    for _ in range(steps):
        labels = cdist(values, centres).argmin(axis=1)
        centres = np.array(
            [np.average(values[labels == c], 0, weights[labels == c]) for c in range(len(centres))]
        )
    return centres


def indices(values, labels, n_neighbors=10, metric="euclidean"):
    values, labels = np.asarray(values, float), np.unique(labels, return_inverse=True)[1]
    n, k = len(values), labels.max() + 1
    distances, same = cdist(values, values, metric), labels[:, None] == labels
    np.fill_diagonal(distances, 0)
    if metric == "cosine":
        values = values / np.linalg.norm(values, axis=1, keepdims=True)
    sizes, upper = np.bincount(labels), np.triu(np.ones((n, n), bool), 1)
    means = np.array([values[labels == c].mean(axis=0) for c in range(k)])
    radii = np.linalg.norm(values - means[labels], axis=1)
    spreads, gaps = np.bincount(labels, radii) / sizes, cdist(means, means) + np.diag([np.inf] * k)
    within, ordered = distances[same & upper], np.sort(distances[upper])
    least, most = ordered[: len(within)].sum(), ordered[len(ordered) - len(within) :].sum()
    sums = np.array([distances[:, labels == c].sum(axis=1) for c in range(k)]).T
    inside = sums[np.arange(n), labels] / np.maximum(sizes[labels] - 1, 1)
    outside = np.where(labels[:, None] == np.arange(k), np.inf, sums / sizes).min(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        widths = np.nan_to_num(
            np.where(sizes[labels] > 1, (outside - inside) / np.maximum(inside, outside), 0)
        )
        between = (sizes * ((means - values.mean(axis=0)) ** 2).sum(axis=1)).sum()
        return {
            "davies_bouldin": ((spreads[:, None] + spreads) / gaps).max(axis=1).mean(),
            "dunn": distances[~same].min() / within.max(),
            "c_index": (within.sum() - least) / (most - least),
            "isolation": (labels[neighbours(values, n_neighbors)] == labels[:, None]).mean(),
            "silhouette": widths.mean(),
            "calinski_harabasz": between / (k - 1) / ((radii**2).sum() / (n - k)),
            "generalized_dunn": gaps.min() / (2 * spreads.max()),
        }


def seven_kinds(n_rows):
    """Normal groups in 24 columns, from a third of the rows down to a fiftieth."""
    kinds, random = np.random.default_rng(7), np.random.default_rng((7, 1, 0))
    means, spreads = kinds.normal(0, 1.8, (7, 24)), kinds.uniform(0.6, 1.3, (7, 24))
    which = random.choice(7, n_rows, p=(0.34, 0.24, 0.17, 0.11, 0.08, 0.04, 0.02))
    return (means[which] + spreads[which] * random.standard_normal((n_rows, 24))).astype("f4")
