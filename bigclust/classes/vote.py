"""Majority votes in nested parts of clusters, and how well they do on labels that they have not seen.

`counts` are labelled rows by subcluster and class. `levels` are those of `Subclusters`.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

UNKNOWN = "unknown"
FOLDS = 5
LOTS = 40  # Rows fall into lots, at random or by a column, and a lot is held out as one.
_PRIOR_ROWS = 1.0  # how many labels the surroundings of a part count for, in its chance of being serious


@dataclass(frozen=True)
class Votes:
    """An entry for each subcluster. Where the whole cluster has no label, the winner is -1."""

    winners: np.ndarray
    shares: np.ndarray
    level: int = 0


def pooled(counts: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """For each subcluster, the counts of the whole part that it lies in."""
    return np.add.reduceat(counts, np.flatnonzero(np.diff(parts, prepend=-1)), axis=0)[parts]


def _ballots(counts: np.ndarray, levels: np.ndarray) -> Iterator[Votes]:
    """The votes at each level. A tie, or a part without labels, is left to the part around it."""
    standing = np.broadcast_to(counts.sum(axis=0) / (counts.sum() + 1), counts.shape)
    shares, each = np.full(len(counts), np.nan), np.arange(len(counts))
    for level, parts in enumerate(levels):
        own = pooled(counts, parts)
        totals = own.sum(axis=1)
        scores = own + standing
        standing = np.where(totals[:, None] > 0, scores / (totals[:, None] + 2), standing)
        winners = standing.argmax(axis=1)
        shares = np.where(totals > 0, own[each, winners] / np.maximum(totals, 1), shares)
        yield Votes(np.where(np.isnan(shares), -1, winners), shares, level)


def vote(counts: np.ndarray, levels: np.ndarray) -> Votes:
    """At the last of the levels."""
    *_, last = _ballots(counts, levels)
    return last


def supported_vote(folds: np.ndarray, levels: np.ndarray) -> Votes:
    """At the finest level whose accuracy, with each fold of counts held out, is as good as any.

    As good means within one standard error, judged by the rows that the two levels decide differently.
    """
    counts, each = folds.sum(axis=0), np.arange(folds.shape[1])
    right = np.array(
        [
            [held[each, votes.winners] * (votes.winners >= 0) for votes in _ballots(counts - held, levels)]
            for held in folds
        ]
    )
    gains = right - right[:, [right.sum(axis=(0, 2)).argmax()]]
    as_good = gains.sum(axis=(0, 2)) >= -np.sqrt(np.abs(gains).sum(axis=(0, 2)))
    return vote(counts, levels[: np.flatnonzero(as_good)[-1] + 1])


def chances(counts: np.ndarray, levels: np.ndarray, serious: np.ndarray) -> np.ndarray:
    """Each subcluster's chance of a serious class: its part's share, drawn towards that around it.

    A cluster without labels has the share of all labelled rows.
    """
    pairs = np.stack([counts[:, serious].sum(axis=1), counts.sum(axis=1)], axis=1)
    chance = np.full(len(counts), pairs[:, 0].sum() / max(1, pairs[:, 1].sum()))
    before = np.full(len(counts), np.inf)
    for parts in levels:
        hits, totals = pooled(pairs, parts).T
        # The same labels must not count again at every level.
        weight = _PRIOR_ROWS + totals / np.maximum(before - totals, 1)
        chance = np.where(totals < before, (hits + weight * chance) / (totals + weight), chance)
        before = totals
    return chance


def deal(lots: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The fold of each lot, from ballots. The folds get about as many labels each."""
    sizes, loads = np.bincount(lots, counts, LOTS), np.zeros(FOLDS)
    folds = np.zeros(len(sizes), int)
    for lot in np.argsort(-sizes, kind="stable"):
        folds[lot] = loads.argmin()
        loads[folds[lot]] += sizes[lot]
    return folds
