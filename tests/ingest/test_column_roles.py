import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bigclust.data.feature_store import FeatureStore, Layout
from bigclust.errors import InputError
from bigclust.ingest.pipeline import ingest, preview
from bigclust.ingest.readers import table
from bigclust.ingest.store.hashes import hashes


def defects(start=0, stop=100):
    rows = np.arange(start, stop)
    return pd.DataFrame(
        {
            "key": [f"{row:04}" for row in rows],
            "n": rows + 1,
            "edge_x": np.sin(rows),
            "edge_y": np.cos(rows),
            "area, mm": rows % 7,
            "gain": 1.0,
            "line": rows % 2,
            "timestamp": 1_700_000_000 + 61 * rows,
            "kind": np.array(["dent", "scratch", None])[rows % 3],
        }
    )


@pytest.fixture
def out(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "BATCH_BYTES", 1)
    return tmp_path / "s.zarr"


def test_counters_ids_times_and_text_are_kept_but_not_clustered_on():
    plan = preview(defects())
    assert plan.layout.columns == ("edge_x", "edge_y", "area, mm", "gain", "line")
    assert plan.layout.kept == ("key", "n", "timestamp", "kind")
    assert plan.layout.roles.time == "timestamp" and "'timestamp' is taken as the --time." in plan.notes


@pytest.mark.parametrize(
    ("options", "columns"),
    [
        ({"features": "EDGE_*, n"}, ("n", "edge_x", "edge_y")),
        ({"features": "area, mm"}, ("area, mm",)),
        ({"features": "*", "by": "line", "drop": ["edge_?", "gain"]}, ("area, mm",)),
    ],
)
def test_options_choose_the_features(options, columns):
    assert preview(defects(), **options).layout.columns == columns


def test_groups_of_scalars():
    groups = preview(defects(), group={"edges": "edge_*"}).layout.groups
    assert [(group.name, group.columns) for group in groups] == [("edges", (0, 1)), ("scalars", (2, 3, 4))]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"id": "kee"}, "Did you mean 'key'"),
        ({"id": "key,n"}, "one column"),
        ({"features": "line", "by": "line"}, "cannot be a feature and also"),
        ({"features": "kind"}, "row 1: 'dent'"),
        ({"truth": "line,gain"}, "row 2 has 'line=1', 'gain=1'"),
        ({"group": {"a": "edge_*", "b": "edge_x"}}, "two groups"),
        ({"like": Layout(("edge_x", "depth", "tilt"), ())}, "lacks the feature column.s. 'depth', 'tilt'"),
        ({"truth": np.arange(99)}, "99 labels for 100 rows"),
        ({"truth": np.arange(101)}, "101 labels for 100 rows"),
        ({"truth": pd.DataFrame({"key": ["0001"], "label": ["a"]})}, "--id"),
        ({"truth": pd.DataFrame({"key": [1], "label": ["a"]}), "id": "key"}, "leading zeros"),
        (
            {"truth": pd.DataFrame({"key": ["0001"] * 2, "label": ["a", "b"]}), "id": "key"},
            "both 'a' and 'b'",
        ),
        ({"sample": 0}, "1 or more"),
    ],
)
def test_bad_options_are_named(out, options, message):
    with pytest.raises(InputError, match=message):
        ingest(defects(), out, **options)
    assert not out.exists()


def test_case_matters_only_when_it_must():
    frame = pd.DataFrame({"ab": [1.5], "AB": [2.5]})
    assert preview(frame, features="AB").layout.columns == ("AB",)
    with pytest.raises(InputError, match="could be 'ab', 'AB'"):
        preview(frame, features="Ab")


def test_truth_joins_by_id(out, tmp_path):
    (labels := tmp_path / "labels.csv").write_text("Class;who;KEY\ndent;x;0070\nDent;y;0002\npit;x;9999\n")
    store = ingest(defects(), out, id="key", truth=str(labels))
    assert {row: label for row, label in enumerate(store.truth[:]) if label} == {2: "Dent", 70: "Dent"}
    assert store.classes == ("Dent",)
    assert "'9999'" in store.notes[-1]


def test_truth_by_position_runs_across_files(out, tmp_path):
    np.save(tmp_path / "y.npy", np.where(np.arange(100) == 5, np.nan, np.arange(100) % 3))
    store = ingest([defects(0, 30), defects(30, 100)], out, truth=tmp_path / "y.npy")
    assert store.truth[:].tolist() == ["" if row == 5 else str(row % 3) for row in range(100)]


def test_a_sample_is_drawn_from_all_rows_whatever_the_files(out, tmp_path):
    defects(0, 1000).to_csv(tmp_path / "all.csv", index=False)
    one = ingest(tmp_path / "all.csv", out, id="key", sample=50)
    rows = one.kept["source_row"][:].astype(int)
    assert len(set(rows)) == 50 and rows.min() < 200 and rows.max() > 800
    assert one.ids[:].tolist() == [f"{row:04}" for row in sorted(rows)]
    np.testing.assert_array_equal(one.features[:, 0], np.sin(rows))
    parts = [defects(0, 333), defects(333, 1000)]
    assert (ingest(parts, tmp_path / "b", id="key", sample=50).ids[:] == one.ids[:]).all()
    assert (ingest(parts, tmp_path / "c", id="key", sample=50, seed=1).ids[:] != one.ids[:]).any()


def test_new_rows_follow_an_earlier_layout(out, tmp_path):
    old = ingest(defects(), out, id="key", truth="kind", by="line", features="edge_*")
    new = defects(100, 103).drop(columns="kind").rename(columns=str.upper).iloc[:, ::-1]
    store = ingest(new, tmp_path / "new.zarr", like=old.layout)
    assert (store.columns, store.truth) == (old.columns, None)
    assert store.ids[:].tolist() == ["0100", "0101", "0102"]
    np.testing.assert_array_equal(store.features[:], new[["EDGE_X", "EDGE_Y"]])


@pytest.mark.parametrize("wrap", [np.asarray, lambda matrix: pd.DataFrame({"e": list(matrix)})])
def test_vectors_of_another_length_are_not_cut_to_fit(out, wrap):
    layout = preview(wrap(np.ones((2, 3)))).layout
    with pytest.raises(InputError, match=r"before|did not have"):
        ingest(wrap(np.ones((2, 4))), out, like=layout)


def test_a_daily_append(out):
    options = {"id": "key", "truth": "kind", "features": "edge_*", "append": True}
    ingest(defects(), out, **options)
    broken = defects(100, 200).astype({"edge_y": object})
    broken.loc[90, "edge_y"] = "oops"
    with pytest.raises(InputError, match="row 91"):
        ingest(broken, out, **options)
    with pytest.raises(InputError, match="--truth is 'line'"):
        ingest(defects(100, 200), out, append=True, truth="line")
    assert FeatureStore.open(out).rows == 100

    today = defects(100, 200).replace("dent", "DENT")
    ingest(today, out, append=True)
    store = ingest([defects(), today, defects(200, 201)], out, **options)
    assert sum("already in the store" in note for note in store.notes) == 2
    assert store.classes == ("dent", "scratch")
    assert store.ids[:].tolist() == defects(0, 201).key.tolist()
    np.testing.assert_array_equal(store.features[:], defects(0, 201)[["edge_x", "edge_y"]])


def test_progress_counts_the_rows(out, monkeypatch):
    counts = []
    monkeypatch.setattr("bigclust.engine.progress.Watcher.counted", lambda _, __, rows: counts.append(rows))
    ingest(defects(), out)
    assert counts == [64, 100]


def test_only_so_many_new_ids_are_compared_with_each_other(out, monkeypatch):
    monkeypatch.setattr("bigclust.ingest.store.checks.MOST_IDS", 70)
    assert "share" not in ingest(defects().replace("0090", "0003"), out, id="key").notes[-1]


@given(st.lists(st.text("aé1", max_size=20), min_size=1), st.integers(0, 3))
def test_ids_have_equal_hashes_just_if_they_are_equal(texts, start):
    texts = [*texts, *texts[::-1], "", "", ""]
    hashed = hashes(pa.array(texts)[start:]).tolist()
    assert len(set(zip(texts[start:], hashed, strict=True))) == len(set(texts[start:])) == len(set(hashed))


def test_a_wide_frame_is_judged_by_fewer_rows_and_loses_no_column(out, monkeypatch):
    monkeypatch.setattr(table, "HEAD_CELLS", 10)
    frame = defects().assign(late=lambda frame: frame.edge_x.where(frame.index > 50))
    assert "late" in preview(frame).assumptions.empty
    assert "late" in ingest(frame, out).columns


def test_a_store_may_be_named_from_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    ingest(defects(), "~/s.zarr")
    assert FeatureStore.open("~/s.zarr").path == str(tmp_path / "s.zarr")


def test_masked_values_are_missing(out):
    values = np.ma.masked_equal([[1, 2], [3, -999]], -999)
    np.testing.assert_array_equal(ingest(values, out).features[:], [[1, 2], [3, np.nan]])


def test_ids_that_are_raw_bytes_are_refused(out):
    with pytest.raises(InputError, match=r"'key' .* not UTF-8"):
        ingest(defects().assign(key=b"\xff"), out, id="key")


@pytest.mark.parametrize(
    "name",
    [
        "exposure_time",
        "time_to_cool",
        "ID_mm",
        "n_labels",
        "pixels_in_cluster",
        "distance to target",
        "pit number",
    ],
)
def test_measurements_whose_names_sound_like_something_else(name):
    values = np.random.default_rng(0).choice(20_000, 50, replace=False) + (33_000 if "time" in name else 0)
    assert preview(pd.DataFrame({"a": values / 7, name: values})).layout.columns == ("a", name)


def test_a_rare_count_beside_two_flags_is_no_class_but_sorted_classes_are(out):
    rows = np.arange(1500)
    flags = {"top": rows % 2, "bottom": 1 - rows % 2, "holes": np.where(rows == 1400, 2, 0)}
    classes = {name: (rows // 600 == at).astype(int) for at, name in enumerate(["pit", "dent", "scale"])}
    frame = pd.DataFrame({**flags, "a": np.sin(rows), **classes})
    assert ingest(frame, out).columns == ("top", "bottom", "holes", "a")


@pytest.mark.parametrize(
    "vectors", [[""] * 1100 + ["[0.1, 0.2, 0.3]"] * 100, [np.arange(32, dtype="f4").tobytes()] * 1200]
)
def test_vectors_that_cannot_be_read_are_not_dropped_unasked(out, vectors):
    frame = pd.DataFrame({"a": np.sin(np.arange(1200)), "vector": vectors})
    with pytest.raises(InputError, match=r"'vector'.*--drop"):
        ingest(frame, out)
    assert ingest(frame, out, drop="vector").columns == ("a",)


def test_an_id_is_suggested_and_never_assumed():
    frame = defects().rename(columns={"key": "DefectID"})
    assert preview(frame).layout.roles.id is None
    assert preview(frame).notes[-1].startswith("'DefectID' looks like an id")
    for plan in preview(frame, id="DefectID"), preview(frame.assign(DefectID="D1")):
        assert not any("looks like an id" in note for note in plan.notes)
