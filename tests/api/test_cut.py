import os

import numpy as np
import pandas as pd
import pytest
import zarr
from oracles import blobs, same_partition

import bigclust

VALUES, CLASSES = blobs(100)
CHEAP = {"indices": "davies_bouldin"}


def clusters(out):
    return zarr.open_array(out / "rows.zarr/cluster", mode="r")[:]


@pytest.mark.parametrize("method", ["kmeans", pytest.param("ward", marks=pytest.mark.slow)])
def test_a_cut_is_the_sweeps_own_clustering_and_can_be_cut_back(method, tmp_path):
    first = bigclust.run(VALUES, tmp_path / "run", "2:6", method=method, **CHEAP)
    finer = bigclust.cut(tmp_path / "run", k=6, out=tmp_path / "finer")
    assert (finer.k, finer.levels) == (6, [2, 3, 4, 5, 6])
    assert (finer.inertia, finer.indices) == (first.sweep[-1].inertia, first.sweep[-1].indices)
    bigclust.cut(tmp_path / "finer", first.k, tmp_path / "back")
    assert np.array_equal(clusters(tmp_path / "back"), clusters(tmp_path / "run"))
    with pytest.raises(bigclust.InputError, match="has k = 2 to 6, and not 9"):
        bigclust.cut(tmp_path / "run", 9, tmp_path / "other")


def test_a_level_of_the_tree_nests_and_keeps_ids_context_and_labels(tmp_path):
    table = pd.DataFrame(VALUES, columns=["a", "b"]).assign(
        name=[f"D{i}" for i in range(400)], camera=CLASSES % 2
    )
    bigclust.run(table, tmp_path / "run", id="name", **CHEAP)
    assert same_partition(clusters(tmp_path / "run"), CLASSES)
    bigclust.label(tmp_path / "run", pd.DataFrame({"name": ["D7"], "label": "pit"}))
    bigclust.cut(tmp_path / "run", 2, tmp_path / "coarse")
    bigclust.export(tmp_path / "coarse", tmp_path / "rows.parquet")
    rows = pd.read_parquet(tmp_path / "rows.parquet")
    assert rows["cluster"].nunique() == 2
    assert (rows.groupby(CLASSES)["cluster"].nunique() == 1).all()
    assert rows.loc[7, ["name", "label", "camera"]].tolist() == ["D7", "pit", CLASSES[7] % 2]


def test_a_cut_of_a_matrix_keeps_its_known_classes(tmp_path):
    bigclust.run(VALUES, tmp_path / "run", "3:4", truth=CLASSES, indices="davies_bouldin,adjusted_rand")
    assert bigclust.cut(tmp_path / "run", 4, tmp_path / "cut").indices["adjusted_rand"].value == 1


def test_data_that_has_changed_is_refused(tmp_path):
    np.save(data := tmp_path / "data.npy", VALUES)
    bigclust.run(data, tmp_path / "run", "3:4", **CHEAP)
    before = data.stat()
    np.save(data, VALUES[::-1])
    os.utime(data, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(bigclust.InputError, match="changed since"):
        bigclust.cut(tmp_path / "run", 3, tmp_path / "cut")
