"""The majority vote: each cluster gets the commonest class among its labelled rows."""

from dataclasses import dataclass

import numpy as np

UNKNOWN = "unknown"


@dataclass(frozen=True)
class Votes:
    """An entry for each cluster. Where it has no label, the winner is -1 and its share NaN."""

    winners: np.ndarray
    shares: np.ndarray


def vote(counts: np.ndarray) -> Votes:
    """From the labelled rows by cluster and class. A tie goes to the class that is larger overall."""
    winners = (counts + counts.sum(axis=0) / (counts.sum() + 1)).argmax(axis=1)
    totals = counts.sum(axis=1)
    shares = np.divide(counts.max(axis=1), totals, out=np.full(len(counts), np.nan), where=totals > 0)
    return Votes(np.where(totals > 0, winners, -1), shares)
