"""Ward, single link and fuzzy c-means beside their peers: python benchmarks/methods.py [PART...]"""

import argparse
import os
import time
import tracemalloc
import warnings
from functools import partial

import numpy as np
from datasets import PUBLIC, matrix, mixture, public
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics import adjusted_rand_score
from timing import table_head, table_row, timed

import bigclust

KINDS = {"ward": bigclust.Ward, "single": bigclust.SingleLink}


def agreement():
    """The exact trees against SciPy's. Its own tree of the reversed rows shows what ties leave open."""
    table_head("set", "method", "largest height error", "SciPy, rows reversed", "adjusted Rand at k")
    for path in sorted(PUBLIC.glob("*.npz")):
        if len(classes := np.load(path)["labels"]) > 8000:
            continue
        values, k = public(path.stem), classes.max() + 1
        for method, kind in KINDS.items():
            model, theirs = kind(k).fit(values), linkage(values, method)
            errors = [
                np.max(np.abs(tree[:, 2] - theirs[:, 2]) / np.maximum(theirs[:, 2], 1e-300))
                for tree in (model.linkage_, linkage(values[::-1], method))
            ]
            rand = adjusted_rand_score(model.labels_, fcluster(theirs, k, "maxclust"))
            table_row(path.stem, method, *(f"{error:.0e}" for error in errors), f"{rand:.4f}")


def _race(method, peers):
    """Each contender gives its merge heights. A peer is stopped after 10 s, or 6 times bigclust's time."""
    values = mixture(30_000, 32).astype("f8")

    def measure(heights, **options):
        return timed(partial(heights, values), partial(heights, values[:3000]), np.sort, **options)

    table_head(f"{method}, 30,000 x 32", "seconds", "ratio", "largest height error")
    seconds, heights = measure(lambda x: KINDS[method](16).fit(x).linkage_[:, 2], repeats=3)
    table_row("bigclust", f"{seconds:.2f}", "", "")
    for name, peer in peers.items():
        patience = max(6 * seconds, 10)
        found = measure(peer, patience=patience)
        if found:
            error = np.abs(found[1] / heights - 1).max()
            table_row(name, f"{found[0]:.2f}", f"{found[0] / seconds:.1f}x", f"{error:.0e}")
        else:
            table_row(name, f"over {patience:.0f}", f"over {patience / seconds:.1f}x", "")


def _fastcluster(method):
    import fastcluster

    return {
        "fastcluster.linkage_vector": lambda x: fastcluster.linkage_vector(x, method)[:, 2],
        "fastcluster.linkage": lambda x: fastcluster.linkage(pdist(x), method, preserve_input=False)[:, 2],
    }


def ward():
    _race("ward", _fastcluster("ward"))


def single():
    import quitefastmst

    def heights(values):
        quitefastmst.omp_set_num_threads(os.cpu_count())
        return quitefastmst.mst_euclid(values)[0]

    _race("single", {"quitefastmst": heights} | _fastcluster("single"))


def micro():
    """Ward through micro-clusters: the SSE above exact Ward's, in percent."""
    sets = {
        "mixture 30k x 32": mixture(30_000, 32),
        "letter 20k x 16": public("letter"),
        "patches 21k x 64": matrix("patches 532k x 64")[::25],
        "birch1 33k x 2": public("birch1")[::3],
        "a3 7.5k x 2": public("a3"),
        "s3 5k x 2": public("s3"),
    }
    ks = np.arange(2, 101)
    table_head(
        "set", "mean, k=2 to 100", "worst", "values of k above 2%", "exact, 1 row in 100 left out: worst"
    )

    def errors(values, exact):
        total = np.square(values - values.mean(axis=0, dtype=float)).sum()
        gains = np.cumsum(bigclust.Ward(2, exact=exact).fit(values).linkage_[::-1, 2] ** 2 / 2)
        return (total - gains[ks - 2]) / len(values)

    for name, values in sets.items():
        exact, most = errors(values, True), np.delete(values, slice(None, None, 100), axis=0)
        excess, own = errors(values, False) / exact - 1, errors(most, True) / exact - 1
        figures = f"{excess.mean():+.1%}", f"{excess.max():+.1%}", (excess > 0.02).sum(), f"{own.max():+.1%}"
        table_row(name, *figures)


def graph():
    """Single link through the neighbour graph, against the exact tree."""
    table_head("set", "min_cluster_size", "adjusted Rand at k=16", "top 100 heights, largest excess")
    for name, values in {
        "mixture 30k x 32": mixture(30_000, 32),
        "birch1 33k x 2": public("birch1")[::3],
    }.items():
        for least in 1, 50:
            exact, rough = (
                bigclust.SingleLink(16, min_cluster_size=least, exact=how).fit(values)
                for how in (True, False)
            )
            count = min(100, len(exact.linkage_), len(rough.linkage_))
            excess = rough.linkage_[-count:, 2] / exact.linkage_[-count:, 2] - 1
            table_row(
                name, least, f"{adjusted_rand_score(exact.labels_, rough.labels_):.4f}", f"{excess.max():.1%}"
            )


def rings(rows=1_000_000):
    random = np.random.default_rng(0)
    angles, classes = random.uniform(0, 2 * np.pi, rows), random.integers(2, size=rows)
    sines = np.sin(angles)
    values = np.column_stack([np.cos(angles) + classes, sines * (1 - classes), sines * classes])
    values = (values + random.normal(0, 0.05, values.shape)).astype("f4")
    bigclust.SingleLink(2, exact=False).fit(values[:5000])
    began = time.perf_counter()
    model = bigclust.SingleLink(2).fit(values)
    seconds = time.perf_counter() - began
    tracemalloc.start()
    bigclust.SingleLink(2).fit(values)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    table_head("rows", "seconds", "adjusted Rand", "peak bytes per row", "rows kept for predict")
    rand = adjusted_rand_score(classes, model.labels_)
    table_row(f"{rows:,}", f"{seconds:.1f}", rand, peak // rows, len(model.model_.arrays["points"]))


def fuzzy(steps=20):
    import skfuzzy

    def ours(values, start, _, m):
        model = bigclust.FuzzyCMeans(len(start), m=m, init=start, max_iter=steps, tol=0)
        return model.fit(values).cluster_centers_

    def theirs(values, start, shares, m):
        return skfuzzy.cmeans(values.T, len(start), m, 0, steps, init=shares)[0]

    table_head(
        f"{steps} steps, float64", "k", "m", "bigclust, s", "scikit-fuzzy, s", "ratio", "centres differ by"
    )
    for name, values, k, m in [
        ("mixture 200k x 32", mixture(200_000, 32).astype("f8"), 16, 2),
        ("mixture 200k x 32", mixture(200_000, 32).astype("f8"), 16, 1.3),
        ("mixture 200k x 8", mixture(200_000, 8).astype("f8"), 4, 2),
        ("birch1 100k x 2", public("birch1") / 1e5, 32, 2),
    ]:
        start = values[:: len(values) // k][:k] + 0.01
        shares = cdist(start, values, "sqeuclidean") ** (-1 / (m - 1))  # scikit-fuzzy starts from these.
        shares /= shares.sum(axis=0)
        (fast, mine), (slow, other) = (
            timed(
                partial(fit, values, start, shares, m),
                partial(fit, values[:40_000], start, shares[:, :40_000], m) if fit is ours else int,
                np.asarray,
                repeats=repeats,
            )
            for fit, repeats in ((ours, 5), (theirs, 1))
        )
        table_row(
            name,
            k,
            m,
            f"{fast:.3f}",
            f"{slow:.2f}",
            f"{slow / fast:.1f}x",
            f"{np.abs(mine - other).max():.0e}",
        )


def defaults():
    """The fuzzifier and the cluster size that are chosen from the data, beside the textbook ones."""
    from sklearn.datasets import load_digits

    sets = {"scikit-learn's digits": load_digits(return_X_y=True)}
    for name in "s1", "s3", "a3", "unbalance", "wdbc", "neu_hist48":
        sets[name] = public(name), np.load(PUBLIC / f"{name}.npz")["labels"]
    models = {
        "k-means": bigclust.KMeans,
        "fuzzy, m=2": partial(bigclust.FuzzyCMeans, m=2),
        "`--method fuzzy`": bigclust.FuzzyCMeans,
        "single link, size 1": bigclust.SingleLink,
        "`--method single`": partial(bigclust.SingleLink, min_cluster_size=None),
    }
    table_head("Set", *models)
    for name, (values, classes) in sets.items():
        found = [model(len(set(classes))).fit_predict(values) for model in models.values()]
        table_row(name, *(f"{adjusted_rand_score(classes, labels):z.2f}" for labels in found))


if __name__ == "__main__":
    # The parts that fork come first, before this process has any threads.
    parts = {part.__name__: part for part in (ward, single, fuzzy, rings, agreement, micro, graph, defaults)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    warnings.simplefilter("ignore", bigclust.ClusteringWarning)
    for part in sorted(parser.parse_args().parts, key=list(parts).index):
        parts[part]()
