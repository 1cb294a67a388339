import json
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from bigclust.data.feature_store import RECORD, FeatureGroup, FeatureStore, Layout, Roles, is_feature_store
from bigclust.errors import InputError
from bigclust.ingest.store import writer as writer_module
from bigclust.ingest.store.destination import locked
from bigclust.ingest.store.writer import writing

KEPT = ("line", "../../up", "Line", "features")
LAYOUT = Layout(
    ("a", "b"), (FeatureGroup("scalars", "scalars", (0, 1)),), roles=Roles("key", ("class",)), kept=KEPT
)
BARE = Layout(LAYOUT.columns, LAYOUT.groups)


@pytest.fixture(autouse=True, scope="module")
def chunks_of_eight_rows():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(writer_module, "CHUNK_BYTES", 128)
        patch.setattr(writer_module, "TEXT_CHUNK_ROWS", 16)
        yield


@contextmanager
def write_store(path, layout, append=False, overwrite=False):
    with locked(path, (), append, overwrite) as destination, writing(destination, layout) as writer:
        yield writer


def matrix(start, stop):
    return np.arange(2.0 * start, 2.0 * stop).reshape(-1, 2)


def add(writer, start, stop):
    ids = [f"{row:04}" for row in range(start, stop)]
    kept = {name: [name] * len(ids) for name in KEPT}
    writer.write(matrix(start, stop), ids=ids, truth=[""] * len(ids), kept=kept)


def assert_holds(path, rows):
    store = FeatureStore.open(path)
    assert store.rows == rows
    np.testing.assert_array_equal(store.features[:rows], matrix(0, rows))
    if store.ids is not None:
        assert store.ids[:rows].tolist() == [f"{row:04}" for row in range(rows)]


@pytest.fixture
def path(tmp_path):
    with write_store(tmp_path / "s.zarr", LAYOUT) as writer:
        writer.notes.append("a note")
        add(writer, 0, 11)
    return tmp_path / "s.zarr"


def test_xarray_opens_the_store_and_no_column_name_leaves_it(path):
    store = FeatureStore.open(path)
    assert (store.layout, store.notes) == (LAYOUT, ("a note",))
    assert {name: array[0] for name, array in store.kept.items()} == {name: name for name in KEPT}
    assert list(path.parent.iterdir()) == [path]
    assert (path / "truth/c/0").exists(), "empty chunks are written"
    data = xr.open_zarr(path, consolidated=False)
    assert data.features.sel(feature="b").values.tolist() == matrix(0, 11)[:, 1].tolist()
    assert data.line.dims == ("row",)


@settings(derandomize=True, deadline=None, max_examples=10)
@given(st.lists(st.lists(st.integers(1, 20), min_size=1, max_size=3), min_size=1, max_size=3))
def test_batches_and_appends_of_any_size_add_up(tmp_path_factory, appends):
    path, rows = tmp_path_factory.mktemp("store") / "s.zarr", 0
    for sizes in appends:
        with write_store(path, BARE, append=True) as writer:
            for size in sizes:
                writer.write(matrix(rows, rows + size))
                rows += size
    assert_holds(path, rows)


@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_a_failure_leaves_the_old_rows(path, mode):
    with pytest.raises(KeyboardInterrupt), write_store(path, LAYOUT, **{mode: True}) as writer:
        add(writer, 100, 140)
        raise KeyboardInterrupt
    assert_holds(path, 11)
    assert xr.open_zarr(path, consolidated=False).sizes["row"] == 11


def test_a_killed_writer_commits_nothing_and_the_retry_works(path):
    script = """
import os, sys, numpy as np
from bigclust.data.feature_store import FeatureStore
from bigclust.ingest.store.destination import locked
from bigclust.ingest.store.writer import writing
layout, junk = FeatureStore.open(sys.argv[1]).layout, ["junk"] * 40
with (
    locked(sys.argv[1], (), True, False) as first, writing(first, layout) as old,
    locked(sys.argv[2], (), False, False) as second, writing(second, layout) as new,
):
    for writer in old, new:
        writer.write(np.ones((40, 2)), ids=junk, truth=junk, kept=dict.fromkeys(layout.kept, junk))
    os._exit(9)
"""
    fresh = path.with_name("fresh.zarr")
    assert subprocess.run([sys.executable, "-c", script, path, fresh]).returncode == 9
    assert not is_feature_store(fresh)
    assert_holds(path, 11)
    (path / f"features/c/1/0.{'a0' * 16}.partial").touch()
    for target, start in [(path, 11), (fresh, 0)]:
        with write_store(target, LAYOUT, append=True) as writer:
            add(writer, start, 20)
        assert_holds(target, 20)
    assert set(path.parent.iterdir()) == {path, fresh}
    assert not list(path.rglob("*.partial"))


def test_only_what_bigclust_wrote_is_overwritten(path):
    with pytest.raises(InputError, match="--overwrite"), write_store(path, BARE):
        pass
    with pytest.raises(InputError, match="not a bigclust"), write_store(path.parent, BARE, overwrite=True):
        pass
    (path / "mine.txt").touch()
    with pytest.raises(InputError, match=r"mine\.txt"), write_store(path, BARE, overwrite=True):
        pass
    (path / "mine.txt").unlink()
    with write_store(path, BARE, overwrite=True) as writer:
        writer.write(matrix(0, 3))
    assert_holds(path, 3)


def test_a_second_writer_is_refused(path):
    with write_store(path, LAYOUT, append=True) as writer:
        with pytest.raises(InputError, match="Another ingest"), write_store(path, LAYOUT, append=True):
            pass
        add(writer, 11, 12)
    assert_holds(path, 12)


def test_a_later_format_is_refused(path):
    metadata = json.loads((path / "zarr.json").read_text())
    metadata["attributes"][RECORD]["format_version"] = 3
    (path / "zarr.json").write_text(json.dumps(metadata))
    with pytest.raises(InputError, match="version 3"):
        FeatureStore.open(path)
