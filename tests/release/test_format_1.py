"""What the first release stored opens whole, and gives what it gave. Later releases may add columns."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import xarray
import zarr
from release_inputs import FEATURES, KINDS

import bigclust

METHODS = ["kmeans", "minibatch", "fuzzy", "ward", "single"]
RUNS = [*METHODS, "sweep", "plain", "refit", "images"]
ROLES = {"id": "defect", "truth": "kind", "by": "coil"}


def quick(names, *chosen):
    return [pytest.param(name, marks=() if name in chosen else pytest.mark.slow) for name in names]


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def exported(run, tmp_path):
    bigclust.export(run, tmp_path / "rows.parquet", overwrite=True)
    return pd.read_parquet(tmp_path / "rows.parquet")


def assert_holds(table, expected):
    pd.testing.assert_frame_equal(table[expected.columns], expected, check_dtype=False, rtol=1e-9)


def true_kinds(table):
    return KINDS[table.defect.str[1:].astype(int) % 1000 % 3]


def test_no_file_names_the_machine_that_made_it(released):
    files = files_of(released)
    assert len(files) > 500
    for path in [*released.rglob("file"), *released.rglob("files")]:  # Their text may be compressed.
        files[path] = " ".join(zarr.open_array(path, mode="r")[:]).encode()
    assert not [path for path, content in files.items() if re.search(rb"/(tmp|home|root|work)/", content)]


@pytest.mark.parametrize(
    "name", [f"runs/{name}" for name in RUNS] + [f"predictions/{name}" for name in [*METHODS, "sweep"]]
)
def test_export_gives_what_it_gave_and_changes_nothing(released, tmp_path, name):
    before = files_of(released / name)
    assert_holds(exported(released / name, tmp_path), pd.read_parquet(released / f"expected/{name}.parquet"))
    assert files_of(released / name) == before


@pytest.mark.parametrize("name", quick([*METHODS, "sweep"], "kmeans"))
def test_predict_gives_what_it_gave(released, tmp_path, name):
    before = files_of(released / "runs" / name)
    bigclust.predict(released / "runs" / name, released / "inputs/new.csv", tmp_path / "new")
    expected = pd.read_parquet(released / f"expected/predictions/{name}.parquet")
    assert_holds(exported(tmp_path / "new", tmp_path), expected)
    assert files_of(released / "runs" / name) == before


@pytest.mark.slow
@pytest.mark.parametrize(("name", "data"), [("images", "pictures.zip"), ("plain", "plain.csv")])
def test_a_run_s_own_rows_are_predicted_as_they_were_clustered(released, tmp_path, name, data):
    bigclust.predict(released / "runs" / name, released / "inputs" / data, tmp_path / "again")
    expected = pd.read_parquet(released / f"expected/runs/{name}.parquet")
    assert_holds(exported(tmp_path / "again", tmp_path), expected.iloc[:, :3])


@pytest.mark.parametrize("name", quick(METHODS, "kmeans"))
def test_label_adds_to_the_stored_labels(released, copy_of, tmp_path, name):
    run = copy_of(f"runs/{name}")
    summary = bigclust.label(run, released / "inputs/more.csv")
    assert summary["classification"]["from_expert"] == 12 + 9
    table, expected = exported(run, tmp_path), pd.read_parquet(released / f"expected/runs/{name}.parquet")
    assert_holds(table, expected[["defect", "cluster", "distance"]])
    clustered = table[table.cluster >= 0]
    assert (clustered.predicted_class == true_kinds(clustered)).all()
    assert clustered.seriousness[clustered.predicted_class == "crack"].min() > 0.5
    with pytest.raises(bigclust.InputError, match="D0001: was dent, now stain"):
        bigclust.label(run, pd.DataFrame({"defect": ["D0001"], "label": ["stain"]}))


def test_a_stored_review_file_can_be_filled_in(copy_of, tmp_path):
    run = copy_of("runs/sweep")
    review = pd.read_csv(run / "review.csv")
    review.assign(label=true_kinds(review)).to_csv(run / "review.csv", index=False)
    bigclust.label(run, run / "review.csv")
    clustered = exported(run, tmp_path).query("cluster >= 0")
    assert (clustered.predicted_class == true_kinds(clustered)).all()


@pytest.mark.slow
def test_a_stored_review_file_without_ids_can_be_filled_in(copy_of, tmp_path):
    run = copy_of("runs/plain")
    review = pd.read_csv(run / "review.csv")
    review.assign(label=KINDS[review.row % 3]).to_csv(run / "review.csv", index=False)
    bigclust.label(run, run / "review.csv")
    assert (exported(run, tmp_path).predicted_class == KINDS[np.arange(120) % 3]).mean() > 0.98


@pytest.mark.slow
def test_from_gives_what_it_gave(released, tmp_path):
    bigclust.run(released / "inputs/new.csv", tmp_path / "out", from_run=released / "runs/kmeans", **ROLES)
    expected = pd.read_parquet(released / "expected/runs/refit.parquet")
    assert_holds(exported(tmp_path / "out", tmp_path), expected[["defect", "cluster", "distance"]])


@pytest.mark.slow
def test_overwrite_knows_a_stored_run_as_its_own_and_keeps_the_labels(released, copy_of):
    run = copy_of("runs/kmeans")
    labels = json.loads((run / "labels.json").read_text())["rounds"][0]["labels"]
    assert bigclust.run(released / "inputs/old.csv", run, k=2, overwrite=True, **ROLES)["k"] == 2
    assert bigclust.label(run, run / "labels.json")["classification"]["from_expert"] == len(labels) == 12


@pytest.mark.parametrize("name", quick(METHODS, "kmeans", "fuzzy"))
def test_models_load_and_predict_what_they_did(released, tmp_path, name):
    expected = np.load(released / "expected/arrays.npz")
    model = bigclust.load(released / "models" / name)
    np.testing.assert_array_equal(model.predict(expected["new"]), expected[name])
    of_run = bigclust.load(released / "runs" / name)
    np.testing.assert_array_equal(of_run.predict(expected["new"]), expected[f"{name}_run"])
    of_run.save(tmp_path / "again")
    again = bigclust.load(tmp_path / "again")
    np.testing.assert_array_equal(again.predict(expected["new"]), expected[f"{name}_run"])


def test_the_neighbour_graph_is_what_is_found_and_written_today(released, tmp_path):
    expected = np.load(released / "expected/arrays.npz")
    bigclust.neighbors(expected["old"], 4, out=tmp_path / "graph.zarr")
    for path in (released / "graph.zarr", tmp_path / "graph.zarr"):
        graph = xarray.open_zarr(path, consolidated=False)
        np.testing.assert_array_equal(graph["rows"], expected["rows"])
        np.testing.assert_allclose(graph["distances"], expected["distances"])


def test_a_store_takes_new_rows_and_knows_its_old_ones(released, copy_of):
    store, files = (
        copy_of("stores/table.zarr"),
        [released / f"inputs/{n}.csv" for n in ("old", "new", "later")],
    )
    bigclust.ingest_data(files[1:], store, append=True, **ROLES)
    expected = pd.concat(map(pd.read_csv, files), ignore_index=True)
    found = xarray.open_zarr(store, consolidated=False)
    np.testing.assert_allclose(found["features"], expected[FEATURES], rtol=1e-15)
    assert found["id"].values.tolist() == expected.defect.tolist()
    assert found["truth"].values.tolist() == expected.kind.fillna("").tolist()
    assert found["coil"].values.tolist() == expected.coil.tolist()
    assert pd.to_datetime(found["seen"].values.tolist()).tolist() == pd.to_datetime(expected.seen).tolist()


@pytest.mark.parametrize("name", quick(["table", "plain", "images"], "table"))
def test_a_store_is_clustered_where_it_lies(released, tmp_path, name):
    store = released / f"stores/{name}.zarr"
    before = files_of(store)
    rows, k = {"table": (165, 3), "plain": (120, 3), "images": (16, 2)}[name]
    summary = bigclust.run(store, tmp_path / "out", k=k)
    assert summary["rows"] == rows
    if name == "plain":
        clusters = exported(tmp_path / "out", tmp_path).cluster.drop(7)
        assert clusters.groupby(clusters.index % 3).nunique().tolist() == [1, 1, 1]
    else:
        assert summary["indices"]["adjusted_rand"]["value"] == pytest.approx(1)
    assert files_of(store) == before


@pytest.mark.slow
@pytest.mark.parametrize("name", ["runs/kmeans", "runs/plain", "predictions/kmeans"])
def test_a_stored_folder_is_appended_to_a_table_once(released, tmp_path, name):
    options = {"out": tmp_path / "mill.sqlite", "table": "results", "append": True}
    count = bigclust.export(released / name, **options)
    with pytest.raises(bigclust.InputError, match=f"already has {count:,} lines"):
        bigclust.export(released / name, **options)
