"""What the app shows is what `export` and the data say."""

import io
import json
import tarfile
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from PIL import Image
from scipy.spatial.distance import cdist

import bigclust
from bigclust.app.search import HITS
from bigclust.causes.summary import Cause
from bigclust.data.zarr_source import ZarrArray
from bigclust.runs.finished_run import FinishedRun


def test_the_overview_has_each_cluster_and_its_parts_cover_it(client, run):
    table, groups = bigclust.export(run), client.ask("groups")["groups"]
    assert [group["size"] for group in groups] == [(table["cluster"] == own).sum() for own in range(3)]
    for cluster, group in enumerate(groups):
        shown = table.loc[group["pictures"]]
        assert set(shown["cluster"]) == {cluster}
        assert shown["distance"].is_monotonic_increasing
    parts = client.ask("groups", of={"family": 1, "parts": 3})["groups"]
    rows = [client.all_rows(group=part["key"]) for part in parts]
    assert [part["size"] for part in parts] == list(map(len, rows))
    assert len(parts) == 3
    assert sorted(np.concatenate(rows)) == list(table.index[table["cluster"] == 1])


@pytest.mark.parametrize("odd_first", [False, True])
def test_a_grid_has_each_row_once_and_the_sample_first_in_order(client, run, odd_first):
    table, kept = bigclust.export(run), FinishedRun.open(run).sketch.kept.rows
    cards = client.all_cards(odd_first=odd_first)
    rows = [card["row"] for card in cards]
    assert sorted(rows) == list(table.index[table["cluster"] >= 0])
    assert [card["id"] for card in cards] == list(table["defect"][rows])
    assert set(rows[: len(kept)]) == set(kept) != set(rows)
    assert list(table["distance"][rows[: len(kept)]]) == sorted(table["distance"][kept], reverse=odd_first)


def test_filters_agree_with_the_export(serve, run, markup):
    client = serve(run, learns=True)
    client.name(0, "dent")
    client.label([1, 2, 400, 401, 899], "hole")
    client.learnt()
    table = bigclust.export(run).query("cluster >= 0")
    start, end = table["seen"][100], table["seen"][500]
    period = {"column": "seen", "low": start.timestamp() * 1000, "high": end.timestamp() * 1000}
    coil = {"column": "coil", "equals": f"{markup}2"}
    cases = [
        ({"class": "dent"}, table["predicted_class"] == "dent"),
        ({"class": ""}, table["predicted_class"] == "unknown"),
        ({"class": "absent"}, table["cluster"] < 0),
        ({"labelled": True}, table["label"].notna()),
        ({"confidence": [0, 0.9]}, table["confidence"].fillna(0) <= 0.9),
        ({"has_picture": True}, table["image"] != ""),
        (
            {"conditions": [period, coil]},
            table["seen"].between(start, end) & (table["coil"] == coil["equals"]),
        ),
    ]
    for wanted, meets in cases:
        assert sorted(client.all_rows(**wanted)) == list(table.index[meets]), wanted
    drawn = client.ask("map", conditions=[coil])
    assert drawn["meets_filter"] == list(table["coil"][drawn["rows"]] == coil["equals"])
    assert sorted(client.all_rows(rows=drawn["rows"][5:9])) == drawn["rows"][5:9]
    gaps = cdist(drawn["points"], drawn["points"]) + 9 * np.eye(len(drawn["rows"]))
    assert list(np.array(drawn["families"])[gaps.argmin(axis=1)]) == drawn["families"]


def test_the_first_screen_and_the_first_page_read_no_chunk(client, monkeypatch):
    assert client.session.run.model  # Its centres are arrays too.
    client.name(0, "dent")
    read, reads = ZarrArray.read, []
    monkeypatch.setattr(ZarrArray, "read", lambda *given: reads.append(given[1:]) or read(*given))
    client.ask("about"), client.ask("state"), client.ask("groups"), client.ask("grid")
    assert reads == []
    client.ask("grid", filter={"class": "absent"}, cursor={"stretch": 2})
    assert reads
    assert all(150 <= start <= stop <= 300 for start, stop in reads)


def test_a_row_shows_its_own_measurements_context_picture_and_neighbours(client, run, defects):
    kept, values = FinishedRun.open(run).sketch.kept.rows, defects.iloc[:, :3]
    for row in (int(kept[kept % 5 > 0][0]), int(np.setdiff1d(np.arange(11, 900, 5), kept)[-1])):
        detail = client.ask("detail", number=row)
        for shown in (detail["measurements"], detail["card"]["measurements"]):
            assert {each["column"]: float(each["value"]) for each in shown} == dict(values.loc[row])
        assert detail["context"] == {"seen": str(defects["seen"][row]), "coil": defects["coil"][row]}
        others = kept[kept != row]
        nearest = np.sort(cdist(values.loc[[row]], values.loc[others])[0])[:12]
        found = values.loc[[card["row"] for card in detail["neighbours"]]]
        np.testing.assert_allclose(cdist(values.loc[[row]], found)[0], nearest, atol=1e-3)
    for row in range(0, 900, 85):
        picture = Image.open(io.BytesIO(client.send(f"pictures/{row}/large").content))
        assert np.asarray(picture).mean() == pytest.approx(row // 5, abs=1)
    assert client.send("pictures/1/small").status == 404
    assert client.ask("detail", number=7)["card"]["family"] == -1  # It was skipped.


def test_a_row_that_has_changed_in_the_data_shows_what_was_clustered(client, run, defects):
    zarr.open_array(run / "features.zarr/features")[2] = 99
    shown = client.ask("detail", number=2)["measurements"]
    assert [float(each["value"]) for each in shown] == list(defects.iloc[2, :3])


def test_a_cluster_shows_its_own_first_lead_and_its_parts_do_not(client):
    pattern = {"kind": "value", "column": "coil", "shape": "value", "text": "", "interval": (0, 1)}
    client.session.run.summary.causes[:] = [
        Cause(**pattern, cluster=1, lead=lead, effect=effect, share=0.9, others=0.1)
        for lead, effect in [("goes with coil 2", 0.3), ("goes with coil 1", 0.8)]
    ]
    assert [group["lead"] for group in client.ask("groups")["groups"]] == [None, "goes with coil 1", None]
    assert client.ask("groups", of={"family": 1, "parts": 2})["groups"][0]["lead"] is None


def test_a_cluster_that_appeared_lately_comes_first(client):
    pattern = {"kind": "time", "column": "seen", "shape": "new", "text": "", "interval": (0, 1)}
    client.session.run.summary.causes[:] = [
        Cause(**pattern, cluster=2, lead="is new", effect=0.5, share=0.9, others=0.1)
    ]
    shown = [(group["title"], group["is_new"]) for group in client.ask("groups")["groups"]]
    assert shown == [("Cluster 2", True), ("Cluster 0", False), ("Cluster 1", False)]


@pytest.mark.slow
def test_clusters_of_images_say_in_words_what_sets_them_apart(serve, tmp_path):
    (folder := tmp_path / "images").mkdir()
    for number, noise in enumerate(np.random.default_rng(0).integers(0, 50, (24, 32, 32))):
        Image.fromarray((noise + 180 * (number % 2)).astype("u1")).save(folder / f"{number}.png")
    bigclust.run(folder, tmp_path / "out", 2, indices="davies_bouldin")
    for group in serve(tmp_path / "out").ask("groups")["groups"]:
        assert group["traits"]
        assert not any("_" in words for words in group["traits"])


def test_a_cluster_whose_typical_rows_have_no_pictures_shows_none_of_its_strays(client):
    kept, pictures = client.session.run.sketch.kept, client.session.run.sketch.context["image"]
    own = np.flatnonzero(kept.clusters == 0)
    picture = pictures.max()
    pictures[own] = ""
    pictures[own[kept.distances[own].argmax()]] = picture
    assert [bool(group["pictures"]) for group in client.ask("groups")["groups"]] == [False, True, True]


def test_more_like_these_ranks_all_rows_with_feedback(client, run, defects):
    values, clusters = defects.iloc[:, :3].to_numpy(), bigclust.export(run)["cluster"]
    liked, unliked, labelled = [0, 301, 899], [3, 6], [9, 12, 600]
    client.label(labelled, "dent")
    ratios = cdist(values, values[liked]).min(axis=1) / (cdist(values, values[unliked]).min(axis=1) + 1e-30)
    ratios[[*liked, *unliked, *labelled]] = np.nan
    found = client.search(liked=liked, unliked=unliked)
    assert len(set(found)) == HITS
    np.testing.assert_allclose(ratios[found], np.sort(ratios)[:HITS], rtol=1e-3)
    client.name(clusters[0], "dent")
    assert clusters[0] not in set(clusters[client.search(liked=[0], outside="dent")])


@pytest.mark.slow
def test_wide_rows_are_searched_in_half_precision_and_show_no_rough_values(serve, tmp_path):
    random = np.random.default_rng(0)
    values = random.normal(size=(500, 5)) @ random.normal(size=(5, 80))
    bigclust.run(values, tmp_path, 2, indices="davies_bouldin")
    client = serve(tmp_path)
    distances = cdist(values[:1], values)[0]
    np.testing.assert_allclose(
        distances[client.search(liked=[0])], np.sort(distances)[1 : HITS + 1], rtol=5e-3
    )
    detail = client.ask("detail", number=3)
    assert {each["value"] for each in detail["card"]["measurements"]} == {""}
    for each in detail["measurements"]:
        assert float(each["value"]) == pytest.approx(values[3, int(each["column"].split()[1]) - 1], rel=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "k"), [((40, 3), 1), ((5, 1), 2)])
def test_every_view_answers_for_a_tiny_run_without_ids(serve, tmp_path, shape, k):
    bigclust.run(np.random.default_rng(0).normal(size=shape), tmp_path / "out", k, indices="davies_bouldin")
    client = serve(tmp_path / "out", learns=True)
    for _ in ("without classes", "with one"):
        client.ask("about"), client.ask("groups"), client.ask("groups", of={"family": 0, "parts": 12})
        assert len(client.ask("map")["points"]) == len(client.all_rows()) == shape[0]
        assert client.ask("detail", number=1)["card"]["id"] == "1"
        assert sorted(client.search(liked=[0])) == list(range(1, shape[0]))
        for purpose in ("teach", "doubt", "serious", "new", "audit", "suspects"):
            client.ask("queue", purpose=purpose)
        client.name(0, "dent")
        client.learnt()


@pytest.mark.slow
def test_a_predictions_new_group_comes_first_and_takes_a_name(serve, long_run, defects, tmp_path):
    odd = defects[100:200].assign(length=lambda table: 70 + table["length"] % 1, width=20.0)
    odd[defects.columns[2]] = 20.0
    night = pd.concat([odd, defects[200:]])
    bigclust.predict(long_run, night, out := tmp_path / "night")
    client = serve(out)
    first = client.ask("groups")["groups"][0]
    assert (first["title"], first["is_new"]) == ("New group 0", True)
    client.ask("act", kind="name", groups=[first["key"]], name="blister")
    rows, table = client.all_rows(group=first["key"]), bigclust.export(out)
    assert sorted(rows) == list(table.index[table["new_group"] == 0])
    assert set(table["predicted_class"][rows]) == {"blister"}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["runs/kmeans", "runs/plain", "runs/images"])
def test_a_folder_of_the_first_release_opens(serve, tmp_path, name):
    with tarfile.open(Path(__file__).parents[1] / "release/stored/format-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    client, table = serve(tmp_path / name), bigclust.export(tmp_path / name)
    client.ask("about"), client.ask("state"), client.ask("history", number=0), client.ask("map")
    client.ask("groups"), client.ask("queue", purpose="teach")
    rows = client.all_rows()
    assert sorted(rows) == list(table.index[table["cluster"] >= 0])
    assert client.ask("detail", number=rows[0])["card"]["id"] == str(table.iloc[rows[0], 0])
    assert "--from" in client.refusal("search", liked=rows[:1])
    client.label(rows[:1], "dent")
    assert bigclust.export(tmp_path / name)["label"][rows[0]] == "dent"


@pytest.mark.slow
def test_pictures_that_came_as_bytes_move_with_the_folder(serve, defects, tmp_path):
    table = defects[::5].assign(image=lambda table: [Path(file).read_bytes() for file in table["image"]])
    table.to_parquet(tmp_path / "defects.parquet", index=False)
    bigclust.run(tmp_path / "defects.parquet", tmp_path / "out", 3, image="image", indices="davies_bouldin")
    client = serve((tmp_path / "out").rename(tmp_path / "moved"))
    for row in range(0, 180, 17):
        picture = Image.open(io.BytesIO(client.send(f"pictures/{row}/large").content))
        assert np.asarray(picture).mean() == pytest.approx(row, abs=1)


def test_a_search_that_the_page_has_left_reads_no_further(client, monkeypatch):
    is_cancelled, read, truth = threading.Event(), [], FinishedRun.truth

    def waiting(run, rows):
        read.append(rows)
        is_cancelled.wait(60)
        return truth(run, rows)

    monkeypatch.setattr("bigclust.app.search._THREADS", 1)
    monkeypatch.setattr(FinishedRun, "truth", waiting)
    started = client.ask("search", liked=[0])
    client.ask("cancel", **started)
    is_cancelled.set()
    while (answer := client.send("api/progress", json.dumps(started))).status == 200:
        assert json.loads(answer.content)["rows"] is None
    assert b"stopped" in answer.content
    assert len(read) <= 1
