"""The real commands, under typos, kills and lost files."""

import os
import shutil
import sqlite3
import zlib
from contextlib import closing
from functools import partial

import numpy as np
import pandas as pd
import pytest
import zarr
from faults import contents, crashes, failures
from folders import digest
from oracles import blobs

import bigclust
from bigclust.runs.folder.manifest import read_summary

QUICK = {"id": "defect", "truth": "kind", "indices": "davies_bouldin"}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    (values, kinds), path = blobs(15), tmp_path_factory.mktemp("input") / "defects.csv"
    frame = pd.DataFrame(values, columns=["x", "y"]).assign(defect=[f"D{row}" for row in range(len(values))])
    frame.assign(kind=np.where(frame.index % 2, "", np.array(list("abcd"))[kinds])).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def finished(table):
    bigclust.run(table, table.with_name("finished"), 4, **QUICK)
    return table.with_name("finished")


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "run")


def visible(folder):
    return {name: content for name, content in contents(folder).items() if not name.startswith(".")}


def test_a_typo_or_its_own_store_as_the_input_costs_no_run(run, finished, table, command):
    for words in [
        ["run", table.with_name("typo.csv")],
        ["run", table, "--id", "defetc"],
        ["predict", finished, table.with_name("typo.csv")],
        ["predict", run / "../run", table],
        ["compare", run / "features.zarr"],
    ]:
        assert command(*words, "-o", run, "--overwrite").exit_code == 2
        assert contents(run) == contents(finished)


@pytest.mark.parametrize("cut_short", [False, True])
def test_a_lost_or_truncated_file_is_named(run, command, tmp_path, cut_short):
    records = [path for path in run.rglob("*.json") if "features.zarr" not in path.parts]
    assert {run / "rows.zarr/id/zarr.json", run / "model/model.json"} < set(records)
    for path in records if cut_short else set(records) - {run / "run.json"}:
        content = path.read_bytes()
        path.write_bytes(content[: len(content) // 2]) if cut_short else path.unlink()
        result = command("export", run, "-o", tmp_path / "rows.csv")
        assert result.exit_code == 2
        assert path.relative_to(run).as_posix() in result.stderr
        path.write_bytes(content)
    assert not (tmp_path / "rows.csv").exists()


@pytest.mark.slow
def test_zarr_s_default_format_changes_nothing(table, finished, tmp_path):
    with zarr.config.set({"default_zarr_format": 2}):
        bigclust.run(table, tmp_path / "out", 4, **QUICK)
        bigclust.load(finished).save(tmp_path / "model")
        bigclust.neighbors(blobs(5)[0], 2, out=tmp_path / "graph.zarr")
    assert contents(tmp_path / "out").keys() == contents(finished).keys()
    assert not list(tmp_path.rglob(".z*"))


@pytest.mark.slow
def test_a_run_that_was_built_aside_has_the_bytes_of_one_built_in_place(table, finished, tmp_path):
    bigclust.run(table, tmp_path / "out", 2, **QUICK)
    bigclust.run(table, tmp_path / "out", 4, overwrite=True, **QUICK)
    assert digest(tmp_path / "out") == digest(finished)


@pytest.mark.slow
def test_a_review_of_other_data_never_labels_these_rows(command, tmp_path):
    for name, rows in [("monday", slice(None)), ("tuesday", slice(None, None, -1))]:
        pd.DataFrame(blobs(15)[0][rows], columns=["x", "y"]).to_csv(tmp_path / f"{name}.csv", index=False)
    bigclust.run(tmp_path / "monday.csv", out := tmp_path / "out", 4)
    pd.read_csv(out / "review.csv").assign(label="dent").to_csv(out / "review.csv", index=False)
    filled_in = (out / "review.csv").read_bytes()
    bigclust.run(tmp_path / "tuesday.csv", out, 4, overwrite=True)
    assert command("label", out, out / "review.csv").exit_code == 2
    assert (out / "review.csv").read_bytes() == filled_in
    assert "label" not in bigclust.export(out)


@pytest.mark.slow
def test_labels_follow_the_content_of_a_file_whose_size_and_time_stay(tmp_path):
    def run_on(values):
        np.save(path := tmp_path / "rows.npy", values)
        os.utime(path, (0, 0))
        bigclust.run(path, out, 4, indices="davies_bouldin", overwrite=True)
        return bigclust.export(out)

    out, values = tmp_path / "out", blobs(15)[0]
    run_on(values)
    bigclust.label(out, pd.DataFrame({"row": [1], "label": ["dent"]}))
    assert "label" not in run_on(values[::-1])
    assert "label" not in run_on(values[::-1])
    assert run_on(values).label[1] == "dent"


@pytest.mark.slow
def test_labels_that_outlasted_an_overwrite_are_missed_when_lost(run, table):
    bigclust.label(run, pd.DataFrame({"defect": ["D1"], "label": ["e"]}))
    bigclust.run(table, run, 3, overwrite=True, **QUICK)
    (run / "labels.json").unlink()
    with pytest.raises(bigclust.InputError, match=r"labels\.json is missing"):
        bigclust.export(run)


def test_export_never_replaces_the_run_s_data(run, table, tmp_path):
    before = table.read_bytes()
    (link := tmp_path / "link.csv").symlink_to(table)
    with pytest.raises(bigclust.InputError, match="data that the run was made from"):
        bigclust.export(run, link, overwrite=True)
    assert table.read_bytes() == before


@pytest.mark.slow
def test_export_never_replaces_the_table_that_was_clustered(table, tmp_path):
    with closing(sqlite3.connect(database := tmp_path / "mill.db")) as connection:
        pd.read_csv(table).to_sql("defects", connection, index=False)
    bigclust.run(database, out := tmp_path / "out", 4, table="defects", **QUICK)
    with pytest.raises(bigclust.InputError, match="data that the run was made from"):
        bigclust.export(out, database, table="Defects", overwrite=True)
    assert bigclust.export(out, database, table="results") == len(pd.read_csv(table))


def replacements(table, finished, out):
    return {
        "run": partial(bigclust.run, table, out, 3, overwrite=True, **QUICK),
        "predict": partial(bigclust.predict, finished, table, out, overwrite=True),
        "compare": partial(bigclust.compare, table, "kind", id="defect", out=out, trials=5, overwrite=True),
        "label": partial(bigclust.label, out, pd.DataFrame({"defect": ["D1"], "label": ["e"]})),
    }


@pytest.mark.slow
@pytest.mark.parametrize("name", ["run", "predict", "compare", "label"])
def test_a_kill_at_any_step_leaves_the_old_results_or_the_new(table, finished, out, name):
    def checksums(files):  # Each state has a chunk of 8 MB, and there are hundreds.
        return {path: zlib.crc32(content) for path, content in files.items()}

    bigclust.run(table, out, 4, **QUICK)
    old, states = checksums(contents(out)), []
    for state in crashes(out, replacements(table, finished, out)[name]):
        read_summary(out)
        states.append((state.step, checksums(visible(out))))
    new = states[-1][1]
    assert new != old
    assert [step for step, found in states if found not in (old, new)] == []


@pytest.mark.slow
@pytest.mark.parametrize("name", ["run", "label"])
def test_a_failure_at_any_step_is_explained_and_the_same_command_mends_it(table, finished, run, name):
    action, old, mended = replacements(table, finished, run)[name], contents(run), []
    for state in failures(run, action, only=lambda step: step.startswith("os.rename")):
        assert isinstance(state.error, OSError), state.step
        assert "disk is full" in str(state.error) or "moved into place" in str(state.error), state.step
        read_summary(run)
        assert visible(run) == old or "moved into place" in str(state.error), state.step
        action()
        mended.append(bigclust.export(run))
    assert all(each.equals(mended[0]) for each in mended)


@pytest.mark.slow
@pytest.mark.parametrize("faults", [crashes, failures])
def test_a_saved_model_is_the_old_one_or_the_new(out, faults):
    old, new = (bigclust.KMeans(k).fit(blobs(5)[0]) for k in (2, 3))
    old.save(out)
    seen = set()
    for state in faults(out, partial(new.save, out)):
        centres = bigclust.load(out).cluster_centers_
        assert np.array_equal(centres, {2: old, 3: new}[len(centres)].cluster_centers_), state.step
        seen.add(len(centres))
    assert seen == {2, 3}


@pytest.mark.slow
def test_no_command_replaces_the_run_that_it_reads_or_that_run_s_features(run, table, command, tmp_path):
    (link := tmp_path / "link").symlink_to(run)
    bigclust.run(run / "features.zarr", child := tmp_path / "child", "3:4", indices="davies_bouldin")
    before = contents(run)
    for words in [
        ["predict", link, table],
        ["run", table, "--from", link],
        ["run", link, "--where", "cluster > 0"],
        ["run", child, "--where", "cluster > 0"],
        ["cut", link, "-k", 4],
        ["cut", child, "-k", 3],
    ]:
        result = command(*words, "-o", run, "--overwrite")
        assert result.exit_code == 2, words
        assert "among the outputs" in result.stderr or "own folder" in result.stderr, words
        assert contents(run) == before
