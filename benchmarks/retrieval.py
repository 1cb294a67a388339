"""The figures of docs/search.md: `python benchmarks/retrieval.py speed|quality|sampling`."""

import argparse
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import zarr
from dask.system import CPU_COUNT
from datasets import CACHE, PUBLIC, mixture
from timing import table_head, table_row

import bigclust
from bigclust.data.feature_store import FeatureGroup, Layout, Roles, is_feature_store
from bigclust.ingest.pipeline import ingest
from bigclust.ingest.store.writer import write_store
from bigclust.retrieval import comparison

ROWS, COLUMNS, PART = 10_000_000, 32, 1_000_000


def make_store(path):
    """A table's store: float32, checksums, no compression, and an id for each row."""
    names = tuple(f"x{i}" for i in range(COLUMNS))
    layout = Layout(
        names, (FeatureGroup("features", "scalars", tuple(range(COLUMNS))),), "float32", Roles("id")
    )
    with write_store(path, layout) as writer:
        for part in range(ROWS // PART):
            numbers = pa.array(np.arange(part * PART, (part + 1) * PART)).cast(pa.string())
            ids = pc.binary_join_element_wise("defect-", numbers, "")
            writer.write(mixture(PART, COLUMNS, part=part), ids=ids)


def plain_read(*paths):
    """Every chunk through zarr-python, on as many threads as the search has, and nothing kept."""
    with ThreadPoolExecutor(CPU_COUNT) as pool:
        for array in (zarr.open_array(path, mode="r") for path in paths):
            height = 2 * array.chunks[0]  # The search's own blocks.
            list(pool.map(lambda i, a=array, h=height: len(a[i : i + h]), range(0, ROWS, height)))


def speed(folder, repeats=5):
    store = folder / "search.zarr"
    if not is_feature_store(store):
        make_store(store)
    matrix, rows = store / "features", iter(range(7_654_321, ROWS))
    opened, refined = bigclust.Search(store), bigclust.Search(store)
    page = refined.next(like="defect-5", n=100)
    refined.next(like=page.id[:50], unlike=page.id[50:])
    jobs = {
        "plain read of the features": lambda: plain_read(matrix),
        "plain read of the features and ids": lambda: plain_read(matrix, store / "id"),
        "bare matrix, opening included": lambda: bigclust.Search(matrix).next(next(rows)),
        "feature store, opening included": lambda: bigclust.Search(store).next(f"defect-{next(rows)}"),
        "the same with scale none": lambda: bigclust.Search(store, scale="none").next(f"defect-{next(rows)}"),
        "feature store, a later round": opened.next,
        "a later round with 101 examples": refined.next,
    }
    opened.next(like="defect-5")
    times = {name: [] for name in jobs}
    for _ in range(1 + repeats):  # In turn, so that all meet the same machine. The first round warms up.
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            times[name].append(time.perf_counter() - start)
    medians = {name: statistics.median(own[1:]) for name, own in times.items()}
    features, whole, *_ = medians.values()
    table_head(f"{ROWS:,} x {COLUMNS}", "seconds", "over features", "over features and ids")
    for name, seconds in medians.items():
        table_row(name, f"{seconds:.2f}", f"{seconds / features:.2f}", f"{seconds / whole:.2f}")


def quality(folder):
    store = folder / "neu.zarr"
    if not is_feature_store(store):
        ingest(PUBLIC / "raw" / "neu_images.zip", store, truth="folder")
    summary = bigclust.compare(store, trials=1800)
    for title, entries in (("groups", summary["groups"]), ("class", summary["groups"]["all"]["classes"])):
        table_head(title, "accuracy", "precision", "recall after 15 rounds", "without feedback")
        for name, own in entries.items():
            figures = own["accuracy"], own["precision"], own["recall"][14], own["recall_without_feedback"][14]
            table_row(name, *(f"{figure:.3f}" for figure in figures))
    print("\nSmallest sufficient set:", ", ".join(summary["smallest_sufficient"]))


def sampling(folder):
    """What the default samples cost in accuracy on 20,000 rows, and what ten million rows take."""
    letter = np.load(PUBLIC / "letter.npz")
    sampled = bigclust.compare(letter["X"], letter["labels"])["groups"]["all"]
    with mock.patch.object(comparison, "POOL_ROWS", len(letter["X"])):
        exact = bigclust.compare(letter["X"], letter["labels"], trials=1)["groups"]["all"]
    table_head("letter", "sampled", "all rows")
    for name in ("accuracy", "precision", "average_precision"):
        table_row(name, f"{sampled[name]:.3f}±{sampled['errors'][name]:.3f}", f"{exact[name]:.3f}")
    gap = np.abs(np.subtract(sampled["precision_at_recall"], exact["precision_at_recall"])).max()
    print(f"\nLargest gap between the mean precision-recall curves: {gap:.3f}")
    if not is_feature_store(store := folder / "search.zarr"):
        make_store(store)
    labels = (zarr.open_array(store / "features", mode="r")[:, 0] > 0).astype("i1")
    start = time.perf_counter()
    bigclust.compare(store / "features", labels)
    print(f"One group of {ROWS:,} x {COLUMNS}: {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "quality", "sampling"])
    parser.add_argument("--folder", type=Path, default=CACHE, help="where the stores are kept")
    arguments = parser.parse_args()
    {"speed": speed, "quality": quality, "sampling": sampling}[arguments.what](arguments.folder)
