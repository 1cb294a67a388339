import numpy as np
import pandas as pd
import pytest
from oracles import blobs

import bigclust
from bigclust.errors import InputError
from bigclust.ingest.options import Reading
from bigclust.runs.inputs import open_data

RANDOM = np.random.default_rng(0)
VALUES = RANDOM.normal(size=(300, 2)) + 12 * (np.arange(300) % 3)[:, None]
FRAME = pd.DataFrame(VALUES, columns=["a", "b"]).assign(
    key=[f"{row:04}" for row in range(300)],
    camera=RANDOM.integers(1, 5, 300),
    seen=pd.date_range("2026-11-02", periods=300, freq="h", tz="Europe/Berlin"),
)


def exported(run):
    bigclust.export(run, run.with_name("rows.parquet"))
    return pd.read_parquet(run.with_name("rows.parquet"))


def test_part_of_a_run_keeps_its_ids_features_and_context(tmp_path):
    bigclust.run(FRAME, tmp_path / "run", k=3, id="key", indices="davies_bouldin")
    rows = exported(tmp_path / "run")
    wanted = FRAME[(rows.cluster == 1) & (FRAME.camera > 1) & (FRAME.a != 0)]
    reading = Reading(where="cluster = 1 and camera > 1 and a <> 0")
    dataset = open_data(tmp_path / "run", reading, 0, lambda: str(tmp_path / "part.zarr"))
    assert 0 < len(wanted) < 100 and dataset.ids[1].read(0, len(wanted)).tolist() == wanted.key.tolist()
    np.testing.assert_array_equal(dataset.source.read(0, len(wanted)), wanted[["a", "b"]])
    assert dataset.context["camera"].read(0, len(wanted)).tolist() == wanted.camera.tolist()
    assert (dataset.roles.time, dataset.zones) == ("seen", {"seen": "Europe/Berlin"})


@pytest.mark.slow
def test_a_run_on_a_matrix_is_data_until_the_matrix_changes(tmp_path):
    np.save(path := tmp_path / "x.npy", VALUES)
    bigclust.run(path, tmp_path / "run", k=3, indices="davies_bouldin")
    wanted = np.flatnonzero(exported(tmp_path / "run").cluster == 2)
    dataset = open_data(
        tmp_path / "run", Reading(where="cluster = 2"), 0, lambda: str(tmp_path / "part.zarr")
    )
    assert dataset.ids[1].read(0, 100).astype(int).tolist() == wanted.tolist()
    np.testing.assert_array_equal(dataset.source.read(0, 100), VALUES[wanted])
    np.save(path, VALUES[::-1])
    with pytest.raises(InputError, match="changed"):
        open_data(tmp_path / "run", Reading(), 0, lambda: str(tmp_path / "all.zarr"))


@pytest.mark.slow
def test_features_with_absent_chunks_are_read_again_as_the_run_read_them(stored, tmp_path):
    values = np.vstack([np.zeros((20, 2)), blobs(15)[0]])
    path, quick = stored(values, (20, 2), config={"write_empty_chunks": False}), "davies_bouldin"
    bigclust.run(path, run := tmp_path / "run", "3:4", indices=quick, allow_absent_chunks=True)
    assert bigclust.cut(run, k=3, out=tmp_path / "cut").rows == len(values)
    assert bigclust.run(run, tmp_path / "part", 2, where="cluster >= 0", indices=quick).rows == len(values)
