"""How right the time left is that a run shows. See scale.py time-left."""

import tempfile
import time

import bigclust
from bigclust.deploy.connect import connected
from bigclust.engine.progress import watched_by
from bigclust.engine.tracker import Tracker, repeating

SHARES = (0.5, 0.6, 0.7, 0.8, 0.9)


def measure(data, memory, **options):
    """The run's seconds and, at each of `SHARES` of them, the seconds left as shown and in truth."""
    tracker, shown = Tracker(), []

    def note():
        shown.append((time.monotonic(), tracker.status().seconds_left))

    with tempfile.TemporaryDirectory() as out, connected(workers=2, memory=memory):
        began = time.monotonic()
        with watched_by(tracker), repeating(note, 0.1):
            bigclust.run(data, out, **options)
        whole = time.monotonic() - began
    nearest = [min(shown, key=lambda noted: abs(noted[0] - began - share * whole)) for share in SHARES]
    return whole, [(left, began + whole - when) for when, left in nearest]
