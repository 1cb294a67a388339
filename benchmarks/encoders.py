"""How well the encoders' features cluster, and how fast they are made, beside timm on PyTorch.

python benchmarks/encoders.py quality IMAGES [--boxes PATH]    a folder or zip with a folder for each class
python benchmarks/encoders.py speed IMAGES [--peer PYTHON]     a zip of JPEG files in such folders
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import zarr
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix
from timing import table_head, table_row

import bigclust
from bigclust.data.feature_store import FeatureStore
from bigclust.ingest.images import describe
from bigclust.ingest.pipeline import ingest


def clustered(data, classes, k, seeds):
    """The medians of accuracy under the best matching, adjusted mutual information and number of clusters."""
    scores, classes = [], classes.tolist()
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as folder:
            bigclust.run(data, f"{folder}/run", seed=seed, **({"k": k} if k else {}))
            clusters = zarr.open_array(f"{folder}/run/rows.zarr/cluster", mode="r")[:]
        counts = contingency_matrix(classes, clusters)
        accuracy = counts[linear_sum_assignment(-counts)].sum() / len(classes)
        scores.append((accuracy, adjusted_mutual_info_score(classes, clusters), counts.shape[1]))
    return np.median(scores, axis=0)


def quality(options, folder):
    table_head("Encoder", "Rows", "Accuracy, true k", "AMI, true k", "AMI, no k", "Clusters found")
    for encoder in options.encoders:
        path, truth = Path(options.keep or folder, f"{encoder}.zarr"), "boxes" if options.boxes else "folder"
        if not path.exists():
            ingest(options.images, path, truth=truth, boxes=options.boxes, encoder=encoder)
        store = FeatureStore.open(path)
        accuracy, given, _ = clustered(path, store.truth[:], len(store.classes), options.seeds)
        _, free, found = clustered(path, store.truth[:], None, options.seeds)
        table_row(encoder, store.rows, f"{accuracy:.3f}", f"{given:.3f}", f"{free:.3f}", f"{found:.0f}")


def speed(options, folder):
    """Neither side's time includes loading or compiling its network."""
    shutil.unpack_archive(options.images, images := folder / "images")
    for at, file in enumerate(sorted(images.rglob("*.jpg"))):
        if at % options.every:
            file.unlink()
    table_head(
        "Encoder", "Images/s", "Accuracy", "timm's images/s", "Its accuracy", "Ratio", "Its best setting"
    )
    for encoder in options.encoders:
        describe(next(images.rglob("*.jpg")), encoder=encoder)
        rates = []
        for _ in range(options.repeats):
            with dask.config.set(num_workers=options.threads):
                start = options.clock()
                store = ingest(images, folder / "ours", truth="folder", encoder=encoder, overwrite=True)
                rates.append(store.rows / (options.clock() - start))
        script, saved = Path(__file__).with_name("encoders_peer.py"), folder / "peer.npz"
        call = [options.peer, script, "speed", encoder, images, saved, str(options.threads)]
        call.append(options.clock.__name__)
        peer, theirs = json.loads(subprocess.check_output(call)), np.load(saved)
        pd.DataFrame({"embedding": list(theirs["features"])}).to_parquet(folder / "peer.parquet")
        k, rate = len(store.classes), statistics.median(rates)
        ours = clustered(store.path, store.truth[:], k, options.seeds)[0]
        its = clustered(folder / "peer.parquet", theirs["classes"], k, options.seeds)[0]
        figures = (
            f"{rate:.0f}",
            f"{ours:.3f}",
            f"{peer['rate']:.0f}",
            f"{its:.3f}",
            f"{rate / peer['rate']:.1f}",
        )
        table_row(encoder, *figures, peer["setting"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=["quality", "speed"])
    parser.add_argument("images")
    parser.add_argument("--boxes")
    parser.add_argument("--encoders", nargs="+", default=["resnet18", "dinov2"])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--keep", help="a folder in which to keep the stores, and find them again")
    parser.add_argument("--peer", default=sys.executable, help="a Python that has torch and timm")
    parser.add_argument("--every", type=int, default=1, help="time every nth image")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument(
        "--cpu",
        dest="clock",
        action="store_const",
        const=time.process_time,
        default=time.perf_counter,
        help="count CPU seconds, which other load changes less",
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        {"quality": quality, "speed": speed}[arguments.measure](arguments, Path(scratch))
