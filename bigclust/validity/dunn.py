"""The Dunn index. A sample could only overestimate it, so it is exact or comes as certain bounds.

One read gathers the rows that could belong to the closest or the farthest pair: all of them if
they fit, else those nearest to a border and farthest from their mean. What was left behind, or
not reached within the budget of pairs, sets the bounds.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bigclust.data.block import Block, Labelling
from bigclust.engine.executor import Executor, threads_here
from bigclust.engine.memory import GATHERED_WHOLE
from bigclust.engine.pairs import PairStatistic
from bigclust.engine.statistic import Collection, Statistic
from bigclust.neighbours.scan import Points
from bigclust.validity.dunn_candidates import Candidates, candidates_among
from bigclust.validity.moments import Moments
from bigclust.validity.pair_search import ROUNDING, Bounds, Clusters, closest_pair, farthest_pair
from bigclust.validity.score import Score, quotient, undefined
from bigclust.validity.validation import ALL_EQUAL, ONE_CLUSTER, Computation, IndexResult, Validation

_SOME_ROWS_BYTES = 64 << 20  # gathered on one worker if all the rows do not fit
_BUDGET = 3e11  # pairs times columns: a few seconds of one core
_MOST_OUTERMOST = 1 << 14  # rows that are sent to every task of a further read
_PAIRS_PER_ROW = 256  # that read's budget, which keeps its time linear


@dataclass
class _State:
    """What is known of the closest pair from different clusters, and the farthest within one."""

    gap: Bounds
    diameter: Bounds
    outermost: Points | None = None  # If these meet all rows, the diameter's limit falls to the next.
    later_limit: float = 0.0

    @property
    def is_exact(self) -> bool:
        gap, diameter = self.gap, self.diameter
        return (gap.found == 0 < diameter.found) or (
            max(gap.limit, 0) >= gap.found**0.5 and diameter.limit <= diameter.found**0.5
        )


class _SearchCandidates(Collection[Candidates]):
    def __init__(self, validation: Validation, radii: Sequence[np.ndarray]) -> None:
        self.labellings, self.moments, self.radii = validation.labellings, validation.moments, radii
        size, count = validation.n_rows * (validation.rows.row_bytes + 4 * len(radii)), len(radii)
        self.rate = 1.0 if size <= GATHERED_WHOLE else _SOME_ROWS_BYTES / size / (2 * count)
        # A pair's overhead is that of 8 columns. A sweep gets less than one k alone, as Dunn has no vote.
        pairs = _BUDGET / (validation.rows.n_columns + 8) / count**1.5
        self.budget = np.inf if validation.is_exact else pairs

    def pick(self, block: Block) -> Candidates:
        return candidates_among(Points.of(block, self.labellings), self.moments, self.radii, self.rate)

    def finish(self, whole: list[Candidates]) -> list[_State]:
        points = super().finish(whole)
        calls = [(points, n, points.limits[:, n]) for n in range(len(self.moments))]
        return (threads_here() if len(calls) > 1 else Executor()).map("Dunn", self._search, calls)

    def _search(self, points: Points, number: int, limits: np.ndarray) -> _State:
        clusters = Clusters(points.values, points.labels[:, number], self.moments[number])
        (least, margin, _), reach = limits.min(axis=0), limits[:, 2].max()
        diameter = Bounds(0.0, 0.0, self.budget / 2)
        farthest_pair(diameter, clusters, clusters)
        gap = Bounds(np.inf, least + margin if margin < np.inf else np.inf, self.budget / 2 + diameter.budget)
        closest_pair(gap, clusters, clusters, threads_here() if len(self.moments) == 1 else Executor())
        # A row that was left behind lies at most this far from its mean.
        behind = np.clip(reach - self.radii[number], 0, self.radii[number] * ROUNDING)
        state = _State(
            gap,
            replace(diameter, limit=max(diameter.limit, reach)),
            None,
            max(diameter.limit, 2 * behind.max()),
        )
        outermost = np.flatnonzero(clusters.radii + behind[clusters.labels] > diameter.found**0.5)
        if len(self.moments) == 1 and reach > diameter.found**0.5 and len(outermost) <= _MOST_OUTERMOST:
            state.outermost = points.take(outermost)
        return state


class _MeetOutermost(Statistic[Bounds]):
    def __init__(self, labelling: Labelling, moments: Moments, state: _State) -> None:
        self.labelling, self.moments, self.state = labelling, moments, state

    def measure(self, block: Block) -> Bounds:
        diameter = Bounds(self.state.diameter.found, self.state.later_limit, _PAIRS_PER_ROW * len(block))
        assert self.state.outermost is not None
        sides = (self.state.outermost, Points.of(block, [self.labelling]))
        farthest_pair(diameter, *(Clusters(side.values, side.labels[:, 0], self.moments) for side in sides))
        return diameter

    def merge(self, parts: Sequence[Bounds]) -> Bounds:
        return Bounds(max(part.found for part in parts), max(part.limit for part in parts))

    def finish(self, whole: Bounds) -> Bounds:
        return Bounds(whole.found, min(whole.limit, self.state.diameter.limit))


class _AllBlocks(PairStatistic[_State]):
    """The same pruned search between every two blocks, starting from the best pairs known."""

    piece_rows = 1 << 20  # a whole block: the larger the two sides, the more is pruned
    pieces_per_thread = 2

    def __init__(self, labelling: Labelling, moments: Moments, known: _State) -> None:
        self.labelling, self.moments = labelling, moments
        self.start = _State(Bounds(known.gap.found, np.inf), Bounds(known.diameter.found, 0.0))

    def prepare_block(self, block: Block) -> tuple[int, int, Clusters]:
        points = Points.of(block, [self.labelling])
        return block.start, block.stop, Clusters(points.values, points.labels[:, 0], self.moments)

    def prepare_queries(self, piece: Block) -> tuple[int, int, Clusters]:
        return self.prepare_block(piece)

    def update(
        self, piece: tuple[int, int, Clusters], block: tuple[int, int, Clusters], state: _State | None
    ) -> _State:
        state = self.merge([state or self.start])
        if block[1] > piece[0]:
            farthest_pair(state.diameter, piece[2], block[2])
            closest_pair(state.gap, piece[2], block[2], Executor())
        return state

    def finalise(self, piece: tuple[int, int, Clusters], state: _State) -> _State:
        return state

    def merge(self, parts: Sequence[_State]) -> _State:
        gap, diameter = min(part.gap.found for part in parts), max(part.diameter.found for part in parts)
        return _State(Bounds(gap, np.inf), Bounds(diameter, 0.0))


def dunn(validation: Validation) -> Computation:
    (spreads,) = yield [validation.measure_spreads]
    (states,) = yield [_SearchCandidates(validation, [spread.radii for spread in spreads])]
    results = []
    for labelling, moments, state in zip(validation.labellings, validation.moments, states, strict=True):
        if len(moments.used) < 2 or len(moments.used) == moments.n_rows:
            results.append(
                IndexResult(ONE_CLUSTER if len(moments.used) < 2 else undefined("no cluster has two rows"))
            )
            continue
        if not state.is_exact and state.outermost is not None and state.gap.limit > 0:
            (diameter,) = yield [_MeetOutermost(labelling, moments, state)]
            state = replace(state, diameter=diameter)
        if not state.is_exact and validation.is_exact:
            (state,) = yield [_AllBlocks(labelling, moments, state)]
        results.append(IndexResult(_score(state, 1 if validation.rows.metric == "cosine" else 0.5)))
    return results


def _score(state: _State, power: float) -> Score:
    gap, diameter = state.gap.found, state.diameter.found
    if state.is_exact:
        return quotient(gap**power, diameter**power, ALL_EQUAL)
    best = (gap / diameter) ** power if diameter else np.inf
    worst = (
        min(gap, max(state.gap.limit, 0) ** 2) / (max(diameter, state.diameter.limit**2) or np.inf)
    ) ** power
    return Score(
        float(best),
        float(worst),
        float(best),
        "bounds",
        "the search ran out of its budget; exact=True goes on",
    )
