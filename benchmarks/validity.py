"""The indices beside their peers: python benchmarks/validity.py [PART...]"""

import argparse
import tempfile

import numpy as np
from datasets import matrix, mixture
from timing import table_head, table_row, timed

import bigclust

INTERNAL = ["davies_bouldin", "dunn", "c_index", "isolation", "silhouette", "calinski_harabasz"]


def clustered(values):
    """The rows and their labels for k=16. A child makes them, so that this process starts no threads."""
    return values, timed(
        lambda: bigclust.KMeans(16).fit(values).labels_, lambda: None, lambda labels: labels
    )[1]


def measure(function, values, labels, **options):
    few = slice(None, None, len(values) // 1500)
    return timed(
        lambda: function(values, labels), lambda: function(values[few].copy(), labels[few]), float, **options
    )


def ours(index, **options):
    return lambda values, labels: bigclust.evaluate(values, labels, index, **options)[index].value


def exact():
    from genieclust import cluster_validity as genie
    from sklearn import metrics
    from sklearn.neighbors import NearestNeighbors

    def isolation(values, labels):
        rows = (
            NearestNeighbors(n_neighbors=10, algorithm="brute").fit(values).kneighbors(return_distance=False)
        )
        return (labels[rows] == labels[:, None]).mean()

    small, large = clustered(mixture(20_000, 32)), clustered(matrix("mixture 1M x 32"))
    contests = [
        ("dunn", small, {"genieclust": lambda x, y: genie.generalised_dunn_index(x, y, 1, 1)}),
        (
            "isolation",
            small,
            {"scikit-learn": isolation, "genieclust": lambda x, y: genie.wcnn_index(x, y, 10)},
        ),
        (
            "silhouette",
            small,
            {"scikit-learn": metrics.silhouette_score, "genieclust": genie.silhouette_index},
        ),
        ("davies_bouldin", large, {"scikit-learn": metrics.davies_bouldin_score}),
        ("calinski_harabasz", large, {"scikit-learn": metrics.calinski_harabasz_score}),
    ]
    table_head(
        "Exact, 32 columns, k=16", "rows", "bigclust, s", "fastest peer", "s", "ratio", "values differ by"
    )
    for index, data, peers in contests:
        seconds, value = measure(ours(index), *data, repeats=5)
        results = {}
        for peer, function in peers.items():  # A peer that falls behind the leader is stopped.
            if result := measure(
                function, *data, repeats=3, patience=min(results.values(), default=(None,))[0]
            ):
                results[peer] = result
        best = min(results, key=results.get)
        theirs, their_value = results[best]
        cells = (
            f"{seconds:.3f}",
            best,
            f"{theirs:.3f}",
            f"{theirs / seconds:.1f}",
            f"{abs(their_value / value - 1):.0e}",
        )
        table_row(index, f"{len(data[0]):,}", *cells)


def million():
    from sklearn.metrics import silhouette_score

    values, labels = clustered(matrix("mixture 1M x 32"))
    seconds, scores = timed(
        lambda: bigclust.evaluate(values, labels, INTERNAL),
        lambda: bigclust.evaluate(values[:3000], labels[:3000], INTERNAL, exact=False),
        repr,
        repeats=3,
    )
    theirs, _ = measure(silhouette_score, values[:30_000], labels[:30_000], repeats=3)
    print(
        f"\nSix indices at 1M x 32: {seconds:.2f} s. scikit-learn's silhouette of 30,000: {theirs:.2f} s.",
        scores,
        sep="\n",
    )


def from_a_store():
    import resource

    import dask.array
    import zarr

    from bigclust.engine.executor import Executor

    def write(folder, millions):
        store = zarr.create_array(
            f"{folder}/x", shape=(millions * 10**6, 32), chunks=(125_000, 32), dtype="f4"
        )
        for part in range(millions):
            store[part * 10**6 : (part + 1) * 10**6] = mixture(10**6, 32, part=part)
        dask.array.to_zarr(bigclust.KMeans(16).fit(mixture(10**5, 32)).predict(store), f"{folder}/labels")

    def warm_up():
        Executor.spare_memory = lambda self: 0
        bigclust.evaluate(mixture(3000, 32), np.arange(3000) % 16, exact=False)

    def peak(scores):
        return scores["dunn"].kind, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10

    table_head("All indices from a zstd store, nothing cached", "seconds", "Dunn", "peak MiB")
    for millions in (1, 10):
        with tempfile.TemporaryDirectory() as folder:
            timed(lambda: write(folder, millions), lambda: None)
            seconds, rest = timed(lambda: bigclust.evaluate(f"{folder}/x", f"{folder}/labels"), warm_up, peak)
        table_row(f"{millions}M x 32", f"{seconds:.1f}", *rest)


def coverage(seeds=1000):
    values = mixture(24_000, 4, components=6)
    _, labels = timed(lambda: bigclust.KMeans(6).fit(values).labels_, lambda: None, lambda labels: labels)
    unequal = np.where(values[:, 0] > np.quantile(values[:, 0], 0.97), 1, 0)
    unequal[np.argsort(values[:, 1])[:5]] = 2
    order = np.argsort(labels, kind="stable")
    cases = {
        "balanced": (values, labels),
        "very unequal": (values, unequal),
        "class-sorted": (values[order], labels[order]),
    }
    names = ["isolation", "silhouette", "c_index"]

    def tally(values, labels):
        from bigclust.validity import c_index_estimate

        c_index_estimate._SAMPLE_ROWS = 2 * len(values) // 3  # Or these few rows would all be taken.
        truth = bigclust.evaluate(values, labels, names, exact=True)
        runs = [
            bigclust.evaluate(values, labels, names, exact=False, random_state=seed) for seed in range(seeds)
        ]
        held = [
            np.mean([run[name].low <= truth[name].value <= run[name].high for run in runs]) for name in names
        ]
        widths = [
            max(max(run[n].high - run[n].value, run[n].value - run[n].low) for run in runs) for n in names
        ]
        return [f"{share:.1%} (±{width:.4f})" for share, width in zip(held, widths, strict=True)]

    table_head(f"Coverage over {seeds:,} seeds (widest interval)", *names)
    for case, data in cases.items():
        table_row(case, *timed(lambda data=data: tally(*data), lambda: None, lambda cells: cells)[1])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (exact, million, from_a_store, coverage)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    for part in parser.parse_args().parts:
        parts[part]()
