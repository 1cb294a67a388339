"""How good the votes, the review rows and the unfamiliar flag are, and what they cost.

python benchmarks/triage.py accuracy|review|unfamiliar [SEEDS]
python benchmarks/triage.py cost [K [ROWS [truth]]]
"""

import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import zarr
from datasets import CACHE, PUBLIC, mixture
from timing import table_head, table_row

import bigclust

# The indices that choose k. The others, and drawing the page, change no figure of quality.
VOTERS = "silhouette,davies_bouldin,calinski_harabasz"
without_page = mock.patch("bigclust.report.page.render", lambda *_: "")


def labelled(name):
    data = np.load(PUBLIC / f"{name}.npz")
    return data["X"], data["labels"]


def exported(run):
    bigclust.export(run, run.with_suffix(".parquet"))
    return pd.read_parquet(run.with_suffix(".parquet"))


def mean_of(values):
    return f"{np.mean(values):.3f} ± {np.std(values, ddof=1) / len(values) ** 0.5:.3f}"


@without_page
def accuracy(scratch, seeds="20"):
    (values, classes), found = labelled("steel_plates"), []
    for seed in range(int(seeds)):
        summary = bigclust.run(
            PUBLIC / "raw/Faults.NNA", scratch / str(seed), truth="28:34", indices=VOTERS, seed=seed
        )
        held_out = summary["classification"]["held_out"]
        # As a check on the run's own figure, a fifth of the labels is kept from another run altogether.
        hidden = np.random.default_rng(seed).random(len(classes)) < 0.2
        out, truth = scratch / f"blind{seed}", np.where(hidden, np.nan, classes)
        bigclust.run(values, out, summary["k"], truth=truth, scale="standard", indices=VOTERS, seed=seed)
        blind = (exported(out)["predicted_class"] == classes.astype(str))[hidden].mean()
        found.append({"votes": held_out["accuracy"], "on hidden labels": blind, **held_out["yardsticks"]})
    frame = pd.DataFrame(found).drop(columns="rows")
    table_head(*frame)
    table_row(*(mean_of(frame[name]) for name in frame))


@without_page
def review(scratch, seeds="20"):
    """The accuracy on the rows that neither choice labels."""
    table_head("data", "review.csv", "100 random rows")
    for name, scale in (("steel_plates", "standard"), ("neu_hist48", "none")):
        (values, classes), found = labelled(name), []
        for seed in range(int(seeds)):
            out = scratch / f"{name}{seed}"
            bigclust.run(values, out, scale=scale, indices=VOTERS, seed=seed)
            chosen = pd.read_csv(out / "review.csv")["row"].to_numpy()
            random = np.random.default_rng(seed).choice(len(values), 100, replace=False)
            others = np.setdiff1d(np.arange(len(values)), [chosen, random])
            for number, rows in enumerate((chosen, random)):
                copy = shutil.copytree(out, f"{out}-{number}")
                bigclust.label(copy, pd.DataFrame({"row": rows, "label": classes[rows]}))
                found.append((exported(Path(copy))["predicted_class"] == classes.astype(str))[others].mean())
        table_row(name, mean_of(found[::2]), mean_of(found[1::2]))


@without_page
def unfamiliar(scratch, seeds="3"):
    """A quarter of the known classes' rows are held out. The forest's threshold is set on those very rows."""
    from sklearn.ensemble import IsolationForest

    (values, classes), found = labelled("neu_hist48"), []
    for seed, new in np.ndindex(int(seeds), 6):
        known = np.random.default_rng((seed, new)).permutation(np.flatnonzero(classes != new))
        held, seen = np.split(known, [len(known) // 4])
        bigclust.run(values[seen], out := scratch / f"{seed}-{new}", indices=VOTERS, seed=seed)
        bigclust.predict(out, values, predicted := scratch / f"{seed}-{new}-all")
        flags = exported(predicted)["unfamiliar"].to_numpy()
        oddness = -IsolationForest(random_state=seed).fit(values[seen]).score_samples(values)
        rate = flags[held].mean()
        forest = [(oddness[classes == new] > np.quantile(oddness[held], 1 - r)).mean() for r in (rate, 0.02)]
        found.append((new, rate, flags[classes == new].mean(), *forest))
    frame = pd.DataFrame(
        found, columns=["left out", "known flagged", "new flagged", "forest, same rate", "forest at 2%"]
    )
    table_head(*frame)
    for name, line in [*frame.groupby("left out").mean().iterrows(), ("mean", frame.mean().iloc[1:])]:
        table_row(name, *(f"{share:.1%}" for share in line))
    print(f"The most known rows flagged in one run: {frame['known flagged'].max():.1%}")


def cost(scratch, k="2:20", rows="10000000", truth=None):
    """One run. Triage is the time in its stages, less a read that only writes the rows."""
    from bigclust.runs.evidence import Evidence

    from bigclust.api import run
    from bigclust.runs import rows_store

    rows, spent = int(rows), Counter()
    if not (path := CACHE / f"mixture_{rows}_x_32.zarr").exists():
        array = zarr.create_array(
            scratch / "x", shape=(rows, 32), chunks=(100_000, 32), dtype="f4", compressors=None
        )
        for part, start in enumerate(range(0, rows, 500_000)):
            array[start : start + 500_000] = mixture(min(500_000, rows - start), 32, part=part)
        CACHE.mkdir(exist_ok=True)
        shutil.move(scratch / "x", path)

    def clocked(name, function):
        def call(*arguments):
            start = time.perf_counter()
            result = function(*arguments)
            spent[name] += time.perf_counter() - start
            return result

        return call

    def both(group, rows, dataset, survey, *more):
        plain = rows_store.write_clusters(
            zarr.create_group(scratch / "plain", overwrite=True), rows, dataset, survey.labelling
        )
        before = rows.reads
        clocked("plain writing", rows.reduce)("writing rows", [plain])
        rows.reads = before
        return surveying(group, rows, dataset, survey, *more)

    surveying = clocked("write_and_survey", run.write_and_survey)
    stages = {name: clocked(name, getattr(run, name)) for name in ("divide", "conclude")}
    classes = truth and np.where(np.arange(rows) % 100, np.nan, np.arange(rows) % 7).astype("f4")
    bigclust.run(mixture(30_000, 32), scratch / "warm", [2, 3], exact=False)
    with (
        mock.patch.multiple(run, write_and_survey=both, **stages),
        mock.patch.object(run.Voting, "truth", clocked("listing", run.Voting.truth)),
        mock.patch.object(Evidence, "save", clocked("save", Evidence.save)),
    ):
        summary = clocked("run", lambda: bigclust.run(path, scratch / "out", k, truth=classes))()
    whole, plain = spent.pop("run"), spent.pop("plain writing")
    without = whole - spent.total()
    table_head("k", "passes", "without triage", "added", *spent)
    added = spent.total() - plain
    table_row(
        summary["k"],
        summary["passes"],
        f"{without:.1f} s",
        f"{added:.1f} s ({added / without:.0%})",
        *(f"{s:.2f} s" for s in spent.values()),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        {f.__name__: f for f in (accuracy, review, unfamiliar, cost)}[sys.argv[1]](
            Path(folder), *sys.argv[2:]
        )
