"""One evaluation of several labellings, in which all the indices share their reads.

An index is a generator. It yields the statistics, or probes of all pairs, that it needs next, is
sent their results, and returns a finding for each labelling. All indices advance in step, so
whatever they ask for in the same round comes from one read.
"""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bigclust.data.block import Labelling
from bigclust.engine.pairs import PairStatistic, reduce_pairs
from bigclust.engine.rows import Rows
from bigclust.engine.statistic import Statistic
from bigclust.neighbours.graph import EXACT_UP_TO
from bigclust.neighbours.scan import Probe, ScanAll
from bigclust.validity.distance_sums import DistanceSums
from bigclust.validity.indices import INDICES
from bigclust.validity.moments import MeasureSpread, Moments
from bigclust.validity.score import Score, undefined

ONE_CLUSTER = undefined("there are fewer than two clusters")
ALL_EQUAL = "all rows are equal"


@dataclass
class Finding:
    score: Score
    by_cluster: np.ndarray | None = None


Plan = Generator[Sequence[Any], list[Any], list[Finding]]


@dataclass(frozen=True)
class StudyOptions:
    exact: bool | None = None  # None is exact up to `EXACT_UP_TO` rows.
    n_neighbors: int = 10
    seed: int = 0
    precision: Mapping[str, float] = field(default_factory=dict)  # by index, where it is not the default


@dataclass
class Study:
    rows: Rows
    labellings: Sequence[Labelling]
    moments: Sequence[Moments]
    truth: Labelling | None = None
    options: StudyOptions = field(default_factory=StudyOptions)

    def __post_init__(self) -> None:
        self._answers: dict[Any, Any] = {}

    @property
    def n_rows(self) -> int:
        """The rows that are in a cluster. They are the same for every labelling."""
        return self.moments[0].n_rows

    @property
    def is_exact(self) -> bool:
        return self.n_rows <= EXACT_UP_TO if self.options.exact is None else self.options.exact

    def precision(self, index: str) -> float:
        """The half-width that an estimated index's interval must reach."""
        return self.options.precision.get(index, INDICES[index].precision or 0)

    @cached_property
    def spreads(self) -> list[MeasureSpread]:
        return [MeasureSpread(*pair) for pair in zip(self.labellings, self.moments, strict=True)]

    @cached_property
    def distance_sums(self) -> DistanceSums:
        return DistanceSums([moments.sizes for moments in self.moments])

    def carry_out(self, indices: Mapping[str, Callable[["Study"], Plan]]) -> dict[str, list[Finding]]:
        plans = {name: index(self) for name, index in indices.items()}
        waiting: dict[str, Sequence[Any] | None] = dict.fromkeys(plans)
        findings = {}
        while waiting:
            for name, asked in list(waiting.items()):
                try:
                    while asked is None or all(request in self._answers for request in asked):
                        asked = plans[name].send(None if asked is None else self.answers(asked))  # type: ignore[arg-type]
                    waiting[name] = asked
                except StopIteration as stop:
                    findings[name] = stop.value
                    del waiting[name]
            self._serve([request for asked in waiting.values() for request in asked or ()])
        return {name: findings[name] for name in indices}

    def answers(self, requests: Sequence[Any]) -> list[Any]:
        self._serve(requests)
        return [self._answers[request] for request in requests]

    def _serve(self, requests: Sequence[Any]) -> None:
        """Plain reads go first: those who wait for them may want to share the far dearer pairs."""
        new = [request for request in dict.fromkeys(requests) if request not in self._answers]
        if statistics := [request for request in new if isinstance(request, Statistic)]:
            self._answers.update(zip(statistics, self.rows.reduce("indices", statistics), strict=True))
        elif probes := [request for request in new if isinstance(request, Probe)]:
            scan = ScanAll(probes, self.labellings, self.rows.metric)
            self._answers.update(zip(probes, reduce_pairs(self.rows, "all pairs", scan), strict=True))
        elif new:
            assert isinstance(new[0], PairStatistic)
            self._answers[new[0]] = reduce_pairs(self.rows, "pairs of blocks", new[0])
