"""Search and compare check their workers. The worker here is a process of its own, on loopback."""

import sys

import distributed
import pytest
from oracles import blobs

import bigclust

pytestmark = pytest.mark.slow
VALUES, CLASSES = blobs(10)


@pytest.fixture(scope="module")
def client():
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def jobs(data, out):
    """A search that was opened before the client, a new one, and comparisons without and with a folder."""
    search = bigclust.Search(data)
    return [
        lambda: search.next(0).row.tolist(),
        lambda: bigclust.Search(data).next(0).row.tolist(),
        lambda: bigclust.compare(data, CLASSES)["groups"],
        lambda: bigclust.compare(data, CLASSES, out=out, overwrite=True)["groups"],
    ]


def test_a_sound_worker_gives_what_threads_give(client, stored, tmp_path):
    alone, shared = (jobs(stored(VALUES, (8, 2)), tmp_path / name) for name in ("alone", "shared"))
    expected = [job() for job in alone]
    with client.as_current():
        assert [job() for job in shared] == expected


def test_a_worker_that_cannot_see_the_data_is_named(client, stored, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # This path leads to the store only in a process whose working folder holds it.
    for job in jobs(f"/proc/self/cwd/{stored(VALUES, (8, 2)).name}", tmp_path / "out"):
        with client.as_current(), pytest.raises(bigclust.InputError, match=r"cannot read the data.*TMPDIR"):
            job()


def test_a_worker_with_another_version_is_named(client, tmp_path):
    (tmp_path / "zarr-2.0.dist-info").mkdir()
    (tmp_path / "zarr-2.0.dist-info/METADATA").write_text("Name: zarr\nVersion: 2.0\n")
    client.run(lambda: sys.path.insert(0, str(tmp_path)))
    try:
        for job in jobs(VALUES, tmp_path / "out"):
            with client.as_current(), pytest.raises(bigclust.InputError, match=r"has zarr 2\.0"):
                job()
    finally:
        client.run(lambda: sys.path.pop(0))
