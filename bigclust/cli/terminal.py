"""Progress on standard error."""

import sys
import time
from contextlib import ExitStack
from typing import Any, Self

from tqdm import tqdm

from bigclust.data.locations import public_name
from bigclust.engine.progress import Stage
from bigclust.engine.tracker import Tracker, repeating
from bigclust.text import printable

_SECONDS_BETWEEN_DRAWINGS = 0.25
_SECONDS_BETWEEN_LINES = 10


class Terminal(Tracker):
    """One bar for the whole command. A log gets plain lines: as a stage begins, and every ten seconds."""

    def __enter__(self) -> Self:
        self._bar: Any = None
        self._logged, self._stack = time.monotonic(), ExitStack()
        self._stack.enter_context(repeating(self._show, _SECONDS_BETWEEN_DRAWINGS))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()
        if self._bar is not None:
            self._bar.close()

    def entered(self, stage: Stage) -> None:
        super().entered(stage)
        if not sys.stderr.isatty():
            self._log()

    def _show(self) -> None:
        status = self.status()
        if not (status.stages or status.step):
            return
        if sys.stderr.isatty():
            if self._bar is None:
                self._bar = tqdm(total=1.0, bar_format="{bar:10} {desc}", leave=False, dynamic_ncols=True)
            self._bar.n = status.fraction or 0
            self._bar.set_description_str(str(status))
        elif time.monotonic() - self._logged > _SECONDS_BETWEEN_LINES:
            self._log()

    def _log(self) -> None:
        self._logged = time.monotonic()
        self.say(str(self.status()))

    def say(self, message: str) -> None:
        tqdm.write(printable(public_name(message)), file=sys.stderr)
