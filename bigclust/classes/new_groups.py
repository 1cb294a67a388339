"""Groups of unfamiliar rows that lie where the run had next to none."""

import numpy as np

from bigclust.classes.arrays import evenly, nearest
from bigclust.classes.subclusters import Regions
from bigclust.data.members import members

_FALSE_ALARMS = 0.002  # for a whole prediction, if its rows are like the run's and independent
_LEAST_EXCESS = 10  # times the run's density. A kind that has only become commoner is a shift, and not new.
_LEAST_ROWS, _MOST_GROUPS = 5, 20
_MOST_TESTED = 3000  # rows; a group that these miss is under a thousandth of the unfamiliar
_RUN_NEIGHBOURS = 5  # Looking past the nearest, a few strays in the run do not hide a group.
_LINKS = 15
_MARGIN = 1.5  # of a group's region, over the distance within which nine in ten of its rows lie
_PRIOR_ROWS = 3  # that have the group's mean variance in every coordinate


def find_new_groups(
    unfamiliar: np.ndarray, shares: np.ndarray, reference: np.ndarray, reference_shares: np.ndarray
) -> Regions:
    """The groups' regions, the largest first.

    `unfamiliar` rows and the run's `reference` rows come from samples, and each stands for its share of all.
    A row is a core row if more unfamiliar rows are nearer to it than the run's nearest are than chance
    allows: a two-sample test by nearest neighbours. As in DBSCAN, core rows join their neighbours.
    """
    if len(unfamiliar) < _LEAST_ROWS:
        return Regions.none(reference.shape[1])
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from scipy.special import betainc

    tested = evenly(len(unfamiliar), _MOST_TESTED)
    rows, shares = unfamiliar[tested], shares[tested] * len(unfamiliar) / len(tested)
    old, old_squares = nearest(rows, reference, _RUN_NEIGHBOURS)
    new, new_squares = nearest(rows, rows, len(rows))
    nearer = np.array(
        [np.searchsorted(line, limits) for line, limits in zip(new_squares, old_squares, strict=True)]
    )
    nearer = np.maximum(nearer - 1, 0)  # not the row itself
    ranks = np.arange(1, old.shape[1] + 1)
    old_share = np.cumsum(reference_shares[old], axis=1) / ranks
    chance_of_new = old_share / (old_share + shares[:, None])
    chances = betainc(np.maximum(nearer, 1e-9), ranks, chance_of_new)  # the negative binomial's tail
    dense = (nearer >= _LEAST_ROWS - 1) & (nearer * shares[:, None] >= _LEAST_EXCESS * ranks * old_share)
    is_core = (dense & (chances < _FALSE_ALARMS / chances.size)).any(axis=1)

    cores, ranks = np.nonzero(is_core[:, None] & (new_squares[:, :_LINKS] < old_squares[:, -1:]))
    links = coo_array((np.ones(len(cores)), (cores, new[cores, ranks])), shape=(len(rows),) * 2)
    count, components = connected_components(links, directed=False)
    groups = [own for own in members(components, count) if is_core[own].sum() >= _LEAST_ROWS]
    groups.sort(key=lambda own: -shares[own].sum())
    found = [_region(rows[own]) for own in groups[:_MOST_GROUPS]]
    return Regions(*map(np.array, zip(*found, strict=True))) if found else Regions.none(reference.shape[1])


def _region(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centre = rows.mean(axis=0)
    squares = np.square(rows - centre, dtype=float)
    sums = squares.sum(axis=0) + _PRIOR_ROWS * max(squares.mean(), 1e-12)
    count = len(rows) + _PRIOR_ROWS
    # Each row is judged as a new one would be: without its share in the variances and in the centre.
    oddness = (squares * count / (sums - squares)).sum(axis=1) * (len(rows) / (len(rows) - 1)) ** 2
    return centre, count / sums / (_MARGIN**2 * max(1, np.quantile(oddness, 0.9)))
