import json
import pickle

import dask
import numpy as np
import oracles
import pytest
import xarray
import zarr
from folders import digest
from oracles import blobs, same_partition

import bigclust
from bigclust.report import text
from bigclust.runs.folder.update import Folder

VALUES, CLASSES = blobs(100)


def rows_of(out):
    return xarray.open_zarr(out / "rows.zarr", consolidated=False)


def test_a_run_writes_its_folder(stored, tmp_path):
    out = tmp_path / "out"
    summary = bigclust.run(stored(VALUES, (64, 2)), out=out, k=range(2, 7))
    assert json.loads((out / "summary.json").read_text(), parse_constant=pytest.fail) == summary
    assert [summary[name] for name in ("format_version", "rows", "rows_skipped", "k")] == [2, 400, 0, 4]
    assert [line["k"] for line in summary["sweep"]] == [2, 3, 4, 5, 6]
    rows, model = rows_of(out), bigclust.load(out / "model")
    assert rows["cluster"].dtype == np.int32
    assert same_partition(rows["cluster"], CLASSES)
    assert np.array_equal(model.predict(VALUES), rows["cluster"])
    np.testing.assert_allclose(rows["distance"], model.transform(VALUES).min(axis=1))
    assert summary["inertia"] == model.inertia_ == pytest.approx(float((rows["distance"] ** 2).sum()))
    assert {n: s["value"] for n, s in summary["indices"].items()} == pytest.approx(
        oracles.indices(VALUES, CLASSES)
    )
    assert all("crc32c" in path.read_text() for path in out.rglob("*.zarr/*/zarr.json"))


def test_the_command_prints_a_table_and_progress(command, stored, tmp_path, monkeypatch):
    monkeypatch.setattr("bigclust.cli.running._SMALL_BYTES", 1000)
    result = command(
        "run", stored(VALUES, (64, 2)), "-k", "2:5", "-o", tmp_path / "out", "--indices", "dunn,silhouette"
    )
    assert result.exit_code == 0
    assert "Dashboard: http://127.0.0.1:" in result.stderr
    assert "\r" not in result.stderr
    assert f"{tmp_path}/out/report.html" in result.stdout
    head, *lines = result.stdout.splitlines()[-5:]
    assert head.split() == ["k", "inertia", "dunn", "silhouette"]
    assert [line.split()[0] for line in lines] == ["2", "3", "*", "5"]


def test_a_wide_table_goes_on_below(monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    shown = text.table(["k", "inertia", "dunn", "silhouette"], [[2, 1234.5, 0.25, 0.5]])
    assert shown == "k  inertia  dunn\n2    1,234  0.25\n\nk  silhouette\n2         0.5"


def test_a_summary_is_a_dictionary_that_prints_like_the_command(command, tmp_path):
    np.save(path := tmp_path / "values.npy", VALUES)
    summary = bigclust.search(path, like=0, n=2)
    assert f"{summary!r}\n" == command("search", path, "--like", 0, "-n", 2).stdout
    assert summary == json.loads(command("search", path, "--like", 0, "-n", 2, "--json").stdout)
    assert repr(pickle.loads(pickle.dumps(summary))) == repr(summary)
    assert "<b>" not in bigclust.ingest_data(VALUES, tmp_path / "<b>")._repr_html_()


def test_score_agrees_with_the_run_and_prints_only_json(command, stored, tmp_path):
    path, out = stored(VALUES, (64, 2)), tmp_path / "out"
    np.save(tmp_path / "truth.npy", CLASSES)
    summary = bigclust.run(path, out, 4, truth=tmp_path / "truth.npy")
    scored = json.loads(
        command("score", path, "--labels", out, "--truth", tmp_path / "truth.npy", "--json").stdout
    )
    assert scored["indices"] == summary["indices"]
    assert scored["indices"]["adjusted_rand"]["value"] == 1
    assert "davies_bouldin" in command("score", path, "--labels", tmp_path / "truth.npy").stdout


def test_the_demo_finds_its_seven_kinds(command, tmp_path):
    assert json.loads(command("demo", "-o", tmp_path / "demo", "--rows", 3000, "--json").stdout)["k"] == 7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-k", "401"], "401 clusters from 400 rows"),
        (["-k", "9:2"], "smaller end"),
        (["--indices", "dunno"], "Choose from"),
        (["--memory", "lots"], "such as 2GB"),
        (["--scheduler", "tcp://127.0.0.1:1", "--workers", 2], "Omit them"),
    ],
)
def test_bad_usage_exits_with_2_and_leaves_nothing(command, stored, tmp_path, arguments, message):
    result = command("run", stored(VALUES, (64, 2)), "-o", tmp_path / "out", *arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
    assert not (tmp_path / "out").exists()


def test_a_damaged_chunk_on_a_worker_is_a_plain_error(command, stored, tmp_path):
    path = stored(VALUES, (64, 2))
    (path / "c/3/0").unlink()
    result = command("run", path, "-o", tmp_path / "out")
    assert result.exit_code == 2
    assert "c/3/0" in result.stderr
    assert "Traceback" not in result.stderr


def test_rows_with_gaps_are_set_aside_and_counted(stored, tmp_path, small_blocks):
    values = VALUES.copy()
    values[399, 1], values[0, 0] = np.nan, np.inf
    path = stored(values, (64, 2))
    summary = bigclust.run(path, tmp_path / "out", 4, row_isolation=True)
    rows = rows_of(tmp_path / "out")
    assert summary["rows_skipped"] == 2
    assert (
        np.flatnonzero(rows["cluster"] == -1).tolist()
        == np.flatnonzero(np.isnan(rows["distance"])).tolist()
        == [0, 399]
    )
    assert summary["indices"]["dunn"]["value"] == pytest.approx(
        oracles.indices(VALUES[1:-1], CLASSES[1:-1])["dunn"]
    )
    assert float(rows["isolation"].mean()) == pytest.approx(summary["indices"]["isolation"]["value"])
    assert bigclust.run(path, tmp_path / "mean", 4, missing="mean")["rows_skipped"] == 0
    with pytest.raises(bigclust.InputError, match=r"column 1 \(1\), column 2 \(1\)"):
        bigclust.run(path, tmp_path / "strict", 4, max_skipped=0.001)


def test_whole_blocks_may_be_missing(tmp_path, small_blocks):
    values = np.concatenate([np.full((300, 2), np.nan), VALUES, np.zeros((1, 2))])
    summary = bigclust.run(
        values, tmp_path / "out", [2, 3], max_skipped=1, metric="cosine", exact=False, row_isolation=True
    )
    assert summary["rows_skipped"] == 301
    exact = bigclust.run(values, tmp_path / "exact", [2, 3], max_skipped=1, metric="cosine")
    assert exact["indices"]["c_index"]["value"] == pytest.approx(
        summary["indices"]["c_index"]["value"], abs=0.004
    )


def test_each_rows_isolation_from_the_approximate_graph(tmp_path, monkeypatch):
    monkeypatch.setattr("bigclust.data.source._BLOCK_BYTES", 1 << 15)
    monkeypatch.setattr("bigclust.neighbours.graph._BLOCK_BYTES", 1 << 15)
    values = np.random.default_rng(0).random((4000, 6))
    summary = bigclust.run(
        values, tmp_path / "out", 30, indices="davies_bouldin", exact=False, row_isolation=True
    )
    rows = rows_of(tmp_path / "out")
    labels = rows["cluster"].values
    truth = (labels[oracles.neighbours(values, 10)] == labels[:, None]).mean(axis=1)
    assert (
        np.abs(rows["isolation"].values - truth).mean()
        <= 1 - summary["row_isolation"]["recall"]["low"]
        < 0.06
    )


def test_the_same_command_again_is_finished_and_another_is_refused(stored, tmp_path, caplog):
    path, out = stored(VALUES, (64, 2)), tmp_path / "out"
    first = bigclust.run(path, out, 4)
    assert bigclust.run(path, out, 4) == first
    assert "already finished" in caplog.text
    with pytest.raises(bigclust.InputError, match="differs in: k"):
        bigclust.run(path, out, 3)
    zarr.open_array(path)[0] = 5
    with pytest.raises(bigclust.InputError, match="differs in: data"):
        bigclust.run(path, out, 4)
    (out / "notes.txt").write_text("mine")
    assert bigclust.run(path, out, 3, overwrite=True)["k"] == 3
    assert (out / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("edited", ["summary.json", "model/mine.txt", "rows.zarr/cluster/c/0"])
def test_overwrite_spares_what_someone_edited(tmp_path, edited):
    bigclust.run(VALUES, tmp_path, 4)
    (tmp_path / edited).write_text("edited")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with pytest.raises(bigclust.InputError, match="was edited"):
        bigclust.run(VALUES, tmp_path, 3, overwrite=True)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_a_folder_in_other_use_is_refused(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(bigclust.InputError, match="not a bigclust run"):
        bigclust.run(VALUES, tmp_path, 4)
    with Folder(tmp_path / "busy").locked(), pytest.raises(bigclust.InputError, match="Another run"):
        bigclust.run(VALUES, tmp_path / "busy", 4)


@pytest.mark.parametrize("stage", ["searching", "indices", "writing rows"])
def test_an_interrupted_run_goes_on_to_the_same_bytes(tmp_path, stage, small_blocks):
    from bigclust.engine.progress import Watcher, watched_by

    class Interrupting(Watcher):
        def __init__(self, at):
            self.at, self.seen = at, set()

        def advance(self, stage, fraction):
            self.seen.add(stage)
            if stage == self.at:
                raise KeyboardInterrupt

    with watched_by(Interrupting(stage)), pytest.raises(KeyboardInterrupt):
        bigclust.run(VALUES, tmp_path / "broken", [3, 4], scale="standard")
    assert not (tmp_path / "broken/summary.json").exists()
    with watched_by(resumed := Interrupting(None)):
        bigclust.run(VALUES, tmp_path / "broken", [3, 4], scale="standard")
    bigclust.run(VALUES, tmp_path / "whole", [3, 4], scale="standard")
    assert digest(tmp_path / "broken") == digest(tmp_path / "whole")
    assert ("searching" in resumed.seen) == (stage == "searching")


def test_remembered_labels_save_work_and_change_no_bit(stored, tmp_path, monkeypatch, request):
    from bigclust.kmeans import centres

    path, assign, assigned = stored(blobs(6_000)[0], (4_000, 2)), centres.assign, []
    monkeypatch.setattr(centres, "assign", lambda *given: assigned.append(len(given[0])) or assign(*given))
    bigclust.run(path, tmp_path / "remembering", 4)
    remembering = sum(assigned)
    request.getfixturevalue("nothing_kept")
    bigclust.run(path, tmp_path / "forgetting", 4)
    assert sum(assigned) - remembering >= remembering + 3 * 24_000
    assert digest(tmp_path / "remembering") == digest(tmp_path / "forgetting")


def test_a_sweep_with_every_index_reads_seven_times_at_most(stored, counted, nothing_kept, tmp_path):
    array = counted(stored(blobs(15_000)[0].astype("f4"), (7_500, 2)))
    summary = bigclust.run(array, tmp_path / "out", scale="standard", k=range(2, 21))
    assert summary["passes"] == array.store.chunks_read / 8 <= 7


def test_looking_for_sentinels_reads_a_small_matrix_once_more(stored, counted, nothing_kept, tmp_path):
    array, cheap = counted(stored(VALUES, (50, 2))), {"k": 4, "indices": "davies_bouldin"}
    without = bigclust.run(array, tmp_path / "without", keep_sentinels=True, **cheap).passes
    assert bigclust.run(array, tmp_path / "with", **cheap).passes == without + 1
    assert array.store.chunks_read / 8 == 2 * without + 1


@pytest.mark.parametrize("hole, more", [(1.0, 0), (np.nan, 0), (-9999, 1), (1e30, 1)])
def test_scaling_shares_that_read_unless_it_finds_some(stored, nothing_kept, tmp_path, hole, more):
    values, cheap = VALUES.astype("f4"), {"k": 4, "indices": "davies_bouldin", "scale": "standard"}
    values[7, 1] = hole
    found = bigclust.run(stored(values, (50, 2)), tmp_path / "found", **cheap)
    values[7, 1] = np.nan if more else hole
    clean = bigclust.run(values, tmp_path / "clean", keep_sentinels=True, **cheap)
    assert found.passes == clean.passes + more
    assert found.inertia == pytest.approx(clean.inertia, rel=1e-6)


def test_threads_and_memory_change_no_byte_of_a_run(stored, tmp_path, request):
    path, digests = stored(np.indices((200, 200), "f4").reshape(2, -1).T, (3000, 2)), []
    for threads in (1, 2, 4):
        if threads == 4:
            request.getfixturevalue("nothing_kept")
        with dask.config.set(num_workers=threads):
            bigclust.run(path, tmp_path / str(threads), [4, 18])
        digests.append(digest(tmp_path / str(threads)))
    assert digests[0] == digests[1] == digests[2]
