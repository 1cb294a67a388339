"""A result is reused only for data that is known to be the same, and no input is ever replaced."""

import os
import sqlite3
from contextlib import closing
from dataclasses import dataclass

import dask.array
import h5py
import numpy as np
import pytest
import zarr
from faults import contents

from bigclust import InputError
from bigclust.data import files
from bigclust.records import Result
from bigclust.runs.folder.fingerprint import Input, fingerprint
from bigclust.runs.job import carry_out


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Made(Result):
    format_version: int = 1
    fitted: str


def job(data, out, rows=None, overwrite=False, stop=False, **settings):
    """`rows` is what an ingest of the data gives. The result tells which rows were fitted, and when."""

    def work(folder):
        if rows:
            files.write(f"{folder.claim('features.zarr')}/rows", rows.encode())
        fitted = folder.checkpointed("fit", lambda: f"{rows} {'first' if stop else 'later'}")
        if stop:
            raise KeyboardInterrupt
        return Made(fitted=fitted)

    return carry_out(Made, out, data, settings, ["features.zarr"], overwrite, work).fitted


def assert_noticed(data, change, out, caplog):
    job(data(), out)
    job(data(), out)
    assert "already finished" in caplog.text
    change()
    with pytest.raises(InputError, match=r"differs in: data\."):
        job(data(), out)


@pytest.mark.parametrize(
    "opened",
    [
        zarr.open_array,
        dask.array.from_zarr,
        lambda path: dask.array.from_zarr(path)[:, :1] * 2,
        lambda path: dask.array.from_delayed(dask.delayed(zarr.load, pure=True)(path), (4, 2), float),
    ],
    ids=["zarr", "dask", "derived", "delayed"],
)
def test_a_store_rewritten_behind_an_array(opened, stored, tmp_path, caplog):
    path = stored(np.ones((4, 2)), (2, 2))
    assert_noticed(
        lambda: opened(path), lambda: zarr.open_array(path).__setitem__(3, 5), tmp_path / "o", caplog
    )


def test_files_behind_links_count_and_results_among_them_do_not(tmp_path, caplog):
    for name in ("images", "camera"):
        (tmp_path / name).mkdir()
    (picture := tmp_path / "camera/1.png").write_text("old")
    (tmp_path / "images/today").symlink_to(tmp_path / "camera")
    (tmp_path / "camera/loop").symlink_to(tmp_path / "images")
    assert_noticed(
        lambda: tmp_path / "images", lambda: picture.write_text("new"), tmp_path / "images/o", caplog
    )


def test_a_file_rewritten_with_its_size_and_time(tmp_path, caplog):
    def write(text):
        path.write_text(text)
        os.utime(path, (0, 0))

    path = tmp_path / "rows.csv"
    write("a\n1\n")
    assert_noticed(lambda: path, lambda: write("a\n2\n"), tmp_path / "out", caplog)


@pytest.mark.parametrize("sign", ["etag", "last_modified", "ETag", "generation", None])
def test_each_object_store_s_own_signs_are_read(bucket, monkeypatch, sign):
    details = {"size": 3, sign: "one"}
    monkeypatch.setattr(
        "fsspec.implementations.memory.MemoryFileSystem.find", lambda *_, **__: {"/a": details}
    )
    before = Input.of(bucket)
    details[sign] = "two"
    assert before.is_known == (Input.of(bucket).fingerprint != before.fingerprint) == bool(sign)


def test_sources_that_show_no_changes_are_unknown(tmp_path):
    with closing(sqlite3.connect(tmp_path / "defects.db")) as database:
        database.execute("CREATE TABLE defects (size)")
    with h5py.File(tmp_path / "linked.h5", "w") as linked, h5py.File(tmp_path / "plain.h5", "w") as plain:
        plain["size"], linked["size"] = [1, 2], h5py.ExternalLink("plain.h5", "size")
    unknown = ["http://127.0.0.1:1/a.zarr", "postgresql://me:pw@127.0.0.1:1/db", iter([])]
    for source in [*unknown, tmp_path / "defects.db", tmp_path / "linked.h5"]:
        assert not Input.of(source).is_known
        assert fingerprint(source) != fingerprint(source)
    assert Input.of(tmp_path / "plain.h5").is_known


def test_an_unknown_source_is_read_again_and_compared(out, caplog):
    server = "postgresql://me:hunter2@127.0.0.1:1/db"
    for rows, expected in [("monday", "monday first"), ("tuesday", "tuesday later")]:
        with pytest.raises(KeyboardInterrupt):
            job(server, out, "monday", overwrite=True, stop=True)
        assert job(server, out, rows, overwrite=True) == expected
    finished = contents(out)
    assert job(server, out, "tuesday") == "tuesday later"
    assert "already finished" in caplog.text
    with pytest.raises(InputError, match="differs in: data"):
        job(server, out, "wednesday")
    assert contents(out) == finished
    assert not any(b"hunter2" in content for content in finished.values())


def test_an_unknown_source_that_is_read_in_place_is_never_taken_for_the_same(tmp_path):
    job("http://127.0.0.1:1/a.zarr", tmp_path)
    with pytest.raises(InputError, match=r"may differ in its data.*--overwrite"):
        job("http://127.0.0.1:1/a.zarr", tmp_path)


def test_no_input_is_replaced_however_it_is_spelled(tmp_path, monkeypatch):
    job([0], out := tmp_path / "out", "rows")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "folder").mkdir()
    for link, target in {
        "same": out,
        "store": out / "features.zarr",
        "folder/a": out / "features.zarr",
    }.items():
        (tmp_path / link).symlink_to(target)
    before = contents(out)
    spellings = ["out/features.zarr/", "same/features.zarr", "store", "store/rows", "folder", "o*/f*", "out"]
    for given in [*spellings, "folder/../out/features.zarr", (out / "features.zarr").as_uri()]:
        for data, settings in [(given, {}), ([given], {}), ([0], {"truth": fingerprint(given)})]:
            with pytest.raises(InputError, match="among the outputs"):
                job(data, "same", overwrite=True, **settings)
    assert contents(out) == before
    (out / "mine.csv").write_text("a\n1\n")
    job(out / "mine.csv", out, overwrite=True)
    assert (out / "mine.csv").exists()


def test_an_instrument_s_own_run_json_hides_no_change_and_clutter_is_none(tmp_path, caplog):
    (part := tmp_path / "data/monday").mkdir(parents=True)
    for folder in (part, part.parent):
        (folder / "run.json").write_text('{"operator": 7}')
    before = fingerprint(part.parent)
    (part / "Thumbs.db").touch()
    assert fingerprint(part.parent) == before
    assert_noticed(lambda: part.parent, (part / "more.csv").touch, tmp_path / "out", caplog)


def test_a_file_of_classes_rewritten_with_its_size_and_time(tmp_path):
    def job_with(text):
        (path := tmp_path / "truth.csv").write_text(text)
        os.utime(path, (0, 0))
        job([0], tmp_path / "out", truth=fingerprint(path))

    job_with("dent")
    with pytest.raises(InputError, match=r"differs in: truth\."):
        job_with("hole")
