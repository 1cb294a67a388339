"""URLs, on fsspec's store in memory. tests/services has the same on an S3 server."""

import fsspec
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from oracles import blobs

import bigclust
from bigclust.data import files, locks, storage
from bigclust.data.locations import public_name


def test_a_run_reads_and_writes_urls(bucket, tmp_path):
    values, options = blobs(50)[0], {"indices": "davies_bouldin"}
    with storage.staged(f"{bucket}/features.zarr") as folder:
        zarr.create_array(folder, data=values, chunks=(64, 2))
    summary = bigclust.run(f"{bucket}/features.zarr", f"{bucket}/out", 4, **options)
    assert summary["sweep"] == bigclust.run(values, tmp_path, 4, **options)["sweep"]
    assert bigclust.run(f"{bucket}/features.zarr", f"{bucket}/out", 3, overwrite=True, **options)["k"] == 3
    assert len(set(zarr.open_array(f"{bucket}/out/rows.zarr/cluster", mode="r")[:])) == 3
    with (
        pytest.raises(bigclust.InputError, match="already a store"),
        storage.staged(f"{bucket}/features.zarr"),
    ):
        pass


def test_a_live_lease_refuses_and_a_dead_one_lapses(bucket):
    with locks.locked(bucket), pytest.raises(bigclust.InputError, match="Another run"), locks.locked(bucket):
        pass
    files.write(f"{bucket}/.lock", b"a dead run 7")
    with locks.locked(bucket) as confirm:
        confirm()
    assert not fsspec.filesystem("memory").exists(f"{bucket}/.lock")


def test_a_run_that_was_taken_for_dead_writes_no_more(bucket, monkeypatch):
    monkeypatch.setattr(locks, "BEAT", 60)
    with locks.locked(bucket) as confirm:
        files.write(f"{bucket}/.lock", b"another run 0")
        with pytest.raises(OSError, match="took over"):
            confirm()
    assert files.read(f"{bucket}/.lock") == b"another run 0"


@given(st.text("abcXYZ09/+=:@%", max_size=12))
def test_no_password_or_signature_is_shown(tail):
    assert public_name(f"at s3://me:x{tail}@bucket/a.zarr, or") == "at s3://bucket/a.zarr, or"
    assert public_name(f"postgresql://me:a b{tail}@host:5432/mill") == "postgresql://host:5432/mill"
    assert public_name(f"https://host:9000/a@b.zarr?signature={tail}") == "https://host:9000/a@b.zarr"


@pytest.mark.parametrize(
    ("target", "kind", "status"),
    [("fsspec.url_to_fs", OSError, 2), ("bigclust.runs.previous_run.PreviousRun.open", KeyError, 1)],
)
def test_no_error_or_traceback_shows_a_password(target, kind, status, command, tmp_path, monkeypatch):
    url = "memory://me:hunter2@bucket/features.zarr"

    def failing(*_, **__):
        raise kind(f"Cannot open {url}")

    monkeypatch.setattr(target, failing)
    result = command("predict", url, url, "-o", tmp_path / "out")
    assert result.exit_code == status
    assert "bucket/features.zarr" in result.stderr
    assert "hunter2" not in result.stderr


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    def without_s3fs(*_):
        raise ImportError("Install s3fs to access S3")

    monkeypatch.setattr("fsspec.url_to_fs", without_s3fs)
    with pytest.raises(bigclust.InputError, match="pip install s3fs"):
        bigclust.run(blobs(5)[0], "s3://bucket/out", 2)
