import sys
import threading
from types import SimpleNamespace

from bigclust.deploy import notebook
from bigclust.engine.progress import Stage, watcher
from bigclust.runs.job import supervised


def test_a_cell_shows_the_stage_and_is_left_clean(monkeypatch):
    shown, drawn = [], threading.Event()

    def update(forms, raw):
        shown.append(forms)
        if "Stage 2 of 2: scoring the clusters" in forms.get("text/html", ""):
            drawn.set()

    display = SimpleNamespace(display=lambda *_, **__: SimpleNamespace(update=update))
    shell = SimpleNamespace(kernel=object())
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell, display=display))
    monkeypatch.setattr(notebook, "_SECONDS_BETWEEN_DRAWINGS", 0.001)
    with supervised():
        watcher().planned({Stage.OPENING: 0, Stage.SCORING: 1})
        watcher().entered(Stage.SCORING)
        assert drawn.wait(30)
    assert shown[-1] == {"text/plain": ""}
