"""All rows' neighbours beside their peers: python benchmarks/neighbours.py [PART...]"""

import argparse
import resource
import tempfile
from functools import partial

import numpy as np
import psutil
from datasets import matrix, mixture
from timing import table_head, table_row, timed

import bigclust

COUNT = 10
PATIENCE = 3  # times our seconds


def by_descent(values, width, **settings):
    from pynndescent import NNDescent

    return NNDescent(values, n_neighbors=width, low_memory=False, **settings).neighbor_graph[0]


def by_faiss(values, description, **settings):
    import faiss

    lists = int(2 * len(values) ** 0.5)
    index = faiss.index_factory(values.shape[1], description.format(lists=lists, half=values.shape[1] // 2))
    if description.startswith("IVF"):
        clustering = faiss.extract_index_ivf(index).cp
        clustering.niter, clustering.min_points_per_centroid = 4, 1
    index.train(values[:: max(1, len(values) // (24 * lists))])
    index.add(values)
    for name, value in settings.items():
        faiss.ParameterSpace().set_index_parameter(index, name, value)
    return index.search(values, COUNT + 1)[1]


def by_usearch(values, effort):
    from usearch.index import Index

    index = Index(
        ndim=values.shape[1], metric="l2sq", dtype="bf16", expansion_add=effort, expansion_search=effort
    )
    index.add(np.arange(len(values)), values)
    return index.search(values, COUNT + 1).keys.astype(int)


# Each peer's settings from cheap to dear. Once one is too slow, the rest are left out.
LADDERS = {
    "pynndescent": {
        f"{width} neighbours, {trees} trees, delta {delta}": partial(
            by_descent, width=width, n_trees=trees, delta=delta
        )
        for width, trees, delta in [
            (11, 4, 0.05),
            (11, 4, 0.01),
            (11, 8, 0.01),
            (15, 5, 0.02),
            (15, 8, 0.01),
            (20, 8, 0.01),
            (30, 8, 0.01),
        ]
    },
    "faiss IVF": {
        f"{n} probes": partial(by_faiss, description="IVF{lists},Flat", nprobe=n) for n in (8, 16, 32, 64)
    },
    "faiss fast-scan": {
        f"{n} probes": partial(by_faiss, description="IVF{lists},PQ{half}x4fs,RFlat", nprobe=n, k_factor_rf=4)
        for n in (8, 16, 32, 64)
    },
    "faiss HNSW": {
        f"effort {n}": partial(by_faiss, description="HNSW16", efConstruction=n, efSearch=n)
        for n in (16, 32, 64)
    },
    "usearch": {f"effort {n}": partial(by_usearch, effort=n) for n in (16, 32, 64)},
}


def judge_of(source, n_rows, size=2000):
    """The recall of a graph on rows of our own choice. It goes by distance, so any of tied rows counts."""
    some = np.sort(np.random.default_rng(1).choice(n_rows, size, replace=False))
    queries = source[some].astype(float)
    search = partial(bigclust.neighbors, source, COUNT + 1, queries=source[some])
    _, limits = timed(search, lambda: None, lambda found: found.distances[:, -1])

    def recall(rows):
        rows = np.asarray(rows[some])
        squares = np.square(source[rows.ravel()].reshape(*rows.shape, -1) - queries[:, None]).sum(axis=2)
        found = (squares <= limits[:, None] ** 2 * (1 + 1e-6)) & (rows != some[:, None]) & (rows >= 0)
        return np.minimum(found.sum(axis=1), COUNT).mean() / COUNT

    return recall


def race(name, values, aims, peers):
    judge = judge_of(values, len(values))

    def measure(function, **options):
        return timed(lambda: function(values), lambda: function(values[::50].copy()), judge, **options)

    table_head(name, "setting", "seconds", "recall")
    for aim in aims:
        seconds, recall = measure(
            lambda x, aim=aim: bigclust.neighbors(x, exact=False, recall=aim).rows, repeats=3
        )
        table_row("bigclust", f"recall={aim}", f"{seconds:.2f}", f"{recall:.3f}")
    for peer in peers:
        for setting, function in LADDERS[peer].items():
            if not (result := measure(function, patience=PATIENCE * seconds)):
                table_row(peer, setting, f"stopped at {PATIENCE * seconds:.1f}", "")
                break
            table_row(peer, setting, f"{result[0]:.2f}", f"{result[1]:.3f}")
            if result[1] >= max(aims):
                break


def tokens(peers):
    values = matrix("NEU tokens 461k x 384")[:348_000]
    race("NEU tokens 348k x 384", values, (0.95, 0.99), peers)


def growth_in_memory(_):
    table_head("In memory, recall 0.95", "a tenth, s", "all, s", "growth")
    for name in ("NEU tokens 461k x 384", "mixture 1M x 32", "NEU patches 1.1M x 64"):
        values = matrix(name)
        tenth = values[
            np.sort(np.random.default_rng(0).choice(len(values), len(values) // 10, replace=False))
        ]
        small, large = (
            timed(partial(bigclust.neighbors, some), partial(bigclust.neighbors, tenth), repeats=3)[0]
            for some in (tenth, values)
        )
        table_row(name, f"{small:.2f}", f"{large:.2f}", f"{large / small:.1f}")


def others(peers):
    for name in ("mixture 1M x 32", "NEU patches 1.1M x 64"):
        race(name, matrix(name), (0.95,), peers)


def growth(_, sizes=(300_000, 3_000_000)):
    """From a zstd store into another, with no memory to spare, so that the shuffle goes through the disk."""
    import zarr

    from bigclust.engine.executor import Executor

    def write(store):
        for part, start in enumerate(range(0, store.shape[0], 10**6)):
            store[start : start + 10**6] = mixture(min(10**6, store.shape[0] - start), 24, part=part)

    def warm_up(out):
        Executor.spare_memory = lambda self: 0
        bigclust.neighbors(mixture(50_000, 24), out=out)

    def peak(graph):
        written = psutil.Process().io_counters().write_chars / 1e9
        return graph.recall.value, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10, f"{written:.1f}"

    def measure(folder, size):
        store = zarr.create_array(
            f"{folder}/x", shape=(size, 24), chunks=(min(size // 8, 125_000), 24), dtype="f4"
        )
        timed(partial(write, store), lambda: None)
        search = partial(bigclust.neighbors, f"{folder}/x", out=f"{folder}/graph")
        seconds, (reported, *room) = timed(search, partial(warm_up, f"{folder}/small"), peak)
        _, recall = timed(
            lambda: judge_of(store, size, 1000),
            lambda: None,
            lambda judge: judge(zarr.open(f"{folder}/graph/rows", mode="r")),
        )
        table_row(f"{size:,} x 24", f"{seconds:.2f}", f"{reported:.3f}", f"{recall:.3f}", *room)

    table_head("Out of core", "seconds", "reported recall", "recall of other rows", "peak MiB", "GB written")
    for size in sizes:
        with tempfile.TemporaryDirectory() as folder:
            measure(folder, size)


def thirty_million(peers):
    growth(peers, (3_000_000, 30_000_000))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (tokens, others, growth_in_memory, growth, thirty_million)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts)[:-1], help=", ".join(parts))
    parser.add_argument("--peers", nargs="*", default=list(LADDERS), choices=list(LADDERS))
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](arguments.peers)
