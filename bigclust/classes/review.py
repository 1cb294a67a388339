"""The rows most worth labelling."""

import numpy as np

from bigclust.classes.picks import Picks, lowest_in_groups
from bigclust.classes.subclusters import Subclusters
from bigclust.classes.vote import pooled

REVIEW_ROWS = 100


def worth_labelling(
    candidates: Picks, subclusters: Subclusters, sizes: np.ndarray, counts: np.ndarray
) -> tuple[Picks, np.ndarray]:
    """Unlabelled rows, and how many rows each stands for. `counts` are labels by subcluster and class.

    The most typical row of each of the largest parts that have no label, at the coarsest level that has
    enough such parts; clusters without any label come first. Then rows where the labels disagree most.
    """
    labelled = counts.sum(axis=1)
    for parts in subclusters.levels:
        bare = pooled(labelled, parts) == 0
        if len(np.unique(parts[candidates.subclusters[bare[candidates.subclusters]]])) >= REVIEW_ROWS:
            break
    weights = np.maximum(sizes, 1)
    middles = pooled(subclusters.centres * weights[:, None], parts) / pooled(weights, parts)[:, None]
    gaps = np.square(candidates.values - middles[candidates.subclusters]).sum(axis=1)
    groups = parts[candidates.subclusters]
    order = lowest_in_groups(gaps, groups, REVIEW_ROWS)
    turn = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    own = candidates.subclusters[order]
    rows, seen = pooled(sizes, parts)[own], pooled(counts, parts)
    doubt = (1 - seen.max(axis=1, initial=0) / (seen.sum(axis=1) + 1))[own]
    worth = rows * doubt / (seen.sum(axis=1)[own] + turn + 1)
    first = (turn == 0) & bare[own]
    opens = np.zeros(len(order), bool)
    opens[lowest_in_groups(-worth, candidates.clusters[order], 1)] = True
    opens &= pooled(labelled, subclusters.levels[0])[own] == 0
    best = np.lexsort((-worth, ~first, ~opens))[:REVIEW_ROWS]
    return candidates[order[best]], rows[best]
