"""Each command that writes, what it finds at its output, and what a user then reads there."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from zipfile import ZipFile

import duckdb
import numpy as np
import pandas as pd
from PIL import Image

import bigclust
from bigclust.data.feature_store import FeatureStore
from bigclust.runs.finished_run import FinishedRun
from bigclust.runs.folder.manifest import read_summary

# How many moments and sizes of each kind are tried. A thorough search takes 30 or more.
TRIALS = int(os.environ.get("BIGCLUST_TRIALS", "2"))
KINDS = np.array(["pit", "scale", "scratch", "stain"])


def write_inputs(folder):
    random = np.random.default_rng(0)
    centres = random.normal(0, 6, (4, 5))
    for name, count in (("week", 600), ("night", 400)):
        kinds, coils = random.integers(4, size=count), random.integers(10, size=count)
        kinds[coils == 7] = 2
        table = pd.DataFrame(centres[kinds] + random.normal(size=(count, 5)), columns=[*"abcde"])
        table["defect"], table["coil"] = [f"{name}-{row}" for row in range(count)], [f"C{c}" for c in coils]
        table["seen"] = pd.Timestamp("2026-01-05") + pd.to_timedelta(np.arange(count), "min")
        table.to_csv(folder / f"{name}.csv", index=False)
        labels = table[["defect"]].assign(label=KINDS[kinds])
        if name == "week":
            labels[:20].to_csv(folder / "labels.csv", index=False)
            labels[20:40].to_csv(folder / "more-labels.csv", index=False)
            labels.to_csv(folder / "truth.csv", index=False)
        (folder / f"{name}-crops").mkdir()
        for number in range(6):
            pixels = random.integers(256, size=(24, 24), dtype="u1")
            Image.fromarray(pixels).save(folder / f"{name}-crops/{name}-{number}.png")


# What was stored on earlier days, beside the inputs.
EARLIER = [
    "run week.csv --id defect --by coil -o run",
    "label run labels.csv --serious scratch",
    "predict run night.csv -o night",
    "ingest week.csv --id defect -o table.zarr",
    "ingest week-crops -o images.zarr",
    "export run -o rows.csv",
    "export run -o rows/",
    "export night -o mill.sqlite --table defects --append",
    "export night -o mill.duckdb --table defects --append",
]


def _folder(path):
    acts = [(act.kind, act.rows, act.labels) for act in FinishedRun.open(path).acts]
    summary = read_summary(path)
    results = {key: summary.get(key) for key in ("clusters", "causes", "classification", "new_groups")}
    lists = {file.name: file.read_text() for file in path.glob("*.csv")}
    assert (path / "report.html").read_text().rstrip().endswith("</html>")
    return acts, bigclust.export(path).to_csv(), json.dumps(results), lists


def _store(path):
    store = FeatureStore.open(path)
    return [str(array[: store.rows].tolist()) for array in (store.features, store.ids, *store.kept.values())]


def _parquet_folder(path):
    return pd.read_parquet(path).to_csv() if (path / "_SUCCESS").exists() else None


def _table(path):
    """From a copy, since a database's own driver mends a file as it opens it."""
    shutil.rmtree(copy := path.parent.with_name("copy"), ignore_errors=True)
    shutil.copytree(path.parent, copy)
    with closing({".sqlite": sqlite3, ".duckdb": duckdb}[path.suffix].connect(copy / path.name)) as database:
        if not database.execute("SELECT * FROM sqlite_master").fetchall():
            return None
        return database.execute("SELECT * FROM defects ORDER BY defect").fetchall()


def _file(path):
    return path.read_bytes()


@dataclass(frozen=True)
class Scenario:
    words: str  # from the folder of the inputs
    reader: object = None
    out: str = "out"
    earlier: str | None = None  # what is at the output beforehand

    def command(self, disk):
        return [word.replace("OUT", str(disk / self.out)) for word in self.words.split()]

    def reset(self, inputs, disk):
        shutil.rmtree(disk, ignore_errors=True)
        (disk / "tmp").mkdir(parents=True)
        (disk / "tmp/of-another-program").write_text("A disk is never empty.")
        if self.earlier:
            earlier = inputs / self.earlier
            (shutil.copytree if earlier.is_dir() else shutil.copy2)(earlier, disk / self.out)

    def read(self, disk):
        """None if there is nothing, or nothing that passes for a result."""
        try:
            return self.reader(disk / self.out) if (disk / self.out).exists() else None
        except bigclust.InputError:
            return None


_APPEND = "export run -o OUT --table defects --append"
SCENARIOS = {
    "ingest": Scenario("ingest week.csv --id defect -o OUT", _store),
    "ingest-append": Scenario("ingest night.csv -o OUT --append", _store, earlier="table.zarr"),
    "images": Scenario("ingest week-crops -o OUT", _store),
    "images-append": Scenario("ingest night-crops -o OUT --append", _store, earlier="images.zarr"),
    "run": Scenario("run week.csv --id defect --by coil -o OUT", _folder),
    "run-overwrite": Scenario("run week.csv --id defect --seed 1 -o OUT --overwrite", _folder, earlier="run"),
    "cut": Scenario("cut run -k 3 -o OUT", _folder),
    "label": Scenario("label OUT more-labels.csv", _folder, earlier="run"),
    "predict": Scenario("predict run night.csv -o OUT", _folder),
    "csv": Scenario("export night -o OUT --overwrite", _file, "rows.csv", "rows.csv"),
    "parquet": Scenario("export night -o OUT", _file, "rows.parquet"),
    "xlsx": Scenario(
        "export night -o OUT", lambda path: ZipFile(path).read("xl/worksheets/sheet1.xml"), "rows.xlsx"
    ),
    "parquet-folder": Scenario("export night -o OUT/ --overwrite", _parquet_folder, earlier="rows"),
    "sqlite": Scenario(_APPEND, _table, "mill.sqlite"),
    "sqlite-append": Scenario(_APPEND, _table, "mill.sqlite", "mill.sqlite"),
    "duckdb": Scenario(_APPEND, _table, "mill.duckdb"),
    "duckdb-append": Scenario(_APPEND, _table, "mill.duckdb", "mill.duckdb"),
    "search": Scenario("search week.csv --id defect --like week-3"),
    "compare": Scenario("compare week.csv --id defect --truth truth.csv --trials 5 -o OUT", read_summary),
}


def spread(end, count=TRIALS):
    """Whole numbers below `end`, one drawn from each of `count` equal stretches."""
    draws = np.random.default_rng(0).random(count)
    return sorted({int((stretch + draw) * end / count) for stretch, draw in enumerate(draws)})
