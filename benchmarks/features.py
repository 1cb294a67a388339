"""Every command and public function, on inputs that nothing was tuned on.

    python benchmarks/features.py [PART...] [--only run,KMeans]

start      a small `run` beside pandas and HDBSCAN, and the first time, when it compiles
commands   each command on 2,000 and 500,000 defects in CSV: as a whole process, and as a Python function
functions  the estimators, indices and neighbours on Zarr stores of three shapes, each beside its peer
images     `run` on a folder of JPEG files

All of them run by default. A peer is stopped at twice our time, or at a second if that is later.
"""

import argparse
import compileall
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
import sklearn.cluster
import sklearn.metrics
import sklearn.neighbors
import zarr
from datasets import CACHE, mixture
from PIL import Image
from scale import BIN, plain_read
from timing import table_head, table_row, timed

import bigclust
from bigclust.api.demo import defect_table

SMALL, LARGE = 2_000, 500_000  # defects
IMAGES, IMAGE_SIDE = 300, 200
# The least that a user could write in place of `run`. It gives clusters, and no scores, causes or report.
PEER_RUN = """import sys, numpy, pandas, sklearn.cluster, sklearn.preprocessing
values = numpy.log(pandas.read_csv(sys.argv[1]).loc[:, "length_mm":"texture"])
sklearn.cluster.HDBSCAN(copy=False).fit(sklearn.preprocessing.scale(values))"""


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
    "large": Input(500_000, 20, "float32", (100_000, 20), 12),
    "wide": Input(50_000, 1_000, "uint8", (10_000, 250), 3),
}


def functions(given, run):
    """For each, ours and the peer's or None. The peers read the store too."""
    path, k, model = given.path, given.k, partial(bigclust.load, run)
    labels, ks = run / "rows.zarr/cluster", range(k, k + 4)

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
        "AutoCluster": (
            lambda: np.asarray(bigclust.AutoCluster().fit(path).labels_),
            lambda: sklearn.cluster.HDBSCAN(copy=False, n_jobs=-1).fit(given.read()),
        ),
        "KMeans": (
            fit(bigclust.KMeans),
            peer(sklearn.cluster.KMeans, n_init=10 if given.rows < 10_000 else 1),
        ),
        "MiniBatchKMeans": (fit(bigclust.MiniBatchKMeans), peer(sklearn.cluster.MiniBatchKMeans)),
        "FuzzyCMeans": (fit(bigclust.FuzzyCMeans), their_fuzzy),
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


def function_cells(given, only, patience):
    """Each function's seconds, and in brackets its peer's time over ours."""
    little = Input(
        min(given.rows, 21_000), columns := min(given.columns, 20), given.dtype, (2_000, columns), 3
    )
    tiny = replace(little, rows=2_000)  # for the peers' warm-up, as some take quadratic time
    runs = {
        each: finished(each.path, each.path.with_name(f"run_{each.k}"), k=each.k, indices="calinski_harabasz")
        for each in {given, little, tiny}
    }
    is_small = given.rows < 10_000
    repeats = 9 if is_small else 1
    warm_ups, their_warm_ups = (functions(each, runs[each]) for each in (little, tiny))
    cells = {"a plain read": f"{statistics.median(plain_read(given.path) for _ in range(3)):.3f}"}
    for name, (ours, theirs) in functions(given, runs[given]).items():
        if only and name.split(",")[0] not in only:
            continue
        # The first call may compile kernels that only this shape needs. It leaves them on the disk.
        first = is_small or timed(ours, warm_ups[name][0], patience=patience)
        if not (result := first and timed(ours, warm_ups[name][0], patience=patience, repeats=repeats)):
            cells[name] = f"over {patience}"
            continue
        seconds, cells[name] = result[0], f"{result[0]:.3f}"
        if theirs:
            limit = max(2 * seconds, 1)
            beside = timed(theirs, their_warm_ups[name][1], patience=limit, repeats=repeats)
            cells[name] += f" ({beside[0] / seconds:.1f}x)" if beside else f" (over {limit // seconds:.0f}x)"
    return cells


def time_functions(options):
    table_head("Input", "Shape")
    for name in options.inputs:
        table_row(name, INPUTS[name])
    columns = [function_cells(INPUTS[name], options.only, options.patience) for name in options.inputs]
    table_head("Function, s (the peer's time over ours)", *options.inputs)
    for title in columns[0]:
        table_row(title, *(column[title] for column in columns))


def finished(data, out, **options):
    """A run that others build on. A process makes it, since one with threads must not fork."""
    shutil.rmtree(out, ignore_errors=True)
    as_process("run", [data], {"out": out, **options})
    return out


def defects(rows):
    """A CSV file in which about 500 rows have a class."""
    path = CACHE.resolve() / f"defects_{rows}/defects.csv"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        table = defect_table(rows, seed=11)
        table.assign(kind=table["kind"].where(table.index % (rows // 500) == 0)).to_csv(path, index=False)
    return path


def commands(path):
    """For each, the arguments and options of both interfaces. Outputs go to the current folder."""
    roles = {"id": "defect", "truth": "kind"}
    run = finished(path, path.with_name("run"), **roles)
    pd.DataFrame({"cluster": [0], "label": ["dirt speck"]}).to_csv(
        names := path.with_name("names.csv"), index=False
    )
    return {
        "run": ([path], {"out": "out", **roles}),
        "run, k-means": ([path], {"out": "out", "k": 7, **roles}),
        "cut": ([run], {"k": 3, "out": "out"}),
        "predict": ([run, path], {"out": "out"}),
        "label": ([run, names], {}),
        "export, Parquet": ([run], {"out": "out.parquet"}),
        "export, SQLite": ([run], {"out": "out.sqlite", "table": "defects"}),
        "score": ([path], {"labels": run, "id": "defect"}),
        "ingest": ([path], {"out": "out.zarr", **roles}),
        "search": ([path], {"like": "D0000007", **roles}),
        "compare": ([path], roles),
    }


def seconds_of(*words):
    """From a process's start to its exit, in an empty folder."""
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        began = time.perf_counter()
        done = subprocess.run(list(map(str, words)), cwd=folder, capture_output=True, text=True)
        seconds = time.perf_counter() - began
    if done.returncode:
        sys.exit(done.stderr)
    return seconds


def as_process(name, arguments, options):
    flags = [word for key, value in options.items() for word in (f"--{key}" if key != "k" else "-k", value)]
    return seconds_of(BIN / "bigclust", name.split(",")[0], *arguments, *flags)


def as_function(name, arguments, options):
    with tempfile.TemporaryDirectory(dir=CACHE.resolve()) as folder:
        os.chdir(folder)
        getattr(bigclust, "ingest_data" if name == "ingest" else name.split(",")[0])(*arguments, **options)


def until_the_app_answers(run):
    began, words = time.perf_counter(), [BIN / "bigclust", "review", run, "--no-browser"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        try:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            direct.open(server.stdout.readline().split()[-1]).read()
            return time.perf_counter() - began
        finally:
            server.terminate()


def time_commands(options):
    """A function is timed after a first call on the small table, which also compiles for the process."""
    paths = [defects(SMALL), defects(LARGE)]
    small, large = map(commands, paths)
    table_head(
        "Seconds", *(f"{rows:,} rows, {how}" for rows in (SMALL, LARGE) for how in ("command", "Python"))
    )
    cells = []
    for path in paths:
        cells.append(seconds_of(sys.executable, "-c", f"import pandas; pandas.read_csv({str(path)!r})"))
        cells.append(timed(*[partial(pd.read_csv, path)] * 2)[0])
    table_row("pandas reads the file", *(f"{cell:.3f}" if cell < 0.1 else f"{cell:.2f}" for cell in cells))
    for title in small:
        if not options.only or title.split(",")[0] in options.only:
            cells, warm_up = [], partial(as_function, title, *small[title])
            for call in (small[title], large[title]):
                function = timed(partial(as_function, title, *call), warm_up)[0]
                cells += [as_process(title, *call), function]
            table_row(title, *(f"{cell:.2f}" for cell in cells))
    if not options.only or "review" in options.only:
        first, second = (f"{until_the_app_answers(path.with_name('run')):.2f}" for path in paths)
        table_row("review, until its page is served", first, "", second, "")


def time_images(_):
    folder, random = CACHE.resolve() / f"stripes_{IMAGES}", np.random.default_rng(3)
    folder.mkdir(exist_ok=True)
    for number in range(IMAGES):
        stripes = 60 * np.sin(np.arange(IMAGE_SIDE) / (2 + 3 * (number % 4)))
        pixels = random.normal(128 + stripes, 15, (IMAGE_SIDE, IMAGE_SIDE)).clip(0, 255)
        Image.fromarray(pixels.astype("u1")).save(folder / f"{number}.jpg")
    read = timed(lambda: [np.asarray(Image.open(file)) for file in folder.iterdir()], int)[0]
    print(f"\n{IMAGES} images of {IMAGE_SIDE} pixels a side. Pillow decodes them in {read:.2f} s.")
    table_head("Seconds", "command", "Python")
    for title, options in {"run": {}, "run, resnet18": {"encoder": "resnet18"}}.items():
        call = title, [folder], {"out": "out", **options}
        seconds = timed(*[partial(as_function, *call)] * 2)[0]
        table_row(title, f"{as_process(*call):.2f}", f"{seconds:.2f}")


def time_start(_):
    """Medians of five, in turns. The first run is timed once."""
    run = BIN / "bigclust", "run", defects(SMALL), "-o", "out"
    processes = {
        "`bigclust --help`": (BIN / "bigclust", "--help"),
        f"`bigclust run` on {SMALL:,} defects": run,
        "pandas and scikit-learn's HDBSCAN on the same": (sys.executable, "-c", PEER_RUN, defects(SMALL)),
    }
    seconds_of(*run)
    rounds = [[seconds_of(*words) for words in processes.values()] for _ in range(5)]
    table_head("Process", "s")
    for title, times in zip(processes, zip(*rounds, strict=True), strict=True):
        table_row(title, f"{statistics.median(times):.2f}")
    first = seconds_of("env", "NUMBA_CACHE_DIR=empty", *run)
    table_row("the first `run` after installing, which compiles", f"{first:.1f}")


PARTS = {"start": time_start, "commands": time_commands, "functions": time_functions, "images": time_images}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--only", type=lambda text: text.split(","), help="names of functions and commands")
    parser.add_argument("--inputs", nargs="+", choices=INPUTS, default=list(INPUTS), help="of the functions")
    parser.add_argument("--patience", type=int, default=10, help="seconds for a function [%(default)s]")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"There is no part {', '.join(unknown)}. Choose from {', '.join(PARTS)}.")
    compileall.compile_dir(bigclust.__path__[0], quiet=1)  # as an installation does
    for name in options.parts:
        PARTS[name](options)
