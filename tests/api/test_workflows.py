"""tests/test_scheduler.py runs existing_scheduler.py, and tests/services runs run.sbatch."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracles import blobs, same_partition

import bigclust

WORKFLOWS = Path(__file__).parents[2] / "workflows"


def run_workflow(monkeypatch, name, *arguments):
    monkeypatch.setattr("sys.argv", [name, *map(str, arguments)])
    runpy.run_path(str(WORKFLOWS / name), run_name="__main__")


def test_choose_k(monkeypatch, capsys, stored, tmp_path):
    run_workflow(monkeypatch, "choose_k.py", stored(blobs(150)[0], (200, 2)), tmp_path / "out", 200)
    assert "k = 4 for all 600 rows" in capsys.readouterr().out


@pytest.mark.slow
def test_nightly(monkeypatch, capsys, tmp_path):
    values, classes = blobs(50)
    frame = pd.DataFrame(values, columns=["width", "depth"])
    bigclust.run(frame, tmp_path / "run", 4, indices="davies_bouldin")
    (tmp_path / "inbox").mkdir()
    monkeypatch.setattr("time.sleep", lambda _: None)

    def night(name, text):
        (tmp_path / f"inbox/{name}.csv").write_text(text)
        try:
            run_workflow(monkeypatch, "nightly.py", *(tmp_path / each for each in ("run", "inbox", "out")))
        except SystemExit as exit:
            return exit.code, *capsys.readouterr()
        return 0, *capsys.readouterr()

    def rows(name):
        return pd.read_csv(tmp_path / f"out/{name}-csv/rows.csv")

    whole = frame.to_csv(index=False)
    assert night("1", whole[:999].strip())[:2] == (
        0,
        "1.csv: still being written, and left for the next call.\n",
    )
    assert night("1", whole)[:2] == (0, "1.csv: 200 defects, 0 set aside.\n")
    assert same_partition(rows("1")["cluster"], classes)

    burrs = pd.DataFrame(np.random.default_rng(0).normal(60, 0.5, (80, 2)), columns=frame.columns)
    status, printed, _ = night("2", pd.concat([frame, burrs[:40]]).to_csv(index=False))
    assert (status, "ALARM 2.csv: 40 defects are of a new kind" in printed) == (3, True)

    (tmp_path / "inbox/3.csv").write_text("other,columns\n1,2\n")
    status, printed, errors = night("4", whole)
    assert (status, printed, "FAILED 3.csv" in errors) == (2, "4.csv: 200 defects, 0 set aside.\n", True)

    (tmp_path / "inbox/3.csv").unlink()
    bigclust.label(tmp_path / "out/2-csv", pd.DataFrame({"new_group": [0], "label": ["burr"]}))
    assert night("5", pd.concat([frame, burrs[40:]]).to_csv(index=False))[0] == 0
    assert rows("5")["predicted_class"].tolist() == ["unknown"] * 200 + ["burr"] * 40

    # A table that grows after it was labelled is done again, and nothing that was said of it is lost.
    holes = burrs * [-1, 1]
    assert night("6", pd.concat([frame, holes[:40]]).to_csv(index=False))[0] == 3
    bigclust.label(tmp_path / "out/6-csv", pd.DataFrame({"new_group": [0], "label": ["hole"]}))
    night("6", pd.concat([frame, holes]).to_csv(index=False))
    assert rows("6")["predicted_class"][200:].eq("hole").mean() > 0.95
