import numpy as np
import zarr

from bigclust.data import files
from bigclust.engine.folders import map_files


def test_the_parts_hold_every_file_once_and_in_order(tmp_path, monkeypatch):
    monkeypatch.setattr("bigclust.engine.folders._ENTRIES_IN_A_TASK", 5)
    group = zarr.create_group(place := str(tmp_path / "rows.zarr"))
    group.create_array("a", data=np.arange(1, 13), chunks=(1,))
    group.create_array("a-b", data=np.ones((12, 2)), chunks=(1, 1))
    group.create_array("c", data=np.ones(2), chunks=(1,))
    (tmp_path / "rows.zarr/a/c/.DS_Store").touch()
    parts = map_files("listing", place, lambda _, sizes: list(sizes.items()))
    assert len(parts) == 6
    assert [file for part in parts for file in part] == sorted(files.sizes_under(place).items())
    assert map_files("listing", f"{place}/a/c/0", lambda _, sizes: list(sizes)) == [[""]]
    assert map_files("listing", f"{place}/absent", lambda _, sizes: sizes) == []
