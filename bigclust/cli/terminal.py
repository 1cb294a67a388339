"""Progress on standard error."""

import sys
import time
from typing import Any, Self

from tqdm import tqdm

from bigclust.data.locations import public_name
from bigclust.engine.progress import Watcher
from bigclust.text import printable

_BAR = "{desc:<22}{percentage:3.0f}% {bar:30} {elapsed} spent, {remaining} left"
_LINE = _BAR.replace(" {bar:30}", " ")
_SECONDS_BETWEEN_LINES = 10


class Terminal(Watcher):
    """One bar for each stage. A log gets plain lines: one every ten seconds, and one as a stage ends."""

    def __init__(self) -> None:
        self._bar: Any = None
        self._stage: str | None = None
        self._fraction = self._round_began = 0.0
        self._logged = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
        elif self._stage is not None:
            self._log()
        self._bar = self._stage = None

    def advance(self, stage: str, fraction: float) -> None:
        if stage != self._stage:
            self.__exit__()
            self._stage = stage
            self._round_began = self._logged = time.monotonic()
            if sys.stderr.isatty():
                self._bar = tqdm(desc=stage, total=1.0, bar_format=_BAR, leave=False, miniters=0, smoothing=0)
        elif fraction < self._fraction:  # Another round, of perhaps hundreds. They share one line.
            self._round_began = time.monotonic()
            if self._bar is not None:
                self._bar.reset()
        self._fraction = min(fraction, 1)
        if self._bar is not None:
            self._bar.update(self._fraction - self._bar.n)
        elif fraction < 1 and time.monotonic() - self._logged > _SECONDS_BETWEEN_LINES:
            self._log()

    def counted(self, stage: str, rows: int) -> None:
        if time.monotonic() - self._logged > _SECONDS_BETWEEN_LINES:
            self._logged = time.monotonic()
            self.say(f"{stage:<22}{rows:,} so far")

    def _log(self) -> None:
        self._logged = time.monotonic()
        spent = self._logged - self._round_began
        self.say(tqdm.format_meter(self._fraction, 1, spent, prefix=self._stage, bar_format=_LINE))

    def say(self, message: str) -> None:
        tqdm.write(printable(public_name(message)), file=sys.stderr)
