"""What sets a cluster apart, and small far-away groups that have no cluster of their own."""

from collections.abc import Sequence

import numpy as np

from bigclust.classes.sampling import Picks
from bigclust.classes.summary import Trait
from bigclust.data.preparation import Preparation
from bigclust.kernels.distances.tile import squared_distances

_TRAITS = 4  # fill a line of a cluster's card
_NOISE = 0.1  # standard deviations. The sample's mean may be so far from that of all rows.
_LEAST_GROUP, _MOST_GROUPS = 3, 20  # Two rows are often close by chance, and nobody looks at more groups.
_APART = 2.0  # times its longest link, so that a stretch of a cluster's thin tail is no group


def in_own_units(values: np.ndarray, how: Preparation) -> np.ndarray:
    """Under the cosine metric a row's length is lost, so the values stay as they were clustered."""
    return how.scaling.undo(values) if how.scaling and how.metric != "cosine" else values.astype(float)


def traits(
    centres: np.ndarray, sample: np.ndarray, how: Preparation, names: Sequence[str]
) -> list[list[Trait]]:
    """For each centre, the columns in which it lies the most standard deviations from the sample's mean."""
    mean, spread = sample.mean(axis=0, dtype=float), sample.std(axis=0, dtype=float)
    varies = (spread > 1e-6 * np.abs(mean)) & (spread > 0)
    deviations = np.divide(centres - mean, spread, out=np.zeros(centres.shape), where=varies)
    own, overall = in_own_units(centres, how).tolist(), in_own_units(mean[None], how)[0].tolist()
    return [
        [
            Trait(column=names[at], centre=own[c][at], overall=overall[at], deviations=float(line[at]))
            for at in np.argsort(-np.abs(line), kind="stable")[:_TRAITS]
            if abs(line[at]) > _NOISE
        ]
        for c, line in enumerate(deviations)
    ]


def far_groups(farthest: Picks, sample: Picks, usual: float) -> list[tuple[Picks, float]]:
    """Among the rows farthest from their centres, groups that lie apart, each with its gap to the rest.

    A group is a branch of the single-link tree whose gap to all other rows at hand is over twice its own
    longest link, and over the `usual` distance of a row from its centre.
    """
    from scipy.cluster.hierarchy import linkage

    farthest = farthest[np.arange(min(len(farthest), len(sample) // 5))]
    if len(farthest) < _LEAST_GROUP:
        return []
    values, others = farthest.coordinates, sample[~np.isin(sample.rows, farthest.rows)]
    to_rest = np.sqrt(squared_distances(others.coordinates, values).min(axis=0))
    tree = linkage(np.sqrt(squared_distances(values, values))[np.triu_indices(len(values), 1)], "single")
    next_link = np.full(2 * len(values) - 1, np.inf)
    next_link[tree[:, :2].astype(int)] = tree[:, 2:3]
    branches, groups = [[at] for at in range(len(values))], dict[int, tuple[list[int], float]]()
    for left, right, link, size in tree:
        branches.append(own := branches[int(left)] + branches[int(right)])
        gap = min(next_link[len(branches) - 1], to_rest[own].min())
        if size >= _LEAST_GROUP and gap > max(_APART * link, usual):
            groups = {first: group for first, group in groups.items() if first not in own}
            groups[own[0]] = sorted(own), float(gap)
    found = sorted(groups.values(), key=lambda group: -group[1])[:_MOST_GROUPS]
    return [(farthest[np.array(own)], gap) for own, gap in found]
