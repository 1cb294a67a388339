"""The figures of docs/search.md: `python benchmarks/retrieval.py search|compare|quality|sampling`."""

import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from unittest import mock

import numpy as np
import zarr
from dask.system import CPU_COUNT
from datasets import CACHE, PUBLIC, mixture
from review import large_run
from timing import table_head, table_row, timed

import bigclust
from bigclust.data.feature_store import FeatureStore, is_feature_store
from bigclust.retrieval import comparison

ROWS, COLUMNS, EXAMPLE, RESULTS = 10_000_000, 32, 7_654_321, 20
BLOCK_ROWS = 1 << 17
COMPARED_ROWS = 1_000_000


def neu_store():
    if not is_feature_store(store := CACHE / "neu_with_classes.zarr"):
        bigclust.ingest_data(PUBLIC / "raw" / "neu_images.zip", store, truth="folder")
    return store


def map_blocks(function, array):
    """Through zarr-python, on as many threads as bigclust has."""
    with ThreadPoolExecutor(CPU_COUNT) as pool:
        return list(pool.map(lambda at: function(array[at : at + BLOCK_ROWS]), range(0, ROWS, BLOCK_ROWS)))


def search():
    """faiss is exact too. It is given the example's row, scales nothing and looks up no ids."""
    import faiss

    store = large_run(ROWS, COLUMNS) / "features.zarr"
    array = zarr.open_array(store / "features", mode="r")
    examples = array[EXAMPLE : EXAMPLE + 100]

    def faiss_from_disk(function):
        def on_one_thread(block):
            faiss.omp_set_num_threads(1)
            return function(block)

        return lambda: map_blocks(on_one_thread, array)

    def nearest_to_one(block):
        return faiss.knn(examples[:1], block, RESULTS)

    def by_the_ratio(block):
        liked, unliked = (faiss.knn(block, some, 1)[0][:, 0] for some in (examples[:50], examples[50:]))
        return np.argpartition(liked / (unliked + 1e-30), RESULTS)[:RESULTS]

    @cache
    def opened(n_liked, n_unliked):
        searching, ids = bigclust.Search(store), [f"D{EXAMPLE + at}" for at in range(100)]
        searching.next(ids[:n_liked], ids[50 : 50 + n_unliked])
        return searching

    jobs = {
        "plain read of the features": lambda: map_blocks(len, array),
        "first round, by id": lambda: bigclust.Search(store).next(f"D{EXAMPLE}"),
        "first round, by id, --scale none": lambda: bigclust.Search(store, scale="none").next(f"D{EXAMPLE}"),
        "later round, 1 example": lambda: opened(1, 0).next(),
        "faiss, 1 example": faiss_from_disk(nearest_to_one),
        "later round, 100 examples": lambda: opened(50, 50).next(),
        "faiss, 100 examples": faiss_from_disk(by_the_ratio),
    }
    table_head(f"{ROWS:,} x {COLUMNS}", "seconds")
    for name, job in jobs.items():
        table_row(name, f"{timed(job, job, repeats=3)[0]:.2f}")


def compare():
    """faiss finds the neighbours, for accuracy and precision, or ranks all rows, as the curves need."""
    import faiss

    def faiss_accuracy(values, classes, queries, count=RESULTS + 1):
        found = faiss.knn(values[queries], values, count)[1]
        return (classes[found[:, 1]] == classes[queries]).mean()

    def faiss_on_neu(ranks_all):
        store = FeatureStore.open(neu_store())
        values, classes = store.features[: store.rows], store.truth[: store.rows]
        for size in range(1, len(store.groups) + 1):
            for groups in itertools.combinations(store.groups, size):
                own = values.take([at for group in groups for at in group.columns], axis=1)
                faiss_accuracy(own, classes, slice(None), len(own) if ranks_all else RESULTS + 1)

    values = mixture(COMPARED_ROWS, COLUMNS)
    classes, queries = (values[:, 0] > 0).astype("i1"), slice(comparison.SAMPLED_QUERIES)
    few = slice(20_000)
    neu_store()
    jobs = {
        "NEU, 15 combinations": (lambda: bigclust.compare(neu_store()), None),
        "faiss, neighbours": (lambda: faiss_on_neu(False), None),
        "faiss, ranking all rows": (lambda: faiss_on_neu(True), None),
        f"{COMPARED_ROWS:,} x {COLUMNS}": (
            lambda: bigclust.compare(values, classes),
            lambda: bigclust.compare(values[few], classes[few]),
        ),
        "faiss, as many": (
            lambda: faiss_accuracy(values, classes, queries),
            lambda: faiss_accuracy(values[few], classes[few], queries),
        ),
    }
    table_head("compare", "seconds")
    for name, (job, warm_up) in jobs.items():
        table_row(name, f"{timed(job, warm_up or job, repeats=3)[0]:.2f}")


def quality():
    summary = bigclust.compare(neu_store(), trials=1800)
    for title, entries in (("groups", summary["groups"]), ("class", summary["groups"]["all"]["classes"])):
        table_head(title, "accuracy", "precision", "recall after 15 rounds", "without feedback")
        for name, own in entries.items():
            figures = own["accuracy"], own["precision"], own["recall"][14], own["recall_without_feedback"][14]
            table_row(name, *(f"{figure:.3f}" for figure in figures))
    print("\nSmallest sufficient set:", ", ".join(summary["smallest_sufficient"]))


def sampling():
    """What the default samples cost in accuracy on 20,000 rows."""
    letter = np.load(PUBLIC / "letter.npz")
    sampled = bigclust.compare(letter["X"], letter["labels"])["groups"]["all"]
    with mock.patch.object(comparison, "POOL_ROWS", len(letter["X"])):
        exact = bigclust.compare(letter["X"], letter["labels"], trials=1)["groups"]["all"]
    table_head("letter", "sampled", "all rows")
    for name in ("accuracy", "precision", "average_precision"):
        table_row(name, f"{sampled[name]:.3f}±{sampled['errors'][name]:.3f}", f"{exact[name]:.3f}")
    gap = np.abs(np.subtract(sampled["precision_at_recall"], exact["precision_at_recall"])).max()
    print(f"\nLargest gap between the mean precision-recall curves: {gap:.3f}")


if __name__ == "__main__":
    {"search": search, "compare": compare, "quality": quality, "sampling": sampling}[sys.argv[1]]()
