"""k-means beside its peers: python benchmarks/kmeans.py [PART...] [--shapes 0,3] [--reuse]"""

import argparse
import json
import tempfile
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

import kmeans_peers as peers
import numpy as np
import sklearn.cluster
from datasets import PUBLIC, matrix, mixture, public, sse
from timing import record, table_head, table_row, timed

import bigclust

SHAPES = [
    ("mixture 2M x 32", 16),
    ("mixture 2M x 32", 256),
    ("mixture 1M x 128", 100),
    ("patches 532k x 64", 64),
    ("patches 532k x 64", 1024),
    ("NEU patches 7.6M x 64", 16),
    ("Fashion-MNIST 60k x 784", 10),
    ("Fashion-MNIST 60k x 784", 100),
    ("birch1 100k x 2", 100),
    ("mixture 100k x 768", 1024),
]
SEEDS = (0, 1, 2)
_WARM_VALUES = 1 << 20  # enough that the warm-up loads the kernels for large blocks too


def measure(contender, values, *arguments, small, **options):
    """(seconds, SSE), after a warm-up on a few rows with the arguments `small`."""
    some = values[:: max(1, len(values) // max(3000, _WARM_VALUES // values.shape[1]))].copy()
    return timed(
        lambda: contender(values, *arguments),
        lambda: contender(some, *small),
        lambda result: sse(values, *result),
        **options,
    )


def over_seeds(contender, values, k, patience=None, hopeless=np.inf, slow=np.inf):
    """Median seconds and SSE. One run stands for all if it is that `slow`, or its SSE that `hopeless`."""
    runs = []
    for seed in SEEDS:
        runs.append(measure(contender, values, k, seed, small=(8, 0), patience=patience))
        if runs[-1] is None:
            return None
        if runs[0][1] > hopeless or runs[0][0] > slow:
            break
    return [median(column) for column in zip(*runs, strict=True)]


def lloyd(shapes, _):
    table_head("20 Lloyd steps and labels", "k", "bigclust, s", "fastest peer", "s", "ratio", "SSE ratio")
    ratios = []
    for name, k in shapes:
        values = matrix(name)
        start = values[np.random.default_rng(1).choice(len(values), k, replace=False)]
        contenders = peers.lloyd_contenders(values.shape[1])
        run = partial(measure, small=(start[:8],))
        ours = run(contenders.pop("bigclust"), values, start, repeats=3)
        first = {}
        for peer, contender in contenders.items():  # A peer that falls behind the leader is stopped.
            if result := run(contender, values, start, patience=min(first.values(), default=(None,))[0]):
                first[peer] = result
        best = min(first, key=first.get)
        seconds = median([first[best][0], *(run(contenders[best], values, start)[0] for _ in range(2))])
        ratios.append(seconds / ours[0])
        same_start = ours[1] / first["scikit-learn"][1]
        table_row(name, k, f"{ours[0]:.2f}", best, f"{seconds:.2f}", f"{ratios[-1]:.1f}", f"{same_start:.5f}")
    print(f"\nGeometric mean: {geometric_mean(ratios):.1f}")


def few(*_):
    """Few centres and narrow rows, where there is least to prune."""
    values = mixture(1_500_000, 24)
    start = values[np.random.default_rng(1).choice(len(values), 12, replace=False)]
    contenders = peers.lloyd_contenders(24)
    table_head("20 Lloyd steps and labels, 1.5M x 24, k=12", "s", "over bigclust's", "SSE")
    runs = {
        name: measure(contenders[name], values, start, small=(start,), repeats=5)
        for name in ("bigclust", "scikit-learn", "faiss")
    }
    for name, (seconds, error) in runs.items():
        table_row(name, f"{seconds:.3f}", f"{seconds / runs['bigclust'][0]:.1f}", f"{error:.6g}")


def many(*_):
    """Thousands of clusters of real embeddings, in single runs."""
    values = matrix("NEU tokens 461k x 384")
    table_head("NEU tokens, 461k x 384", "k", "s", "SuperKMeans's time over it", "SSE over SuperKMeans's")
    for k, kinds in (4096, (bigclust.MiniBatchKMeans, bigclust.KMeans)), (32768, (bigclust.MiniBatchKMeans,)):
        theirs = measure(peers.refined_hierarchy, values, k, small=(256,))
        table_row("hierarchical SuperKMeans, 3 refinements", k, f"{theirs[0]:.1f}", "", f"{theirs[1]:.6g}")
        for kind in kinds:
            seconds, error = measure(peers.default_fit(kind), values, k, 0, small=(2048, 0))
            table_row(
                kind.__name__, k, f"{seconds:.1f}", f"{theirs[0] / seconds:.1f}", f"{error / theirs[1]:.4f}"
            )


def scikit_learn_default(name, k, reuse):
    fit = peers.default_fit(sklearn.cluster.KMeans)
    title = f"scikit-learn default {name} {k}"
    return record(title, lambda: over_seeds(fit, matrix(name), k, slow=10), reuse)


def fit(shapes, reuse):
    table_head(
        "Default fit and labels", "k", "bigclust, s", "scikit-learn's time over ours", "SSE ratio",
        "Fastest peer setting at our SSE", "its time over ours",
    )  # fmt: skip
    for name, k in shapes:
        values = matrix(name)
        seconds, error = over_seeds(peers.default_fit(bigclust.KMeans), values, k)
        default = beside = scikit_learn_default(name, k, reuse)
        if reuse and len(values) >= 500_000:  # A kept SSE holds, but a time counts only from this run.
            beside = over_seeds(peers.default_fit(sklearn.cluster.KMeans), values, k, 12 * seconds)
        speed_up = (
            "" if reuse and beside is default else f"{beside[0] / seconds:.1f}" if beside else "over 12"
        )
        points = {"bigclust": {"default": [seconds, error]}, "scikit-learn default": {"default": default}}
        for peer, ladder in peers.fit_ladders(*values.shape, k).items():
            for setting, contender in ladder.items():
                if not (result := over_seeds(contender, values, k, 2.2 * seconds, hopeless=1.005 * error)):
                    break
                points.setdefault(peer, {})[setting] = result
        record(f"fit {name} {k}", lambda points=points: points)
        as_good = [
            (time / seconds, f"{peer}, {setting}")
            for peer, settings in points.items()
            for setting, (time, reached) in settings.items()
            if peer != "bigclust" and reached <= error and time <= 2.2 * seconds
        ]
        ratio, rival = min(as_good, default=(None, "none within 2.2x our time"))
        table_row(
            name, k, f"{seconds:.2f}", speed_up,
            f"{error / default[1]:.4f}", rival, f"{ratio:.1f}" if ratio else "",
        )  # fmt: skip


def small(*_):
    values = public("steel_plates_zscore")
    table_head("Steel plates, 1,941 x 27", "bigclust, ms", "scikit-learn with n_init=10, ms", "SSE ratio")
    for k in (3, 8, 20):
        fits = [
            peers.default_fit(kind) for kind in (bigclust.KMeans, partial(sklearn.cluster.KMeans, n_init=10))
        ]
        ours, theirs = (measure(each, values, k, 0, small=(k, 0), repeats=15) for each in fits)
        table_row(f"k={k}", f"{1e3 * ours[0]:.0f}", f"{1e3 * theirs[0]:.0f}", f"{ours[1] / theirs[1]:.4f}")


def minibatch(shapes, reuse):
    table_head("MiniBatchKMeans", "k", "bigclust, s", "scikit-learn's time over ours", "SSE ratio")
    for name, k in shapes:
        values, fit = matrix(name), peers.default_fit(sklearn.cluster.MiniBatchKMeans)
        seconds, error = over_seeds(peers.default_fit(bigclust.MiniBatchKMeans), values, k)
        theirs = beside = record(f"mini-batch {name} {k}", lambda: over_seeds(fit, values, k, slow=20), reuse)
        if reuse:  # A kept SSE holds, but a time counts only from this run.
            beside = over_seeds(fit, values, k, 5 * seconds)
        speed_up = f"{beside[0] / seconds:.1f}" if beside else "over 5"
        table_row(name, k, f"{seconds:.2f}", speed_up, f"{error / theirs[1]:.4f}")


def store(*_):
    import dask.array
    import zarr

    values = matrix("mixture 1M x 128")
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/features.zarr"
        timed(lambda: zarr.create_array(path, data=values, chunks=(1 << 15, 128)).shape, lambda: None)

        def ours():
            model = bigclust.KMeans(100).fit(path)
            return model.cluster_centers_, model.labels_.compute()

        def judge(result):
            return sse(values, *result)

        seconds, _ = timed(ours, lambda: bigclust.KMeans(8).fit(values[:3000]), judge, repeats=3)
        theirs = timed(
            lambda: peers.with_dask_ml(dask.array.from_zarr(path), 100, random_state=0),
            lambda: peers.with_dask_ml(values[:3000], 8),
            judge,
            patience=40 * seconds,
        )
    ratio = f"{theirs[0] / seconds:.0f}x that" if theirs else "over 40x that, and was stopped"
    print(f"\nFrom a zstd store, 1M x 128, k=100: bigclust takes {seconds:.2f} s; dask-ml takes {ratio}.")


def optima(*_):
    sets = json.loads((PUBLIC / "reference.json").read_text())["sets"]
    table_head("Set", "k", "Seeds of 20 within 0.1% of the lowest SSE known", "Worst excess")
    for name in ("s1", "s3", "a1", "a2", "a3", "unbalance", "birch1"):
        values, k, lowest = public(name), sets[name]["k"], sets[name]["lowest_sse_seen"]["value"]
        fits = partial(peers.default_fit(bigclust.KMeans), values, k)
        _, errors = timed(
            lambda fits=fits: [fits(seed) for seed in range(20)], lambda: None, partial(_errors, values)
        )
        excess = np.array(errors) / lowest - 1
        table_row(name, k, (excess <= 1e-3).sum(), f"{excess.max():.3%}")


def _errors(values, results):
    return [sse(values, *result) for result in results]


def plot(*_):
    import matplotlib.pyplot as plt

    figure, axes = plt.subplots(1, 3, figsize=(13, 4.2), layout="constrained")
    families = {
        "scikit-learn-intelex": "C9",
        "scikit-learn": "C0",
        "faiss e-means": "C2",
        "faiss": "C1",
        "superkmeans": "C4",
    }
    for axis, (name, k) in zip(axes, (SHAPES[2], SHAPES[3], SHAPES[7]), strict=True):
        points = record(f"fit {name} {k}", None, reuse=True)
        seconds, error = points.pop("bigclust")["default"]
        for peer, settings in points.items():
            family = next(family for family in families if peer.startswith(family))
            times, errors = np.array(list(settings.values())).T
            axis.plot(times, 100 * (errors / error - 1), "o", color=families[family], label=family, alpha=0.8)
        axis.plot(seconds, 0, "*", color="C3", markersize=18, label="bigclust")
        axis.set(xscale="log", title=f"{name}, k={k}", xlabel="seconds to fit and label all rows")
        axis.set_yscale("symlog", linthresh=1)
        axis.yaxis.set_major_formatter("{x:g}")
        axis.xaxis.set_major_formatter("{x:g}")
        axis.grid(alpha=0.3)
    axes[0].set_ylabel("SSE above bigclust's, %")
    handles = {line.get_label(): line for axis in axes for line in axis.lines}
    figure.legend(handles.values(), handles, loc="outside lower center", ncols=len(handles), frameon=False)
    figure.savefig(Path(__file__).parents[1] / "docs" / "images" / "time-against-sse.png", dpi=90)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (lloyd, few, many, fit, small, minibatch, store, optima, plot)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--shapes", help=f"positions in {SHAPES}")
    parser.add_argument("--reuse", action="store_true", help="keep the slow runs of scikit-learn's default")
    options = parser.parse_args()
    chosen = [SHAPES[int(i)] for i in options.shapes.split(",")] if options.shapes else SHAPES
    for part in options.parts:
        parts[part](chosen, options.reuse)
