"""How far a job has come, and how long the rest will take."""

import itertools
import statistics
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from bigclust.engine.progress import Stage, Watcher, duration

_MOST_STEPS = 1000  # of each k; a curve of 160 pixels shows no more
_INSTANT = 1e-3  # seconds
_COST_OF_PAIRS = 3  # The scoring's last read compares the rows with samples, and takes about three reads.


@dataclass(frozen=True, kw_only=True)
class Status:
    """`fraction` and `seconds_left` are of the whole job if it has stages, and else of its current step."""

    stage: str = ""
    number: int = 0  # of the stage, from 1
    stages: int = 0
    step: str = ""
    fraction: float | None = None
    rows: int | None = None  # so far, in a step of unknown length
    rows_per_second: float = 0
    seconds_spent: float = 0
    seconds_left: float | None = None

    @property
    def title(self) -> str:
        if self.stages:
            return f"Stage {self.number} of {self.stages}: {self.stage}"
        return self.step or "starting"

    def __str__(self) -> str:
        rows = "" if self.rows is None else f", {self.rows:,} rows so far"
        left = (
            "time left not yet known"
            if self.seconds_left is None
            else f"about {duration(self.seconds_left)} left"
        )
        return f"{self.title}{rows} ({duration(self.seconds_spent)} spent, {left})"


@dataclass
class _Step:
    name: str
    stage: Stage | None
    began: float
    updated: float
    rows: int = 0  # that it goes through, if it is a read
    fraction: float = 0
    counts: tuple[int, int] | None = None  # the first and latest rows of a step of unknown length

    @property
    def seconds(self) -> float:
        return max(self.updated - self.began, _INSTANT)


class Tracker(Watcher):
    """Notes what it is told, and passes it on to the watcher `behind`."""

    def __init__(self, behind: Watcher | None = None, clock: Callable[[], float] = time.monotonic) -> None:
        self._behind, self._clock, self._began = behind or Watcher(), clock, clock()
        self._plan: Mapping[Stage, int | None] = {}
        self._entered: dict[Stage, float] = {}
        self._step = _Step("", None, self._began, self._began)
        self._reads: list[_Step] = []
        self._coming = ("", 0)
        self.inertias: Mapping[str, Sequence[float]] = {}
        """The SSE after each step over all rows, by k."""
        self.sweep: Sequence[Mapping[str, object]] = ()
        self.on_entering: Callable[[Stage], None] = lambda _: None

    def planned(self, reads: Mapping[Stage, int | None]) -> None:
        self._plan = reads
        self._behind.planned(reads)

    def entered(self, stage: Stage) -> None:
        self._entered = {**self._entered, stage: self._clock()}  # A new one, as another thread reads it.
        self._begin("")
        self.on_entering(stage)
        self._behind.entered(stage)

    def reading(self, step: str, rows: int) -> None:
        self._coming = step, rows
        self._behind.reading(step, rows)

    def advance(self, step: str, fraction: float) -> None:
        if step != self._step.name or fraction == 0:
            self._begin(step)
            if self._coming[0] == step and self._coming[1]:
                self._step.rows, self._coming = self._coming[1], (step, 0)
                self._reads.append(self._step)
        self._step.updated, self._step.fraction = self._clock(), min(fraction, 1)
        self._behind.advance(step, fraction)

    def counted(self, step: str, rows: int) -> None:
        if step != self._step.name:
            self._begin(step)
        first = self._step.counts[0] if self._step.counts else rows  # Those took an unknown time.
        self._step.updated, self._step.counts = self._clock(), (first, rows)
        self._behind.counted(step, rows)

    def stepped(self, k: int, inertia: float) -> None:
        if self._coming[0] == self._step.name:  # Otherwise the step was over a sample, in this process.
            sums = [*self.inertias.get(str(k), ()), float(inertia)][-_MOST_STEPS:]
            self.inertias = {**self.inertias, str(k): sums}
        self._behind.stepped(k, inertia)

    def scored(self, sweep_lines: Sequence[Mapping[str, object]]) -> None:
        self.sweep = sweep_lines
        self._behind.scored(sweep_lines)

    def say(self, message: str) -> None:
        self._behind.say(message)

    def _begin(self, step: str) -> None:
        self._step = _Step(step, next(reversed(self._entered), None), self._clock(), self._clock())

    def status(self) -> Status:
        step, spent = self._step, self._clock() - self._began
        rows = step.counts[1] - step.counts[0] if step.counts else step.rows * step.fraction
        if step.stage and step.stage in self._plan:
            stages, left = list(self._plan), self._seconds_left(step.stage)
            fraction = None if left is None else spent / max(spent + left, _INSTANT)
        else:
            stages, fraction = [], None if step.counts else step.fraction
            left = step.seconds * (1 - fraction) / fraction if fraction else None
        is_over = step.fraction == 1
        return Status(
            stage=str(step.stage) if stages else "",
            number=stages.index(step.stage) + 1 if step.stage and stages else 0,
            stages=len(stages),
            step="" if is_over and stages else step.name,
            fraction=fraction,
            rows=step.counts[1] if step.counts else None,
            rows_per_second=0 if is_over else rows / step.seconds,
            seconds_spent=spent,
            seconds_left=left,
        )

    def _seconds_left(self, current: Stage) -> float | None:
        """The planned reads at the pace of those so far, and between them what a stage has taken so far."""
        if None in self._plan.values() or not any(read.fraction for read in self._reads):
            return None
        stages = list(self._plan)
        later = stages[stages.index(current) + 1 :]
        between = self._seconds_between_reads()
        usual = statistics.median(between)
        others = usual * len(later) + max(usual - between[-1], usual / 2)
        return self._seconds_of_reads(current, later) + others

    def _seconds_of_reads(self, current: Stage, later: Sequence[Stage]) -> float:
        to_come: dict[Stage | None, Iterator[int]] = {s: _costs(s, n or 0) for s, n in self._plan.items()}
        begun = [(read, next(to_come.get(read.stage, iter(())), 1)) for read in list(self._reads)]
        pace = sum(read.seconds for read, _ in begun) / sum(read.fraction * cost for read, cost in begun)
        seconds = pace * sum(sum(to_come[stage]) for stage in (current, *later))
        for read, cost in begun:
            if read.stage == current:  # The further it has come, the more its own pace counts.
                rest = 1 - read.fraction
                seconds += rest * (read.seconds + rest * cost * pace)
        return seconds

    def _seconds_between_reads(self) -> list[float]:
        """In each stage so far."""
        entered = self._entered
        spans = itertools.pairwise([*entered.values(), self._clock()])
        return [
            end - began - sum(read.seconds for read in self._reads if read.stage == stage)
            for stage, (began, end) in zip(entered, spans, strict=True)
        ]


def _costs(stage: Stage, reads: int) -> Iterator[int]:
    """Of each of the stage's reads, against a usual one."""
    for number in range(1, reads + 1):
        yield _COST_OF_PAIRS if stage == Stage.SCORING and number == reads else 1


@contextmanager
def repeating(action: Callable[[], None], seconds: float) -> Iterator[None]:
    """Do it in the background at this interval, so that a display moves during a long task too."""
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(seconds):
            action()

    (thread := threading.Thread(target=repeat, daemon=True)).start()
    try:
        yield
    finally:
        ended.set()
        thread.join(5)
