"""The log of acts, and how labels pass from folder to folder."""

import io
import json
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from faults import crashes
from oracles import blobs
from PIL import Image

import bigclust
from bigclust.api.reporting import refresh
from bigclust.classes.labels import Act
from bigclust.images.views import thumbnail
from bigclust.runs.classification.review_lists import ReviewLists
from bigclust.runs.finished_run import FinishedRun
from bigclust.runs.labels.append import append_acts

QUICK = {"indices": "davies_bouldin"}
NAMES = np.array(["scratch", "pit", "dent", "crack"])


def defects(seed, prefix):
    order = np.random.default_rng(0).permutation(240)
    values, classes = (each[order] for each in blobs(60, seed))
    frame = pd.DataFrame(values, columns=["x", "y"]).assign(camera=np.where(classes % 2, "left", "right"))
    return frame.assign(defect=[f"{prefix}{row}" for row in range(len(frame))]), NAMES[classes]


FRAME, KINDS = defects(1, "-A")


@pytest.fixture(autouse=True, scope="module")
def without_the_page():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bigclust.report.page.render", lambda *_: "")
        yield


@pytest.fixture(scope="module")
def original(tmp_path_factory, without_the_page):
    bigclust.run(FRAME, out := tmp_path_factory.mktemp("labels") / "out", 4, id="defect", **QUICK)
    return out


@pytest.fixture
def out(original, tmp_path):
    return shutil.copytree(original, tmp_path / "out")


def rows_of(run):
    run = run if isinstance(run, FinishedRun) else FinishedRun.open(run)
    return run.columns.read(0, run.n_rows).to_pandas()


def names_for(run):
    return pd.DataFrame({"cluster": rows_of(run).cluster, "label": KINDS}).drop_duplicates()


def labels(rows, names):
    return pd.DataFrame({"defect": FRAME.defect[rows].tolist(), "label": names})


def test_a_cluster_s_name_is_one_label_and_a_row_s_own_outranks_it(out):
    summary = bigclust.label(out, names_for(out), labels([0], ["burr"]), serious="crack")
    rows = rows_of(out)
    assert rows.predicted_class.tolist() == ["burr", *KINDS[1:]]
    assert rows.label.notna().tolist() == [True] + [False] * 239
    assert ((rows.seriousness > 0.5) == (rows.predicted_class == "crack")).all()
    assert (summary.classification.labels, {line.name for line in summary.clusters}) == (5, set(NAMES))
    with pytest.raises(bigclust.InputError, match="cluster 0: was"):
        bigclust.label(out, pd.DataFrame({"cluster": [0], "label": ["other"]}))
    with pytest.raises(bigclust.InputError, match="repeats the cluster 0"):
        bigclust.label(out, pd.DataFrame({"number": ["-A1", "-A2"], "cluster": 0, "label": "other"}))
    with pytest.raises(bigclust.InputError, match="no cluster 4"):
        bigclust.label(out, pd.DataFrame({"cluster": [4], "label": ["other"]}))


def test_acts_stand_at_once_and_can_be_undone(out):
    run = FinishedRun.open(out)
    cluster = rows_of(run).cluster
    own = np.flatnonzero(cluster == 0)
    run = refresh(
        append_acts(run, [Act.name_cluster(0, "pit"), Act.name_cluster(1, "dent")], "test", "someone")
    )
    report = (out / "summary.json").read_bytes()
    part = run.sketch.subclusters.parts(0, 2)[0]
    in_part = np.isin(run.entries("subcluster", slice(None)), part)
    run = append_acts(run, [Act.name_part(part, "hole"), Act.set_serious(["hole"])], "test")
    for opened in (run, FinishedRun.open(out), pickle.loads(pickle.dumps(run))):
        assert rows_of(opened).predicted_class[own].tolist() == np.where(in_part[own], "hole", "pit").tolist()
    run = append_acts(run, [Act.rename(["hole", "dent"], "void")], "test")
    assert (run.classes, run.serious) == (["pit", "void"], ["void"])
    assert ((rows_of(run).predicted_class == "void") == (in_part | (cluster == 1))).all()
    run = append_acts(run, [Act.undo(4), Act.undo(2)], "test")
    assert set(rows_of(run).predicted_class[own]) == {"pit"}
    assert append_acts(run, [Act.undo(6)], "test").classes == ["dent", "hole", "pit"]
    assert (out / "summary.json").read_bytes() == report
    first = json.loads((out / "labels.json").read_text())["acts"][0]
    assert (first["by"], first["source"], pd.Timestamp(first["time"]).tzname()) == ("someone", "test", "UTC")


def test_acts_can_be_made_from_what_others_recorded_meanwhile(out):
    run = FinishedRun.open(out)
    append_acts(run, [Act.set_serious(["pit"])], "test")
    assert append_acts(run, lambda now: [Act.set_serious([*now.serious, "dent"])], "test").serious == [
        "pit",
        "dent",
    ]


def test_an_excluded_row_leaves_its_cluster_s_name(out):
    own = np.flatnonzero(rows_of(out).cluster == 0)
    acts = [Act.label_rows(own[:1], "pit"), Act.name_cluster(0, "dent"), Act.exclude(own[:2])]
    run = append_acts(FinishedRun.open(out), acts, "test")
    rows = rows_of(FinishedRun.open(out))
    assert rows.label.isna().all()
    assert run.labels.excluded == set(own[:2])
    assert set(rows.predicted_class[own[2:]]) == {"dent"}
    assert "dent" not in set(rows.predicted_class[own[:2]])


@pytest.mark.slow
def test_two_writers_lose_nothing_and_a_replaced_run_is_noticed(out):
    run = FinishedRun.open(out)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda row: append_acts(run, [Act.label_rows([row], "pit")], "test"), range(4)))
    assert sorted(FinishedRun.open(out).labels.of_rows) == [0, 1, 2, 3]
    bigclust.run(FRAME[::-1], out, 4, id="defect", overwrite=True, **QUICK)
    with pytest.raises(bigclust.InputError, match="another run"):
        append_acts(run, [Act.label_rows([5], "pit")], "test")


@pytest.mark.slow
def test_a_writer_that_knows_the_earlier_acts_keeps_that_of_one_who_was_killed(out):
    run, seen = append_acts(FinishedRun.open(out), [Act.label_rows([0], "pit")], "test"), set()
    for state in crashes(out, lambda: append_acts(run, [Act.label_rows([1], "pit")], "test")):
        is_committed = (out / ".commit.json").exists() or len(FinishedRun.open(out).acts) == 2
        later = append_acts(run, [Act.label_rows([2], "pit")], "test")
        assert later.acts == FinishedRun.open(out).acts, state.step
        assert list(later.labels.of_rows) == ([0, 1, 2] if is_committed else [0, 2]), state.step
        seen.add(is_committed)
    assert seen == {False, True}


def test_one_class_says_so_and_the_rest_is_unknown(out):
    summary = bigclust.label(out, labels(np.flatnonzero(KINDS == "pit")[:6], "pit"))
    assert summary.classification.held_out is None
    assert "only one class" in " ".join(summary.findings)
    assert rows_of(out).predicted_class.tolist() == np.where(KINDS == "pit", "pit", "unknown").tolist()


def test_wrong_labels_stand_do_not_spread_and_are_listed(out):
    given = KINDS[:60].copy()
    given[:2] = [NAMES[name != NAMES][0] for name in given[:2]]
    summary = bigclust.label(out, labels(range(60), given))
    assert rows_of(out).predicted_class.tolist() == [*given, *KINDS[60:]]
    assert {(each.row, each.likelier_class) for each in summary.classification.suspects} == set(
        enumerate(KINDS[:2])
    )
    assert sorted(pd.read_csv(out / "suspects.csv").defect) == ["'-A0", "'-A1"]
    bigclust.export(out, out.parent / "rows.csv")
    assert bigclust.label(out, out.parent / "rows.csv").labelling.added == 0


def test_each_list_serves_its_purpose(out):
    first = pd.read_csv(out / "review.csv")
    assert (first.cluster[:4].nunique(), first.stands_for.sum(), "camera" in first) == (4, 240, True)
    audit = pd.read_csv(out / "audit.csv")[:30]
    rows = audit.defect.str[3:].astype(int)
    summary = bigclust.label(out, audit.assign(label=KINDS[rows]), serious="crack")
    assert (summary.classification.audit.rows, summary.classification.audit.accuracy) == (30, 1)
    assert summary.classification.audit.interval[0] == pytest.approx(0.886, abs=0.001)
    lists = ReviewLists(FinishedRun.open(out))
    assert set(KINDS[lists.of("serious", 20).rows]) == {"crack"}
    assert not any(set(rows) & set(lists.of(each).rows) for each in ("teach", "serious", "new", "audit"))


def test_labels_pass_to_predictions_and_refits(out, tmp_path):
    some = np.unique(KINDS, return_index=True)[1]
    labels(some, KINDS[some]).to_csv(tmp_path / "monday.csv", index=False)
    bigclust.label(out, tmp_path / "monday.csv", serious="crack")
    tonight, kinds = defects(2, "-A")  # The ids are used again, for other defects.
    bigclust.predict(out, tonight, night := tmp_path / "night")
    assert (rows_of(night).predicted_class.tolist(), rows_of(night).label.count()) == (kinds.tolist(), 0)
    pits = np.flatnonzero(kinds == "pit")
    bigclust.label(night, labels(pits, "crack"))

    refit = bigclust.run(defects(3, "B")[0], tmp_path / "refit", from_run=night, **QUICK)
    assert (refit.classification.inherited, refit.serious) == (64, ["crack"])
    points = FinishedRun.open(tmp_path / "refit").labels.inherited
    assert set(points.sources) == {str(tmp_path / "monday.csv"), "a DataFrame"}
    assert all(points.times)
    assert bigclust.label(tmp_path / "refit", night / "labels.json").classification.labels == 64


@pytest.mark.slow
def test_a_refit_says_which_old_rows_became_serious(out, tmp_path):
    bigclust.label(out, labels(np.flatnonzero(KINDS == "crack")[:3], "crack"), serious="crack")
    later, kinds = defects(2, "B")
    later["kind"] = np.where(kinds == "pit", "crack", "")
    changes = bigclust.run(later, tmp_path / "refit", from_run=out, truth="kind", **QUICK).moves.classes
    assert (changes.rows, changes.changed, changes.became_serious, changes.ceased_to_be_serious) == (
        240,
        60,
        60,
        0,
    )
    assert changes.became_serious_ids == FRAME.defect[KINDS == "pit"].tolist()


@pytest.mark.slow
def test_a_label_follows_its_row_into_a_refit(out, tmp_path):
    bigclust.label(out, labels([7], ["burr"]))
    bigclust.run(FRAME[5:], tmp_path / "refit", from_run=out, **QUICK)
    assert rows_of(tmp_path / "refit").dropna(subset="label").defect.tolist() == ["-A7"]


@pytest.mark.slow
def test_labels_stand_in_a_cut_and_in_a_part_of_rows_without_ids(tmp_path):
    frame = FRAME[["x", "y"]].assign(kind=np.where(FRAME.index % 20 == 0, KINDS, ""))
    bigclust.run(frame, out := tmp_path / "out", [3, 4], truth="kind", **QUICK)
    named = pd.DataFrame({"cluster": rows_of(out).cluster[:1], "label": "blister"})
    bigclust.label(out, pd.DataFrame({"row": [7, 207], "label": "burr"}), named, serious="burr")
    rows = rows_of(out)

    assert bigclust.cut(out, k=3, out=tmp_path / "cut").classification.labels == 12 + 2 + 1
    assert rows_of(tmp_path / "cut").label.equals(rows.label)

    summary = bigclust.run(out, tmp_path / "part", 4, where=f"x >= {frame.x[7] - 1e-4}", **QUICK)
    part = rows_of(tmp_path / "part")
    same = rows.loc[part.row.astype(int)].reset_index()
    assert (len(part) < len(rows), summary.serious) == (True, ["burr"])
    assert "burr" in set(part.label) and part.label.equals(same.label)

    bigclust.run(out, tmp_path / "inside", 2, where=f"cluster = {named.cluster[0]}", **QUICK)
    assert rows_of(tmp_path / "inside").predicted_class.mode()[0] == "blister"


@pytest.mark.slow
def test_an_earlier_folder_does_not_undo_later_corrections_or_label_other_rows(out, tmp_path):
    names = names_for(out)
    bigclust.label(out, names, labels([0], "burr"))
    bigclust.predict(out, defects(2, "B")[0], first := tmp_path / "first")
    acts = [Act.name_cluster(names.cluster.iloc[1], "blister"), Act.rename(["burr"], "sliver")]
    append_acts(FinishedRun.open(first), acts, "test")
    bigclust.predict(first, defects(3, "-A")[0], second := tmp_path / "second")  # with the run's ids again
    before = rows_of(second).predicted_class

    summary = bigclust.label(second, out / "labels.json")
    assert rows_of(second).predicted_class.equals(before) and "blister" in set(before)
    assert {"burr", "sliver"} & set(FinishedRun.open(second).classes) == {"sliver"}
    assert (rows_of(second).label.count(), "other features" in summary.labelling.notes[-1]) == (0, True)

    bigclust.label(out, names[1:2].assign(label="hole"), correct=True)
    bigclust.label(second, out)
    assert rows_of(second).predicted_class.equals(before.replace("blister", "hole"))
    append_acts(FinishedRun.open(out), [Act.undo(4)], "test")  # the label of the row
    bigclust.label(second, out)
    assert "sliver" not in FinishedRun.open(second).classes


@pytest.mark.slow
def test_a_review_file_of_another_night_that_used_the_same_ids_is_refused(out, tmp_path):
    for name, frame in {"other": defects(2, "-A")[0], "same": FRAME[::-1]}.items():
        bigclust.predict(out, frame, tmp_path / name)
        review = tmp_path / name / "review.csv"
        pd.read_csv(review).assign(label="pit").to_csv(review, index=False)
    with pytest.raises(bigclust.InputError, match="mean other rows"):
        bigclust.label(out, tmp_path / "other/review.csv")
    assert bigclust.label(out, tmp_path / "same/review.csv").labelling.added == 100


def test_a_review_file_of_other_data_without_ids_is_refused(tmp_path):
    values = FRAME[["x", "y"]].to_numpy()
    bigclust.run(values, tmp_path, 4, **QUICK)
    review = pd.read_csv(tmp_path / "review.csv").assign(label="pit")
    review.to_csv(tmp_path / "review.csv", index=False)
    bigclust.run(values[::-1], tmp_path, 4, overwrite=True, **QUICK)
    for file in (tmp_path / "review.csv", review.drop(columns="key")):
        with pytest.raises(bigclust.InputError, match="rows of other data"):
            bigclust.label(tmp_path, file)


@pytest.mark.parametrize("name", ["classifier.npz", "sketch.npz", "inherited.npz", "labels.json"])
def test_a_lost_file_is_named(out, name):
    bigclust.label(out, labels([0, 1], ["pit", "dent"]))
    (out / name).unlink()
    with pytest.raises(bigclust.InputError, match=name):
        rows_of(out)


def test_a_lost_chunk_is_named_with_a_remedy_that_applies(out):
    (out / "rows.zarr/distance/c/0").unlink()
    with pytest.raises(bigclust.InputError, match=r"distance .* is absent\. Restore it from a copy, or make"):
        rows_of(out)


@pytest.mark.slow
def test_pictures_that_came_as_bytes_are_found_after_overwriting_and_moving(tmp_path):
    Image.new("L", (8, 8)).save(picture := io.BytesIO(), "png")
    for k in (2, 3):
        bigclust.run(FRAME.assign(crop=picture.getvalue()), tmp_path / "out", k, overwrite=True, **QUICK)
    moved = (tmp_path / "out").rename(tmp_path / "moved")
    assert thumbnail(rows_of(moved).crop[0])
    assert thumbnail(str(moved / pd.read_csv(moved / "review.csv").image[0]))
    assert len(FinishedRun.open(moved).thumbnails) == 1
