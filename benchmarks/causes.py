"""Whether planted causes are found, whether chance gives any, what the search costs, and how good the map is.

python benchmarks/causes.py mill FOLDER             FOLDER has the mill table: mill.csv and truth.parquet
python benchmarks/causes.py shuffled FOLDER [RUNS]
python benchmarks/causes.py chance [TABLES [SEED]]  generated tables without a cause, and with one
python benchmarks/causes.py cost [ROWS]
python benchmarks/causes.py map                     needs umap-learn
"""

import sys
import tempfile
import time
from itertools import product
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from datasets import CACHE, PUBLIC
from scipy.spatial import KDTree
from timing import table_head, table_row

import bigclust

CONTEXT = ["timestamp", "coil", "line", "camera", "pos_md_m", "pos_cd_mm"]
NAMED = {"by": "coil,line,camera", "time": "timestamp", "position": "pos_md_m,pos_cd_mm"}
SETTINGS = {
    "only --id": {},
    "--by, --time, --position": NAMED,
    "the same, and --truth": NAMED | {"truth": "operator_label"},
}


def is_near(time, planted):
    return abs(pd.Timestamp(time) - pd.Timestamp(planted)) < pd.Timedelta(hours=12)


PLANTED = {
    "water_drop: line L2": lambda c: c.values_ == ["L2"],
    "dust: camera 3": lambda c: (c.column, c.values_) == ("camera", ["3"]),
    "oil_spot: night": lambda c: c.shape == "daily" and c.start in ("22:00", "23:00") and c.end == "06:00",
    "scratch: line L1": lambda c: c.values_ == ["L1"],
    "scratch: a lane": lambda c: c.column == "pos_cd_mm" and 300 < c.low < 370 and 555 < c.high < 650,
    "scale: days 10-12": lambda c: (
        c.shape == "burst" and is_near(c.start, "2026-11-11") and is_near(c.end, "2026-11-14")
    ),
    "inclusion: 6% of the coils": lambda c: c.shape == "batches" and 55 < len(c.values_) < 110,
    "edge_crack: the edges": lambda c: (c.column, c.shape) == ("pos_cd_mm", "edges"),
    "edge_crack: line L3": lambda c: c.values_ == ["L3"],
    "roll_mark: 14 coils": lambda c: c.shape == "batches" and len(c.values_) == 14,
    "roll_mark: every 2.513 m": lambda c: c.kind == "period" and abs(c.period / 2.513 - 1) < 0.005,
    "zinc_splash: from day 22": lambda c: c.shape == "new" and is_near(c.start, "2026-11-23"),
    "zinc_splash: line L3": lambda c: c.values_ == ["L3"],
}
WITHOUT_CAUSE = [
    (8, 0.8, []),
    (60, 0.8, []),
    (8, 0.8, ["coil"]),
    (8, 0.3, ["coil"]),
    (20, 0.8, ["coil"]),
    (8, 0.8, ["coil", "seen"]),
    (5, 0.8, ["coil"]),
]
WITH_CAUSE = {
    "a burst of four days": ("seen", lambda frame: frame.seen.dt.day.between(10, 13)),
    "a step": ("seen", lambda frame: frame.seen.dt.day > 19),
    "a line": ("line", lambda frame: frame.line == "B"),
}


def mill(folder):
    """Each planted cause's rank in `causes`. A cluster stands for its commonest true kind."""
    truth, ranks, others = pd.read_parquet(Path(folder) / "truth.parquet"), {}, []
    for setting, options in SETTINGS.items():
        with tempfile.TemporaryDirectory() as out:
            causes = bigclust.run(Path(folder) / "mill.csv", f"{out}/run", id="defect_id", **options).causes
            bigclust.export(f"{out}/run", f"{out}/rows.parquet")
            rows = pd.read_parquet(f"{out}/rows.parquet", columns=["defect_id", "cluster"]).merge(truth)
        kinds = pd.crosstab(rows["cluster"], rows["kind"]).idxmax(axis=1)
        matches = [
            [
                name
                for name, fits in PLANTED.items()
                if name.startswith(f"{c.class_ or kinds[c.cluster]}:") and fits(c)
            ]
            for c in causes
        ]
        ranks[setting] = [
            next((at + 1 for at, own in enumerate(matches) if name in own), "missed") for name in PLANTED
        ]
        others += [f"{setting}: {c.text}" for c, own in zip(causes, matches, strict=True) if not own]
        print(setting, "periods:", *(f"{c.period:.5f}" for c in causes if c.period))
    table_head("Planted", *SETTINGS)
    for line in zip(PLANTED, *ranks.values(), strict=True):
        table_row(*line)
    print("\nLeads that match no planted cause:", *others or ["none"], sep="\n")


def shuffled(folder, runs=20):
    """One run's clusters, with the context of each row given to another."""
    table, counts = (
        pd.read_csv(Path(folder) / "mill.csv", parse_dates=["timestamp"]).drop(columns="image"),
        [],
    )
    with tempfile.TemporaryDirectory() as out:
        bigclust.run(table, f"{out}/run", id="defect_id", indices="davies_bouldin")
        for seed in range(int(runs)):
            table[CONTEXT] = table[CONTEXT].sample(frac=1, random_state=seed).reset_index(drop=True)
            summary = bigclust.predict(f"{out}/run", table, f"{out}/shuffled", overwrite=True)
            assert summary.timeline, "the context was not looked at"
            counts.append(len(summary.causes))
    print(f"No lead in {counts.count(0)} of {len(counts)} runs: {counts}")


def chance(tables=100, seed=2000):
    """Each kind's rate differs from coil to coil by a log-normal factor, whose deviation is the scatter."""
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests/causes"))
    from planted import causes_of, strip, thinned

    def leads(frame, dropped):
        frame = frame.sort_values("seen").drop(columns=dropped)
        return causes_of(frame, time="seen", position=("along", "across"), by=("coil", "line", "camera"))

    def is_of(cause, column):
        """The coils of a burst or a step count for it."""
        return cause.cluster == 0 and (cause.column == column or (column, cause.column) == ("seen", "coil"))

    seeds, counts = range(int(seed), int(seed) + int(tables)), (2, 3, 4, 8)
    table_head("Coils", "Scatter", "Left out", *(f"{kinds} kinds" for kinds in counts))
    for coils, scatter, dropped in WITHOUT_CAUSE:
        frames = [strip(each, 800, coils, scatter) for each in seeds]
        found = [sum(bool(leads(f[f.kind < kinds], dropped)) for f in frames) for kinds in counts]
        table_row(coils, scatter, ", ".join(dropped), *found)
    frames = [strip(each, 1500, 60, 0.3) for each in seeds[:20]]
    table_head(f"Found in {len(frames)} tables", "Factor", "Left out", *(f"{n} kinds" for n in counts))
    for (name, (column, is_inside)), factor, dropped in product(WITH_CAUSE.items(), (4, 2), ([], ["coil"])):
        planted = [thinned(frame, 0, is_inside(frame), factor) for frame in frames]
        found = [[leads(f[f.kind < kinds], dropped) for f in planted] for kinds in counts]
        hits = [sum(any(is_of(cause, column) for cause in causes) for causes in each) for each in found]
        table_row(name, factor, ", ".join(dropped), *hits)


def cost(rows=10_000_000):
    """The default run on the demo's table, a week to each million rows, with and without the search."""
    from bigclust.api.demo import defect_table

    rows, parts = int(rows), CACHE / f"paper_{int(rows)}"
    if not (store := parts.with_suffix(".zarr")).exists():
        parts.mkdir(parents=True, exist_ok=True)
        for week, start in enumerate(range(0, rows, 1_000_000)):
            table = defect_table(min(1_000_000, rows - start), week).drop(columns=["kind", "defect"])
            table["time"] += pd.Timedelta(weeks=week)
            table.assign(reel=table["reel"] + f"-{week}").to_parquet(parts / f"{week:04}.parquet")
        bigclust.ingest_data(parts, store, position="along_m,across_mm")

    def timed(data):
        with tempfile.TemporaryDirectory() as out:
            start = time.perf_counter()
            leads = len(bigclust.run(data, out).causes)
            return time.perf_counter() - start, leads

    timed(defect_table(400_000).drop(columns="kind"))  # It loads the kernels.
    # The functions use threads, so the patch holds for all the work.
    with mock.patch("bigclust.causes.sample.SampleContext.names", lambda _: []):
        without, none = timed(store)
    seconds, leads = timed(store)
    assert leads > none == 0
    print(f"{without:.1f} s without, {seconds:.1f} s with {leads} leads: {seconds / without - 1:+.1%}")


def map_quality():
    """The share of each row's ten nearest on the map that have its class."""
    import umap

    from bigclust.neighbours.neighbour_map import MOST_ROWS, NeighbourMap

    def agreement(points, classes):
        return f"{np.mean(classes[KDTree(points).query(points, 11)[1][:, 1:]] == classes[:, None]):.3f}"

    table_head("Set", "This map", "UMAP")
    for name in ("neu_hist48", "steel_plates_zscore", "letter", "fashion_mnist_train", "wdbc", "ecoli"):
        data = np.load(PUBLIC / f"{name}.npz")
        rows = np.random.default_rng(0).permutation(len(data["labels"]))[:MOST_ROWS]
        values, classes = data["X"][rows].astype("f4"), data["labels"][rows]
        if name in ("neu_hist48", "wdbc"):
            values = (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-9)
        maps = NeighbourMap.fit(values).points, umap.UMAP(random_state=0).fit_transform(values)
        table_row(name, *(agreement(points, classes) for points in maps))


if __name__ == "__main__":
    {"mill": mill, "shuffled": shuffled, "chance": chance, "cost": cost, "map": map_quality}[sys.argv[1]](
        *sys.argv[2:]
    )
