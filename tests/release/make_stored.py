"""Write stored/format-1.tar.xz. Run it with the first release (commit d1fc6e3) on the path, and no other:

    git worktree add ../first d1fc6e3
    PYTHONPATH=../first:tests/release python -P tests/release/make_stored.py

The folder in which they are made becomes /data in the files that name it. Nothing else is changed.
"""

import contextlib
import json
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import zarr
from bigclust.pipeline.folder import Folder
from release_inputs import FEATURES, KINDS, defects, pictures

import bigclust

METHODS = ["kmeans", "minibatch", "fuzzy", "ward", "single"]


def write_inputs():
    Path("inputs").mkdir()
    old, new = defects(120, 0, seed=0), defects(45, 1000, seed=1)
    answers = pd.DataFrame({"defect": old.defect, "label": KINDS[np.arange(120) % 3]})[1::2]
    tables = {"old": old, "new": new, "later": defects(30, 2000, seed=2), "plain": old[FEATURES]}
    for name, table in (tables | {"answers": answers[:12], "more": answers[12:21]}).items():
        table.to_csv(f"inputs/{name}.csv", index=False)
    Path("inputs/pictures.zip").write_bytes(pictures())
    return old[FEATURES].dropna().to_numpy(), new[FEATURES].dropna().to_numpy()


def write_stores():
    roles = {"id": "defect", "truth": "kind", "by": "coil"}
    bigclust.ingest_data("inputs/old.csv", "stores/table.zarr", **roles)
    bigclust.ingest_data("inputs/new.csv", "stores/table.zarr", append=True, **roles)
    bigclust.ingest_data("inputs/plain.csv", "stores/plain.zarr")
    bigclust.ingest_data("inputs/pictures.zip", "stores/images.zarr", truth="folder")


def write_runs():
    old, roles = "inputs/old.csv", {"id": "defect", "truth": "kind", "by": "coil"}
    for method in METHODS:
        bigclust.run(old, f"runs/{method}", k=3, method=method, serious="crack", **roles)
        bigclust.label(f"runs/{method}", "inputs/answers.csv")
        bigclust.predict(f"runs/{method}", "inputs/new.csv", f"predictions/{method}")
    bigclust.run(old, "runs/sweep", k="2:4", id="defect", drop="kind", row_isolation=True)
    bigclust.predict("runs/sweep", "inputs/new.csv", "predictions/sweep")
    bigclust.run("inputs/plain.csv", "runs/plain", k=3, metric="cosine", missing="mean")
    bigclust.run("inputs/new.csv", "runs/refit", from_run="runs/kmeans", **roles)
    bigclust.run("inputs/pictures.zip", "runs/images", k=2, truth="folder")
    for folder in Path().glob("*/*/summary.json"):
        bigclust.export(folder.parent, f"expected/{folder.parent}.parquet")


def write_models(old, new):
    makers = {
        "kmeans": bigclust.KMeans,
        "minibatch": bigclust.MiniBatchKMeans,
        "fuzzy": bigclust.FuzzyCMeans,
        "ward": bigclust.Ward,
        "single": bigclust.SingleLink,
    }
    expected = {"old": old, "new": new}
    for method, make in makers.items():
        model = make(n_clusters=3).fit(old)
        model.save(f"models/{method}")
        expected[method] = model.predict(new)
        expected[f"{method}_run"] = bigclust.load(f"runs/{method}").predict(new)
    expected["distances"], expected["rows"] = map(np.asarray, bigclust.neighbors(old, 4, out="graph.zarr"))
    np.savez("expected/arrays.npz", **expected)


def forget_the_folder():
    """The digests in run.json follow, so that nothing counts as edited."""
    here = str(Path.cwd())
    for file in Path().rglob("*.json"):
        file.write_text(file.read_text().replace(here, "/data"))
    for path in [*Path().rglob("file"), *Path().rglob("files")]:
        images = zarr.open_array(path, mode="r+")
        images[:] = np.strings.replace(images[:], here, "/data")
    for file in Path().glob("*/*/run.json"):
        record, folder = json.loads(file.read_text()), Folder(file.parent)
        record["entries"] = {name: old and folder._digest(name) for name, old in record["entries"].items()}
        file.write_text(json.dumps(record, indent=1) + "\n")


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    archive = Path(__file__).resolve().parent / "stored" / "format-1.tar.xz"
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        matrices = write_inputs()
        write_stores()
        write_runs()
        write_models(*matrices)
        forget_the_folder()
        with tarfile.open(archive, "w:xz") as tar:
            for entry in sorted(Path().iterdir()):
                tar.add(entry, filter=anonymous)
