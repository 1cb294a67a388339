"""Every command and public function, on inputs that nothing was tuned on.

    python benchmarks/features.py [--inputs small,narrow] [--only run,KMeans]

A function stands beside its peer, which is stopped at twice its time, or beside one plain read of the
store by two threads. A command is timed as a whole process and as a function.
"""

import argparse
import os
import shutil
import statistics
import tempfile
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
import sklearn.cluster
import sklearn.metrics
import sklearn.neighbors
import zarr
from datasets import CACHE, PUBLIC, mixture
from scale import BIN, measured, plain_read
from timing import table_head, table_row, timed

import bigclust

STEEL_CLASSES = "Pastry,Z_Scratch,K_Scatch,Stains,Dirtiness,Bumps,Other_Faults"


@dataclass(frozen=True)
class Input:
    rows: int
    columns: int
    dtype: str
    chunks: tuple
    k: int

    def __str__(self):
        return f"{self.rows:,} x {self.columns:,} {self.dtype}, chunks of {self.chunks}, k={self.k:,}"

    @cached_property
    def path(self):
        """A store in Zarr's default codec, beside `truth.npy`, in which one row in 50 has a class."""
        folder = CACHE.resolve() / "_".join(map(str, (self.rows, self.columns, self.dtype, *self.chunks)))
        if not (folder / "truth.npy").exists():
            values = mixture(self.rows, self.columns, components=24, seed=5)
            classes = (values[:, 0] > 0) + 2.0 * (values[:, 1] > 0)
            values = (128 + 12 * values).clip(0, 255) if self.dtype == "uint8" else values
            zarr.create_array(
                folder / "x.zarr", data=values.astype(self.dtype), chunks=self.chunks, overwrite=True
            )
            np.save(folder / "truth.npy", np.where(np.arange(self.rows) % 50, np.nan, classes))
        return folder / "x.zarr"

    @property
    def truth(self):
        return self.path.with_name("truth.npy")

    def read(self):
        values = zarr.open_array(self.path, mode="r")[:]
        return values.astype("f4") if self.dtype == "uint8" else values

    def first(self, count):
        return zarr.open_array(self.path, mode="r")[:count]


INPUTS = {
    "small": Input(2_000, 12, "float64", (2_000, 12), 5),
    "narrow": Input(4_000_000, 3, "float64", (1_000_000, 3), 3),
    "wide": Input(200_000, 1_500, "uint8", (20_000, 250), 3),
    "fine": Input(1_000_000, 20, "float32", (100, 20), 12),
    "many": Input(1_000_000, 10, "uint8", (250_000, 5), 5_000),
}


def functions(given, run):
    """For each, ours and the peer's or None. The peers read the store too."""
    path, k, model = given.path, given.k, partial(bigclust.load, run)
    labels, ks = run / "rows.zarr/cluster", range(k, k + (1 if k > 100 else 4))

    def fit(kind):
        return lambda: np.asarray(kind(k).fit(path).labels_)

    def peer(kind, **settings):
        return lambda: kind(k, **settings).fit(given.read()).labels_

    def their_indices(values, labels):
        sklearn.metrics.davies_bouldin_score(values, labels)
        sklearn.metrics.calinski_harabasz_score(values, labels)
        sklearn.metrics.silhouette_score(values, labels, sample_size=20_000)

    def their_sweep():
        values = given.read()
        for each in ks:
            their_indices(values, sklearn.cluster.KMeans(each).fit_predict(values))

    def their_neighbours(queries=None):
        return (
            sklearn.neighbors.NearestNeighbors(n_neighbors=10, n_jobs=-1)
            .fit(given.read())
            .kneighbors(queries)
        )

    def their_fuzzy():
        import skfuzzy

        return skfuzzy.cmeans(given.read().T, k, 2, 1e-3, 300)

    def their_tree(method):
        import fastcluster

        return fastcluster.linkage_vector(given.read(), method)

    def their_labels():
        return sklearn.metrics.pairwise_distances_argmin(
            values := given.read(), model().cluster_centers_.astype(values.dtype)
        )

    three, truth = "davies_bouldin,calinski_harabasz,silhouette", partial(np.load, given.truth)
    return {
        "KMeans": (
            fit(bigclust.KMeans),
            peer(sklearn.cluster.KMeans, n_init=10 if given.rows < 10_000 else 1),
        ),
        "MiniBatchKMeans": (fit(bigclust.MiniBatchKMeans), peer(sklearn.cluster.MiniBatchKMeans)),
        "FuzzyCMeans": (fit(bigclust.FuzzyCMeans), their_fuzzy if given.rows * k < 1e8 else None),
        "Ward": (fit(bigclust.Ward), partial(their_tree, "ward")),
        "SingleLink": (fit(bigclust.SingleLink), partial(their_tree, "single")),
        "MajorityVoteClassifier": (
            lambda: bigclust.MajorityVoteClassifier(n_clusters=k).fit(path, truth()),
            None,
        ),
        "load, predict": (lambda: np.asarray(model().predict(path)), their_labels),
        "transform": (lambda: float(model().transform(path).min()), None),
        "evaluate, three indices": (
            lambda: bigclust.evaluate(path, labels, three),
            lambda: their_indices(given.read(), zarr.open_array(labels)[:]),
        ),
        "sweep, three indices": (lambda: bigclust.sweep(path, ks, indices=three), their_sweep),
        "neighbors of 1,000": (
            lambda: bigclust.neighbors(path, queries=given.first(1000)),
            lambda: their_neighbours(given.first(1000)),
        ),
        "neighbors of all": (lambda: bigclust.neighbors(path), their_neighbours),
    }


def commands(given, run):
    """For each, the arguments and options of both interfaces. Outputs go to the current folder."""
    path, truth = given.path, given.truth
    return {
        "run": ([path], {"out": "out", "k": given.k, "truth": truth}),
        "score": ([path], {"labels": run}),
        "predict": ([run, path], {"out": "out"}),
        "label": ([run, run.parent / "labels.csv"], {}),
        "export": ([run], {"out": "out.parquet"}),
        "ingest": ([path], {"out": "out.zarr"}),
        "search": ([path], {"like": 7}),
        "compare": ([path], {"truth": truth}),
    }


def as_process(name, arguments, options):
    flags = [word for key, value in options.items() for word in (f"--{key}" if key != "k" else "-k", value)]
    return measured(BIN / "bigclust", name, *arguments, *flags)[0]


def as_function(name, arguments, options):
    with tempfile.TemporaryDirectory(dir=CACHE.resolve()) as folder:
        os.chdir(folder)
        getattr(bigclust, "ingest_data" if name == "ingest" else name)(*arguments, **options)


def finished_run(given):
    """The run that other commands build on, with a file of labels beside it."""
    run = given.path.with_name(f"run_{given.k}")
    shutil.rmtree(run, ignore_errors=True)
    as_process("run", [given.path], {"out": run, "k": given.k, "indices": "calinski_harabasz"})
    review = pd.read_csv(run / "review.csv")
    review.assign(label=review["cluster"] % 4).to_csv(run.parent / "labels.csv", index=False)
    return run


def one_input(given, only, patience):
    little = Input(
        min(given.rows, 21_000), columns := min(given.columns, 20), given.dtype, (2_000, columns), 3
    )
    run, little_run = finished_run(given), finished_run(little)
    read = statistics.median(plain_read(given.path) for _ in range(3))
    repeats = 3 if given.rows < 10_000 else 1
    print(f"\n{given}. A plain read takes {read:.3f} s.")
    table_head("Function", "s", "plain reads", "peer's time over ours")
    for name, (ours, theirs) in functions(given, run).items():
        if only and name not in only and name.split(",")[0] not in only:
            continue
        if name in ("SingleLink", "neighbors of all") and given.rows * given.columns > 5e7:
            continue  # Their time grows with the square of the rows.
        warm_ups = functions(little, little_run)[name]
        if not (result := timed(ours, warm_ups[0], patience=patience, repeats=repeats)):
            table_row(name, f"over {patience}", "", "")
            continue
        seconds, warm_up = result[0], warm_ups[1] if given.rows < 10_000 else int
        beside = theirs and timed(theirs, warm_up, patience=2 * seconds, repeats=repeats)
        ratio = f"{beside[0] / seconds:.1f}" if beside else "over 2" if theirs else ""
        table_row(name, f"{seconds:.3f}", f"{seconds / read:.1f}", ratio)
    table_head("Command", "process, s", "function, s", "plain reads")
    for name, call in commands(given, run).items():
        if not only or name in only:
            warm_up = partial(as_function, name, *commands(little, little_run)[name])
            seconds = timed(partial(as_function, name, *call), warm_up, repeats=repeats)[0]
            process = statistics.median(as_process(name, *call) for _ in range(repeats))
            table_row(name, f"{process:.2f}", f"{seconds:.2f}", f"{seconds / read:.1f}")


def start_up():
    def seconds(*words):
        return statistics.median(measured(*words)[0] for _ in range(3))

    steel = (
        BIN / "bigclust",
        "run",
        PUBLIC / "raw/steel_plates_faults.csv",
        "-o",
        "out",
        "--truth",
        STEEL_CLASSES,
    )
    table_head("Process", "s", "target")
    table_row("`--help`", f"{seconds(BIN / 'bigclust', '--help'):.2f}", 0.3)
    table_row("`run` on the steel plates", f"{seconds(*steel):.1f}", 5)
    table_row("the same, compiling", f"{seconds('env', 'NUMBA_CACHE_DIR=empty', *steel):.1f}", 20)
    table_row("`demo`", f"{seconds(BIN / 'bigclust', 'demo'):.1f}", "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--inputs", default=",".join(["start", *INPUTS]), help="[%(default)s]")
    parser.add_argument("--only", default="", help="names of functions and commands")
    parser.add_argument("--patience", type=int, default=30, help="seconds for a function [%(default)s]")
    options = parser.parse_args()
    for name in options.inputs.split(","):
        only = set(filter(None, options.only.split(",")))
        start_up() if name == "start" else one_input(INPUTS[name], only, options.patience)
