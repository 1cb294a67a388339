"""Votes, labels, predictions and refits, through whole runs."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from oracles import blobs

import bigclust

QUICK = {"indices": "davies_bouldin"}
NAMES = np.array(["scratch", "=pit", "<b>dent</b>", "crack"])


def defects(count=100, seed=0):
    values, classes = blobs(count, seed + 1)
    ids = [f"{10**17 + 7 * n}" for n in range(len(values))]
    coils = np.where(classes == 3, "C9", np.char.add("C", (np.arange(len(values)) % 8).astype(str)))
    return pd.DataFrame(
        {"defect": ids, "x": values[:, 0], "y": values[:, 1], "coil": coils, "kind": NAMES[classes]}
    )


FRAME = defects()
KIND = FRAME.set_index("defect")["kind"]


def exported(run):
    bigclust.export(run, run.with_suffix(".parquet"), overwrite=True)
    return pd.read_parquet(run.with_suffix(".parquet"))


def unlabelled_run(out, k=4, **more):
    return bigclust.run(FRAME.drop(columns="kind"), out, k, id="defect", by="coil", **QUICK, **more)


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    unlabelled_run(out := tmp_path_factory.mktemp("runs") / "out")
    return out


@pytest.fixture
def out(original, tmp_path):
    return shutil.copytree(original, tmp_path / "out")


def filled_in(path):
    review = pd.read_csv(path, dtype=str)
    return review.assign(label=KIND[review["defect"]].values)


def test_few_labels_classify_every_row_within_coarse_clusters(tmp_path, small_blocks):
    frame = FRAME.assign(kind=FRAME["kind"].where(FRAME.index % 10 == 0))
    frame.loc[1, "x"] = np.nan
    summary = bigclust.run(
        frame, tmp_path / "out", 2, id="defect", truth="kind", by="coil", serious="Crack", **QUICK
    )
    rows, results = exported(tmp_path / "out"), summary["classification"]
    assert list(rows) == [
        "defect",
        "cluster",
        "distance",
        "label",
        "predicted_class",
        "confidence",
        "seriousness",
        "novelty",
        "unfamiliar",
        "coil",
    ]
    assert rows["predicted_class"].tolist() == FRAME["kind"].mask(FRAME.index == 1, "unknown").tolist()
    assert (results["labels"], results["held_out"]["accuracy"], results["never_predicted"]) == (40, 1, [])
    assert ((rows["seriousness"] > 0.5) == (FRAME["kind"] == "crack")).drop(1).all()
    for profile, line in zip(summary["profiles"], summary["clusters"], strict=True):
        own = rows[rows["cluster"] == profile["cluster"]].sort_values("distance")
        assert [each["id"] for each in profile["examples"]["typical"]] == own["defect"][:3].tolist()
        assert [each["id"] for each in profile["examples"]["distant"]] == own["defect"][:-4:-1].tolist()
        assert line["seriousness"] == pytest.approx(own["seriousness"].mean())
    assert ("crack", ["C9"]) in [(cause.get("class"), cause["values"]) for cause in summary["causes"]]
    with pytest.raises(bigclust.InputError, match="no row has the class 'crak'"):
        bigclust.run(frame, tmp_path / "typo", 2, truth="kind", serious="crak")


def test_labels_come_under_the_ids_own_name_even_if_the_review_file_uses_it_too(tmp_path):
    bigclust.run(FRAME.rename(columns={"defect": "image"}), tmp_path, 4, id="image", **QUICK)
    labels = pd.DataFrame({"image": FRAME["defect"][:2], "label": "pit"})
    assert bigclust.label(tmp_path, labels)["labelling"]["added"] == 2
    with pytest.raises(bigclust.InputError, match="no labels in"):
        bigclust.label(tmp_path, tmp_path / "summary.json")


def test_indices_that_later_labels_do_not_reach_say_so(tmp_path):
    frame = FRAME.assign(kind=FRAME["kind"].where(FRAME.index % 10 == 0))
    before = bigclust.run(frame, tmp_path, 4, id="defect", truth="kind", indices="majority_vote,dunn")
    after = bigclust.label(tmp_path, pd.DataFrame({"defect": FRAME["defect"][1:3], "label": "new"}))
    assert after["indices"]["dunn"] == before["indices"]["dunn"]
    assert "--truth alone" in after["indices"]["majority_vote"]["note"]
    assert ["--truth alone" in " ".join(each["findings"]) for each in (before, after)] == [False, True]


def test_borderline_rows_and_traits(original):
    summary, model = json.loads((original / "summary.json").read_text()), bigclust.load(original)
    distances, clusters = np.sort(model.transform(FRAME[["x", "y"]])), model.predict(FRAME[["x", "y"]])
    order = np.argsort(distances[:, 1] / distances[:, 0])
    for profile in summary["profiles"]:
        own = order[clusters[order] == profile["cluster"]]
        assert [each["row"] for each in profile["examples"]["borderline"]] == own[:3].tolist()
        for trait in profile["traits"]:
            column = FRAME[trait["column"]]
            assert trait["centre"] == pytest.approx(column[own].mean())
            assert trait["deviations"] == pytest.approx(
                (column[own].mean() - column.mean()) / column.std(ddof=0)
            )
    assert summary["far_groups"] == []


def test_holding_out_by_a_column_stops_the_leak(tmp_path):
    frame = FRAME.assign(lot=pd.factorize(FRAME["kind"])[0])
    summary = bigclust.run(frame, tmp_path / "out", 4, id="defect", truth="kind", holdout_by="lot", **QUICK)
    held_out = summary["classification"]["held_out"]
    assert (summary["n_features"], held_out["accuracy"], held_out["baselines"]["svm"]) == (2, 0, 0)


def test_the_review_loop(command, out):
    review = filled_in(out / "review.csv").sort_values("label")
    assert (len(review), review["defect"].nunique(), review["cluster"].nunique()) == (100, 100, 4)
    review["defect"] = [f"{float(id):.5E}".replace(".", ",") for id in review["defect"]]
    review.to_csv(out / "review.csv", sep=";", index=False)
    edited, clustering = (out / "review.csv").read_bytes(), files_in(out / "rows.zarr")
    result = command("label", out, out / "review.csv", "--serious", "crack")
    assert "Added 100 labels" in result.stdout
    assert "1,00000E+17 for 1000" in result.stdout
    assert exported(out)["predicted_class"].tolist() == FRAME["kind"].tolist()
    assert "<b>dent" not in (out / "report.html").read_text()
    assert files_in(out / "rows.zarr") == clustering
    second = filled_in(out / "review-2.csv")
    assert not set(second["key"]) & set(review["key"])
    assert (
        bigclust.label(out, second[["defect", "label"]], out / "review.csv")["classification"]["labels"]
        == 200
    )
    again = unlabelled_run(out, 3, overwrite=True)
    assert (again["classification"]["labels"], again["review"]["file"]) == (200, "review-2.csv")
    assert (out / "review.csv").read_bytes() == edited


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([("nobody", "pit")], "not in the run: 'nobody'"),
        ([("1E+17", "pit")], "rounded by a spreadsheet: '1E\\+17'"),
        ([(KIND.index[0], "pit"), (KIND.index[0], "dent")], f"{KIND.index[0]}: pit and dent"),
        ([(KIND.index[0], "")], "holds no label"),
    ],
)
def test_bad_labels_are_named_and_change_nothing(out, tmp_path, lines, message):
    pd.DataFrame(lines, columns=["Defect", "Class"]).to_csv(tmp_path / "labels.csv", index=False)
    before = files_in(out)
    with pytest.raises(bigclust.InputError, match=message):
        bigclust.label(out, tmp_path / "labels.csv")
    assert files_in(out) == before


def test_more_classes_than_votes_take_are_refused(tmp_path, monkeypatch):
    unlabelled_run(tmp_path)
    monkeypatch.setattr("bigclust.runs.contents.sketch.MOST_CLASSES", 2)
    with pytest.raises(bigclust.InputError, match="would be 3 classes"):
        bigclust.label(tmp_path, FRAME[:3][["defect"]].assign(label=list("abc")))
    assert not (tmp_path / "labels.json").exists()


def test_a_correction_must_be_asked_for_and_stays_on_record(tmp_path):
    values, classes = blobs(10)
    bigclust.run(values, out := tmp_path / "out", 4, truth=classes.astype(float), **QUICK)
    labels = pd.DataFrame({"row": [0], "label": ["burr"]})
    with pytest.raises(bigclust.InputError, match=f"0: was {classes[0]}, now burr"):
        bigclust.label(out, labels)
    results = bigclust.label(out, labels, correct=True)["classification"]
    assert (results["labels"], exported(out)["predicted_class"][0]) == (40, "burr")
    assert json.loads((out / "labels.json").read_text())["acts"][0]["labels"] == ["burr"]
    other = bigclust.run(values[::-1], out, 4, overwrite=True, **QUICK)
    assert other["classification"] is None
    assert "labels.json holds labels" in other["findings"][-1]
    with pytest.raises(bigclust.InputError, match="rows of other data"):
        bigclust.label(out, out / "labels.json")


@pytest.mark.slow
def test_labels_without_ids_come_back_to_a_file_that_was_only_saved_again(tmp_path):
    np.save(path := tmp_path / "x.npy", blobs(10)[0])
    bigclust.run(path, out := tmp_path / "out", 4, **QUICK)
    bigclust.label(out, pd.DataFrame({"row": [0], "label": ["burr"]}))
    path.touch()
    assert "pass that file" in bigclust.run(path, out, 4, overwrite=True, **QUICK)["findings"][-1]
    assert bigclust.label(out, out / "labels.json")["classification"]["labels"] == 1


def test_predict_gives_classes_and_notices_what_is_new(command, out, tmp_path):
    bigclust.label(out, filled_in(out / "review.csv"), serious="crack")
    new = defects(seed=1)
    new.loc[0, ["x", "y"]] = 40
    summary = bigclust.predict(out, new, tmp_path / "new")
    rows = exported(tmp_path / "new")
    assert rows["predicted_class"][1:].tolist() == new["kind"][1:].tolist()
    assert rows["unfamiliar"][0]
    assert rows["unfamiliar"].sum() == summary["unfamiliar"] <= 12
    assert not any(line["shifted"] for line in summary["columns"] + summary["clusters"])
    new.assign(y=new["y"] / 25.4).to_csv(tmp_path / "inches.csv", index=False)
    printed = command("predict", out, tmp_path / "inches.csv", "-o", tmp_path / "inches").stdout
    assert "distribution of y has shifted" in printed
    assert "distribution of x" not in printed
    assert "Shares that shifted" in printed


def test_a_small_far_group_is_listed(tmp_path):
    values = np.concatenate([blobs(1000)[0], 30 + np.random.default_rng(0).normal(0, 0.3, (6, 2))])
    (group,) = bigclust.run(values, tmp_path / "out", 4, **QUICK)["far_groups"]
    assert sorted(each["row"] for each in group["members"]) == list(range(4000, 4006))


@pytest.mark.parametrize("method", ["kmeans", "minibatch"])
def test_a_refit_keeps_the_numbers_and_says_what_moved(original, tmp_path, method):
    new = FRAME.drop(columns="kind").assign(x=FRAME["x"] + 1.5 * (FRAME["kind"] == "crack"))[::-1]
    summary = bigclust.run(new, tmp_path / "new", from_run=original, method=method, **QUICK)
    before = exported(original)["cluster"]
    assert exported(tmp_path / "new")["cluster"].tolist() == before[::-1].tolist()
    moved = [
        (line["cluster"], line["mostly_in"]) for line in summary["moves"]["clusters"] if line["moved"] > 0.25
    ]
    assert moved == [(before[FRAME["kind"] == "crack"].iloc[0], "x")]


@pytest.mark.parametrize(
    ("option", "message"),
    [({"k": 5}, "Omit -k"), ({"method": "ward"}, "not to ward"), ({"scale": "none"}, "Omit --scale")],
)
def test_a_refit_refuses_what_it_would_ignore(original, tmp_path, option, message):
    with pytest.raises(bigclust.InputError, match=message):
        bigclust.run(FRAME, tmp_path / "new", from_run=original, **option)


def test_a_dry_run_needs_no_folder(command, stored):
    path = stored(blobs(10)[0], (20, 2))
    assert json.loads(command("run", path, "--dry-run", "--json").stdout)["rows"] == 40
    assert command("run", path).exit_code == 2


@pytest.mark.parametrize("values", [np.zeros((1, 1)), np.ones((30, 3)), np.arange(5.0)[:, None]])
def test_degenerate_data_gets_a_report(tmp_path, values):
    truth = np.arange(len(values)) % 2
    summary = bigclust.run(values, tmp_path, range(1, 6), truth=truth, serious="0", **QUICK)
    assert summary["findings"][0] in (tmp_path / "report.html").read_text()
    assert summary["unfamiliar"] == 0


def test_the_steel_plates_are_classified_with_nothing_but_the_truth(shared_data, tmp_path):
    summary = bigclust.run(shared_data / "raw/Faults.NNA", tmp_path, truth="28:34", **QUICK)
    held_out = summary["classification"]["held_out"]
    assert held_out["accuracy"] >= 0.64
    assert held_out["baselines"]["svm"] == pytest.approx(0.76, abs=0.02)
