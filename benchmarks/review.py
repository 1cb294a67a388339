"""The review app, through its server: how soon it answers, and how few acts an expert needs.

python benchmarks/review.py speed [ROWS [TIMES_REPEATED]]
python benchmarks/review.py expert [ENCODER|descriptors [SEEDS]]

Runs are built once, under benchmarks/data/review, and their labels are dropped after each use.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet
import zarr
from datasets import CACHE, PUBLIC, mixture
from PIL import Image
from timing import table_head, table_row

import bigclust
from bigclust.runs.finished_run import FinishedRun
from bigclust.runs.folder.update import Folder

RUNS = CACHE.resolve() / "review"  # The runs hold the paths of their pictures.
PART_ROWS, COLUMNS, KINDS, PICTURES = 500_000, 32, 24, 64
CONNECTIONS = 6  # that a browser opens to one server
MOST_ACTS, TARGET = 40, 0.98
PURE = 0.9  # A cluster is named whole if this share of the pictures that the expert sees is of one class.


class Client:
    def __init__(self, address, process):
        self.address, self.process = address, process
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def get(self, path, body=None):
        with self._opener.open(self.address + path, body) as response:
            return response.read()

    def ask(self, endpoint, **request):
        return json.loads(self.get(f"api/{endpoint}", json.dumps(request).encode()))

    def pictures(self, rows):
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            list(pool.map(self.get, [f"pictures/{row}/small" for row in rows]))

    def wait_until_learnt(self):
        while (state := self.ask("state"))["n_learnt"] != state["n_acts"]:
            if state["problem"]:
                raise RuntimeError(state["problem"])
            time.sleep(0.1)


@contextmanager
def copy_of(run):
    """Hard links do, since bigclust replaces files and never writes into one."""
    with tempfile.TemporaryDirectory(dir=RUNS) as scratch:
        yield shutil.copytree(
            run, Path(scratch, "run"), copy_function=lambda old, new: Path(new).hardlink_to(old)
        )


@contextmanager
def reviewing(run):
    command = [sys.executable, "-m", "bigclust", "review", run, "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Client(process.stdout.readline().split()[-1], psutil.Process(process.pid))
        finally:
            process.kill()


def large_run(rows, columns):
    """Of a table with an id, a time, a coil and a picture for each row."""
    out, data = RUNS / f"{rows}x{columns}", RUNS / f"{rows}x{columns}-data"
    if (out / "summary.json").exists():
        return out
    data.mkdir(parents=True, exist_ok=True)
    random, files = np.random.default_rng(0), [str(RUNS / f"{number}.jpg") for number in range(PICTURES)]
    for file in files:
        Image.fromarray(random.integers(90, 160, (200, 200), "u1")).save(file)
    for part, start in enumerate(range(0, rows, PART_ROWS)):
        numbers = np.arange(start, min(rows, start + PART_ROWS))
        values = mixture(len(numbers), columns, KINDS, part=part).astype("f4")
        table = {
            "id": np.char.add("D", numbers.astype(str)),
            "time": np.datetime64("2026-01-01", "s") + numbers,
            "coil": np.char.add("C", (numbers // 5000).astype(str)),
            "image": pa.array(files).take(numbers % PICTURES),
            **{f"x{at}": column for at, column in enumerate(values.T)},
        }
        pyarrow.parquet.write_table(pa.table(table), data / f"{part:04}.parquet")
    bigclust.run(
        str(data / "*.parquet"), out, KINDS, id="id", image="image", indices="davies_bouldin", overwrite=True
    )
    shutil.rmtree(data)
    return out


def lengthen(run, times):
    """Repeat a run's rows by linking its chunks again, which takes no disk and no more page cache."""
    store = zarr.open_group(run / "rows.zarr", mode="r+")
    rows, tallest = store["cluster"].shape[0], max(array.chunks[0] for array in store.array_values())
    for name, array in store.arrays():
        height, rest = array.chunks[0], "/0" * (array.ndim - 1)
        whole = rows // tallest * tallest // height
        for chunk in range(whole, -(-rows * times // height)):
            link = run / f"rows.zarr/{name}/c/{chunk}{rest}"
            link.parent.mkdir(exist_ok=True)
            link.unlink(missing_ok=True)
            link.hardlink_to(run / f"rows.zarr/{name}/c/{chunk % whole}{rest}")
        array.resize((rows * times, *array.shape[1:]))
    summary = replace(FinishedRun.open(run).summary, rows=rows * times)
    with Folder(run).locked() as folder:
        folder.reopen([])
        folder.revise(summary, {})


def speed(rows="10000000", repeated="1"):
    run = large_run(int(rows), COLUMNS)
    with copy_of(run) as copy, reviewing(copy) as client:
        _use(client, lambda _, work: work())  # Numba compiles, and the files come into memory.
    times = {}

    def timed(name, work):
        start, result = time.perf_counter(), work()
        times.setdefault(name, []).append(time.perf_counter() - start)
        return result

    with copy_of(run) as copy:
        if int(repeated) > 1:
            lengthen(copy, int(repeated))
        start = time.perf_counter()
        with reviewing(copy) as client:
            client.get(""), client.ask("about"), client.ask("state")
            client.pictures(
                [row for group in client.ask("groups")["groups"][:6] for row in group["pictures"]]
            )
            times["first screen, with its pictures"] = [time.perf_counter() - start]
            _use(client, timed)
            peak = Path(f"/proc/{client.process.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    table_head(f"{int(rows) * int(repeated):,} rows by {COLUMNS}", "median, ms", "slowest, ms")
    for name, own in times.items():
        table_row(name, f"{1000 * np.median(own):,.0f}", f"{1000 * max(own):,.0f}")
    print(f"\nPeak memory of the server: {int(peak) / 1024:,.0f} MB")


def _use(client, timed):
    """As an expert would, with no pause for the classifier to catch up."""

    def search(liked):
        started = client.ask("search", liked=liked)
        while (rows := client.ask("progress", **started)["rows"]) is None:
            pass
        return client.ask("cards", rows=rows[:60])["cards"]

    def label(name, cards, class_):
        rows = [card["row"] for card in cards]
        timed(name, lambda: client.ask("act", kind="label", rows=rows, labels=[class_] * len(rows)))

    for family in range(5):
        group, name = {"family": family}, f"class {family}"
        cards = timed("a page of a cluster", lambda: client.ask("grid", filter={"group": group}))["cards"]
        timed("60 pictures of it", lambda: client.pictures([card["row"] for card in cards[:60]]))
        timed("name a cluster", lambda: client.ask("act", kind="name", groups=[group], name=name))
        label("label 120 rows", cards, name)
        request = {"filter": {"group": group}, "cursor": {"stretch": 1 + family % 2}}
        beyond = timed("a page beyond the sample", lambda: client.ask("grid", **request))["cards"]
        timed("60 pictures of that", lambda: client.pictures([card["row"] for card in beyond[:60]]))
        label("label one row of that", beyond[:1], name)
        timed("one defect in detail", lambda: client.ask("detail", number=beyond[1]["row"]))
        timed("a page of a class", lambda: client.ask("grid", filter={"class": name}))
        hits = timed("more like these 8", lambda: search([card["row"] for card in cards[:8]]))
        label("label 60 of its hits", hits, name)
        timed("a queue", lambda: client.ask("queue", purpose="teach"))
    timed("the map", lambda: client.ask("map"))
    client.wait_until_learnt()


class Expert:
    """Knows the class of each picture that the page shows, and nothing of the others.

    First they name the clusters or, where the strip is mixed, their four parts. Then they take the page of
    the most doubtful rows: they correct the wrong ones, one act for each class, and confirm the rest in one
    more. They stop at a page that has no mistake.
    """

    def __init__(self, client, classes):
        self.client, self.classes, self.seen = client, classes, set()

    def acts(self):
        groups = []
        while len(groups) < (page := self.client.ask("groups", offset=len(groups)))["total"]:
            groups += page["groups"]
        for group in groups:
            parts = [group]
            if self._commonest(group)[1] < PURE and group["can_split"]:
                parts = self.client.ask("groups", of={"family": group["key"]["family"], "parts": 4})["groups"]
            named = {}
            for part in parts:
                named.setdefault(self._commonest(part)[0], []).append(part["key"])
            for name, keys in named.items():
                yield {"kind": "name", "groups": keys, "name": name}
        while corrections := self._corrections():
            for rows in corrections:
                yield {"kind": "label", "rows": rows, "labels": self.classes[rows].tolist()}

    def _commonest(self, group):
        self.seen.update(group["pictures"])
        ((name, count),) = Counter(self.classes[row] for row in group["pictures"]).most_common(1)
        return name, count / len(group["pictures"])

    def _corrections(self):
        wrong, right = {}, []
        for card in self.client.ask("queue", purpose="doubt")["cards"]:
            self.seen.add(row := card["row"])
            if card["decision"]["class"] != self.classes[row]:
                wrong.setdefault(self.classes[row], []).append(row)
            else:
                right.append(row)
        return [rows for rows in (*wrong.values(), right) if rows] if wrong else []


def expert(encoder="resnet18", seeds="3"):
    store = RUNS / f"neu-{encoder}.zarr"
    if not store.exists():
        bigclust.ingest_data(
            PUBLIC / "raw/neu_images.zip", store, encoder=None if encoder == "descriptors" else encoder
        )
    table_head("seed", "clusters", "changes to 98%", "pictures seen by then", "in all", "right at the end")
    for seed in range(int(seeds)):
        with tempfile.TemporaryDirectory(dir=RUNS) as scratch:
            summary = bigclust.run(store, run := Path(scratch, "run"), seed=seed)
            classes = bigclust.export(run)["path"].str.extract(r"([^/]+)_\d+\.jpg$")[0].to_numpy()
            with reviewing(run) as client:
                player, reached, count = Expert(client, classes), None, 0
                for request in player.acts():
                    if count + len(request.get("groups", [0])) > MOST_ACTS:
                        break
                    count += len(client.ask("act", **request)["numbers"])  # Each named part counts.
                    client.wait_until_learnt()
                    right = (bigclust.export(run)["predicted_class"] == classes).mean()
                    reached = reached or (right >= TARGET and (count, len(player.seen)))
            table_row(seed, summary.k, *(reached or ("not reached", "-")), count, f"{right:.1%}")


if __name__ == "__main__":
    RUNS.mkdir(parents=True, exist_ok=True)
    {"speed": speed, "expert": expert}[sys.argv[1]](*sys.argv[2:])
