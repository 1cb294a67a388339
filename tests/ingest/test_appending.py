"""No row is lost or doubled, whatever is appended and wherever a write stops."""

import errno
import os
import re
import sqlite3
import threading
from contextlib import closing
from itertools import pairwise

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from faults import contents, crashes, failures
from hypothesis import given, settings
from hypothesis import strategies as st

from bigclust.data.feature_store import FeatureStore, is_feature_store
from bigclust.errors import InputError
from bigclust.ingest.dataset import Dataset
from bigclust.ingest.pipeline import ingest
from bigclust.ingest.readers import table
from bigclust.ingest.store import deduplication as repeats
from bigclust.ingest.store import parts, tables
from bigclust.ingest.store.parts import PartReader

RANDOM = np.random.default_rng(0)
DISTINCT = pd.DataFrame(RANDOM.random((400, 2)), columns=["a", "b"])
COARSE = pd.DataFrame(RANDOM.integers(0, 4, (400, 2)) + 0.5, columns=["a", "b"])
NAMED = DISTINCT.assign(key=[f"{row:04}" for row in range(400)], kind="pit")


@pytest.fixture(autouse=True, scope="module")
def small_chunks_and_batches():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("bigclust.ingest.store.writer.CHUNK_BYTES", 2048)
        patch.setattr("bigclust.ingest.store.writer.TEXT_CHUNK_ROWS", 128)
        patch.setattr(table, "BATCH_BYTES", 1)
        patch.setattr(repeats, "RUN_ROWS", 150)
        yield


@pytest.fixture
def out(tmp_path):
    (tmp_path / "stores").mkdir()
    return tmp_path / "stores" / "s.zarr"


def assert_holds(path, frame):
    store = FeatureStore.open(path)
    np.testing.assert_array_equal(store.features[: store.rows], frame[["a", "b"]])
    if store.ids is not None:
        assert store.ids[: store.rows].tolist() == frame.key.tolist()


def saved(folder, frame, edges):
    for number, (start, stop) in enumerate(pairwise(edges)):
        frame[start:stop].to_csv(folder / f"part-{number}.csv", index=False)
    return folder / "part-*.csv"


@pytest.mark.parametrize("frame", [DISTINCT, COARSE, NAMED], ids=["distinct", "coarse", "named"])
@pytest.mark.parametrize(
    "spans", [[(0, 200), (200, 300), (0, 300)], [(0, 200), (130, 300)]], ids=["joined", "rolling"]
)
def test_overlapping_files_add_each_row_once(out, frame, spans):
    for start, stop in spans:
        store = ingest(frame[start:stop], out, append=True, id="key" if "key" in frame else None)
    assert_holds(out, frame[:300])
    assert "already in the store" in store.notes[0]


@pytest.mark.parametrize("frame", [DISTINCT, COARSE, NAMED], ids=["distinct", "coarse", "named"])
def test_the_append_that_makes_the_store_adds_each_row_once_too(out, frame):
    files = [frame[:200], frame[200:300], frame[:400]]
    store = ingest(files, out, append=True, id="key" if "key" in frame else None)
    assert_holds(out, frame)
    assert not any("share their id" in note for note in store.notes)


def test_with_ids_stored_rows_are_read_only_as_far_back_as_they_overlap(out, monkeypatch):
    monkeypatch.setattr("bigclust.data.source._BLOCK_BYTES", 2048)
    ingest(NAMED[:390], out, id="key")
    hashed, keys = [], repeats._keys
    monkeypatch.setattr(repeats, "_keys", lambda rows, image: hashed.append(len(rows)) or keys(rows, image))
    ingest(NAMED[380:], out, append=True)
    assert sum(hashed) < 200
    ingest(NAMED[3:9], out, append=True)
    with pytest.raises(InputError, match="'0005'"):
        ingest(NAMED[5:6].assign(a=7.0), out, append=True)
    assert_holds(out, NAMED)


def test_ids_that_repeat_far_apart_in_the_store_may_repeat_again(out, monkeypatch):
    monkeypatch.setattr("bigclust.data.source._BLOCK_BYTES", 2048)
    monkeypatch.setattr(repeats, "RUN_ROWS", 1024)
    frame = NAMED.assign(key=NAMED.key.where(NAMED.index < 389, NAMED.key[0]))[:391]
    ingest(frame[:390], out, id="key")
    ingest(frame[390:], out, append=True)
    assert_holds(out, frame)


def test_a_row_without_an_id_is_sought_in_the_whole_store(out, monkeypatch):
    monkeypatch.setattr("bigclust.data.source._BLOCK_BYTES", 2048)
    frame = NAMED.assign(key=NAMED.key.where(NAMED.index != 2, ""))
    ingest(frame, out, id="key")
    ingest(frame[2:3], out, append=True)
    assert_holds(out, frame)


def test_files_of_one_append_may_overlap_each_other(out):
    ingest(NAMED[:100], out, id="key")
    ingest([NAMED[50:200], NAMED[150:300]], out, append=True)
    assert_holds(out, NAMED[:300])


@settings(max_examples=6)
@given(st.lists(st.integers(1, 150), min_size=2, max_size=3))
def test_a_file_that_grows_adds_only_its_new_rows(tmp_path_factory, lengths):
    path = tmp_path_factory.mktemp("store") / "s.zarr"
    for length in sorted(lengths):
        ingest(DISTINCT[:length], path, append=True)
        assert_holds(path, DISTINCT[:length])


def test_rows_that_are_equal_by_chance_are_kept(out):
    for frame in COARSE, COARSE.sort_values(["a", "b"]).iloc[np.r_[0:400:2, 1:400:2]] // 2:
        ingest(frame[:200], out, overwrite=True)
        ingest(frame[200:], out, append=True)
        assert_holds(out, frame)


def test_a_small_store_does_not_make_coarse_rows_look_distinct(out):
    first = COARSE.drop_duplicates()[:12]
    ingest(first, out)
    ingest(COARSE[200:], out, append=True)
    assert_holds(out, pd.concat([first, COARSE[200:]]))


def test_a_short_overlap_is_found_although_one_defect_is_listed_twice(out):
    frame = pd.concat([DISTINCT[:5], DISTINCT[4:]])
    ingest(frame[:200], out)
    ingest(frame[198:], out, append=True)
    assert_holds(out, frame)


def test_a_few_stored_rows_amid_new_ones_are_named(out):
    ingest(DISTINCT[:200], out)
    mixed = pd.concat([DISTINCT[200:220], DISTINCT[7:10], DISTINCT[220:]])
    assert "3 row(s) equal stored ones" in ingest(mixed, out, append=True).notes[0]


def test_a_file_may_grow_while_its_codes_turn_to_text(out):
    frame = NAMED.assign(coil=["NA", *["77"] * 249, *["R7"] * 150])
    for rows in 200, 300, 400:
        ingest(frame[:rows], out, id="key", append=True)
    assert_holds(out, frame)


def test_stored_rows_in_another_order(out):
    shuffled = DISTINCT.sample(frac=1, random_state=0)
    ingest(DISTINCT[:300], out)
    ingest(shuffled, out, append=True)
    assert_holds(out, pd.concat([DISTINCT[:300], shuffled[shuffled.index >= 300]]))


@pytest.mark.parametrize(
    ("options", "message"), [({"id": "key"}, "ids of.*'0007'"), ({"drop": "key"}, "features of")]
)
def test_an_edited_file_is_refused(out, options, message):
    ingest(NAMED[:100], out, truth="kind", **options)
    with pytest.raises(InputError, match=message):
        ingest(NAMED.assign(kind=NAMED.kind.mask(NAMED.index == 7, "dent")), out, append=True)
    assert_holds(out, NAMED[:100])


def test_a_refusal_leaves_no_thread_to_the_garbage_collector(out):
    ingest(NAMED, out, id="key")
    before = set(threading.enumerate())
    with pytest.raises(InputError) as refusal:  # which keeps the frames alive
        ingest(NAMED.assign(a=0.5), out, append=True)
    left = [each.name for each in set(threading.enumerate()) - before]
    assert not [name for name in left if name.startswith("ThreadPoolExecutor")], refusal


def test_repeated_ids_are_kept_and_named_but_blank_ones_are_no_repeats(out):
    frame = NAMED.replace({"0090": "0003", "0004": "", "0005": ""})
    *_, blank, repeated = ingest(frame[:100], out, id="key").notes
    assert "2 row(s) have a blank id" in blank
    assert "2 row(s) share their id with another, such as '0003'." in repeated
    # These ids were never unique, so more repeats are no sign of an overlap.
    assert "10 row(s) share" in ingest(frame[10:20].assign(a=0.5), out, append=True).notes[-1]
    assert not ingest(frame[100:120], out, append=True).notes


def test_a_database_gives_its_new_and_late_rows(out, tmp_path):
    def snapshot(frame):
        with closing(sqlite3.connect(tmp_path / "defects.db")) as connection:
            frame.to_sql("defects", connection, if_exists="replace", index=False)
        return tmp_path / "defects.db"

    first = NAMED[:200].drop(index=50)
    ingest(snapshot(first), out, id="key", truth="kind")
    store = ingest(snapshot(NAMED[:300].assign(kind="dent")[::-1]), out, append=True)
    assert_holds(out, pd.concat([first, NAMED[200:300][::-1], NAMED[50:51]]))
    assert "199 of those have another class" in store.notes[-1]


def test_unchanged_files_are_not_opened_again(out, tmp_path, monkeypatch):
    ingest(glob := saved(tmp_path, NAMED, range(0, 301, 100)), out, id="key")
    opened, open_table = [], parts.open_table
    for module in parts, tables:
        monkeypatch.setattr(
            module, "open_table", lambda path, how: opened.append(path.name) or open_table(path, how)
        )
    before = contents(out)
    assert "3 files" in ingest(glob, out, append=True).notes[0]
    assert (opened, contents(out)) == ([], before)
    NAMED[200:].to_csv(tmp_path / "part-2.csv", index=False)
    ingest(glob, out, append=True)
    assert opened == ["part-2.csv"]
    assert_holds(out, NAMED)


def test_workers_read_the_parts_and_the_store_has_the_same_bytes(out, tmp_path, monkeypatch):
    coils = np.where(NAMED.index == 250, "", "77")
    glob, spooled, spool = (
        saved(tmp_path, NAMED.assign(coil=coils), range(0, 401, 100)),
        [],
        PartReader._spool,
    )
    monkeypatch.setattr(PartReader, "_spool", lambda *given: spooled.append(given[-1].name) or spool(*given))
    for threads in 1, 4:
        with dask.config.set(num_workers=threads):
            ingest(glob, tmp_path / str(threads), id="key", truth="kind", where="a > 0.1")
    assert sorted(spooled) == ["part-1.csv", "part-2.csv", "part-3.csv"]
    assert contents(tmp_path / "1") == contents(tmp_path / "4")


@pytest.mark.parametrize("workers", [1, 2, 3])
def test_one_table_is_read_by_as_many_threads_as_there_are_workers(out, monkeypatch, workers):
    started, start = [], parts.ThreadPoolExecutor
    monkeypatch.setattr(parts, "ThreadPoolExecutor", lambda count: started.append(count) or start(count))
    with dask.config.set(num_workers=workers):
        ingest(NAMED, out, id="key")
    assert 1 + sum(started) == workers
    assert_holds(out, NAMED)


@pytest.mark.slow
def test_workers_that_one_table_cannot_use_are_mentioned(out, tmp_path, command):
    glob = saved(tmp_path, NAMED, range(0, 401, 100))
    for source, is_said in [(tmp_path / "part-0.csv", True), (glob, False)]:
        result = command("ingest", source, "-o", out, "--overwrite", "--workers", 4)
        assert (result.exit_code, "only a few threads" in result.output) == (0, is_said)


def test_an_ingest_goes_on_from_its_checkpoint(out, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "CHECKPOINT_VALUES", 1)
    glob = saved(tmp_path, NAMED, range(0, 401, 100))
    NAMED[300:].assign(a="oops").to_csv(tmp_path / "part-3.csv", index=False)
    with pytest.raises(InputError, match="oops"):
        ingest(glob, out, id="key")
    assert not out.exists()
    NAMED[300:].to_csv(tmp_path / "part-3.csv", index=False)
    read, original = [], PartReader._read
    monkeypatch.setattr(PartReader, "_read", lambda *given: read.append(given[1]) or original(*given))
    with dask.config.set(num_workers=1):
        ingest(glob, out, id="key")
        assert read == [tmp_path / "part-3.csv"]
        ingest(glob, tmp_path / "unbroken", id="key")
    assert contents(out) == contents(tmp_path / "unbroken")
    assert list(out.parent.iterdir()) == [out]


@pytest.mark.parametrize("encoding", [{"compressors": [zarr.codecs.ZstdCodec()]}, {"chunks": (128, 1)}])
def test_a_store_that_another_tool_encoded_is_not_written_over(out, tmp_path, encoding):
    ingest(DISTINCT[:200], out)
    data = xr.open_zarr(out, consolidated=False, chunks=None)
    data.features.encoding |= encoding
    data.to_zarr(copy := tmp_path / "copy.zarr", consolidated=False)
    before = contents(copy)
    with pytest.raises(InputError, match="recompressed or rechunked"):
        ingest(DISTINCT[200:], copy, append=True)
    assert contents(copy) == before
    ingest(copy, out, overwrite=True)
    ingest(DISTINCT[200:], out, append=True)
    assert_holds(out, DISTINCT)


def test_what_a_store_cannot_hold_is_refused(out):
    ingest(DISTINCT[:100].astype("float32"), out)
    huge = DISTINCT[100:].assign(b=lambda frame: frame.b.mask(frame.index == 170, 1e40))
    with pytest.raises(InputError, match=r"row 71: 1e\+40 in column 'b' is too large for float32"):
        ingest(huge, out, append=True)
    with pytest.raises(InputError, match="has numbers in 'depth'"):
        ingest(DISTINCT[100:].assign(depth=0.5), out, append=True)
    store = ingest(huge.assign(depth=0.5), out, append=True, drop="depth", na_values="1e40")
    assert np.argwhere(~np.isfinite(store.features[:])).tolist() == [[170, 1]]


def test_an_ingest_never_replaces_what_it_reads(out, tmp_path):
    ingest(NAMED, out, id="key", truth="kind")
    (link := tmp_path / "link").symlink_to(out)
    for source, options in [
        (link, {}),
        (zarr.open_array(out / "features"), {}),
        (NAMED, {"truth": link / "truth"}),
    ]:
        with pytest.raises(InputError, match="both a source and the output"):
            ingest(source, out, overwrite=True, **options)
    assert_holds(out, NAMED)


def test_the_store_is_zarr_3_whatever_the_default(out):
    with zarr.config.set({"default_zarr_format": 2}):
        for start in 0, 200:
            ingest(NAMED[start : start + 200], out, id="key", append=True)
    assert_holds(out, NAMED)


def test_nothing_is_committed_before_it_is_on_the_disk(out, monkeypatch):
    """A power cut loses what was not synced, so a rename must follow the sync of all that it commits."""
    ingest(NAMED[:100], out, id="key")
    before, synced, fsync, rename = contents(out), set(), os.fsync, os.replace

    def checked_rename(source, target):
        assert os.stat(source).st_ino in synced  # noqa: PTH116
        if target == str(out / "zarr.json"):
            changed = [name for name, content in contents(out).items() if before.get(name) != content]
            assert len(changed) > 8
            assert {(out / name).stat().st_ino for name in changed} <= synced
            assert {(out / name).parent.stat().st_ino for name in changed} <= synced
            commits.append(target)
        rename(source, target)

    commits, inode = [], (out / "features/c/0/0").stat().st_ino
    monkeypatch.setattr(
        os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino) or fsync(descriptor)
    )
    monkeypatch.setattr("pathlib.Path.replace", lambda source, target: checked_rename(source, str(target)))
    with (out / "features/c/0/0").open("rb") as committed:
        ingest(NAMED[100:], out, append=True)
        assert committed.read() == before["features/c/0/0"]
        assert (out / "features/c/0/0").stat().st_ino != inode
    assert len(commits) == 1


OLD, NEW = NAMED[:100].assign(coil="77"), NAMED[100:150].assign(coil="R7")  # so that the column widens


def _outcomes(out, mode):
    if mode != "fresh":
        ingest(OLD, out, id="key")
    options = {"id": "key", "append": mode != "overwrite", "overwrite": mode == "overwrite"}
    return (lambda: ingest(NEW, out, **options)), pd.concat([OLD, NEW]) if mode == "append" else NEW


def _assert_whole(out, frames):
    dataset = Dataset.of(FeatureStore.open(out))
    (frame,) = {len(each): each for each in frames if len(each) == dataset.source.n_rows}.values()
    assert_holds(out, frame)
    assert dataset.as_text("coil").read(0, len(frame)).tolist() == frame.coil.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["fresh", "append", "overwrite"])
@pytest.mark.parametrize("fault", [crashes, failures])
def test_a_fault_at_any_step_leaves_the_old_rows_or_the_new(out, tmp_path, mode, fault):
    action, final = _outcomes(out, mode)
    for state in fault(out.parent, action):
        if state.error:
            assert re.search("disk is full|moved into place .*No space", str(state.error)), state.step
        if mode != "fresh" or is_feature_store(out):
            _assert_whole(out, [OLD, final])
        action()
        _assert_whole(out, [final])
        assert list(out.parent.iterdir()) == [out], state.step


def test_a_read_only_folder_is_named(out):
    state = next(failures(out.parent, lambda: ingest(DISTINCT, out), code=errno.EROFS))
    assert "Access was denied" in str(state.error)
