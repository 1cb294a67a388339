"""The commands of a week's work, which must write the same bytes wherever they run."""

import hashlib
import json

import numpy as np
import pandas as pd
from folders import digest
from PIL import Image

from bigclust.data.feature_store import FeatureStore
from bigclust.runs.folder.manifest import digest_of

KINDS = np.array(["pit", "scale", "scratch", "stain"])


def write_inputs(folder):
    """Defects of several blocks, whose scratches come from one coil; a night's more; labels; and images."""
    random = np.random.default_rng(0)
    centres = random.normal(0, 6, (4, 8))
    for name, count in (("week", 120_000), ("night", 60_000)):
        kinds, coils = random.integers(4, size=count), random.integers(30, size=count)
        kinds[coils == 7] = 2
        table = pd.DataFrame(centres[kinds] + random.normal(size=(count, 8)), columns=[*"abcdefgh"])
        table["defect"], table["coil"] = [f"{name}-{row}" for row in range(count)], [f"C{c}" for c in coils]
        table["seen"] = pd.Timestamp("2026-01-05") + pd.to_timedelta(np.arange(count), "s")
        table.to_parquet(folder / f"{name}.parquet")
        if name == "week":
            table[["defect"]].assign(label=KINDS[kinds])[:80].to_csv(folder / "labels.csv", index=False)
    (folder / "crops").mkdir()
    for number in range(150):
        Image.fromarray(random.integers(256, size=(24, 24), dtype="u1")).save(folder / f"crops/{number}.png")


def commands(inputs, out, where=()):
    """`where` are the options that name a cluster. `label` has none."""
    run = out / "run"
    yield (
        "run",
        inputs / "week.parquet",
        "--id",
        "defect",
        "--by",
        "coil",
        "--time",
        "seen",
        "-o",
        run,
        *where,
    )
    yield "cut", run, "-k", 3, "-o", out / "cut", *where
    yield "label", run, inputs / "labels.csv"
    yield "predict", run, inputs / "night.parquet", "-o", out / "night", *where
    yield "export", out / "night", "-o", f"{out}/rows/", *where
    yield "export", run, "--where", "confidence > 0.5", "--count-by", "coil", "-o", f"{out}/counts/", *where
    yield "run", inputs / "night.parquet", "--from", run, "-o", out / "refit", *where
    yield "run", run, "--where", "cluster < 2", "-o", out / "part", *where
    for name in ("week", "night", "night"):
        yield (
            "ingest",
            inputs / f"{name}.parquet",
            "--id",
            "defect",
            "-o",
            out / "all.zarr",
            "--append",
            *where,
        )
    yield "ingest", inputs / "crops", "-o", out / "crops.zarr", *where
    yield "run", inputs / "crops", "-o", out / "crops", *where
    yield "compare", run, "--queries", 50, "--trials", 5, "-o", out / "compared", *where
    yield "search", run, "--like", "week-7", "--unlike", "week-8", "--json", *where


def results(out, printed):
    """Without the files that hold a folder's path or the time of a label. `printed` is the last command's."""
    summary = json.loads((out / "run/summary.json").read_text())
    rows = pd.read_parquet(out / "rows")
    assert len(rows) == 60_000
    assert set(KINDS) <= set(rows["predicted_class"])
    assert "C7" in json.dumps(summary["causes"])
    assert FeatureStore.open(out / "all.zarr").rows == 180_000
    names = [f"{name}/rows.zarr" for name in ("run", "night", "refit", "part", "crops")]
    stores = {name: digest_of(str(out / name)) for name in (*names, "crops.zarr", "all.zarr", "counts")}
    return (
        stores,
        summary["causes"],
        json.loads(printed)["results"],
        json.loads((out / "compared/summary.json").read_text())["groups"],
        digest(out / "cut")[0],
        hashlib.sha256(rows.to_csv().encode()).hexdigest(),
    )
