"""How good the classes, the review lists and the new groups are.

python benchmarks/triage.py few [SEEDS [SET...]]   accuracy and calibration from few labels, beside peers
python benchmarks/triage.py all [SEEDS [SET...]]   the same from all labels, held out
python benchmarks/triage.py rare MILL [SEEDS]      a rare serious kind with three labels
python benchmarks/triage.py new MILL [NIGHTS]      a new kind, and false alarms on ordinary nights

MILL is a folder with the generated mill tables, which BIGCLUST_MILL also names for the set "mill".
WITHOUT_PEERS=1 leaves the peers out of `few`.
"""

import os
import sys
import tempfile
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from datasets import CACHE, PUBLIC
from sklearn.datasets import load_digits
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC
from timing import table_head, table_row

import bigclust
from bigclust.classes.decisions import names_of
from bigclust.classes.labels import Act
from bigclust.runs.classification.review_lists import ReviewLists
from bigclust.runs.finished_run import FinishedRun
from bigclust.runs.labels.append import append_acts

TUNED_ON = ("neu", "steel_plates", "mill", "fashion_mnist_train", "letter")
OTHERS = ("neu_hist48", "digits", "wdbc", "ecoli")
MOST_ROWS = 5000
QUICK = {"indices": "davies_bouldin"}  # The other indices, and drawing the page, change no figure of quality.
without_page = mock.patch("bigclust.report.page.render", lambda *_: "")


def labelled(name, seed):
    """What `run` takes, and each row's class."""
    if name == "neu":
        if not (store := CACHE / "neu.zarr").exists():
            bigclust.ingest_data(PUBLIC / "raw/neu_images.zip", store)
        import zarr

        ids = pd.Series(zarr.open_array(store / "id", mode="r")[:].astype(object))
        return store, ids.str.extract(r"([^/]*)_\d+\.jpg")[0].to_numpy(str)
    if name == "mill":
        mill = Path(os.environ["BIGCLUST_MILL"])
        values = pd.read_csv(mill / "mill.csv").loc[:, "length_mm":"df_bf_ratio"].to_numpy()
        classes = pd.read_parquet(mill / "truth.parquet").kind[: len(values)].to_numpy()
    elif name == "digits":
        values, classes = load_digits(return_X_y=True)
    else:
        values, classes = (np.load(PUBLIC / f"{name}.npz")[key] for key in ("X", "labels"))
    rows = np.sort(np.random.default_rng(seed).permutation(len(classes))[:MOST_ROWS])
    values, classes = values[rows].astype(float), np.char.add("class ", classes[rows].astype(str))
    is_picture = name in ("digits", "fashion_mnist_train")
    return values if is_picture else pd.DataFrame(values).add_prefix("feature "), classes


def calibration_error(confidence, right):
    """Over ten bins of equal width. Unknown rows state no confidence, and are left out."""
    confidence, right = confidence[~np.isnan(confidence)], right[~np.isnan(confidence)]
    bins = np.minimum(confidence * 10, 9).astype(int)
    return np.abs(np.bincount(bins, confidence - right)).sum() / len(right)


def margin_sampling(peer, values, classes, seed):
    """The accuracy after 20 random labels, and 80 more by the smallest margin, 10 a round."""
    rows = np.random.default_rng(seed).permutation(len(classes))[:20]
    while True:
        chances = peer.fit(values[rows], classes[rows]).predict_proba(values)
        if len(rows) == 100:
            predicted = peer.classes_[chances.argmax(axis=1)]
            predicted[rows] = classes[rows]
            return (predicted == classes).mean()
        margins = np.diff(np.sort(chances)[:, -2:])[:, 0]
        margins[rows] = np.inf
        rows = np.append(rows, np.argsort(margins, kind="stable")[:10])


def report(title, found):
    means = pd.DataFrame(found).groupby("set", sort=False).mean()
    for name, sets in {"mean of the first five": TUNED_ON, "mean of the others": OTHERS}.items():
        if set(sets) <= set(means.index):
            means.loc[name] = means.loc[list(sets)].mean()
    table_head(title, *means)
    for name, line in means.iterrows():
        table_row(name, *(f"{value:.3f}" for value in line))


@without_page
def few(scratch, seeds="3", *sets):
    """20 labels from the review list and then 10 a round. `unknown` counts as wrong."""
    found = []
    for name in sets or TUNED_ON + OTHERS:
        for seed in range(int(seeds)):
            data, classes = labelled(name, seed)
            bigclust.run(data, out := scratch / f"{name}{seed}", seed=seed, **QUICK)
            run, line = FinishedRun.open(out), {"set": name}
            for total in range(20, 101, 10):
                rows = ReviewLists(run).of("teach", total - len(run.labels.of_rows)).rows
                run = append_acts(run, [Act.label_rows(rows, classes[rows].tolist())], "benchmark")
                run = run.with_acts(run.acts)
                if total in (20, 50, 100):
                    decided = run.decide(slice(None))
                    right = names_of(decided.classes, run.classes) == classes
                    line[f"{total} labels"] = right.mean()
                    if total == 50:
                        guessed = decided.labels < 0
                        line["calibration error at 50"] = calibration_error(
                            decided.confidence[guessed], right[guessed]
                        )
                        line["unknown at 50"] = (decided.classes < 0).mean()
            if not os.environ.get("WITHOUT_PEERS"):
                values = run.sketch.kept.coordinates * run.sketch.embedding.unit
                values = values / values.std(axis=0).mean()
                peers = {
                    "logistic, 100": LogisticRegression(max_iter=300),
                    "extra trees, 100": ExtraTreesClassifier(random_state=seed),
                }
                line |= {title: margin_sampling(peer, values, classes, seed) for title, peer in peers.items()}
            found.append(line)
    report("Accuracy", found)


@without_page
def all_labels(scratch, seeds="5", *sets):
    """Each seed hides another fifth of the labels from the run. The peers get the run's scaled features."""
    found = []
    for name in sets or TUNED_ON:
        data, classes = labelled(name, 0)
        folds, confidences, rights = np.random.default_rng(0).permutation(len(classes)) % 5, [], []
        for seed in range(int(seeds)):
            hidden, out = folds == seed % 5, scratch / f"{name}{seed}"
            summary = bigclust.run(data, out, truth=np.where(hidden, "", classes), seed=seed, **QUICK)
            run = FinishedRun.open(out)
            decided, values = run.decide(np.flatnonzero(hidden)), run.sketch.kept.coordinates
            right = names_of(decided.classes, run.classes) == classes[hidden]
            line = {
                "set": name,
                "bigclust": right.mean(),
                "its own estimate": summary.classification.held_out.accuracy,
            }
            confidences.append(decided.confidence)
            rights.append(right)
            for title, peer in {"SVM": SVC(), "extra trees": ExtraTreesClassifier(random_state=seed)}.items():
                line[title] = peer.fit(values[~hidden], classes[~hidden]).score(
                    values[hidden], classes[hidden]
                )
            found.append(line)
        # Over all the hidden rows together: on a few hundred, chance alone gives an error of about 0.04.
        found[-1]["calibration error"] = calibration_error(
            np.concatenate(confidences), np.concatenate(rights)
        )
    report("Held-out accuracy", found)


def kinds_of(mill, table):
    return (
        pd.read_parquet(Path(mill, "truth.parquet")).set_index("defect_id").kind[table.defect_id].to_numpy()
    )


def exported(run):
    columns = FinishedRun.open(run).columns
    return columns.read(0, columns.n_rows).to_pandas()


def mill_run(mill, out, seed=0):
    roles = {"id": "defect_id", "truth": "operator_label", "serious": "lamination,hole"}
    return bigclust.run(Path(mill, "weeks123.csv"), out, seed=seed, **roles, **QUICK)


@without_page
def rare(scratch, mill, seeds="10"):
    table_head(
        "Seed",
        "Recall of lamination",
        "Precision",
        "Accuracy",
        "Calibration error",
        "Suspects that are wrong",
    )
    for seed in range(int(seeds)):
        suspects = mill_run(mill, scratch / str(seed), seed).classification.suspects
        table = exported(scratch / str(seed))
        kinds = kinds_of(mill, table)
        found, real, right = (
            table.predicted_class == "lamination",
            kinds == "lamination",
            table.predicted_class == kinds,
        )
        figures = (
            found[real].mean(),
            real[found].mean(),
            right.mean(),
            calibration_error(table.confidence, right),
        )
        caught = f"{sum(kinds[each.row] != each.label for each in suspects)} of {len(suspects)}"
        table_row(
            seed,
            *(f"{each:.3f}" for each in figures),
            f"{caught}; {(table.label.notna() & ~right).sum()} in all",
        )


@without_page
def new(scratch, mill, nights="20"):
    """An ordinary night is a twentieth of the later rows, without the new kind."""
    mill_run(mill, scratch / "run")
    summary = bigclust.predict(scratch / "run", Path(mill, "week4.csv"), scratch / "week4")
    table = exported(scratch / "week4")
    real, found = kinds_of(mill, table) == "zinc_splash", table.new_group == 0
    print(f"Groups: {[group.size for group in summary.new_groups]}.")
    print(f"F1 of the first against zinc_splash: {2 * (real & found).sum() / (real.sum() + found.sum()):.3f}")
    later = pd.concat(
        map(pd.read_csv, [Path(mill, "week4.csv"), *sorted(Path(mill, "nights").glob("*.csv"))])
    )
    ordinary, alarms = later[kinds_of(mill, later) != "zinc_splash"], 0
    for night, rows in enumerate(np.array_split(np.arange(len(ordinary)), int(nights))):
        alarms += bool(
            bigclust.predict(scratch / "run", ordinary.iloc[rows], scratch / str(night)).new_groups
        )
    print(f"Ordinary nights of {len(rows):,} rows with a new group: {alarms} of {nights}")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The number of unique classes")  # of the peers, with 20 labels
    with tempfile.TemporaryDirectory() as folder:
        commands = {"few": few, "all": all_labels, "rare": rare, "new": new}
        commands[sys.argv[1]](Path(folder), *sys.argv[2:])
