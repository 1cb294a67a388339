"""tests/test_scheduler.py runs existing_scheduler.py, and tests/services runs run.sbatch."""

import runpy
from pathlib import Path

import pandas as pd
from oracles import blobs, same_partition

import bigclust

WORKFLOWS = Path(__file__).parents[2] / "workflows"


def run_workflow(monkeypatch, name, *arguments):
    monkeypatch.setattr("sys.argv", [name, *map(str, arguments)])
    runpy.run_path(str(WORKFLOWS / name), run_name="__main__")


def test_choose_k(monkeypatch, capsys, stored, tmp_path):
    run_workflow(monkeypatch, "choose_k.py", stored(blobs(150)[0], (200, 2)), tmp_path / "out", 200)
    assert "k = 4 for all 600 rows" in capsys.readouterr().out


def test_nightly(monkeypatch, capsys, tmp_path):
    values, classes = blobs(50)
    frame = pd.DataFrame(values, columns=["width", "depth"])
    bigclust.run(frame, tmp_path / "run", 4, indices="davies_bouldin")
    (tmp_path / "inbox").mkdir()
    for night in ("monday", "tuesday"):
        frame.to_csv(tmp_path / f"inbox/{night}.csv", index=False)
        run_workflow(monkeypatch, "nightly.py", *(tmp_path / name for name in ("run", "inbox", "out")))
        assert capsys.readouterr().out == f"{night}.csv: 200 defects, 0 set aside.\n"
        assert same_partition(pd.read_csv(tmp_path / f"out/{night}-csv/rows.csv")["cluster"], classes)
