import numpy as np
import pytest
import zarr

from bigclust.data import storage
from bigclust.data.zarr_source import from_array
from bigclust.errors import ChunkError
from bigclust.retrieval.lookup import entries_at, entries_between, rows_with

TEXTS = np.array(["", "傷", "twin", *(f"D{row}" * (row % 4) for row in range(19)), "twin"], object)


@pytest.mark.parametrize("is_on_disk", [True, False])
def test_text_is_picked_out_of_its_chunks_and_a_lost_one_is_named(tmp_path, monkeypatch, is_on_disk):
    monkeypatch.setattr("bigclust.retrieval.lookup._FEW_TEXTS", 0)
    chunks = {}
    group = zarr.create_group(tmp_path if is_on_disk else chunks)
    storage.write(array := storage.create_array(group, "id", TEXTS.shape, str, 5, ["row"]), 0, TEXTS)
    column, rows = from_array(array, False), [22, 1, 0, 9, 10, 1]
    assert entries_at(column, rows).tolist() == TEXTS[rows].tolist()
    for start, stop in [(0, 23), (7, 9), (4, 15), (20, 23)]:
        assert entries_between(column, start, stop).tolist() == TEXTS[start:stop].tolist()
    assert rows_with(column, ["twin", "傷", "absent"]) == {"twin": [2, 22], "傷": [1]}
    if is_on_disk:
        (tmp_path / "id/c/1").unlink()
    else:
        del chunks["id/c/1"]
    with pytest.raises(ChunkError, match="c/1"):
        entries_at(column, [6])
