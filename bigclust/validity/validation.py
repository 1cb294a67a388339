"""The validation of several labellings, in which all the indices share their reads.

An index is a generator. It yields the statistics, or accumulators over all pairs, that it needs next, is
sent their results, and returns an `IndexResult` for each labelling. All indices advance in step, so
whatever they ask for in the same round comes from one read.
"""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bigclust.data.block import Labelling
from bigclust.engine.executor import Held
from bigclust.engine.pairs import PairStatistic, reduce_pairs
from bigclust.engine.progress import watcher
from bigclust.engine.rows import Rows
from bigclust.engine.statistic import Statistic
from bigclust.neighbours.graph import EXACT_UP_TO
from bigclust.neighbours.scan import Accumulator, ScanAll
from bigclust.records import plain
from bigclust.validity.distance_sums import DistanceSums
from bigclust.validity.indices import INDICES
from bigclust.validity.moments import MeasureSpreads, Moments, Spread
from bigclust.validity.score import Score, undefined

ONE_CLUSTER = undefined("there are fewer than two clusters")
ALL_EQUAL = "all rows are equal"


@dataclass
class IndexResult:
    """An index of one labelling, and perhaps of each of its clusters."""

    score: Score
    by_cluster: np.ndarray | None = None


Computation = Generator[Sequence[Any], list[Any], list[IndexResult]]


@dataclass(frozen=True)
class IndexOptions:
    exact: bool | None = None  # None is exact up to `EXACT_UP_TO` rows.
    n_neighbors: int = 10
    seed: int = 0
    precision: Mapping[str, float] = field(default_factory=dict)  # by index, where it is not the default


@dataclass
class Validation:
    rows: Rows
    labellings: Sequence[Labelling]
    moments: Sequence[Moments]
    truth: Labelling | None = None
    options: IndexOptions = field(default_factory=IndexOptions)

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
    def measure_spreads(self) -> MeasureSpreads:
        return MeasureSpreads(self.labellings, self.moments)

    @property
    def spreads(self) -> list[Spread]:
        """They are known after the first read."""
        return self._answers[self.measure_spreads]

    @cached_property
    def distance_sums(self) -> DistanceSums:
        return DistanceSums([moments.sizes for moments in self.moments])

    def compute(
        self,
        indices: Mapping[str, Callable[["Validation"], Computation]],
        alongside: Sequence[Statistic[Any]],
    ) -> tuple[dict[str, list[IndexResult]], list[Held]]:
        """Each index's results, and those of the statistics `alongside`, which share the first read."""
        running = {name: index(self) for name, index in indices.items()}
        waiting: dict[str, Sequence[Any] | None] = dict.fromkeys(running)
        results: dict[str, list[IndexResult]] = {}

        def advance() -> list[Any]:
            """Take each index as far as the answers allow, and list what is asked for next."""
            for name, asked in list(waiting.items()):
                try:
                    while asked is None or all(request in self._answers for request in asked):
                        answers = None if asked is None else [self._answers[request] for request in asked]
                        asked = running[name].send(answers)  # type: ignore[arg-type]
                    waiting[name] = asked
                except StopIteration as stop:
                    results[name] = stop.value
                    del waiting[name]
            return [each for asked in waiting.values() for each in asked or () if each not in self._answers]

        held = self._read([self.measure_spreads, *advance()], alongside)
        while requests := advance():
            self._show({name: results[name] for name in indices if name in results})
            self._serve(requests)
        return {name: results[name] for name in indices}, held

    def _show(self, results: Mapping[str, list[IndexResult]]) -> None:
        """Tell the dashboard what is known so far."""
        lines = [
            {"k": k, "inertia": None, "indices": {name: plain(own[n].score) for name, own in results.items()}}
            for k, n in sorted((each.n_clusters, n) for n, each in enumerate(self.labellings))
        ]
        watcher().scored(lines)

    def _read(self, requests: Sequence[Any], alongside: Sequence[Statistic[Any]] = ()) -> list[Held]:
        statistics = [request for request in dict.fromkeys(requests) if isinstance(request, Statistic)]
        held = self.rows.hold("indices", [*statistics, *alongside])
        self._answers.update(zip(statistics, self.rows.executor.fetch(held[: len(statistics)]), strict=True))
        return held[len(statistics) :]

    def _serve(self, requests: Sequence[Any]) -> None:
        """Plain reads go first: those who wait for them may want to share the far dearer pairs."""
        if any(isinstance(request, Statistic) for request in requests):
            self._read(requests)
        elif shared := [request for request in dict.fromkeys(requests) if isinstance(request, Accumulator)]:
            scan = ScanAll(shared, self.labellings, self.rows.metric)
            self._answers.update(zip(shared, reduce_pairs(self.rows, "all pairs", scan), strict=True))
        else:
            assert isinstance(requests[0], PairStatistic)
            self._answers[requests[0]] = reduce_pairs(self.rows, "pairs of blocks", requests[0])
