import errno
import io
import json
import shutil
from functools import partial

import dask
import numpy as np
import pandas as pd
import pytest
import zarr
from folders import digest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from oracles import blobs

import bigclust
from bigclust.engine import checkpoints, packing
from bigclust.engine.progress import Watcher, watched_by
from bigclust.kmeans.coreset import Sample

VALUES = blobs(200)[0]


class Breaking(Watcher):
    def __init__(self, stage=None, fraction=0, action=None):
        self.at, self.action, self.seen = (stage, fraction), action, []

    def advance(self, stage, fraction):
        self.seen.append((stage, fraction))
        if stage == self.at[0] and fraction >= self.at[1]:
            self.at = None, 0
            self.action()


def raising(error):
    def action():
        raise error

    return action


def same(one, other):
    if type(one) is not type(other):
        return False
    if isinstance(one, np.ndarray | np.generic):
        return (one.dtype, one.shape, one.tobytes()) == (other.dtype, other.shape, other.tobytes())
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(same, one, other))
    if isinstance(one, dict | Sample):
        return same(*(list(getattr(each, "__dict__", each).items()) for each in (one, other)))
    return repr(one) == repr(other)


ARRAYS = arrays(st.sampled_from(["f4", "f8", "i8", "?", "U2"]), st.sampled_from([(), (0,), (2, 3)]))
LEAVES = st.none() | st.integers() | st.floats() | st.text() | ARRAYS | st.floats(width=32).map(np.float32)


@given(
    st.recursive(
        LEAVES,
        lambda inner: (
            st.lists(inner)
            | st.tuples(inner)
            | st.dictionaries(st.integers(), inner)
            | st.builds(Sample, inner, inner)
        ),
        max_leaves=6,
    )
)
def test_a_packed_value_comes_back_bit_for_bit(value):
    assert same(packing.unpack(packing.pack(value), "here"), value)


def test_a_damaged_or_foreign_checkpoint_is_refused():
    content = bytearray(packing.pack(np.zeros(1000)))
    content[len(content) // 2] ^= 1
    text = json.dumps({"format_version": 1, "value": ["pathlib:Path", ["dict", ["list", []]]]})
    np.savez(foreign := io.BytesIO(), json=np.frombuffer(text.encode(), np.uint8))
    for each in (bytes(content), foreign.getvalue(), b""):
        with pytest.raises(bigclust.InputError, match="Delete it"):
            packing.unpack(each, "here")


@pytest.mark.parametrize("stage", ["Lloyd step", "indices", "writing rows"])
def test_a_resumed_stage_reads_only_what_was_not_saved(
    stage, stored, tmp_path, small_blocks, nothing_kept, monkeypatch
):
    monkeypatch.setattr(checkpoints, "SEGMENT_BLOCKS", 1)
    path, options = stored(VALUES, (128, 2)), {"k": 4, "exact": False}
    with watched_by(Breaking(stage, 0.9, raising(KeyboardInterrupt))), pytest.raises(KeyboardInterrupt):
        bigclust.run(path, tmp_path / "broken", **options)
    with watched_by(resumed := Breaking()):
        bigclust.run(path, tmp_path / "broken", **options)
    with watched_by(unbroken := Breaking()):
        bigclust.run(path, tmp_path / "whole", **options)
    assert digest(tmp_path / "broken") == digest(tmp_path / "whole")
    again, whole = ([name for name, fraction in each.seen if fraction] for each in (resumed, unbroken))
    assert "sampling" not in again
    assert again.count(stage) < whole.count(stage)
    assert not (tmp_path / "broken/checkpoints").exists()


@pytest.mark.parametrize("removed", [False, True])
def test_rows_with_ids_are_written_on_from_where_they_stopped(tmp_path, nothing_kept, monkeypatch, removed):
    monkeypatch.setattr(checkpoints, "WORTH_SAVING", 0)
    monkeypatch.setattr("bigclust.engine.output._CHUNK_VALUES", 300)
    frame = pd.DataFrame(VALUES, columns=["x", "y"]).assign(
        key=[f"é{i}" for i in range(len(VALUES))], line="A"
    )
    bigclust.ingest_data(frame, store := tmp_path / "store.zarr", id="key", by="line")
    monkeypatch.setattr("bigclust.data.source._LARGEST_BLOCK_BYTES", 2048)
    run = partial(bigclust.run, store, k=4, indices="davies_bouldin", row_isolation=True)
    with (
        watched_by(Breaking("exact neighbours", 0, raising(KeyboardInterrupt))),
        pytest.raises(KeyboardInterrupt),
    ):
        run(tmp_path / "broken")
    (tmp_path / f"broken/rows.zarr/cluster/c/0.{'a' * 32}.partial").write_text("left by kill -9")
    if removed:
        shutil.rmtree(tmp_path / "broken/rows.zarr")
    with watched_by(resumed := Breaking()):
        run(tmp_path / "broken")
    run(tmp_path / "whole")
    assert digest(tmp_path / "broken") == digest(tmp_path / "whole")
    assert any(name == "writing rows" and fraction for name, fraction in resumed.seen) == removed


def test_every_read_of_a_run_can_be_saved_and_found_again(stored, tmp_path, nothing_kept, monkeypatch):
    monkeypatch.setattr(checkpoints, "WORTH_SAVING", 0)
    path, options = stored(VALUES, (128, 2)), {"k": [3, 4], "exact": False}

    def interrupt(*_):
        raise KeyboardInterrupt

    # After the last read of the indices, and before their stage has its own checkpoint.
    monkeypatch.setattr("bigclust.selection.sweep.choose", interrupt)
    with pytest.raises(KeyboardInterrupt):
        bigclust.run(path, tmp_path / "out", **options)
    monkeypatch.setattr("bigclust.data.zarr_source.ZarrArray.read", lambda *_: pytest.fail("read again"))
    with pytest.raises(KeyboardInterrupt):
        bigclust.run(path, tmp_path / "out", **options)


def test_all_pairs_go_on_where_they_stopped(stored, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "WORTH_SAVING", 0)
    monkeypatch.setattr("bigclust.neighbours.scan.Accumulator.most_queries", 64)
    monkeypatch.setattr("bigclust.engine.pairs.PairStatistic.pieces_per_thread", 1)
    path, options = stored(VALUES, (800, 2)), {"k": 4, "indices": "isolation,silhouette"}
    with dask.config.set(num_workers=1):
        with (
            watched_by(Breaking("all pairs", 0.7, raising(KeyboardInterrupt))),
            pytest.raises(KeyboardInterrupt),
        ):
            bigclust.run(path, tmp_path / "broken", **options)
        with watched_by(resumed := Breaking()):
            bigclust.run(path, tmp_path / "broken", **options)
        with watched_by(unbroken := Breaking()):
            bigclust.run(path, tmp_path / "whole", **options)
    again, whole = (sum(name == "all pairs" for name, _ in each.seen) for each in (resumed, unbroken))
    assert again < whole / 2
    assert digest(tmp_path / "broken") == digest(tmp_path / "whole")


def test_a_passing_fault_costs_no_checkpoint(tmp_path):
    def run(fault):
        with watched_by(Breaking("cluster means", 0, raising(fault))):
            bigclust.run(stored_path, tmp_path / "out", 4)

    stored_path = tmp_path / "values.npy"
    np.save(stored_path, blobs(20_000)[0])  # More than one block, or no progress is reported.
    with pytest.raises(OSError, match="disk is full"):
        run(OSError(errno.ENOSPC, "No space left on device"))
    with pytest.raises(bigclust.InputError, match="out of reach"):
        run(bigclust.ChunkError("out of reach"))
    assert (tmp_path / "out/checkpoints/clustering.npz").exists()


def test_rows_that_change_during_a_run_are_noticed_and_appended_ones_are_left_out(
    stored, tmp_path, small_blocks
):
    array = zarr.open_array(path := stored(VALUES, (128, 2)))
    options = {"k": 4, "indices": "davies_bouldin"}
    bigclust.run(path, tmp_path / "quiet", **options)
    with watched_by(Breaking("searching", 0, lambda: array.append(VALUES + 100))):
        bigclust.run(path, tmp_path / "growing", **options)
    assert digest(tmp_path / "growing") == digest(tmp_path / "quiet")
    with (
        watched_by(Breaking("cluster means", 0, lambda: array.__setitem__(200, 5))),
        pytest.raises(bigclust.InputError, match="c/1/0 changed during the run"),
    ):
        bigclust.run(path, tmp_path / "changing", **options)
    assert not (tmp_path / "changing/summary.json").exists()
