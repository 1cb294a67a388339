"""A job's progress under a notebook's cell."""

import html
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from bigclust.engine.tracker import Tracker, repeating

_SECONDS_BETWEEN_DRAWINGS = 1.0


def is_open() -> bool:
    """Jupyter, Colab and VS Code all run an IPython shell that has a kernel."""
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


@contextmanager
def shown(tracker: Tracker) -> Iterator[None]:
    """One line, which goes when the job ends. It needs no widgets."""
    line = sys.modules["IPython"].display.display({"text/plain": ""}, raw=True, display_id=True)

    def draw() -> None:
        status = tracker.status()
        value = "" if status.fraction is None else f' value="{status.fraction:.3f}"'
        markup = f"<progress{value}></progress> {html.escape(str(status))}"
        line.update({"text/plain": str(status), "text/html": markup}, raw=True)

    try:
        with repeating(draw, _SECONDS_BETWEEN_DRAWINGS):
            yield
    finally:
        line.update({"text/plain": ""}, raw=True)
