"""Progress on standard error."""

import sys
import time
from typing import Any, Self

from tqdm import tqdm

from bigclust.cli.text import printable
from bigclust.data.locations import public_name
from bigclust.engine.progress import Watcher

_FORMAT = "{desc:<18}{percentage:3.0f}% {bar:30} {elapsed} spent, {remaining} left"


class Terminal(Watcher):
    """One bar for each stage. In a log, a bar is drawn again only every ten seconds."""

    def __init__(self) -> None:
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def advance(self, stage: str, fraction: float) -> None:
        if self._bar is None or self._bar.desc != stage:
            self.__exit__()
            live = sys.stderr.isatty()
            pace = 0.1 if live else 10
            self._bar = tqdm(
                desc=stage,
                total=1.0,
                bar_format=_FORMAT,
                leave=not live,
                mininterval=pace,
                miniters=0,
                smoothing=0,
            )
        elif fraction < self._bar.n:  # Another round, of perhaps hundreds. They share one line.
            self._bar.n = self._bar.last_print_n = 0
            self._bar.start_t = time.time()
        self._bar.update(min(fraction, 1) - self._bar.n)

    def say(self, message: str) -> None:
        tqdm.write(printable(public_name(message)), file=sys.stderr)
