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
from bigclust.engine.statistic import Collection, Statistic, joined
from bigclust.kernels.pairs import least_margins
from bigclust.kernels.tile import pack, tiles, tolerance
from bigclust.neighbours.inverted_lists import bisector_scales
from bigclust.neighbours.scan import Points
from bigclust.validity.extremes import MOST_AXES, Bracket, Clusters, narrow, widen
from bigclust.validity.moments import Moments
from bigclust.validity.score import Score, quotient, undefined
from bigclust.validity.study import ALL_EQUAL, ONE_CLUSTER, Finding, Plan, Study

_SOME_ROWS_BYTES = 64 << 20  # gathered on one worker if all the rows do not fit
_BUDGET = 3e11  # pairs times columns
_MOST_OUTERMOST = 1 << 14  # rows that are sent to every task of a further read
_PAIRS_PER_ROW = 256  # that read's budget, which keeps its time linear


@dataclass
class _State:
    gap: Bracket
    diameter: Bracket
    outermost: Points | None = None  # If these meet all rows, the diameter's limit falls to `then`.
    then: float = 0.0

    @property
    def is_exact(self) -> bool:
        gap, diameter = self.gap, self.diameter
        return (gap.found == 0 < diameter.found) or (
            max(gap.limit, 0) >= gap.found**0.5 and diameter.limit <= diameter.found**0.5
        )


@dataclass
class _ExtremeRows:
    points: Points
    limits: np.ndarray  # for each labelling: the least margin of all, and the margin and reach left behind


class _GatherExtremes(Collection[_ExtremeRows]):
    def __init__(self, study: Study, radii: Sequence[np.ndarray]) -> None:
        self.labellings, self.moments, self.radii = study.labellings, study.moments, radii
        size, count = study.n_rows * (study.rows.row_bytes + 4 * len(radii)), len(radii)
        self.rate = 1.0 if size <= GATHERED_WHOLE else _SOME_ROWS_BYTES / size / (2 * count)
        self.budget = np.inf if study.is_exact else _BUDGET / (study.rows.n_columns + 8) / count**1.5

    def pick(self, block: Block) -> _ExtremeRows:
        points = Points.of(block, self.labellings)
        limits = np.tile([np.inf, np.inf, 0], (len(self.moments), 1))
        if self.rate == 1 or not len(points):
            return _ExtremeRows(points, limits)
        quota, wanted = min(int(self.rate * len(points)) + 1, len(points) - 1), np.zeros(len(points), bool)
        for n, (moments, radii) in enumerate(zip(self.moments, self.radii, strict=True)):
            labels = points.labels[:, n]
            margins = _margins(points.values, labels, moments)
            reaches = (np.sqrt(moments.squares(points.values, labels)) + radii[labels]) * (1 + 1e-12)
            limits[n] = (
                margins.min(),
                np.partition(margins, quota)[quota],
                -np.partition(-reaches, quota)[quota],
            )
            for chosen in (margins <= limits[n, 1], reaches >= limits[n, 2]):
                strictly = np.flatnonzero(chosen)
                wanted[strictly[: 2 * quota + 2]] = True
                if len(strictly) > 2 * quota + 2:  # Ties: keep what lies strictly inside the limits too.
                    wanted |= (margins < limits[n, 1]) | (reaches > limits[n, 2])
        return _ExtremeRows(points.take(np.flatnonzero(wanted)), limits)

    def finish(self, whole: list[_ExtremeRows]) -> list[_State]:
        points, limits = joined([part.points for part in whole]), np.array([part.limits for part in whole])
        calls = [(points, n, limits[:, n]) for n in range(len(self.moments))]
        return (threads_here() if len(calls) > 1 else Executor()).map("Dunn", self._search, calls)

    def _search(self, points: Points, number: int, limits: np.ndarray) -> _State:
        clusters = Clusters(points.values, points.labels[:, number], self.moments[number])
        (least, margin, _), reach = limits.min(axis=0), limits[:, 2].max()
        diameter = Bracket(0.0, 0.0, self.budget / 2)
        widen(diameter, clusters, clusters)
        gap = Bracket(
            np.inf, least + margin if margin < np.inf else np.inf, self.budget / 2 + diameter.budget
        )
        narrow(gap, clusters, clusters, threads_here() if len(self.moments) == 1 else Executor())
        # A row that was left behind lies at most this far from its mean.
        behind = np.clip(reach - self.radii[number], 0, self.radii[number] * (1 + 1e-12))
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


def _margins(values: np.ndarray, labels: np.ndarray, moments: Moments) -> np.ndarray:
    """Two rows of different clusters are at least the sum of their margins apart."""
    if len(moments.sizes) > MOST_AXES:
        return np.zeros(len(values), values.dtype)
    anchors = moments.means.astype(values.dtype)
    panels, k = (
        pack(anchors, np.where(moments.sizes > 0, np.arange(len(anchors)), -1).astype(np.int32)),
        len(anchors),
    )
    scales = np.ones((k, len(panels) * panels.shape[2]), values.dtype)
    scales[:, :k] = bisector_scales(anchors)
    scales[np.arange(k), np.arange(k)] = scales[:, :k][:, moments.sizes == 0] = 1
    margins, labels = np.empty(len(values), values.dtype), np.ascontiguousarray(labels)
    for some, tile in tiles(values, panels):
        part = slice(some[0], some[-1] + 1)
        least_margins(tile, labels[part], scales, 2 * float(tolerance(values)), margins[part])
    return margins


class _MeetOutermost(Statistic[Bracket]):
    def __init__(self, labelling: Labelling, moments: Moments, state: _State) -> None:
        self.labelling, self.moments, self.state = labelling, moments, state

    def measure(self, block: Block) -> Bracket:
        diameter = Bracket(self.state.diameter.found, self.state.then, _PAIRS_PER_ROW * len(block))
        assert self.state.outermost is not None
        sides = (self.state.outermost, Points.of(block, [self.labelling]))
        widen(diameter, *(Clusters(side.values, side.labels[:, 0], self.moments) for side in sides))
        return diameter

    def merge(self, parts: Sequence[Bracket]) -> Bracket:
        return Bracket(max(part.found for part in parts), max(part.limit for part in parts))

    def finish(self, whole: Bracket) -> Bracket:
        return Bracket(whole.found, min(whole.limit, self.state.diameter.limit))


class _AllBlocks(PairStatistic[_State]):
    """The same pruned search between every two blocks, starting from the best pairs known."""

    piece_rows = 1 << 20
    pieces_per_thread = 2

    def __init__(self, labelling: Labelling, moments: Moments, known: _State) -> None:
        self.labelling, self.moments = labelling, moments
        self.start = _State(Bracket(known.gap.found, np.inf), Bracket(known.diameter.found, 0.0))

    def offer(self, block: Block) -> tuple[int, int, Clusters]:
        points = Points.of(block, [self.labelling])
        return block.start, block.stop, Clusters(points.values, points.labels[:, 0], self.moments)

    def ask(self, piece: Block) -> tuple[int, int, Clusters]:
        return self.offer(piece)

    def meet(
        self, piece: tuple[int, int, Clusters], block: tuple[int, int, Clusters], state: _State | None
    ) -> _State:
        state = self.merge([state or self.start])
        if block[1] > piece[0]:
            widen(state.diameter, piece[2], block[2])
            narrow(state.gap, piece[2], block[2], Executor())
        return state

    def close(self, piece: tuple[int, int, Clusters], state: _State) -> _State:
        return state

    def merge(self, parts: Sequence[_State]) -> _State:
        gap, diameter = min(part.gap.found for part in parts), max(part.diameter.found for part in parts)
        return _State(Bracket(gap, np.inf), Bracket(diameter, 0.0))


def dunn(study: Study) -> Plan:
    spreads = yield study.spreads
    (states,) = yield [_GatherExtremes(study, [spread.radii for spread in spreads])]
    findings = []
    for labelling, moments, state in zip(study.labellings, study.moments, states, strict=True):
        if len(moments.used) < 2 or len(moments.used) == moments.n_rows:
            findings.append(
                Finding(ONE_CLUSTER if len(moments.used) < 2 else undefined("no cluster has two rows"))
            )
            continue
        if not state.is_exact and state.outermost is not None and state.gap.limit > 0:
            (diameter,) = yield [_MeetOutermost(labelling, moments, state)]
            state = replace(state, diameter=diameter)
        if not state.is_exact and study.is_exact:
            (state,) = yield [_AllBlocks(labelling, moments, state)]
        findings.append(Finding(_score(state, 1 if study.rows.metric == "cosine" else 0.5)))
    return findings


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
