"""The rule that picks k.

The silhouette, Davies-Bouldin and Calinski-Harabasz each rank the values of k, and the best median rank
wins, so two that agree prevail. Ties go by the mean rank, then by the first of them. The other indices
vote only if none of these was asked for, because they drift with k (Isolation, the C index) or hang on
two pairs of rows (Dunn). Known classes never vote.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bigclust.validity.indices import INDICES, INTERNAL, VOTERS
from bigclust.validity.score import Scores

_RUNNERS_UP = 3  # room for the favourite of each voter
_SPARE_VOTER = "davies_bouldin"  # It is exact, and takes one read.


@dataclass(frozen=True)
class Choice:
    k: int
    runners_up: tuple[int, ...] = ()
    rule: str = "the only k tried"
    notes: tuple[str, ...] = ()


def with_a_voter(indices: Sequence[str]) -> list[str]:
    """The indices, and one that can choose k if they all compare with known classes."""
    return list(indices) if set(indices) & set(INTERNAL) else [*indices, _SPARE_VOTER]


def choose(scores: Mapping[int, Scores]) -> Choice:
    if len(scores) == 1:
        return Choice(min(scores))
    # A k that left clusters empty only repeats a smaller one.
    ks = [k for k, own in scores.items() if 1 < k == len(own.columns["size"]) < own.rows]
    if not ks:
        return Choice(
            min(scores), rule="the smallest k", notes=("There is no clear structure: no k could be scored.",)
        )
    names = list(scores[ks[0]])
    voters = [name for name in VOTERS if name in names] or [name for name in names if name in INTERNAL]
    signs = {name: 1 if INDICES[name].better == "lower" else -1 for name in voters}
    losses = np.array([[scores[k][name].value * signs[name] for k in ks] for name in voters])
    losses[np.isnan(losses)] = np.inf
    ranks = (losses[:, None, :] < losses[:, :, None]).sum(axis=2)
    order = [ks[i] for i in np.lexsort((ranks[0], ranks.sum(axis=0), np.median(ranks, axis=0)))]
    favourites = [ks[i] for i in losses.argmin(axis=1)]
    best, notes = order[0], []
    others = [k for k in dict.fromkeys([*favourites, *order]) if k != best]
    if best == max(scores) or best == min(scores) > 2:
        side = "larger" if best == max(scores) else "smaller"
        notes.append(f"Note that the best k is at the edge of the range: try {side} values too.")
    return Choice(
        best, tuple(others[:_RUNNERS_UP]), f"the best median rank by {', '.join(voters)}", tuple(notes)
    )
