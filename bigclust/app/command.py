"""`bigclust review`."""

import tempfile
import threading
import time
import webbrowser
from contextlib import suppress
from pathlib import Path

from threadpoolctl import threadpool_limits

from bigclust.app.options import ReviewOptions
from bigclust.app.server import serving
from bigclust.app.session import Session
from bigclust.engine.memory import use_one_malloc_arena
from bigclust.engine.progress import watcher
from bigclust.options import takes
from bigclust.text import counted


@takes(ReviewOptions)
def review(options: ReviewOptions) -> None:
    """Serve the review app for a run or a prediction, until interrupted.

    Labels go to the folder's `labels.json`, as those of `label` do.

    Examples
    --------
    >>> bigclust.review("out", port=8765, no_browser=True)
    """
    use_one_malloc_arena()  # Else each of some twenty threads keeps the largest buffers that it has used.
    with (
        threadpool_limits(1, "blas"),  # Its idle threads spin, and would delay the answers.
        Session(options.run) as session,
        serving(session, options.port or 0) as address,
        tempfile.TemporaryDirectory() as private,
        suppress(KeyboardInterrupt),
    ):
        before = len(session.run.acts)
        print(f"Review at {address}\nWhoever has this link can label. Ctrl-C stops the server.", flush=True)
        if not options.no_browser:
            # Other users can read a browser's command line, so the secret goes in a private file.
            page = Path(private, "review.html")
            page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={address}">')
            threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()
        while True:
            time.sleep(0.5)  # An endless wait can miss a signal that another thread takes.
    if added := len(session.run.acts) - before:
        watcher().say(f"Saved {counted(added, 'change')}. The report and the review lists are up to date.")
