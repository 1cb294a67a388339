"""Tables through whole commands. The readers' own tests are in tests/ingest."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import blobs, same_partition

import bigclust
from bigclust.api.score import score
from bigclust.data.inputs import open_features
from bigclust.engine.rows import Rows
from bigclust.preprocessing.profile import ProfileColumns

VALUES, CLASSES = blobs(50)


@pytest.fixture
def frame():
    ids = [f"{number:05}" for number in range(200)]
    ids[:3] = ["=1+1", "@cmd", 'é, "quoted"']
    columns = {"width": VALUES[:, 0] * 1000, "depth": VALUES[:, 1] / 1000, "constant": 7.5}
    return pd.DataFrame(
        {"defect": ids, **columns, "class": np.array(list("ABCD"))[CLASSES], "coil": CLASSES * 11}
    )


def exported(run):
    bigclust.export(run, run.with_suffix(".parquet"))
    return pd.read_parquet(run.with_suffix(".parquet"))


def test_from_csv_to_exported_rows(command, frame, tmp_path):
    frame.loc[5, "depth"] = np.nan
    frame.to_csv(tmp_path / "defects.csv", index=False)
    result = command(
        "run",
        tmp_path / "defects.csv",
        "-o",
        tmp_path / "out",
        "-k",
        4,
        "--id",
        "defect",
        "--truth",
        "class",
        "--by",
        "coil",
    )
    assert "scale auto" in result.stdout
    assert "1 of 200 rows were set aside" in result.stdout
    rows = exported(tmp_path / "out")
    assert list(rows)[:3] == ["defect", "cluster", "distance"]
    assert rows["defect"].tolist() == frame["defect"].tolist()
    assert rows["cluster"][5] == -1
    assert same_partition(rows["cluster"].drop(5), np.delete(CLASSES, 5))
    assert command("export", tmp_path / "out", "-o", tmp_path / "rows.csv").exit_code == 0
    assert pd.read_csv(tmp_path / "rows.csv", dtype=str)["defect"][:4].tolist() == [
        "'=1+1",
        "'@cmd",
        'é, "quoted"',
        "00003",
    ]
    assert command("export", tmp_path / "out", "-o", tmp_path / "rows.csv").exit_code == 2


def test_predict_matches_columns_by_name_and_keeps_the_scaling(command, frame, tmp_path):
    bigclust.run(frame, tmp_path / "out", 4, id="defect", by="coil")
    old, new = (
        exported(tmp_path / "out")[150:],
        frame[150:][["depth", "constant", "defect", "width"]].assign(extra=1.5),
    )
    new.to_csv(tmp_path / "new.csv", index=False, sep=";")
    assert command("predict", tmp_path / "out", tmp_path / "new.csv", "-o", tmp_path / "new").exit_code == 0
    columns = ["defect", "cluster", "distance"]
    pd.testing.assert_frame_equal(exported(tmp_path / "new")[columns], old[columns].reset_index(drop=True))
    assert np.array_equal(
        bigclust.load(tmp_path / "out").predict(new[["width", "depth", "constant"]]), old["cluster"]
    )
    with pytest.raises(bigclust.InputError, match="depth"):
        bigclust.predict(tmp_path / "out", new.drop(columns="depth"), tmp_path / "lacking")


def test_a_store_hands_its_roles_on(command, frame, tmp_path):
    frame.to_parquet(tmp_path / "defects.parquet")
    store, roles = tmp_path / "store.zarr", ["--id", "defect", "--truth", "class", "--by", "coil"]
    assert (
        json.loads(command("ingest", tmp_path / "defects.parquet", "-o", store, *roles, "--json").stdout)[
            "rows"
        ]
        == 200
    )
    summary = bigclust.run(store, tmp_path / "out", 4)
    assert summary["indices"]["majority_vote"]["value"] == 1
    assert not (tmp_path / "out/features.zarr").exists()
    assert exported(tmp_path / "out")["defect"].tolist() == frame["defect"].tolist()
    frame[["defect", "class"]].sample(frac=1, random_state=0).to_csv(tmp_path / "labels.csv", index=False)
    for data, labels, more in [
        (store, "COIL", {}),
        (store, "class", {}),
        (store, str(tmp_path / "labels.csv"), {}),
        (frame, "coil", {"id": "defect"}),
    ]:
        assert score(data, labels, **more)["indices"]["dunn"]["value"] == pytest.approx(
            summary["indices"]["dunn"]["value"]
        )
    assert bigclust.run(store, tmp_path / "fewer", 2, drop="depth")["n_features"] == 2


def test_a_sample_is_known_by_its_rows_in_the_source(tmp_path):
    np.save(tmp_path / "x.npy", VALUES)
    assert bigclust.run(tmp_path / "x.npy", tmp_path / "out", 4, sample=60)["rows"] == 60
    rows = exported(tmp_path / "out")
    assert same_partition(rows["cluster"], CLASSES[rows["row"].astype(int)])


@pytest.mark.parametrize(("weights", "shares"), [(None, [0.5, 0.5]), ({"embedding": 3}, [0.25, 0.75])])
def test_groups_share_the_variance(tmp_path, weights, shares):
    random = np.random.default_rng(0)
    scalars, embedding = random.normal(size=(300, 40)) * 100, random.normal(size=(300, 16)) / 4
    table = pd.DataFrame(scalars).add_prefix("x").assign(embedding=list(embedding))
    summary = bigclust.run(table, tmp_path / "out", 2, weights=weights)
    variances = (
        np.hstack([scalars, embedding]) * bigclust.load(tmp_path / "out").model_.preparation.scaling.factor
    ).var(axis=0)
    assert [group["share"] for group in summary["groups"]] == shares
    assert variances[:40].sum() / variances.sum() == pytest.approx(shares[0])
    assert bigclust.run(table, tmp_path / "one", 2, groups="embedding")["n_features"] == 16
    assert bigclust.predict(tmp_path / "one", table, tmp_path / "new")["inertia"] == pytest.approx(
        bigclust.load(tmp_path / "one").inertia_
    )


def test_a_spike_is_named_and_robust_scaling_ignores_it(frame, tmp_path):
    frame.loc[0, "width"] = 1e9
    summary = bigclust.run(frame, tmp_path / "out", 2, scale="robust", drop="coil", id="defect")
    assert any("'width' comes from a few rows" in note for note in summary["notes"])
    scaling = bigclust.load(tmp_path / "out").model_.preparation.scaling
    low, middle, high = frame["width"].quantile([0.25, 0.5, 0.75])
    assert (scaling.offset[0], scaling.factor[0]) == pytest.approx((middle, 1 / (high - low)))


@given(rows=st.integers(2, 700), offset=st.sampled_from([0, 1e9]))
def test_column_statistics_are_numpys(small_blocks, rows, offset):
    random = np.random.default_rng(rows)
    values = offset + random.exponential(size=(rows, 3))
    values[1:][random.random((rows - 1, 3)) < 0.3] = np.nan
    (profile,) = Rows(open_features(values), None).reduce("profile", [ProfileColumns()])
    np.testing.assert_allclose(profile.means, np.nanmean(values, axis=0), rtol=1e-12)
    np.testing.assert_allclose(profile.variances, np.nanvar(values - offset, axis=0), rtol=1e-9, atol=1e-12)


def test_the_steel_plate_files_work_as_they_are(shared_data, tmp_path):
    raw = shared_data / "raw"
    classes = ",".join((raw / "steel_plates_faults.csv").read_text().splitlines()[0].split(",")[27:])
    jobs = {"steel_plates_faults.csv": classes, "Faults.NNA": "28:34", "Faults_blank_cells.NNA": "28:34"}
    headed, bare, gapped = (
        bigclust.run(raw / name, tmp_path / name, 7, truth=truth) for name, truth in jobs.items()
    )
    assert (headed["n_features"], headed["inertia"], headed["indices"]) == (
        27,
        bare["inertia"],
        bare["indices"],
    )
    assert (gapped["rows"], gapped["rows_skipped"]) == (1941, 5)


def test_an_absent_chunk_of_ids_is_an_error(frame, tmp_path):
    from bigclust.api.ingest import ingest_data as ingest

    ingest(frame, tmp_path / "store.zarr", id="defect")
    (tmp_path / "store.zarr/id/c/0").unlink()
    with pytest.raises(bigclust.ChunkError, match="id"):
        bigclust.run(tmp_path / "store.zarr", tmp_path / "out", 2)


def test_an_absent_chunk_is_an_error_when_ingesting_too(stored, tmp_path):
    path = stored(VALUES, (64, 2))
    (path / "c/1/0").unlink()
    with pytest.raises(bigclust.ChunkError, match="c/1/0"):
        bigclust.run(path, tmp_path / "out", 2, sample=50)


def test_a_table_can_run_into_a_url(frame, tmp_path):
    url = f"memory://{tmp_path.name}/out"
    assert bigclust.run(frame, url, 4, id="defect")["rows"] == 200
    bigclust.export(url, tmp_path / "rows.parquet")
    assert pd.read_parquet(tmp_path / "rows.parquet")["defect"].tolist() == frame["defect"].tolist()
