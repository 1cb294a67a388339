import io
import time

from oracles import blobs

from bigclust.cli import terminal
from bigclust.engine.progress import Stage


def test_a_log_gets_a_line_for_each_stage(command, stored, tmp_path):
    result = command(
        "run", stored(blobs(20)[0], (64, 2)), "-k", 3, "-o", tmp_path / "out", "--indices", "dunn"
    )
    titles = [line.partition(" (")[0] for line in result.stderr.splitlines() if line.startswith("Stage")]
    assert [*dict.fromkeys(titles)] == [f"Stage {n} of 6: {stage}" for n, stage in enumerate(Stage, 1)]


def test_a_terminal_gets_one_bar_which_moves_during_a_silent_task(monkeypatch):
    monkeypatch.setattr(terminal, "_SECONDS_BETWEEN_DRAWINGS", 0.001)
    monkeypatch.setattr("sys.stderr", screen := io.StringIO())
    screen.isatty = lambda: True
    with terminal.Terminal() as shown:
        shown.planned({Stage.OPENING: None, Stage.SCORING: None})
        shown.entered(Stage.OPENING)
        shown.counted("reading rows", 12_345)
        deadline = time.monotonic() + 30
        while screen.getvalue().count("Stage 1 of 2: reading the data, 12,345 rows") < 2:
            assert time.monotonic() < deadline
            time.sleep(0.002)
    assert "\n" not in screen.getvalue()
